"""What the generators of one e-graph share, and the ways of planning that they have in common."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Final, TypeVar

from egraph_simp.forms.book import RecipeBook
from egraph_simp.forms.chance import Chance
from egraph_simp.forms.connections import Connections
from egraph_simp.forms.exclusions import Exclusions
from egraph_simp.forms.greedy import GreedyPlanner, Noise
from egraph_simp.forms.plan import Plan, Step, ValueScale, pruned
from egraph_simp.forms.regroup import regroup
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.values import Value

T = TypeVar("T")
_FEW_SHIFTS: Final = 3
_STEP_FUEL: Final = 6  # This is the price of one step of a planner.


class Workshop:
    """`known` lists the values that have a form already. It grows as forms are added."""

    def __init__(
        self,
        normaliser: Normaliser,
        scale: ValueScale,
        exclusions: Exclusions,
        known: Sequence[Value],
    ) -> None:
        self.book = RecipeBook(normaliser, is_thorough=True)
        self.known, self.given = known, list(known)
        self.far_from_bits: set[Value] = set()  # The first round seeks no shifts for these.
        self.scale, self._exclusions = scale, exclusions
        self.connections = Connections(self.book, known)
        self.chance = Chance().next

    def charge(self, steps: float) -> None:
        self.book.algebra.meter.charge(_STEP_FUEL * steps)

    def pick(self, items: Sequence[T]) -> T:
        return items[int(self.chance() * len(items))]

    def is_worth_planning(self, value: Value) -> bool:
        """To plan a known word of many shifts field by field would take all the fuel, in vain."""
        scope = self.book.scope
        form = scope.bit_forms.get(value)
        if not form or len(form.terms) <= _FEW_SHIFTS or not form.mixed:
            return True
        return scope.bit_values.get(form) is not value or value not in self.known

    def planned(self, *roots: Value, kind: type[GreedyPlanner] = GreedyPlanner) -> Plan:
        """A greedy plan. The simplest roots come first, so that the others can use their parts."""
        planner = kind(self.book, self.scale, self._exclusions, {})
        for root in sorted(roots, key=_size):
            planner.build(root)
        self.charge(planner.work + len(planner.plan))
        return pruned(planner.plan, roots)

    def regrouped(self, plan: Plan, roots: Sequence[Value], keep_shared: bool = False) -> Plan:
        self.charge(2 * len(plan))
        frequency = self.scale.frequency if self.scale.model.frequency else None
        return regroup(self.book.algebra, plan, roots, frequency, keep_shared)

    def replanned(
        self,
        old: Plan,
        roots: Sequence[Value],
        targets: Collection[Value],
        *,
        noise: Noise | None = None,
        spare: Callable[[Value], bool] | None = None,
        first: Value | None = None,
        recipe: Step | None = None,
    ) -> Plan:
        """The plan with `targets` planned again, after `first`.

        If `recipe` is given, `first` follows it.
        What only the targets needed is no longer at hand, unless `spare` keeps it.
        """
        needed = set(roots)
        for value in reversed(old):
            if value not in targets and (value in needed or (spare and spare(value))):
                needed.add(value)
                needed.update(old[value][1])
        plan: Plan = {}
        waiting: dict[Value, None] = {}
        for value, step in old.items():
            if value in needed:
                if value in targets or not waiting.keys().isdisjoint(step[1]):
                    waiting[value] = None
                else:
                    plan[value] = step
        planner = GreedyPlanner(self.book, self.scale, self._exclusions, plan, noise)
        if first:
            planner.follow_recipe(first, recipe)
        for value in waiting:
            if value in targets:
                planner.build(value)
            else:
                plan.setdefault(value, old[value])
        self.charge(planner.work + len(old) // 2 + 4)
        return pruned(plan, roots)


def _size(value: Value) -> tuple[int, int]:
    return max([atom.depth for atom in value.terms], default=0), len(value.terms)
