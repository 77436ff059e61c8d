"""The bounds of terms, quickly: a conversion or an overflow check asks about every node."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.normal import interval
from egraph_simp.normal.as_written import of_operation
from egraph_simp.normal.interval import EVERYTHING, Interval
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.scope import Scope
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import INT32, Bounds


class Ranges:
    """Follows a term as written, and asks the normal form where a sign or a width is in doubt.

    Neither is enough alone. The normal form knows the assumptions and that `x - x//8*8` is small,
    but spells `x%294*16 + x//294` as `x*16 - x//294*4703`, which may seem negative.
    """

    def __init__(
        self, assume: Sequence[Expr] = (), within: tuple[Normaliser, Scope] | None = None
    ) -> None:
        """The facts are `assume`, or those of a scope that a normaliser has already."""
        self._normaliser = within[0] if within else Normaliser(assume)
        self._scope = within[1] if within else self._normaliser.scope
        self._known: dict[Expr, Interval] = {}

    def bounds(self, term: Expr) -> Bounds:
        return interval.to_optional(self.interval(term))

    def at_least(self, term: Expr, bound: int) -> bool:
        return self.interval(term)[0] >= bound or self._algebraic(term)[0] >= bound

    def at_most(self, term: Expr, bound: int) -> bool:
        return self.interval(term)[1] <= bound or self._algebraic(term)[1] <= bound

    def natural(self, *terms: Expr) -> bool:
        return all(self.interval(term)[0] >= 0 for term in terms)

    def equate(self, term: Expr, other: Expr) -> None:
        """Gives a term the bounds of another, which is equal to it wherever that is defined."""
        self._known[term] = interval.meet(self.interval(term), self.interval(other))

    def _algebraic(self, term: Expr) -> Interval:
        return self._scope.bounds(self._normaliser.value(term))

    def interval(self, term: Expr) -> Interval:
        known = self._known
        for node in () if term in known else postorder([term], known):
            if node.type is not INT:
                known[node] = EVERYTHING
            elif node.op is ops.CONST:
                known[node] = node.value, node.value
            elif node.op is ops.VAR:
                known[node] = self._algebraic(node)
            else:
                low, high = known[node] = of_operation(node.op, [known[a] for a in node.args])
                if low < 0 or high > INT32.high:
                    known[node] = interval.meet((low, high), self._algebraic(node))
        return known[term]
