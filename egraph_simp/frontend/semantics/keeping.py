"""Decides which values stay in their variables, and are not followed as terms."""

from __future__ import annotations

from egraph_simp.frontend.semantics.state import State
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder, variables_of

_MAX_DEPTH = 40
_MAX_CHOICES = 5  # Each is looked at under both outcomes of all those around it.


def is_unwieldy(term: Expr) -> bool:
    choices = sum(node.op is ops.WHERE for node in postorder([term]))
    return term.depth > _MAX_DEPTH or choices > _MAX_CHOICES


def stays_in_variable(state: State, term: Expr) -> bool:
    """Whether looking through the variable would cost more than it could cancel.

    That is so for a size such as `(H - K) / stride + 1`, and for a division that could not be
    moved, as its divisor may have either sign.
    """
    found = [node.args for node in postorder([term]) if node.op in ops.DIVISIONS]
    if found and state.uniform.issuperset(variables_of([term])):
        return any(d.op is not ops.CONST or x.op in (ops.ADD, ops.SUB) for x, d in found)
    return any(state.bounds(d)[0] < 0 for _, d in found if d.op is not ops.CONST)
