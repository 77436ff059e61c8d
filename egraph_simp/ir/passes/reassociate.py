"""Groups float sums and products by loop depth, for `hoist`. It rounds otherwise, so is opt-in.

Rules cannot do this: free association floods an e-graph, and floats have no normal form.
"""

from __future__ import annotations

from collections import Counter

from egraph_simp.ir.scope import walk
from egraph_simp.ir.statements import Block, Let
from egraph_simp.ir.structure import (
    defines,
    is_transparent,
    regions,
    statements,
    transformed,
    values,
    with_values,
)
from egraph_simp.terms.expr import Expr, fold, make, postorder

_MAX_CHAIN = 32  # Each partial result is regrouped, so the time grows as a square.


def group_by_depth(body: Block) -> Block:
    """`a + x[i] + b` becomes `a + b + x[i]`. A partial result that has other users stays whole."""
    roots = [value for s in statements(body) if not is_transparent(s) for value in values(s)]
    nodes, depth = postorder(roots), _depths(body)
    users = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    image: dict[Expr, Expr] = {}
    chains: dict[Expr, list[Expr]] = {}  # A chain holds the operands of a run of one operator.

    def is_open(node: Expr) -> bool:
        return users[node] == 1 and len(chains[node]) < _MAX_CHAIN

    for node in nodes:
        image[node] = make(node.op, *[image[a] for a in node.args]) if node.args else node
        if node.op.family in ("fadd", "fmul"):
            chain = [
                operand
                for arg in node.args
                for operand in (chains[arg] if arg.op is node.op and is_open(arg) else [arg])
            ]
            chains[node] = chain = sorted(chain, key=depth.__getitem__)
            if depth[chain[1]] < depth[node]:
                image[node] = fold(node.op, [image[operand] for operand in chain])
    return transformed(body, lambda s: [with_values(s, [image.get(v, v) for v in values(s)])])


def _depths(body: Block) -> dict[Expr, int]:
    """Maps each term to the number of loops around the innermost variable in it."""
    depth: dict[Expr, int] = {}
    for statement, scope in walk(body):
        for node in postorder(values(statement), depth):
            depth[node] = max((depth[arg] for arg in node.args), default=0)
        here = len(scope.loops)
        if isinstance(statement, Let) and not statement.opaque:
            here = depth[statement.value]
        depth.update(dict.fromkeys(defines(statement), here))
        for region in regions(statement):
            depth.update(dict.fromkeys(region.defines, here + region.repeats))
    return depth
