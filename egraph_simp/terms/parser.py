"""Text to terms, by operator precedence.

The grammar is that of Python's expressions. `ast` is not used because it refuses 200 nested
parentheses and long sums, which compilers do generate, and because it rewrites non-ASCII names.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from egraph_simp.errors import Error, ParseError
from egraph_simp.terms import ops
from egraph_simp.terms.expr import (
    FALSE,
    NAME,
    TRUE,
    Expr,
    beside_floats,
    call,
    const,
    make,
    variable,
)
from egraph_simp.terms.types import FLOAT64, INT, Type

Functions = Mapping[str, Callable[..., Expr]]

_NUMBER = r"0[xX]\w*|\.?[0-9][\w.]*(?:(?<=[eE])[-+][0-9]+)?"
_TOKEN = re.compile(rf"[-+()%,]|{NAME.pattern}|{_NUMBER}|//|\*\*|<<|>>|[<>=!]=|\S")
_FLOAT = re.compile(r"(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]+)?")
_COMPARISON = ops.PRECEDENCE["<"]
_INFIX = {**ops.PRECEDENCE, "**": ops.PREFIX + 1}
del _INFIX["not"]
_PREFIX = {"-": ops.PREFIX, "+": ops.PREFIX, "~": ops.PREFIX, "not": ops.PRECEDENCE["not"]}
_ON_INTEGERS = {
    op.symbol: op for op in ops.OPERATORS.values() if op.arity == 2 and op.typing(INT, INT)
}
_BRACKET = 0  # the precedence of an open bracket on the stack


class _Literal(Decimal):
    """A float as it was written. It is rounded once, when its sibling gives it a type."""

    op = type = None


_WORDS = {"True": TRUE, "False": FALSE, "math.inf": _Literal("inf"), "math.nan": _Literal("nan")}


def parse(
    text: str,
    names: Mapping[str, Expr] | None = None,
    functions: Functions | None = None,
    floating: Type = FLOAT64,
) -> Expr:
    """Reads `[name = expression;]... expression`. A name not in `names` is an unbounded integer.

    `floating` is the type of a float literal that has no float beside it.
    """
    return _Parser(text, names or {}, functions or {}, floating).read()


def _number(token: str) -> Expr | _Literal:
    try:
        if not token.isdigit() and len(token) < ops.MAX_BITS and _FLOAT.fullmatch(token):
            return _Literal(token)
        value = int(token, 0) if len(token) < ops.MAX_BITS else 1 << ops.MAX_BITS
    except (ValueError, InvalidOperation):
        raise Error(f"'{token}' is not a number") from None
    return _within_limit(value)


def _within_limit(value: int) -> Expr:
    if value.bit_length() > ops.MAX_BITS:
        raise Error(f"a constant is beyond the limit of {ops.MAX_BITS} bits")
    return const(value)


def _power(base: Expr, exponent: Expr) -> Expr:
    if any(a.op is not ops.CONST or a.type is not INT for a in (base, exponent)):
        raise Error("'**' takes integer constants only; write x*x for a square")
    if exponent.value < 0:
        raise Error("a negative exponent gives no integer")
    if exponent.value * (base.value.bit_length() - 1) > ops.MAX_BITS:
        return _within_limit(1 << ops.MAX_BITS)
    return _within_limit(base.value**exponent.value)


class _Parser:
    def __init__(
        self, text: str, names: Mapping[str, Expr], functions: Functions, floating: Type
    ) -> None:
        self.text, self.names, self.functions, self.floating = text, names, functions, floating
        self.tokens: list[str] = [*_TOKEN.findall(text), ""]
        self.leaves: dict[str, Any] = _WORDS.copy()
        self.values: list[Any] = []  # terms, and literals that have no type yet
        # Precedence, token number, and the operands: a count, or a bracket's place in `values`.
        self.pending: list[tuple[int, int, int]] = []
        self.blame = 0  # the token that an error points at

    def read(self) -> Expr:
        try:
            at = 0
            while self.tokens[at + 1 : at + 2] == ["="]:
                self.blame, name = at, self.tokens[at]
                variable(name)
                self.leaves[name], at = self._expression(at + 2, ";")
            return const(self._expression(at, "")[0], self.floating)
        except Error as error:
            starts = [match.start() for match in _TOKEN.finditer(self.text)]
            offset = [*starts, len(self.text.rstrip())][self.blame]
            raise ParseError(str(error), self.text, offset) from None

    def _expression(self, at: int, end: str) -> tuple[Expr, int]:
        tokens, values, pending, leaves = self.tokens, self.values, self.pending, self.leaves
        while True:
            token = tokens[at]
            at += 1
            if token == "(":
                pending.append((_BRACKET, at - 1, len(values)))
                continue
            if token in leaves and tokens[at] != "(":
                values.append(leaves[token])
            elif token in _PREFIX:
                pending.append((_PREFIX[token], at - 1, 1))
                continue
            elif token and tokens[at] == "(" and token not in _INFIX and NAME.fullmatch(token):
                pending.append((_BRACKET, at - 1, len(values)))
                at += 1
                continue
            else:
                self.blame = at - 1
                values.append(leaves.setdefault(token, self._leaf(token)))
            while (token := tokens[at]) == ")":
                self._close(at)
                at += 1
            if (level := _INFIX.get(token)) is not None:
                if level == _COMPARISON:
                    self._compare(at)
                else:
                    if pending and pending[-1][0] >= level and token != "**":
                        self._reduce(level)
                    pending.append((level, at, 2))
            else:
                self._reduce(1)
                if token == end and not pending:
                    return values.pop(), at + 1
                if token != "," or not pending or tokens[pending[-1][1]] == "(":
                    raise self._unexpected(at, end)
            at += 1

    def _unexpected(self, at: int, end: str) -> Error:
        self.blame, token = at, self.tokens[at]
        if token in ("", ";") and self.pending:
            self.blame = self.pending[-1][1]
            return Error("this bracket is never closed")
        if not token:
            return Error(f"expected '{end}' and an expression after the binding")
        return Error(f"expected an operator, found '{token}'")

    def _leaf(self, token: str) -> Expr | _Literal:
        if token in self.names:
            return self.names[token]
        if token.lstrip(".")[:1].isdigit():
            return _number(token)
        if token in _INFIX or not NAME.fullmatch(token):
            raise Error(f"expected an operand, found {repr(token) if token else 'the end'}")
        return variable(token)

    def _compare(self, at: int) -> None:
        """`a < b < c` continues as `a < b and b < c`, with an `and` that binds like `<`."""
        self._reduce(_COMPARISON + 1)
        if self.pending and self.pending[-1][0] == _COMPARISON:
            middle = self.values[-1]
            self._reduce(_COMPARISON)
            self.pending.append((_COMPARISON, at, 0))
            self.values.append(middle)
        self.pending.append((_COMPARISON, at, 2))

    def _reduce(self, level: int) -> None:
        values, pending = self.values, self.pending
        while pending and pending[-1][0] >= level:
            _, self.blame, count = pending.pop()
            sign, last = self.tokens[self.blame], values.pop()
            if count == 1:
                values.append(self._prefixed(sign, last))
            elif count == 0:
                values[-1] = make(ops.AND, values[-1], last)
            elif sign in _ON_INTEGERS and last.type is INT is values[-1].type:
                values[-1] = make(_ON_INTEGERS[sign], values[-1], last)
            elif sign == "**":
                values[-1] = _power(values[-1], last)
            else:
                values[-1] = call(sign, values[-1], last, floating=self.floating)

    def _prefixed(self, sign: str, operand: Expr | _Literal) -> Expr | _Literal:
        if sign == "-" and isinstance(operand, _Literal):
            return _Literal(operand.copy_negate())
        return operand if sign == "+" else call(sign, operand)

    def _close(self, at: int) -> None:
        self._reduce(1)
        if not self.pending:
            self.blame = at
            raise Error("this bracket was never opened")
        _, self.blame, first = self.pending.pop()
        if (name := self.tokens[self.blame]) != "(":
            args = self.values[first:]
            if function := self.functions.get(name):
                result = function(*beside_floats(args, self.floating, integers=False))
            else:
                result = call(name, *args, floating=self.floating)
            self.values[first:] = [result]
