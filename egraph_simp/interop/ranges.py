"""The bounds of terms, quickly: a conversion asks about every node."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.interop.widths import Bounds
from egraph_simp.normal import interval
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.types import INT


class Ranges:
    """`Analysis` knows a little more, but searches for it."""

    def __init__(self, assume: Sequence[Expr] = ()) -> None:
        self._normaliser = Normaliser(assume)
        self._known: dict[Expr, Bounds] = {}

    def bounds(self, term: Expr) -> Bounds:
        if term.type is not INT:
            return None, None
        if term.op is ops.CONST:
            return term.value, term.value
        if term not in self._known:
            value = self._normaliser.value(term)
            self._known[term] = interval.to_optional(self._normaliser.scope.bounds(value))
        return self._known[term]

    def at_least(self, term: Expr, bound: int) -> bool:
        low = self.bounds(term)[0]
        return low is not None and low >= bound

    def at_most(self, term: Expr, bound: int) -> bool:
        high = self.bounds(term)[1]
        return high is not None and high <= bound

    def natural(self, *terms: Expr) -> bool:
        return all(self.at_least(term, 0) for term in terms)
