"""Turns what a user passes as `cost` into a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from egraph_simp.cost.model import CostModel
from egraph_simp.errors import Error

Cost: TypeAlias = CostModel | Mapping[str, Any] | str | os.PathLike[str] | None


def cost_model(cost: Cost = None) -> CostModel:
    """Takes None, a built-in model's name, a table of weights, a JSON file's path, or a model."""
    if cost is None:
        return CostModel()
    # The tables' modules would add a fifth to the time of importing the package.
    from pathlib import Path

    from egraph_simp.cost.table import read_table, table_model
    from egraph_simp.cost.targets import NAMES, named_model

    given: object = cost
    choices = f"{', '.join(NAMES)}, a table of weights or the path of one in JSON"
    match given:
        case CostModel():
            return given
        case Mapping():
            return table_model(given)
        case str() if given in NAMES:
            return named_model(given)
        case str() if not given.lower().endswith(".json") and not os.path.exists(given):
            raise Error(f"unknown cost model {given!r}; choose from {choices}")
        case str() | os.PathLike():
            return read_table(Path(os.fsdecode(given)))
        case type() if issubclass(given, CostModel):
            raise Error(f"cost takes an instance, not a class: write {given.__name__}()")
    raise Error(f"cost takes a CostModel, {choices}, not {type(given).__name__}")
