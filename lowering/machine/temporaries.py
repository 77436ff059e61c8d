"""Which terms get a name, and which divisions thereby leave their guard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from egraph_simp.terms import ops
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.laziness import always_evaluated

_LINE = 12  # operations in one statement
_GUARDED_LINE = 100  # the same, where a name would take a division from behind its guard


def choose(
    nodes: Sequence[Expr], roots: Sequence[Expr], is_safe: Callable[[Expr], bool]
) -> tuple[set[Expr], set[Expr]]:
    """The terms to name, and the operations that must then test their own last operand.

    All names are computed first, in one flat block. A name for `x // d` that is used only behind
    a lazy operator would run unguarded there, so it becomes `d != 0 ? x / d : 0`.
    """
    results, certain = set(roots), always_evaluated(roots)
    uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    named: set[Expr] = set()
    size: dict[Expr, int] = {}
    for node in nodes:
        size[node] = bool(node.args) + sum(size.get(arg, 0) for arg in node.args)
        limit = _GUARDED_LINE if node.risky and node not in certain else _LINE
        if node.args and (uses[node] > 1 or (size[node] > limit and node not in results)):
            named.add(node)
            size[node] = 0
    exposed: set[Expr] = set()
    speculated: set[Expr] = set()
    for node in reversed(nodes):
        if isinstance(node.op, UserOp) and str(node.op.cuda).count("{") > node.op.arity:
            named.update(node.args)
        if node not in certain and (node in named or node in exposed):
            exposed.update(node.args)
            if node.risky and node.op.defined and not is_safe(node):
                speculated.add(node)
                if node.op in ops.DIVISIONS:  # the test repeats these
                    named.update(node.args if node.op in ops.QUOTIENT else node.args[1:])
    return {node for node in named if node.args}, speculated
