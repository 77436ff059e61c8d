"""Decides whether a term may be evaluated where the original kernel might not evaluate it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from egraph_simp.ir.scope import Scope
from egraph_simp.ir.structure import ZERO
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import requirement
from egraph_simp.terms.expr import TRUE, Expr, make, postorder
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import INT32, INT64

Policy: TypeAlias = Callable[[Expr, Scope], bool]
"""A policy says whether one operation can run in a scope, given that it is defined there."""

_MODULAR = frozenset(
    (ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.BITAND, ops.BITOR, ops.XOR, ops.INVERT, ops.WHERE)
)


def fits_a_register(node: Expr, scope: Scope) -> bool:
    """The guard that a term leaves may be all that kept it within 64 bits."""
    if node.op in _MODULAR:
        return True
    exact = [term for term in (*node.args, node) if term.type is INT and term.args]
    return all(scope.fits(term, *INT64.range) for term in exact)


def is_less_safe(new: Expr, here: Scope, old: Expr, there: Scope) -> bool:
    """Returns whether `new` may leave 32 bits or divide a negative number, where `old` does not."""
    return any(
        not all(test(node, here) for node in postorder([new]))
        and all(test(node, there) for node in postorder([old]))
        for test in (_fits_an_int, _divides_naturals)
    )


def _fits_an_int(node: Expr, scope: Scope) -> bool:
    return node.type is not INT or scope.fits(node, *INT32.range)


def _divides_naturals(node: Expr, scope: Scope) -> bool:
    return node.op not in ops.DIVISIONS or all(scope.fits(a, 0, INT64.high) for a in node.args)


def can_run(term: Expr, scope: Scope, policy: Policy) -> bool:
    if term.risky and not scope.is_safe(term):
        return False
    return all(policy(node, scope) for node in postorder([term]) if node.args)


def guarded(term: Expr, scope: Scope, policy: Policy) -> Expr | None:
    """Returns a term that can run in `scope` and equals `term` where that is defined, or None.

    A division takes the part of its guard that matters with it: `where(d != 0, x // d, 0)`.
    """
    if can_run(term, scope, policy):
        return term
    image: dict[Expr, Expr] = {}
    for node in postorder([term]):
        new = make(node.op, *[image[a] for a in node.args]) if node.args else node
        needed = requirement(new)
        if needed is not TRUE and scope.proves(needed):
            needed = TRUE
        if node.args and not policy(new, scope.assuming(needed)):
            return None
        image[node] = new if needed is TRUE else make(ops.WHERE, needed, new, ZERO)
    return image[term]
