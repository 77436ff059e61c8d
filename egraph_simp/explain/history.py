"""Runs a simplification again, to see the e-graph that its report did not keep."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from egraph_simp.egraph.graph import Union
from egraph_simp.egraph.saturation import instantiate
from egraph_simp.engine.run import Settings, Stage
from egraph_simp.engine.solver import Solver
from egraph_simp.explain.closure import Link
from egraph_simp.explain.steps import Step
from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import Expr, substitute


@dataclass(frozen=True)
class History:
    """An e-graph. For deep terms it is that of the topmost window, and `restore` makes it whole."""

    links: Sequence[Link]
    stages: Sequence[Stage]  # the best terms so far, from the input to the result
    restore: Callable[[Sequence[Expr]], list[Expr]]


def replay(inputs: Sequence[Expr], settings: Settings, fuel: float) -> History | None:
    """None if no e-graph was built."""
    if fuel <= QUICK_FUEL:
        return None
    outcome = Solver(settings).solve(inputs, fuel)
    if (run := outcome.run) is None or (graph := run.graph) is None:
        return None
    restore = outcome.restore
    stages = list(run.stages)
    while len(stages) > 1 and tuple(restore(stages[-1].terms)) != tuple(outcome.results):
        stages.pop()  # a window's best need not be the best for the whole
    return History([_link(union) for union in graph.unions], stages, restore)


def _link(union: Union) -> Link:
    if (rule := union.rule) is None:
        return Link(union.a, union.b)
    bindings = union.bindings or {}
    (left,) = substitute([rule.lhs], bindings)
    guard = None if rule.guard is None else instantiate(rule.guard, bindings)
    conditions = () if guard is None else tuple(conjuncts(guard))
    step = Step(
        rule.name,
        left,
        union.b,
        conditions,
        is_rule=True,
        permissions=rule.permissions,
        trusted=rule.trusted,
    )
    return Link(left, union.b, step)
