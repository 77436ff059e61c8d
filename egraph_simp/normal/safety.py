"""Where terms are defined.

Values are equal with division total, which lets a division leave its guard. A result is only
accepted if it evaluates nothing undefined at a point where its input does not.
"""

from __future__ import annotations

from egraph_simp.normal import facts, operations
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import SEALED, Value
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, leaf
from egraph_simp.terms.laziness import Path, always_evaluated, common_paths, each_path
from egraph_simp.terms.types import BOOL


class Domain:
    """The points at which one input is defined."""

    def __init__(self, normaliser: Normaliser, scope: FactScope, root: Expr | None) -> None:
        self._normaliser, self._root = normaliser, root
        self.scope = scope
        self.is_empty = False
        if root is not None and root.risky:
            nodes = always_evaluated([root], only_risky=True)
            needs = [self._need(node) for node in nodes if self._may_fail(node)]
            inner = facts.branch(scope, operations.conjoin(scope, needs)) if needs else scope
            self.scope, self.is_empty = inner or scope, inner is None

    def _need(self, node: Expr) -> Value:
        """The condition under which one operation is defined."""
        scope, last = self._normaliser.scope, self._normaliser.value(node.args[-1])
        algebra = scope.algebra
        if node.op is SEALED:
            return algebra.leaf(_flag(node))
        if node.op in ops.DIVISIONS:
            return algebra.negate(operations.equal(scope, last, algebra.zero))
        return operations.at_least(scope, last, algebra.zero)

    def _may_fail(self, node: Expr) -> bool:
        if not node.op.defined or not node.risky:
            return False
        scope, last = self._normaliser.scope, self._normaliser.value(node.args[-1])
        return node.op is SEALED or scope.bounds(last)[0] < (node.op in ops.DIVISIONS)

    def covers(self, result: Expr) -> bool:
        """Whether `result` is provably defined throughout."""
        if not result.risky or result is self._root:
            return True
        shared = common_paths(result, self._may_fail)
        doubts = {n for n, path in shared if not self._is_guarded(n, path, [])}
        if not doubts:
            return True
        hazards, complete = each_path(result, doubts.__contains__)
        granted = [] if self._root is None else each_path(self._root, self._may_fail)[0]
        return complete and all(self._is_guarded(*hazard, granted) for hazard in hazards)

    def _is_guarded(self, node: Expr, path: Path, granted: list[tuple[Expr, Path]]) -> bool:
        normaliser = self._normaliser
        need, here = self._need(node), conditions(normaliser, path)
        scope: FactScope | None = self.scope
        for condition in here:
            scope = scope and facts.branch(scope, condition)
        if scope is None or holds(scope, need):
            return True
        routes = [conditions(normaliser, r) for other, r in granted if self._need(other) is need]
        if holds(scope, operations.disjoin(scope, [operations.conjoin(scope, r) for r in routes])):
            return True
        for other, route in granted:
            if route and all(c in here or holds(scope, c) for c in conditions(normaliser, route)):
                scope = facts.branch(scope, self._need(other))
                if scope is None or holds(scope, need):
                    return True
        return False


def conditions(normaliser: Normaliser, path: Path) -> list[Value]:
    value, negate = normaliser.value, normaliser.algebra.negate
    return [value(term) if outcome else negate(value(term)) for term, outcome in path]


def _flag(node: Expr) -> Expr:
    return leaf(ops.VAR, BOOL, f"defined{node.args[0].value}")


def holds(scope: FactScope, fact: Value) -> bool:
    """Whether a fact of the outermost scope is known in this one."""
    if fact.terms and not scope.truths.get(fact):
        scope.algebra.credit += 200
        fact = operations.refine(scope, fact)
        return fact is scope.algebra.true
    return fact is not scope.algebra.false
