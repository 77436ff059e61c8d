"""Splits a goal on a choice in it, so that each case is plain arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import Expr, const, make, postorder


def cases(facts: Sequence[Expr]) -> list[list[Expr]]:
    """Returns two lists of core facts, of which one holds wherever `facts` do.

    It splits on the innermost choice, which is a `where` or whether a divisor is zero. If no choice
    is left, it returns no list.
    """
    known = set(facts)
    for node in postorder(facts):
        if node.op is ops.WHERE:
            return [_in_branch(facts, node.args[0], truth) for truth in (True, False)]
        if node.op in (ops.DIV, ops.MOD) and node.args[1].op is not ops.CONST:
            divisor = node.args[1]
            if known.isdisjoint((divisor != 0, divisor > 0)):
                return [_with_zero_divisor(facts, divisor), [divisor != 0, *facts]]
    return []


def _in_branch(facts: Sequence[Expr], condition: Expr, truth: bool) -> list[Expr]:
    image: dict[Expr, Expr] = {}
    for node in postorder(facts):
        if node.op is ops.WHERE and node.args[0] is condition:
            image[node] = image[node.args[1 if truth else 2]]
        else:
            image[node] = make(node.op, *[image[a] for a in node.args]) if node.args else node
    return [*(conjuncts(condition) if truth else [~condition]), *(image[fact] for fact in facts)]


def _with_zero_divisor(facts: Sequence[Expr], divisor: Expr) -> list[Expr]:
    image: dict[Expr, Expr] = {}
    for node in postorder(facts):
        if node.op in (ops.DIV, ops.MOD) and node.args[1] is divisor:
            image[node] = const(0) if node.op is ops.DIV else image[node.args[0]]
        else:
            image[node] = make(node.op, *[image[a] for a in node.args]) if node.args else node
    return [divisor == 0, *(image[fact] for fact in facts)]
