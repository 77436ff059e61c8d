"""Exact values of terms, in Python's integers. It shares no reasoning with the simplifier."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from egraph_simp.errors import Error, Undefined
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder


class Evaluator:
    """Evaluates fixed roots at many points."""

    def __init__(self, roots: Sequence[Expr]) -> None:
        self._roots = roots
        self._nodes = postorder(roots)

    def __call__(self, point: Mapping[str, Any]) -> list[Any]:
        """A value for each root, or None where it is undefined."""
        values: dict[Expr, Any] = {}
        for node in self._nodes:
            op = node.op
            if op is ops.CONST:
                values[node] = node.value
            elif op is ops.VAR:
                if node.value not in point:
                    raise Error(f"no value is given for {node.value}")
                values[node] = point[node.value]
            else:
                values[node] = _operate(node, [values[a] for a in node.args])
        return [values[root] for root in self._roots]


def _operate(node: Expr, args: list[Any]) -> Any:
    op, first = node.op, args[0]
    if first is None:
        return None
    if op is ops.WHERE:
        return args[1] if first else args[2]
    if op in ops.LAZY:
        return args[1] if bool(first) == (op is ops.AND) else bool(first)
    if None in args or (op.defined and not op.defined(args[-1])):
        return None
    return op.apply(*args)


def evaluate(expr: Expr, point: Mapping[str, Any]) -> Any:
    """The value at one point."""
    (value,) = Evaluator([expr])(point)
    if value is None:
        raise Undefined(f"a division by zero or a negative shift at {dict(point)}")
    return value
