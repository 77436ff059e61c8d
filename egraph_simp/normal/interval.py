"""Intervals and congruences of integers of any size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final

from egraph_simp.normal import infinity
from egraph_simp.terms import ops
from egraph_simp.terms.ops import Op

Interval = tuple[int, int]
Congruence = tuple[int, int]
"""A modulus and a residue. Modulus 0 is a constant, and modulus 1 says nothing."""

TOP: Final[int] = infinity.PLUS
BOTTOM: Final[int] = infinity.MINUS
EVERYTHING: Final = (BOTTOM, TOP)
_HUGE: Final = 1 << 8192  # Repeated squaring must not grow bounds without end.


def is_finite(bound: int) -> bool:
    return bound is not TOP and bound is not BOTTOM


def from_optional(low: int | None, high: int | None) -> Interval:
    return BOTTOM if low is None else low, TOP if high is None else high


def to_optional(interval: Interval) -> tuple[int | None, int | None]:
    low, high = interval
    return None if low is BOTTOM else low, None if high is TOP else high


def meet(a: Interval, b: Interval) -> Interval:
    return a[0] if a[0] > b[0] else b[0], a[1] if a[1] < b[1] else b[1]


def join(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def times(a: Interval, b: Interval) -> Interval:
    if a[0] >= 0 and b[0] >= 0:
        low, high = a[0] * b[0], a[1] * b[1]
        return low if low < _HUGE else _HUGE, TOP if high is TOP or high > _HUGE else high
    corners = (a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1])
    low, high = min(corners), max(corners)
    return BOTTOM if low < -_HUGE else min(low, _HUGE), TOP if high > _HUGE else max(high, -_HUGE)


def square(a: Interval) -> Interval:
    low, high = times(a, a)
    return max(low, 0), high


def quotient(a: Interval, b: Interval) -> Interval:
    """Returns the bounds of a floor division, in which a zero divisor gives 0."""
    if a[0] >= 0 and b[0] > 0:  # Where no run gets to, `b` may be as empty as `(1, 0)`.
        return 0 if b[1] is TOP else a[0] // (b[1] or 1), a[1] // b[0]
    ends = [0] if b[0] <= 0 <= b[1] else []
    for (low, high), least, most in ((a, b[0], b[1]), ((-a[1], -a[0]), -b[1], -b[0])):
        if most > 0:
            for x in (low, high):
                ends += (x // max(least, 1), -(x < 0) if most is TOP else x // most)
    return min(ends, default=0), max(ends, default=0)


def truncated(a: Interval, b: Interval) -> Interval:
    """Returns the bounds of a truncating division, which divides the magnitudes."""
    signs = times((-(a[0] < 0), int(a[1] > 0)), (-(b[0] < 0), int(b[1] > 0)))
    most = max(abs(a[0]), abs(a[1])) // max(1, b[0], -b[1])
    if b[0] > 0:
        return -(max(-a[0], 0) // b[0]), max(a[1], 0) // b[0]
    return times(signs, (0, most))


def bit_width(a: Interval) -> int | None:
    """The least n such that the interval lies in [-2**n, 2**n)."""
    if a[0] is BOTTOM or a[1] is TOP:
        return None
    return max((~x if x < 0 else x).bit_length() for x in a)


def bitwise(symbol: str, a: Interval, b: Interval) -> Interval:
    widths = bit_width(a), bit_width(b)
    limit = TOP if widths[0] is None or widths[1] is None else 1 << max(widths[0], widths[1])
    natural = [x for x in (a, b) if x[0] >= 0]
    if symbol == "&" and natural:
        return 0, min(x[1] for x in natural)
    if len(natural) == 2:
        return max(a[0], b[0]) if symbol == "|" else 0, min(limit - 1, a[1] + b[1])
    return -limit, limit - 1


def known_bits(interval: Interval, congruence: Congruence) -> tuple[int, int]:
    """Returns the bits that may vary, and the other bits that are 1."""
    (low, high), (modulus, residue) = interval, congruence
    unknown, ones = -1, 0
    if is_finite(low) and is_finite(high) and low ^ high >= 0:
        unknown = (1 << (low ^ high).bit_length()) - 1
        ones = low & ~unknown
    fixed = (modulus & -modulus) - 1
    return unknown & ~fixed, ones & ~fixed | residue & fixed


def aligned(interval: Interval, congruence: Congruence) -> Interval:
    """The ends moved inwards to the nearest members of the congruence class."""
    (low, high), (modulus, residue) = interval, congruence
    if modulus > 1:
        low = low if low is BOTTOM else low + (residue - low) % modulus
        high = high if high is TOP else high - (high - residue) % modulus
    return low, high


def reduced(modulus: int, residue: int) -> Congruence:
    return modulus, residue % modulus if modulus else residue


def either(a: Congruence, b: Congruence) -> Congruence:
    return reduced(math.gcd(a[0], b[0], a[1] - b[1]), a[1])


def both(a: Congruence, b: Congruence) -> Congruence | None:
    """By the Chinese remainder theorem; None if no integer is in both."""
    common = math.gcd(a[0], b[0])
    if reduced(common, a[1] - b[1])[1]:
        return None
    if not a[0] or not b[0]:
        return b if a[0] else a
    step = (b[1] - a[1]) // common * pow(a[0] // common, -1, b[0] // common)
    return reduced(a[0] // common * b[0], a[1] + a[0] * step)


def product(a: Congruence, b: Congruence) -> Congruence:
    modulus = math.gcd(a[0] * b[0], a[0] * b[1], b[0] * a[1])
    return reduced(modulus, a[1] * b[1]) if modulus < _HUGE else (1, 0)


def of_operation(op: Op, operands: Sequence[Interval], *, defined: bool = False) -> Interval:
    """Holds every value of `op.apply`; with `defined`, only those whose divisor is not zero.

    The interval of an operand that is not an integer is not looked at.
    """
    a, b = operands[0], operands[-1]
    match op:
        case ops.ADD:
            return a[0] + b[0], a[1] + b[1]
        case ops.SUB:
            return a[0] - b[1], a[1] - b[0]
        case ops.MUL:
            return times(a, b)
        case ops.DIV:
            return quotient(a, b)
        case ops.TDIV:
            return truncated(a, b)
        case ops.CEILDIV:
            return _negated(quotient(_negated(a), b))
        case ops.MOD | ops.TMOD:
            found = _remainder(a, b) if op is ops.MOD else _truncated_remainder(a, b)
            return join(found, a) if b[0] <= 0 <= b[1] and not defined else found
        case ops.NEG:
            return _negated(a)
        case ops.INVERT:
            return -a[1] - 1, -a[0] - 1
        case ops.ABS:
            return max(a[0], -a[1], 0), _magnitude(a)
        case ops.MIN | ops.MAX:
            return op.apply(a[0], b[0]), op.apply(a[1], b[1])
        case ops.GCD:
            return 0, max(_magnitude(a), _magnitude(b))
        case ops.WHERE:
            return join(operands[1], b)
        case ops.BITAND | ops.BITOR | ops.XOR:
            return bitwise(op.symbol, a, b)
        case ops.SHL:
            return times(a, _powers_of_two(b))
        case ops.SHR:
            return quotient(a, _powers_of_two(b))
    return op.span or EVERYTHING


def _negated(a: Interval) -> Interval:
    return -a[1], -a[0]


def _magnitude(a: Interval) -> int:
    return max(-a[0], a[1])


def _remainder(a: Interval, b: Interval) -> Interval:
    """It has the divisor's sign, and does not exceed a dividend of that sign."""
    low, high = min(b[0] + 1, 0), max(b[1] - 1, 0)
    return max(low, a[0]) if a[1] <= 0 else low, min(high, a[1]) if a[0] >= 0 else high


def _truncated_remainder(a: Interval, b: Interval) -> Interval:
    most = max(_magnitude(b) - 1, 0)
    return max(min(a[0], 0), -most), min(max(a[1], 0), most)


def _powers_of_two(counts: Interval) -> Interval:
    """A negative count shifts by nothing."""
    low, high = max(counts[0], 0), max(counts[1], 0)
    return 1 << min(low, ops.MAX_BITS), TOP if high > ops.MAX_BITS else 1 << high


def narrowed(a: Interval, b: Interval) -> Interval:
    """Returns what the two share. If that is nothing then no run gets here, and `a` will do."""
    low, high = meet(a, b)
    return (low, high) if low <= high else a
