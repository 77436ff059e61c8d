"""What one simplification did."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

from egraph_simp.engine.run import Settings
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.order import canonical


@dataclass(frozen=True)
class Report:
    inputs: tuple[Expr, ...]
    results: tuple[Expr, ...]
    fuel_spent: float
    stop_reason: str  # "fuel", "saturated" or "size limit"
    rules_fired: Mapping[str, int]  # how often each rule added an equality to the e-graph
    trusted_rules: tuple[str, ...]  # those of them that were never proved
    _settings: Settings = field(repr=False, compare=False)
    _fuel: float = field(repr=False, compare=False)

    @functools.cached_property
    def cost_before(self) -> float:
        return self._cost(self.inputs)

    @functools.cached_property
    def cost_after(self) -> float:
        return self._cost(self.results)

    def _cost(self, terms: tuple[Expr, ...]) -> float:
        cost = self._settings.scale().cost(canonical(terms))
        return int(cost) if cost.is_integer() else cost

    def __str__(self) -> str:
        rules = ", ".join(f"{name} x{count}" for name, count in self.rules_fired.items())
        lines = [
            f"cost {self.cost_before:g} -> {self.cost_after:g}",
            f"fuel spent {self.fuel_spent:g}, stopped by: {self.stop_reason}",
            f"rules fired: {rules or 'none'}",
        ]
        if self.trusted_rules:
            lines.append(f"trusted without proof: {', '.join(self.trusted_rules)}")
        return "\n".join(lines)
