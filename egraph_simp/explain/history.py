"""Runs a simplification again, to see the e-graph that its report did not keep."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from egraph_simp.egraph.graph import Union
from egraph_simp.egraph.saturation import instantiate
from egraph_simp.engine.settings import Settings
from egraph_simp.engine.solver import Solver
from egraph_simp.explain.closure import Link
from egraph_simp.explain.steps import Step
from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import Expr, substitute


@dataclass(frozen=True)
class History:
    """What a run's e-graphs held. For deep terms that is the topmost window alone.

    `links` hold everywhere, and each list in `root_links` holds where that root is defined.
    """

    inputs: Sequence[Expr]
    results: Sequence[Expr]
    links: Sequence[Link]
    root_links: Sequence[Sequence[Link]]
    restore: Callable[[Sequence[Expr]], list[Expr]]  # It turns a window's terms into whole ones.


def replay(inputs: Sequence[Expr], settings: Settings, fuel: float) -> History | None:
    """Returns None if no e-graph was built."""
    if fuel <= QUICK_FUEL:
        return None
    outcome = Solver(settings).solve(inputs, fuel)
    if (run := outcome.run) is None or not outcome.history:
        return None
    # A window's best result need not be the best for the whole.
    kept = [terms for terms in run.results if outcome.restore(terms) == list(outcome.results)]
    roots = run.given.roots
    links = [Link(*pair) for pair in run.respelt]
    root_links = [[Link(*pair)] for pair in zip(roots, run.draft, strict=True)]
    for rounds in outcome.history:
        graph = rounds.graph
        links += [Link(*pair) for pair in graph.equal_terms()]
        links += map(_link, graph.unions)
        for own, stand_ins in zip(root_links, rounds.stand_ins, strict=True):
            for value in filter(graph.has, stand_ins):
                own.append(Link(stand_ins[value], graph.term(graph.number(value))))
    return History(roots, kept[-1] if kept else roots, links, root_links, outcome.restore)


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
