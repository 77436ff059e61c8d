"""IEEE 754 on bit patterns: exact, rounded to nearest even, with subnormals.

Only `lanes`, `sign_mask` and `encode` take a type of several lanes.
"""

from __future__ import annotations

import math
from decimal import Decimal

from egraph_simp.terms.types import Type

Number = int | float | Decimal


def lanes(kind: Type, pattern: int) -> list[int]:
    """Splits a bit pattern into its lanes, the low one first."""
    width = kind.bits // kind.lanes
    return [pattern >> width * i & (1 << width) - 1 for i in range(kind.lanes)]


def _in_every_lane(kind: Type, pattern: int) -> int:
    return sum(pattern << kind.bits // kind.lanes * i for i in range(kind.lanes))


def sign_mask(kind: Type) -> int:
    return _in_every_lane(kind, 1 << kind.exponent + kind.fraction)


def infinity(kind: Type) -> int:
    return (1 << kind.exponent) - 1 << kind.fraction


def _least_exponent(kind: Type) -> int:
    """Returns the power of two that equals the least subnormal number."""
    return 2 - (1 << kind.exponent - 1) - kind.fraction


def decode(kind: Type, pattern: int) -> float:
    """Returns the value exactly, as a Python float holds that of every type.

    A NaN loses its payload.
    """
    negative, magnitude = divmod(pattern, 1 << kind.exponent + kind.fraction)
    if magnitude >= infinity(kind):
        value = math.inf if magnitude == infinity(kind) else math.nan
    else:
        scale = max((magnitude >> kind.fraction) - 1, 0)
        value = math.ldexp(magnitude - (scale << kind.fraction), scale + _least_exponent(kind))
    return -value if negative else value


def encode(kind: Type, number: Number) -> int:
    """Returns the bits of the nearest value, in every lane.

    Every NaN becomes the positive quiet NaN.
    """
    if isinstance(number, int):
        negative, magnitude = number < 0, _nearest(kind, abs(number), 1)
    elif math.isnan(rough := float(number)):
        negative, magnitude = False, infinity(kind) | 1 << kind.fraction - 1
    else:
        negative = math.copysign(1, rough) < 0
        if math.isinf(rough) or not rough:  # The exact ratio of 1e999999999 would take minutes.
            magnitude = infinity(kind) if rough else 0
        else:
            top, bottom = number.as_integer_ratio()
            magnitude = _nearest(kind, abs(top), bottom)
    pattern = negative << kind.exponent + kind.fraction | magnitude
    return pattern if kind.lanes == 1 else _in_every_lane(kind, pattern)


def _nearest(kind: Type, top: int, bottom: int) -> int:
    if not top:
        return 0
    power = top.bit_length() - bottom.bit_length()
    power -= top << max(-power, 0) < bottom << max(power, 0)
    unit = max(power - kind.fraction, _least_exponent(kind))
    top, bottom = top << max(-unit, 0), bottom << max(unit, 0)
    units, rest = divmod(top, bottom)
    units += 2 * rest + units % 2 > bottom
    # The hidden bit, and any carry out of the fraction, add themselves to the exponent field.
    return min((unit - _least_exponent(kind) << kind.fraction) + units, infinity(kind))


def divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def fused_multiply_add(kind: Type, *patterns: int) -> int:
    a, b, c = (decode(kind, pattern) for pattern in patterns)
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return encode(kind, a * b + c)
    if not math.isfinite(c):
        return encode(kind, c)
    (p, q), (r, s), (t, u) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    top = p * r * u + t * q * s
    return (top < 0) * sign_mask(kind) | _nearest(kind, abs(top), q * s * u)


def truncate(kind: Type, bits: int, pattern: int) -> int:
    """Rounds towards zero, and saturates at the ends of a signed integer. A NaN gives 0."""
    value, limit = decode(kind, pattern), 1 << bits - 1
    return 0 if math.isnan(value) else int(min(max(value, -limit), limit - 1))


def shortest(kind: Type, pattern: int) -> str:
    """Returns the shortest decimal that rounds to this finite value, as Python would write it."""
    value = decode(kind, pattern)
    for digits in range(16):
        if encode(kind, Decimal(text := repr(float(f"{value:.{digits}e}")))) == pattern:
            return text
    return repr(value)
