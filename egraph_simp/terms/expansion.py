"""Multiplies products out, as SymPy and Inductor do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const, fold, make, postorder
from egraph_simp.terms.types import INT

_Polynomial = dict[tuple[Expr, ...], int]
_MAX_TERMS = 256  # A larger product stays as it is.


def expanded(root: Expr) -> Expr:
    """Multiplies the products out, and writes each sum as its positive less its negative terms.

    Where no factor is negative, no other order of the terms has a partial sum beyond those two.
    """
    polynomials: dict[Expr, _Polynomial] = {}
    image: dict[Expr, Expr] = {}

    def written(node: Expr) -> Expr:
        if node not in image:
            image[node] = _sum(polynomials[node])
        return image[node]

    for node in postorder([root]):
        found = _arithmetic(node, [polynomials.get(a, {}) for a in node.args])
        if found is None:
            image[node] = make(node.op, *map(written, node.args)) if node.args else node
            found = {(image[node],): 1}
        polynomials[node] = found
    return written(root)


def _arithmetic(node: Expr, operands: Sequence[_Polynomial]) -> _Polynomial | None:
    total: Counter[tuple[Expr, ...]] = Counter()
    if node.op is ops.CONST and node.type is INT:
        total[()] = node.value
    elif node.op in (ops.ADD, ops.SUB, ops.NEG):
        total.update(operands[0] if node.op is not ops.NEG else {})
        (total.update if node.op is ops.ADD else total.subtract)(operands[-1])
    elif node.op is ops.MUL and len(operands[0]) * len(operands[1]) <= _MAX_TERMS:
        for x, j in operands[0].items():
            for y, k in operands[1].items():
                if len(x + y) > _MAX_TERMS or (j * k).bit_length() > ops.MAX_BITS:
                    return None
                total[tuple(sorted(x + y, key=lambda factor: factor.key))] += j * k
    else:
        return None
    return {factors: k for factors, k in total.items() if k}


def _sum(polynomial: _Polynomial) -> Expr:
    added: list[Expr] = []
    subtracted: list[Expr] = []
    for factors, k in polynomial.items():
        scale = [const(abs(k))] if abs(k) != 1 or not factors else []
        (added if k > 0 else subtracted).append(fold(ops.MUL, [*factors, *scale]))
    total = fold(ops.ADD, added or [const(0)])
    return total - fold(ops.ADD, subtracted) if subtracted else total
