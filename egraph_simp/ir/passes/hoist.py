"""Moves invariant terms to just before their loop, inner loops first."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from egraph_simp.cost.choose import Cost, cost_model
from egraph_simp.cost.model import CostModel
from egraph_simp.ir.flow import Flow, places
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.speculation import Policy, fits_a_register, guarded
from egraph_simp.ir.statements import Block, For, Let, Statement
from egraph_simp.ir.structure import (
    bound_in,
    is_transparent,
    regions,
    statements,
    transformed,
    uses,
    values,
    with_bodies,
    with_values,
)
from egraph_simp.ir.variables import Invariants, Names, Substitution
from egraph_simp.ir.weights import Static, weight
from egraph_simp.terms.definedness import requirement
from egraph_simp.terms.expr import Expr, make, postorder
from egraph_simp.terms.laziness import always_evaluated

MAX_LIVE = 16
"""This many values may be computed before one loop and held in registers throughout it."""
_MAX_LESSONS = 8  # This many earlier divisors are remembered not to be zero.


def hoist(
    body: Block,
    assume: Iterable[Expr] = (),
    *,
    fresh: Callable[[Expr], Expr] | None = None,
    can_speculate: Policy | None = None,
    max_live: int = MAX_LIVE,
    cost: Cost = None,
) -> Block:
    """Run `share` afterwards: hoisted terms may overlap, and lets may be left as mere aliases."""
    policy = can_speculate or fits_a_register
    names = Names(body)
    fresh = fresh or (lambda value: names.variable(value.type, "hoisted.v"))
    hoister = _Hoister(fresh, policy, max_live, cost_model(cost), Static(body))
    return hoister.block(body, Scope.of(assume), [])


@dataclass(frozen=True)
class _Hoister:
    fresh: Callable[[Expr], Expr]
    policy: Policy
    max_live: int
    model: CostModel
    static: Static

    def block(self, body: Block, scope: Scope, evaluated: list[Expr]) -> Block:
        """`evaluated` holds the risky terms that every run has already come through."""
        result: list[Statement] = []
        before = len(evaluated)
        for statement in body:
            evaluated += [v for v, when in uses(statement) if v.risky and when is None]
            inner = regions(statement)
            bodies = [self.block(r.body, scope.inside(statement, r), evaluated) for r in inner]
            new = with_bodies(statement, bodies)
            if any(region.repeats for region in inner):
                lessons = [
                    requirement(n) for n in always_evaluated(evaluated[-_MAX_LESSONS:]) if n.args
                ]
                result += self._out_of(new, scope.assuming(*dict.fromkeys(lessons)))
            else:
                result.append(new)
            scope = scope.after(statement)
        del evaluated[before:]
        return tuple(result)

    def _out_of(self, loop: Statement, scope: Scope) -> list[Statement]:
        varying = set(bound_in((loop,)))
        invariant, expand = Invariants(varying), Substitution()
        for statement in statements((loop,)):
            match statement:
                case Let(var=var, value=value, opaque=False) if expand(value) in invariant:
                    expand[var] = expand(value)
        # A counted loop evaluates its own terms once.
        inside = list(statements(loop.body if isinstance(loop, For) else (loop,)))
        roots = [expand(root) for root in _needed(inside)]
        chosen = self._choose(roots, invariant, _Certain(loop, scope, expand), scope)
        if not chosen:
            return [loop]
        lets = {term: Let(self.fresh(term), safe, temporary=True) for term, safe in chosen.items()}
        image: dict[Expr, Expr] = {}
        for node in postorder([value for statement in inside for value in values(statement)]):
            if (let := lets.get(expand(node))) is not None:
                image[node] = let.var
            else:
                image[node] = make(node.op, *[image[a] for a in node.args]) if node.args else node

        def use_lets(statement: Statement) -> list[Statement]:
            return [with_values(statement, [image.get(v, v) for v in values(statement)])]

        return [*lets.values(), *transformed((loop,), use_lets)]

    def _choose(
        self, roots: list[Expr], invariant: Invariants, certain: _Certain, scope: Scope
    ) -> dict[Expr, Expr]:
        """Returns the terms to hoist, each with a form of it that is safe before the loop.

        They start as the largest invariant terms. While there are too many, the one that saves
        least gives way to its operands, so that 128 tests of one base come down to the base.
        """
        order = {node: n for n, node in enumerate(postorder(roots))}
        users = Counter(roots) + Counter(arg for node in order for arg in node.args)
        chosen: dict[Expr, Expr] = {}
        least: list[tuple[float, int, Expr]] = []
        seen: set[Expr] = set()
        stack = list(roots)
        while stack or len(chosen) > self.max_live:
            if not stack:
                node = heapq.heappop(least)[2]
                del chosen[node]
                stack += node.args
            elif (node := stack.pop()) not in seen:
                seen.add(node)
                if node in invariant and self.static.deserves_a_name(node):
                    safe = guarded(node, scope, self.policy)
                    if safe is not node and node in certain:
                        safe = node
                    elif safe is not node and node.risky:
                        known = scope.assuming(*certain.requirements(invariant))
                        safe = guarded(node, known, self.policy)
                    if safe is not None:
                        chosen[node] = safe
                        saving = weight(node, self.model) * users[node]
                        heapq.heappush(least, (saving, -order[node], node))
                        continue
                stack += node.args
        return {node: chosen[node] for node in order if node in chosen}


def _needed(inside: list[Statement]) -> list[Expr]:
    """Returns the terms that the statements evaluate, but for those of lets that nothing uses."""
    roots: list[Expr] = []
    reached: set[Expr] = set()
    for statement in reversed(inside):
        if not is_transparent(statement) or statement.var in reached:
            roots += reversed(values(statement))
            reached.update(postorder(values(statement), reached))
    return roots[::-1]


class _Certain:
    """The terms that are evaluated whenever a loop is reached. Few loops are ever asked."""

    def __init__(self, loop: Statement, scope: Scope, expand: Substitution) -> None:
        self._loop, self._scope, self._expand = loop, scope, expand

    def __contains__(self, term: Expr) -> bool:
        return term in self._terms

    def requirements(self, invariant: Invariants) -> list[Expr]:
        """Returns what those terms need, as far as it can be said before the loop."""
        return [need for need in self._needs if need in invariant][:_MAX_LESSONS]

    @cached_property
    def _needs(self) -> list[Expr]:
        return [*dict.fromkeys(requirement(term) for term in self._terms if term.risky)]

    @cached_property
    def _terms(self) -> dict[Expr, None]:
        sites = places((self._loop,), self._scope)
        flow = Flow(sites)
        reached = [p.statement for site, p in sites.items() if flow.leads_to((0,), [site])]
        roots = [use.value for s in reached for use in uses(s) if use.when is None]
        return always_evaluated([self._expand(root) for root in roots])
