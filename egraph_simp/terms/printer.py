"""Prints terms as text that the parser reads back as the same term."""

from __future__ import annotations

import math
from collections import Counter

from egraph_simp.errors import Error
from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.expr import Expr, postorder, unused_names

_TIGHT = ops.PRECEDENCE["*"]
_COMPARISON = ops.PRECEDENCE["<"]
_BITWISE = range(ops.PRECEDENCE["|"], ops.PRECEDENCE["+"])
_ATOM = ops.PREFIX + 1
_MAX_REPEATS = 20_000  # Plain text may repeat this many nodes before bindings take over.


def to_text(expr: Expr, lets: bool | None = None) -> str:
    """Prints a term. With `lets`, each shared operation is bound once, as in `t0 = x + y; t0*t0`.

    By default bindings appear only where plain text would be enormous.
    """
    if not isinstance(expr, Expr):
        raise Error(f"to_text takes one term, not a {type(expr).__name__}")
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
        fresh = unused_names("t", [expr])
        for node in nodes:
            if node.args and uses[node] > 1:
                text = _render(node, names)
                names[node] = next(fresh)
                lines.append(f"{names[node]} = {text}")
    return "; ".join([*lines, _render(expr, names)])


def excerpt(expr: Expr, limit: int = 80) -> str:
    """Returns the text, cut short for a message."""
    text = to_text(expr)
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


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
        if not node.args:
            pieces.append(node.value if node.op is ops.VAR else _constant(node))
        elif node in names:
            pieces.append(names[node])
        else:
            parts = _parts(node)
            if node.args[-1].type.exponent:
                parts = _with_literals(node, parts)
            stack += reversed(["(", *parts, ")"] if _level(node) < floor else parts)
    return "".join(pieces)


def _constant(node: Expr, bare: bool = False) -> str:
    kind = node.type
    if not kind.is_float:  # Python refuses to write thousands of decimal digits.
        return str(node.value) if node.value.bit_length() <= ops.MAX_BITS else hex(node.value)
    number = floats.values(kind, node.value)[0]
    if ieee.encode(kind, number) != node.value:  # It has a NaN's payload, or lanes that differ.
        return f"as_{kind}({node.value:#x})"
    if math.isfinite(number):
        text = ieee.shortest(floats.lane_type(kind), ieee.lanes(kind, node.value)[0])
    else:
        text = f"{'-' * (number < 0)}math.{abs(number)}"
    return text if bare else f"{kind}({text})"


def _with_literals(node: Expr, parts: list[str | tuple[Expr, int]]) -> list[str | tuple[Expr, int]]:
    """Prints float constants without their type where another operand gives it."""
    floating = [a for a in node.args if a.type.is_float]
    if len({a.type for a in floating}) > 1 or all(a.op is ops.CONST for a in floating):
        return parts
    return [
        _constant(p[0], bare=True) if isinstance(p, tuple) and p[0].op is ops.CONST else p
        for p in parts
    ]


def _parts(node: Expr) -> list[str | tuple[Expr, int]]:
    """Returns the node's text and operands, each with the precedence that spares it brackets."""
    sign, level, args = node.op.symbol, _level(node), node.args
    if level == _ATOM:
        parts: list[str | tuple[Expr, int]] = [f"{sign}("]
        for arg in args:
            parts += [(arg, 0), ", "]
        return [*parts[:-1], ")"]
    if len(args) == 1:
        return ["not " if sign == "not" else sign, (args[0], level)]
    left, right = level + (level == _COMPARISON), level + 1
    if level in _BITWISE:  # Few readers know where these bind, so sums get brackets.
        left, right = level if args[0].op is node.op else _TIGHT, _TIGHT
    return [(args[0], left), sign if level == _TIGHT else f" {sign} ", (args[1], right)]
