"""Evaluates two forms at a point without the roundings that a permission lets them differ in.

A regrouped form may overflow, or lose digits, where the original does not. That excuses a
difference only if the form is right without that rounding.
"""

from __future__ import annotations

import decimal
import operator
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from egraph_simp.smt.floats import unfused
from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.custom import expand
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import Expr, make, postorder, variable

# It has the digits for the sum of the greatest and the least float64. Without traps, its
# infinities, NaNs and signed zeros are those of IEEE 754.
_WIDE = decimal.Context(700, decimal.ROUND_HALF_EVEN, decimal.MIN_EMIN, decimal.MAX_EMAX, traps=[])
_ARITHMETIC: Mapping[str, Callable[..., Decimal]] = {
    "fadd": operator.add,
    "fsub": operator.sub,
    "fmul": operator.mul,
    "fdiv": operator.truediv,
    "fma": lambda a, b, c: a * b + c,
    "fneg": Decimal.copy_negate,
    "fabs": Decimal.copy_abs,
}
_COMPARISONS = {
    f"f{name}": getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")
}


class Regrouping:
    def __init__(self, before: Expr, after: Expr, allow: frozenset[str]) -> None:
        before, self._after = expand([before, after])
        self._reassociates = "reassociate" in allow
        forms = [before] if self._reassociates else unfused([before, self._after], allow)
        self._evaluate = Evaluator(forms)
        self._nodes = postorder([self._after])

    def values(self, point: Mapping[str, Any]) -> list[Any]:
        """Returns the values of both forms.

        With `reassociate` the second is rounded only once. Otherwise both have their fused
        operations split, as in a proof.
        """
        found = self._evaluate(point)
        return [*found, self._unrounded(point)] if self._reassociates else found

    def _unrounded(self, point: Mapping[str, Any]) -> Any:
        rounded: dict[Expr, Any] = {}
        exact: dict[Expr, list[Decimal]] = {}  # Each list has a number for each lane.
        with decimal.localcontext(_WIDE):
            for node in self._nodes:
                family, given = node.op.family, [exact[a] for a in node.args if a in exact]
                if family in _ARITHMETIC and len(given) == len(node.args):
                    exact[node] = list(map(_ARITHMETIC[family], *given))
                    lanes = [ieee.encode(floats.lane_type(node.type), x) for x in exact[node]]
                    rounded[node] = floats.PACK.apply(*lanes) if lanes[1:] else lanes[0]
                elif family in _COMPARISONS and len(given) == 2:
                    rounded[node] = _COMPARISONS[family](given[0][0], given[1][0])
                elif not node.args:
                    rounded[node] = point[node.value] if node.op is ops.VAR else node.value
                else:
                    rounded[node] = _operate(node, [rounded[a] for a in node.args])
                if node.type.is_float and node not in exact and rounded[node] is not None:
                    if node.op is ops.WHERE:
                        exact[node] = exact[node.args[1 if rounded[node.args[0]] else 2]]
                    else:
                        exact[node] = list(map(Decimal, floats.values(node.type, rounded[node])))
        return rounded[self._after]


def _operate(node: Expr, values: list[Any]) -> Any:
    """Applies the node's operator to these values, lazily and partially as the evaluator does."""
    operands = [variable(f"x{place}", arg.type) for place, arg in enumerate(node.args)]
    point = {operand.value: value for operand, value in zip(operands, values, strict=True)}
    return Evaluator([make(node.op, *operands)])(point)[0]
