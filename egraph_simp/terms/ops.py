"""The operators: one row each, with spelling, type and meaning.

`apply` is total: `x // 0` is 0, `x % 0` is x, and a negative shift count shifts by nothing. Rules
and the normal form reason in that model. `defined` says where a program may really evaluate it.
"""

from __future__ import annotations

import math
import operator
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.terms.types import BOOL, INT, Type

MAX_BITS = 4096
"""No constant is wider than this, and no longer left shift is ever carried out."""

_MAX_PRODUCT_BITS = 4 * MAX_BITS  # Without a limit, sixty squarings would never finish.

Typing = Callable[..., Type | None]
OPERATORS: dict[str, Op] = {}


@dataclass(frozen=True, eq=False)
class Op:
    """Operators are singletons: compare them with `is`."""

    name: str
    symbol: str  # This is the infix or prefix sign, or the function's name.
    arity: int
    typing: Typing  # It maps the operands' types to the result's, or to None for a mismatch.
    apply: Callable[..., Any]
    commutative: bool = False
    defined: Callable[[int], bool] | None = None  # It is applied to the last operand.
    span: tuple[int, int] | None = None  # The result has these bounds, whatever the operands.
    family: str = ""  # This is the name without the type in which a float operator's name ends.
    digest: int = field(init=False)
    on_integers: Type | None = field(init=False)  # This caches `typing(INT, INT)`.

    def __post_init__(self) -> None:
        object.__setattr__(self, "digest", zlib.crc32(self.name.encode()))
        object.__setattr__(self, "family", self.family or self.name)
        object.__setattr__(self, "on_integers", self.typing(INT, INT) if self.arity == 2 else None)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return named, (self.name,)


def check_product(value: int) -> None:
    if value.bit_length() > _MAX_PRODUCT_BITS:
        raise Error(f"a product is beyond the limit of {_MAX_PRODUCT_BITS} bits")


def named(name: str) -> Op:
    return OPERATORS[name]


def define(
    name: str, symbol: str, arity: int, typing: Typing, apply: Callable[..., Any], **traits: Any
) -> Op:
    OPERATORS[name] = Op(name, symbol, arity, typing, apply, **traits)
    return OPERATORS[name]


def _signature(operand: Type, result: Type) -> Typing:
    return lambda a, b=operand: result if a is b is operand else None


def _equality(a: Type, b: Type) -> Type | None:
    return BOOL if a is b and a in (INT, BOOL) else None


def _choice(condition: Type, a: Type, b: Type) -> Type | None:
    return a if condition is BOOL and a is b else None


def _floor_div(a: int, b: int) -> int:
    return a // b if b else 0


def _trunc_div(a: int, b: int) -> int:
    return _floor_div(a, b) if (a < 0) == (b < 0) else -_floor_div(-a, b)


def _shift_left(a: int, count: int) -> int:
    if a and count > MAX_BITS:
        raise Error(f"a left shift by {count} is beyond the limit of {MAX_BITS} bits")
    return a << max(count, 0) if a else 0


def _leaf(*_: object) -> None:
    return None


_NUMBER, _ORDER, _LOGIC = _signature(INT, INT), _signature(INT, BOOL), _signature(BOOL, BOOL)
_DIVISOR: dict[str, Any] = {"defined": lambda divisor: divisor != 0}
_COUNT: dict[str, Any] = {"defined": lambda count: count >= 0}

CONST = define("const", "", 0, _leaf, _leaf)
VAR = define("var", "", 0, _leaf, _leaf)

ADD = define("add", "+", 2, _NUMBER, operator.add, commutative=True)
SUB = define("sub", "-", 2, _NUMBER, operator.sub)
MUL = define("mul", "*", 2, _NUMBER, operator.mul, commutative=True)
NEG = define("neg", "-", 1, _NUMBER, operator.neg)
DIV = define("div", "//", 2, _NUMBER, _floor_div, **_DIVISOR)
MOD = define("mod", "%", 2, _NUMBER, lambda a, b: a % b if b else a, **_DIVISOR)
TDIV = define("tdiv", "tdiv", 2, _NUMBER, _trunc_div, **_DIVISOR)
TMOD = define("tmod", "tmod", 2, _NUMBER, lambda a, b: a - b * _trunc_div(a, b), **_DIVISOR)
CEILDIV = define("ceildiv", "ceildiv", 2, _NUMBER, lambda a, b: -_floor_div(-a, b), **_DIVISOR)
MIN = define("min", "min", 2, _NUMBER, min, commutative=True)
MAX = define("max", "max", 2, _NUMBER, max, commutative=True)
ABS = define("abs", "abs", 1, _NUMBER, abs)
GCD = define("gcd", "gcd", 2, _NUMBER, math.gcd, commutative=True)

BITAND = define("bitand", "&", 2, _NUMBER, operator.and_, commutative=True)
BITOR = define("bitor", "|", 2, _NUMBER, operator.or_, commutative=True)
XOR = define("xor", "^", 2, _NUMBER, operator.xor, commutative=True)
INVERT = define("invert", "~", 1, _NUMBER, operator.invert)
SHL = define("shl", "<<", 2, _NUMBER, _shift_left, **_COUNT)
SHR = define("shr", ">>", 2, _NUMBER, lambda a, count: a >> max(count, 0), **_COUNT)

LT = define("lt", "<", 2, _ORDER, operator.lt)
LE = define("le", "<=", 2, _ORDER, operator.le)
GT = define("gt", ">", 2, _ORDER, operator.gt)
GE = define("ge", ">=", 2, _ORDER, operator.ge)
EQ = define("eq", "==", 2, _equality, operator.eq, commutative=True)
NE = define("ne", "!=", 2, _equality, operator.ne, commutative=True)

AND = define("and", "and", 2, _LOGIC, operator.and_)
OR = define("or", "or", 2, _LOGIC, operator.or_)
NOT = define("not", "not", 1, _LOGIC, operator.not_)
WHERE = define("where", "where", 3, _choice, lambda condition, a, b: a if condition else b)

DIVISIONS = frozenset((DIV, MOD, TDIV, TMOD, CEILDIV))
BITWISE = frozenset((BITAND, BITOR, XOR))
BIT_OPERATORS = BITWISE | {INVERT, SHL, SHR}
LAZY = frozenset((AND, OR, WHERE))
"""These evaluate their first operand, and the others only as it requires."""
QUOTIENT = {MOD: DIV, TMOD: TDIV}
MIRROR = {LT: GT, GT: LT, LE: GE, GE: LE}
"""This maps a comparison to the one that gives the same result with the operands swapped."""

_BINDING = ("or", "and", "not", "< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* // % /")
PRECEDENCE = {sign: level for level, signs in enumerate(_BINDING, 1) for sign in signs.split()}
"""The infix signs and `not` have Python's precedence."""
PREFIX = len(_BINDING) + 1
"""This is the precedence of prefix `-` and `~`."""
