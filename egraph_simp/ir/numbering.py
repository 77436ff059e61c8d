"""Numbers values, so that one term represents all the terms that are equal to it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from egraph_simp.ir.scope import MAX_DEPTH
from egraph_simp.normal.analysis import Analysis
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import requirement
from egraph_simp.terms.expr import TRUE, Expr, make, postorder
from egraph_simp.terms.order import ordered


def representatives(roots: Sequence[Expr], analysis: Analysis | None) -> dict[Expr, Expr]:
    """Maps each subterm to the first that is equal to it and has the same needs.

    Equal is not enough. `i + a - i` cannot stand for `a` outside the scope of `i`, nor
    `x // d * 0` for 0 where `d` may be zero. So each term has a set of needs, kept as bits.
    """
    image: dict[Expr, Expr] = {}
    needs: dict[Expr, int] = {}
    bits: dict[Expr, int] = {}
    first: dict[Hashable, Expr] = {}
    for node in postorder(roots):
        new = make(node.op, *[image[a] for a in node.args]) if node.args else node
        spelling = ordered(new.op, *new.args) if new.args else new
        mask = 0
        for arg in new.args:
            mask |= needs[arg]
        if (own := _own_need(spelling)) is not TRUE:
            mask |= 1 << bits.setdefault(own, len(bits))
        by_value = analysis is not None and not new.type.is_float and new.depth <= MAX_DEPTH
        key = analysis.key(new) if analysis is not None and by_value else spelling
        found = first.setdefault((new.type, by_value, key, mask), new)
        image[node] = found if node.args else node
        needs.setdefault(image[node], mask)
    return image


def _own_need(node: Expr) -> Expr:
    if node.op is ops.VAR or (node.op in ops.LAZY and node.risky):
        return node
    return requirement(node)
