"""One C expression to a term with the same value: truncation, conversions and wrap-around too."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple, overload

from egraph_simp.cuda import integers
from egraph_simp.cuda.syntax import expressions as c
from egraph_simp.errors import Error, ParseError
from egraph_simp.interop.ranges import Ranges
from egraph_simp.kernel.threads import BUILT_IN
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, call, const, make, variable
from egraph_simp.terms.inputs import Reader, Variables, as_list, is_single
from egraph_simp.terms.types import BOOL, INT
from egraph_simp.terms.widths import INT32, INT64, UINT32, UINT64, IntType, sized

BUILT_INS = {var.value: (var.low, var.high) for var in BUILT_IN}
"""CUDA's unsigned variables, with the ranges that a launch allows."""

_TYPEDEFS = integers.TYPEDEFS | dict.fromkeys(
    ("nvfuser_index_t", "index_t", "idx_t"), integers.LONG
)
_MODULAR = ("+", "-", "*", "&", "|", "^")  # their low bits depend on the low bits alone
_ROUNDING_UP = ("ceilDiv", "ceildiv", "ceil_div", "cdiv", "divUp", "CEIL_DIV")


@overload
def from_c(texts: str, variables: Variables | None = None) -> Expr: ...


@overload
def from_c(
    texts: list[str] | tuple[str, ...], variables: Variables | None = None
) -> list[Expr]: ...


def from_c(texts: Sequence[str], variables: Variables | None = None) -> Expr | list[Expr]:
    """A term for a C expression, or a list for a list.

    A name is an `int`, or a `long long` if its range needs one. `threadIdx.x` is unsigned.

    >>> from_c("i < n && i % 2 ? T0.size[3] / 4 : 0")
    where(i < n and tmod(i, 2) != 0, tdiv(T0.size[3], 4), 0)
    """
    reader = _Reader(variables)
    terms = [reader.read(text) for text in as_list(texts)]
    return terms[0] if is_single(texts) else terms


def computes_wide(text: str, variables: Variables | None = None) -> bool:
    """Whether the text has a 64-bit value, so that a term for it should be printed `wide`."""
    reader = _Reader(variables)
    reader.read(text)
    return reader.is_wide


class _Value(NamedTuple):
    term: Expr  # a boolean one counts as 0 or 1
    type: IntType = INT32
    reduced: bool = True  # otherwise `term` is right only modulo 2**bits


def _typedef(name: str) -> integers.Integer | None:
    return _TYPEDEFS.get(name.removeprefix("std::"))


def _type(words: list[str]) -> IntType:
    if words == ["char"]:
        raise Error("the sign of a char depends on the platform; write signed or unsigned char")
    if (kind := _typedef(" ".join(words)) or integers.spelt(words)) is None:
        raise Error(f"'{' '.join(words)}' is not an integer type")
    return sized(kind.bits, kind.is_signed)


@functools.lru_cache(maxsize=256)
def _literal(spelling: str) -> _Value:
    if (found := integers.literal(spelling)) is None:
        raise Error(f"'{spelling}' is not an integer of up to 64 bits")
    value, kind = found
    return _Value(const(value), sized(kind.bits, kind.is_signed))


def _name(node: c.Node) -> str:
    match node:
        case c.Name():
            return node.text
        case c.Member(sign="."):
            return f"{_name(node.base)}.{node.name}"
        case c.Index(index=c.Number() as number):
            return f"{_name(node.base)}[{_literal(number.text).term.value}]"
    raise Error("only a name, a '.' member or a constant subscript can stand for a variable")


class _Reader:
    def __init__(self, variables: Variables | None) -> None:
        self._text, self._declared = "", Reader(variables).declared
        self._ranges = Ranges()
        self.is_wide = False

    def read(self, text: object) -> Expr:
        if not isinstance(text, str):
            raise Error(f"from_c reads text, not a {type(text).__name__}")
        self._text = text
        tree = c.parse_expression(text.rstrip("; \t\r\n"), self.role, long_chains=True)
        return self.exact(self.value(tree))

    def role(self, name: str) -> str:
        return "type" if name not in self._declared and _typedef(name) else "value"

    def value(self, node: c.Node) -> _Value:
        """The parser limits the depth, but not the length of a chain such as `a + b + c`."""
        chain: list[c.Binary] = []
        while isinstance(node, c.Binary) and node.sign != ",":
            chain.append(node)
            node = node.left
        try:
            value = self._value(node)
            self.is_wide |= value.type.bits == 64
            for node in reversed(chain):
                value = self._binary(node.sign, value, self.value(node.right))
        except ParseError:
            raise
        except Error as error:
            raise ParseError(str(error), self._text, node.start) from None
        return value

    def exact(self, value: _Value) -> Expr:
        term, kind = value.term, value.type
        if value.reduced or kind.holds(self._ranges.bounds(term)):
            return term
        if term.op is ops.CONST:
            return const(kind.wrap(term.value))
        half = -kind.low
        return (term + half) % (2 * half) - half if half else term % (1 << kind.bits)

    def _truth(self, value: _Value) -> Expr:
        return value.term if value.term.type is BOOL else make(ops.NE, self.exact(value), const(0))

    def _converted(self, value: _Value, kind: IntType) -> _Value:
        if value.term.type is BOOL:
            return _Value(make(ops.WHERE, value.term, const(1), const(0)), kind)
        if kind == value.type:
            return value
        if kind.bits > value.type.bits:
            value = _Value(self.exact(value), value.type)
        fits = value.reduced and value.type.high <= kind.high
        if fits and value.type.low < kind.low:
            fits = self._ranges.natural(value.term)
        return _Value(value.term, kind, fits)

    def _promoted(self, *values: _Value) -> list[_Value]:
        """The usual arithmetic conversions. Only unsigned values stay unreduced."""
        kind = max(INT32, *[value.type for value in values])
        if all(v.reduced and v.type == kind and v.term.type is INT for v in values):
            return list(values)
        converted = [self._converted(value, kind) for value in values]
        return [_Value(self.exact(v), kind) for v in converted] if kind.is_signed else converted

    def _value(self, node: c.Node) -> _Value:
        match node:
            case c.Group():
                return self.value(node.inner)
            case c.Number():
                return _literal(node.text)
            case c.Name() | c.Member() | c.Index():
                return self._variable(_name(node))
            case c.Unary(sign="!"):
                return _Value(~self._truth(self.value(node.operand)))
            case c.Unary(sign="+" | "-" | "~"):
                (a,) = self._promoted(self.value(node.operand))
                if node.sign == "+":
                    return a
                return _Value(call(node.sign, a.term), a.type, a.type.is_signed)
            case c.Conditional():
                condition = self._truth(self.value(node.condition))
                a, b = self.value(node.then), self.value(node.otherwise)
                if not a.term.type is b.term.type is BOOL:
                    a, b = self._promoted(a, b)
                chosen = make(ops.WHERE, condition, a.term, b.term)
                return _Value(chosen, a.type, a.reduced and b.reduced)
            case c.Cast():
                words = [word for word in node.words if word not in ("const", "volatile")]
                if words == ["bool"]:
                    return _Value(self._truth(self.value(node.operand)))
                return self._converted(self.value(node.operand), _type(words))
            case c.Call(callee=c.Name() as callee):
                return self._call(callee.text, [self.value(a) for a in node.arguments])
        raise Error(f"'{self._text[node.start : node.end]}' is not integer arithmetic")

    def _variable(self, name: str) -> _Value:
        if name in ("true", "false"):
            return _Value(const(name == "true"))
        var = self._declared.get(name)
        if var is None:
            var = variable(name, INT, *BUILT_INS.get(name, ()))
        if var.type.is_float:
            raise Error(f"{name} is a {var.type}; only integer C is read")
        if name in BUILT_INS:
            return _Value(var, UINT32)
        bounds = var.low, var.high
        if not INT64.overflows(bounds):
            return _Value(var, INT64 if INT32.overflows(bounds) else INT32)
        if UINT64.holds(bounds):
            return _Value(var, UINT64)
        raise Error(f"the range of {name} fits no integer type")

    def _binary(self, sign: str, a: _Value, b: _Value) -> _Value:
        logical = a.term.type is b.term.type is BOOL
        if sign in ("&&", "||") or (logical and sign in ("&", "|")):
            op = ops.AND if "&" in sign else ops.OR
            return _Value(make(op, self._truth(a), self._truth(b)))
        if logical and sign in ("==", "!=", "^"):
            return _Value(make(ops.EQ if sign == "==" else ops.NE, a.term, b.term))
        if sign in ("<<", ">>"):
            (a,), count = self._promoted(a), self.exact(*self._promoted(b))
            if sign == ">>":
                return _Value(self.exact(a) >> count, a.type)
            # C++ lets a signed shift wrap too, as the sign extension `x << 28 >> 28` relies on.
            return _Value(a.term << count, a.type, reduced=False)
        a, b = self._promoted(a, b)
        if sign in _MODULAR:
            closed = sign in "&|^" and a.reduced and b.reduced
            return _Value(call(sign, a.term, b.term), a.type, closed or a.type.is_signed)
        term = call({"/": "tdiv", "%": "tmod"}.get(sign, sign), self.exact(a), self.exact(b))
        return _Value(term, INT32 if term.type is BOOL else a.type)

    def _call(self, name: str, arguments: list[_Value]) -> _Value:
        name = name.removeprefix("std::").removeprefix("::")
        if name in ("labs", "llabs"):
            name = "abs"
        if name not in ("min", "max", "abs", "gcd", *_ROUNDING_UP):
            raise Error(f"unknown function '{name}'; known are min, max, abs, gcd and ceilDiv")
        if len(arguments) != (count := 1 if name == "abs" else 2):
            raise Error(f"{name} takes {count} operands, not {len(arguments)}")
        values = self._promoted(*arguments)
        terms, kind = [self.exact(value) for value in values], values[0].type
        if name not in _ROUNDING_UP:
            return _Value(call(name, *terms), kind)
        # Kernels define it as (a + b - 1) / b, which is a ceiling only while nothing is negative.
        a, b = terms
        total = self.exact(_Value(a + b - 1, kind, kind.is_signed))
        if total is a + b - 1 and self._ranges.natural(a, b):
            return _Value(make(ops.CEILDIV, a, b), kind)
        return _Value(make(ops.TDIV, total, b), kind)
