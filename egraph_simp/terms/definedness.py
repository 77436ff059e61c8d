"""Where a term is defined, as a term, and the value that it has elsewhere."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.terms import ops
from egraph_simp.terms.expr import FALSE, TRUE, Expr, const, fold, make, postorder

_MAX_PRODUCT_BITS = 4 * ops.MAX_BITS


def conjunction(facts: Iterable[Expr]) -> Expr:
    """`a and b and ...`, without repeats and without `True`."""
    return fold(ops.AND, dict.fromkeys(fact for fact in facts if fact is not TRUE) or [TRUE])


def chained(root: Expr, op: ops.Op) -> list[Expr]:
    """The distinct operands of a chain of one operator, from left to right."""
    found: dict[Expr, None] = {}
    stack = [root]
    while stack:
        if (node := stack.pop()) not in found:
            found[node] = None
            if node.op is op:
                stack += node.args[::-1]
    return [node for node in found if node.op is not op]


def conjuncts(fact: Expr) -> list[Expr]:
    """The operands of a chain of `and`s, without `True`."""
    return [node for node in chained(fact, ops.AND) if node is not TRUE]


def divisions(terms: Iterable[Expr]) -> list[Expr]:
    """Every quotient and remainder in the terms, with inner ones first."""
    return [node for node in postorder(list(terms)) if node.op in ops.DIVISIONS]


def requirement(node: Expr) -> Expr:
    """What the node's own operation needs: a divisor that is not zero, or a count that is >= 0."""
    if node.op.defined is None:
        return TRUE
    last = node.args[-1]
    if last.op is ops.CONST:
        return TRUE if node.op.defined(last.value) else FALSE
    if (last.low or 0) > 0:
        return TRUE
    return make(ops.NE if node.op in ops.DIVISIONS else ops.GE, last, const(0))


def definedness(root: Expr) -> Expr:
    """A boolean that holds exactly where `root` is defined. It is itself defined everywhere."""
    safe: dict[Expr, Expr] = {}
    for node in postorder([root]):
        if not node.risky:
            safe[node] = TRUE
            continue
        first, *rest = (safe[a] for a in node.args)
        if node.op in ops.LAZY and any(fact is not TRUE for fact in rest):
            condition = node.args[0]
            if node.op is ops.WHERE:
                rest = [make(ops.WHERE, condition, *rest)]
            else:
                skipped = make(ops.NOT, condition) if node.op is ops.AND else condition
                rest = [make(ops.OR, skipped, rest[0])]
        safe[node] = conjunction([first, *rest, requirement(node)])
    return safe[root]


@functools.lru_cache(maxsize=64)
def _steps(root: Expr) -> list[Expr]:
    """A term is mostly evaluated at many points in a row."""
    return postorder([root])


def total_value(root: Expr, point: Mapping[str, Any]) -> Any:
    """The value with division total, as rules see it (`terms.ops`)."""
    values: dict[Expr, Any] = {}
    for node in _steps(root):
        if node.args:
            value = values[node] = node.op.apply(*[values[a] for a in node.args])
            if node.op is ops.MUL and value.bit_length() > _MAX_PRODUCT_BITS:
                raise Error(f"a product is beyond the limit of {_MAX_PRODUCT_BITS} bits")
        else:
            values[node] = point[node.value] if node.op is ops.VAR else node.value
    return values[root]
