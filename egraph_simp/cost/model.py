"""The portable cost model, which every other model refines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from egraph_simp.terms import ops

_DIVISIONS = frozenset(op.name for op in ops.DIVISIONS)


class Operand(NamedTuple):
    """What a cost model may know about an operand. Bounds are inclusive; None is unknown."""

    type: str
    constant: int | None = None
    low: int | None = None
    high: int | None = None


class CostModel:
    """Weighs operations. Subclass it and override `weight` for a model of your own."""

    uses_ranges = False
    """Whether `Operand.low` and `Operand.high` are filled in, which takes time."""

    frequency: Mapping[str, float] = MappingProxyType({})
    """How often each variable changes. An operation runs as often as its busiest variable."""

    def weight(self, op: str, operands: Sequence[Operand]) -> float:
        """The cost of one operation, given its name, such as "add" or "mod"."""
        if op in _DIVISIONS:
            divisor = operands[1].constant
            if divisor is None:
                return 20 + (op == "ceildiv")
            return (1 if divisor > 0 and divisor & (divisor - 1) == 0 else 4) + (op == "ceildiv")
        return 40 if op == "gcd" else 1

    def remainder_weight(self, op: str, operands: Sequence[Operand]) -> float:
        """The cost of "mod" or "tmod" when its quotient is computed too."""
        return min(self.weight(op, operands), 2)

    def absorbs(self, user: str, op: str, operands: Sequence[Operand]) -> bool:
        """Whether `op` on `operands` becomes part of the instruction of `user`, at no cost."""
        return False
