"""Removes what no store, call, barrier or return depends on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

import networkx as nx

from egraph_simp.ir.flow import Site, places
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import (
    Allocate,
    Assume,
    Barrier,
    Block,
    Buffer,
    Call,
    If,
    Jump,
    Load,
    Loop,
    Opaque,
    Statement,
    Store,
)
from egraph_simp.ir.structure import (
    defines,
    is_transparent,
    regions,
    stated,
    touched,
    values,
    with_bodies,
)
from egraph_simp.terms import ops
from egraph_simp.terms.expr import make, variables_of

_Node: TypeAlias = Site | Buffer | str  # a statement, a buffer's contents, a variable's name
_RESULT: Site = ()


def remove_dead(body: Block, *, lets: bool = True) -> Block:
    """Without `lets`, an unused let stays if its operands do, to lend `share` its name."""
    needs: nx.DiGraph[_Node] = nx.DiGraph()
    needs.add_node(_RESULT)
    sites = places(body, Scope())
    for site, place in sites.items():
        needs.add_edges_from(_edges(site, place.statement, place.loop))
    live = nx.descendants(needs, _RESULT)
    for site, place in sites.items():
        # These keep nothing alive, and stay while what they speak of does.
        if isinstance(statement := place.statement, Assume) or (
            is_transparent(statement) and not lets
        ):
            names = [var.value for var in variables_of([*values(statement), *stated(statement)])]
            if all(n in live or n not in needs or not needs.out_degree(n) for n in names):
                live |= {site, *(var.value for var in defines(statement))}
    return _kept(body, (), live)


def _edges(site: Site, statement: Statement, loop: Site) -> Iterator[tuple[_Node, _Node]]:
    """Pairs of which the first needs the second."""
    yield site, site[:-2]
    if not isinstance(statement, Assume):
        yield from ((site, v.value) for v in variables_of([*values(statement), *stated(statement)]))
    yield from ((var.value, site) for var in defines(statement))
    yield from ((site, buffer) for buffer in touched(statement))
    match statement:
        case Load(buffer=buffer):
            yield site, buffer
        case Allocate(buffer=buffer) | Store(buffer=buffer) if buffer.space == "local":
            yield buffer, site
        case Jump(kind="break" | "continue") if loop:
            yield loop[:-1], site
        case Allocate() | Store() | Call() | Barrier() | Opaque() | Loop() | Jump():
            yield _RESULT, site


def _kept(body: Block, block: Site, live: set[_Node]) -> Block:
    result: list[Statement] = []
    for i, statement in enumerate(body):
        if (*block, i) in live:
            inner = [_kept(r.body, (*block, i, n), live) for n, r in enumerate(regions(statement))]
            result.append(_tidied(with_bodies(statement, inner)))
    return tuple(result)


def _tidied(statement: Statement) -> Statement:
    match statement:
        case If(condition=test, then=(), otherwise=otherwise):
            opposite = test.args[0] if test.op is ops.NOT else make(ops.NOT, test)
            return If(opposite, otherwise, origin=statement.origin)
    return statement
