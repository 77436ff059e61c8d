"""Keeps `where(i < n, x[i], 0)` lazy, although Python has run `x[i]` before it calls `where`."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import TypeAlias

from egraph_simp.kernel.ir import Block, Load, Statement
from egraph_simp.kernel.structure import (
    Substitution,
    bound_in,
    rewritten,
    statements,
    transformed,
    values,
    zero_of,
)
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjunction, conjuncts, definedness
from egraph_simp.terms.expr import TRUE, Expr, fold, make, postorder, variables_of

_Paths: TypeAlias = dict[tuple[Expr, ...], None]  # a term is needed where any of these all hold
_MAX_PATHS = 16


def guard_loads(body: Block) -> Block:
    """Gives each load that only lazy operands use the conditions of those operands as its guard."""
    position = {var: n for n, var in enumerate(bound_in(body))}
    needed: dict[Expr, _Paths] = defaultdict(dict)
    guarded: dict[Statement, Load] = {}
    for statement in reversed(list(statements(body))):
        paths: _Paths = {(): None}
        if (
            isinstance(statement, Load)
            and statement.var in needed
            and not statement.buffer.is_scalar
        ):
            paths = _known_before(needed[statement.var], position, position[statement.var])
            tests = [conjunction(f for c in path for f in (definedness(c), c)) for path in paths]
            if all(test is not TRUE for test in tests):
                guarded[statement] = replace(statement, guard=fold(ops.OR, tests))
        _spread(values(statement), paths, needed)
    shorter = Substitution()
    for load in guarded.values():
        shorter[make(ops.WHERE, load.guard, load.var, zero_of(load.var.type))] = load.var
    return transformed(body, lambda s: [rewritten(guarded.get(s, s), shorter)])


def _known_before(paths: _Paths, position: dict[Expr, int], load: int) -> _Paths:
    def is_known(condition: Expr) -> bool:
        return all(position.get(var, -1) < load for var in variables_of([condition]))

    return dict.fromkeys(tuple(filter(is_known, path)) for path in paths)


def _spread(roots: list[Expr], paths: _Paths, needed: dict[Expr, _Paths]) -> None:
    reached = {root: dict(paths) for root in roots}
    for node in reversed(postorder(roots)):
        own = _fewer(reached[node])
        if node.op is ops.VAR:
            needed[node] = _fewer(needed[node] | own)
        for n, arg in enumerate(node.args):
            extra: list[Expr] = []
            if n and node.op in ops.LAZY:
                holds = n == 1 and node.op is not ops.OR
                extra = conjuncts(node.args[0]) if holds else [make(ops.NOT, node.args[0])]
            reached.setdefault(arg, {}).update(dict.fromkeys((*path, *extra) for path in own))


def _fewer(paths: _Paths) -> _Paths:
    """Too many paths give way to the conditions that all of them have."""
    if () not in paths and len(paths) <= _MAX_PATHS:
        return paths
    common = set.intersection(*map(set, paths))
    return {tuple(c for c in next(iter(paths)) if c in common): None}
