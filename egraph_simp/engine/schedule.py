"""How fuel beyond the draft is spent. The order of the work never depends on the amount."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any, Final

from egraph_simp.engine.reading import RunInput
from egraph_simp.engine.rounds import Rounds
from egraph_simp.engine.run import Run
from egraph_simp.fuel import DEFAULT_FUEL, OutOfFuel
from egraph_simp.normal.effort import QUICK, THOROUGH, Effort
from egraph_simp.rules.rule import Rule
from egraph_simp.rules.sets import applicable, select

_UNIT_TERMS: Final = 64  # Beyond this many terms of input, a unit of fuel buys work in proportion.
# A tiny input gets more, as its rounds are mostly fixed costs.
_TINY_TERMS: Final = 16
_TINY_UNIT: Final = 6
# A lone root within both counts as small.
_LONE_TERMS: Final = 128
_LONE_WORK: Final = 400
_MAX_WORK: Final = {
    QUICK: 130_000,
    THOROUGH: 45_000,
}  # The first e-graph gets at most this much work.
_MAX_FURTHER_WORK: Final = 15_000  # The second gets at most this much.
_MAX_FUEL: Final = 8000  # Each gets this much fuel on top, which grows with the input.
_OVERRUN: Final = 16  # A round is given up once it has overrun the fuel by this multiple of it.


class Schedule:
    """A round begins only while there is fuel, and then runs to its end unless it overruns.

    Thorough proofs seldom pay on a whole kernel, and would use up the default fuel. Unless the
    input is small, it gets a first e-graph with quick proofs, and a second if those skipped work.
    """

    def __init__(self, run: Run, fuel: float) -> None:
        self._run, self._fuel, self._meter = run, fuel, run.meter
        terms, is_lone = len(run.given.nodes), len(run.given.roots) == 1
        self._unit = _TINY_UNIT if terms <= _TINY_TERMS else max(1, terms / _UNIT_TERMS)
        is_small = terms <= (_LONE_TERMS if is_lone else _TINY_TERMS)
        self._is_small = is_small and run.meter.spent <= _LONE_WORK
        self._budget = fuel * self._unit
        self._is_capped = False
        self.history: list[Rounds] = []

    def spend(self) -> tuple[float, str]:
        """Improves the run's result. Returns the fuel spent, and why it stopped."""
        run, meter = self._run, self._meter
        # The draft's proofs count too, but they always leave default fuel its first round.
        meter.spent = min(meter.spent, self._unit * DEFAULT_FUEL / 2)
        for effort in (THOROUGH,) if self._is_small else (QUICK, THOROUGH):
            is_done = self.history and not run.reading.normaliser.algebra.skipped_work
            if is_done or not run.score[0]:
                break
            if not self._improve(effort):
                return self._fuel, "fuel"
        spent = min(math.ceil(meter.spent / self._unit), self._fuel)
        return spent, "size limit" if self._is_capped and run.score[0] else "saturated"

    def _improve(self, effort: Effort) -> bool:
        """Runs the rounds of one e-graph. Returns False if the fuel ran out first."""
        run, meter, budget = self._run, self._meter, self._budget
        if meter.spent >= budget:
            return False
        work = _MAX_FURTHER_WORK if self.history else _MAX_WORK[effort]
        cap = meter.spent + work + _MAX_FUEL * self._unit
        meter.limit = min(cap, budget + _OVERRUN * min(budget, DEFAULT_FUEL * self._unit))
        with contextlib.ExitStack() as loans:
            try:
                if effort is not QUICK:
                    meter.charge(2 * len(run.given.nodes))
                    run.read(effort)
                rounds = Rounds(run, _rules(run.given), functools.partial(_borrowed, loans))
                self.history.append(rounds)
                if any(meter.spent >= budget for _ in rounds.run()):
                    return False
                self._is_capped |= rounds.saturation.capped
            except OutOfFuel:
                if meter.limit < cap:
                    return False
                self._is_capped = True
            finally:
                meter.limit = math.inf
        return True


def _borrowed(loans: contextlib.ExitStack) -> Any:
    from egraph_simp.egraph import store

    return loans.enter_context(store.borrowed())


@functools.cache
def _standard_rules() -> Sequence[Rule]:
    return select(floats=False)


def _rules(given: RunInput) -> Sequence[Rule]:
    settings = given.settings
    has_floats = any(node.type.is_float for node in given.nodes)
    if not (has_floats or settings.without or settings.allow) and settings.rules is None:
        return _standard_rules()
    rules = select(settings.rules, settings.without, settings.allow, floats=has_floats)
    if has_floats or settings.rules is not None:
        return applicable(rules, [*given.roots, *settings.assume], settings.allow)
    return rules
