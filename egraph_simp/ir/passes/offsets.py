"""Writes an index as `base + offset`, where unrolling turns the offset into a constant.

The copies of the body then share one address register, and each access has an immediate offset.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from egraph_simp.ir.scope import walk
from egraph_simp.ir.speculation import is_less_safe
from egraph_simp.ir.statements import Block, Load, Statement, Store
from egraph_simp.ir.structure import ZERO, transformed
from egraph_simp.ir.weights import Static
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const, make, postorder, variables_of


def expose_offsets(body: Block, assume: Iterable[Expr] = ()) -> Block:
    """Lets are not looked through, so this follows `simplify_all`."""
    static, scopes = Static(body), dict(walk(body, assume))

    def split(access: Statement) -> list[Statement]:
        if isinstance(access, Load | Store):
            base, offset = _split(access.index, static)
            if base is not ZERO and variables_of([offset]):
                scope = scopes[access]
                if not is_less_safe(base + offset, scope, access.index, scope):
                    return [replace(access, index=base + offset)]
        return [access]

    return transformed(body, split)


def _split(index: Expr, static: Static) -> tuple[Expr, Expr]:
    parts: dict[Expr, tuple[Expr, Expr]] = {}
    for node in postorder([index]):
        parts[node] = (node, ZERO)
        if node in static:
            # A plain constant stays where it is, so that the base is shared with its other users.
            parts[node] = (ZERO, node) if variables_of([node]) else (node, ZERO)
        elif any(parts[arg][1] is not ZERO for arg in node.args):
            first, last = node.args[0], node.args[-1]
            if node.op in (ops.ADD, ops.SUB):
                (a, b), (c, d) = parts[first], parts[last]
                parts[node] = _combined(node.op, a, c), _combined(node.op, b, d)
            elif scale := _scale(node):
                base, offset = parts[last if first.op is ops.CONST else first]
                parts[node] = _scaled(base, scale), _scaled(offset, scale)
    return parts[index]


def _scale(node: Expr) -> int:
    """Returns the constant by which the node multiplies its other operand, or 0."""
    first, last = node.args[0], node.args[-1]
    if node.op is ops.MUL:
        return next((int(arg.value) for arg in (first, last) if arg.op is ops.CONST), 0)
    if node.op is ops.SHL and last.op is ops.CONST and 0 <= last.value < 32:
        return 1 << int(last.value)
    return -1 if node.op is ops.NEG else 0


def _combined(op: ops.Op, a: Expr, b: Expr) -> Expr:
    if b is ZERO:
        return a
    if a is ZERO:
        return b if op is ops.ADD else -b
    return make(op, a, b)


def _scaled(term: Expr, scale: int) -> Expr:
    if term.op is ops.CONST:
        return const(term.value * scale)
    if term.op is ops.MUL and term.args[1].op is ops.CONST:
        term, scale = term.args[0], term.args[1].value * scale
    return term if scale == 1 else term * scale
