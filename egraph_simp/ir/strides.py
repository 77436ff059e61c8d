"""Finds what a loop's stride leaves unchanged: with a step of 256, `i % 32` is `start % 32`."""

from __future__ import annotations

from egraph_simp.ir.scope import MAX_DEPTH, Scope
from egraph_simp.ir.statements import For
from egraph_simp.ir.variables import Invariants
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder, substitute, variable
from egraph_simp.terms.types import INT

_PERIODIC = frozenset((ops.MOD, ops.TMOD, ops.BITAND))
_TRIP = variable("loop.trip", INT, 0)  # No name of the user's has a dot.


def without_strides(term: Expr, scope: Scope) -> Expr:
    """Puts a loop's start for its index wherever each trip gives the same. Lets are expanded."""
    for loop in reversed(scope.loops):
        if isinstance(loop, For) and not _takes_unit_steps(loop):
            term = _from_start(term, loop, scope)
    return term


def _takes_unit_steps(loop: For) -> bool:
    return loop.step.op is ops.CONST and abs(loop.step.value) == 1


def _from_start(term: Expr, loop: For, scope: Scope) -> Expr:
    invariant = Invariants({loop.var})
    start, step = scope.expand(loop.start), scope.expand(loop.step)
    steady: dict[Expr, Expr] = {}
    for node in postorder([term]):
        if node.op not in _PERIODIC or node in invariant or node.depth > MAX_DEPTH:
            continue
        # A divisor that is not zero in this trip may be zero in the first.
        if any(n.op.defined and n.args[-1] not in invariant for n in postorder([node])):
            continue
        # So may one whose guard has the index.
        if any(n.op in ops.LAZY and n.risky for n in postorder([node])):
            continue
        first, later = (substitute([node], {loop.var: i})[0] for i in (start, start + step * _TRIP))
        analysis = scope.ranges.analysis(node, start, step)
        if analysis.key(first) == analysis.key(later):
            steady[node] = first
    return substitute([term], steady)[0] if steady else term
