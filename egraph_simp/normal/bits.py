"""Shifts, masks and xor, as arithmetic where they are arithmetic."""

from __future__ import annotations

from egraph_simp.normal import division, interval
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import OPAQUE, Value
from egraph_simp.terms import ops
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import INT

_MAX_SHIFT = 1024


def shift(scope: FactScope, op: Op, a: Value, count: Value) -> Value:
    algebra = scope.algebra
    if a is algebra.zero:
        return a
    if count.terms or count.const > _MAX_SHIFT:
        return scope.settle(algebra.atom(OPAQUE, (a, count), INT, op))
    power = algebra.constant(1 << max(count.const, 0))
    return algebra.multiply(a, power) if op is ops.SHL else division.quotient(scope, a, power)


def width(scope: FactScope, value: Value) -> int | None:
    """The least n such that the value lies in [0, 2**n)."""
    low, high = scope.bounds(value)
    return high.bit_length() if low >= 0 and interval.is_finite(high) else None


def _alignment(scope: FactScope, value: Value) -> int:
    """The largest power of two that is known to divide a value which is not zero."""
    modulus, residue = scope.congruence(value)
    both = modulus | residue
    return both & -both or 1


def bitwise(scope: FactScope, op: Op, a: Value, b: Value) -> Value:
    algebra = scope.algebra
    if not a.terms:
        a, b = b, a
    if not a.terms:
        return algebra.constant(op.apply(a.const, b.const))
    if a is b:
        return algebra.zero if op is ops.XOR else a
    if not b.terms and (conjunction := _mask(scope, a, b.const)):
        if op is ops.BITAND:
            return conjunction
        if op is ops.BITOR or conjunction.is_affine:  # `x + y` is `(x ^ y) + 2*(x & y)`.
            return algebra.add(algebra.add(a, b), conjunction, -2 if op is ops.XOR else -1)
    unit = min(_alignment(scope, a), _alignment(scope, b))
    if unit > 1:
        x, y = (division.divide_exactly(scope, v, algebra.constant(unit)) for v in (a, b))
        if x and y:
            return algebra.scale(bitwise(scope, op, x, y), unit)
    for wide, narrow in ((a, b), (b, a)):
        if (bits := width(scope, narrow)) is not None:
            # The bits of `wide` above those of `narrow` pass through, or are masked away.
            high, low = algebra.split(wide, 1 << bits)
            if _alignment(scope, wide) >> bits:
                return algebra.zero if op is ops.BITAND else algebra.add(wide, narrow)
            carry = low.const >> bits
            own = width(scope, wide)
            if (high.terms or carry) and (own is None or own > bits):
                inner = bitwise(scope, op, algebra.offset(low, -carry << bits), narrow)
                above = algebra.scale(high, 1 << bits, carry << bits)
                return inner if op is ops.BITAND else algebra.add(inner, above)
    return scope.settle(algebra.atom(OPAQUE, (a, b), INT, op))


def _mask(scope: FactScope, a: Value, mask: int) -> Value | None:
    """Returns `a & mask`, if the mask is one run of ones."""
    algebra = scope.algebra
    if not mask:
        return algebra.zero
    start = mask & -mask
    stop = mask + start
    if stop & (stop - 1):
        return None
    below = division.remainder(scope, a, algebra.constant(start))
    masked = algebra.add(division.remainder(scope, a, algebra.constant(stop)), below, -1)
    if mask > 0:
        scope.note_span(masked, (0, mask))
    return masked
