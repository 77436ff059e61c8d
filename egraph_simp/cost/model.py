"""The portable cost model, which every other model refines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from egraph_simp.terms import floats, ops

FAMILIES = {op.family: op for op in ops.OPERATORS.values() if op.arity}
"""The names that models are asked about, each with one of its operators."""

DIVISIONS = frozenset(op.family for op in (*ops.DIVISIONS, *floats.FDIV.values()))
_DIVISION_WEIGHT = {"power_of_two": 1, "constant": 4, "variable": 20}
KINDS = tuple(_DIVISION_WEIGHT)


class Operand(NamedTuple):
    """What a cost model may know about an operand. Bounds are inclusive; None is unknown."""

    type: str
    constant: int | None = None
    low: int | None = None
    high: int | None = None


def kind_of(operand: Operand) -> str:
    """One of `KINDS`."""
    value = operand.constant
    if value is None:
        return "variable"
    is_power = operand.type == "int" and value > 0 and value & (value - 1) == 0
    return "power_of_two" if is_power else "constant"


def deciding_operand(op: str, operands: Sequence[Operand]) -> Operand:
    """The operand whose kind sets the cost: the last, or the constant of a commutative pair."""
    if operands[-1].constant is None and op in FAMILIES and FAMILIES[op].commutative:
        return operands[0]
    return operands[-1]


class CostModel:
    """Weighs operations. Subclass it and override `weight` for a model of your own."""

    uses_ranges = False
    """Whether `Operand.low` and `Operand.high` are filled in, which takes time."""

    frequency: Mapping[str, float] = MappingProxyType({})
    """How often each variable changes. An operation runs as often as its busiest variable."""

    def weight(self, op: str, operands: Sequence[Operand]) -> float:
        """The cost of one operation, given its name, such as "add" or "mod"."""
        if op in DIVISIONS:
            return _DIVISION_WEIGHT[kind_of(operands[1])] + (op == "ceildiv")
        return 40 if op == "gcd" else 1

    def remainder_weight(self, op: str, operands: Sequence[Operand]) -> float:
        """The cost of "mod" or "tmod" when its quotient is computed too: `x - q*n` at worst."""
        dividend, divisor = operands
        like_dividend = dividend._replace(constant=None)
        product = self.weight("mul", (like_dividend, divisor))
        difference = self.weight("sub", (dividend, like_dividend))
        return min(self.weight(op, operands), product + difference)

    def absorbs(self, user: str, op: str, operands: Sequence[Operand]) -> bool:
        """Whether `op` on `operands` becomes part of the instruction of `user`, at no cost."""
        return False
