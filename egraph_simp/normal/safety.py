"""Where terms are defined, and whether they stay within 32 bits.

Values are equal with division total, which lets a division leave its guard. A result is only
accepted if it evaluates nothing undefined at a point where its input does not.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence

from egraph_simp.errors import Contradiction
from egraph_simp.normal import facts, operations, prover
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.scope import Scope
from egraph_simp.normal.values import SEALED, Value
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, leaf, postorder
from egraph_simp.terms.laziness import always_evaluated
from egraph_simp.terms.types import BOOL, INT

Path = tuple[tuple[Expr, bool], ...]
"""The conditions, with their outcomes, under which a subterm is evaluated."""

_MAX_VISITS = 500
_INT32 = 1 << 31


def _children(node: Expr, path: Path) -> Iterator[tuple[Expr, Path]]:
    for i, arg in enumerate(node.args):
        if i and node.op in ops.LAZY:
            guard = node.args[0], i == 1 and node.op is not ops.OR
            yield arg, path if guard in set(path) else (*path, guard)
        else:
            yield arg, path


class Domain:
    """The points at which one input is defined."""

    def __init__(self, normaliser: Normaliser, scope: Scope, root: Expr | None) -> None:
        self._normaliser, self._root = normaliser, root
        self._narrow: Scope | None = None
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

    def _exposed(self, root: Expr, hazards: Callable[[Expr], bool]) -> dict[Expr, None]:
        """The hazards and the terms that contain one, operands first."""
        exposed: dict[Expr, None] = {}
        for node in postorder([root]):
            if node.risky and (hazards(node) or not exposed.keys().isdisjoint(node.args)):
                exposed[node] = None
        return exposed

    def _common_paths(self, root: Expr) -> list[tuple[Expr, Path]]:
        """Each operation that may fail, with the conditions that all its paths share."""
        paths: dict[Expr, Path] = {root: ()}
        exposed = self._exposed(root, self._may_fail)
        for node in reversed(exposed):
            for arg, path in _children(node, paths[node]):
                kept = set(paths.get(arg, path))
                paths[arg] = tuple(guard for guard in path if guard in kept)
        return [(node, paths[node]) for node in exposed if self._may_fail(node)]

    def _paths(
        self, root: Expr, hazards: Callable[[Expr], bool]
    ) -> tuple[list[tuple[Expr, Path]], bool]:
        """Each hazard, once for each path; and whether that is all of them."""
        exposed = self._exposed(root, hazards)
        seen: dict[tuple[Expr, Path], None] = {}
        queue: deque[tuple[Expr, Path]] = deque([(root, ())])
        while queue and len(seen) < _MAX_VISITS + 2 * len(exposed):
            visit = queue.popleft()
            if visit[0] in exposed and visit not in seen:
                seen[visit] = None
                queue += _children(*visit)
        return [visit for visit in seen if hazards(visit[0])], not queue

    def _conditions(self, path: Path) -> list[Value]:
        value, negate = self._normaliser.value, self._normaliser.algebra.negate
        return [value(term) if outcome else negate(value(term)) for term, outcome in path]

    def covers(self, result: Expr) -> bool:
        """Whether `result` is provably defined throughout."""
        if not result.risky or result is self._root:
            return True
        doubts = {n for n, path in self._common_paths(result) if not self._is_guarded(n, path, [])}
        if not doubts:
            return True
        hazards, complete = self._paths(result, doubts.__contains__)
        granted = [] if self._root is None else self._paths(self._root, self._may_fail)[0]
        return complete and all(self._is_guarded(*hazard, granted) for hazard in hazards)

    def _is_guarded(self, node: Expr, path: Path, granted: list[tuple[Expr, Path]]) -> bool:
        need, conditions = self._need(node), self._conditions(path)
        scope: Scope | None = self.scope
        for condition in conditions:
            scope = scope and facts.branch(scope, condition)
        if scope is None or holds(scope, need):
            return True
        routes = [self._conditions(route) for other, route in granted if self._need(other) is need]
        if holds(scope, operations.disjoin(scope, [operations.conjoin(scope, r) for r in routes])):
            return True
        for other, route in granted:
            if route and all(c in conditions or holds(scope, c) for c in self._conditions(route)):
                scope = facts.branch(scope, self._need(other))
                if scope is None or holds(scope, need):
                    return True
        return False

    def fits(self, value: Value) -> bool:
        """Whether the value stays within 32 bits wherever all that the input evaluates does."""
        if value.type is not INT:
            return True
        if self._narrow is None:
            self._narrow = self._assume_no_overflow()
        return all(prover.nonnegative(self._narrow, room) for room in _rooms(self._narrow, value))

    def _assume_no_overflow(self) -> Scope:
        scope = self.scope.child()
        nodes = always_evaluated([] if self._root is None else [self._root])
        for node in sorted((n for n in nodes if n.type is INT), key=lambda n: n.depth):
            for room in _rooms(scope, self._normaliser.value(node)):
                try:
                    facts.assume(scope, operations.at_least(scope, room, scope.algebra.zero))
                except Contradiction:  # the input always overflows
                    return self.scope
        return scope

    def stays_narrow(self, result: Expr) -> bool:
        kept = always_evaluated([] if self._root is None else [self._root])
        return all(self.fits(self._normaliser.value(node)) for node in postorder([result], kept))


def _rooms(scope: Scope, value: Value) -> Sequence[Value]:
    return scope.algebra.offset(value, _INT32), scope.algebra.scale(value, -1, _INT32 - 1)


def _flag(node: Expr) -> Expr:
    return leaf(ops.VAR, BOOL, f"defined{node.args[0].value}")


def holds(scope: Scope, fact: Value) -> bool:
    """Whether a fact of the outermost scope is known in this one."""
    if fact.terms and not scope.truths.get(fact):
        scope.algebra.credit += 200
        fact = operations.refine(scope, fact)
        return fact is scope.algebra.true
    return fact is not scope.algebra.false
