"""The portable cost model, which every other model refines."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from egraph_simp.errors import Error
from egraph_simp.terms import floats, ops

FAMILIES = {op.family: op for op in ops.OPERATORS.values() if op.arity}
"""This maps each name that models are asked about to one of its operators."""

DIVISIONS = frozenset(op.family for op in (*ops.DIVISIONS, *floats.FDIV.values()))
_DIVISION_WEIGHT = {"power_of_two": 1, "constant": 4, "variable": 20}
KINDS = tuple(_DIVISION_WEIGHT)
_MAX_WEIGHT = 1e9
"""Sums of weights up to this neither overflow nor swallow a weight of 1."""


class Operand(NamedTuple):
    """What a cost model may know about an operand. Bounds are inclusive, and None means unknown."""

    type: str
    constant: int | None = None
    low: int | None = None
    high: int | None = None


def kind_of(operand: Operand) -> str:
    """Returns which of `KINDS` the operand is."""
    value = operand.constant
    if value is None:
        return "variable"
    is_power = operand.type == "int" and value > 0 and value & (value - 1) == 0
    return "power_of_two" if is_power else "constant"


def deciding_operand(op: str, operands: Sequence[Operand]) -> Operand:
    """Returns the operand whose kind sets the cost.

    It is the last one, or the constant of a commutative pair.
    """
    if operands[-1].constant is None and op in FAMILIES and FAMILIES[op].commutative:
        return operands[0]
    return operands[-1]


class CostModel:
    """Weighs operations. Subclass it and override `weight` for a model of your own."""

    uses_ranges = False
    """If this is true, `Operand.low` and `Operand.high` are filled in, which takes time."""

    frequency: Mapping[str, float] = MappingProxyType({})
    """This says how often each variable changes.

    An operation runs as often as the most frequent one.
    """

    def weight(self, op: str, operands: Sequence[Operand]) -> float:
        """Returns the cost of one operation, given its name, such as "add" or "mod"."""
        if op in DIVISIONS:
            return _DIVISION_WEIGHT[kind_of(operands[1])] + (op == "ceildiv")
        return 40 if op == "gcd" else 1

    def remainder_weight(self, op: str, operands: Sequence[Operand]) -> float:
        """Returns the cost of "mod" or "tmod" beside its quotient, at most that of `x - q*n`."""
        dividend, divisor = operands
        like_dividend = dividend._replace(constant=None)
        product = self.weight("mul", (like_dividend, divisor))
        difference = self.weight("sub", (dividend, like_dividend))
        return min(self.weight(op, operands), product + difference)

    def absorbs(self, user: str, op: str, operands: Sequence[Operand]) -> bool:
        """Returns whether `op` on `operands` is folded into the instruction of `user` for free.

        It is free only if it is no result itself and all its users absorb it. A user absorbs one
        operand at most, apart from `fneg` and `fabs`, and is then not absorbed in its turn.
        """
        return False


def checked_weight(value: object, what: str) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if is_number and 0 <= value <= _MAX_WEIGHT:  # type: ignore[operator]
        return float(value)  # type: ignore[arg-type]
    raise Error(f"{what} must be a number from 0 to {_MAX_WEIGHT:,.0f}, not {shown(value)}")


def shown(value: object) -> str:
    """Describes a value briefly, for an error."""
    if isinstance(value, int) and value.bit_length() > 64:
        return f"an integer of {value.bit_length()} bits"
    if isinstance(value, float):
        return f"{value:g}"
    return repr(value)[:40] if isinstance(value, str | int | None) else f"a {type(value).__name__}"
