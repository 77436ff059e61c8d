"""Remembers the latest results under one choice of settings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final, NamedTuple, TypeVar

from egraph_simp.engine.settings import Settings
from egraph_simp.engine.solver import Solver
from egraph_simp.terms.expr import Expr

if TYPE_CHECKING:
    from egraph_simp.rules.rule import Rule

T = TypeVar("T")
_Key = tuple[object, ...]
_MAX_SUMMARIES: Final = 1024
_MAX_FACT_SETS: Final = 16


class Summary(NamedTuple):
    """What is kept of an outcome. It holds no e-graph."""

    results: tuple[Expr, ...]
    fuel_spent: float
    stop_reason: str
    firings: list[tuple[Rule, int]]
    applied: list[Rule]


class Cache:
    """The latest results, and a solver for each of the latest sets of assumptions."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._solvers: dict[_Key, Solver] = {}
        self._summaries: dict[_Key, Summary] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Cache, (self.settings,)

    def summary(
        self, roots: tuple[Expr, ...], facts: tuple[Expr, ...], fuel: float, is_query: bool = False
    ) -> Summary:
        """The results of a query are never run, so they may be plain mathematics."""
        key = (fuel, roots, facts, is_query)
        summary = self._summaries.get(key)
        if summary is None:
            outcome = self._solver(facts, is_query).solve(roots, fuel)
            summary = Summary(
                tuple(outcome.results), outcome.fuel_spent, outcome.stop_reason, [], []
            )
            for rounds in outcome.history:
                summary.firings.extend(rounds.saturation.fired.items())
                summary.applied.extend(rounds.saturation.applied)
            self._summaries = _with(self._summaries, key, summary, _MAX_SUMMARIES)
        return summary

    def _solver(self, facts: tuple[Expr, ...], is_query: bool) -> Solver:
        solver = self._solvers.get((facts, is_query))
        if solver is None:
            settings = self.settings._replace(no_new_overflow=False) if is_query else self.settings
            solver = Solver(settings._replace(assume=facts) if facts else settings)
            self._solvers = _with(self._solvers, (facts, is_query), solver, _MAX_FACT_SETS)
        return solver


def _with(cache: dict[_Key, T], key: _Key, value: T, limit: int) -> dict[_Key, T]:
    """A full cache keeps its newer half. It is replaced, not changed, as threads may share it."""
    if len(cache) >= limit:
        cache = dict(list(cache.copy().items())[limit // 2 :])
    cache[key] = value
    return cache
