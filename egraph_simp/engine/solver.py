"""Simplifies terms of any size under one set of settings."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from egraph_simp.cost.total import Ledger
from egraph_simp.engine import windows
from egraph_simp.engine.reading import RunInput
from egraph_simp.engine.run import Run
from egraph_simp.engine.settings import Settings
from egraph_simp.errors import Error
from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.laziness import eager_operands
from egraph_simp.terms.order import Orderer, canonical
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.size import check_count

if TYPE_CHECKING:
    from egraph_simp.engine.rounds import Rounds

_LEAST_REMEMBERED: Final = 20_000  # This many nodes of large terms are always remembered.


class Outcome(NamedTuple):
    results: Sequence[Expr]
    fuel_spent: float
    stop_reason: str
    run: Run | None = None  # Where the terms are large, this is the run of the topmost window.
    history: Sequence[Rounds] = ()  # There is one for each e-graph.
    restore: Callable[[Sequence[Expr]], list[Expr]] = list  # It makes the run's terms whole.


class Solver:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._memory: _Memory | None = None
        self._lock = threading.Lock()

    def solve(self, roots: Sequence[Expr], fuel: float) -> Outcome:
        if not fuel or not roots:
            return Outcome(roots, 0, "fuel" if roots else "saturated")
        if any([root.depth > windows.HEIGHT for root in roots]):
            return self._solve_large(roots, fuel)
        nodes = postorder(ordered := canonical(roots))
        check_count(len(nodes))
        if len(nodes) > windows.SIZE and _has_large(ordered):
            return self._solve_large(roots, fuel)
        _check_divisors(ordered, set())
        has_junction = any([node.op is ops.AND or node.op is ops.OR for node in nodes])
        survey = self.settings.survey(self.settings.assume if has_junction else ())
        if survey is not None and has_junction and any(map(survey.needs_guard, ordered)):
            nodes = postorder(ordered := Orderer(survey.ordered).canonical(roots))
        run = Run(RunInput(ordered, nodes, self.settings, survey))
        outcome = _spend(run, fuel)
        if self.settings.model.uses_ranges:  # The run's bounds depend on what it has seen.
            return outcome._replace(results=self.settings.cheapest(reversed(run.results)))
        return outcome

    def _solve_large(self, roots: Sequence[Expr], fuel: float) -> Outcome:
        with self._lock:
            # An interrupted call leaves nothing half done for the next one.
            memory, self._memory = self._memory or _Memory(self.settings), None
            best = memory.normalise(roots)
            self._memory = None if memory.is_stale else memory
        if fuel <= QUICK_FUEL:
            return Outcome(best, fuel, "fuel")
        ladder = windows.Windows(self.settings, windows.height_without_sums(best))
        run, restore = ladder.top(best, like=roots)
        outcome = _spend(run, fuel)
        # A window does not see what it shares with the others, so each result is weighed whole.
        options = [best, *map(restore, run.results)]
        return outcome._replace(results=self.settings.cheapest(options), restore=restore)


class _Memory:
    """What is known about the large terms seen so far."""

    def __init__(self, settings: Settings) -> None:
        self._heights = windows.Heights()
        self._checked: set[Expr] = set()
        self._windows = windows.Windows(settings, self._heights)
        survey = self._windows.survey
        self._orderer = Orderer() if survey is None else Orderer(survey.ordered)
        self._settings = settings
        self._inputs, self._results = Ledger(settings.model), Ledger(settings.model)

    @property
    def is_stale(self) -> bool:
        """Most of it is about other terms than the latest."""
        return len(self._heights) + len(self._orderer) > _LEAST_REMEMBERED + 32 * len(self._inputs)

    def normalise(self, roots: Sequence[Expr]) -> Sequence[Expr]:
        _check_divisors(roots, self._checked)
        ordered = self._orderer.canonical(roots)
        before = self._inputs.cost(ordered)
        check_count(len(self._inputs))
        run, restore = self._windows.top(ordered)
        results = restore(run.best)
        scale = self._settings.scale()
        # A ledger cannot follow these models.
        if scale.fuses or scale.model.uses_ranges or scale.model.frequency:
            return self._settings.cheapest([results, ordered])
        return results if self._results.cost(results) <= before else ordered


def _has_large(roots: Sequence[Expr]) -> bool:
    heights = windows.Heights()
    return len(roots) == 1 or any(
        heights(root) >= windows.HEIGHT and windows.is_large(root) for root in roots
    )


def _spend(run: Run, fuel: float) -> Outcome:
    if fuel <= QUICK_FUEL:
        return Outcome(run.best, fuel, "fuel", run)
    from egraph_simp.engine.schedule import Schedule

    schedule = Schedule(run, fuel - QUICK_FUEL)
    spent, reason = schedule.spend()
    return Outcome(run.best, QUICK_FUEL + spent, reason, run, schedule.history)


def _check_divisors(roots: Sequence[Expr], checked: set[Expr]) -> None:
    """Behind a guard, a constant zero divisor is merely dead code."""
    stack = list(roots)
    while stack:
        if (node := stack.pop()).risky and node not in checked:
            op, last = node.op, node.args[-1]
            if op.defined and last.op is ops.CONST and not op.defined(last.value):
                cause = "division by zero" if op in ops.DIVISIONS else "a negative shift count"
                raise Error(f"{cause} in {excerpt(node, 200)}")
            checked.add(node)
            stack += eager_operands(node)
