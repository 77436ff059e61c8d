"""Whether a result is as safe in fixed-width arithmetic as its input.

The input sets limits: a width for all values, and a sign for the operands of divisions. At every
point where the input keeps to a limit, the result must keep to it too. A limit is lifted only when
the input is seen to break it, so a weak analysis costs a simplification and never safety.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Final

from egraph_simp.errors import Contradiction
from egraph_simp.normal import facts, hazards, prover
from egraph_simp.normal.analysis import Analysis
from egraph_simp.normal.hazards import Hazards
from egraph_simp.normal.interval import TOP, Interval, is_finite
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.ranges import Ranges
from egraph_simp.normal.safety import conditions, holds
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import Value
from egraph_simp.terms import ops
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.expr import Expr, make, postorder, substitute
from egraph_simp.terms.laziness import Path, common_paths, each_path
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import INT32, INT64, IntType

# These give a value that fits wherever their operands do.
_NEVER_GROW: Final = {
    *ops.QUOTIENT,
    ops.MIN,
    ops.MAX,
    ops.WHERE,
    ops.SHR,
    ops.BITAND,
    ops.BITOR,
    ops.XOR,
}
_QUOTIENTS: Final = (ops.DIV, ops.TDIV, ops.CEILDIV)
_CREDIT: Final = 200  # Each proof gets this much.


class Limit:
    """A term without the flag `hazard` keeps to the limit.

    The limit is about one `operand` of a division, or about all values if that is None.
    """

    def __init__(self, low: int, high: int, hazard: int, operand: int | None = None) -> None:
        self.low = low
        self.high = high
        self.hazard = hazard
        self.operand = operand

    def applies_to(self, node: Expr) -> bool:
        return node.type is INT if self.operand is None else node.op in ops.DIVISIONS

    def subject(self, node: Expr) -> Expr:
        return node if self.operand is None else node.args[self.operand]

    def holds(self, bounds: Interval) -> bool:
        return bounds[0] >= self.low and bounds[1] <= self.high


@functools.cache
def _width(kind: IntType) -> Limit:
    flag = {INT32: hazards.BEYOND_32, INT64: hazards.BEYOND_64}.get(kind, hazards.ANY)
    return Limit(*kind.range, flag)


_32: Final = _width(INT32)
_64: Final = _width(INT64)
_SIGNS: Final = (
    Limit(0, TOP, hazards.NEGATIVE_DIVIDEND, 0),
    Limit(0, TOP, hazards.NEGATIVE_DIVISOR, 1),
)


class Context:
    """What the checks of all the roots of one run share.

    With `are_parts`, the roots may stand under guards that the run does not see.
    """

    def __init__(self, normaliser: Normaliser, survey: Hazards, are_parts: bool) -> None:
        self.are_parts = are_parts
        self.normaliser, self.survey, self.strict = normaliser, survey, survey.strict
        # This holds what the rules showed each value to equal.
        self.equals: dict[Value, dict[Value, None]] = {}
        self._ranges: dict[FactScope, Ranges] = {}

    def bounds(self, term: Expr, scope: FactScope) -> Interval:
        if scope not in self._ranges:
            self._ranges[scope] = Ranges(analysis=Analysis(within=(self.normaliser, scope)))
        return self._ranges[scope].interval(term)

    def opened(self, term: Expr) -> Expr:
        """Spells out the inner values that no printer would make safe by itself."""
        is_typed = self.survey.flags(term) & hazards.TYPED

        def build(op: Op, *args: Expr) -> Expr:
            if isinstance(op, UserOp):
                body = self.opened(op.instantiate(args))
                if any(map(self._is_unruly, postorder([body], set(args)))):
                    return body
            elif op is ops.TMOD and is_typed and not any(map(self._is_natural, args)):
                return args[0] - make(ops.TDIV, *args) * args[1]  # INT_MIN % -1 overflows
            return make(op, *args)

        nodes = postorder([term])
        if any(isinstance(n.op, UserOp) or (is_typed and n.op is ops.TMOD) for n in nodes):
            return substitute([term], {}, build)[0]
        return term

    def _is_natural(self, term: Expr) -> bool:
        return self.bounds(term, self.normaliser.scope)[0] >= 0

    def _is_unruly(self, node: Expr) -> bool:
        """A printer widens a definition only by known bounds, and a spelling may truncate."""
        if node.op in ops.DIVISIONS and not all(map(self._is_natural, node.args)):
            return True
        return node.type is INT and not all(
            map(is_finite, self.bounds(node, self.normaliser.scope))
        )


class Limits:
    """The limits that one input sets. `scope` holds wherever it is defined.

    `flags` are its hazards, less any that are known to be false alarms.
    """

    def __init__(self, context: Context, scope: FactScope, root: Expr, flags: int) -> None:
        self._context, self._scope, self._flags = context, scope, flags
        self._root = context.opened(root)
        self._nodes = postorder([self._root])
        self._variables = {n: None for n in self._nodes if n.op is ops.VAR and n.type is INT}
        machines = [var.machine for var in self._variables if var.machine]
        self._types = sorted({machine.work for machine in machines if machine.work})
        self._grants: dict[Limit, list[tuple[Expr, Path]]] = {}
        self._by_value: dict[Limit, dict[Value, list[Path]]] = {}
        self._scopes: dict[tuple[Limit, Path], FactScope | None] = {}
        self._proofs: dict[tuple[Limit, Expr, Path], bool] = {}
        # Whether neither types nor ranges say how wide the input is.
        self._has_no_width = (
            not (context.strict or self._types)
            and bool(flags & hazards.BEYOND_64)
            and any(self._is_doubtful(_64, node) for node in self._nodes)
        )
        self._limits = self._chosen_limits()

    def offenders(self, result: Expr, path: Path = ()) -> list[Expr]:
        """The nodes that may break a limit. `result` equals the input, or a part under `path`."""
        flags = self._context.survey.flags(result := self._context.opened(result))
        found: list[Expr] = []
        for limit in self._limits:
            if flags & limit.hazard:
                for node in self._breaking(limit, result, path):
                    found.append(node)
                    # A proof that fails takes long, so a quick run stops at the first.
                    if limit.operand is None and not self._scope.algebra.effort.is_thorough:
                        return found
        return found

    def _chosen_limits(self) -> list[Limit]:
        flags, widths = self._flags, [_width(kind) for kind in self._types]
        is_small = self._context.strict or not flags & hazards.BEYOND_32
        if is_small or (not widths and (self._has_no_width or not self._is_seen_to_break(_32))):
            widths.append(_32)
        if flags & hazards.BEYOND_32 and not self._types:
            widths.append(_64)
        signs = [sign for sign in _SIGNS if not self._is_seen_to_break(sign)]
        return [*signs, *dict.fromkeys(widths)]

    def _is_doubtful(self, limit: Limit, node: Expr) -> bool:
        if not limit.applies_to(node):
            return False
        context, subject = self._context, limit.subject(node)
        if limit.holds(context.survey.bounds(subject)):
            return False
        return not limit.holds(context.bounds(subject, context.normaliser.scope))

    def _granted(self, limit: Limit) -> list[tuple[Expr, Path]]:
        """The input's terms that are taken to keep to the limit, where no bounds show it."""
        if limit not in self._grants:
            visits, _ = each_path(self._root, functools.partial(self._is_doubtful, limit))
            self._grants[limit] = [(limit.subject(n), path) for n, path in visits]
        return self._grants[limit]

    def _is_seen_to_break(self, limit: Limit) -> bool:
        if self._context.are_parts or not self._flags & limit.hazard:
            return False
        for term, path in self._granted(limit):
            scope = self._branch(self._scope, path)
            if scope and any(map(scope.may_be_negative, self._rooms(limit, term))):
                return True
        return False

    def _rooms(self, limit: Limit, term: Expr) -> list[Value]:
        """The values that are not negative if the term keeps to the limit."""
        normaliser = self._context.normaliser
        value, algebra = normaliser.value(term), normaliser.algebra
        above = [] if limit.high is TOP else [algebra.scale(value, -1, limit.high)]
        return [*above, algebra.offset(value, -limit.low)]

    def _branch(self, scope: FactScope | None, path: Path) -> FactScope | None:
        for condition in conditions(self._context.normaliser, path):
            scope = scope and facts.branch(scope, condition)
        return scope

    def _breaking(self, limit: Limit, result: Expr, start: Path) -> Iterator[Expr]:
        def is_doubtful(node: Expr) -> bool:
            if limit.operand is None and node is result:  # The input has this very value.
                return False
            return self._counts(limit, node) and self._is_doubtful(limit, node)

        if limit.operand is None and not self._flags & limit.hazard:
            # The commonest fault shows without normalising a term that may have grown enormous.
            constants = [n for n in postorder([result]) if n.op is ops.CONST and n.type is INT]
            if too_large := [n for n in constants if not limit.holds((n.value, n.value))]:
                yield from too_large
                return
        for node, shared in common_paths(result, is_doubtful, start):
            if not self._keeps(limit, node, shared):
                visits, complete = each_path(result, functools.partial(operator.is_, node), start)
                if not complete or not all(self._keeps(limit, *visit) for visit in visits):
                    yield node

    def _counts(self, limit: Limit, node: Expr) -> bool:
        """Whether the node can be the first to break the limit, and is forbidden to."""
        if limit.operand is not None or node.type is not INT:
            return limit.applies_to(node)
        context, op = self._context, node.op
        if op in _NEVER_GROW or (op is ops.VAR and node in self._variables):
            return False
        if op in _QUOTIENTS and context.survey.bounds(node.args[1])[0] >= 0:
            return False
        if not self._has_no_width or context.survey.is_product(node):
            return True
        return all(map(is_finite, context.bounds(node, context.normaliser.scope)))

    def _keeps(self, limit: Limit, node: Expr, path: Path) -> bool:
        term = limit.subject(node)
        if self._is_granted(limit, term, path):
            return True
        if (key := (limit, term, path)) not in self._proofs:
            self._proofs[key] = self._proves(*key)
        return self._proofs[key]

    def _is_granted(self, limit: Limit, term: Expr, path: Path) -> bool:
        """Whether the input computes the same value there."""
        normaliser = self._context.normaliser
        value, known = normaliser.value(term), self._routes(limit)
        routes = [
            r for v in (value, *self._context.equals.get(value, ())) for r in known.get(v, ())
        ]
        here = set(conditions(normaliser, path)) if routes else set()
        return any(here.issuperset(conditions(normaliser, route)) for route in routes)

    def _routes(self, limit: Limit) -> dict[Value, list[Path]]:
        if limit not in self._by_value:
            found = self._by_value[limit] = {}
            value = self._context.normaliser.value
            for term, path in self._granted(limit):
                found.setdefault(value(term), []).append(path)
            for node in filter(limit.applies_to, self._nodes):
                if not node.risky and not self._is_doubtful(limit, node):
                    found[value(limit.subject(node))] = [()]
        return self._by_value[limit]

    def _proves(self, limit: Limit, term: Expr, path: Path) -> bool:
        scope = self._where_input_keeps(limit, path)
        if scope is None or limit.holds(self._context.bounds(term, scope)):
            return True
        scope.algebra.credit += _CREDIT
        return all(prover.nonnegative(scope, room) for room in self._rooms(limit, term))

    def _where_input_keeps(self, limit: Limit, path: Path) -> FactScope | None:
        """What is known under `path`, given that the input keeps to the limit. None if nowhere."""
        if (limit, path) not in self._scopes:
            normaliser = self._context.normaliser
            if path:
                outer = self._branch(self._where_input_keeps(limit, ()), path)
                known = [
                    (limit, term)
                    for term, route in self._granted(limit)
                    if outer and route
                    if all(holds(outer, c) for c in conditions(normaliser, route))
                ]
            else:
                outer = self._scope
                known = [
                    *self._stored(limit),
                    *[(limit, t) for t, p in self._granted(limit) if not p],
                ]
            self._scopes[limit, path] = outer and self._assuming(outer, known)
        return self._scopes[limit, path]

    def _stored(self, limit: Limit) -> Iterator[tuple[Limit, Expr]]:
        """A variable fits its type, also where the input does not look at it."""
        for var in self._variables:
            if var.machine and var.machine.own:
                yield _width(var.machine.own), var
            elif limit.operand is None and self._is_doubtful(limit, var):
                yield limit, var

    def _assuming(self, outer: FactScope, known: Sequence[tuple[Limit, Expr]]) -> FactScope | None:
        if not known:
            return outer
        scope, known = outer.child(), sorted(known, key=lambda pair: pair[1].depth)
        try:
            facts.assume_natural(scope, [room for pair in known for room in self._rooms(*pair)])
        except Contradiction:
            return None
        return scope
