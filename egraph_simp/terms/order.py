"""Canonical operand order: deeper terms first, then variables by name, then constants."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, make, postorder, precedes, swapped
from egraph_simp.terms.ops import Op


def ordered(op: Op, *args: Expr) -> Expr:
    """Builds a term as `make` does, with the operands swapped into canonical order if allowed."""
    if len(args) > 1 and not precedes(args[0], args[1]) and (other := swapped(op, args)):
        return make(other, args[1], args[0], *args[2:])
    return make(op, *args)


def ordered_but_for_guards(op: Op, *args: Expr) -> Expr:
    """Builds a term as `ordered` does, except that `and` and `or` keep their order."""
    return make(op, *args) if op in ops.LAZY else ordered(op, *args)


class _Ordered(dict[Expr, Expr]):
    def __contains__(self, term: Expr) -> bool:  # type: ignore[override]
        return term.in_order or super().__contains__(term)

    def __missing__(self, term: Expr) -> Expr:
        return term


class Orderer:
    """Puts operands in canonical order, and remembers its work for terms that grow between calls.

    `build` may impose another order.
    """

    def __init__(self, build: Callable[..., Expr] = ordered) -> None:
        self._build = build
        self._image: dict[Expr, Expr] = _Ordered() if build is ordered else {}

    def __len__(self) -> int:
        return len(self._image)

    def canonical(self, roots: Sequence[Expr]) -> list[Expr]:
        image = self._image
        for node in postorder(roots, image):
            args = [image[a] for a in node.args]
            image[node] = self._build(node.op, *args) if args else node
        return [image[root] for root in roots]


def canonical(roots: Sequence[Expr]) -> list[Expr]:
    """Returns the roots with all their operands in canonical order."""
    return list(roots) if all([root.in_order for root in roots]) else Orderer().canonical(roots)
