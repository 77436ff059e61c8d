"""One simplification: the best result so far, and the test of a better one."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.engine.reading import NormalisedInput, RunInput
from egraph_simp.engine.salvage import Salvager
from egraph_simp.forms.book import RecipeBook
from egraph_simp.forms.draft import Drafter
from egraph_simp.forms.plan import from_terms, is_leaf, plan_terms
from egraph_simp.fuel import Meter
from egraph_simp.normal.effort import QUICK, Effort
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder


class Run:
    """A new run has written its draft, which is all that quick fuel buys."""

    def __init__(self, given: RunInput) -> None:
        self.given, self.meter = given, Meter()
        self._scale = given.settings.scale()
        self.results = [given.roots]  # Each was the best for a time.
        self.respelt: list[tuple[Expr, Expr]] = []  # What a gate made of the terms offered to it.
        self.score = self._score(given.roots, given.nodes)
        self.read(QUICK)
        self._write_draft()
        self.draft = self.best

    @property
    def best(self) -> Sequence[Expr]:
        return self.results[-1]

    def read(self, effort: Effort) -> None:
        self.reading = NormalisedInput(self.given, effort, self.meter)

    def _score(self, terms: Sequence[Expr], nodes: Sequence[Expr]) -> tuple[float, int]:
        """The cost, and then the number of variables."""
        return self._scale.cost(terms, nodes), len([node for node in nodes if node.op is ops.VAR])

    def offer(self, terms: Sequence[Expr]) -> list[Expr]:
        """Takes terms that equal the roots with division total, if they are cheaper and safe.

        A root whose new term is refused keeps its best one. Returns the nodes that were unsafe.
        """
        score = self._score(terms, postorder(terms))
        if score >= self.score:
            return []
        checked: list[Expr] = []
        offenders: list[Expr] = []
        is_changed = False
        for place, gate in enumerate(self.reading.gates):
            term, known = terms[place], self.best[place]
            admitted, unsafe = (term, []) if term is known else gate.admitted(term)
            checked.append(known if admitted is None else admitted)
            offenders += unsafe
            is_changed |= admitted is not term
            if admitted is not None and admitted is not term:
                self.respelt.append((term, admitted))
        if is_changed:
            score = self._score(checked, postorder(checked))
        if score < self.score:
            self.score = score
            self.results.append(checked)
        return offenders

    def _write_draft(self) -> None:
        given, reading = self.given, self.reading
        book = RecipeBook(reading.normaliser, is_thorough=False)
        book.learn(given.nodes, with_quotients=False)  # A quotient is drafted as it is.
        frequency = reading.scale.frequency if given.settings.model.frequency else None
        drafter = Drafter(book, frequency, 8 + len(given.nodes))
        salvager, roots = Salvager(reading.normaliser, drafter, self._scale), given.roots
        places = range(len(roots))
        self.offer([salvager.draft(reading.gates[i], roots[i], reading.targets[i]) for i in places])
        if len(self.results) == 1:
            self._share_equal_parts()

    def _share_equal_parts(self) -> None:
        """Where the normal form is no gain as a whole, parts may still be constant or equal."""
        normaliser = self.reading.normaliser
        values = normaliser.values
        found = [values[node] for node in self.given.nodes if node.args and node in values]
        if len(set(found)) < len(found) or any(map(is_leaf, found)):
            plan = from_terms(normaliser, self.best)
            targets = [normaliser.value(term) for term in self.best]
            if all([value in plan or is_leaf(value) for value in targets]):
                terms = plan_terms(plan, targets)
                self.offer([terms[value] for value in targets])
