"""The order in which fuel beyond the normal form is spent. It never depends on the amount."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence

from egraph_simp.egraph import backend, language
from egraph_simp.egraph.analysis import ClassAnalysis
from egraph_simp.egraph.census import may_match
from egraph_simp.egraph.extraction import Extractor
from egraph_simp.egraph.graph import Graph
from egraph_simp.egraph.saturation import Saturation
from egraph_simp.engine.run import Run
from egraph_simp.forms import plan as plans
from egraph_simp.forms.planner import Planner
from egraph_simp.fuel import DEFAULT_FUEL, Meter, OutOfFuel
from egraph_simp.normal.values import Value
from egraph_simp.rules.rule import Rule
from egraph_simp.rules.sets import applicable, select
from egraph_simp.terms.expr import Expr

_PATIENCE = 8  # fruitless moves for each operation of the plan, before the search gives up
_READING = 5  # the work that each term of the input has already taken
_MAX_NEW_TERMS = 3000
_MAX_EXTRACTIONS = 4  # in one round
_MAX_INPUT_TERMS = language.MAX_TERMS // 16  # a larger input gets the search alone
_UNIT_TERMS = 64  # beyond this many terms of input, a unit of fuel buys work in proportion
_MAX_WORK, _MAX_WORK_PER_UNIT = 40_000, 2 * DEFAULT_FUEL


def spend(run: Run, fuel: float) -> tuple[float, str]:
    """Improves the run's result. Returns the fuel spent, and why it stopped."""
    unit = max(1, len(run.nodes) / _UNIT_TERMS)
    most = math.ceil(_MAX_WORK / unit) + _MAX_WORK_PER_UNIT
    meter = Meter(min(fuel, most) * unit)
    with contextlib.ExitStack() as resources:
        try:
            finished = _Schedule(run, meter, resources).run()
        except OutOfFuel:
            return (fuel, "fuel") if fuel <= most else (most, "size limit")
        finally:
            run.normaliser.algebra.meter = Meter()
    return min(math.ceil(meter.spent / unit), fuel), "saturated" if finished else "size limit"


def _rules(run: Run) -> Sequence[Rule]:
    settings = run.settings
    has_floats = any(node.type.is_float for node in run.nodes)
    rules = select(settings.rules, settings.without, settings.allow, floats=has_floats)
    if has_floats or settings.rules is not None:
        return applicable(rules, [*run.roots, *settings.assume], settings.allow)
    return rules


class _Schedule:
    def __init__(self, run: Run, meter: Meter, resources: contextlib.ExitStack) -> None:
        self._run, self._meter, self._resources = run, meter, resources
        self._ablations, self._rules = run.settings.ablations, _rules(run)
        self._saturation: Saturation | None = None
        self._proposals: list[Expr] = [*run.roots]
        self._shown: tuple[Planner, float] | None = None
        self._adopted: Sequence[Expr] = ()
        self._banned: set[Expr] = set()

    def run(self) -> bool:
        """Whether it ended for want of anything to do, with no limit on size in the way."""
        run, meter = self._run, self._meter
        if not run.score[0]:
            return True
        meter.charge(_READING * len(run.nodes))
        if run.normaliser.algebra.hurried:
            meter.charge(len(run.nodes))
            run.read(thorough=True, meter=meter)
        run.normaliser.algebra.thorough, run.normaliser.algebra.meter = True, meter
        run.menu.learn(run.nodes)
        run.menu.rich = True
        planner = run.planner(run.targets, meter)
        planner.start()
        self._propose(planner)
        planner.consider(planner.regrouped(planner.plan, keep_shared=False))
        self._propose(planner)
        idle, active, swept = 0, True, None
        # With no rule in sight, the e-graph can only combine plans, so it waits for more of them.
        is_due = may_match(self._rules, self._proposals)
        while run.score[0]:
            before = run.score
            if is_due and (active or self._proposals):
                active = self._saturate()
            is_due = True
            if run.score < before or run.score[0] < planner.cost:
                planner = self._adopt(planner)
            if swept != (planner, planner.cost) and "search" not in self._ablations:
                for _ in planner.sweep():
                    self._propose(planner)
                swept = planner, planner.cost
            elif "search" not in self._ablations:
                for _ in range(min(8 + idle, 64)):
                    planner.shake()
                    self._propose(planner)
                idle += min(8 + idle, 64)
            else:
                idle += 1000
            if run.score < before:
                idle = 0
            elif not active and not self._proposals and idle > _PATIENCE * len(planner.plan):
                break
        return not (self._saturation and self._saturation.capped and run.score[0])

    def _propose(self, planner: Planner) -> None:
        """Offers a plan that has got cheaper, as a result and to the e-graph."""
        run = self._run
        if self._shown != (planner, planner.cost):
            self._shown = planner, planner.cost
            self._meter.charge(len(planner.plan))
            self._proposals += run.offer_plan("regroup", planner.plan, planner.roots)

    def _adopt(self, planner: Planner) -> Planner:
        """Goes on from the best result, if that came from elsewhere."""
        run = self._run
        if self._adopted is run.best:
            return planner
        self._adopted = run.best
        self._meter.charge(2 * len(planner.plan))
        other = run.planner(run.values_of(run.best), self._meter)
        other.consider(other.complete(plans.from_terms(run.normaliser, run.best)))
        if list(other.roots) != list(planner.roots):
            other.consider(other.complete({}))
        self._propose(other)
        return other if other.cost <= planner.cost else planner

    def _write(self, value: Value) -> Expr:
        planner = Planner(self._run.menu, self._run.value_scale, [value], self._meter)
        return plans.to_terms(planner.complete({}), [value])[0]

    def _saturate(self) -> bool:
        """One round of the rules, then extraction. False once the rules have nothing to add."""
        run = self._run
        proposals, self._proposals = self._proposals, []
        if "egraph" in self._ablations or len(run.nodes) > _MAX_INPUT_TERMS:
            return False
        if self._saturation is None:
            self._meter.charge(20)
            run.graph = Graph(self._resources.enter_context(backend.borrowed()))
            analysis = ClassAnalysis(run.graph, run.normaliser, self._write)
            self._saturation = Saturation(
                run.graph, analysis, self._rules, self._meter, _MAX_NEW_TERMS + 2 * len(run.nodes)
            )
            run.fired = self._saturation.fired
        saturation, graph = self._saturation, self._saturation.graph
        if saturation.is_full():
            return False
        added = saturation.add([*proposals, *run.best])
        active = saturation.step()
        if added or graph.pending:
            saturation.rebuild()
            self._extract(graph)
        return active

    def _extract(self, graph: Graph) -> None:
        """Offers the cheapest terms, and then those without the operations that were unsafe."""
        run = self._run
        for _ in range(_MAX_EXTRACTIONS):
            extractor = Extractor(graph, run.scale, self._meter, self._banned, run.best)
            terms = extractor.extract(joint="joint" not in self._ablations)
            run.equate(extractor.classes, graph)
            run.offer("e-graph", terms, graph)
            if run.scale.cost(terms) >= run.score[0]:
                break
            if not (fresh := extractor.members(run.offenders(terms)) - self._banned):
                break
            self._banned |= fresh
