"""Terms to values, under a set of assumptions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Final

from egraph_simp.errors import Contradiction
from egraph_simp.fuel import Meter
from egraph_simp.normal import bit_sums, division, facts, operations
from egraph_simp.normal.effort import QUICK, Effort
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import Algebra, Terms, Value
from egraph_simp.terms import ops
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.types import BOOL, INT

# Atoms nest no deeper than this, which bounds every recursion over values.
_MAX_NESTING: Final = 80
_SMALL: Final = 1 << 30  # A smaller factor needs no check on the size of the product.
_LONG: Final = 32  # From this depth on, sums are added up in one go.
_SIZED: Final = (ops.MOD, ops.TMOD, ops.BITAND)
_ADD: Final = ops.ADD
_SUB: Final = ops.SUB
_MUL: Final = ops.MUL
_DIV: Final = ops.DIV
_MOD: Final = ops.MOD
_CONST: Final = ops.CONST


class Normaliser:
    """A term's value equals the term wherever the assumptions hold, with division total."""

    def __init__(
        self, assume: Sequence[Expr] = (), effort: Effort = QUICK, meter: Meter | None = None
    ) -> None:
        self.algebra = Algebra(effort, meter)
        self.scope = FactScope(self.algebra)
        self.values: dict[Expr, Value] = {}
        # The shallow facts first: they are the bounds that the others are read under.
        parts = [part for fact in assume for part in conjuncts(fact)]
        for fact in sorted(parts, key=_precedence) if len(parts) > 1 else parts:
            try:
                facts.assume(self.scope, self.value(fact))
            except Contradiction:
                cause = "contradicts the ranges or the other assumptions"
                raise Contradiction(f"the assumption {excerpt(fact)} {cause}") from None
            self.values = {}

    def value(self, term: Expr) -> Value:
        if term not in self.values:
            self.read([term])
        return self.values[term]

    def read(self, roots: Sequence[Expr], nodes: Sequence[Expr] | None = None) -> list[Value]:
        """The values of the roots. `nodes` is their postorder, if the caller has it."""
        algebra, scope, values = self.algebra, self.scope, self.values
        nodes = postorder(roots, values) if nodes is None else nodes
        algebra.credit += len(nodes) * algebra.effort.credit_per_term
        has_bits = algebra.has_bits or not ops.BIT_OPERATORS.isdisjoint([n.op for n in nodes])
        algebra.has_bits = has_bits
        inner = _inner_nodes(nodes, roots) if any([r.depth > _LONG for r in roots]) else None
        for node in nodes:
            op, args = node.op, node.args
            if op is _ADD or op is _SUB:
                if inner:
                    if node in inner:
                        continue
                    value = self._long_sum(node)
                else:
                    value = algebra.add(values[args[0]], values[args[1]], 1 if op is _ADD else -1)
                if has_bits:
                    value = bit_sums.shortened(scope, value)
            elif op is _CONST and node.type is INT:
                value = algebra.constant(node.value)
            elif not args:
                value = self._leaf(node)
            elif op is _MUL and args[1].op is _CONST:
                times: int = args[1].value
                if -_SMALL < times < _SMALL:
                    value = algebra.scale(values[args[0]], times)
                else:
                    value = algebra.multiply(values[args[0]], values[args[1]])
            elif op is _DIV and node.depth < _LONG and not has_bits:
                value = division.quotient(scope, values[args[0]], values[args[1]])
            elif op is _MOD and node.depth < _LONG and not has_bits:
                value = division.remainder(scope, values[args[0]], values[args[1]])
            else:
                value = self._operation(node)
            if scope.zeros and value.type is INT:
                value = scope.settle(value)
            values[node] = value
        return [self.settled(values[root]) for root in roots]

    def settled(self, value: Value) -> Value:
        """What is worth doing for a whole result, but not for each part of it."""
        if value.type is BOOL:
            return operations.cross_simplify(self.scope, value)
        return self.scope.settle(value) if value.type is INT and self.scope.related else value

    def _leaf(self, node: Expr) -> Value:
        algebra, scope = self.algebra, self.scope
        if node.op is _CONST and node.type is BOOL:
            return algebra.truth(node.value)
        value = algebra.leaf(node)
        if node.type is INT:
            return scope.settle(value) if scope.limits or node.low == node.high else value
        return algebra.truth(scope.truths[value]) if value in scope.truths else value

    def _operation(self, node: Expr) -> Value:
        scope, op = self.scope, node.op
        args = [self.values[a] for a in node.args]
        if op is ops.WHERE:
            args[0] = self.settled(args[0])
        value = operations.apply(scope, op, node.type, args)
        if isinstance(op, UserOp) and value.atom and node.type is INT:
            scope.limit(value.atom, scope.bounds(self.value(op.instantiate(node.args))))
        if node.depth > _MAX_NESTING // 2 and any(a.depth > _MAX_NESTING for a in value.terms):
            bounds, value = scope.bounds(value), self.algebra.leaf(node)
            scope.limit(next(iter(value.terms)), bounds)
        return value

    def _long_sum(self, root: Expr) -> Value:
        """Adding term by term would take quadratic time and memory."""
        terms: Terms = {}
        const, stack = 0, [(root, 1)]
        while stack:
            node, sign = stack.pop()
            if node not in self.values:
                stack += (node.args[1], sign if node.op is _ADD else -sign), (node.args[0], sign)
                continue
            const += sign * self.values[node].const
            for atom, k in self.values[node].terms.items():
                terms[atom] = terms.get(atom, 0) + sign * k
        return self.algebra.sum({atom: k for atom, k in terms.items() if k}, const)


def _precedence(fact: Expr) -> tuple[int, bool, int]:
    """After the bounds comes `n % t == 0`, under which `i*t < n` says more."""
    return min(fact.depth, 2), not (fact.op is ops.EQ and fact.args[0].op in _SIZED), fact.depth


def _inner_nodes(nodes: Sequence[Expr], roots: Sequence[Expr]) -> set[Expr]:
    """The terms whose only use is in a sum."""
    uses = Counter([a for node in nodes for a in node.args])
    uses.update(roots)
    return {a for n in nodes if n.op is _ADD or n.op is _SUB for a in n.args if uses[a] == 1}
