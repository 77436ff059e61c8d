"""Plans values so that as little as possible is computed in the innermost loop."""

from __future__ import annotations

from egraph_simp.forms import conditions
from egraph_simp.forms.greedy import GreedyPlanner
from egraph_simp.forms.plan import Step, is_leaf
from egraph_simp.normal.operations import all_of
from egraph_simp.normal.values import AND, Value
from egraph_simp.terms import ops
from egraph_simp.terms.types import INT


class HoistingPlanner(GreedyPlanner):
    """It splits sums, comparisons and conjunctions into what changes most often and the rest."""

    def build(self, target: Value, plain: bool = False) -> None:
        is_open = not (plain or target in self.plan or target in self.active or is_leaf(target))
        if is_open and (step := self._split(target)) and not self.exclusions.excludes(step):
            self.work += 2 + len(target.terms)
            self.active.add(target)
            self.follow_recipe(target, step)
            self.active.remove(target)
        else:
            super().build(target, plain)

    def _split(self, target: Value) -> Step | None:
        algebra, runs = self.book.algebra, self.scale.frequency
        if parts := sorted(target.args_if(AND), key=runs):
            return ops.AND, (all_of(algebra, parts[:-1]), parts[-1])
        op, value = conditions.tested(target) or (None, target)
        if value.type is not INT:
            return None
        busiest = runs(value)
        hot = algebra.sum({a: k for a, k in value.terms.items() if runs(a.value) == busiest})
        rest = algebra.add(value, hot, -1)
        sign = 1 if max(hot.terms.values()) > 0 else -1
        if op is not None and rest.terms:
            op = ops.MIRROR.get(op, op) if sign < 0 else op
            return op, (algebra.scale(hot, sign), algebra.scale(rest, -sign))
        if op is None and rest.terms:
            return (ops.ADD, (hot, rest)) if sign > 0 else (ops.SUB, (rest, algebra.scale(hot, -1)))
        for factor in () if op else hot.head.factors:
            other, left = algebra.long_division(target, factor.value)
            if left is algebra.zero and other.terms and runs(other) < runs(factor.value):
                return ops.MUL, (factor.value, other)
        return None
