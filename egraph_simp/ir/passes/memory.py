"""Removes the loads whose value is already known.

A load from global or shared memory is never merged across a store to either, a barrier, a
call or a guard. Local buffers are registers: their values are followed wherever they are known.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import TypeAlias

from egraph_simp.ir.effects import memory_of, writes, writes_in
from egraph_simp.ir.scope import Scope, opening_facts
from egraph_simp.ir.statements import Allocate, Block, Buffer, If, Let, Load, Statement, Store
from egraph_simp.ir.structure import regions, rewritten, statements, transformed, with_bodies
from egraph_simp.ir.variables import Substitution
from egraph_simp.normal.analysis import Analysis
from egraph_simp.terms.expr import TRUE, Expr, variable

# Values are filed by memory, and then by address.
_Known: TypeAlias = dict[Buffer | None, dict[Hashable, Expr]]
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
    return _forward(body, Scope.of(assume), {}, opening_facts(body, assume).ranges.analysis())


def _forward(body: Block, scope: Scope, known: _Known, analysis: Analysis) -> Block:
    result: dict[int, Statement] = {}
    # This says where the last stores to each local buffer stand.
    unread: dict[Buffer | None, dict[Hashable, int]] = {}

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
    """Returns whether a later load gives exactly the value that was stored."""
    integer = buffer.type.integer
    return buffer.space == "local" and (integer is None or scope.fits(value, *integer.range))
