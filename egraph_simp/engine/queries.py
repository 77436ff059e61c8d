"""Truth and bounds of a term, given what it simplified to."""

from __future__ import annotations

from egraph_simp.engine import windows
from egraph_simp.engine.settings import Settings
from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.normal import interval
from egraph_simp.normal.analysis import Analysis
from egraph_simp.normal.hazards import Hazards
from egraph_simp.terms.expr import TRUE, Expr
from egraph_simp.terms.order import canonical


def holds(term: Expr, result: Expr, facts: tuple[Expr, ...], fuel: float) -> bool:
    if fuel <= QUICK_FUEL or not result.args or windows.is_large(term):
        return result is TRUE
    return Analysis(facts).where_defined(term).proves(result)


def bounds(
    term: Expr, result: Expr, facts: tuple[Expr, ...], fuel: float
) -> tuple[int | None, int | None]:
    if windows.is_large(term):
        ladder = windows.Windows(Settings(facts, no_new_overflow=False), windows.Heights())
        found = [ladder.top(canonical([t]))[0].reading.bounds(0) for t in (term, result)]
    else:
        analysis = Analysis(facts).where_defined(term)
        measure = analysis.tight_bounds if fuel > QUICK_FUEL else analysis.bounds
        found = [measure(term), measure(result)]
    found.append(interval.to_optional(Hazards().bounds(term)))
    lows, highs = ([end for end in ends if end is not None] for ends in zip(*found, strict=True))
    return max(lows, default=None), min(highs, default=None)
