"""Prepares simplified terms for instruction selection, so that Triton keeps its vectors."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.interop.inductor import polynomials
from egraph_simp.interop.inductor.lanes import WHOLE, WIDEST, Patterns, power_of_two_in
from egraph_simp.interop.inductor.values import BlockArithmetic
from egraph_simp.normal.interval import Interval
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_types import INT
from egraph_simp.terms.expr import Expr, const, make, postorder, substitute
from egraph_simp.terms.ops import Op

_LARGEST_DIVISOR = 1 << 31


class Shaper:
    """Moves arithmetic on sizes to the wrapper, and writes divisions as Triton analyses them.

    The new terms hide relations between sizes. So their ranges are those of the terms that they
    replace, which `original` gives.
    """

    def __init__(self, arithmetic: BlockArithmetic, patterns: Sequence[Patterns]) -> None:
        self._arithmetic, self._sizes, self._patterns = arithmetic, arithmetic.sizes, patterns
        self._originals: dict[Expr, Expr] = {}
        self._image: dict[Expr, Expr] = {}

    def shaped(self, term: Expr) -> Expr:
        image = self._image
        for node in postorder([term], image):
            if not node.args:
                image[node] = node
            elif self._is_for_wrapper(node):
                image[node] = self._hoisted(node)
            else:
                image[node] = self._operation(node, *(image[arg] for arg in node.args))
            self._originals.setdefault(image[node], node)
        return image[term]

    def original(self, term: Expr) -> Expr:
        return substitute([term], self._originals)[0]

    def bounds(self, term: Expr) -> Interval:
        return self._arithmetic.bounds.of(self.original(term))

    def _is_for_wrapper(self, node: Expr) -> bool:
        has_wrapper = self._arithmetic.source.has_wrapper
        return has_wrapper and node.type is types.INT and self._sizes.is_uniform(node)

    def _hoisted(self, term: Expr) -> Expr:
        term = polynomials.as_term(polynomials.expanded(term))
        return self._sizes.variable(term)

    def _operation(self, node: Expr, *args: Expr) -> Expr:
        op, a, b = node.op, args[0], args[-1]
        if op in (ops.LT, ops.LE, ops.GT, ops.GE):
            return self._comparison(op, a, b)
        if op not in ops.DIVISIONS or not self._arithmetic.is_uniform(b):
            return make(op, *args)
        dividend, divisor = node.args
        bounds = self._arithmetic.bounds.of
        if bounds(divisor)[0] < 1:
            return make(op, *args)
        step = self._step(dividend, divisor) if op in (ops.DIV, ops.MOD) else 1
        if step == 1:
            return make(op, a, self._capped(divisor, bounds(dividend)))
        rest = polynomials.divided(polynomials.expanded(divisor), polynomials.constant(step))
        assert rest is not None
        run = a // step
        self._originals.setdefault(run, dividend // step)
        quotient = run // self._capped(polynomials.as_term(rest), bounds(dividend))
        self._originals.setdefault(quotient, dividend // divisor)
        return quotient if op is ops.DIV else a - quotient * b

    def _comparison(self, op: Op, a: Expr, b: Expr) -> Expr:
        """Triton sees that `x >= 64` is constant over a vector, but not that `x > 63` is."""
        if a.op is ops.CONST:
            op, a, b = ops.MIRROR[op], b, a
        if b.op is ops.CONST and op in (ops.GT, ops.LE):
            op, b = ops.GE if op is ops.GT else ops.LT, const(b.value + 1)
        return make(op, a, b)

    def _step(self, dividend: Expr, divisor: Expr) -> int:
        """Returns the power of two to divide by first, so that nearby lanes share the rest."""
        if divisor.op is ops.CONST or not self._arithmetic.source.has_wrapper:
            return 1
        scale = polynomials.content(polynomials.expanded(divisor))
        found = (patterns.of(dividend) for patterns in self._patterns)
        run = max((p.multiple for p in found if p.consecutive == WHOLE), default=1)
        return min(run, power_of_two_in(scale), WIDEST)

    def _capped(self, divisor: Expr, dividend: Interval) -> Expr:
        """Returns a divisor that has a multiplier. All that exceed the dividend give one result."""
        value = self.shaped(divisor)
        is_large = self._arithmetic.bounds.of(value)[1] > _LARGEST_DIVISOR
        if is_large and self._is_for_wrapper(divisor) and dividend[0] >= 0 and INT.holds(dividend):
            return self._sizes.variable(make(ops.MIN, value, const(_LARGEST_DIVISOR)))
        return value
