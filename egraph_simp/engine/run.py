"""One simplification: its settings, the best result so far, and the test of a better one."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from egraph_simp.cost.model import CostModel
from egraph_simp.cost.total import TermScale
from egraph_simp.engine.gate import Gate, MachineGate
from egraph_simp.engine.salvage import Salvager
from egraph_simp.errors import Contradiction
from egraph_simp.forms.draft import Drafter
from egraph_simp.forms.menu import Menu
from egraph_simp.forms.plan import Plan, ValueScale, from_terms, is_given, to_terms
from egraph_simp.forms.planner import Planner
from egraph_simp.fuel import Meter
from egraph_simp.normal import interval, operations, overflow
from egraph_simp.normal.hazards import ANY, Hazards
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.ranges import Ranges
from egraph_simp.normal.values import SEALED, Value
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import requirement
from egraph_simp.terms.expr import TRUE, Expr, postorder
from egraph_simp.terms.laziness import always_evaluated
from egraph_simp.terms.order import canonical

if TYPE_CHECKING:
    from egraph_simp.egraph.graph import Graph
    from egraph_simp.rules.rule import Rule
    from egraph_simp.rules.sets import RuleSet

_OPERATOR = operator.attrgetter("op")


@dataclass(frozen=True)
class Settings:
    assume: tuple[Expr, ...] = ()
    model: CostModel = field(default_factory=CostModel)
    rules: RuleSet | None = None
    without: tuple[str, ...] = ()
    allow: frozenset[str] = frozenset()
    no_new_overflow: bool | None = None
    ablations: frozenset[str] = frozenset()  # for benchmarks: "egraph", "search", "joint"

    def scale(self) -> TermScale:
        bounds = Ranges(self.assume).bounds if self.model.uses_ranges else None
        return TermScale(self.model, bounds)

    def survey(self, facts: Sequence[Expr] = ()) -> Hazards | None:
        """None for plain mathematics. `facts` may narrow the variables' ranges."""
        if self.no_new_overflow is False:
            return None
        return Hazards(bool(self.no_new_overflow), Ranges(facts).interval if facts else None)

    def cost(self, terms: Sequence[Expr]) -> float:
        """On a scale of their own, so that it depends on nothing else."""
        return self.scale().cost(canonical(terms))

    def cheapest(self, options: Iterable[Sequence[Expr]]) -> Sequence[Expr]:
        """The first of the cheapest. Weighing can be slow, so equal options count once."""
        first, *others = dict.fromkeys(map(tuple, options))
        return min(first, *others, key=self.cost) if others else first


class Stage(NamedTuple):
    """A result that was the best for a time, and the e-graph if that is where it came from."""

    name: str
    terms: Sequence[Expr]
    graph: Graph | None = None


class Run:
    def __init__(
        self,
        roots: Sequence[Expr],
        settings: Settings,
        nodes: Sequence[Expr] | None = None,
        survey: Hazards | None = None,
        flags: Sequence[int] = (),
        are_parts: bool = False,
    ) -> None:
        """`roots` are in canonical order, and `nodes` is their postorder.

        Where the roots stand for larger terms, `flags` has the hazards of those. With `are_parts`,
        they lie within larger terms.
        """
        self._survey = settings.survey() if survey is None else survey
        self._flags, self._are_parts = flags or [ANY] * len(roots), are_parts
        self.roots, self.settings = roots, settings
        self.nodes = postorder(roots) if nodes is None else nodes
        self.scale = settings.scale()
        self.stages = [Stage("input", roots)]
        self.score = self._score(roots, self.nodes)
        self.fired: Mapping[Rule, int] = {}
        self.graph: Graph | None = None
        self.read(thorough=False, meter=Meter())

    @property
    def best(self) -> Sequence[Expr]:
        return self.stages[-1].terms

    def _score(self, terms: Sequence[Expr], nodes: Sequence[Expr]) -> tuple[float, int]:
        return self.scale.cost(terms, nodes), operator.countOf(map(_OPERATOR, nodes), ops.VAR)

    def _facts(self) -> tuple[Expr, ...]:
        """The assumptions, and that what every root always divides by is not zero.

        A divisor of only some roots holds in those alone: one root may be the mask of another.
        """
        if not all([root.risky for root in self.roots]):
            return self.settings.assume
        needs = [
            [requirement(n) for n in always_evaluated([root], True) if n.op is not SEALED]
            for root in self.roots
        ]
        shared = set(needs[0]).intersection(*needs[1:]) - {TRUE}
        return *self.settings.assume, *dict.fromkeys(n for n in needs[0] if n in shared)

    def read(self, thorough: bool, meter: Meter) -> None:
        """Brings the input into normal form."""
        try:
            normaliser = Normaliser(self._facts(), thorough, meter)
        except Contradiction:  # raised again, unless it is the input that is defined nowhere
            normaliser = Normaliser(self.settings.assume, thorough, meter)
        values = normaliser.read(self.roots, self.nodes)
        self.normaliser = normaliser
        self._context = None
        if self._survey is None:
            self.gates = [Gate(normaliser, root) for root in self.roots]
        else:
            context = self._context = overflow.Context(normaliser, self._survey, self._are_parts)
            pairs = zip(self.roots, self._flags, strict=True)
            self.gates = [
                MachineGate(context, self.settings.model, root, flags) for root, flags in pairs
            ]
        self.domains = [gate.domain for gate in self.gates]
        self.targets = self._within_domains(values)
        self.menu = Menu(normaliser)
        self.__dict__.pop("value_scale", None)

    @functools.cached_property
    def value_scale(self) -> ValueScale:
        return ValueScale(self.settings.model, self.normaliser.scope)

    def _within_domains(self, values: Sequence[Value]) -> list[Value]:
        outermost = self.normaliser.scope
        return [
            value if domain.scope is outermost else operations.refine(domain.scope, value)
            for value, domain in zip(values, self.domains, strict=True)
        ]

    def values_of(self, terms: Sequence[Expr]) -> list[Value]:
        """Normal forms of terms that equal the roots; the menu learns their operations."""
        values = self._within_domains(self.normaliser.read(terms))
        self.menu.learn(postorder(terms))
        return values

    def bounds(self) -> list[tuple[int | None, int | None]]:
        pairs = zip(self.domains, self.targets, strict=True)
        return [interval.to_optional(domain.scope.bounds(value)) for domain, value in pairs]

    def offenders(self, terms: Sequence[Expr]) -> list[Expr]:
        """The nodes of terms equal to the roots that are less safe on a machine than the roots."""
        pairs = zip(self.gates, terms, strict=True)
        return list(dict.fromkeys(node for gate, term in pairs for node in gate.mended(term)[1]))

    def equate(self, classes: Mapping[Expr, int], graph: Graph) -> None:
        """Tells the gates which parts of the input these terms equal, by their e-classes."""
        if self._context is None:
            return
        value, members = self.normaliser.value, dict[int, list[Value]]()
        for node in self.nodes:
            if node in graph.numbers and node in self.normaliser.values:
                members.setdefault(graph.find(node), []).append(value(node))
        for term, name in classes.items():
            if name in members:
                self._context.equals.setdefault(value(term), {}).update(
                    dict.fromkeys(members[name])
                )

    def planner(self, targets: Sequence[Value], meter: Meter) -> Planner:
        """`targets` equal the roots."""
        offenders = None if self._survey is None else self.offenders
        return Planner(self.menu, self.value_scale, targets, meter, offenders)

    def offer_plan(self, name: str, plan: Plan, targets: Sequence[Value]) -> list[Expr]:
        return self.offer(name, to_terms(plan, targets))

    def offer(self, name: str, terms: list[Expr], graph: Graph | None = None) -> list[Expr]:
        """Takes terms that equal the roots with division total, if they are cheaper and safe."""
        score = self._score(terms, postorder(terms))
        if score >= self.score:
            return terms
        checked = []
        for term, known, gate in zip(terms, self.best, self.gates, strict=True):
            admitted = term if term is known else gate.admitted(term)
            checked.append(known if admitted is None else admitted)
        if any(a is not b for a, b in zip(checked, terms, strict=True)):
            score = self._score(checked, postorder(checked))
        if score < self.score:
            self.score = score
            self.stages.append(Stage(name, checked, graph))
        return terms

    def normalise(self) -> None:
        """All that quick fuel buys."""
        self.menu.learn(self.nodes, skip=frozenset((ops.DIV,)))  # a quotient is drafted as it is
        frequency = self.value_scale.frequency if self.settings.model.frequency else None
        write = Drafter(self.menu, frequency, 8 + len(self.nodes)).write
        draft = Salvager(self.normaliser, write, self.scale.cost).draft
        self.offer("normal form", list(map(draft, self.gates, self.roots, self.targets)))
        if len(self.stages) == 1:
            self._tidy()

    def _tidy(self) -> None:
        """Where the normal form is no gain as a whole, parts may still be constant or equal."""
        values = self.normaliser.values
        found = [values[node] for node in self.nodes if node.args and node in values]
        if len(set(found)) < len(found) or any(map(is_given, found)):
            plan = from_terms(self.normaliser, self.best)
            targets = [self.normaliser.value(term) for term in self.best]
            if all([value in plan or is_given(value) for value in targets]):
                self.offer_plan("normal form", plan, targets)
