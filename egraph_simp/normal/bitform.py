"""An integer as a polynomial over GF(2) in the bits of other values, its *sources*.

A *word* is a source shifted by a constant. A form is the xor of its terms, and a term is the `&` of
some words and a mask. Masks may be negative, so a form has infinite width as integers do.

Where each term has one word, the form is a matrix over GF(2), stored by its diagonals. To compose
or cancel such maps takes one operation for each diagonal, however wide they are.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

Word = tuple[int, int]
"""The number of a source, and how far it is shifted right. A left shift is negative."""
Monomial = tuple[Word, ...]


class BitForm(NamedTuple):
    """The terms are in order, and none has the mask 0, so equal polynomials are equal tuples.

    A mask is clear wherever the bit of one of its words is known, or lies below the source's first.
    """

    terms: tuple[tuple[Monomial, int], ...] = ()
    const: int = 0

    @classmethod
    def of(cls, terms: Iterable[tuple[Monomial, int]], const: int = 0) -> BitForm:
        masks: dict[Monomial, int] = {}
        for monomial, mask in terms:
            masks[monomial] = masks.get(monomial, 0) ^ mask
        const ^= masks.pop((), 0)
        return cls(tuple(sorted([term for term in masks.items() if term[1]])), const)

    def __xor__(self, other: BitForm) -> BitForm:
        return BitForm.of(self.terms + other.terms, self.const ^ other.const)

    def __and__(self, other: BitForm) -> BitForm:
        products = [
            (tuple(sorted({*x, *y})), j & k)
            for x, j in (*self.terms, ((), self.const))
            for y, k in (*other.terms, ((), other.const))
            if j & k
        ]
        return BitForm.of(products)

    def __or__(self, other: BitForm) -> BitForm:
        return self ^ other ^ (self & other)

    def __invert__(self) -> BitForm:
        return self.flipped(-1)

    def flipped(self, bits: int) -> BitForm:
        return BitForm(self.terms, self.const ^ bits)

    def masked(self, mask: int) -> BitForm:
        if mask == -1:
            return self
        return BitForm(tuple([(x, k & mask) for x, k in self.terms if k & mask]), self.const & mask)

    def shifted(self, right: int) -> BitForm:
        """Shifts left if the count is negative."""
        if not right:
            return self
        terms = []
        for monomial, mask in self.terms:
            if mask := moved(mask, right):
                terms.append((tuple([(source, by + right) for source, by in monomial]), mask))
        return BitForm(tuple(terms), moved(self.const, right))

    @property
    def unknown(self) -> int:
        """The bits that are not constant."""
        bits = 0
        for _, mask in self.terms:
            bits |= mask
        return bits

    @property
    def possible(self) -> int:
        """The bits that are not known to be 0."""
        return self.unknown | self.const

    @property
    def mixed(self) -> int:
        """The bits that depend on more than one bit of the sources."""
        seen = bits = 0
        for monomial, mask in self.terms:
            bits |= mask if len(monomial) > 1 else mask & seen
            seen |= mask
        return bits

    @property
    def is_affine(self) -> bool:
        return all([len(monomial) == 1 for monomial, _ in self.terms])

    @property
    def words(self) -> list[Word]:
        return sorted({word for monomial, _ in self.terms for word in monomial})

    def word(self, word: Word) -> BitForm:
        """The bits of one word that the form depends on."""
        bits = 0
        for monomial, mask in self.terms:
            bits |= mask if word in monomial else 0
        return BitForm((((word,), bits),) if bits else ())


def moved(bits: int, right: int) -> int:
    return bits >> right if right >= 0 else bits << -right


def trailing_zeros(bits: int) -> int:
    """`bits` is not 0."""
    return (bits & -bits).bit_length() - 1


def positions(bits: int) -> Iterator[int]:
    """Yields the places of the ones in a natural number, the lowest first."""
    while bits:
        yield trailing_zeros(bits)
        bits &= bits - 1


def runs(mask: int) -> Iterator[tuple[int, int]]:
    """Yields `(start, stop)` for each run of ones `stop - start`. An endless one has the stop 0."""
    while mask:
        start = mask & -mask
        mask += start
        stop = mask & -mask
        mask -= stop
        yield start, stop


def count_runs(mask: int) -> int:
    return ((mask ^ mask << 1).bit_count() + 1) // 2
