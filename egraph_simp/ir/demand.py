"""Keeps `where(i < n, x[i], 0)` lazy, although Python has run `x[i]` before it calls `where`.

The body is read backwards, so every use of a value is known when its load is met.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeAlias, TypeGuard

from egraph_simp.ir.effects import memory_of, writes_in
from egraph_simp.ir.statements import Block, Let, Load, Statement
from egraph_simp.ir.structure import (
    defines,
    is_transparent,
    regions,
    rewritten,
    stated,
    statements,
    transformed,
    values,
    with_bodies,
    zero_of,
)
from egraph_simp.ir.variables import Substitution
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjunction, conjuncts, definedness, literals
from egraph_simp.terms.expr import TRUE, Expr, fold, make, postorder, variables_of

# A term is needed where all the conditions of some path hold.
_Paths: TypeAlias = dict[tuple[Expr, ...], None]
_ALWAYS: _Paths = {(): None}
_MAX_PATHS = 16


def guard_loads(body: Block) -> Block:
    """Guards each load, and each named division, that only lazy operands use."""
    demand, shorter = _Demand(), Substitution()
    body = demand.block(body)
    for load in statements(body):
        if isinstance(load, Load) and load.guard is not TRUE:
            shorter[make(ops.WHERE, load.guard, load.var, zero_of(load.var.type))] = load.var
    return transformed(body, lambda statement: [rewritten(statement, shorter)])


class _Demand:
    def __init__(self) -> None:
        self._needed: dict[Expr, _Paths] = defaultdict(dict)
        # The variables that are bound further on, each with its value if a let gives it one.
        self._later: dict[Expr, Expr | None] = {}

    def block(self, body: Block) -> Block:
        following: list[Statement] = []
        for statement in reversed(body):
            inner = []
            for region in reversed(regions(statement)):
                inner.append(self.block(region.body))
                self._later |= dict.fromkeys(region.defines)
            statement = with_bodies(statement, inner[::-1])
            if _may_fail(statement) and () not in (self._needed[statement.var] or _ALWAYS):
                self._defer(statement, following)
            else:
                paths = _ALWAYS
                if is_transparent(statement) and not statement.value.risky:
                    # Such a let may hold anything where no one needs its value.
                    paths = self._needed[statement.var]
                self._spread([*values(statement), *stated(statement)], paths)
                following.insert(0, statement)
            for var in defines(statement):
                self._later[var] = statement.value if is_transparent(statement) else None
        return tuple(following)

    def _defer(self, statement: Load | Let, following: list[Statement]) -> None:
        """Puts the statement into `following` with a guard, behind the loads that guard needs."""
        inline = self._inliner(c for path in self._needed[statement.var] for c in path)
        paths = [
            [part for condition in path for part in literals(inline(condition))]
            for path in self._needed[statement.var]
        ]
        wanted = {var for path in paths for var in variables_of(path) if var in self._later}
        passed, dependent = _overtaking(statement, following, wanted)
        unknown = wanted.difference(*map(defines, passed)) | {statement.var}
        known = _fewer(
            dict.fromkeys(
                tuple(c for c in p if unknown.isdisjoint(variables_of([c]))) for p in paths
            )
        )
        self._spread(values(statement), known)
        if () in known:
            following.insert(0, statement)
            return
        self._spread([conjunction(path) for path in known], _ALWAYS)
        tests = [conjunction(f for c in path for f in (definedness(c), c)) for path in known]
        guard = fold(ops.OR, tests)
        if isinstance(statement, Load):
            statement = replace(statement, guard=guard)
        else:
            value = make(ops.WHERE, guard, statement.value, zero_of(statement.var.type))
            statement = replace(statement, value=value)
        following[: len(passed) + len(dependent)] = [*passed, statement, *dependent]

    def _inliner(self, conditions: Iterable[Expr]) -> Substitution:
        """Replaces the names that the conditions use, and that are given later, by their values."""
        named: set[Expr] = set()
        pending = variables_of([*conditions])
        while pending:
            if (var := pending.pop()) not in named and (value := self._later.get(var)) is not None:
                named.add(var)
                pending += variables_of([value])
        inline = Substitution()
        for var, value in reversed(self._later.items() if named else {}.items()):
            if var in named and value is not None:
                inline[var] = inline(value)
        return inline

    def _spread(self, roots: list[Expr], paths: _Paths) -> None:
        reached = {root: dict(paths) for root in roots}
        for node in reversed(postorder(roots)):
            own = _fewer(reached[node])
            if node.op is ops.VAR:
                self._needed[node] = _fewer(self._needed[node] | own)
            for n, arg in enumerate(node.args):
                extra: list[Expr] = []
                if n and node.op in ops.LAZY:
                    holds = n == 1 and node.op is not ops.OR
                    extra = conjuncts(node.args[0]) if holds else [make(ops.NOT, node.args[0])]
                reached.setdefault(arg, {}).update(dict.fromkeys((*path, *extra) for path in own))


def _may_fail(statement: Statement) -> TypeGuard[Load | Let]:
    if isinstance(statement, Load):
        return not statement.buffer.is_scalar
    return is_transparent(statement) and statement.value.risky


def _overtaking(
    statement: Load | Let, following: list[Statement], wanted: set[Expr]
) -> tuple[list[Statement], list[Statement]]:
    """Splits the start of `following` into what may go first, and what stays behind `statement`.

    The first part ends with the last variable of `wanted` that can be brought forward.
    """
    passed: list[Statement] = []
    behind: list[Load | Let] = [statement]
    missing, ends = set(wanted), (0, 1)
    for other in following:
        if not missing:
            break
        used = variables_of([t for s in statements((other,)) for t in (*values(s), *stated(s))])
        read = {memory_of(load.buffer) for load in behind if isinstance(load, Load)}
        if {held.var for held in behind}.isdisjoint(used):
            if not read.isdisjoint(writes_in((other,))):
                break
            passed.append(other)
            if not missing.isdisjoint(defines(other)):
                ends = len(passed), len(behind)
        elif isinstance(other, Load | Let):
            behind.append(other)
        else:
            break
        missing.difference_update(defines(other))
    return passed[: ends[0]], [*behind[1 : ends[1]]]


def _fewer(paths: _Paths) -> _Paths:
    """Too many paths give way to the conditions that all of them have."""
    if () not in paths and len(paths) <= _MAX_PATHS:
        return paths
    common = set.intersection(*map(set, paths))
    return {tuple(c for c in next(iter(paths)) if c in common): None}
