"""Improves a result in one e-graph: add forms, apply the rules, extract, and ask the gate."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Final, NamedTuple

from egraph_simp.egraph.extraction import Extractor
from egraph_simp.egraph.graph import Graph
from egraph_simp.egraph.saturation import Saturation
from egraph_simp.engine.run import Run
from egraph_simp.engine.strategy import Strategy
from egraph_simp.forms.exclusions import Exclusions
from egraph_simp.forms.generators import Generator
from egraph_simp.forms.plan import Plan, plan_terms
from egraph_simp.forms.workshop import Workshop
from egraph_simp.normal.values import Value
from egraph_simp.rules.rule import Rule
from egraph_simp.terms import ops
from egraph_simp.terms.custom import expand
from egraph_simp.terms.expr import Expr, postorder

# The rules may add this many rows, and two more for each term of the input.
_MAX_RULE_ROWS: Final = 3000
# A caller who brings rules or permissions counts on them, and one rule may lead to another.
_RULE_STEPS: Final = 4  # One round then applies the rules this often.
_MAX_EXTRACTIONS: Final = 4  # One round extracts this often, if the gate refuses the results.
# The roots are planned again for as long as the gate shows more to be unsafe.
_MAX_OPENINGS: Final = 3
_CALM_ROUNDS: Final = 2  # These first rounds gain enough by descent, and do not anneal.
_TOLERANCE: Final = 1e-6
_MOVES_PER_CLASS: Final = 5  # This sets the length of one run of the annealer.
# These make a unit of fuel take about the same time, whatever it is spent on.
_ROUND_FUEL: Final = 60
_ROW_FUEL: Final = 3
_MOVE_FUEL: Final = 0.75


class _Form(NamedTuple):
    """Rows that the extractor tries together, and the values that they give to the roots."""

    places: Sequence[int]
    roots: Mapping[int, Value]


class Rounds:
    """`stand_ins` has the values that may stand for each root, each with the term it came from."""

    def __init__(self, run: Run, rules: Sequence[Rule], borrow: Callable[[], Any]) -> None:
        given, reading = run.given, run.reading
        self._run, self._reading, self._meter = run, reading, run.meter
        self._strategy = given.settings.strategy or Strategy()
        self.graph = Graph(borrow, reading.normaliser)
        self.stand_ins: list[dict[Value, Expr]] = [{} for _ in given.roots]
        self._trusted: set[int] = set()
        self._untried: list[_Form] = []
        for terms in dict.fromkeys(map(tuple, (given.roots, run.best))):
            self._add_safe_terms(terms)
        self._accepted = self._untried[-1]
        scope, known = reading.normaliser.scope, self.graph.values
        self._exclusions = Exclusions(scope, given.hazards(), known)
        self._shop = Workshop(reading.normaliser, reading.scale, self._exclusions, known)
        self._shop.book.learn(given.nodes)
        if reading.normaliser.algebra.has_bits:
            self._shop.far_from_bits = self._far_from_bits()
        room = _MAX_RULE_ROWS + 2 * len(given.nodes)
        self.saturation = Saturation(self.graph, rules, self._planned, self._meter, room)
        self._extractor = self._new_extractor()
        self._offered = math.inf  # The cost of the cheapest choice that the gate has judged.

    def run(self) -> Iterator[None]:
        """Yields between rounds, and ends once neither the rules nor the generators find gains."""
        run, graph, strategy = self._run, self.graph, self._strategy
        targets, sources = self._reading.targets, run.given.roots
        self._open(targets, sources)
        settings = run.given.settings
        if settings.rules is not None:
            self._add_definitions()
        rule_steps = _RULE_STEPS if settings.rules is not None or settings.allow else 1
        idle, improved, groups = 0, math.inf, list(strategy.improving)
        for count in itertools.count(1):
            score, refusals = run.score, self._exclusions.refusals
            for _ in range(rule_steps):
                self._meter.charge(_ROUND_FUEL)
                rules_are_active = self.saturation.step()
                graph.rebuild()
                self._extract(anneals=count > _CALM_ROUNDS)
                if not rules_are_active or not run.score[0]:
                    break
            plan, roots = self._extractor.plan()
            has_gained, cost = run.score < score, self._extractor.annealer.cost
            idle = 0 if has_gained else idle
            if not run.score[0] or (idle > len(plan) and not rules_are_active):
                return
            yield
            if has_gained and graph.unions and (values := self._values_of(run.best)) != targets:
                # What a rule made of one part may cancel against the rest.
                targets, sources = values, run.best
                self._add_safe_terms(sources)
                self._shop.book.learn(postorder(sources))
                self._open(targets, sources)
            elif refusals != self._exclusions.refusals and count < _MAX_OPENINGS:
                self._open(targets, sources)
            elif rules_are_active and count % 2:
                continue  # The rules get this round to themselves.
            else:
                if cost < improved - self._extractor.margin:
                    improved, groups = cost, list(strategy.improving)
                idle += not groups
                self._generate(groups.pop(0) if groups else strategy.exploring, plan, roots)

    def _far_from_bits(self) -> set[Value]:
        """The values that occur only in roots without a bit operator."""
        reading, near, far = self._reading, set[Value](), set[Value]()
        for root, target in zip(self._run.given.roots, reading.targets, strict=True):
            nodes, values = postorder([root]), reading.normaliser.values
            side = far if ops.BIT_OPERATORS.isdisjoint([node.op for node in nodes]) else near
            side.update([target, *[values[node] for node in nodes if node in values]])
        return far - near

    def _add_definitions(self) -> None:
        """Adds the roots with users' operators written out, so that the normal form sees into them.

        They join the roots' classes by congruence, once the rules have unfolded those operators.
        """
        roots = self._run.given.roots
        for root, term in zip(roots, expand(roots), strict=True):
            if term is not root:
                self._meter.charge(_ROW_FUEL * len(self.graph.add_terms([term])))
                self.graph.add(self._planned(self._reading.normaliser.value(term)).items())

    def _planned(self, value: Value) -> Plan:
        return self._shop.planned(value) if self._shop.is_worth_planning(value) else {}

    def _values_of(self, terms: Sequence[Expr]) -> list[Value]:
        return self._reading.within_domains(self._reading.normaliser.read(terms))

    def _note_stand_ins(self, values: Sequence[Value], terms: Sequence[Expr]) -> None:
        for known, value, term in zip(self.stand_ins, values, terms, strict=True):
            known.setdefault(value, term)

    def _add_safe_terms(self, terms: Sequence[Expr]) -> None:
        """Adds the input or a result that the gate accepted. Their rows are never excluded."""
        places = self.graph.add_terms(terms)
        self._meter.charge(_ROW_FUEL * len(places))
        self._trusted.update(places)
        values = [self._reading.normaliser.value(term) for term in terms]
        self._note_stand_ins(values, terms)
        self._untried.append(_Form(places, dict(enumerate(values))))

    def _open(self, targets: Sequence[Value], sources: Sequence[Expr]) -> None:
        self._note_stand_ins(targets, sources)
        self._generate(self._strategy.opening, {}, dict(enumerate(targets)))

    def _generate(
        self, generators: Sequence[Generator], plan: Plan, roots: Mapping[int, Value]
    ) -> None:
        """Adds each form's steps, apart from those that it has taken over from the plan."""
        places: dict[Value, list[int]] = {}
        for index, value in roots.items():
            places.setdefault(value, []).append(index)
        for generator in generators:
            for form in generator(self._shop, plan, list(roots.values())):
                steps = [(value, step) for value, step in form.items() if plan.get(value) != step]
                self._meter.charge(_ROW_FUEL * len(steps))
                if len(rows := self.graph.add(steps)) > 1:  # Descent tries every single row.
                    covered = {i: value for value, _ in steps for i in places.get(value, ())}
                    self._untried.append(_Form(rows, covered))

    def _new_extractor(self) -> Extractor:
        scale, annealer = self._reading.scale, self._strategy.annealer
        return Extractor(self.graph, scale, self._exclusions, self._trusted, annealer)

    def _extract(self, anneals: bool) -> None:
        """Offers the cheapest choice, and then those without the values that were unsafe."""
        forms, self._untried = self._untried, []
        for _ in range(_MAX_EXTRACTIONS):
            if self._extractor.is_stale:
                self._extractor, forms = self._new_extractor(), [self._accepted, *forms]
            extractor, annealer = self._extractor, self._extractor.annealer
            extractor.read(self.stand_ins)
            for form in forms:
                extractor.try_form(*form)
            annealer.descend()
            if anneals:
                annealer.anneal(_MOVES_PER_CLASS * len(annealer.in_use()))
            self._meter.charge(_MOVE_FUEL * annealer.take_work())
            if annealer.cost < self._offered - _TOLERANCE:
                self._offer()
            if not extractor.is_stale:
                break

    def _offer(self) -> None:
        run, extractor = self._run, self._extractor
        plan, roots = extractor.plan()
        self._meter.charge(2 * _ROW_FUEL * len(plan))
        terms = plan_terms(plan, roots.values())
        results = [terms[roots[i]] if i in roots else known for i, known in enumerate(run.best)]
        if any([gate.doubts(results[i]) for i, gate in enumerate(self._reading.gates)]):
            self._tell_equalities(terms)
        self._exclude(run.offer(results), terms)
        if not extractor.is_stale:
            self._offered = extractor.annealer.cost
            self._accepted = _Form(extractor.places(), roots)

    def _tell_equalities(self, terms: Mapping[Value, Expr]) -> None:
        """Tells the gates which parts of the input these terms equal, by their e-classes."""
        graph, context = self.graph, self._reading.context
        if context is None or not graph.merged:
            return
        normaliser, members = context.normaliser, dict[int, dict[Value, None]]()
        for value in map(normaliser.values.get, self._run.given.nodes):
            if value and graph.has(value):
                members.setdefault(graph.find(value), {})[value] = None
        for value, term in terms.items():
            if equals := members.get(graph.find(value)):
                context.equals.setdefault(normaliser.value(term), {}).update(equals)

    def _exclude(self, offenders: Sequence[Expr], terms: Mapping[Value, Expr]) -> None:
        planned = {term: value for value, term in terms.items()} if offenders else {}

        def value_of(term: Expr) -> Value:
            return planned.get(term) or self._reading.normaliser.value(term)

        for node in offenders:
            if node.op in ops.DIVISIONS:
                self._exclusions.refuse_division(map(value_of, node.args))
            else:
                self._exclusions.refuse_width(value_of(node))
