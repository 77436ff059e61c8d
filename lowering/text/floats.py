"""Spells operations on floats in C++, bit for bit."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence

from egraph_simp.errors import Error
from egraph_simp.lowering.text.code import Code, call, infix, prefix
from egraph_simp.lowering.text.dialects import CUDA
from egraph_simp.terms import c_types, floats, ieee, ops
from egraph_simp.terms.c_types import (
    LONG_LONG,
    UNSIGNED,
    UNSIGNED_LONG_LONG,
    CType,
    Integer,
    of_term_type,
)
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.types import BFLOAT16, BFLOAT16X2, FLOAT16, FLOAT32, FLOAT64, INT, Type

_HALF = {FLOAT16: "half", BFLOAT16: "bfloat16"}  # The intrinsics spell them like this.
_INTEGER: dict[CType, str] = {
    c_types.INT: "int",
    UNSIGNED: "uint",
    LONG_LONG: "ll",
    UNSIGNED_LONG_LONG: "ull",
}
_BIT_CASTS = {
    FLOAT16: ("__half_as_ushort", "__ushort_as_half"),
    BFLOAT16: ("__bfloat16_as_ushort", "__ushort_as_bfloat16"),
    BFLOAT16X2: ("es_pair_bits", "es_pair_from_bits"),
    FLOAT32: ("es_float_bits", "es_float_from_bits"),
    FLOAT64: ("es_double_bits", "es_double_from_bits"),
}
_CONSTANT_FROM_BITS = {FLOAT32: "__uint_as_float", FLOAT64: "__longlong_as_double"}  # These fold.
_FUNCTIONS = {
    FLOAT32: {"fma": "fmaf", "fabs": "fabsf"},
    FLOAT64: {"fma": "fma", "fabs": "fabs"},
    BFLOAT16X2: {
        **{f"f{name}": f"__h{name}2" for name in ("add", "sub", "mul")},
        **{"fma": "es_pair_fma", "fneg": "__hneg2", "fabs": "__habs2", "fdiv": "es_pair_divide"},
        **{"low_half": "__low2bfloat16", "high_half": "__high2bfloat16"},
    },
}
_FUNCTIONS[FLOAT16] = {
    **{f"f{name}": f"__h{name}" for name in ("add", "sub", "mul", "neg", "abs")},
    **{f"f{name}": f"__h{name}" for name in ("lt", "le", "gt", "ge", "eq")},
    **{"fma": "__hfma", "fne": "__hneu"},
}
_FUNCTIONS[BFLOAT16] = _FUNCTIONS[FLOAT16] | {
    "fma": "es_bfloat16_fma",
    "pack": "__halves2bfloat162",
}
# nvcc fuses a plain product into a sum, and it makes plain products of `x / 4.0` and of
# `fma(x, y, -0.0)`. Without `contract`, these spellings keep each rounding.
_UNFUSED = {
    FLOAT32: {"fmul": "__fmul_rn", "fdiv": "es_float_divide", "fma": "es_float_fma"},
    FLOAT64: {"fmul": "__dmul_rn", "fdiv": "es_double_divide", "fma": "es_double_fma"},
    **{
        kind: {family: f"{_FUNCTIONS[kind][family]}_rn" for family in ("fadd", "fsub", "fmul")}
        for kind in (FLOAT16, BFLOAT16, BFLOAT16X2)
    },
}


def _word_type(kind: Type) -> Integer:
    return UNSIGNED_LONG_LONG if kind is FLOAT64 else UNSIGNED


def to_bits(kind: Type, code: Code) -> Code:
    promoted = c_types.INT if kind in _HALF else _word_type(kind)
    return CUDA.cast(call(_BIT_CASTS[kind][0], promoted, code), _word_type(kind))


def from_bits(kind: Type, code: Code) -> Code:
    """Returns the float whose pattern is the low bits of the integer."""
    function = _BIT_CASTS[kind][1]
    if code.constant is not None:
        function = _CONSTANT_FROM_BITS.get(kind, function)
    return call(function, of_term_type(kind), code)


def constant(kind: Type, pattern: int) -> Code:
    number = floats.values(kind, pattern)[0]
    if not math.isfinite(number) or ieee.encode(kind, number) != pattern:
        return from_bits(kind, CUDA.literal(pattern, _word_type(kind), hexadecimal=True))
    wide = FLOAT64 if kind is FLOAT64 else FLOAT32
    text = ieee.shortest(wide, ieee.encode(wide, abs(number))) + "f" * (wide is FLOAT32)
    code = Code(text, of_term_type(wide))
    if math.copysign(1, number) < 0:
        code = prefix("-", code)
    if kind is BFLOAT16X2:
        return call("__float2bfloat162_rn", of_term_type(kind), code)
    return _convert(wide, kind, code)


def operation(node: Expr, args: Sequence[Code], observed: bool, allow: Container[str]) -> Code:
    """Spells an operation on floats. If it is `observed`, its bits matter even for a NaN."""
    family, kind, first = node.op.family, node.args[0].type, args[0]
    if family == "from_bits":
        return from_bits(node.type, first)
    if family == "bits":
        return to_bits(kind, first)
    if family.startswith("to_"):
        return _conversion(node, first)
    if family in ("fneg", "fabs") and observed:
        # As float instructions these may change a NaN's payload.
        mask = ieee.sign_mask(kind)
        sign, mask = ("^", mask) if family == "fneg" else ("&", (1 << kind.bits) - 1 ^ mask)
        word = _word_type(kind)
        return from_bits(
            kind, infix(to_bits(kind, first), sign, CUDA.literal(mask, word, True), word)
        )
    ctype, unfused = of_term_type(node.type), {} if "contract" in allow else _UNFUSED[kind]
    if family == "fdiv" and family in unfused and (inverse := _exact_inverse(node.args[1])):
        return call(unfused["fmul"], ctype, first, inverse)
    if function := unfused.get(family) or _FUNCTIONS[kind].get(family):
        return call(function, ctype, *args)
    if family == "fneg":
        return prefix("-", first)
    if kind in _HALF:  # __hdiv is approximate, and a float has enough digits to round twice.
        a, b = (_convert(kind, FLOAT32, arg) for arg in args)
        return _convert(FLOAT32, kind, infix(a, "/", b, a.type))
    return infix(first, node.op.symbol, args[1], ctype)


def _exact_inverse(divisor: Expr) -> Code | None:
    """A product by the inverse of a power of two gives the quotient's bits, in one instruction."""
    if divisor.op is not ops.CONST:
        return None
    kind, number = divisor.type, ieee.decode(divisor.type, divisor.value)
    if abs(math.frexp(number)[0]) != 0.5:
        return None
    inverse = ieee.encode(kind, 1 / number)
    return constant(kind, inverse) if math.isfinite(ieee.decode(kind, inverse)) else None


def _conversion(node: Expr, code: Code) -> Code:
    source, target = node.args[0].type, node.type
    if target is INT:
        ctype = c_types.INT if node.op.family == "to_int32" else LONG_LONG
        code = code if source is FLOAT64 else _convert(source, FLOAT32, code)
        # Only this instruction turns a NaN into 0.
        if ctype == c_types.INT and source is not FLOAT64:
            return call("__float2int_rz", ctype, code)
        return call(f"es_truncate<{ctype.name}>", ctype, code)
    if source is INT and target in _HALF:
        if code.type not in _INTEGER:
            raise Error(f"CUDA cannot convert more than 64 bits to {target}: {excerpt(node)}")
        return call(f"__{_INTEGER[code.type]}2{_HALF[target]}_rn", of_term_type(target), code)
    return _convert(source, target, code)


def _convert(source: Type, target: Type, code: Code) -> Code:
    if source in _HALF and source is not target:
        source, code = FLOAT32, call(f"__{_HALF[source]}2float", of_term_type(FLOAT32), code)
    if source is target:
        return code
    if target in _HALF:
        name = f"__double2{_HALF[target]}" if source is FLOAT64 else f"__float2{_HALF[target]}_rn"
        return call(name, of_term_type(target), code)
    return CUDA.cast(code, of_term_type(target))
