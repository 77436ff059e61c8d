"""Binds each common subexpression once, in the innermost block around all its uses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from egraph_simp.cost.choose import Cost, cost_model
from egraph_simp.cost.model import CostModel
from egraph_simp.ir.flow import Flow, Site, common_site, places, sees
from egraph_simp.ir.numbering import representatives
from egraph_simp.ir.scope import Scope, opening_facts
from egraph_simp.ir.speculation import Policy, can_run, fits_a_register, is_less_safe
from egraph_simp.ir.statements import Block, Let, Load, Statement, Store
from egraph_simp.ir.structure import is_transparent, regions, rewritten, uses, values, with_bodies
from egraph_simp.ir.variables import Names, definitions
from egraph_simp.ir.weights import Static, weight
from egraph_simp.terms.expr import Expr, make, postorder, variable
from egraph_simp.terms.laziness import eager_operands

_CROWDED = 32  # With this many values live, a single instruction is repeated, not kept.
_POPULAR = 4  # A value with this many uses is kept however many are live.


class _Occurrence(NamedTuple):
    site: Site
    certain: bool  # It is evaluated whenever the site is reached.
    let: Let | None = None  # If given, this is no use but a let that holds the value.


def share(
    body: Block,
    assume: Iterable[Expr] = (),
    *,
    fresh: Callable[[Expr], Expr] | None = None,
    can_speculate: Policy | None = None,
    semantic: bool = True,
    cost: Cost = None,
) -> Block:
    """Nothing leaves a loop, which is for `hoist` to weigh. Lets that nothing needs go.

    With `semantic`, terms with one normal form are one value; otherwise they must be spelt alike.
    """
    assume = tuple(assume)
    plan = _Plan(body, Scope.of(assume), can_speculate or fits_a_register, cost_model(cost))
    expand = definitions(body)
    # A let's own value comes last, so that it never stands in for a form that is really used.
    every = sorted((place.statement for place in plan.places.values()), key=is_transparent)
    # An index comes first, so that no other spelling hides its constant offset.
    terms = [expand(s.index) for s in every if isinstance(s, Load | Store)]
    terms += [expand(value) for statement in every for value in values(statement)]
    same = representatives(
        terms, opening_facts(body, assume).ranges.analysis() if semantic else None
    )

    def value_of(term: Expr) -> Expr:
        return same.get(expand(term), expand(term))

    plan.place(value_of)
    return _Binder(plan.bindings, value_of, fresh or Names(body)).block(body, ())


class _Plan:
    """Decides where each value is bound. Larger terms go first, and pass their uses down."""

    def __init__(self, body: Block, scope: Scope, policy: Policy, model: CostModel) -> None:
        self.places = places(body, scope)
        self.bindings: dict[Site, list[tuple[Expr, Let | None]]] = defaultdict(list)
        self._flow, self._static = Flow(self.places), Static(body)
        self._policy, self._model = policy, model
        # This counts the live values at each statement of each block.
        self._live: dict[Site, list[int]] = defaultdict(list)
        for site in self.places:
            self._live[site[:-1]].append(0)

    def place(self, value_of: Callable[[Expr], Expr]) -> None:
        used: dict[Expr, list[_Occurrence]] = defaultdict(list)
        held: dict[Expr, list[_Occurrence]] = defaultdict(list)
        for site, (statement, _, _) in self.places.items():
            if isinstance(statement, Let) and not statement.opaque:
                held[value_of(statement.value)].append(_Occurrence(site, True, statement))
            else:
                for value, when in uses(statement):
                    used[value_of(value)].append(_Occurrence(site, when is None))
        for node in reversed(postorder(list(used))):
            found = used.pop(node, [])
            if self._static.deserves_a_name(node) and (len(found) > 1 or node in held):
                found = self._bind_all(node, found, held.get(node, []))
            eager = len(eager_operands(node))
            for n, arg in enumerate(node.args):
                if arg.args:
                    used[arg] += (
                        found if n < eager else [_Occurrence(use.site, False) for use in found]
                    )

    def _bind_all(
        self, node: Expr, found: list[_Occurrence], lets: list[_Occurrence]
    ) -> list[_Occurrence]:
        """Binds the node where that pays, and gives the places where it is still computed."""
        computed: list[_Occurrence] = []

        def loop_of(use: _Occurrence) -> Site:
            return self.places[use.site].loop

        # Outer loops sort first, so that what they bind is there to be reused.
        every = sorted([*found, *lets], key=lambda use: (loop_of(use), use.site))
        groups = [list(group) for _, group in groupby(every, loop_of)][::-1]
        bound: dict[Site, Site] = {}  # This maps a block to the site in it where the node is bound.
        while groups:
            group = [use for use in groups.pop() if not _is_covered(use.site, bound)]
            real = [use for use in group if use.let is None]
            group = [use for use in group if use.let is None or self._is_wanted(use, found)]
            if not group:
                continue
            site = common_site(group[0].site, group[-1].site)
            if len(group) == len(real) and (len(real) == 1 or self._is_crowded(node, site, real)):
                computed += real
            elif self._may_run(node, site, group):
                bound[site[:-1]] = site
                computed.append(_Occurrence(site, True))
                self._bind(node, site, group[-1].site, lets)
            elif group[0].site == group[-1].site:
                computed += real[:2]  # A third use at one site would change nothing.
            else:
                groups += _split(group, site)[::-1]
        return computed

    def _is_wanted(self, holder: _Occurrence, found: list[_Occurrence]) -> bool:
        """A let stays if it can serve a use; a temporary, only if it keeps work out of a loop."""
        loops = {self.places[use.site].loop for use in found if sees(use.site, holder.site)}
        if holder.let is not None and holder.let.temporary:
            loops.discard(self.places[holder.site].loop)
        return bool(loops)

    def _may_run(self, node: Expr, site: Site, group: list[_Occurrence]) -> bool:
        certain = [use.site for use in group if use.certain]
        if site in certain or (certain and self._flow.leads_to(site, certain)):
            return True
        here, guarded = self.places[site].scope, [self.places[use.site].scope for use in group]
        if not can_run(node, here, self._policy):
            return False
        return not all(is_less_safe(node, here, node, there) for there in guarded)

    def _span(self, site: Site, last: Site) -> slice:
        return slice(site[-1], last[len(site) - 1] + 1)

    def _is_crowded(self, node: Expr, site: Site, group: list[_Occurrence]) -> bool:
        if len(group) >= _POPULAR or weight(node, self._model) > 1:
            return False
        return max(self._live[site[:-1]][self._span(site, group[-1].site)][1:] or [0]) >= _CROWDED

    def _bind(self, node: Expr, site: Site, last: Site, lets: list[_Occurrence]) -> None:
        sources = [use.let for use in lets if use.let and sees(use.site, site)]
        source = min(sources, key=lambda let: let.temporary, default=None)
        self.bindings[site].append((node, source))
        lets[:] = [use for use in lets if use.let is not source]  # A name is bound only once.
        live, span = self._live[site[:-1]], self._span(site, last)
        live[span] = [count + 1 for count in live[span]]


def _is_covered(site: Site, bound: dict[Site, Site]) -> bool:
    return any(site[:n] in bound and sees(site, bound[site[:n]]) for n in range(0, len(site), 2))


def _split(group: list[_Occurrence], site: Site) -> list[list[_Occurrence]]:
    """Sets apart the uses under the first statement, or if that is all, those in each block."""
    first = [use for use in group if use.site[: len(site)] == site]
    if len(first) < len(group):
        return [first, group[len(first) :]]
    return [list(part) for _, part in groupby(group, lambda use: use.site[: len(site) + 1])]


class _Binder:
    """Writes the planned lets, and uses each wherever it is in scope."""

    def __init__(
        self,
        bindings: dict[Site, list[tuple[Expr, Let | None]]],
        value_of: Callable[[Expr], Expr],
        fresh: Callable[[Expr], Expr],
    ) -> None:
        self._bindings, self._value_of, self._fresh = bindings, value_of, fresh
        self._names: dict[Expr, Expr] = {}

    def block(self, body: Block, block: Site) -> Block:
        result: list[Statement] = []
        outer = len(self._names)
        for i, statement in enumerate(body):
            for node, source in reversed(self._bindings.get((*block, i), [])):
                if node not in self._names:
                    result.append(let := self._let(node, source, statement))
                    self._names[node] = let.var
            if not is_transparent(statement):
                new = rewritten(statement, lambda term: self._spelt(self._value_of(term)))
                inner = [self.block(r.body, (*block, i, n)) for n, r in enumerate(regions(new))]
                result.append(with_bodies(new, inner))
        while len(self._names) > outer:
            self._names.popitem()
        return tuple(result)

    def _let(self, node: Expr, source: Let | None, here: Statement) -> Let:
        value = self._spelt(node)
        if source is None or source.temporary:
            return Let(self._fresh(node), value, temporary=True)
        if source is here:
            return replace(source, value=value)
        # What the let promised of its value held only where it stood.
        return replace(source, var=variable(source.var.value, node.type), value=value, type=None)

    def _spelt(self, term: Expr) -> Expr:
        names = self._names
        image: dict[Expr, Expr] = {}
        for node in postorder([term], names):
            args: list[Expr] = [names[a] if a in names else image[a] for a in node.args]
            image[node] = make(node.op, *args) if args else node
        return names[term] if term in names else image[term]
