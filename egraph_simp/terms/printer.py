"""Terms to text that the parser reads back as the same term."""

from __future__ import annotations

import itertools
from collections import Counter

from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder

_TIGHT = ops.PRECEDENCE["*"]
_COMPARISON = ops.PRECEDENCE["<"]
_BITWISE = range(ops.PRECEDENCE["|"], ops.PRECEDENCE["+"])
_ATOM = ops.PREFIX + 1
_MAX_REPEATS = 20_000  # nodes that plain text may repeat before bindings take over


def to_text(expr: Expr, lets: bool | None = None) -> str:
    """With `lets`, each shared operation is bound once, as in `t0 = x + y; t0*t0`.

    By default bindings appear only where plain text would be enormous.
    """
    nodes = postorder([expr])
    if lets is None:
        size: dict[Expr, int] = {}
        for node in nodes:
            size[node] = min(1 + sum([size[a] for a in node.args]), 1 << 62)
        lets = size[expr] > 3 * len(nodes) + _MAX_REPEATS
    names: dict[Expr, str] = {}
    lines = []
    if lets:
        uses = Counter(a for node in nodes for a in node.args)
        taken = {node.value for node in nodes if node.op is ops.VAR}
        fresh = (name for i in itertools.count() if (name := f"t{i}") not in taken)
        for node in nodes:
            if node.args and uses[node] > 1:
                text = _render(node, names)
                names[node] = next(fresh)
                lines.append(f"{names[node]} = {text}")
    return "; ".join([*lines, _render(expr, names)])


def _level(node: Expr) -> int:
    if node.op.symbol in ("-", "~") and len(node.args) == 1:
        return ops.PREFIX
    return ops.PRECEDENCE.get(node.op.symbol, _ATOM)


def _render(root: Expr, names: dict[Expr, str]) -> str:
    pieces: list[str] = []
    stack: list[str | tuple[Expr, int]] = [(root, 0)]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            pieces.append(item)
            continue
        node, floor = item
        if not node.args or node in names:
            pieces.append(names.get(node) or str(node.value))
        else:
            parts = _parts(node)
            stack += reversed(["(", *parts, ")"] if _level(node) < floor else parts)
    return "".join(pieces)


def _parts(node: Expr) -> list[str | tuple[Expr, int]]:
    """The node's own text, and each operand with the least precedence that needs no brackets."""
    sign, level, args = node.op.symbol, _level(node), node.args
    if level == _ATOM:
        parts: list[str | tuple[Expr, int]] = [f"{sign}("]
        for arg in args:
            parts += [(arg, 0), ", "]
        return [*parts[:-1], ")"]
    if len(args) == 1:
        return ["not " if sign == "not" else sign, (args[0], level)]
    left, right = level + (level == _COMPARISON), level + 1
    if level in _BITWISE:  # few readers know where these bind, so sums get brackets
        left, right = level if args[0].op is node.op else _TIGHT, _TIGHT
    return [(args[0], left), sign if level == _TIGHT else f" {sign} ", (args[1], right)]
