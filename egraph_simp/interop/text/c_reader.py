"""One C expression to a term with the same value: truncation, conversions and wrap-around too."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple, overload

from egraph_simp.errors import Error, ParseError
from egraph_simp.interop.text import c_parser as c
from egraph_simp.interop.text.c_widths import CTypes
from egraph_simp.ir.threads import BUILT_IN
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import c_types, ops
from egraph_simp.terms.expr import Expr, call, const, make, variable
from egraph_simp.terms.inputs import Reader, Variables, as_list, is_single
from egraph_simp.terms.ops import Op
from egraph_simp.terms.size import check_texts
from egraph_simp.terms.types import BOOL, INT
from egraph_simp.terms.widths import INT32, INT64, UINT32, UINT64, IntType, sized

_BUILT_INS = {var.value: (var.low, var.high) for var in BUILT_IN}
"""CUDA's unsigned variables, with the ranges that a launch allows."""

_TYPEDEFS = c_types.TYPEDEFS | dict.fromkeys(("nvfuser_index_t", "index_t", "idx_t"), c_types.LONG)
# The low bits of these depend on the low bits of their operands alone.
_MODULAR = {op.symbol: op for op in (ops.ADD, ops.SUB, ops.MUL, *ops.BITWISE)}
_ROUNDING_UP = ("ceilDiv", "ceildiv", "ceil_div", "cdiv", "divUp", "CEIL_DIV")
_DIVISIONS = {
    **dict.fromkeys(("floorDiv", "floordiv", "floor_div"), ops.DIV),
    **dict.fromkeys(("floorMod", "floormod", "floor_mod"), ops.MOD),
    **dict.fromkeys(("truncDiv", "truncdiv", "trunc_div"), ops.TDIV),
    **dict.fromkeys(("truncMod", "truncmod", "trunc_mod", "mod"), ops.TMOD),
}


@overload
def from_c(texts: str, variables: Variables | None = None) -> Expr: ...


@overload
def from_c(
    texts: list[str] | tuple[str, ...], variables: Variables | None = None
) -> list[Expr]: ...


def from_c(texts: Sequence[str], variables: Variables | None = None) -> Expr | list[Expr]:
    """A term for a C expression, or a list for a list.

    A name is an `int`, or a `long long` if its range needs one. `threadIdx.x` is unsigned.
    The variables remember their types, so a simplified term overflows nowhere that the C did not.

    Unsigned arithmetic, narrowing casts and left shifts wrap, so without ranges they leave a
    remainder such as `% 4294967296`. Other signed arithmetic is taken not to overflow. A cast may
    name a built-in or `<stdint.h>` type, `size_t`, or the 64-bit `nvfuser_index_t`, `index_t` and
    `idx_t`. `a < b < c` is `(a < b) < c`.

    The functions are `min`, `max`, `abs`, `gcd`, and these, also spelt like `ceildiv` or
    `ceil_div`: `ceilDiv` is `(a + b - 1) / b`, as are `cdiv`, `divUp` and `CEIL_DIV`; `floorDiv`
    and `floorMod` round down; `truncDiv`, `truncMod` and `mod` are C's `/` and `%`.

    >>> from_c("i < n && i % 2 ? T0.size[3] / 4 : 0")
    where(i < n and tmod(i, 2) != 0, tdiv(T0.size[3], 4), 0)
    """
    reader = _CReader(variables)
    sources = as_list(texts)
    check_texts([text for text in sources if isinstance(text, str)])
    terms = reader.types.typed([reader.read(text) for text in sources])
    return terms[0] if is_single(texts) else terms


def definedness_in_c(text: str, variables: Variables | None = None) -> tuple[list[Expr], Expr]:
    """The ranges of the text's variables' types, and the condition that nothing in it overflows."""
    reader = _CReader(variables)
    reader.read(text)
    *ranges, condition = reader.types.typed(
        [*reader.types.variable_ranges(), reader.types.no_overflow()]
    )
    return ranges, condition


class _CValue(NamedTuple):
    term: Expr  # a boolean one counts as 0 or 1
    type: IntType = INT32
    reduced: bool = True  # otherwise `term` is right only modulo 2**bits


def _typedef(name: str) -> c_types.Integer | None:
    return _TYPEDEFS.get(name.removeprefix("std::"))


def _type(words: list[str]) -> IntType:
    if words == ["char"]:
        raise Error("the sign of a char depends on the platform; write signed or unsigned char")
    if (kind := _typedef(" ".join(words)) or c_types.spelt(words)) is None:
        raise Error(f"'{' '.join(words)}' is not an integer type")
    return sized(kind.bits, kind.is_signed)


@functools.lru_cache(maxsize=256)
def _literal(spelling: str) -> _CValue:
    if (found := c_types.literal(spelling)) is None:
        raise Error(f"'{spelling}' is not an integer of up to 64 bits")
    value, kind = found
    return _CValue(const(value), sized(kind.bits, kind.is_signed))


def _name(node: c.Node) -> str:
    match node:
        case c.Name():
            return node.text
        case c.Member():
            return f"{_name(node.base)}.{node.name}"
        case c.Index(index=c.Number() as number):
            return f"{_name(node.base)}[{_literal(number.text).term.value}]"
    raise Error("only a name, a '.' member or a constant subscript can stand for a variable")


def _type_of(var: Expr) -> IntType:
    bounds = var.low, var.high
    if var.value in _BUILT_INS:
        return UINT32
    if not INT64.overflows(bounds):
        return INT64 if INT32.overflows(bounds) else INT32
    if UINT64.holds(bounds):
        return UINT64
    raise Error(f"the range of {var.value} fits no integer type")


class _CReader:
    def __init__(self, variables: Variables | None) -> None:
        self._text, self._declared = "", Reader(variables).declared
        self._ranges = Ranges()
        self._variables: dict[str, _CValue] = {}
        self.types = CTypes()

    def read(self, text: object) -> Expr:
        if not isinstance(text, str):
            raise Error(f"from_c reads text, not a {type(text).__name__}")
        self._text = text
        tree = c.parse_expression(text.rstrip("; \t\r\n"), self._is_typedef)
        return self.exact(self.value(tree))

    def _is_typedef(self, name: str) -> bool:
        return name not in self._declared and _typedef(name) is not None

    def value(self, node: c.Node) -> _CValue:
        """The parser limits the depth, but not the length of a chain such as `a + b + c`."""
        chain: list[c.Binary] = []
        while isinstance(node, c.Binary):
            chain.append(node)
            node = node.left
        try:
            value = self._value(node)
            self.types.is_wide |= value.type.bits == 64
            for node in reversed(chain):
                if node.sign in ("&&", "||"):
                    first = self._truth(value)
                    right = self._guarded(node.right, first if node.sign == "&&" else ~first)
                else:
                    right = self.value(node.right)
                value = self._binary(node.sign, value, right)
        except ParseError:
            raise
        except Error as error:
            raise ParseError(str(error), self._text, node.start) from None
        return value

    def _guarded(self, node: c.Node, condition: Expr) -> _CValue:
        self.types.guards.append(condition)
        value = self.value(node)
        self.types.guards.pop()
        return value

    def _computed(self, term: Expr, kind: IntType) -> _CValue:
        """The result of an operation that overflows if signed, and wraps if not."""
        self.types.computes(term, kind)
        return _CValue(term, kind, kind.is_signed)

    def exact(self, value: _CValue) -> Expr:
        term, kind = value.term, value.type
        if value.reduced or kind.holds(self._ranges.bounds(term)):
            return term
        if term.op is ops.CONST:
            return const(kind.wrap(term.value))
        half = -kind.low
        return (term + half) % (2 * half) - half if half else term % (1 << kind.bits)

    def _truth(self, value: _CValue) -> Expr:
        return value.term if value.term.type is BOOL else make(ops.NE, self.exact(value), const(0))

    def _converted(self, value: _CValue, kind: IntType) -> _CValue:
        if value.term.type is BOOL:
            return _CValue(make(ops.WHERE, value.term, const(1), const(0)), kind)
        if kind == value.type:
            return value
        if kind.bits > value.type.bits:
            value = _CValue(self.exact(value), value.type)
        fits = value.reduced and value.type.high <= kind.high
        if fits and value.type.low < kind.low:
            fits = self._ranges.natural(value.term)
        return _CValue(value.term, kind, fits)

    def _promoted(self, *values: _CValue) -> list[_CValue]:
        """The usual arithmetic conversions. Only unsigned values stay unreduced."""
        kind = max(INT32, *[value.type for value in values])
        if all(v.reduced and v.type == kind and v.term.type is INT for v in values):
            return list(values)
        converted = [self._converted(value, kind) for value in values]
        return [_CValue(self.exact(v), kind) for v in converted] if kind.is_signed else converted

    def _value(self, node: c.Node) -> _CValue:
        match node:
            case c.Number():
                return _literal(node.text)
            case c.Unary(sign="!"):
                return _CValue(~self._truth(self.value(node.operand)))
            case c.Unary():
                (a,) = self._promoted(self.value(node.operand))
                if node.sign == "+":
                    return a
                return self._computed(call(node.sign, a.term), a.type)
            case c.Conditional():
                condition = self._truth(self.value(node.condition))
                a, b = (
                    self._guarded(node.then, condition),
                    self._guarded(node.otherwise, ~condition),
                )
                if not a.term.type is b.term.type is BOOL:
                    a, b = self._promoted(a, b)
                chosen = make(ops.WHERE, condition, a.term, b.term)
                return _CValue(chosen, a.type, a.reduced and b.reduced)
            case c.Cast():
                words = [word for word in node.words if word not in ("const", "volatile")]
                if words == ["bool"]:
                    return _CValue(self._truth(self.value(node.operand)))
                return self._converted(self.value(node.operand), _type(words))
            case c.FunctionCall():
                return self._call(node.name, [self.value(a) for a in node.arguments])
        name = _name(node)
        if name not in self._variables:
            self._variables[name] = self._variable(name)
        return self._variables[name]

    def _variable(self, name: str) -> _CValue:
        if name in ("true", "false"):
            return _CValue(const(name == "true"))
        var = self._declared.get(name)
        if var is None:
            var = variable(name, INT, *_BUILT_INS.get(name, ()))
        if var.type.is_float:
            raise Error(f"{name} is a {var.type}; only integer C is read")
        kind = _type_of(var)
        return _CValue(self.types.held(var, kind) if var.type is INT else var, kind)

    def _binary(self, sign: str, a: _CValue, b: _CValue) -> _CValue:
        logical = a.term.type is b.term.type is BOOL
        if sign in ("&&", "||") or (logical and sign in ("&", "|")):
            op = ops.AND if "&" in sign else ops.OR
            return _CValue(make(op, self._truth(a), self._truth(b)))
        if logical and sign in ("==", "!=", "^"):
            return _CValue(make(ops.EQ if sign == "==" else ops.NE, a.term, b.term))
        if sign in ("<<", ">>"):
            (a,), count = self._promoted(a), self.exact(*self._promoted(b))
            term = self.exact(a) >> count if sign == ">>" else a.term << count
            self.types.shifts(term, a.type)
            # C++ lets a signed shift wrap too, as the sign extension `x << 28 >> 28` relies on.
            return _CValue(term, a.type, reduced=sign == ">>")
        a, b = self._promoted(a, b)
        if sign in _MODULAR:
            term = make(_MODULAR[sign], a.term, b.term)
            if term.op in ops.BITWISE and a.reduced and b.reduced:
                return _CValue(term, a.type)
            return self._computed(term, a.type)
        if sign in ("/", "%"):
            return self._divided(ops.TDIV if sign == "/" else ops.TMOD, a, b)
        return _CValue(call(sign, self.exact(a), self.exact(b)))

    def _divided(self, op: Op, a: _CValue, b: _CValue) -> _CValue:
        term = make(op, self.exact(a), self.exact(b))
        if not self._ranges.at_least(divisor := term.args[1], 1):
            self.types.needs_divisor(divisor)  # `&` is not lazy in C, as its term is.
            if a.type.is_signed and not self._ranges.natural(divisor):
                self.types.computes(make(ops.TDIV, *term.args), a.type)  # INT_MIN % -1 overflows.
        return _CValue(term, a.type)

    def _call(self, name: str, arguments: list[_CValue]) -> _CValue:
        name = name.removeprefix("std::").removeprefix("::")
        if name in ("labs", "llabs"):
            name, arguments = "abs", [self._as_long(value) for value in arguments]
        if name not in ("min", "max", "abs", "gcd", *_ROUNDING_UP, *_DIVISIONS):
            known = "min, max, abs, gcd, ceilDiv, floorDiv, floorMod and mod"
            raise Error(f"unknown function '{name}'; known are {known}")
        if len(arguments) != (count := 1 if name == "abs" else 2):
            raise Error(f"{name} takes {count} operands, not {len(arguments)}")
        values = self._promoted(*arguments)
        kind = values[0].type
        if name in _DIVISIONS:
            return self._divided(_DIVISIONS[name], *values)
        if name in _ROUNDING_UP:
            return self._rounded_up(self.exact(values[0]), self.exact(values[1]), kind)
        if name == "gcd":  # it takes the magnitudes before it brings them to one type
            values = [self._promoted(value)[0] for value in arguments]
        term = call(name, *map(self.exact, values))
        if kind.is_signed and name in ("abs", "gcd"):
            self.types.computes(term, kind)
        return _CValue(term, kind)

    def _as_long(self, value: _CValue) -> _CValue:
        return _CValue(self.exact(self._converted(value, INT64)), INT64)

    def _rounded_up(self, a: Expr, b: Expr, kind: IntType) -> _CValue:
        """Kernels define it as (a + b - 1) / b, a ceiling only while nothing is negative."""
        self._computed(a + b, kind)
        total = self._computed(a + b - 1, kind)
        if self.exact(total) is total.term and self._ranges.natural(a, b):
            return _CValue(make(ops.CEILDIV, a, b), kind)
        return self._divided(ops.TDIV, total, _CValue(b, kind))
