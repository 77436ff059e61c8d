"""Evaluates terms exactly, in Python's integers. It shares no reasoning with the simplifier."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from egraph_simp.errors import Error, Undefined
from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.expr import Expr, const, postorder, variables_of
from egraph_simp.terms.types import BOOL, INT


class Evaluator:
    """Evaluates fixed roots at many points. A float goes in and comes out as its bit pattern."""

    def __init__(self, roots: Sequence[Expr]) -> None:
        self._roots = roots
        self.nodes = postorder(roots)

    def __call__(self, point: Mapping[str, Any]) -> list[Any]:
        """Returns a value for each root, or None where it is undefined."""
        values: dict[Expr, Any] = {}
        for node in self.nodes:
            op = node.op
            if op is ops.CONST:
                values[node] = node.value
            elif op is ops.VAR:
                if node.value not in point:
                    raise Error(f"no value is given for {node.value}")
                values[node] = point[node.value]
            else:
                values[node] = _operate(op, [values[a] for a in node.args])
        return [values[root] for root in self._roots]

    def columns(self, points: Mapping[str, list[Any]], count: int) -> dict[Expr, list[Any]]:
        """Returns every subterm's values at `count` points, given as a list for each name.

        It is some ten times as fast as a point at a time. A value too big to compute is None too.
        """
        table: dict[Expr, list[Any]] = {}
        partial: set[Expr] = set()
        for node in self.nodes:
            op, args = node.op, [table[a] for a in node.args]
            if not args:
                table[node] = points[node.value] if op is ops.VAR else [node.value] * count
            elif count and partial.isdisjoint(node.args) and _is_total(op, args):
                table[node] = list(map(op.apply, *args))
            else:
                table[node] = [_operate_or_none(op, row) for row in zip(*args, strict=True)]
                if None in table[node]:
                    partial.add(node)
        return table


def _is_total(op: ops.Op, args: list[list[int]]) -> bool:
    if op.defined and not all(map(op.defined, set(args[-1]))):
        return False
    if op is ops.SHL:
        return max(args[1]) <= ops.MAX_BITS
    return op is not ops.MUL or all(max(max(a), -min(a)).bit_length() <= ops.MAX_BITS for a in args)


def _operate(op: ops.Op, args: Sequence[Any]) -> Any:
    first = args[0]
    if first is None:
        return None
    if op is ops.WHERE:
        return args[1] if first else args[2]
    if op in ops.LAZY:
        return args[1] if bool(first) == (op is ops.AND) else bool(first)
    if None in args or (op.defined and not op.defined(args[-1])):
        return None
    value = op.apply(*args)
    if op is ops.MUL:
        ops.check_product(int(value))
    return value


def _operate_or_none(op: ops.Op, args: Sequence[Any]) -> Any:
    try:
        return _operate(op, args)
    except Error:
        return None


def evaluate(expr: Expr, point: Mapping[str, Any]) -> Any:
    """Returns the value at one point. Floats are Python's, and a bfloat16x2 is a pair of them."""
    if not isinstance(expr, Expr) or not isinstance(point, Mapping):
        raise Error("evaluate takes a term (see parse) and a mapping from names to values")
    given = {
        v.value: _checked_value(v, point[v.value]) for v in variables_of([expr]) if v.value in point
    }
    (value,) = Evaluator([expr])(given)
    if value is None:
        raise Undefined(f"a division by zero or a negative shift at {dict(point)}")
    if not expr.type.is_float:
        return value
    numbers = floats.values(expr.type, value)
    return tuple(numbers) if expr.type.lanes > 1 else numbers[0]


def _checked_value(var: Expr, value: Any) -> int:
    try:
        if var.type is INT:
            return operator.index(value)
        if var.type is BOOL:
            return (False, True)[(False, True).index(value)]
        if var.type.lanes > 1 and isinstance(value, Sequence):
            low, high = (ieee.encode(floats.lane_type(var.type), float(v)) for v in value)
            return int(floats.PACK.apply(low, high))
        number = const(value, var.type)
        return int(number.value if number.type is var.type else ieee.encode(var.type, int(value)))
    except (TypeError, ValueError, Error):
        raise Error(f"{var.value} is of type {var.type}, but is given {value!r}") from None
