"""Simplifies every term under the facts of its own scope, and removes what they decide."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from egraph_simp.cost.choose import Cost, cost_model
from egraph_simp.errors import Contradiction
from egraph_simp.fuel import DEFAULT_FUEL
from egraph_simp.ir.groups import Groups
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import (
    Assume,
    Block,
    For,
    If,
    Jump,
    Let,
    Load,
    Loop,
    Opaque,
    Statement,
)
from egraph_simp.ir.strides import without_strides
from egraph_simp.ir.structure import (
    always_jumps,
    in_range,
    regions,
    uses,
    with_bodies,
    with_values,
    zero_of,
)
from egraph_simp.ir.weights import by_frequency
from egraph_simp.terms import ops
from egraph_simp.terms.expr import FALSE, TRUE, Expr, make

_MAX_RUN = 24  # statements that are simplified jointly, with `fuel` between them


def simplify_body(
    body: Block,
    assume: Iterable[Expr] = (),
    *,
    fuel: float = DEFAULT_FUEL,
    cost: Cost = None,
    **settings: Any,
) -> Block:
    """`settings` are the `Simplifier`'s. Lets are expanded into their uses and left as they are,
    for `share` to reuse or drop: simplifying a let would make its value look free to its users.
    """
    model = by_frequency(cost_model(cost), body)
    terms = Groups(model, fuel=fuel, **settings)
    return _block(body, Scope.of(assume), terms)


def _block(body: Block, scope: Scope, terms: Groups) -> Block:
    result: list[Statement] = []
    for run, known in _runs(body, scope):
        try:
            simplified = _simplified(run, known, terms)
        except Contradiction:
            break  # no run gets here
        for old, new in zip(run, simplified, strict=True):
            result += _with_blocks(old, new, known, terms)
            if always_jumps(tuple(result[-1:])):
                return tuple(result)
    return tuple(result)


def _runs(body: Block, scope: Scope) -> Iterator[tuple[list[Statement], Scope]]:
    """Stretches of statements that have the same facts."""
    run: list[Statement] = []
    size = 0
    for statement in body:
        run += _unlooped(statement, scope) if isinstance(statement, For) else [statement]
        size += not isinstance(statement, Let)
        if (after := scope.after(statement)) is not scope or size >= _MAX_RUN:
            yield run, scope
            run, size, scope = [], 0, after
    yield run, scope


def _unlooped(loop: For, scope: Scope) -> list[Statement]:
    """Nothing for a loop that never runs, and a guard for one that runs at most once."""
    runs = in_range(loop, loop.start)
    if scope.proves(make(ops.NOT, runs)):
        return []
    forwards = scope if loop.step.op is ops.CONST else scope.assuming(loop.step >= 1)
    repeats = in_range(loop, loop.start + loop.step)
    if not forwards.proves(make(ops.NOT, repeats)) or _leaves_trip(loop.body):
        return [loop]
    return [If(runs, (Let(loop.var, loop.start, loop.type), *loop.body), origin=loop.origin)]


def _leaves_trip(body: Block) -> bool:
    """Whether there may be a break or continue that belongs to the loop around `body`."""
    for statement in body:
        if isinstance(statement, Jump) and statement.kind != "return":
            return True
        if isinstance(statement, Opaque) and statement.jumps:
            return True
        inner = [] if isinstance(statement, For | Loop) else regions(statement)
        if any(_leaves_trip(region.body) for region in inner):
            return True
    return False


def _simplified(run: list[Statement], scope: Scope, terms: Groups) -> list[Statement]:
    """The statements with their own terms simplified, jointly where they have the same facts."""
    working = [s for s in run if not (isinstance(s, Let) and scope.sees_through(s))]
    groups: dict[Expr, list[Expr]] = {}
    for value, when in (use for statement in working for use in uses(statement)):
        groups.setdefault(TRUE if when is None else when, []).append(value)
    results: dict[tuple[Expr, Expr], Expr] = {}
    for when, group in groups.items():
        try:
            roots = [without_strides(scope.expand(value), scope) for value in group]
            found = terms.simplify(roots, scope.assuming(when))
        except Contradiction:
            if when is TRUE:
                raise
            found = group
        results.update(((value, when), new) for value, new in zip(group, found, strict=True))
    done = {
        s: with_values(s, [results[v, TRUE if when is None else when] for v, when in uses(s)])
        for s in working
    }
    return [done.get(statement, statement) for statement in run]


def _with_blocks(old: Statement, new: Statement, scope: Scope, terms: Groups) -> Block:
    """Facts come from the statement as it was written, like the terms that they are about."""
    inner = [(region.body, scope.inside(old, region)) for region in regions(old)]
    match new:
        case Load(var=var, guard=guard) if guard is FALSE:
            return (Let(var, zero_of(var.type), temporary=True, origin=new.origin),)
        case Assume(fact=fact) if fact is TRUE:
            return ()
        case If(condition=condition) if condition.op is ops.CONST:
            body = _block(*inner[not condition.value], terms)
            if any(isinstance(statement, Opaque) for statement in body):
                # The text may declare names, which need their braces.
                return (replace(new, condition=TRUE, then=body, otherwise=()),)
            return body
    return (with_bodies(new, [_block(body, known, terms) for body, known in inner]),)
