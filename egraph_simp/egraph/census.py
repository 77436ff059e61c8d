"""Bounds a rule's matches without egglog, whose search nothing interrupts."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from egraph_simp.egraph import language
from egraph_simp.rules.rule import Rule
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.ops import Op

Shape = tuple[Op, tuple["Shape", ...]] | bool
"""A pattern without its names: True is a constant, False is anything."""


@functools.lru_cache(maxsize=4096)
def _shape(pattern: Expr) -> Shape:
    shapes: dict[Expr, Shape] = {}
    for node in postorder([pattern]):
        op, args = language.oriented(node.op, [shapes[a] for a in node.args])
        shapes[node] = (op, tuple(args)) if args else language.is_constant(node)
    return shapes[pattern]


@functools.lru_cache(maxsize=4096)
def _operators(pattern: Expr) -> frozenset[Op]:
    return frozenset(language.oriented(n.op, n.args)[0] for n in postorder([pattern]) if n.args)


class Census:
    """Of operations on numbered classes or terms."""

    def __init__(
        self, rows: Iterable[tuple[int, Op, Sequence[int]]], constants: Iterable[int]
    ) -> None:
        self._by_op: dict[Op, list[tuple[int, Sequence[int]]]] = {}
        for name, op, args in rows:
            for form in language.forms(op, args):
                self._by_op.setdefault(form[0], []).append((name, form[1]))
        self._counts: dict[Shape, dict[int, int]] = {True: dict.fromkeys(constants, 1)}

    def most_matches(self, rule: Rule) -> int:
        return sum(self._count(_shape(rule.lhs)).values())

    def _count(self, shape: Shape) -> dict[int, int]:
        counts = self._counts.get(shape)
        if counts is None:
            assert not isinstance(shape, bool)
            counts = self._counts[shape] = {}
            inner = [(i, self._count(s)) for i, s in enumerate(shape[1]) if s is not False]
            for name, args in self._by_op.get(shape[0], ()) if all(c for _, c in inner) else ():
                ways = 1
                for i, below in inner:
                    ways *= below.get(args[i], 0)
                if ways:
                    counts[name] = counts.get(name, 0) + ways
        return counts


def possible(rules: Sequence[Rule], operators: Iterable[Op]) -> list[Rule]:
    """The rules whose left sides have no operator but these."""
    present = {language.oriented(op, ())[0] for op in operators}
    return [rule for rule in rules if _operators(rule.lhs) <= present]
