"""What a kernel costs: each operation weighed by how often it runs."""

from __future__ import annotations

import copy

from egraph_simp.cost.model import CostModel, Operand
from egraph_simp.kernel.ir import Block, For
from egraph_simp.kernel.scope import walk
from egraph_simp.kernel.structure import defines, is_static, regions, statements, values
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.types import INT

TRIPS = 16.0
"""How often a loop is taken to run."""


def weight(node: Expr, model: CostModel) -> float:
    """The cost of the node's own operation."""
    operands = [
        Operand(a.type.name, a.value if a.op is ops.CONST and a.type is INT else None)
        for a in node.args
    ]
    return model.weight(node.op.family, operands)


def by_frequency(model: CostModel, body: Block) -> CostModel:
    """The model, told how often each variable of `body` changes."""
    frequency: dict[str, float] = {}
    for statement, scope in walk(body):
        runs = TRIPS ** len(scope.loops)
        frequency.update((var.value, runs) for var in defines(statement))
        for region in regions(statement):
            frequency.update((var.value, runs * TRIPS**region.repeats) for var in region.defines)
    weighed = copy.copy(model)
    # A user's model may be a frozen dataclass.
    object.__setattr__(weighed, "frequency", {**frequency, **model.frequency})
    return weighed


def kernel_cost(body: Block, model: CostModel) -> float:
    """The arithmetic as it is written: a term that two statements repeat counts twice."""
    static = Static(body)
    return sum(
        weight(node, model) * TRIPS ** len(scope.loops)
        for statement, scope in walk(body)
        for node in postorder(values(statement))
        if node.args and node not in static
    )


class Static:
    """The terms that are constants once loops are unrolled. They take no time and no register."""

    def __init__(self, body: Block) -> None:
        loops = [s for s in statements(body) if isinstance(s, For) and is_static(s)]
        self._known = {loop.var: True for loop in loops}

    def __contains__(self, term: Expr) -> bool:
        known = self._known
        if term not in known:
            for node in postorder([term], known):
                known[node] = node.op is not ops.VAR and all(known[a] for a in node.args)
        return known[term]

    def deserves_a_name(self, term: Expr) -> bool:
        """Negation and `abs` of a float are free as operands, but not once they stand alone."""
        return bool(term.args) and term.op.family not in ("fneg", "fabs") and term not in self
