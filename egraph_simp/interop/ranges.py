"""The bounds of terms, quickly: a conversion asks about every node."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.interop.widths import INT32, Bounds
from egraph_simp.normal import interval
from egraph_simp.normal.interval import EVERYTHING, Interval
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.types import INT

_INT32_MAX = INT32.high


class Ranges:
    """Follows a term as written, and asks the normal form where a sign or a width is in doubt.

    Neither is enough alone. The normal form knows the assumptions and that `x - x//8*8` is small,
    but spells `x%294*16 + x//294` as `x*16 - x//294*4703`, which may seem negative.
    """

    def __init__(self, assume: Sequence[Expr] = ()) -> None:
        self._normaliser = Normaliser(assume)
        self._known: dict[Expr, Interval] = {}

    def bounds(self, term: Expr) -> Bounds:
        return interval.to_optional(self._interval(term))

    def at_least(self, term: Expr, bound: int) -> bool:
        return self._interval(term)[0] >= bound or self._algebraic(term)[0] >= bound

    def at_most(self, term: Expr, bound: int) -> bool:
        return self._interval(term)[1] <= bound or self._algebraic(term)[1] <= bound

    def natural(self, *terms: Expr) -> bool:
        return all(self._interval(term)[0] >= 0 for term in terms)

    def _algebraic(self, term: Expr) -> Interval:
        return self._normaliser.scope.bounds(self._normaliser.value(term))

    def _interval(self, term: Expr) -> Interval:
        known = self._known
        for node in () if term in known else postorder([term], known):
            if node.type is not INT:
                known[node] = EVERYTHING
            elif node.op is ops.CONST:
                known[node] = node.value, node.value
            elif node.op is ops.VAR:
                known[node] = self._algebraic(node)
            else:
                low, high = known[node] = _as_written(node.op, [known[a] for a in node.args])
                if low < 0 or high > _INT32_MAX:
                    known[node] = interval.meet((low, high), self._algebraic(node))
        return known[term]


def _as_written(op: ops.Op, operands: list[Interval]) -> Interval:
    a, b = operands[0], operands[-1]
    match op:
        case ops.ADD:
            return a[0] + b[0], a[1] + b[1]
        case ops.SUB:
            return a[0] - b[1], a[1] - b[0]
        case ops.MUL:
            return interval.times(a, b)
        case ops.DIV:
            return interval.quotient(a, b)
        case ops.TDIV:
            return interval.truncated(a, b)
        case ops.MOD | ops.TMOD if b[0] > 0 and a[0] >= 0:
            return 0, min(a[1], b[1] - 1)
        case ops.MOD if b[0] > 0:
            return 0, b[1] - 1
        case ops.MIN | ops.MAX:
            return op.apply(a[0], b[0]), op.apply(a[1], b[1])
        case ops.WHERE:
            return interval.join(operands[1], b)
        case ops.BITAND | ops.BITOR | ops.XOR:
            return interval.bitwise(op.symbol, a, b)
        case ops.SHR if a[0] >= 0:
            return 0, a[1]
    return EVERYTHING
