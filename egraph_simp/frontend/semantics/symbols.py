"""What names mean, scope by scope."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from egraph_simp.frontend.program import Variable
from egraph_simp.frontend.syntax.tree import Tree
from egraph_simp.ir.threads import BUILT_IN
from egraph_simp.terms import c_types
from egraph_simp.terms.c_types import Integer
from egraph_simp.terms.expr import Expr, const


@dataclass(frozen=True)
class TypedValue:
    """An integer expression without effects."""

    term: Expr
    type: Integer
    is_static: bool = False  # a constant expression to the compiler
    may_wrap: bool = False  # the term equals the value only modulo the size of the type


@dataclass(frozen=True)
class TypeName:
    """A type that we can compute in, or whose integer members we can read, or neither."""

    integer: Integer | None = None
    fields: Mapping[str, Integer] = field(default_factory=dict)
    is_scalar: bool = False  # so initialising one copies, and keeps no reference
    is_plain_record: bool = False  # it is its `fields`, in that order, and has no code of its own


@dataclass(frozen=True)
class FunctionSymbol:
    signature: tuple[str, ...]
    copies_arguments: bool
    definition: Tree | None = None  # unless it is overloaded
    scope: SymbolTable | None = None
    template_parameters: Mapping[str, Integer | None] = field(default_factory=dict)  # None: a type
    result: tuple[str, ...] = ()  # a lambda's type, which does not stand before it


@dataclass(frozen=True)
class Other:
    """Declared in the file, so not a macro, and not a variable of the kernel."""


Symbol: TypeAlias = "Variable | TypedValue | TypeName | FunctionSymbol | Other | SymbolTable"

QUALIFIERS = frozenset(
    [
        "const",
        "constexpr",
        "static",
        "inline",
        "register",
        "struct",
        "typename",
        "__device__",
        "__host__",
        "__forceinline__",
        "__noinline__",
    ]
)
HARDWARE = {
    name: [(axis.low, axis.high) for axis in BUILT_IN if axis.value.startswith(name)]
    for name in ("threadIdx", "blockDim", "blockIdx", "gridDim")
}
_FLOATS = "float double char half __half half2 __half2 __nv_bfloat16 __nv_bfloat162 nv_bfloat16"
_MORE_MATH = (
    "abs labs llabs min max umin umax llmin llmax ullmin ullmax fmin fmax fma rsqrt rcbrt rint"
    " lrint llrint round lround llround nearbyint exp10 sincos sincospi sinpi cospi fdivide erfinv"
    " erfcx normcdf signbit printf hexp hlog hsqrt hrsqrt hrcp h2exp h2log clock clock64 assert"
)
_MATH = frozenset(name for name in (*dir(math), *_MORE_MATH.split()) if len(name) > 2)
_INTRINSIC = re.compile(r"(?:__|atomic[A-Z]|make_[a-z]+[1-4]$|(?:tex|surf)[123]D).*")
_HARMLESS = re.compile(r"nullptr|NULL|INFINITY|NAN|(?:FLT|DBL|M|CUDART)_\w+|std|cub|cuda|nvcuda")


class SymbolTable:
    def __init__(self, parent: SymbolTable | None = None, name: str = "") -> None:
        self.parent, self.name = parent, name  # only a namespace has a name
        self.symbols: dict[str, Symbol] = {}
        self.used: list[SymbolTable] = []  # by `using namespace`

    def chain(self) -> Iterator[SymbolTable]:
        scope: SymbolTable | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def lookup(self, name: str) -> Symbol | None:
        first, *rest = name.removeprefix("cuda::").split("::")
        if first == "std" and len(rest) == 1:
            return _STANDARD.symbols.get(rest[0])
        tables = (table.symbols for scope in self.chain() for table in (scope, *scope.used))
        symbol = next((table[first] for table in tables if first in table), None)
        for member in rest:
            symbol = symbol.symbols.get(member) if isinstance(symbol, SymbolTable) else None
        return symbol

    def role(self, name: str) -> str | None:
        symbol = self.lookup(name)
        if isinstance(symbol, TypeName):
            return "type"
        return "value" if isinstance(symbol, Variable | TypedValue) else None

    def variables(self) -> list[Variable]:
        """Those that a name here can mean."""
        visible: dict[str, Symbol] = {}
        for scope in self.chain():
            visible = scope.symbols | visible
        return [symbol for symbol in visible.values() if isinstance(symbol, Variable)]

    def type_of(self, specifiers: Sequence[str]) -> TypeName:
        words = [word for word in specifiers if word not in QUALIFIERS]
        if integer := c_types.spelt(words):
            return TypeName(integer, is_scalar=True)
        symbol = self.lookup(words[0]) if len(words) == 1 else None
        return symbol if isinstance(symbol, TypeName) else TypeName()


def file_scope() -> SymbolTable:
    return SymbolTable(_STANDARD)


def is_built_in_function(name: str) -> bool:
    """Whether it is one of CUDA's, all of which take integers by value."""
    name = name.removeprefix("cuda::").removeprefix("std::").removeprefix("::")
    return name in _MATH or name.removesuffix("f") in _MATH or bool(_INTRINSIC.fullmatch(name))


def is_built_in(name: str) -> bool:
    return is_built_in_function(name) or bool(_HARMLESS.fullmatch(name))


def _built_in_scope() -> SymbolTable:
    scope = SymbolTable()
    symbols = scope.symbols
    symbols |= {name: TypeName(kind, is_scalar=True) for name, kind in c_types.TYPEDEFS.items()}
    symbols |= {name: TypeName(is_scalar=True) for name in _FLOATS.split()}
    elements = {"int": c_types.INT, "uint": c_types.UNSIGNED, "longlong": c_types.LONG_LONG}
    for stem in (*elements, "float", "double", "char", "uchar", "short", "ushort", "ulonglong"):
        for size in (2, 3, 4):
            fields = dict.fromkeys("xyzw"[:size], elements[stem]) if stem in elements else {}
            symbols[f"{stem}{size}"] = TypeName(fields=fields, is_scalar=True)
    symbols["dim3"] = symbols["uint3"]
    for name, kind in (("INT", c_types.INT), ("UINT", c_types.UNSIGNED)):
        symbols[f"{name}_MAX"] = TypedValue(const(kind.high), kind, is_static=True)
    symbols["INT_MIN"] = TypedValue(const(c_types.INT.low), c_types.INT, is_static=True)
    symbols["true"] = TypedValue(const(True), c_types.BOOL, is_static=True)
    symbols["false"] = TypedValue(const(False), c_types.BOOL, is_static=True)
    for name in HARDWARE:
        axes = {axis: Variable(f"{name}.{axis}", c_types.UNSIGNED, is_const=True) for axis in "xyz"}
        symbols[name] = Variable(name, None, is_const=True, fields=axes)
    symbols["warpSize"] = TypedValue(const(32), c_types.INT)
    return scope


_STANDARD = _built_in_scope()
