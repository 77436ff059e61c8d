"""The report of one simplification."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from egraph_simp.engine.settings import Settings
from egraph_simp.terms import markup
from egraph_simp.terms.expr import Expr

if TYPE_CHECKING:
    from egraph_simp.explain.explanation import Explanation


@dataclass(frozen=True)
class Report:
    """The results of a call, with their cost and the work that went into them.

    A report keeps no e-graph, so `explanation` and `draw` run the simplification again.

    >>> from egraph_simp import Simplifier
    >>> print(Simplifier({"tx": (0, 127)}).report("(bx*128 + tx) // 128").explanation[0])
    divide out: (bx*128 + tx)//128  =>  bx
        since 0 <= tx < 128
    """

    inputs: tuple[Expr, ...]
    results: tuple[Expr, ...]
    fuel_spent: float
    stop_reason: str  # It is "fuel", "saturated" or "size limit".
    rules_fired: Mapping[str, int]  # This counts the equalities that each rule added.
    trusted_rules: tuple[str, ...]  # These rules fired, but were never proved.
    _settings: Settings = field(repr=False, compare=False)
    _fuel: float = field(repr=False, compare=False)
    _applied: frozenset[str] = field(default=frozenset(), repr=False, compare=False)

    @functools.cached_property
    def cost_before(self) -> float:
        return self._cost(self.inputs)

    @functools.cached_property
    def cost_after(self) -> float:
        return self._cost(self.results)

    @functools.cached_property
    def explanation(self) -> Explanation:
        """The steps from the inputs to the results, each with its name and side conditions."""
        from egraph_simp.explain.chain import explain

        return explain(self.inputs, self.results, self._settings, self._fuel)

    def draw(self, path: str | os.PathLike[str]) -> None:
        """Draws the e-graph with the result highlighted, in a .svg, .png, .pdf or .dot file."""
        from egraph_simp.explain import picture
        from egraph_simp.explain.closure import Link
        from egraph_simp.explain.history import replay

        picture.file_format(path)
        if history := replay(self.inputs, self._settings, self._fuel):
            links = [*history.links, *itertools.chain(*history.root_links)]
            graph = picture.diagram(history.inputs, history.results, links, self.results)
        else:
            links = [Link(step.before, step.after) for step in self.explanation if not step.branch]
            graph = picture.diagram(self.inputs, self.results, links, self.results)
        picture.save(graph, path)

    def _cost(self, terms: tuple[Expr, ...]) -> float:
        cost = self._settings.cost(terms)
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

    def _repr_html_(self) -> str:
        pairs = zip(self.inputs, self.results, strict=True)
        rows = [[markup.term_code(term) for term in pair] for pair in pairs]
        table = markup.table(("Input", "Result"), rows)
        notes = "".join(map(markup.note, str(self).splitlines()))
        return f"<div>{table}{markup.ranges_note(*self.inputs)}{notes}</div>"
