"""A piece of text that knows its type and how tightly it binds."""

from __future__ import annotations

from typing import NamedTuple

from egraph_simp.terms.c_precedence import PRECEDENCE, PREFIX, PRIMARY
from egraph_simp.terms.c_types import CType, Integer

CHOICE = PRECEDENCE["="]
"""The level of `?:`. All dialects use C's levels, and get brackets wherever they differ from C."""
CONDITION = CHOICE + 1
SUM = PRECEDENCE["+"]

_LEVELS = PRECEDENCE | {"//": PRECEDENCE["/"], "and": PRECEDENCE["&&"], "or": PRECEDENCE["||"]}
_BITWISE = ("|", "^", "&", "<<", ">>")
_COMPARING = (PRECEDENCE["=="], PRECEDENCE["<"])


class Code(NamedTuple):
    text: str
    type: CType
    precedence: int = PRIMARY
    constant: int | None = None
    uncast: Code | None = None  # A cast has its operand here.
    operands: tuple[str, str, str] | None = None  # An infix operator has its sides and its sign.

    @property
    def integer(self) -> Integer:
        assert isinstance(self.type, Integer)
        return self.type

    def at(self, precedence: int) -> str:
        """Returns the text as an operand that has to bind at least this tightly."""
        return f"({self.text})" if self.precedence < precedence else self.text

    def converted(self, kind: CType) -> str:
        """Returns the text for a place that converts to `kind` by itself.

        A cast that drops bits stays.
        """
        inner = self.uncast
        is_idle = inner and inner.type.bits <= self.type.bits == kind.bits
        return inner.text if inner and is_idle else self.text


def call(function: str, kind: CType, *args: Code) -> Code:
    return Code(f"{function}({', '.join(arg.text for arg in args)})", kind)


def prefix(sign: str, a: Code) -> Code:
    text = a.at(PREFIX)
    return Code(f"{sign}({text})" if text[0] == "-" else sign + text, a.type, PREFIX)


def infix(a: Code, sign: str, b: Code, kind: CType) -> Code:
    level = _LEVELS[sign]
    left, right = level, level + 1
    if sign in _BITWISE:  # The languages differ on these, and few readers know where they bind.
        right = PREFIX
        left = level if a.precedence == level and len(sign) == 1 else PREFIX
    elif level in _COMPARING:
        left = right = SUM
    elif level == PRECEDENCE["||"]:
        right = PRECEDENCE["&&"] + 1
        left = level if a.precedence == level else right
    text = f"{a.at(left)} {sign} {b.at(right)}"
    return Code(text, kind, level, operands=(a.text, sign, b.text))
