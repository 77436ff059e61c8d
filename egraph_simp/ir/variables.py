"""Replaces variables, finds the terms that do not depend on them, and names new ones."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Iterator

from egraph_simp.ir.effects import touched
from egraph_simp.ir.statements import (
    Allocate,
    Block,
    Call,
    Let,
    Load,
    Store,
)
from egraph_simp.ir.structure import bound_in, stated, statements, values
from egraph_simp.terms import ops
from egraph_simp.terms.expr import (
    Expr,
    make,
    postorder,
    variable,
    variables_of,
)
from egraph_simp.terms.types import Type


class Substitution:
    """Replaces variables by terms. A variable must be added before any term that uses it."""

    def __init__(self) -> None:
        self._image: dict[Expr, Expr] = {}

    def __setitem__(self, var: Expr, value: Expr) -> None:
        self._image[var] = value

    def __call__(self, term: Expr) -> Expr:
        image = self._image
        if term not in image:
            for node in postorder([term], image):
                image[node] = make(node.op, *[image[a] for a in node.args]) if node.args else node
        return image[term]


def definitions(body: Block) -> Substitution:
    """Expands the variable of each transparent let into its value."""
    expand = Substitution()
    for statement in statements(body):
        if isinstance(statement, Let) and not statement.opaque:
            expand[statement.var] = expand(statement.value)
    return expand


class Invariants:
    """The terms that have no `varying` variable. That set may shrink before the variable is met."""

    def __init__(self, varying: Container[Expr]) -> None:
        self._varying = varying
        self._known: dict[Expr, bool] = {}

    def __contains__(self, term: Expr) -> bool:
        known = self._known
        if term not in known:
            for node in postorder([term], known):
                fixed = node.op is not ops.VAR or node not in self._varying
                known[node] = fixed and all(known[a] for a in node.args)
        return known[term]


class Names:
    """Hands out names that nothing in a body, nor anything in `taken`, has."""

    def __init__(self, body: Block = (), taken: Iterable[str] = ()) -> None:
        every = list(statements(body))
        terms = [term for s in every for term in (*values(s), *stated(s))]
        self._taken = {var.value for var in (*bound_in(body), *variables_of(terms))} | {*taken}
        self._taken |= {s.buffer.name for s in every if isinstance(s, Allocate | Load | Store)}
        self._taken |= {buffer.name for s in every for buffer in touched(s)}
        self._taken |= {s.function for s in every if isinstance(s, Call)}
        self._counters: dict[str, Iterator[int]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def claim(self, wanted: str) -> str:
        """`wanted` if it is free, and otherwise with a number after it."""
        name = self._numbered(f"{wanted}_", 1) if wanted in self._taken else wanted
        self._taken.add(name)
        return name

    def variable(self, kind: Type, stem: str = "t") -> Expr:
        return variable(self.claim(self._numbered(stem, 0)), kind)

    def __call__(self, value: Expr) -> Expr:
        """Returns a fresh variable to hold `value`."""
        return self.variable(value.type)

    def _numbered(self, stem: str, first: int) -> str:
        counter = self._counters.setdefault(stem, itertools.count(first))
        return next(name for i in counter if (name := f"{stem}{i}") not in self._taken)
