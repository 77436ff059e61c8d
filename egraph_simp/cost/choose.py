"""Turns what a user passes as `cost` into a model."""

from __future__ import annotations

from egraph_simp.cost.model import CostModel
from egraph_simp.errors import Error

PORTABLE = CostModel()


def cost_model(cost: object = None) -> CostModel:
    if isinstance(cost, CostModel):
        return cost
    if cost is None or cost == "portable":
        return PORTABLE
    raise Error(f"unknown cost model {cost!r}")
