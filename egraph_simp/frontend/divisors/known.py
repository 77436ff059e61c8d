"""Integers that the host can compute from a kernel's arguments, as C++ that is always defined.

The host computes a divisor at every launch, also where no thread would have got as far. So sums and
products are done in `unsigned long long`, and a division checks its divisor.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

from egraph_simp.frontend.parsing.tree import Entity, Syntax
from egraph_simp.terms import c_types
from egraph_simp.terms.c_precedence import PRECEDENCE, PREFIX, PRIMARY
from egraph_simp.terms.c_types import BOOL, UNSIGNED_LONG_LONG, Integer

GENERIC = c_types.of_width(64, True)
"""The host takes an integer as this if its type depends on the template. The low bits survive."""
_MAX_TEXT = 300
_TOTAL = ("<", "<=", ">", ">=", "==", "!=", "&&", "||", "&", "|", "^")


@dataclass(frozen=True)
class Subscript:
    """An index that only the device knows. The host prepares a divisor for each of its values."""

    depth: int  # The index is written in the function that is this many calls below the kernel.
    node: Syntax
    outer: Subscript | None = None  # The caller passed the index, as this.
    # These are the arrays, as the host spells them if it can, with their lengths.
    arrays: frozenset[tuple[str | None, int]] = frozenset()


@dataclass(frozen=True)
class Known:
    """In `text`, `{2}` stands for the third argument and `{i}` for the subscript."""

    text: str
    type: Integer
    stem: str  # This would make a good name for it.
    key: Hashable  # Values with the same key are equal.
    # A value is sure if it is the device's in every build and instance. Otherwise it is a guess.
    is_sure: bool = True
    # Another instance may give it another type. Its low 32 bits are still sure, which is all that a
    # multiplier depends on, since sums, products and conversions of 32 bits or more keep them.
    is_loose: bool = False
    is_modular: bool = True  # It was computed by no other operations than those.
    was_loose: bool = False
    level: int = PRIMARY
    computed_as: Integer | None = None  # The text has this type, if not `type`.
    is_wrapped: bool = False  # The text gives the value only modulo 2**64, unless it overflows.
    is_constant: bool = False
    value: int | None = None
    hidden: frozenset[Entity] = frozenset()  # It reads these members, which are not public.
    subscript: Subscript | None = None

    def at(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"

    @property
    def is_compound(self) -> bool:
        return self.level < PRIMARY


def constant(text: str, kind: Integer, value: int | None, is_sure: bool) -> Known:
    stem = text.rpartition(":")[2].strip("-")
    known = Known(text, kind, stem, text, is_sure, is_constant=True, value=value)
    if text.isidentifier() or not text.lstrip("-").isdigit():
        return known
    if value is not None and 0 <= value <= c_types.INT.high:
        return replace(known, computed_as=c_types.INT)
    bits = int(text) % 2**64
    return _cast(replace(known, text=f"{bits}ull"), kind)


def loosened(known: Known) -> Known:
    is_kept = known.is_modular and known.type.bits >= c_types.INT.bits
    return replace(known, is_loose=True, was_loose=True, is_sure=known.is_sure and is_kept)


def tightened(known: Known) -> Known:
    """In a variable that has 32 bits in every instance, the low bits are the whole value."""
    if not known.is_loose or known.type.bits != c_types.INT.bits:
        return known
    return replace(_cast(known, known.type), is_loose=False, key=(known.type.name, known.key))


def converted(known: Known, kind: Integer) -> Known:
    if kind.bits < c_types.INT.bits and not kind.holds(known.type.range):
        known = replace(known, is_modular=False, is_sure=known.is_sure and not known.is_loose)
    elif known.is_loose:  # The text stays the same for all instances.
        return replace(known, type=kind, computed_as=known.computed_as or known.type)
    if (kind.bits, kind.is_signed) == (known.type.bits, known.type.is_signed):
        return replace(known, type=kind)
    # A signed value that had wrapped would have been undefined on the device.
    is_widened = known.type.is_signed and kind.bits >= known.type.bits
    if is_widened if known.is_wrapped else kind.holds(known.type.range):
        key = known.key if kind.holds(known.type.range) else (kind.bits, kind.is_signed, known.key)
        return replace(known, type=kind, computed_as=known.computed_as or known.type, key=key)
    if known.value is not None and kind.holds((known.value, known.value)):
        return replace(known, type=kind, computed_as=known.computed_as or known.type)
    cast = _cast(_exact(known) if known.is_wrapped else known, kind)
    return replace(cast, key=(kind.bits, kind.is_signed, known.key), value=None)


def unary(sign: str, operand: Known, kind: Integer) -> Known | None:
    if sign == "+":
        return operand
    if sign == "-":
        return binary("-", constant("0", kind, 0, True), operand, kind)
    if sign == "!":
        return _joined(f"!{_exact(operand).at(PREFIX)}", PREFIX, BOOL, sign, operand)
    return None


def binary(sign: str, a: Known, b: Known, kind: Integer) -> Known | None:
    """The operands have been converted as C converts them, and the result has the type `kind`."""
    level = PRECEDENCE.get(sign, 0)
    is_folded = "{" not in a.text + b.text  # The compiler has already done it, without a fault.
    if sign in ("+", "-", "*") and not is_folded:
        # Without brackets, `1ull * x / 2` would divide a negative `x` as an unsigned number.
        left = a.at(level) if a.is_wrapped or b.is_wrapped else f"1ull * {a.at(PREFIX)}"
        found = _joined(f"{left} {sign} {b.at(level + 1)}", level, kind, sign, a, b)
        return found and replace(found, computed_as=UNSIGNED_LONG_LONG, is_wrapped=True)
    x, y = _exact(a).at(PREFIX), _exact(b).at(PREFIX)
    if sign in _TOTAL or is_folded:
        return _joined(f"{x} {sign} {y}", level, kind, sign, a, b)
    if sign in ("/", "%") and (b.value or 0) > 0 and b.is_sure:
        return _joined(f"{x} {sign} {y}", level, kind, sign, a, b)
    if sign in ("/", "%") and kind.is_signed and kind.bits > 32:
        found = _joined(f"{y} > 0 ? {x} {sign} {y} : 0", 1, kind, sign, a, b)
        return found and replace(found, is_sure=False)
    if sign in ("/", "%"):  # In 64 bits, the least `int` may be divided by -1.
        value = f"(int)(1ll * {x} {sign} {y})" if kind.is_signed else f"{x} {sign} {y}"
        return _joined(f"{y} != 0 ? {value} : 0", 1, kind, sign, a, b)
    if sign in ("<<", ">>"):
        count = y if b.is_sure and 0 <= (b.value or -1) < kind.bits else f"({y} & {kind.bits - 1})"
        shifted = f"(1ull * {x})" if sign == "<<" else x
        found = _joined(f"{shifted} {sign} {count}", level, kind, sign, a, b)
        return found and (_cast(found, kind) if sign == "<<" else found)
    return None


def selected(condition: Known, a: Known, b: Known) -> Known | None:
    test, x, y = (_exact(part).at(2) for part in (condition, a, b))
    found = _joined(f"{test} ? {x} : {y}", 1, a.type, "?", condition, a, b)
    # The index may be out of range where its element is not chosen.
    return found and replace(found, is_sure=found.is_sure and not found.subscript)


def _exact(known: Known) -> Known:
    own, kind = known.computed_as or known.type, known.type
    if known.text.isdigit() and kind.bits >= 32:
        suffix = "u" * (not kind.is_signed) + "ll" * (kind.bits > 32)
        return replace(known, text=known.text + suffix, computed_as=None)
    is_same = (own.bits, own.is_signed) == (kind.bits, kind.is_signed)
    return replace(known, is_wrapped=False) if is_same else _cast(known, kind)


def _cast(known: Known, kind: Integer) -> Known:
    name = c_types.of_width(64, kind.is_signed).name if kind.bits == 64 else kind.name
    text = f"({name}){known.at(PREFIX)}"
    return replace(known, text=text, type=kind, level=PREFIX, computed_as=None, is_wrapped=False)


def _joined(text: str, level: int, kind: Integer, sign: str, *operands: Known) -> Known | None:
    subscripts = [operand.subscript for operand in operands if operand.subscript]
    if len(text) > _MAX_TEXT or len({(s.depth, _names(s.node)) for s in subscripts}) > 1:
        return None
    subscript = min(subscripts, key=lambda found: found.node.start, default=None)
    arrays = frozenset(array for found in subscripts for array in found.arrays)
    is_loose, is_modular = any(operand.is_loose for operand in operands), sign in ("+", "-", "*")
    return Known(
        text,
        kind,
        _product_stem(*operands) if sign == "*" else "",
        _key(sign, kind, operands),
        all(operand.is_sure for operand in operands) and (is_modular or not is_loose),
        is_loose,
        is_modular and all(operand.is_modular for operand in operands),
        any(operand.was_loose for operand in operands),
        level,
        is_constant=all(operand.is_constant for operand in operands),
        hidden=frozenset(member for operand in operands for member in operand.hidden),
        subscript=subscript and replace(subscript, arrays=arrays),
    )


def _product_stem(a: Known, b: Known) -> str:
    """Members of one struct share its name, as in `shape_h_w`."""
    a, b = (b, a) if a.is_constant else (a, b)
    prefix = a.stem.partition("_")[0] + "_" if "." in b.text else ""
    return f"{a.stem}_{b.stem.removeprefix(prefix)}" if a.stem and b.stem else ""


def _key(sign: str, kind: Integer, operands: tuple[Known, ...]) -> Hashable:
    """Products that differ only in the order of their factors get the same key."""
    head, keys = (sign, kind.bits, kind.is_signed), list[Hashable]()
    for key in (operand.key for operand in operands):
        keys += key[1:] if sign == "*" and isinstance(key, tuple) and key[0] == head else [key]
    return head, *(sorted(keys, key=repr) if sign == "*" else keys)


def _names(index: Syntax) -> Hashable:
    return tuple((node.kind, node.sign, node.value, node.entity) for node in index.walk())
