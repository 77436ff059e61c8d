"""The base of all encodings into Z3. It walks terms, encodes logic and calls the solver."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import z3

from egraph_simp.smt.interrupts import checkpoint
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import BOOL

Formula: TypeAlias = Any  # Z3 ships no types.
Outcome: TypeAlias = dict[str, Any] | bool
"""An outcome is a candidate point, True if there is none, or False if the solver gave up."""

COMPARISONS: Mapping[Op, Callable[[Formula, Formula], Formula]] = {
    op: getattr(operator, op.name) for op in (ops.LT, ops.LE, ops.GT, ops.GE, ops.EQ, ops.NE)
}
_LOGIC = {ops.AND: z3.And, ops.OR: z3.Or, ops.NOT: z3.Not}


class Unsupported(Exception):
    """This encoding cannot express the term."""


class Encoding:
    """One query. It has a Z3 context of its own, so threads and earlier queries cannot sway it."""

    def __init__(self) -> None:
        self.context = z3.Context()
        self.images: dict[Expr, Formula] = {}
        self.axioms: list[Formula] = []  # These give the auxiliary symbols their meaning.

    def __call__(self, root: Expr) -> Formula:
        for node in postorder([root], self.images):
            checkpoint(self.context)
            args = [self.images[a] for a in node.args]
            if node.op is ops.CONST and node.value.bit_length() > 2 * ops.MAX_BITS:
                raise Unsupported  # Z3 takes numbers as decimals, which Python refuses to write.
            if node.op in _LOGIC:
                self.images[node] = _LOGIC[node.op](*args)
            elif node.type is BOOL and node.op is ops.CONST:
                self.images[node] = z3.BoolVal(node.value, self.context)
            elif node.type is BOOL and node.op is ops.VAR:
                self.images[node] = z3.Bool(self.fresh_name(), self.context)
            else:
                self.images[node] = self.translate(node, args)
        return self.images[root]

    def fresh_name(self) -> str:
        return f"v{len(self.images)}"

    def translate(self, node: Expr, args: list[Formula]) -> Formula:
        raise NotImplementedError

    def solver(self) -> Any:
        raise NotImplementedError

    def value(self, var: Expr, model: Any) -> Any:
        """Returns the Python value of a variable that is not a boolean."""
        raise NotImplementedError

    def numeral(self, var: Expr, model: Any) -> Formula:
        return model.eval(self.images[var], model_completion=True)

    def solve(self, facts: Iterable[Expr], effort: int) -> Outcome:
        """Looks for a point that satisfies the facts. `effort` counts Z3's steps, never time."""
        formulas = [self(fact) for fact in facts]
        solver = self.solver()
        solver.set("rlimit", effort)
        solver.set("ctrl_c", False)  # Z3 would otherwise install a handler for the whole process.
        solver.add(*formulas, *self.axioms)
        checkpoint(self.context)
        outcome = solver.check()
        checkpoint(self.context)  # An interrupted search must not pass for one that gave up.
        if outcome != z3.sat:
            return bool(outcome == z3.unsat)
        model = solver.model()
        return {
            node.value: z3.is_true(self.numeral(node, model))
            if node.type is BOOL
            else self.value(node, model)
            for node in self.images
            if node.op is ops.VAR
        }
