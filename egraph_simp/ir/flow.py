"""Names the positions in a block, and finds which of them lead to which."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import networkx as nx

from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import Block, Call, For, If, Jump, Opaque, Statement
from egraph_simp.ir.structure import in_range, regions

Site: TypeAlias = tuple[int, ...]
"""A site is the path (statement, region, statement, ...) to a statement.

Sites sort as text does.
"""
_EXIT: Site = ()


class Place(NamedTuple):
    statement: Statement
    scope: Scope
    loop: Site  # This is the innermost repeating block around it, or else ().


def places(body: Block, scope: Scope) -> dict[Site, Place]:
    return dict(_places(body, scope, (), ()))


def _places(body: Block, scope: Scope, block: Site, loop: Site) -> Iterator[tuple[Site, Place]]:
    for i, statement in enumerate(body):
        yield (*block, i), Place(statement, scope, loop)
        for r, region in enumerate(regions(statement)):
            inner, known = (*block, i, r), scope.inside(statement, region)
            yield from _places(region.body, known, inner, inner if region.repeats else loop)
        scope = scope.after(statement)


def sees(user: Site, binding: Site) -> bool:
    """Returns whether a name that is bound at one site is in scope at another."""
    n = len(binding) - 1
    return user[:n] == binding[:n] and len(user) > n and user[n] >= binding[n]


def common_site(first: Site, last: Site) -> Site:
    """Returns the latest site whose bindings are in scope from `first` to `last`."""
    same = next(
        (n for n, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first)
    )
    return first[: same | 1]


class Flow:
    """Answers questions of post-dominance. The control-flow graph is built at the first one."""

    def __init__(self, sites: Mapping[Site, Place]) -> None:
        self._places = sites

    def leads_to(self, start: Site, ends: Sequence[Site]) -> bool:
        """Returns whether one of `ends` is reached by every run that gets to `start`."""
        if start in ends:
            return True
        entered, left = self._times
        return any(entered[end] <= entered[start] and left[start] <= left[end] for end in ends)

    @cached_property
    def _times(self) -> tuple[dict[Site, int], dict[Site, int]]:
        """Returns when a search of the post-dominator tree enters and leaves each site."""
        graph: nx.DiGraph[Site] = nx.DiGraph()
        graph.add_edges_from((to, site) for site in self._places for to in self._successors(site))
        parents = nx.immediate_dominators(graph, _EXIT)
        tree: nx.DiGraph[Site] = nx.DiGraph((p, site) for site, p in parents.items() if site)
        entered = {site: n for n, site in enumerate(nx.dfs_preorder_nodes(tree, _EXIT))}
        return entered, {site: n for n, site in enumerate(nx.dfs_postorder_nodes(tree, _EXIT))}

    def _successors(self, site: Site) -> list[Site]:
        """Leaves out back edges, since a later trip does not evaluate what this one would have."""
        statement, scope, _ = self._places[site]
        inner = [self._at((*site, r, 0)) for r in range(len(regions(statement)))]
        match statement:
            case If():
                return inner
            case For():
                runs = scope.proves(in_range(statement, statement.start))
                return inner if runs else [*inner, self._next(site)]
            case Jump(kind="break" | "continue"):
                return [self._leave(site)]
            case Jump():
                return [_EXIT]
            case Call():
                return [self._next(site), _EXIT]
        stuck = any(region.repeats for region in regions(statement))
        stuck |= isinstance(statement, Opaque) and statement.jumps
        return [*inner, self._next(site), *[_EXIT] * stuck]

    def _next(self, site: Site) -> Site:
        return self._at((*site[:-1], site[-1] + 1))

    def _at(self, site: Site) -> Site:
        """Returns the site itself, or at the end of a block the one after the block."""
        if site in self._places:
            return site
        return self._next(site[:-2]) if len(site) > 1 else _EXIT

    def _leave(self, jump: Site) -> Site:
        site = jump[:-2]
        while site and isinstance(self._places[site].statement, If):
            site = site[:-2]
        return self._next(site) if site and isinstance(self._places[site].statement, For) else _EXIT
