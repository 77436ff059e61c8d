"""The operators: one row each, with spelling, type and meaning.

`apply` is total: `x // 0` is 0, `x % 0` is x, and a negative shift count shifts by nothing. Rules
and the normal form reason in that model. `defined` says where a program may really evaluate it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, Final

from egraph_simp.errors import Error
from egraph_simp.terms.operators import OPERATORS as OPERATORS
from egraph_simp.terms.operators import Op as Op
from egraph_simp.terms.operators import Typing
from egraph_simp.terms.types import BOOL, INT, Type

MAX_BITS: Final = 4096
"""No constant is wider than this, and no longer left shift is ever carried out."""

_MAX_PRODUCT_BITS: Final = 4 * MAX_BITS  # Without a limit, sixty squarings would never finish.


def check_product(value: int) -> None:
    if value.bit_length() > _MAX_PRODUCT_BITS:
        raise Error(f"a product is beyond the limit of {_MAX_PRODUCT_BITS} bits")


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


_NUMBER: Final = _signature(INT, INT)
_ORDER: Final = _signature(INT, BOOL)
_LOGIC: Final = _signature(BOOL, BOOL)
_DIVISOR: Final[dict[str, Any]] = {"defined": lambda divisor: divisor != 0}
_COUNT: Final[dict[str, Any]] = {"defined": lambda count: count >= 0}

CONST: Final = define("const", "", 0, _leaf, _leaf)
VAR: Final = define("var", "", 0, _leaf, _leaf)

ADD: Final = define("add", "+", 2, _NUMBER, operator.add, commutative=True)
SUB: Final = define("sub", "-", 2, _NUMBER, operator.sub)
MUL: Final = define("mul", "*", 2, _NUMBER, operator.mul, commutative=True)
NEG: Final = define("neg", "-", 1, _NUMBER, operator.neg)
DIV: Final = define("div", "//", 2, _NUMBER, _floor_div, **_DIVISOR)
MOD: Final = define("mod", "%", 2, _NUMBER, lambda a, b: a % b if b else a, **_DIVISOR)
TDIV: Final = define("tdiv", "tdiv", 2, _NUMBER, _trunc_div, **_DIVISOR)
TMOD: Final = define("tmod", "tmod", 2, _NUMBER, lambda a, b: a - b * _trunc_div(a, b), **_DIVISOR)
CEILDIV: Final = define(
    "ceildiv", "ceildiv", 2, _NUMBER, lambda a, b: -_floor_div(-a, b), **_DIVISOR
)
MIN: Final = define("min", "min", 2, _NUMBER, min, commutative=True)
MAX: Final = define("max", "max", 2, _NUMBER, max, commutative=True)
ABS: Final = define("abs", "abs", 1, _NUMBER, abs)
GCD: Final = define("gcd", "gcd", 2, _NUMBER, math.gcd, commutative=True)

BITAND: Final = define("bitand", "&", 2, _NUMBER, operator.and_, commutative=True)
BITOR: Final = define("bitor", "|", 2, _NUMBER, operator.or_, commutative=True)
XOR: Final = define("xor", "^", 2, _NUMBER, operator.xor, commutative=True)
INVERT: Final = define("invert", "~", 1, _NUMBER, operator.invert)
SHL: Final = define("shl", "<<", 2, _NUMBER, _shift_left, **_COUNT)
SHR: Final = define("shr", ">>", 2, _NUMBER, lambda a, count: a >> max(count, 0), **_COUNT)

LT: Final = define("lt", "<", 2, _ORDER, operator.lt)
LE: Final = define("le", "<=", 2, _ORDER, operator.le)
GT: Final = define("gt", ">", 2, _ORDER, operator.gt)
GE: Final = define("ge", ">=", 2, _ORDER, operator.ge)
EQ: Final = define("eq", "==", 2, _equality, operator.eq, commutative=True)
NE: Final = define("ne", "!=", 2, _equality, operator.ne, commutative=True)

AND: Final = define("and", "and", 2, _LOGIC, operator.and_)
OR: Final = define("or", "or", 2, _LOGIC, operator.or_)
NOT: Final = define("not", "not", 1, _LOGIC, operator.not_)
WHERE: Final = define("where", "where", 3, _choice, lambda condition, a, b: a if condition else b)

DIVISIONS: Final = frozenset((DIV, MOD, TDIV, TMOD, CEILDIV))
RING: Final = frozenset((ADD, SUB, MUL, NEG))
COMPARISONS: Final = frozenset((LT, LE, GT, GE, EQ, NE))
BITWISE: Final = frozenset((BITAND, BITOR, XOR))
BIT_OPERATORS: Final = BITWISE | {INVERT, SHL, SHR}
LAZY: Final = frozenset((AND, OR, WHERE))
"""These evaluate their first operand, and the others only as it requires."""
QUOTIENT: Final = {MOD: DIV, TMOD: TDIV}
FLOORED: Final = {TDIV: DIV, TMOD: MOD}
"""On operands that are not negative, each pair is the same."""
TRUNCATED: Final = {DIV: TDIV, MOD: TMOD}
MIRROR: Final = {LT: GT, GT: LT, LE: GE, GE: LE}
"""This maps a comparison to the one that gives the same result with the operands swapped."""

_BINDING: Final = ("or", "and", "not", "< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* // % /")
PRECEDENCE: Final = {
    sign: level for level, signs in enumerate(_BINDING, 1) for sign in signs.split()
}
"""The infix signs and `not` have Python's precedence."""
PREFIX: Final = len(_BINDING) + 1
"""This is the precedence of prefix `-` and `~`."""
