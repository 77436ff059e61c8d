"""Says how each output language spells types, numbers and the operators of machine terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from egraph_simp.lowering.machine.builder import type_of_constant
from egraph_simp.lowering.machine.instructions import OpenType
from egraph_simp.lowering.text.code import CHOICE, CONDITION, SUM, Code
from egraph_simp.terms.c_precedence import PRECEDENCE, PREFIX, PRIMARY
from egraph_simp.terms.c_types import (
    ARITHMETIC,
    INT,
    LONG_LONG,
    UNSIGNED,
    UNSIGNED_LONG_LONG,
    CType,
    Integer,
)

ANY_SIGNED, ANY_INTEGER = Integer("any signed", 64, True), Integer("any integer", 64, True)
"""The types of names that are only known to fit 64 bits. Such a name is cast where it is used."""


class Template(NamedTuple):
    """A spelling with `{0}`, `{1}` and `{2}` for the operands, and `{type}` for their type."""

    template: str
    precedence: int = PRIMARY
    operands: tuple[int, ...] = (0, 0)  # Each operand has to bind at least this tightly.
    converts: bool = False  # It converts its operands by itself, as a function's parameters do.
    result: Integer | None = None  # This is its type, if that is not the type of its operands.

    def __call__(self, kind: CType, *args: Code, type_name: str = "") -> Code:
        texts = [
            arg.converted(kind) if self.converts else arg.at(level)
            for arg, level in zip(args, self.operands, strict=False)
        ]
        text = self.template.format(*texts, type=type_name)
        return Code(text, self.result or kind, self.precedence)


@dataclass(frozen=True)
class Dialect:
    """An operator is spelt by its form if it has one, and otherwise by its sign."""

    forms: Mapping[str, Template]  # These are keyed by the operator's name, and so are the signs.
    signs: Mapping[str, str]
    truths: tuple[str, str] = ("false", "true")
    type_names: Mapping[CType, str] = field(default_factory=dict)  # The default is C's name.
    suffixes: Mapping[CType, str] = field(default_factory=dict)  # Other literals get a cast.
    knows_types: bool = (
        True  # Each name has exactly its type, so C's conversions can replace casts.
    )

    def literal(self, value: int, kind: Integer | None = None, hexadecimal: bool = False) -> Code:
        """Returns the value in `kind`, modulo its size.

        The default is the first type that holds it.
        """
        kind = kind or (type_of_constant(value) if "cast" in self.forms else INT)
        value = kind.wrap(value) if "cast" in self.forms else value
        is_mask = value > 0xFFFF and value & (value + 1) == 0
        digits = hex(value) if is_mask or (hexadecimal and value > 255) else str(value)
        if kind.bits > 64:
            high, low = divmod(value % (1 << 128), 1 << 64)
            text = f"((unsigned __int128){high:#x}ull << 64 | {low:#x}ull)" if high else f"{low}ull"
            return Code(f"({kind.name}){text}", kind, PREFIX, value)
        if kind not in self.suffixes:
            code = Code(digits, kind, PREFIX if value < 0 else PRIMARY)
            return (code if kind is INT else self._cast(code, kind))._replace(constant=value)
        if value == kind.low < 0:  # Its magnitude is no literal of this type.
            return Code(f"({value + 1}{self.suffixes[kind]} - 1)", kind, PRIMARY, value)
        return Code(digits + self.suffixes[kind], kind, PREFIX if value < 0 else PRIMARY, value)

    def cast(self, code: Code, kind: CType) -> Code:
        if isinstance(kind, OpenType) or (code.type == kind and code.constant is None):
            return code
        if code.constant is not None and isinstance(kind, Integer) and kind in ARITHMETIC:
            return self.literal(code.constant, kind)
        if code.uncast and isinstance(kind, Integer) and code.type.bits >= kind.bits > 1:
            return self.cast(code.uncast, kind)  # The inner cast keeps all the bits that matter.
        is_integral = isinstance(kind, Integer) and isinstance(code.type, Integer)
        return self._cast(code, kind)._replace(uncast=code if is_integral else None)

    def _cast(self, code: Code, kind: CType) -> Code:
        return self.forms["cast"](kind, code, type_name=self.type_names.get(kind, kind.name))


def _function(name: str, arity: int = 2, converts: bool = False) -> Template:
    places = ", ".join(f"{{{place}}}" for place in range(arity))
    return Template(f"{name}({places})", operands=(0,) * arity, converts=converts)


_SIGNS = {"add": "+", "sub": "-", "mul": "*", "neg": "-", "invert": "~", "shl": "<<", "shr": ">>"}
_SIGNS |= {"bitand": "&", "bitor": "|", "xor": "^", "tmod": "%", "mod": "%"}
_SIGNS |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_ARMS = (CONDITION, CONDITION, CHOICE)

C = Dialect(
    {
        "cast": Template("({type}){0}", PREFIX, (PREFIX,)),
        "where": Template("{0} ? {1} : {2}", CHOICE, _ARMS),
        "min": Template("{0} < {1} ? {0} : {1}", CHOICE, (SUM, SUM)),
        "max": Template("{0} > {1} ? {0} : {1}", CHOICE, (SUM, SUM)),
        "abs": Template("{0} < 0 ? -{0} : {0}", CHOICE, (PRIMARY,)),
    },
    _SIGNS | {"tdiv": "/", "and": "&&", "or": "||", "not": "!"},
    suffixes={INT: "", UNSIGNED: "u", LONG_LONG: "LL", UNSIGNED_LONG_LONG: "ULL"},
    knows_types=False,
)
"""Plain C, for names that are signed and at least an `int`."""

_TYPED_C = replace(
    C, suffixes={kind: suffix.lower() for kind, suffix in C.suffixes.items()}, knows_types=True
)


def with_forms(dialect: Dialect, **forms: Template) -> Dialect:
    return replace(dialect, forms={**dialect.forms, **forms})


HOST = with_forms(_TYPED_C, bit_length=_function("bit_length", 1, converts=True))
"""C++ for the host. The code around it defines `bit_length`."""

BARE_CUDA = with_forms(
    _TYPED_C,
    mulhi32=_function("__umulhi", converts=True),
    mulhi64=_function("__umul64hi", converts=True),
    bit_length=Template("32 - __clz({0})", SUM, (0,), converts=True, result=INT),
)
"""CUDA that calls only intrinsics, for a file in which `min` and `max` may mean something else."""

PLAIN_CUDA = with_forms(BARE_CUDA, min=_function("min"), max=_function("max"))
"""CUDA that needs no preamble."""

CUDA = with_forms(
    BARE_CUDA,
    **{name: _function(f"es_{name}<{{type}}>", converts=True) for name in ("min", "max", "gcd")},
)
"""CUDA with the helpers of our preamble, which also serve 128 bits and the host's compiler."""

TRITON = Dialect(
    {
        "cast": Template("tl.cast({0}, {type})"),
        "where": _function("tl.where", 3),
        "min": _function("tl.minimum"),
        "max": _function("tl.maximum"),
        "abs": _function("tl.abs", 1),
        "mulhi32": _function("tl.umulhi"),
        "mulhi64": _function("tl.umulhi"),
        # An argument that is 1 becomes a compile-time constant, and `~True` is -2.
        "not": Template("{0} == 0", PRECEDENCE["=="], (SUM,)),
    },
    _SIGNS | {"tdiv": "//", "and": "&", "or": "|"},
    ("False", "True"),
    {kind: f"tl.{'' if kind.is_signed else 'u'}int{kind.bits}" for kind in ARITHMETIC},
    knows_types=False,
)

_NOT = PRECEDENCE["&&"] + 1  # In Python, `not` binds between `and` and the comparisons.

PYTHON = Dialect(
    {
        "where": Template("{1} if {0} else {2}", CHOICE, _ARMS),
        "min": _function("min"),
        "max": _function("max"),
        "abs": _function("abs", 1),
        "gcd": _function("math.gcd"),
        "bit_length": _function("int.bit_length", 1),
        "not": Template("not {0}", _NOT, (_NOT,)),
    },
    _SIGNS | {"div": "//", "and": "and", "or": "or"},
    ("False", "True"),
    knows_types=False,
)
