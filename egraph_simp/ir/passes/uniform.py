"""A local array whose elements are always equal becomes one scalar, updated once.

The elements start equal, and stay so if each loop that writes them sweeps the whole array and does
the same to every element. The loads and stores of one trip then move in front of the loop, where
`hoist` finds what was computed from them. Welford's per-lane counts are such an array.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from egraph_simp.ir.effects import may_jump, touched
from egraph_simp.ir.passes.invariant_loads import promises_nothing
from egraph_simp.ir.statements import Allocate, Block, Buffer, For, If, Load, Statement, Store
from egraph_simp.ir.structure import ONE, ZERO, bound_in, regions, statements, transformed
from egraph_simp.ir.variables import Invariants, Substitution, definitions
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import TRUE, Expr, const


def collapse_uniform_arrays(body: Block) -> Block:
    """One array may be uniform only once another is known to be, so this repeats."""
    while (collapsed := _collapse(body)) is not None:
        body = collapsed
    return body


def _collapse(body: Block) -> Block | None:
    every, expand = list(statements(body)), definitions(body)
    filled = {s.buffer for s in every if isinstance(s, Allocate) and s.fill is not None}
    filled -= {buffer for statement in every for buffer in touched(statement)}
    arrays = {buffer for buffer in filled if buffer.space == "local" and buffer.size}
    unexplained = Counter(s.buffer for s in every if isinstance(s, Store) and s.buffer in arrays)
    arrays = set(unexplained)
    for loop in every:
        for buffer, trip in _sweeps(loop, arrays, expand).items():
            unexplained[buffer] -= sum(isinstance(s, Store) for s in statements(trip))
    uniform = {buffer for buffer in arrays if not unexplained[buffer]}
    if not uniform:
        return None

    def lift(loop: Statement) -> list[Statement]:
        trips = _sweeps(loop, uniform, expand)
        if not trips:
            return [loop]
        rest = transformed((loop,), lambda s: [] if _buffer(s) in trips else [s])
        return [*(statement for trip in trips.values() for statement in trip), *rest]

    def shrink(statement: Statement) -> list[Statement]:
        if isinstance(statement, Allocate | Load | Store) and statement.buffer in uniform:
            scalar = replace(statement.buffer, size=None)
            if isinstance(statement, Allocate):
                return [replace(statement, buffer=scalar)]
            return [replace(statement, buffer=scalar, index=ZERO)]
        return [statement]

    return transformed(transformed(body, lift), shrink)


def _buffer(statement: Statement) -> Buffer | None:
    return statement.buffer if isinstance(statement, Allocate | Load | Store) else None


def _sweeps(loop: Statement, arrays: set[Buffer], expand: Substitution) -> dict[Buffer, Block]:
    """Maps each array that the loop updates alike in every element to the update of one."""
    if not isinstance(loop, For) or expand(loop.start) is not ZERO or expand(loop.step) is not ONE:
        return {}
    stored = dict.fromkeys(s.buffer for s in statements(loop.body) if isinstance(s, Store))
    whole = [b for b in stored if b in arrays and expand(loop.stop) is const(b.size or 0)]
    if not whole or may_jump(loop.body):
        return {}
    trips = {buffer: _one_trip(loop, buffer, expand) for buffer in whole}
    return {buffer: trip for buffer, trip in trips.items() if trip is not None}


def _one_trip(loop: For, buffer: Buffer, expand: Substitution) -> Block | None:
    """Returns what a trip does to its own element, if that is the same in all of them."""
    varying = set(bound_in((loop,)))
    invariant = Invariants(varying)
    trip: list[Statement] = []
    for access, path in _guarded(loop.body, ()):
        if _buffer(access) != buffer:
            continue
        if path is None or not isinstance(access, Load | Store):
            return None
        if expand(access.index) is not loop.var:
            return None
        if isinstance(access, Load):
            if access.guard is not TRUE or not promises_nothing(access):
                return None
            varying.remove(access.var)
            trip.append(access)  # Reading a register needs no guard.
            continue
        guard, store = expand(conjunction(path)), replace(access, value=expand(access.value))
        if guard not in invariant or store.value not in invariant:
            return None
        trip.append(store if guard is TRUE else If(guard, (store,)))
    return tuple(trip)


def _guarded(
    body: Block, path: tuple[Expr, ...] | None
) -> Iterator[tuple[Statement, tuple[Expr, ...] | None]]:
    """Yields each statement with the conditions under which it runs once, or else None."""
    for statement in body:
        yield statement, path
        for region in regions(statement):
            known = path is not None and isinstance(statement, If)
            yield from _guarded(region.body, (*(path or ()), *region.facts) if known else None)
