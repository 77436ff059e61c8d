"""The floating-point operators, and the permissions that loosen them.

A float's value is its bit pattern. Each operator exists once for each operand type, and
`Op.family` names what they have in common: `fadd_float32` and `fadd_float16` are both "fadd".

Negation, `abs`, `where`, packing and bit casts keep every bit. All else leaves the sign and
payload of a NaN result unspecified, and `apply` returns the positive quiet NaN for it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.terms import ieee, ops
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import BFLOAT16, BFLOAT16X2, BOOL, FLOATS, INT, SCALAR_FLOATS, Type

PERMISSIONS = (
    "no_signed_zeros",
    "no_nans",
    "no_infs",
    "reassociate",
    "reciprocal",
    "contract",
    "ignore_nan_payload",
)

ROUNDING = frozenset(("reassociate", "reciprocal", "contract"))
"""Under these permissions a result may be rounded differently."""

KEEPS_BITS = frozenset(("fneg", "fabs", "where", "pack", "low_half", "high_half", "from_bits"))
"""These families make their float result of their operands' bits, NaN payloads included."""


def permissions(allow: Iterable[str] | str | None) -> frozenset[str]:
    """Checks an `allow=` argument."""
    if type(allow) is tuple and not allow:
        return frozenset()
    # A mapping's keys would be granted even where their value is False.
    if isinstance(allow, Mapping):
        raise Error("allow takes a list of the permissions to grant, not a mapping")
    names = list(allow) if isinstance(allow, Iterable) and not isinstance(allow, str) else [allow]
    for name in names if allow is not None else ():
        if name not in PERMISSIONS:
            raise Error(f"unknown permission {name!r}; known: {', '.join(PERMISSIONS)}")
    return frozenset(name for name in PERMISSIONS if name in names)


def lane_type(kind: Type) -> Type:
    return BFLOAT16 if kind is BFLOAT16X2 else kind


def values(kind: Type, pattern: int) -> list[float]:
    """Returns the number in each lane."""
    return [ieee.decode(lane_type(kind), lane) for lane in ieee.lanes(kind, pattern)]


def is_nan(kind: Type, value: int) -> bool:
    """Returns whether any lane is a NaN, which is never so for an integer or a boolean."""
    return kind.is_float and any(map(math.isnan, values(kind, value)))


def _define(
    family: str,
    symbol: str,
    operands: tuple[Type, ...],
    result: Type,
    apply: Callable[..., Any],
    **traits: Any,
) -> Op:
    # Conversions to one type share a family, so the operand tells them apart; from_bits cannot.
    name = f"{family}_{result if family == 'from_bits' else operands[0]}"

    def typing(*given: Type) -> Type | None:
        return result if given == operands else None

    return ops.define(name, symbol, len(operands), typing, apply, family=family, **traits)


def _lanewise(kind: Type, apply: Callable[..., int]) -> Callable[..., int]:
    """Returns a function that calls `apply(lane type, *patterns)` on each lane."""
    if kind.lanes == 1:
        return partial(apply, kind)
    return lambda *pairs: _pack(
        *map(partial(apply, BFLOAT16), *[ieee.lanes(kind, pair) for pair in pairs])
    )


def _pack(low: int, high: int) -> int:
    return high << 16 | low


def _arithmetic(
    family: str, symbol: str, exact: Callable[[float, float], float], commutative: bool = False
) -> dict[Type, Op]:
    def apply(kind: Type, a: int, b: int) -> int:
        # Rounding twice is harmless: a double has over twice the digits of each narrower type.
        return ieee.encode(kind, exact(ieee.decode(kind, a), ieee.decode(kind, b)))

    return {
        t: _define(family, symbol, (t, t), t, _lanewise(t, apply), commutative=commutative)
        for t in FLOATS
    }


def _comparison(family: str, symbol: str, test: Callable[[float, float], bool]) -> dict[Type, Op]:
    def apply(kind: Type, a: int, b: int) -> bool:
        return test(ieee.decode(kind, a), ieee.decode(kind, b))

    commutative = symbol in ("==", "!=")
    return {
        t: _define(family, symbol, (t, t), BOOL, partial(apply, t), commutative=commutative)
        for t in SCALAR_FLOATS
    }


def _convert(source: Type, target: Type, value: int) -> int:
    return ieee.encode(target, value if source is INT else ieee.decode(source, value))


def _truncation(bits: int) -> dict[Type, Op]:
    name, span = f"int{bits}", (-(1 << bits - 1), (1 << bits - 1) - 1)
    return {
        t: _define(f"to_{name}", name, (t,), INT, partial(ieee.truncate, t, bits), span=span)
        for t in SCALAR_FLOATS
    }


FADD = _arithmetic("fadd", "+", operator.add, commutative=True)
FSUB = _arithmetic("fsub", "-", operator.sub)
FMUL = _arithmetic("fmul", "*", operator.mul, commutative=True)
FDIV = _arithmetic("fdiv", "/", ieee.divide)
FMA = {t: _define("fma", "fma", (t,) * 3, t, _lanewise(t, ieee.fused_multiply_add)) for t in FLOATS}
FNEG = {t: _define("fneg", "-", (t,), t, ieee.sign_mask(t).__xor__) for t in FLOATS}
FABS = {t: _define("fabs", "abs", (t,), t, (~ieee.sign_mask(t)).__and__) for t in FLOATS}

FLT = _comparison("flt", "<", operator.lt)
FLE = _comparison("fle", "<=", operator.le)
FGT = _comparison("fgt", ">", operator.gt)
FGE = _comparison("fge", ">=", operator.ge)
FEQ = _comparison("feq", "==", operator.eq)
FNE = _comparison("fne", "!=", operator.ne)

CONVERT = {
    (source, t): _define(f"to_{t}", t.name, (source,), t, partial(_convert, source, t))
    for t in SCALAR_FLOATS
    for source in (INT, *SCALAR_FLOATS)
    if source is not t
}
TO_INT32, TO_INT64 = _truncation(32), _truncation(64)
BITS = {t: _define("bits", "bits", (t,), INT, int, span=(0, (1 << t.bits) - 1)) for t in FLOATS}
FROM_BITS = {
    t: _define("from_bits", f"as_{t}", (INT,), t, ((1 << t.bits) - 1).__and__) for t in FLOATS
}

PACK = _define("pack", "bfloat16x2", (BFLOAT16, BFLOAT16), BFLOAT16X2, _pack)
LOW_HALF = _define("low_half", "low_half", (BFLOAT16X2,), BFLOAT16, lambda pair: pair & 0xFFFF)
HIGH_HALF = _define("high_half", "high_half", (BFLOAT16X2,), BFLOAT16, lambda pair: pair >> 16)

MIRROR = {
    a[t]: b[t] for a, b in ((FLT, FGT), (FGT, FLT), (FLE, FGE), (FGE, FLE)) for t in SCALAR_FLOATS
}
"""This maps a comparison to the one that gives the same result with the operands swapped."""
