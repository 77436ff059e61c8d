"""Which float terms have a NaN's sign and payload fixed by their operands' bits."""

from __future__ import annotations

from egraph_simp.terms import floats
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.ops import Op


def passes_bits_on(op: Op) -> bool:
    """Whether a float result may be made of the operands' bits."""
    if isinstance(op, UserOp):
        return not computes_afresh(op.definition)
    return op.family in floats.KEEPS_BITS


def copies_bits(term: Expr) -> bool:
    """Whether no arithmetic or conversion, which may give any NaN, takes part."""
    results = (node for node in postorder([term]) if node.args and node.type.is_float)
    return all(node.op.family in floats.KEEPS_BITS for node in results)


def computes_afresh(term: Expr) -> bool:
    """Whether the last step is arithmetic or a conversion, so that a NaN may be any NaN."""
    return bool(term.args) and not passes_bits_on(term.op)
