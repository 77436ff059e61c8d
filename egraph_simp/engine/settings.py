"""What a caller has chosen for a simplification, apart from the terms and the fuel."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from egraph_simp.cost.model import CostModel
from egraph_simp.cost.total import TermScale
from egraph_simp.normal.hazards import Hazards
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.order import canonical

if TYPE_CHECKING:
    from egraph_simp.engine.strategy import Strategy
    from egraph_simp.rules.sets import RuleSet


class Settings(NamedTuple):
    assume: tuple[Expr, ...] = ()
    model: CostModel = CostModel()
    rules: RuleSet | None = None
    without: tuple[str, ...] = ()
    allow: frozenset[str] = frozenset()
    no_new_overflow: bool | None = None
    strategy: Strategy | None = None  # Only benchmarks and tests replace the standard one.

    def scale(self) -> TermScale:
        bounds = Ranges(self.assume).bounds if self.model.uses_ranges else None
        return TermScale(self.model, bounds)

    def survey(self, facts: Sequence[Expr] = ()) -> Hazards | None:
        """Returns None for plain mathematics. `facts` may narrow the variables' ranges."""
        if self.no_new_overflow is False:
            return None
        return Hazards(bool(self.no_new_overflow), Ranges(facts).interval if facts else None)

    def cost(self, terms: Sequence[Expr]) -> float:
        """Weighs the terms on a scale of their own, so that the cost depends on nothing else."""
        return self.scale().cost(canonical(terms))

    def cheapest(self, options: Iterable[Sequence[Expr]]) -> Sequence[Expr]:
        """The first of the cheapest. Weighing can be slow, so equal options count once."""
        first, *others = dict.fromkeys(map(tuple, options))
        return min(first, *others, key=self.cost) if others else first
