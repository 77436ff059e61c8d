"""Prices a kernel by weighing each operation by how often it runs."""

from __future__ import annotations

import copy
import math

from egraph_simp.cost.model import CostModel
from egraph_simp.cost.total import TermScale
from egraph_simp.ir.scope import walk
from egraph_simp.ir.statements import USUAL_TRIPS, Block, For, Load, Store
from egraph_simp.ir.structure import defines, is_static, regions, statements, values
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder, variables_of

_LOAD = 4.0  # A load from global or shared memory costs this much.


def weight(node: Expr, model: CostModel) -> float:
    """Returns the cost of the node's own operation."""
    return TermScale(model).cost([node], [node])


def by_frequency(model: CostModel, body: Block) -> CostModel:
    """Returns the model, told how often each variable of `body` changes."""
    frequency: dict[str, float] = {}
    for statement, scope in walk(body):
        runs = USUAL_TRIPS ** len(scope.loops)
        frequency.update((var.value, runs) for var in defines(statement))
        for region in regions(statement):
            frequency.update(
                (var.value, runs * USUAL_TRIPS**region.repeats) for var in region.defines
            )
    weighed = copy.copy(model)
    # A user's model may be a frozen dataclass.
    object.__setattr__(weighed, "frequency", {**frequency, **model.frequency})
    return weighed


def kernel_cost(body: Block, model: CostModel) -> float:
    """Prices arithmetic and loads as written, so a term in two statements counts twice."""
    static, scale, total = Static(body), TermScale(model), 0.0
    for statement, scope in walk(body):
        roots = values(statement)
        nodes = [node for node in postorder(roots) if node not in static]
        if isinstance(statement, Load | Store) and static.has_offset(statement.index):
            nodes.remove(statement.index)
        runs = math.prod(s.trips if isinstance(s, For) else USUAL_TRIPS for s in scope.loops)
        loads = isinstance(statement, Load) and statement.buffer.space != "local"
        total += (scale.cost(roots, nodes) + _LOAD * loads) * runs
    return total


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
        """An offset is free in an address, and so are a float's sign and `abs` in an operand.

        Under a name, each would be an instruction.
        """
        is_free = term.op.family in ("fneg", "fabs") or self.has_offset(term)
        return bool(term.args) and not is_free and term not in self

    def has_offset(self, term: Expr) -> bool:
        """Returns whether it is `base + offset`, where only unrolling makes the offset constant."""
        if term.op is not ops.ADD or term in self:
            return False
        return term.args[1] in self and bool(variables_of(term.args[1:]))
