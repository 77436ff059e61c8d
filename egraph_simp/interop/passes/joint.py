"""Simplifies all the indices of a peer's kernel together, and keeps the result if it is cheaper."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from egraph_simp.cost.model import CostModel
from egraph_simp.interop.objects.origins import Origin, range_facts
from egraph_simp.normal.hazards import Hazards
from egraph_simp.normal.ranges import Ranges
from egraph_simp.rules.sets import RuleSet
from egraph_simp.simplifier import Simplifier
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, make, postorder, variables_of

_ROUNDING = 4  # A peer adds about this many operations to round a quotient down.


@dataclass(frozen=True)
class PeerKernel:
    read: Callable[[Sequence[Any]], list[Expr]]
    write: Callable[..., list[Any]]  # It takes terms, facts, and the nodes that they are `like`.
    runs: Callable[[Any], float]  # This says how often the peer's variable changes.
    may_assume: Callable[[Expr], bool] = lambda fact: True


class _NestCosts(CostModel):
    def __init__(self, terms: Sequence[Expr], kernel: PeerKernel) -> None:
        origins = ((var.value, var.origin) for var in variables_of(terms))
        self.frequency = {n: kernel.runs(o.node) for n, o in origins if isinstance(o, Origin)}


def cheaper_nodes(
    nodes: Sequence[Any], kernel: PeerKernel, fuel: float, rules: RuleSet | None
) -> list[Any] | None:
    """Returns nodes of equal value and type, or None unless some cost less together.

    Nodes that are read together are written in the widest of their types, so each width goes alone.
    """
    groups: dict[int, list[int]] = defaultdict(list)
    for place, node in enumerate(nodes):
        groups[_width(kernel.read([node]))].append(place)
    results: dict[int, Any] = {}
    for places in groups.values():
        if cheaper := _cheaper_group([nodes[place] for place in places], kernel, fuel, rules):
            results.update(zip(places, cheaper, strict=True))
    return [results.get(place, node) for place, node in enumerate(nodes)] if results else None


def _cheaper_group(
    nodes: Sequence[Any], kernel: PeerKernel, fuel: float, rules: RuleSet | None
) -> list[Any] | None:
    terms = kernel.read(nodes)
    facts = [fact for fact in range_facts(terms) if kernel.may_assume(fact)]
    simplifier = Simplifier(assume=facts, rules=rules, cost=_NestCosts(terms, kernel))
    results = simplifier.simplify(terms, fuel=fuel)
    # A variable of another index may belong to a loop that is not around this one.
    results = [
        new if set(variables_of([new])) <= set(variables_of([old])) else old
        for old, new in zip(terms, results, strict=True)
    ]
    written = kernel.write(_truncating(results, Ranges(facts)), facts, like=list(nodes))
    # The peer's own nodes are priced, as writing may have added operations or widened them.
    again = kernel.read(written)
    is_wider = _width(again) > _width(terms)
    return None if is_wider or peer_cost(again, kernel) >= peer_cost(terms, kernel) else written


def peer_cost(terms: Sequence[Expr], kernel: PeerKernel) -> float:
    """Returns the portable cost, weighted by loops, with the rounding that the peer would add."""
    model = _NestCosts(terms, kernel)
    cost: float = Simplifier(cost=model).report(terms, fuel=0).cost_before
    for node in _rounded(terms):
        cost += _ROUNDING * max(
            [model.frequency.get(v.value, 1) for v in variables_of([node])] or [1]
        )
    return cost


def _rounded(terms: Sequence[Expr]) -> list[Expr]:
    """Returns the floor divisions in which plain intervals cannot rule a negative operand out."""
    bounds = Hazards().bounds
    divisions = (n for n in postorder(terms) if n.op in ops.TRUNCATED and not _is_shift(n))
    return [node for node in divisions if min(bounds(arg)[0] for arg in node.args) < 0]


def _is_shift(division: Expr) -> bool:
    divisor = division.args[1]
    return divisor.op is ops.CONST and divisor.value > 0 and divisor.value.bit_count() == 1


def _truncating(terms: Sequence[Expr], ranges: Ranges) -> list[Expr]:
    """Spares the peer from rounding where only we can tell that nothing is negative."""
    natural = {node for node in _rounded(terms) if ranges.natural(*node.args)}
    image: dict[Expr, Expr] = {}
    for node in postorder(terms):
        op = ops.TRUNCATED[node.op] if node in natural else node.op
        image[node] = make(op, *(image[arg] for arg in node.args)) if node.args else node
    return [image[term] for term in terms]


def _width(terms: Sequence[Expr]) -> int:
    origins = (var.origin for var in variables_of(terms))
    return max((o.widths[0].bits for o in origins if isinstance(o, Origin) and o.widths), default=0)
