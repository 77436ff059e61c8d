"""Searches for the fewest shifts, masks and xors that compute a form of bits.

The search works from the last operation inwards, and carries the bits that still matter. Under a
mask or a right shift the others may be anything, which is what lets one mask serve many terms.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Final, NamedTuple

from egraph_simp.normal import bit_reading, truth_tables
from egraph_simp.normal.bitform import BitForm, Monomial, moved, positions, trailing_zeros
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import Value
from egraph_simp.terms import ops
from egraph_simp.terms.ops import Op

MAX_TERMS: Final = 12
_MAX_STATES: Final = 120  # After this many, the parts that are left are written plainly.
_FEW_TERMS: Final = 3
_FEW_SOURCES: Final = 2
_ALL_SPLITS: Final = 4  # A form with more terms is split in a few ways only.
_MAX_AT_HAND: Final = 12  # This many of the latest values that share a source are tried.
_LEFT, _RIGHT, _NONE = range(3)  # These are the shifts that may still come, in their order.


class Circuit(NamedTuple):
    """An operation on other circuits, or else a value that costs nothing."""

    size: int
    op: Op = ops.VAR
    operands: tuple[Circuit, ...] = ()
    value: Value | None = None


def _apply(op: Op, *operands: Circuit) -> Circuit:
    return Circuit(1 + sum([operand.size for operand in operands]), op, operands)


def _join(a: Circuit, b: Circuit, is_disjoint: bool) -> Circuit:
    """A sum is preferred, as an address or a multiply-add can absorb it."""
    return _apply(ops.ADD if is_disjoint else ops.XOR, a, b)


def _smaller(a: Circuit | None, b: Circuit | None) -> Circuit | None:
    return b if b and (not a or b.size < a.size) else a


class BitSearch:
    """Sources are free, and so is whatever `keep` was given."""

    def __init__(self, scope: FactScope) -> None:
        self._scope = scope
        self._at_hand: dict[int, dict[Value, BitForm]] = {}
        self._memo: dict[tuple[BitForm, int, int], Circuit | None] = {}
        self._sources: dict[int, tuple[Value, BitForm]] = {}
        self._limit = _MAX_STATES
        self._goal: object = None  # Every way is tried for these terms, whatever the limit.
        self.work = 0

    def keep(self, value: Value, form: BitForm) -> None:
        if form.terms:
            self._at_hand.setdefault(form.terms[0][0][0][0], {})[value] = form

    def cheapest(self, form: BitForm, care: int = -1) -> Circuit | None:
        """Returns a circuit that agrees with the form on the bits of `care`."""
        # A word of many sources is mostly a sum of fields, which the other planners add up well.
        is_sum = form.is_affine and len({number for number, _ in form.words}) > _FEW_SOURCES
        self._memo, self._limit = {}, _MAX_STATES // 8 if is_sum else _MAX_STATES
        self._goal = form.masked(care).terms, care
        found = self._solve(form, care)
        self.work += len(self._memo)
        return found

    def _constant(self, number: int) -> Circuit:
        return Circuit(0, value=self._scope.algebra.constant(number))

    def _source(self, number: int) -> tuple[Value, BitForm]:
        if number not in self._sources:
            value = self._scope.algebra.sources[number]
            self._sources[number] = value, bit_reading.source(self._scope, value)
        return self._sources[number]

    def _free(self, form: BitForm) -> list[tuple[Value, BitForm]]:
        numbers = dict.fromkeys([number for number, _ in form.words])
        found = [self._source(number) for number in numbers] if len(numbers) == 1 else []
        for number in numbers:
            found += list(self._at_hand.get(number, {}).items())[-_MAX_AT_HAND:]
        return found

    def _solve(self, form: BitForm, care: int, stage: int = _LEFT) -> Circuit | None:
        form = form.masked(care)
        if not form.terms:
            return self._constant(form.const)
        if (key := (form, care, stage)) in self._memo:
            return self._memo[key]
        self._memo[key] = best = None
        free = self._free(form)
        for value, known in free:
            if known.masked(care) == form:
                best = Circuit(0, value=value)
        is_exhaustive = len(form.terms) == 1 or (form.terms, care) == self._goal

        def has_room() -> bool:
            return is_exhaustive or len(self._memo) <= self._limit

        for found in self._ways(form, care, stage, free) if not best and has_room() else ():
            best = _smaller(best, found)
            if (best and best.size == 1) or not has_room():
                break
        if len(form.terms) > 1 and (not best or best.size > 1):
            best = _smaller(best, self._plainly(form, care))
        self._memo[key] = best
        return best

    def _plainly(self, form: BitForm, care: int) -> Circuit | None:
        """Joins the terms as they come, with the copies of each field together."""
        groups: dict[object, list[tuple[Monomial, int]]] = {}
        for monomial, mask in form.terms:
            field = (
                monomial if len(monomial) > 1 else (monomial[0][0], moved(mask, -monomial[0][1]))
            )
            groups.setdefault(field, []).append((monomial, mask))
        total, seen = None, 0
        for group in groups.values():
            copies = self._by_copies(BitForm(tuple(group)))
            for part in map(BitForm, [tuple(group)] if copies else zip(group)):
                if (own := copies or self._solve(part, care)) is None:
                    return None
                total = _join(total, own, care == -1 and not seen & part.possible) if total else own
                seen |= part.possible
        if total and form.const:
            return _join(total, self._constant(form.const), not seen & form.const and care == -1)
        return total

    def _with(self, op: Op, inner: Circuit | None, number: int) -> Circuit | None:
        return inner and _apply(op, inner, self._constant(number))

    def _ways(
        self, form: BitForm, care: int, stage: int, free: list[tuple[Value, BitForm]]
    ) -> Iterator[Circuit | None]:
        """Of two ways that cost the same, the first is taken."""
        unknown, const = form.unknown, form.const
        monomials = {monomial for monomial, _ in form.terms}
        for value, known in sorted(free, key=lambda pair: pair[1].terms != form.terms):
            if monomials.isdisjoint([monomial for monomial, _ in known.terms]):
                continue
            rest = (form ^ known).masked(care)
            if len(rest.terms) < len(form.terms) and (other := self._solve(rest, care)):
                is_disjoint = care == -1 and not known.possible & rest.possible
                yield _join(Circuit(0, value=value), other, is_disjoint)
        last = self._passenger(form) if care == -1 and len(form.terms) > _FEW_TERMS else None
        if last:
            yield self._joined(form, form ^ last, care)
            return
        if const:  # A constant goes last, so that roots which differ in it share all the rest.
            is_disjoint = care == -1 and not const & unknown
            inner = self._solve(BitForm(form.terms), care, stage)
            yield self._with(ops.ADD if is_disjoint else ops.XOR, inner, const)
            if not const & unknown:
                yield self._with(ops.BITOR, self._solve(form, care & ~const, stage), const)
        counts = self._counts(form, free)
        if stage == _LEFT:  # A mask before the shift keeps the values small.
            room = trailing_zeros(form.possible)
            for k in dict.fromkeys([*[-k for k in counts if 0 < -k <= room], room]):
                if k:
                    yield self._with(
                        ops.MUL, self._solve(form.shifted(k), care >> k, _RIGHT), 1 << k
                    )
        if care & ~form.possible:
            inner = self._solve(form, form.possible, stage)
            yield self._with(ops.BITAND, inner, self._shortest_mask(form.possible, care))
        for k in counts if stage != _NONE else ():
            if k > 0:
                yield self._with(ops.SHR, self._solve(form.shifted(-k), care << k, _NONE), k)
        yield self._by_copies(form)
        if not form.is_affine:
            yield self._by_table(form, care)
            yield from self._by_factors(form, care)
        for part in _splits(form):
            yield self._joined(form, part, care)

    def _joined(self, form: BitForm, part: BitForm, care: int) -> Circuit | None:
        rest = form ^ part
        if (a := self._solve(part, care)) and (b := self._solve(rest, care)):
            return _join(a, b, care == -1 and not part.possible & rest.possible)
        return None

    def _passenger(self, form: BitForm) -> BitForm | None:
        """A constant or a whole source that the rest does not touch. Adding it is left to last."""
        if form.const and not form.const & form.unknown:
            return BitForm((), form.const)
        taken, numbers = form.mixed | form.const, [number for number, _ in form.words]
        for term in form.terms:
            ((number, by), *_), mask = term
            is_alone = not mask & taken and numbers.count(number) == 1
            if is_alone and by <= 0 and self._source(number)[1].unknown << -by == mask:
                return BitForm((term,))
        return None

    def _shortest_mask(self, ones: int, care: int) -> int:
        """Fills in the bits that do not matter, if that gives the mask of a remainder."""
        filled = (1 << ones.bit_length()) - 1
        return filled if ones > 0 and filled & care == ones else ones

    def _counts(self, form: BitForm, free: list[tuple[Value, BitForm]]) -> list[int]:
        """The shifts that would leave a word unshifted, or in line with a value at hand."""
        found = [by for _, by in form.words]
        first = form.words[0]
        for _, known in free:
            if len(known.terms) == len(form.terms) and (word := known.words[0])[0] == first[0]:
                found.append(first[1] - word[1])
        return list(dict.fromkeys(found))

    def _by_copies(self, form: BitForm) -> Circuit | None:
        """Copies of one field that do not overlap are a product. Others still share its mask."""
        if len(form.terms) < 2 or form.const or not form.is_affine or form.unknown < 0:
            return None
        fields = {(number, moved(k, -by)) for ((number, by),), k in form.terms}
        if len(fields) > 1:
            return None
        lowest = BitForm(form.terms[-1:])
        (((_, right),), mask), count = form.terms[-1], trailing_zeros(lowest.unknown)
        factor = sum([k // mask for _, k in form.terms])
        ways = []
        for k in dict.fromkeys((max(-right, 0), count, 0)):
            if field := self._solve(lowest.shifted(k), -1, _RIGHT):
                copies = positions(factor << k) if form.mixed else ()
                total = None
                for scale in [1 << place for place in copies] or [factor << k]:
                    copy = _apply(ops.MUL, field, self._constant(scale)) if scale > 1 else field
                    total = _apply(ops.XOR, total, copy) if total else copy
                    total = total._replace(size=total.size - field.size * (total is not copy))
                ways.append(total)
        return min(filter(None, ways), key=lambda way: way.size, default=None)

    def _by_table(self, form: BitForm, care: int) -> Circuit | None:
        words = form.words
        if len(words) > len(truth_tables.WORDS):
            return None
        operands = [form.word(word) for word in words]
        whole = form.flipped(~care) if form.const == care else form
        table = truth_tables.table_of(whole, words, operands)
        circuits = [c for operand in operands if (c := table and self._solve(operand, care))]
        if not table or len(circuits) < len(words):
            return None
        return truth_tables.build(table, circuits, _apply)

    def _by_factors(self, form: BitForm, care: int) -> Iterator[Circuit]:
        """Takes out a word that is `&`ed or `|`ed with all the rest."""
        for word in form.words:
            own = form.word(word)
            within = BitForm.of(
                [(tuple([w for w in x if w != word]), k) for x, k in form.terms if word in x]
            )
            without = BitForm(
                tuple([term for term in form.terms if word not in term[0]]), form.const
            )
            for op, rest, matters in (
                (ops.BITAND, within, care & own.unknown),
                (ops.BITOR, without, care),
            ):
                if not rest.terms or op.apply(own, rest) != form:
                    continue
                if (a := self._solve(own, care)) and (b := self._solve(rest, matters)):
                    yield _apply(op, b, a)


def _splits(form: BitForm) -> Iterator[BitForm]:
    """Yields one side of each way to part the terms in two. The constant may go with either."""
    terms = form.terms
    groups: list[tuple[tuple[Monomial, int], ...]] = []
    if len(terms) <= _ALL_SPLITS:
        for size in range(1, len(terms)):
            groups += [(terms[0], *rest) for rest in itertools.combinations(terms[1:], size - 1)]
    else:
        first = terms[0][0][0][0]
        groups.append(tuple([term for term in terms if term[0][0][0] == first]))
        groups.append(tuple([term for term in terms if term[1] & terms[0][1]]))
        groups.append(tuple([term for term in terms if len(term[0]) == 1]))
        groups += [terms[:1], terms[-1:]]
    for group in dict.fromkeys(groups):
        if 0 < len(group) < len(terms):
            yield BitForm(group)
            if form.const:
                yield BitForm(group, form.const)
