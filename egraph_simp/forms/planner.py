"""Local search over plans: build a part again given the rest, and keep it if no dearer."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

from egraph_simp.forms.builder import Builder
from egraph_simp.forms.menu import UNSAFE, Menu
from egraph_simp.forms.plan import Plan, ValueScale, is_linear, pruned, to_terms
from egraph_simp.forms.regroup import joints, regroup
from egraph_simp.fuel import Meter
from egraph_simp.normal.values import Value
from egraph_simp.terms.expr import Expr

T = TypeVar("T")
_MAX_STARTS = 3


class Planner:
    """`offenders`, if given, finds the nodes that make terms for the roots unsafe."""

    def __init__(
        self,
        menu: Menu,
        scale: ValueScale,
        roots: Sequence[Value],
        meter: Meter,
        offenders: Callable[[Sequence[Expr]], Sequence[Expr]] | None = None,
    ) -> None:
        self.menu, self.scale, self.roots, self.meter = menu, scale, roots, meter
        self._offenders = offenders
        self._frequency = scale.frequency if scale.model.frequency else None
        self._random = random.Random(0).random  # the one method that is stable across versions
        self.plan: Plan = {}
        self.cost = float("inf")

    def weigh(self, plan: Plan) -> float:
        cost = self.scale.total(plan, self.roots)
        if self._offenders is None or cost > self.cost:  # a dearer plan loses anyway
            return cost
        offenders = self._offenders(to_terms(plan, self.roots))
        self.menu.ban(offenders)
        return cost + UNSAFE * len(offenders)

    def consider(self, plan: Plan) -> None:
        if (cost := self.weigh(plan)) <= self.cost:
            self.plan, self.cost = plan, cost

    def start(self) -> None:
        """Plans the roots greedily, and again for as long as that shows more to be unsafe."""
        for _ in range(_MAX_STARTS):
            bans = len(self.menu.too_wide), len(self.menu.negative)
            self.consider(self.complete({}))
            if bans == (len(self.menu.too_wide), len(self.menu.negative)):
                break

    def complete(self, plan: Plan, noise: Callable[[], float] | None = None) -> Plan:
        """The plan, with whatever the roots still need."""
        builder = Builder(self.menu, self.scale, plan, noise)
        for root in sorted(self.roots, key=_size):
            builder.build(root)
        self.meter.charge(builder.work + len(plan))
        return pruned(plan, self.roots)

    def regrouped(self, plan: Plan, keep_shared: bool = True) -> Plan:
        self.meter.charge(2 * len(plan))
        return regroup(self.menu.algebra, plan, self.roots, self._frequency, keep_shared)

    def rebuilt(
        self,
        targets: Collection[Value],
        noise: Callable[[], float] | None = None,
        spare: Callable[[Value], bool] | None = None,
        first: Value | None = None,
    ) -> Plan:
        """The plan with `targets` built again, after `first`.

        What only they needed goes too, unless `spare` keeps it.
        """
        old, needed = self.plan, set(self.roots)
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
        builder = Builder(self.menu, self.scale, plan, noise)
        if first:
            builder.follow_recipe(first)
        for value in waiting:
            if value in targets:
                builder.build(value)
            else:
                plan.setdefault(value, old[value])
        self.meter.charge(builder.work + len(old) // 2 + 4)
        return pruned(plan, self.roots)

    def sweep(self) -> Iterator[None]:
        """Rebuilds each part once, without noise."""
        for value in reversed(joints(self.plan, self.roots)):
            step = self.plan.get(value)
            if step and (is_linear(step) or not value.atom or len(self.menu.recipes[value]) > 1):
                self.consider(self.rebuilt((value,)))
                yield
        self.consider(self.regrouped(self.plan, keep_shared=False))
        yield

    def _pick(self, items: Sequence[T]) -> T:
        return items[int(self._random() * len(items))]

    def shake(self) -> None:
        """One random move."""
        plan, chance = self.plan, self._random
        parts = joints(plan, self.roots)
        if not parts:
            return
        unit = self.scale.unit_weights()[0]
        spread = unit * self._pick((1, 2, 3, 6))
        kept = self._pick((0, 0.5, 1))
        roll, focus, first = chance(), self._pick(parts), None
        targets = {focus}
        if roll < 0.3:  # do without a value
            targets = self._users(focus, parts) | targets
        elif roll < 0.6:  # put a new value to use
            atom = self._pick(list(focus.terms))
            first = self._pick(self.menu.carriers.get(atom) or [focus])
            if first in plan:
                first = None
            targets = {v for v in parts if atom in v.terms}
        candidate = self.rebuilt(
            targets,
            lambda: (chance() - 0.5) * spread,
            lambda v: not is_linear(plan[v]) and chance() < kept,
            first,
        )
        cost = self.weigh(candidate)
        if self.cost - unit <= cost <= self.cost + 2 * unit and candidate.keys() != plan.keys():
            self.consider(self.regrouped(candidate, chance() < 0.5))
        if cost <= self.cost and (self.plan is plan or cost < self.cost):
            self.plan, self.cost = candidate, cost

    def _users(self, value: Value, parts: Sequence[Value]) -> set[Value]:
        """The joints that use the value, directly or through partial sums."""
        reached, users, stops = {value}, set[Value](), set(parts)
        for other, step in self.plan.items():
            if not reached.isdisjoint(step[1]):
                (users if other in stops else reached).add(other)
        return users


def _size(value: Value) -> tuple[int, int]:
    return max([atom.depth for atom in value.terms], default=0), len(value.terms)
