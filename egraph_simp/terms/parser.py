"""Parses text into terms, by operator precedence.

The grammar is that of Python's expressions. `ast` is not used because it refuses 200 nested
parentheses and long sums, which compilers do generate, and because it rewrites non-ASCII names.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, Final

from egraph_simp.errors import Error, ParseError
from egraph_simp.terms import ops
from egraph_simp.terms.expr import (
    FALSE,
    NAME,
    TRUE,
    Expr,
    arithmetic,
    beside_floats,
    call,
    const,
    make,
    variable,
)
from egraph_simp.terms.numerals import FloatLiteral, number, power
from egraph_simp.terms.size import check_texts
from egraph_simp.terms.types import FLOAT64, INT, Type

Functions = Mapping[str, Callable[..., Expr]]

_NUMBER: Final = r"0[xX]\w*|\.?[0-9][\w.]*(?:(?<=[eE])[-+][0-9]+)?"
_TOKEN: Final = re.compile(rf"[-+()%,]|{NAME.pattern}|{_NUMBER}|//|\*\*|<<|>>|[<>=!]=|\S")
_NUMERAL: Final = re.compile(_NUMBER)
_COMPARISON: Final = ops.PRECEDENCE["<"]
_INFIX: Final = {**ops.PRECEDENCE, "**": ops.PREFIX + 1}
del _INFIX["not"]
_PREFIX: Final = {"-": ops.PREFIX, "+": ops.PREFIX, "~": ops.PREFIX, "not": ops.PRECEDENCE["not"]}
_ON_INTEGERS: Final = {op.symbol: op for op in ops.OPERATORS.values() if op.on_integers}
# An infix sign first applies what binds at least this tightly: `**` and `<` wait for their like.
_REDUCES: Final = {sign: n + (sign == "**" or n == _COMPARISON) for sign, n in _INFIX.items()}
_MAX_GROUPS: Final = 12
_MAX_GROUP_TOKENS: Final = 300
_NO_GROUPS: Final[list[tuple[list[str], Any]]] = []
_PRODUCT: Final = ops.PRECEDENCE["*"]
_EAGER: Final = ("(", "**")
_BRACKET: Final = 0  # An open bracket has this precedence on the stack.


_WORDS: Final = {
    "True": TRUE,
    "False": FALSE,
    "math.inf": FloatLiteral("inf"),
    "math.nan": FloatLiteral("nan"),
}


def parse(
    text: str,
    names: Mapping[str, Expr] | None = None,
    functions: Functions | None = None,
    floating: Type = FLOAT64,
) -> Expr:
    """Reads `[name = expression;]... expression`. A name not in `names` is an unbounded integer.

    `floating` is the type of a float literal that has no float beside it.
    """
    check_texts([text])
    return Parser(names or {}, functions or {}, floating).read(text)


def _words(text: str) -> list[str]:
    """Splits ordinary text into tokens, four times as fast as `_TOKEN`.

    A wrong split never parses, and the caller then falls back on `_TOKEN`.
    """
    for sign in ("(", ")", "*", "//", "%", ",", "-"):
        text = text.replace(sign, f" {sign} ")
    return text.split()


@functools.lru_cache(maxsize=2048)
def _leaf(token: str) -> Expr | FloatLiteral:
    if _NUMERAL.fullmatch(token):
        return number(token)
    if token in _INFIX or not NAME.fullmatch(token):
        raise Error(f"expected an operand, found {repr(token) if token else 'the end'}")
    return variable(token)


class Parser:
    """Reads texts one after another, as `parse` does.

    With `reorder`, integer operands come in canonical order, which saves building a term twice.
    """

    def __init__(
        self,
        names: Mapping[str, Expr],
        functions: Functions,
        floating: Type = FLOAT64,
        reorder: bool = False,
    ) -> None:
        self.names, self.functions, self.floating = names, functions, floating
        self.reorder = reorder
        # It gives each token's meaning outside bindings.
        self.unbound: dict[str, Any] = _WORDS.copy()
        # Compilers print a shared term again and again, so the latest bracketed groups are kept
        # here, by their first token.
        self.groups: dict[str, list[tuple[list[str], Any]]] = {}
        self.error_token = 0  # An error points at the token with this index.

    def read(self, text: str) -> Expr:
        try:
            return self._read(_words(text))
        except Error:
            pass
        try:
            return self._read(_TOKEN.findall(text))
        except Error as error:
            starts = [match.start() for match in _TOKEN.finditer(text)]
            offset = [*starts, len(text.rstrip())][self.error_token]
            raise ParseError(str(error), text, offset) from None

    def _read(self, tokens: list[str]) -> Expr:
        tokens += "", ""
        self.tokens = tokens
        self.has_bindings = tokens[1] == "="
        self.leaves = self.unbound.copy() if self.has_bindings else self.unbound
        self.values: list[Any] = []  # This stack holds terms, and literals that have no type yet.
        # An entry holds a precedence, a token's index, and a count of operands. For a bracket, the
        # last is its position in `values`.
        self.pending: list[tuple[int, int, int]] = []
        at = 0
        while tokens[at + 1] == "=":
            self.error_token, name = at, tokens[at]
            variable(name)
            self.leaves[name], at = self._expression(at + 2, ";")
        return const(self._expression(at, "")[0], self.floating)

    def _expression(self, at: int, end: str) -> tuple[Any, int]:
        tokens, values, pending, leaves = self.tokens, self.values, self.pending, self.leaves
        names, groups = self.names, {} if self.has_bindings else self.groups
        length = len(tokens)
        last: Any  # The latest operand is a term, or a literal that has no type yet.
        while True:
            token = tokens[at]
            at += 1
            if token == "(":
                for inside, term in groups.get(tokens[at], _NO_GROUPS):
                    stop = at + len(inside)
                    if stop < length and tokens[stop - 1] == ")" and tokens[at:stop] == inside:
                        last, at = term, stop
                        break
                else:
                    pending.append((_BRACKET, at - 1, 0))
                    continue
            elif token in leaves and tokens[at] != "(":
                last = leaves[token]
            elif token in _PREFIX:
                pending.append((_PREFIX[token], at - 1, 1))
                continue
            elif tokens[at] == "(" and token and token not in _INFIX and NAME.fullmatch(token):
                pending.append((_BRACKET, at - 1, len(values)))
                at += 1
                continue
            else:
                self.error_token = at - 1
                last = leaves[token] = names[token] if token in names else _leaf(token)
            while True:
                token = tokens[at]
                level = _REDUCES.get(token, 1)
                while pending and pending[-1][0] >= level:
                    _, self.error_token, count = pending.pop()
                    sign = tokens[self.error_token]
                    if count == 1:
                        last = self._prefixed(sign, last)
                    elif count == 0:
                        last = make(ops.AND, values.pop(), last)
                    else:
                        last = self._infix(sign, values.pop(), last)
                if token == ")":
                    last = self._close(at, last)
                    at += 1
                elif (
                    level == _PRODUCT and tokens[at + 1] in leaves and tokens[at + 2] not in _EAGER
                ):
                    # Most operators are like `*8`, and need not wait on the stack.
                    self.error_token = at
                    last = self._infix(token, last, leaves[tokens[at + 1]])
                    at += 2
                else:
                    break
            if token in _INFIX:
                if _INFIX[token] == _COMPARISON and pending and pending[-1][0] == _COMPARISON:
                    self._chain(at, last)
                pending.append((_INFIX[token], at, 2))
            elif token == end and not pending:
                return last, at + 1
            elif token != "," or not pending or tokens[pending[-1][1]] == "(":
                raise self._unexpected(at, end)
            values.append(last)
            at += 1

    def _unexpected(self, at: int, end: str) -> Error:
        self.error_token, token = at, self.tokens[at]
        if token in ("", ";") and self.pending:
            self.error_token = self.pending[-1][1]
            return Error("this bracket is never closed")
        if not token:
            return Error(f"expected '{end}' and an expression after the binding")
        return Error(f"expected an operator, found {token!r}")

    def _chain(self, at: int, middle: Any) -> None:
        """Continues `a < b < c` as `a < b and b < c`, with an `and` that binds like `<`."""
        _, self.error_token, _ = self.pending.pop()
        test = self._infix(self.tokens[self.error_token], self.values.pop(), middle)
        if self.pending and self.pending[-1][0] == _COMPARISON:
            self.pending.pop()
            test = make(ops.AND, self.values.pop(), test)
        self.values.append(test)
        self.pending.append((_COMPARISON, at, 0))

    def _infix(self, sign: str, a: Any, b: Any) -> Expr:
        if (
            isinstance(a, Expr)
            and isinstance(b, Expr)
            and a.type is INT is b.type
            and sign in _ON_INTEGERS
        ):
            op = _ON_INTEGERS[sign]
            return arithmetic(op, a, b) if self.reorder else make(op, a, b)
        return power(a, b) if sign == "**" else call(sign, a, b, floating=self.floating)

    def _prefixed(self, sign: str, operand: Any) -> Any:
        if sign == "-" and isinstance(operand, FloatLiteral):
            return FloatLiteral(operand.copy_negate())
        return operand if sign == "+" else call(sign, operand)

    def _close(self, at: int, last: Any) -> Any:
        if not self.pending:
            self.error_token = at
            raise Error("this bracket was never opened")
        _, self.error_token, first = self.pending.pop()
        if (name := self.tokens[self.error_token]) == "(":
            if at - self.error_token < _MAX_GROUP_TOKENS and not self.has_bindings:
                inside = self.tokens[self.error_token + 1 : at + 1]
                self.groups[inside[0]] = [
                    (inside, last),
                    *self.groups.get(inside[0], _NO_GROUPS)[:_MAX_GROUPS],
                ]
            return last
        args = [*self.values[first:], last]
        del self.values[first:]
        if function := self.functions.get(name):
            return function(*beside_floats(args, self.floating, integers=False))
        return call(name, *args, floating=self.floating)
