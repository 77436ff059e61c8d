"""Models of NVIDIA GPUs. Their weights are SASS counts, which bench/cost_tables.py measures.

A weight leaves out the subroutine that a float division calls, or a 64-bit one when an operand
exceeds 32 bits. Divisions by one variable share its reciprocal in SASS, but each is charged in
full. `gcd` is a loop, and keeps its portable weight. A float product is never free in a sum,
because fusing them changes the rounding.
"""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

from egraph_simp.cost.model import DIVISIONS, CostModel, Operand, deciding_operand, kind_of

TARGETS = ("sm_80", "sm_90", "sm_100", "sm_120")
NAMES = ("portable", *TARGETS)

_MIN_WEIGHT = 0.25
"""An operation that adds no instruction weighs this, so that leaving it out still wins a tie."""


class TargetModel(CostModel):
    uses_ranges = True

    def __init__(self, tables: Mapping[str, Any]) -> None:
        self._weights: Mapping[str, Mapping[str, float]] = tables["weights"]
        self._remainders: Mapping[str, Mapping[str, float]] = tables["remainders"]
        self._fusions = {
            (user, op, form)
            for user, row in tables["absorbs"].items()
            for op, forms in row.items()
            for form in forms
        }

    def weight(self, op: str, operands: Sequence[Operand]) -> float:
        count = _look_up(self._weights.get(op, {}), form_of(op, operands))
        return super().weight(op, operands) if count is None else max(count, _MIN_WEIGHT)

    def remainder_weight(self, op: str, operands: Sequence[Operand]) -> float:
        count = _look_up(self._remainders[op], form_of(op, operands))
        return min(
            self.weight(op, operands), math.inf if count is None else max(count, _MIN_WEIGHT)
        )

    def absorbs(self, user: str, op: str, operands: Sequence[Operand]) -> bool:
        return (user, op, form_of(op, operands)) in self._fusions


@functools.cache
def named_model(name: str) -> CostModel:
    """Returns the model for one of `NAMES`."""
    if name == "portable":
        return CostModel()
    data = resources.files("egraph_simp.cost").joinpath(f"{name}.json")
    return TargetModel(json.loads(data.read_text("utf-8")))


def form_of(op: str, operands: Sequence[Operand]) -> str:
    """Names a table's column: the machine type, then the kind of operand if it is no variable."""
    if operands[-1].type != "int":
        return operands[-1].type
    numbers = [operand for operand in operands if operand.type == "int"]
    width = _width(op, numbers)
    if len(operands) != 2:
        return width
    deciding = deciding_operand(op, operands)
    kind = kind_of(deciding)
    if kind == "constant" and op in DIVISIONS and width[0] == "u":
        assert deciding.constant is not None
        if _needs_long_multiplier(deciding.constant, int(width[1:])):
            kind = "long_constant"
    return width if kind == "variable" else f"{width} {kind}"


def _look_up(row: Mapping[str, float], form: str) -> float | None:
    """Finds a weight. A table stores only the kinds of operand that make a difference."""
    return row.get(form, row.get(form.partition(" ")[0]))


def _width(op: str, operands: Sequence[Operand]) -> str:
    """Returns u32, i32, u64, i64, or "wide" for a 32 x 32 -> 64 product. A u is never negative."""
    signed, sizes = False, []
    for operand in operands:
        low, high = operand.low, operand.high
        if operand.constant is not None:
            low = high = operand.constant
        signed = signed or low is None or low < 0
        sizes.append(2**64 if low is None or high is None else max(high, ~low))
    sign, limit = ("i", 2**31) if signed else ("u", 2**32)
    size = max(sizes)
    if op == "mul" and size < limit <= sizes[0] * sizes[1]:
        return "wide"
    if op == "add":
        size = sum(sizes)
    elif op == "shl":
        size = sizes[0] << min(sizes[1], 64)
    return f"{sign}{32 if size < limit else 64}"


def _needs_long_multiplier(divisor: int, bits: int) -> bool:
    """Returns whether the reciprocal takes one bit more than a register, as that of 7 does."""
    if divisor % 2 == 0:  # Shifting the dividend first frees a bit.
        return False
    shift = divisor.bit_length() - 1
    rounding_error = -(1 << (bits + shift)) % divisor
    return rounding_error > 1 << shift
