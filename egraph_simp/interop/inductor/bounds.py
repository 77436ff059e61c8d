"""Bounds of a kernel's values, which use that its products of sizes fit 32 bits."""

from __future__ import annotations

from collections.abc import Mapping

from egraph_simp.interop.inductor import polynomials
from egraph_simp.interop.inductor.polynomials import Polynomial, added, constant
from egraph_simp.interop.inductor.sizes import Sizes
from egraph_simp.normal import interval
from egraph_simp.normal.interval import EVERYTHING, Interval
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_types import INT
from egraph_simp.terms.expr import Expr, postorder

_MAX_MONOMIALS = 32


class KernelBounds:
    """Intervals take `y + x*n` to have 62 bits. Its *ceiling* `m*n - 1` may be known to fit 31.

    A ceiling is a polynomial in sizes. `lengths` has the length of each axis that has one.
    """

    def __init__(self, sizes: Sizes, lengths: Mapping[Expr, Expr]) -> None:
        self.ranges = Ranges([var < end for var, end in lengths.items() if end.op is not ops.CONST])
        self._sizes, self._lengths = sizes, lengths
        self._spans: dict[Expr, Interval] = {}
        self._ceilings: dict[Expr, Polynomial | None] = {}

    def of(self, term: Expr) -> Interval:
        spans = self._spans
        for node in postorder([term], spans):
            span = self.ranges.interval(node) if node.type is types.INT else EVERYTHING
            if node.args and node.type is types.INT and not INT.holds(span):
                operands = [spans[arg] for arg in node.args]
                span = interval.narrowed(span, interval.of_operation(node.op, operands))
            spans[node] = span
            if node.type is types.INT and span[1] > self._sizes.most:
                ceiling = self._ceiling(node)
                if ceiling is not None:
                    spans[node] = interval.narrowed(span, (span[0], self._sizes.highest(ceiling)))
        return spans[term]

    def _ceiling(self, term: Expr) -> Polynomial | None:
        for node in postorder([term], self._ceilings):
            found = self._derived(node) if node.type is types.INT else None
            if found is None or len(found) > _MAX_MONOMIALS:
                high = self._spans[node][1]
                found = constant(high) if interval.is_finite(high) else None
            self._ceilings[node] = found
        return self._ceilings[term]

    def _derived(self, node: Expr) -> Polynomial | None:
        if node in self._lengths:
            return added(polynomials.expanded(self._lengths[node]), constant(-1))
        if self._sizes.is_uniform(node):
            return polynomials.expanded(node)
        if len(node.args) != 2:
            return None
        (a, b), (a_low, b_low) = node.args, (self._spans[arg][0] for arg in node.args)
        first, second = self._ceilings[a], self._ceilings[b]
        if first is None or second is None:
            return None
        # To subtract or divide takes the value of `b`. The ceiling of a long one is only a bound.
        is_exact = self._sizes.is_uniform(b) and second == polynomials.expanded(b)
        is_division = is_exact and a_low >= 0
        match node.op:
            case ops.ADD:
                return added(first, second)
            case ops.SUB if is_exact:
                return added(first, second, -1)
            case ops.SUB if interval.is_finite(b_low):
                return added(first, constant(b_low), -1)
            case ops.MUL if min(a_low, b_low) >= 0:
                return polynomials.multiplied(first, second)
            case ops.MOD | ops.TMOD if is_division and b_low >= 1:
                return added(second, constant(-1))
            case ops.DIV | ops.TDIV if is_division and b_low >= 1:
                length = polynomials.divided(added(first, constant(1)), second)
                return first if length is None else added(length, constant(-1))
        return None
