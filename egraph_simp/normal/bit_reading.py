"""Reads the bits of a value, whether it was written with shifts and masks or with arithmetic.

A value that cannot be taken apart is a source, whose known bits come from its interval and its
congruence.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Final

from egraph_simp.normal import division, interval
from egraph_simp.normal.bitform import BitForm, Word, positions, trailing_zeros
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import DIV, LEAF, Atom, Value, content, divisor_of, is_bitwise
from egraph_simp.terms.types import BOOL

MAX_TERMS: Final = 24  # A longer polynomial is given up.
_MAX_DEPTH: Final = 48
_MAX_SUMMANDS: Final = 40
_MAX_DISJOINT: Final = 6


def read(scope: FactScope, value: Value, depth: int = _MAX_DEPTH) -> BitForm:
    """Returns a form that equals the value wherever the scope's facts hold."""
    if not value.terms:
        return BitForm((), value.const)
    form = scope.bit_forms.get(value)
    if form is None:
        # The reading may come back to this value, which is its own source until then.
        form = scope.bit_forms[value] = source(scope, value)
        if depth and len(value.terms) <= _MAX_SUMMANDS:
            scope.algebra.meter.charge(1)
            found = (
                _atom(scope, value.atom, depth - 1) if value.atom else _sum(scope, value, depth - 1)
            )
            if found is not None and len(found.terms) <= MAX_TERMS:
                form = scope.bit_forms[value] = found
    return form


def source(scope: FactScope, value: Value) -> BitForm:
    """A value and its complement are one source, so `-x` shares its bits with `x - 1`."""
    algebra = scope.algebra
    unknown, ones = interval.known_bits(scope.bounds(value), scope.congruence(value))
    if value.lead < 0:
        value, ones = algebra.scale(value, -1, -1), ones | unknown
    return BitForm.of([(((algebra.source_number(value), 0),), unknown)], ones)


def by_parity(scope: FactScope, form: BitForm) -> BitForm:
    """Returns a shorter form of a lone bit if there is one: no carry reaches bit 0 of a sum."""
    if form.unknown != 1:
        return form
    total = BitForm((), form.const)
    for monomial, _ in form.terms:
        lowest = [_parity(scope, word) for word in monomial]
        total ^= functools.reduce(operator.and_, lowest)
        if len(total.terms) > MAX_TERMS:
            return form
    return total if len(total.terms) < len(form.terms) else form


def _parity(scope: FactScope, word: Word) -> BitForm:
    value = scope.algebra.sources[word[0]]
    if word[1] or len(value.terms) > _MAX_DISJOINT:
        return BitForm((((word,), 1),))
    total = BitForm((), value.const & 1)
    for atom, k in value.terms.items():
        factors = [read(scope, factor.value).masked(k & 1) for factor in atom.factors]
        total ^= functools.reduce(operator.and_, factors)
    return total


def is_about_bits(value: Value) -> bool:
    """Reading the bits of a sum with a product or another quotient in it would be wasted."""
    for atom in value.terms:
        if atom.type is BOOL:
            if not all(map(is_about_bits, atom.args)):
                return False
        elif atom.kind is DIV:
            if atom.args[1].terms or atom.args[1].const & 1:
                return False
        elif atom.kind is not LEAF and not is_bitwise(atom):
            return False
    return True


def has_sum_source(scope: FactScope, form: BitForm) -> bool:
    return not all([scope.algebra.sources[number].atom for number, _ in form.words])


def _atom(scope: FactScope, atom: Atom, depth: int) -> BitForm | None:
    if is_bitwise(atom):
        form: BitForm = atom.op.apply(*[read(scope, arg, depth) for arg in atom.args])
        return form
    if atom.kind is not DIV or atom.args[1].terms or (by := atom.args[1].const) <= 0 or by & 1:
        return None
    count = trailing_zeros(by)  # `x // 24` is `x // 3 >> 3`.
    whole = division.quotient(scope, atom.args[0], scope.algebra.constant(by >> count))
    return read(scope, whole, depth).shifted(count)


def _sum(scope: FactScope, value: Value, depth: int) -> BitForm | None:
    algebra, factor = scope.algebra, content(value)
    if count := trailing_zeros(factor):
        upper = read(scope, algebra.shrink(value, 1 << count), depth)
        return upper.shifted(-count).flipped(value.const % (1 << count))
    if factor > 1 and not value.const % factor:
        field = read(scope, algebra.shrink(value, factor), depth)
        if factor.bit_count() <= MAX_TERMS:
            copies = [field.shifted(-place) for place in positions(factor)]
            if (form := _disjoint(copies)) is not None:
                return form
    counts = value.terms.values()
    if len(counts) <= _MAX_DISJOINT and all([k > 0 and k.bit_count() == 1 for k in counts]):
        parts = [
            read(scope, atom.value, depth).shifted(-trailing_zeros(k))
            for atom, k in value.terms.items()
        ]
        if (form := _disjoint([*parts, BitForm((), value.const)])) is not None:
            return form
    return _from_lowest_atom(scope, value, depth) or _from_odd_terms(scope, value, depth)


def _disjoint(parts: list[BitForm]) -> BitForm | None:
    """The sum of the parts, if it has no carry."""
    seen = 0
    for part in parts:
        if seen & (bits := part.possible):
            return None
        seen |= bits
    return functools.reduce(operator.xor, parts)


def _from_lowest_atom(scope: FactScope, value: Value, depth: int) -> BitForm | None:
    """Reads a sum whose low bits are those of one atom, or their complement.

    Fields that trade places mix their coefficients: `x%2*2 + x//2` is `2*x - 3*(x//2)`, and only
    the residue of -3 shows that the lowest bit is that of `x//2`.
    """
    algebra, odd = scope.algebra, [atom for atom, k in value.terms.items() if k & 1]
    if len(odd) > 1:
        return None
    best, lowest = 0, value
    for low in (odd[0].value, algebra.scale(odd[0].value, -1, -1)):
        if low is value:
            return ~read(scope, odd[0].value, depth)
        gap = algebra.add(value, low, -1)
        if (count := trailing_zeros(divisor_of(gap))) > best:
            best, lowest = count, low
    unit, gap = algebra.constant(1 << best), algebra.add(value, lowest, -1)
    upper = algebra.add(algebra.shrink(gap, unit.const), division.quotient(scope, lowest, unit))
    above = read(scope, upper, depth)
    if odd[0] in gap.terms and has_sum_source(scope, above):  # The carries of `3*x` stay whole.
        return None
    return read(scope, lowest, depth).masked(unit.const - 1) ^ above.shifted(-best)


def _from_odd_terms(scope: FactScope, value: Value, depth: int) -> BitForm | None:
    """The terms that a power of two divides leave the bits below it alone."""
    algebra, odd, step = scope.algebra, {}, 0
    for atom, k in value.terms.items():
        if (multiple := k * math.gcd(*scope.congruence(atom.value))) & 1:
            odd[atom] = k
        else:
            step |= multiple
    step = step or value.const
    if not odd or not step or step & 1:
        return None
    unit = algebra.constant(step & -step)
    low = read(scope, algebra.sum(odd, value.const % unit.const), depth)
    above = read(scope, division.quotient(scope, value, unit), depth)
    return low.masked(unit.const - 1) ^ above.shifted(-trailing_zeros(step))
