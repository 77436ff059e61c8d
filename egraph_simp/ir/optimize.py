"""Runs the passes in order: they find known values, then choose terms, and then place them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from egraph_simp import fuel as fuels
from egraph_simp.cost.choose import Cost, cost_model
from egraph_simp.errors import Error
from egraph_simp.ir.passes.dead import remove_dead
from egraph_simp.ir.passes.for_loops import with_counters
from egraph_simp.ir.passes.hoist import MAX_LIVE, hoist
from egraph_simp.ir.passes.invariant_loads import hoist_loads
from egraph_simp.ir.passes.memory import forward_loads, name_loads
from egraph_simp.ir.passes.offsets import expose_offsets
from egraph_simp.ir.passes.reassociate import group_by_depth
from egraph_simp.ir.passes.reciprocal import use_reciprocals
from egraph_simp.ir.passes.share import share
from egraph_simp.ir.passes.simplify import SimplifyOptions, simplify_all
from egraph_simp.ir.passes.uniform import collapse_uniform_arrays
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import Block, Kernel, Load, check_kernel
from egraph_simp.ir.structure import statements
from egraph_simp.ir.threads import launch_facts
from egraph_simp.ir.variables import Names
from egraph_simp.ir.weights import kernel_cost
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.floats import permissions

if TYPE_CHECKING:
    from egraph_simp.rules.sets import RuleSet

_MAX_ROUNDS = 3


def optimize(
    kernel: Kernel,
    *,
    fuel: float = fuels.DEFAULT_FUEL,
    rules: RuleSet | None = None,
    without: Iterable[str] = (),
    cost: Cost = None,
    allow: Iterable[str] = (),
    max_live: int = MAX_LIVE,
) -> Kernel:
    """Returns a kernel that leaves the same values in its buffers, wherever this one is defined.

    `max_live` bounds how many values are hoisted out of one loop. The other arguments are those of
    `simplify`, and each stretch of statements with the same facts gets `fuel`.
    """
    check_kernel(kernel)
    without = tuple(without) if isinstance(without, Iterator) else without  # It is read many times.
    allow, model = permissions(allow), cost_model(cost)
    if isinstance(max_live, bool) or not isinstance(max_live, int) or max_live < 0:
        raise Error(f"max_live must be an integer from 0 up, not {max_live!r}")
    if not fuels.checked(fuel):
        return kernel
    facts, options = launch_facts(kernel), SimplifyOptions(fuel, rules, without, allow, model)

    def placed(body: Block) -> Block:
        body = _fewer_loads(body, facts, max_live)
        if (collapsed := collapse_uniform_arrays(body)) is not body:
            body = _fewer_loads(collapsed, facts, max_live)
        if "reciprocal" in allow:
            body = use_reciprocals(body)
        if "reassociate" in allow:
            body = group_by_depth(body)
        body = hoist(remove_dead(body, lets=False), facts, max_live=max_live, cost=model)
        return remove_dead(
            share(body, facts, fresh=Names(body, kernel.parameter_names), cost=model)
        )

    def cost_of(body: Block) -> float:
        return kernel_cost(body, model)

    body = _fewer_loads(name_loads(kernel.body), facts, max_live)
    body = with_counters(body, facts, options, kernel.parameter_names) or body
    for _ in range(_MAX_ROUNDS):
        simplified = simplify_all(body, Scope.of(facts), options)
        # A guard or a loop that has gone may show what a load gives, and that may decide more.
        body = forward_loads(simplified, facts)
        if _count_loads(body) == _count_loads(simplified):
            break
    best = placed(expose_offsets(body, facts))
    if cost_of(best) > cost_of(kernel.body):
        # Each run of statements was simplified by itself, which can lose what the author shared.
        best = min(best, placed(kernel.body), kernel.body, key=cost_of)
    return replace(kernel, body=best, allow=kernel.allow | allow)


def _count_loads(body: Block) -> int:
    return sum(isinstance(statement, Load) for statement in statements(body))


def _fewer_loads(body: Block, facts: Sequence[Expr], max_live: int) -> Block:
    return hoist_loads(forward_loads(body, facts), facts, max_live=max_live)
