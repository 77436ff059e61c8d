"""Simplifies terms of any size under one set of settings."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from egraph_simp.cost.total import Ledger
from egraph_simp.engine import windows
from egraph_simp.engine.run import Run, Settings
from egraph_simp.errors import Error
from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.order import Orderer, canonical

MAX_TERMS = 1_000_000
_MAX_REMEMBERED = 300_000  # nodes of deep terms


class Outcome(NamedTuple):
    results: Sequence[Expr]
    fuel_spent: float
    stop_reason: str
    run: Run | None = None  # of the topmost window, where the terms are deep
    restore: Callable[[Sequence[Expr]], list[Expr]] = list  # from the run's terms to whole ones


class Solver:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._memory: _Memory | None = None
        self._lock = threading.Lock()

    def solve(self, roots: Sequence[Expr], fuel: float) -> Outcome:
        if not fuel or not roots:
            return Outcome(roots, 0, "fuel" if roots else "saturated")
        if max([root.depth for root in roots]) > windows.HEIGHT:
            return self._solve_deep(roots, fuel)
        _check_divisors(roots, set())
        nodes = postorder(ordered := canonical(roots))
        _check_size(len(nodes))
        run = Run(ordered, self.settings, nodes)
        run.normalise()
        spent, reason = _spend(run, fuel)
        return Outcome(run.best, spent, reason, run)

    def _solve_deep(self, roots: Sequence[Expr], fuel: float) -> Outcome:
        with self._lock:
            # An interrupted call leaves nothing half done for the next one.
            memory, self._memory = self._memory or _Memory(self.settings), None
            best = memory.normalise(roots)
            self._memory = memory if len(memory.orderer) < _MAX_REMEMBERED else None
        if fuel <= QUICK_FUEL:
            return Outcome(best, fuel, "fuel")
        run, restore = windows.Windows(self.settings, windows.height_without_sums(best)).top(best)
        spent, reason = _spend(run, fuel)
        # A window does not see what it shares with the others, so each result is weighed whole.
        options = [best, *(restore(stage.terms) for stage in run.stages)]
        best = min(options, key=self.settings.scale().cost)
        return Outcome(best, spent, reason, run, restore)


class _Memory:
    """What is known about the deep terms seen so far."""

    def __init__(self, settings: Settings) -> None:
        self.orderer = Orderer()
        self._checked: set[Expr] = set()
        self._windows = windows.Windows(settings)
        self._settings = settings
        self._ledgers = Ledger(settings.model), Ledger(settings.model)

    def normalise(self, roots: Sequence[Expr]) -> Sequence[Expr]:
        _check_divisors(roots, self._checked)
        ordered = self.orderer.canonical(roots)
        _check_size(len(self.orderer) - _MAX_REMEMBERED)
        run, restore = self._windows.top(ordered)
        results = restore(run.best)
        scale = self._settings.scale()
        weigh: Sequence[Callable[[Sequence[Expr]], float]] = [book.cost for book in self._ledgers]
        if scale.fuses or scale.model.uses_ranges or scale.model.frequency:
            weigh = scale.cost, scale.cost
        return results if weigh[0](results) <= weigh[1](ordered) else ordered


def _spend(run: Run, fuel: float) -> tuple[float, str]:
    if fuel <= QUICK_FUEL:
        return fuel, "fuel"
    from egraph_simp.engine.schedule import spend

    spent, reason = spend(run, fuel - QUICK_FUEL)
    return QUICK_FUEL + spent, reason


def _check_size(count: int) -> None:
    if count > MAX_TERMS:
        raise Error(f"the input has more than {MAX_TERMS:,} distinct subterms, which is the limit")


def _check_divisors(roots: Sequence[Expr], checked: set[Expr]) -> None:
    """Behind a guard, a constant zero divisor is merely dead code."""
    stack = list(roots)
    while stack:
        if (node := stack.pop()).risky and node not in checked:
            op, last = node.op, node.args[-1]
            if op.defined and last.op is ops.CONST and not op.defined(last.value):
                cause = "division by zero" if op in ops.DIVISIONS else "a negative shift count"
                raise Error(f"{cause} in {str(node)[-200:]}")
            checked.add(node)
            stack += node.args[:1] if op in ops.LAZY else node.args
