"""Loads whose value is already known, and loads that every trip of a loop repeats.

A load from global or shared memory is never merged or moved across a store to either, a barrier, a
call or a guard. Local buffers are registers: their values are followed wherever they are known.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import TypeAlias

from egraph_simp.kernel.ir import (
    Allocate,
    Block,
    Buffer,
    For,
    If,
    Let,
    Load,
    Statement,
    Store,
)
from egraph_simp.kernel.passes.hoist import MAX_LIVE
from egraph_simp.kernel.scope import Scope, opening_facts
from egraph_simp.kernel.structure import (
    ZERO,
    Invariants,
    Substitution,
    bound_in,
    in_range,
    may_jump,
    memory_of,
    regions,
    rewritten,
    statements,
    transformed,
    with_bodies,
    writes,
    writes_in,
)
from egraph_simp.normal.analysis import Analysis
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import TRUE, Expr, variable

_Known: TypeAlias = dict[Buffer | None, dict[Hashable, Expr]]  # by memory, then by address
_EVERY_ELEMENT = "every element"


def name_loads(body: Block) -> Block:
    """A load whose value a let merely names takes that name, since the let will not last."""
    loads = {s.var for s in statements(body) if isinstance(s, Load)}
    renamed, aliases = Substitution(), set()
    for let in statements(body):
        if isinstance(let, Let) and let.value in loads and not (let.opaque or let.temporary):
            loads.remove(old := let.value)
            renamed[old] = renamed[let.var] = variable(let.var.value, old.type, old.low, old.high)
            aliases.add(let)

    def rename(statement: Statement) -> list[Statement]:
        if isinstance(statement, Load):
            statement = replace(statement, var=renamed(statement.var))
        return [] if statement in aliases else [rewritten(statement, renamed)]

    return transformed(body, rename)


def forward_loads(body: Block, assume: Iterable[Expr] = ()) -> Block:
    """Turns a load of a known value into a let, and drops a local store that nothing can read."""
    assume = tuple(assume)
    return _forward(body, Scope.of(assume), {}, opening_facts(body, assume).analysis())


def _forward(body: Block, scope: Scope, known: _Known, analysis: Analysis) -> Block:
    result: dict[int, Statement] = {}
    unread: dict[Buffer | None, dict[Hashable, int]] = {}  # where each local's last stores stand

    def address(buffer: Buffer, index: Expr, guard: Expr = TRUE) -> Hashable:
        return buffer, analysis.key(scope.expand(index)), scope.expand(guard)

    for i, statement in enumerate(body):
        if inner := regions(statement):
            changed = {None, *writes_in((statement,))}
            after = {memory: values for memory, values in known.items() if memory not in changed}
            # Only an `if` is sure to enter a block before any of the statement's writes.
            entry = {**known, None: {}} if isinstance(statement, If) else after
            bodies = [
                _forward(r.body, scope.inside(statement, r), {**entry}, analysis) for r in inner
            ]
            statement, known = with_bodies(statement, bodies), after
        for memory in writes(statement):
            known.pop(memory, None)
        match statement:
            case Load(var=var, buffer=buffer, index=index, guard=guard):
                values, key = known.get(memory_of(buffer), {}), address(buffer, index, guard)
                value = values.get(key, values.get(_EVERY_ELEMENT) if guard is TRUE else None)
                if value is not None:
                    statement = Let(var, value, temporary=True, origin=statement.origin)
                else:
                    known[memory_of(buffer)] = {**values, key: var}
                    unread.pop(buffer, None)
            case Allocate(buffer=buffer, fill=Expr() as fill) if _keeps(buffer, fill, scope):
                known[buffer] = {_EVERY_ELEMENT: fill}
            case Store(buffer=buffer, index=index, value=value) if buffer.space == "local":
                key = address(buffer, index)
                result.pop(unread.setdefault(buffer, {}).get(key, -1), None)
                unread[buffer][key] = i
                if _keeps(buffer, value, scope):
                    known[buffer] = {key: value}
            case Let() | Store() | Allocate():
                pass
            case _:
                unread.clear()
        result[i] = statement
        scope = scope.after(statement)
    return tuple(result.values())


def _keeps(buffer: Buffer, value: Expr, scope: Scope) -> bool:
    """Whether a later load gives exactly the value that was stored."""
    low, high = buffer.type.low, buffer.type.high
    return buffer.space == "local" and (low is None or high is None or scope.fits(value, low, high))


def hoist_loads(body: Block, assume: Iterable[Expr] = (), *, max_live: int = MAX_LIVE) -> Block:
    """Moves an invariant load out of a counted loop that does not write to its memory."""
    return _hoist(body, Scope.of(assume), max_live)


def _hoist(body: Block, scope: Scope, max_live: int) -> Block:
    result: list[Statement] = []
    for statement in body:
        inner = [_hoist(r.body, scope.inside(statement, r), max_live) for r in regions(statement)]
        new = with_bodies(statement, inner)
        result += _out_of(new, scope, max_live) if isinstance(new, For) else [new]
        scope = scope.after(statement)
    return tuple(result)


def _out_of(loop: For, scope: Scope, max_live: int) -> list[Statement]:
    written, varying = writes_in(loop.body), set(bound_in((loop,)))
    invariant = Invariants(varying)
    every_trip: set[Statement] = set()
    for statement in loop.body:
        if may_jump((statement,)):
            break
        every_trip.add(statement)
    moved: dict[Statement, Load] = {}
    for load in statements(loop.body):
        if (
            not isinstance(load, Load)
            or memory_of(load.buffer) in written
            or len(moved) >= max_live
        ):
            continue
        index, guard = scope.expand(load.index), scope.expand(load.guard)
        if not (index in invariant and guard in invariant and promises_nothing(load)):
            continue
        if load.buffer.is_scalar and guard is TRUE:
            moved[load] = replace(load, index=ZERO)
        elif load in every_trip:
            runs = in_range(loop, loop.start)
            guard = guard if scope.proves(runs) else conjunction([runs, guard])
            moved[load] = replace(load, index=index, guard=guard)
        if load in moved:
            varying.remove(load.var)
    if not moved:
        return [loop]
    return [*moved.values(), *transformed((loop,), lambda s: [] if s in moved else [s])]


def promises_nothing(load: Load) -> bool:
    """Whether the bounds of the load's variable hold wherever the load may be moved to."""
    kind, var = load.buffer.type, load.var
    return var.low in (None, kind.low) and var.high in (None, kind.high)
