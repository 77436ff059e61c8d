"""Finds the float terms in which a NaN's sign and payload follow from the operands' bits."""

from __future__ import annotations

from egraph_simp.terms import floats
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.ops import Op


def passes_bits_on(op: Op) -> bool:
    """Returns whether a float result may be made of the operands' bits."""
    if isinstance(op, UserOp):
        return not computes_afresh(op.definition)
    return op.family in floats.KEEPS_BITS


def copies_bits(term: Expr) -> bool:
    """Returns whether the term is free of arithmetic and conversions, which may give any NaN."""
    results = (node for node in postorder([term]) if node.args and node.type.is_float)
    return all(node.op.family in floats.KEEPS_BITS for node in results)


def computes_afresh(term: Expr) -> bool:
    """Returns whether the last step is arithmetic or a conversion, which may give any NaN."""
    return bool(term.args) and not passes_bits_on(term.op)
