"""Decides which statements are printed at the place where their value is used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from egraph_simp.ir.scope import walk
from egraph_simp.ir.statements import Block, For, Let, Load, Statement
from egraph_simp.ir.structure import regions, stated, statements, values
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import LONG_LONG, UNSIGNED_LONG_LONG
from egraph_simp.terms.expr import TRUE, Expr, postorder
from egraph_simp.terms.types import INT


def wide_lets(body: Block, assume: Iterable[Expr]) -> set[Statement]:
    """Returns the lets that would need 128 bits, though their users may need only the low 64."""
    return {
        statement
        for statement, scope in walk(body, assume)
        if isinstance(statement, Let)
        and statement.var.type is INT
        and scope.sees_through(statement)
        and not any(
            scope.fits(statement.value, *ctype.range) for ctype in (LONG_LONG, UNSIGNED_LONG_LONG)
        )
    }


def inlined_loads(body: Block, wide: set[Statement]) -> set[Statement]:
    """Finds the loads that can stand as `x[i]` in their one user, with no write or jump between."""
    every = list(statements(body))
    own = {statement: _mentions(values(statement)) for statement in every}
    total: Counter[Expr] = Counter()
    for statement in every:
        total.update(own[statement])
        total.update(_mentions(stated(statement)))
    inlined: set[Statement] = set()
    for block in (body, *(region.body for statement in every for region in regions(statement))):
        near: Counter[Expr] = Counter()  # It counts mentions up to the next statement with effects.
        for statement in reversed(block):
            if isinstance(statement, Load) and statement.guard is TRUE:
                count = total[statement.var]
                if near[statement.var] == count and (count == 1 or statement.buffer.is_scalar):
                    inlined.add(statement)
            if not isinstance(statement, Load | Let):
                near = Counter()
            # A loop's test runs again after its body, and a wide let is printed further on.
            if not isinstance(statement, For) and statement not in wide:
                near.update(own[statement])
    return inlined


def _mentions(roots: list[Expr]) -> Counter[Expr]:
    operands = (arg for node in postorder(roots) for arg in node.args)
    return Counter(term for term in (*roots, *operands) if term.op is ops.VAR)
