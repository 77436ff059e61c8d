"""What `where`, `and` and `or` cannot skip."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr


def eager_operands(node: Expr) -> tuple[Expr, ...]:
    """The operands that are evaluated whenever the node is."""
    return node.args[:1] if node.op in ops.LAZY else node.args


def always_evaluated(roots: Sequence[Expr], only_risky: bool = False) -> dict[Expr, None]:
    """The subterms that are evaluated whenever the roots are."""
    found: dict[Expr, None] = {}
    stack = list(reversed(roots))
    while stack:
        if (node := stack.pop()) not in found and (node.risky or not only_risky):
            found[node] = None
            stack += eager_operands(node)
    return found
