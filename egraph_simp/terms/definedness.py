"""Says where a term is defined, and which value rules give it elsewhere."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from egraph_simp.terms import ops
from egraph_simp.terms.expr import FALSE, TRUE, Expr, const, fold, make, postorder


def conjunction(facts: Iterable[Expr]) -> Expr:
    """Returns `a and b and ...`, without repeats and without `True`."""
    return fold(ops.AND, dict.fromkeys([fact for fact in facts if fact is not TRUE]) or [TRUE])


def chained(root: Expr, op: ops.Op) -> list[Expr]:
    """Returns the distinct operands of a chain of one operator, from left to right."""
    found: dict[Expr, None] = {}
    stack = [root]
    while stack:
        if (node := stack.pop()) not in found:
            found[node] = None
            if node.op is op:
                stack += node.args[::-1]
    return [node for node in found if node.op is not op]


def conjuncts(fact: Expr) -> list[Expr]:
    """Returns the operands of a chain of `and`s, without `True`."""
    return [node for node in chained(fact, ops.AND) if node is not TRUE]


def literals(condition: Expr) -> Iterator[Expr]:
    """Yields facts that together say the same. Unlike `conjuncts`, it splits `not (a or b)`."""
    seen, stack = set(), [condition]
    while stack:
        if (fact := stack.pop()) in seen or fact is TRUE:
            continue
        seen.add(fact)
        denied = fact.args[0] if fact.op is ops.NOT else None
        if fact.op is ops.AND:
            stack += fact.args[::-1]
        elif denied is not None and denied.op is ops.OR:
            stack += [make(ops.NOT, arg) for arg in denied.args[::-1]]
        elif denied is not None and denied.op is ops.NOT:
            stack.append(denied.args[0])
        else:
            yield fact


def divisions(terms: Iterable[Expr]) -> list[Expr]:
    """Returns every quotient and remainder in the terms, with inner ones first."""
    return [node for node in postorder(list(terms)) if node.op in ops.DIVISIONS]


def requirement(node: Expr) -> Expr:
    """Returns the condition under which the node's own operation is defined.

    A divisor must not be zero, and a shift count must not be negative.
    """
    if node.op.defined is None:
        return TRUE
    last = node.args[-1]
    if last.op is ops.CONST:
        return TRUE if node.op.defined(last.value) else FALSE
    if (last.low or 0) > 0:
        return TRUE
    return make(ops.NE if node.op in ops.DIVISIONS else ops.GE, last, const(0))


def definedness(root: Expr) -> Expr:
    """Returns a boolean that holds exactly where `root` is defined.

    It is itself defined everywhere.
    """
    safe: dict[Expr, Expr] = {}
    for node in postorder([root]):
        if not node.risky:
            safe[node] = TRUE
            continue
        first, *rest = [safe[a] for a in node.args]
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
    """Caches the order of evaluation, since a term is mostly evaluated at many points in a row."""
    return postorder([root])


def total_value(root: Expr, point: Mapping[str, Any]) -> Any:
    """Evaluates the term with division made total, as `terms.ops` defines it for rules."""
    values: dict[Expr, Any] = {}
    for node in _steps(root):
        if node.args:
            value = values[node] = node.op.apply(*[values[a] for a in node.args])
            if node.op is ops.MUL:
                ops.check_product(value)
        else:
            values[node] = point[node.value] if node.op is ops.VAR else node.value
    return values[root]
