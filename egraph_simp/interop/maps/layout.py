"""Infix text, built operands first in linear time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from egraph_simp.lowering.text.expression import MAX_LENGTH, TooLong
from egraph_simp.terms.expr import Expr, postorder

ATOM = 100
"""The precedence of a name, a number or a call."""


@dataclass(frozen=True, eq=False)
class Fragment:
    level: int
    parts: tuple[str | Fragment, ...]
    length: int

    def at(self, level: int) -> Fragment:
        """As an operand that has to bind at least as tightly as `level`."""
        return self if self.level >= level else text(ATOM, "(", self, ")")


def text(level: int, *parts: str | Fragment) -> Fragment:
    return Fragment(level, parts, sum(len(p) if isinstance(p, str) else p.length for p in parts))


def called(name: str, *arguments: str | Fragment) -> Fragment:
    parts = [part for argument in arguments for part in (", ", argument)]
    return text(ATOM, f"{name}(", *parts[1:], ")")


def laid_out(root: Expr, spell: Callable[..., Fragment]) -> str:
    """The text that `spell(node, *its operands' texts)` gives."""
    texts: dict[Expr, Fragment] = {}
    for node in postorder([root]):
        texts[node] = spell(node, *[texts[a] for a in node.args])
        if texts[node].length > MAX_LENGTH:
            raise TooLong(MAX_LENGTH)
    pieces: list[str] = []
    stack: list[str | Fragment] = [texts[root]]
    while stack:
        if isinstance(item := stack.pop(), str):
            pieces.append(item)
        else:
            stack += reversed(item.parts)
    return "".join(pieces)
