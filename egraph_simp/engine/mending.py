"""Other spellings of a result, which may be safe on a machine where the result itself is not."""

from __future__ import annotations

from collections.abc import Callable, Collection

from egraph_simp.terms import ops
from egraph_simp.terms.definedness import chained
from egraph_simp.terms.expr import Expr, const, fold, make, postorder, substitute
from egraph_simp.terms.ops import Op
from egraph_simp.terms.order import ordered, ordered_but_for_guards


def with_ranked_conditions(term: Expr, rank: Callable[[Expr], int]) -> Expr:
    """Puts the operands of each chain of `and` or `or` in the order of their rank."""

    def build(op: Op, *args: Expr) -> Expr:
        node = ordered_but_for_guards(op, *args)
        if op is ops.AND or op is ops.OR:
            parts = chained(node, op)
            if (ranks := list(map(rank, parts))) != sorted(ranks):
                return fold(op, sorted(parts, key=rank))
        return node

    return substitute([term], {}, build)[0]


def with_shifts(term: Expr, divisions: Collection[Expr]) -> Expr:
    """Writes shifts and masks for these divisions, as those round down in every language."""
    image: dict[Expr, Expr] = {}
    for node in postorder([term]):
        op, args = node.op, [image[a] for a in node.args]
        if op in (ops.DIV, ops.MOD) and node in divisions and args[1].op is ops.CONST:
            divisor = args[1].value
            if divisor > 0 and divisor.bit_count() == 1:
                args[1] = const(divisor.bit_length() - 1 if op is ops.DIV else divisor - 1)
                op = ops.SHR if op is ops.DIV else ops.BITAND
        image[node] = ordered_but_for_guards(op, *args) if args else node
    return image[term]


def without_ceilings(term: Expr, is_positive: Callable[[Expr], bool]) -> Expr:
    """Writes `(a + b - 1) // b` for `ceildiv(a, b)`, where `b` is positive."""

    def build(op: Op, *args: Expr) -> Expr:
        if op is not ops.CEILDIV or not is_positive(args[1]):
            return ordered_but_for_guards(op, *args)
        a, b = args
        total = a + (b.value - 1) if b.op is ops.CONST else ordered(ops.ADD, a, b) - 1
        return make(ops.DIV, total, b)

    return substitute([term], {}, build)[0]
