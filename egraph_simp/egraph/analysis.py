"""Intervals, congruences and normal forms of e-classes.

They are kept in Python: egglog's integers end at 64 bits, and cannot use a relational fact.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from egraph_simp.egraph.graph import Graph, Union
from egraph_simp.forms.plan import is_given, to_terms
from egraph_simp.normal import interval
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.values import Value
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.types import INT


class ClassAnalysis:
    """`write` gives a cheap term for a normal form."""

    def __init__(self, graph: Graph, normaliser: Normaliser, write: Callable[[Value], Expr]):
        self._graph, self._normaliser, self._write = graph, normaliser, write
        self._first: dict[Value, Expr] = {}

    def add(self, roots: Sequence[Expr]) -> int:
        """Adds terms to the graph, each in the class of those with its normal form."""
        fresh = self._graph.add(roots)
        for term in fresh:
            self._identify(term, self._normaliser.value(term))
        return len(fresh)

    def add_simplified(self, term: Expr) -> int:
        """Adds a term, and what the normal form makes of it if that is news."""
        value = self._normaliser.value(term)
        if value in self._first:
            return self.add([term])
        added = self.add([term, written := self._write(self._normaliser.settled(value))])
        if self._normaliser.value(written) is not value:
            self._graph.merge(Union(term, written))
        return added

    def _identify(self, term: Expr, value: Value) -> None:
        if value not in self._first and is_given(value):
            self._graph.add(leaf := to_terms({}, [value]))
            self._first[value] = leaf[0]
        if (other := self._first.setdefault(value, term)) is not term:
            self._graph.merge(Union(term, other))

    def merge(self, union: Union) -> None:
        """Each side learns the other's interval, and the two may leave only one number."""
        self._graph.merge(union)
        scope = self._normaliser.scope
        a, b = self._normaliser.value(union.a), self._normaliser.value(union.b)
        if a is not b and a.type is INT:
            bounds = interval.meet(scope.bounds(a), scope.bounds(b))
            congruence = interval.both(scope.congruence(a), scope.congruence(b))
            bounds = interval.aligned(bounds, congruence or (1, 0))
            for value in (a, b):
                if bounds != scope.bounds(value):
                    scope.note_span(value, bounds)
            if bounds[0] == bounds[1] and a.terms and b.terms:
                self._identify(union.a, scope.algebra.constant(bounds[0]))

    def proves(self, fact: Expr) -> bool:
        return self._normaliser.read([fact])[0] is self._normaliser.algebra.true
