"""What the ranges and assumptions say of each subterm's width and divisor."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.normal import interval
from egraph_simp.normal.as_written import of_operation
from egraph_simp.normal.interval import EVERYTHING, Interval
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import requirement
from egraph_simp.terms.expr import Expr, leaf, make, postorder
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import INT32

_HEIGHT = 32  # a deeper term stands in its users as a bounded variable, which keeps the work linear


class Knowledge:
    """The answers hold with division total, so also for a term that has left its guard.

    Every subterm needs its bounds, so they come from the quick normal form, not from `Analysis`.
    """

    def __init__(self, assume: Sequence[Expr]) -> None:
        self.assume = assume
        self._normaliser = Normaliser(assume)
        self._in_facts = set(postorder(assume))
        self._shallow: dict[Expr, Expr] = {}
        self._bounds: dict[Expr, Interval] = {}

    def bounds(self, term: Expr) -> tuple[int | None, int | None]:
        self._read(term)
        return interval.to_optional(self._bounds[term])

    def is_safe(self, term: Expr) -> bool:
        """Whether the term's own operation is defined wherever its operands are."""
        need = requirement(term)
        self._read(need)
        return self._normaliser.read([self._shallow[need]])[0] is self._normaliser.algebra.true

    def _read(self, root: Expr) -> None:
        for node in postorder([root], self._shallow):
            shallow = node
            if node.depth > _HEIGHT and node not in self._in_facts:
                shallow = make(node.op, *[self._shallow[a] for a in node.args])
            found = self._measure(shallow)
            if node.type is INT and node.args and not INT32.holds(interval.to_optional(found)):
                # Expanding a nest of choices and quotients can lose what plain intervals keep.
                operands = [self._bounds[a] for a in node.args]
                found = interval.meet(found, of_operation(node.op, operands))
            self._bounds[node] = found
            if shallow.depth >= _HEIGHT and node not in self._in_facts:
                shallow = self._stand_in(node)
            self._shallow[node] = shallow

    def _measure(self, term: Expr) -> Interval:
        if term.type is not INT:
            return EVERYTHING
        return self._normaliser.scope.bounds(self._normaliser.value(term))

    def _stand_in(self, term: Expr) -> Expr:
        name = f"term {len(self._shallow)}"  # no real variable's name holds a space
        return leaf(ops.VAR, term.type, name, *interval.to_optional(self._bounds[term]))
