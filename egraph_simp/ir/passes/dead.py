"""Removes the statements on which no store, call, barrier, jump or opaque effect depends."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from egraph_simp.ir.effects import touched
from egraph_simp.ir.flow import Site
from egraph_simp.ir.statements import (
    Allocate,
    Assume,
    Barrier,
    Block,
    Call,
    If,
    Jump,
    Load,
    Loop,
    Opaque,
    Provenance,
    Statement,
    Store,
)
from egraph_simp.ir.structure import defines, is_transparent, regions, stated, values, with_bodies
from egraph_simp.terms import ops
from egraph_simp.terms.expr import make, variables_of

_RESULT: Site = ()


def remove_dead(body: Block, *, lets: bool = True) -> Block:
    """Without `lets`, an unused let stays if its operands do, so that `share` can use its name."""
    sites = list(_sites(body, (), ()))
    # A key is a statement's site, a variable's name, a buffer, or a location of a front end.
    needs: dict[Hashable, list[Hashable]] = defaultdict(list)
    for site, statement, loop in sites:
        for user, needed in _dependences(site, statement, loop):
            needs[user].append(needed)
    live: set[Hashable] = set()
    pending: list[Hashable] = [_RESULT]
    while pending:
        if (key := pending.pop()) not in live:
            live.add(key)
            pending += needs.get(key, ())
    # A fact is never printed into opaque text, so it may outlive the variables of that text.
    of_text = {var.value for _, s, _ in sites if isinstance(s, Opaque) for var in s.defines}
    for site, statement, _ in sites:
        # These keep nothing alive, and stay as long as their variables do.
        if isinstance(statement, Assume) or (is_transparent(statement) and not lets):
            names = {var.value for var in variables_of([*values(statement), *stated(statement)])}
            dead = {name for name in names if name in needs and name not in live}
            if not dead or (dead < names and dead <= of_text and isinstance(statement, Assume)):
                live |= {site, *(var.value for var in defines(statement))}
    return _kept(body, (), live)


def _sites(body: Block, block: Site, loop: Site) -> Iterator[tuple[Site, Statement, Site]]:
    """Yields each statement with its site, and that of the innermost loop around it."""
    for i, statement in enumerate(body):
        yield (site := (*block, i)), statement, loop
        for n, region in enumerate(regions(statement)):
            yield from _sites(region.body, (*site, n), site if region.repeats else loop)


def _dependences(
    site: Site, statement: Statement, loop: Site
) -> Iterator[tuple[Hashable, Hashable]]:
    """Yields pairs of which the first needs the second."""
    yield site, site[:-2]
    yield from ((site, var.value) for var in variables_of(values(statement)))
    yield from ((var.value, site) for var in defines(statement))
    yield from ((site, buffer) for buffer in touched(statement))
    match statement:
        case Load(buffer=buffer):
            yield site, buffer
        case Allocate(buffer=buffer) | Store(buffer=buffer) if buffer.space == "local":
            yield buffer, site
        case Jump(kind="break" | "continue") if loop:
            yield loop, site
        case Opaque(origin=Provenance() as origin):
            yield from ((site, location) for location in origin.reads())
            effects = origin.effects()
            yield from (
                (location, site) for location in ([_RESULT] if effects is None else effects)
            )
        case Allocate() | Store() | Call() | Barrier() | Opaque() | Loop() | Jump():
            yield _RESULT, site


def _kept(body: Block, block: Site, live: set[Hashable]) -> Block:
    result: list[Statement] = []
    for i, statement in enumerate(body):
        if (*block, i) in live:
            inner = [_kept(r.body, (*block, i, n), live) for n, r in enumerate(regions(statement))]
            result.append(_without_empty_arm(with_bodies(statement, inner)))
    return tuple(result)


def _without_empty_arm(statement: Statement) -> Statement:
    match statement:
        case If(condition=test, then=(), otherwise=otherwise):
            opposite = test.args[0] if test.op is ops.NOT else make(ops.NOT, test)
            return If(opposite, otherwise, origin=statement.origin)
    return statement
