"""Generators propose other ways to compute values. They only add forms, and never choose one.

A generator is given the plan that the extractor chose last, and the values of its roots. It yields
forms. A form is a plan for any values, whose operands are leaves, earlier steps or known values.
Every step must be exact wherever the assumptions hold, with division total.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Final

from egraph_simp.forms import shifts
from egraph_simp.forms.bit_plans import BitPlanner
from egraph_simp.forms.hoisting import HoistingPlanner
from egraph_simp.forms.plan import Plan, Step, is_linear
from egraph_simp.forms.regroup import materialised_values
from egraph_simp.forms.workshop import Workshop
from egraph_simp.normal.values import DIV, Value
from egraph_simp.terms import ops

Generator = Callable[[Workshop, Plan, Sequence[Value]], Iterator[Plan]]

_OTHER_RECIPES: Final = 3  # This many are tried for each value.
_VARIATIONS: Final = 8  # This many are made in one round.
# Thresholds for a random number below 1.
_DO_WITHOUT: Final = 0.3
_PUT_TO_USE: Final = 0.6
_REGROUP: Final = 0.3


def greedy_plan(shop: Workshop, _: Plan, roots: Sequence[Value]) -> Iterator[Plan]:
    """Plans all the roots from nothing, and looks for what the sums of that plan have in common."""
    roots = list(filter(shop.is_worth_planning, roots))
    yield (plan := shop.planned(*roots))
    yield (regrouped := shop.regrouped(plan, roots))
    yield from connections(shop, plan | regrouped, roots)


def hoisting_plan(shop: Workshop, _: Plan, roots: Sequence[Value]) -> Iterator[Plan]:
    """Plans all the roots with their loop-invariant parts apart, if the cost model has loops."""
    if shop.scale.model.frequency:
        yield shop.planned(*roots, kind=HoistingPlanner)


def shifts_and_masks(shop: Workshop, plan: Plan, roots: Sequence[Value]) -> Iterator[Plan]:
    """Computes what is made of bits by the fewest bit operations, if the input has any."""
    book = shop.book
    if not book.algebra.has_bits:
        return
    # The greedy plan does better without these, which tempt it away from sharing.
    quotients = [atom for atom in book.definitions if atom.kind is DIV]
    for atom in quotients:
        if (shifts.of_constant, atom) not in book.studied:
            book.studied.add((shifts.of_constant, atom))
            for recipe in shifts.of_constant(book.scope, atom, quotients):
                book.offer(*recipe)
    wanted = dict.fromkeys([*roots, *materialised_values(plan, roots)])
    for value in () if plan else shop.given:
        for op, args in book.recipes.get(value, [])[:1]:
            wanted.update(dict.fromkeys((value,) if op in ops.BIT_OPERATORS else args))
    fresh = [value for value in wanted if (BitPlanner, value) not in book.studied]
    fresh = [value for value in fresh if plan or value not in shop.far_from_bits]
    book.studied.update([(BitPlanner, value) for value in fresh])
    planner = BitPlanner(book, set(shop.known))
    yield from planner.plans(fresh, set(roots))
    shop.charge(planner.work / 2)


def shared_sums(shop: Workshop, plan: Plan, roots: Sequence[Value]) -> Iterator[Plan]:
    """Adds up all the sums afresh, so that they share their common parts."""
    yield shop.regrouped(plan, roots)


def connections(shop: Workshop, plan: Plan, _: Sequence[Value]) -> Iterator[Plan]:
    """Computes each value of the plan by one operation on values that are known already."""
    steps = shop.connections.steps(plan)
    shop.charge(len(plan) / 2)
    return iter([{value: step} for value, step in steps])


def alternatives(shop: Workshop, plan: Plan, roots: Sequence[Value]) -> Iterator[Plan]:
    """Plans each value again, given the rest of the plan."""
    for value in reversed(materialised_values(plan, roots)):
        if is_linear(plan[value]) or not value.atom or len(shop.book.recipes.get(value, ())) != 1:
            yield shop.replanned(plan, roots, (value,))


def other_recipes(shop: Workshop, plan: Plan, roots: Sequence[Value]) -> Iterator[Plan]:
    """Plans each value by the simplest of its other recipes, whatever they seem to cost."""
    for value in reversed(materialised_values(plan, roots)):
        others = [step for step in shop.book.recipes.get(value, ()) if step != plan[value]]
        for step in sorted(others, key=_complexity)[:_OTHER_RECIPES]:
            yield shop.replanned(plan, roots, (value,), first=value, recipe=step)


def _complexity(step: Step) -> int:
    return sum([1 + atom.depth for operand in step[1] for atom in operand.terms])


def variations(shop: Workshop, plan: Plan, roots: Sequence[Value]) -> Iterator[Plan]:
    """Plans random parts again with noisy estimates, which finds forms that a greedy eye misses."""
    parts = materialised_values(plan, roots)
    for _ in range(_VARIATIONS if parts else 0):
        yield (form := _variation(shop, plan, roots, parts))
        if form.keys() != plan.keys() and shop.chance() < _REGROUP:
            yield shop.regrouped(form, roots, keep_shared=shop.chance() < 0.5)


def _variation(shop: Workshop, plan: Plan, roots: Sequence[Value], parts: Sequence[Value]) -> Plan:
    chance = shop.chance
    spread = shop.scale.unit_weights()[0] * shop.pick((1, 2, 3, 6))
    kept, roll, focus = shop.pick((0, 0.5, 1)), chance(), shop.pick(parts)
    targets, first = {focus}, None
    if roll < _DO_WITHOUT:  # All its users are planned again, and may do without it.
        targets |= _users(plan, focus, parts)
    elif roll < _PUT_TO_USE:  # A new value comes first, and all sums with its atom may use it.
        atom = shop.pick(list(focus.terms))
        carrier = shop.pick(shop.book.carriers.get(atom) or [focus])
        first = None if carrier in plan else carrier
        targets = {value for value in parts if atom in value.terms}
    return shop.replanned(
        plan,
        roots,
        targets,
        noise=lambda: (chance() - 0.5) * spread,
        spare=lambda value: not is_linear(plan[value]) and chance() < kept,
        first=first,
    )


def _users(plan: Plan, value: Value, parts: Sequence[Value]) -> set[Value]:
    """The materialised values that use the value, directly or through partial sums."""
    reached, users, stops = {value}, set[Value](), set(parts)
    for other, step in plan.items():
        if not reached.isdisjoint(step[1]):
            (users if other in stops else reached).add(other)
    return users
