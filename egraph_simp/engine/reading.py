"""The input of a run in normal form, with the gates that its results must pass."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from egraph_simp.engine.gate import Gate, MachineGate
from egraph_simp.engine.settings import Settings
from egraph_simp.errors import Contradiction
from egraph_simp.forms.plan import ValueScale
from egraph_simp.fuel import Meter
from egraph_simp.normal import interval, operations, overflow
from egraph_simp.normal.effort import Effort
from egraph_simp.normal.hazards import ANY, Hazards
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.values import SEALED, Value
from egraph_simp.terms.definedness import requirement
from egraph_simp.terms.expr import TRUE, Expr
from egraph_simp.terms.laziness import always_evaluated


class RunInput:
    """`roots` are in canonical order, and `nodes` is their postorder.

    `survey` is None for plain mathematics. Where the roots stand for larger terms, `flags` has
    the hazards of those. With `are_parts`, the roots lie within larger terms.
    """

    def __init__(
        self,
        roots: Sequence[Expr],
        nodes: Sequence[Expr],
        settings: Settings,
        survey: Hazards | None,
        flags: Sequence[int] = (),
        are_parts: bool = False,
    ) -> None:
        self.roots = roots
        self.nodes = nodes
        self.settings = settings
        self.survey = survey
        self.flags = flags
        self.are_parts = are_parts

    def hazards(self) -> int:
        """The flags of all the roots together. Plain mathematics counts as having every hazard."""
        if self.survey is None:
            return ANY
        return functools.reduce(operator.or_, map(self.survey.flags, self.roots))

    def facts(self) -> tuple[Expr, ...]:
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
        return *self.settings.assume, *dict.fromkeys([n for n in needs[0] if n in shared])


class NormalisedInput:
    """`targets` are the values of the roots, each simplified where its root is defined."""

    def __init__(self, given: RunInput, effort: Effort, meter: Meter) -> None:
        roots, settings = given.roots, given.settings
        try:
            normaliser = Normaliser(given.facts(), effort, meter)
        except Contradiction:  # This is raised again, unless the input is defined nowhere.
            normaliser = Normaliser(settings.assume, effort, meter)
        values = normaliser.read(roots, given.nodes)
        self.normaliser, self._model = normaliser, settings.model
        self._scale: ValueScale | None = None
        self.context: overflow.Context | None = None
        if given.survey is None:
            self.gates = [Gate(normaliser, root) for root in roots]
        else:
            context = self.context = overflow.Context(normaliser, given.survey, given.are_parts)
            flags = given.flags or [ANY] * len(roots)
            self.gates = [
                MachineGate(context, self._model, r, flags[i]) for i, r in enumerate(roots)
            ]
        self.targets = self.within_domains(values)

    @property
    def scale(self) -> ValueScale:
        self._scale = self._scale or ValueScale(self._model, self.normaliser.scope)
        return self._scale

    def within_domains(self, values: Sequence[Value]) -> list[Value]:
        """Simplifies a value for each root, given that the root is defined."""
        outermost, scopes = self.normaliser.scope, [gate.domain.scope for gate in self.gates]
        return [
            value if scopes[i] is outermost else operations.refine(scopes[i], value)
            for i, value in enumerate(values)
        ]

    def bounds(self, index: int) -> tuple[int | None, int | None]:
        """The bounds of one root, wherever it is defined."""
        return interval.to_optional(self.gates[index].domain.scope.bounds(self.targets[index]))
