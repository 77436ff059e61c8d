"""The types of CUDA C++ on a 64-bit Linux host, with the integers' promotions and literals."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from egraph_simp.terms import types
from egraph_simp.terms.widths import Bounds, IntType

Range: TypeAlias = Bounds
Integer: TypeAlias = IntType
"""`long` and `long long` differ only in `name`, which decides between overloads."""


@dataclass(frozen=True)
class FloatType:
    name: str
    kind: types.Type

    @property
    def bits(self) -> int:
        return self.kind.bits


CType: TypeAlias = Integer | FloatType

BOOL = Integer("bool", 1, False)
INT, UNSIGNED = Integer("int", 32, True), Integer("unsigned", 32, False)
LONG, UNSIGNED_LONG = Integer("long", 64, True), Integer("unsigned long", 64, False)
LONG_LONG = Integer("long long", 64, True)
UNSIGNED_LONG_LONG = Integer("unsigned long long", 64, False)
INT128, UNSIGNED_INT128 = Integer("__int128", 128, True), Integer("unsigned __int128", 128, False)

_SIGNED_CHAR, _UNSIGNED_CHAR = Integer("signed char", 8, True), Integer("unsigned char", 8, False)
_SHORT, _UNSIGNED_SHORT = Integer("short", 16, True), Integer("unsigned short", 16, False)
_BY_RANK = (INT, UNSIGNED, LONG, UNSIGNED_LONG, LONG_LONG, UNSIGNED_LONG_LONG)
_SMALL = (BOOL, _SIGNED_CHAR, _UNSIGNED_CHAR, _SHORT, _UNSIGNED_SHORT)
_BY_WORDS = {tuple(sorted(kind.name.split())): kind for kind in (*_BY_RANK, *_SMALL)}
_PROMOTED = (*_BY_RANK, INT128, UNSIGNED_INT128)

ARITHMETIC = (INT, UNSIGNED, LONG_LONG, UNSIGNED_LONG_LONG, INT128, UNSIGNED_INT128)
"""Generated code computes in these types, one signed and one unsigned for each width."""

FLOATS = {
    kind: FloatType(name, kind)
    for kind, name in (
        (types.FLOAT16, "__half"),
        (types.BFLOAT16, "__nv_bfloat16"),
        (types.BFLOAT16X2, "__nv_bfloat162"),
        (types.FLOAT32, "float"),
        (types.FLOAT64, "double"),
    )
}

TYPEDEFS = {
    "int8_t": _SIGNED_CHAR,
    "uint8_t": _UNSIGNED_CHAR,
    "int16_t": _SHORT,
    "uint16_t": _UNSIGNED_SHORT,
    "int32_t": INT,
    "uint32_t": UNSIGNED,
    "int64_t": LONG,
    "uint64_t": UNSIGNED_LONG,
    "size_t": UNSIGNED_LONG,
    "ptrdiff_t": LONG,
    "intptr_t": LONG,
    "uintptr_t": UNSIGNED_LONG,
    "uint": UNSIGNED,
}

_LITERAL = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9][0-9]{0,30})(u?l{0,2}|l{1,2}u)")


def spelt(words: Iterable[str]) -> Integer | None:
    """Returns the type that keywords name, but not plain `char`, whose sign depends on the host."""
    rest = sorted(words)
    if "char" not in rest:
        rest = [word for word in rest if word not in ("int", "signed")] or (rest and ["int"])
    return _BY_WORDS.get(tuple(rest))


def named(text: str) -> Integer | None:
    """Returns the type that keywords or a standard typedef name."""
    return TYPEDEFS.get(text.removeprefix("std::")) or spelt(text.split())


def of_width(bits: int, is_signed: bool) -> Integer:
    """Returns the narrowest arithmetic type with at least this many bits."""
    return ARITHMETIC[2 * ((bits > 32) + (bits > 64)) + (not is_signed)]


def narrowest(*ranges: Range) -> Integer | None:
    """Returns the type to declare such values with.

    It is unsigned if it can be, for cheaper division.
    """
    kinds = (of_width(bits, is_signed) for bits in (32, 64, 128) for is_signed in (False, True))
    return next((kind for kind in kinds if kind.holds(*ranges)), None)


def of_term_type(kind: types.Type) -> CType:
    """Returns the C type of a boolean or a float. That of an integer depends on its range."""
    return BOOL if kind is types.BOOL else FLOATS[kind]


def promoted(kind: Integer) -> Integer:
    return kind if kind in _PROMOTED else INT


def common(a: Integer, b: Integer) -> Integer:
    """Applies C's usual arithmetic conversions."""
    lower, higher = sorted((promoted(a), promoted(b)), key=_PROMOTED.index)
    if higher.is_signed and not lower.is_signed and higher.bits == lower.bits:
        return UNSIGNED_LONG_LONG
    return higher


def literal(text: str) -> tuple[int, Integer] | None:
    """Returns the value and type of an integer literal; None for any other number."""
    match = _LITERAL.fullmatch(text.lower().replace("'", ""))
    if not match:
        return None
    digits, suffix = match.groups()
    value = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
    for kind in _BY_RANK[2 * suffix.count("l") :]:
        is_allowed = "u" not in suffix if kind.is_signed else "u" in suffix or digits[0] == "0"
        if is_allowed and value <= kind.high:
            return value, kind
    return None


def intersection(a: Range, b: Range) -> Range:
    lows = [bound for bound in (a[0], b[0]) if bound is not None]
    highs = [bound for bound in (a[1], b[1]) if bound is not None]
    return max(lows, default=None), min(highs, default=None)
