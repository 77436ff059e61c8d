"""Splits a goal on a choice in it, so that each case is plain arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import Expr, const, make, postorder, substitute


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
    def build(op: ops.Op, *args: Expr) -> Expr:
        is_decided = op is ops.WHERE and args[0] is condition
        return args[1 if truth else 2] if is_decided else make(op, *args)

    return [*(conjuncts(condition) if truth else [~condition]), *substitute(facts, {}, build)]


def _with_zero_divisor(facts: Sequence[Expr], divisor: Expr) -> list[Expr]:
    def build(op: ops.Op, *args: Expr) -> Expr:
        if op in (ops.DIV, ops.MOD) and args[1] is divisor:
            return const(0) if op is ops.DIV else args[0]
        return make(op, *args)

    return [divisor == 0, *substitute(facts, {}, build)]
