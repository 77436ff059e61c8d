"""Canonical operand order: deeper terms first, then variables by name, then constants."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.terms import floats, ops
from egraph_simp.terms.expr import Expr, make, postorder
from egraph_simp.terms.ops import Op

_MIRROR = ops.MIRROR | floats.MIRROR


def ordered(op: Op, *args: Expr) -> Expr:
    """`make`, with the operands swapped where that is canonical and changes nothing."""
    if len(args) == 2 and args[1].key < args[0].key:
        a, b = args
        if op.commutative or (op in ops.LAZY and not (a.risky or b.risky)):
            return make(op, b, a)
        if op in _MIRROR:
            return make(_MIRROR[op], b, a)
    elif op.family == "fma" and args[1].key < args[0].key:
        return make(op, args[1], args[0], args[2])
    return make(op, *args)


def canonical(roots: Sequence[Expr], image: dict[Expr, Expr] | None = None) -> list[Expr]:
    """The roots with all operands in order. `image` carries finished subterms between calls."""
    image = {} if image is None else image
    for node in postorder(roots, image):
        image[node] = ordered(node.op, *[image[a] for a in node.args]) if node.args else node
    return [image[root] for root in roots]
