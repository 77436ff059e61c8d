"""Keeps `and` and `or` in their order where overflow counts: `x < 1000` may guard `x*x*x > y`.

Canonical order swaps their operands unless one may be undefined. It never swaps those of `where`.
"""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.terms import ops
from egraph_simp.terms.expr import FALSE, TRUE, Expr, make, substitute
from egraph_simp.terms.ops import Op


def pinned(roots: Sequence[Expr]) -> list[Expr]:
    def pin(op: Op, *args: Expr) -> Expr:
        if op is ops.AND:
            return make(ops.WHERE, *args, FALSE)
        return make(ops.WHERE, args[0], TRUE, args[1]) if op is ops.OR else make(op, *args)

    return substitute(roots, {}, pin)


def unpinned(roots: Sequence[Expr]) -> list[Expr]:
    def unpin(op: Op, *args: Expr) -> Expr:
        if op is ops.WHERE and args[2] is FALSE:
            return make(ops.AND, args[0], args[1])
        if op is ops.WHERE and args[1] is TRUE:
            return make(ops.OR, args[0], args[2])
        return make(op, *args)

    return substitute(roots, {}, unpin)
