"""Plain interval arithmetic: the bounds of one operation, from those of its operands.

The normal form spells `x%294*16 + x//294` as `x*16 - x//294*4703`, and so loses what this keeps.
"""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.normal import interval
from egraph_simp.normal.interval import EVERYTHING, TOP, Interval
from egraph_simp.terms import ops
from egraph_simp.terms.ops import Op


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
            return interval.times(a, b)
        case ops.DIV:
            return interval.quotient(a, b)
        case ops.TDIV:
            return interval.truncated(a, b)
        case ops.CEILDIV:
            return _negated(interval.quotient(_negated(a), b))
        case ops.MOD | ops.TMOD:
            found = _remainder(a, b) if op is ops.MOD else _truncated_remainder(a, b)
            return interval.join(found, a) if b[0] <= 0 <= b[1] and not defined else found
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
            return interval.join(operands[1], b)
        case ops.BITAND | ops.BITOR | ops.XOR:
            return interval.bitwise(op.symbol, a, b)
        case ops.SHL:
            return interval.times(a, _powers_of_two(b))
        case ops.SHR:
            return interval.quotient(a, _powers_of_two(b))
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
