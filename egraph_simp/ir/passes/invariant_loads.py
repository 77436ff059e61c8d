"""Moves the loads that every trip of a loop repeats to before the loop.

A load from global or shared memory never moves across a store to either, a barrier or a call.
It takes its guards with it, and the test of a loop that may not run.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from egraph_simp.ir.effects import may_jump, memory_of, writes_in
from egraph_simp.ir.passes.hoist import MAX_LIVE
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import Block, For, If, Load, Statement
from egraph_simp.ir.structure import (
    ZERO,
    bound_in,
    in_range,
    regions,
    statements,
    transformed,
    values,
    with_bodies,
)
from egraph_simp.ir.variables import Invariants
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import TRUE, Expr, variables_of


def hoist_loads(body: Block, assume: Iterable[Expr] = (), *, max_live: int = MAX_LIVE) -> Block:
    """Moves an invariant load out of a counted loop that does not write to its memory."""
    loaded = {s.var for s in statements(body) if isinstance(s, Load) and not s.buffer.is_scalar}
    return _hoist(body, Scope.of(assume), loaded, max_live)


def _hoist(body: Block, scope: Scope, loaded: set[Expr], max_live: int) -> Block:
    result: list[Statement] = []
    for statement in body:
        inner = [
            _hoist(r.body, scope.inside(statement, r), loaded, max_live) for r in regions(statement)
        ]
        new = with_bodies(statement, inner)
        result += _out_of(new, scope, loaded, max_live) if isinstance(new, For) else [new]
        scope = scope.after(statement)
    return tuple(result)


def _out_of(loop: For, scope: Scope, loaded: set[Expr], max_live: int) -> list[Statement]:
    written, varying = writes_in(loop.body), set(bound_in((loop,)))
    invariant = Invariants(varying)
    # What was loaded before the loop counts too, or each run of this pass would take `max_live`.
    used = variables_of(value for statement in statements(loop.body) for value in values(statement))
    room = max_live - len(loaded.intersection(used) - varying)
    paths = dict(_before_any_jump(loop.body, ()))
    moved: dict[Statement, Load] = {}
    for load in statements(loop.body):
        if not isinstance(load, Load) or memory_of(load.buffer) in written:
            continue
        index, guard = scope.expand(load.index), scope.expand(load.guard)
        if not (index in invariant and guard in invariant and promises_nothing(load)):
            continue
        if load.buffer.is_scalar and guard is TRUE:
            moved[load] = replace(load, index=ZERO)  # It has its register already.
        elif load in paths and room > 0:
            path, runs = [*map(scope.expand, paths[load])], in_range(loop, loop.start)
            if all(condition in invariant for condition in path):
                guard = conjunction([TRUE if scope.proves(runs) else runs, *path, guard])
                moved[load], room = replace(load, index=index, guard=guard), room - 1
        if load in moved:
            varying.remove(load.var)
    if not moved:
        return [loop]
    return [*moved.values(), *transformed((loop,), lambda s: [] if s in moved else [s])]


def _before_any_jump(
    body: Block, path: tuple[Expr, ...]
) -> Iterator[tuple[Statement, tuple[Expr, ...]]]:
    """Yields each statement that runs exactly if its conditions hold, with those conditions."""
    for statement in body:
        yield statement, path
        for region in regions(statement) if isinstance(statement, If) else ():
            yield from _before_any_jump(region.body, (*path, *region.facts))
        if may_jump((statement,)):
            return


def promises_nothing(load: Load) -> bool:
    """Returns whether the bounds of the load's variable hold wherever the load may be moved to."""
    (low, high), var = load.buffer.type.bounds, load.var
    return var.low in (None, low) and var.high in (None, high)
