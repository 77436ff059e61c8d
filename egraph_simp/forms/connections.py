"""Finds the single operations that compute a value from others that are known already."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from egraph_simp.forms.book import RecipeBook
from egraph_simp.forms.plan import Step, is_leaf
from egraph_simp.normal.values import Atom, Value
from egraph_simp.terms import ops
from egraph_simp.terms.types import INT

_MAX_STEPS: Final = 3  # One value gets this many new steps at a time.
# A value is compared with this many of the latest values that share an atom.
_MAX_PARTNERS: Final = 48


class Connections:
    """An index of `known`, a list that may grow.

    Each integer is filed under its value at the algebra's random point, which adds as values do.
    """

    def __init__(self, book: RecipeBook, known: Sequence[Value]) -> None:
        self._book, self._known = book, known
        self._indexed: set[Value] = set()
        self._by_sample: dict[int, Value] = {}
        self._by_atom: dict[Atom, list[Value]] = {}
        self._found: set[tuple[Value, Step]] = set()

    def steps(self, values: Iterable[Value]) -> list[tuple[Value, Step]]:
        """The steps for these values that were not returned before."""
        for value in self._known[len(self._indexed) :]:
            self._indexed.add(value)
            if value.terms and value.type is INT:
                self._by_sample[value.linear + value.const] = value
                for atom in value.terms:
                    self._by_atom.setdefault(atom, []).append(value)
        fresh: list[tuple[Value, Step]] = []
        for value in values:
            enough = len(fresh) + _MAX_STEPS
            for step in self._steps(value):
                if (value, step) not in self._found:
                    fresh.append((value, step))
                    if len(fresh) == enough:
                        break
        self._found.update(fresh)
        return fresh

    def _steps(self, value: Value) -> Iterator[Step]:
        for step in self._book.recipes.get(value, ()):
            if all([a in self._indexed or is_leaf(a) for a in step[1]]):
                yield step
        if value.type is INT and not value.atom:
            yield from self._sums(value)

    def _sums(self, value: Value) -> Iterator[Step]:
        """Of two operands that add up to the value, one must have the value's last atom."""
        head, by_sample, constant = value.head, self._by_sample, self._book.algebra.constant
        own = value.linear + value.const
        for other in self._by_atom.get(head, [])[-_MAX_PARTNERS:]:
            if other.linear == value.linear:
                if gap := value.const - other.const:
                    yield ops.ADD if gap > 0 else ops.SUB, (other, constant(abs(gap)))
                continue
            theirs = other.linear + other.const
            if rest := by_sample.get(own - theirs):
                yield ops.ADD, (other, rest)
            elif rest := by_sample.get(theirs - own):
                yield ops.SUB, (other, rest)
            if rest := by_sample.get(own + theirs):
                yield ops.SUB, (rest, other)
            elif other.linear == -value.linear and own + theirs:
                yield ops.SUB, (constant(own + theirs), other)
            times = value.terms[head] // other.terms[head]
            if theirs * times == own:
                yield (ops.NEG, (other,)) if times == -1 else (ops.MUL, (other, constant(times)))
