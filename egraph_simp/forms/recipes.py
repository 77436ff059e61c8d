"""Fills the recipe book with other ways to compute each kind of atom, or a sum that holds one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Final

from egraph_simp.forms import conditions, fractions, shifts
from egraph_simp.forms.book import RecipeBook
from egraph_simp.forms.plan import Step
from egraph_simp.normal import bits, division, extrema, facts, multiples, operations, prover
from egraph_simp.normal.values import (
    DIV,
    LEAF,
    MAX,
    OPAQUE,
    PRODUCT,
    TDIV,
    WHERE,
    Atom,
    Terms,
    Value,
    content,
    divisor_of,
)
from egraph_simp.terms import ops
from egraph_simp.terms.types import BOOL

_MAX_SIBLINGS: Final = 16
_MAX_TERMS: Final = 24  # A longer sum is not tried inside its atoms.


def study_atom(book: RecipeBook, atom: Atom) -> None:
    """Offers the atom's definition, whose operands are all simpler than it, and its variants."""
    if atom not in book.definitions:
        op, args = book.definitions[atom] = _definition(book, atom)
        book.offer(atom.value, op, *args)
        if atom.kind is DIV or atom.kind is TDIV:
            _remainder(book, atom.value, ops.MOD if atom.kind is DIV else ops.TMOD, *atom.args)
    if (key := (atom, book.is_thorough)) in book.studied:
        return
    book.studied.add(key)
    if book.has_powers and book.is_thorough:
        for recipe in shifts.of_atom(book.scope, atom):
            book.offer(*recipe)
    if atom.kind is MAX:
        _extremum(book, atom, 1, book.algebra.zero)
    elif atom.kind is PRODUCT:
        _monomial(book, atom)
    elif atom.kind is WHERE:
        condition, a, b = atom.args
        book.offer(atom.value, ops.WHERE, book.algebra.negate(condition), b, a)
    elif atom.type is BOOL:
        conditions.study(book, atom)
    elif atom.kind is DIV and book.is_thorough:
        (_by_value if atom.args[1].terms else _by_constant)(book, atom)
        if book.has_powers and atom.args[1].terms:
            for recipe in shifts.of_fields(book.scope, atom, list(book.definitions)):
                book.offer(*recipe)


def _definition(book: RecipeBook, atom: Atom) -> Step:
    algebra, kind, args = book.algebra, atom.kind, atom.args
    if kind is PRODUCT:
        return ops.MUL, (algebra.monomial(atom.factors[:-1]), atom.factors[-1].value)
    if kind is MAX:
        return ops.MAX, (extrema.greatest(algebra, args[:-1]), args[-1])
    if kind in (DIV, TDIV, WHERE, OPAQUE):
        return {DIV: ops.DIV, TDIV: ops.TDIV, WHERE: ops.WHERE}.get(kind, atom.op), args
    return conditions.definition(algebra, atom)


def study_sum(book: RecipeBook, target: Value) -> None:
    """Offers recipes that take the target's other terms into one of its atoms."""
    if (key := (target, book.is_thorough)) in book.studied or target.is_affine:
        return
    book.studied.add(key)
    has_product = False
    for atom, k in target.terms.items():
        kind = atom.kind
        if kind is LEAF:
            continue
        study_atom(book, atom)
        has_product |= kind is PRODUCT
        if target.atom or len(target.terms) > _MAX_TERMS:
            continue
        if kind is MAX or kind is WHERE:
            _take_inside(book, target, atom)
        elif kind is DIV and book.is_thorough:
            _around_quotient(book, target, atom)
        elif kind is OPAQUE and atom.op in (ops.XOR, ops.BITOR) and book.is_thorough:
            _widen_bits(book, target, atom, k)
    if has_product and len(target.terms) <= _MAX_TERMS:
        _factor(book, target)
    if book.has_powers and len(target.terms) <= _MAX_TERMS:
        for recipe in shifts.of_multiples(book.scope, target):
            book.offer(*recipe)
    if book.scope.zeros and book.is_thorough and len(target.terms) <= _MAX_TERMS:
        for whole, a, by in fractions.of_sum(book.scope, target):
            if by is not book.algebra.one:
                book.offer(whole, ops.DIV, a, by)


def study_digit(book: RecipeBook, terms: Terms, coarse: Atom) -> None:
    """Offers x//7 - 4*(x//28) as x//7 % 4, if the sum has both quotients."""
    dividend, by = coarse.args
    for fine in () if by.terms else terms:
        if fine.kind is DIV and fine.args[0] is dividend and not fine.args[1].terms:
            ratio, inexact = divmod(by.const, fine.args[1].const)
            if ratio > 1 and not inexact:
                _remainder(book, coarse.value, ops.MOD, fine.value, book.algebra.constant(ratio))


def _remainder(book: RecipeBook, whole: Value, op: ops.Op, a: Value, by: Value) -> None:
    algebra = book.algebra
    rest = algebra.rest(a, whole, by)
    if by.terms and book.scope.zeros:
        rest = book.scope.settle(rest)
    if op is ops.MOD and not by.terms and a.terms and (c := by.const) > 0:
        terms = a.terms
        if max(map(abs, terms.values())) > c << 8:  # Nested remainders would outgrow any width.
            terms = {atom: k % c for atom, k in terms.items() if k % c}
        if book.scope.residues:
            multiples = {x: math.gcd(*book.scope.congruence(x.value)) for x in terms}
            terms = {atom: k for atom, k in terms.items() if k * multiples[atom] % c}
        if terms and terms != a.terms:
            book.offer(rest, op, algebra.sum(terms, a.const % c), by)
    book.offer(rest, op, a, by)
    if by.terms:
        book.factors[by] = None


def _divide(book: RecipeBook, whole: Value, a: Value, by: Value) -> None:
    """Offers a // by, which is `whole`, and the remainder that goes with it."""
    book.offer(whole, ops.DIV, a, by)
    _remainder(book, whole, ops.MOD, a, by)


def _by_constant(book: RecipeBook, atom: Atom) -> None:
    algebra, scope, (a, by) = book.algebra, book.scope, atom.args
    c = by.const
    if c < 2:
        return
    opposite = algebra.scale(a, -1, c - 1)
    if a.const or any(k < 0 for k in a.terms.values()):
        _divide(book, algebra.scale(atom.value, -1), opposite, by)
    if c & (c - 1):
        if a.const == c - 1:
            _divide(
                book, algebra.scale(atom.value, -1), algebra.offset(a, 1 - c), algebra.constant(-c)
            )
        _two_valued(book, atom, algebra.add(a, atom.value, -c))
    nearest = {x: (k + (c - 1) // 2) % c - (c - 1) // 2 for x, k in a.terms.items()}
    if len({1, *map(abs, nearest.values())}) < len({1, *map(abs, a.terms.values())}) or any(
        abs(k) == 1 != abs(a.terms[x]) for x, k in nearest.items()
    ):
        _shifted(book, atom, algebra.sum({x: k for x, k in nearest.items() if k}, a.const))
    steps = dict.fromkeys(division.constant_factors(a, c))
    siblings = [
        other
        for other in book.definitions
        if other.kind is DIV and other.mask & atom.mask and not other.args[1].terms
    ]
    for other in siblings[:_MAX_SIBLINGS]:
        for fine, coarse in ((atom, other), (other, atom)) if other is not atom else ():
            _chain(book, fine, coarse)
            _carry(book, fine, coarse)
    for step in steps:
        if step < c:
            inner = division.quotient(scope, a, algebra.constant(step))
            _divide(book, atom.value, inner, algebra.constant(c // step))


def _chain(book: RecipeBook, fine: Atom, coarse: Atom) -> None:
    """Offers one quotient as a quotient of the other, as x // 12 is (x // 4) // 3."""
    algebra, scope = book.algebra, book.scope
    (a, c), (b, d) = fine.args, coarse.args
    shared = [x for x in a.terms if x in b.terms]
    if not shared:
        return
    ratio, inexact = divmod(a.terms[shared[0]] * d.const, b.terms[shared[0]] * c.const)
    if inexact or ratio < 2:
        return
    by = algebra.constant(ratio)
    if d.const % ratio == 0:
        _divide(book, coarse.value, division.quotient(scope, b, algebra.shrink(d, ratio)), by)
    if coarse in (whole := division.quotient(scope, fine.value, by)).terms:
        _divide(book, whole, fine.value, by)


def _carry(book: RecipeBook, first: Atom, second: Atom) -> None:
    """Offers `(x + 5)//3 - x//3` as `(x % 3 + 5)//3`."""
    algebra, (a, by), (b, other) = book.algebra, first.args, second.args
    if by is other and b.terms.items() <= a.terms.items():
        rest = algebra.add(a, second.value, -by.const)
        gap = algebra.add(first.value, second.value, -1)
        for whole in range(-3, 4):
            dividend = algebra.offset(rest, whole * by.const)
            book.offer(algebra.offset(gap, whole), ops.DIV, dividend, by)
            opposite = algebra.scale(dividend, -1, by.const - 1)
            book.offer(algebra.scale(gap, -1, -whole), ops.DIV, opposite, by)


def _shifted(book: RecipeBook, atom: Atom, dividend: Value) -> None:
    """Offers a dividend that differs from the atom's by a multiple of the divisor."""
    algebra, (a, by) = book.algebra, atom.args
    if extra := division.divide_exactly(book.scope, algebra.add(dividend, a, -1), by):
        _divide(book, algebra.add(atom.value, extra), dividend, by)


def _by_value(book: RecipeBook, atom: Atom) -> None:
    algebra, scope, (a, by) = book.algebra, book.scope, atom.args
    if scope.bounds(by)[0] < 1:
        return
    low, high = scope.atom_bounds(atom)
    if low == 0 and high > 1 and prover.at_most(scope, a, algebra.scale(by, 2), 1):
        scope.limit(atom, (0, 1))
    _two_valued(book, atom, atom.value)
    _two_valued(book, atom, algebra.rest(a, atom.value, by))
    if a.const == -1:
        book.offer(algebra.offset(atom.value, 1), ops.CEILDIV, algebra.offset(a, 1), by)
    if a.const:
        _divide(book, algebra.scale(atom.value, -1, -1), algebra.scale(a, -1, -1), by)
    factors = [f.value for x in by.terms for f in x.factors]
    scale = algebra.constant(divisor_of(by))
    for first in dict.fromkeys((*list(book.factors)[:_MAX_SIBLINGS], *factors, scale)):
        second = division.divide_exactly(scope, by, first)
        if second and algebra.one not in (first, second) and scope.bounds(first)[0] > 0:
            for x, y in ((first, second), (second, first)):
                _divide(book, atom.value, division.quotient(scope, a, x), y)
    for parts in fractions.of_quotient(scope, atom) if multiples.are_known(scope) else ():
        _divide(book, *parts)


def _around_quotient(book: RecipeBook, target: Value, atom: Atom) -> None:
    algebra, scope, (a, by), k = book.algebra, book.scope, atom.args, target.terms[atom]
    least = scope.bounds(by)[0]
    if least < 1:
        return
    if not by.terms:  # Other terms may merge with those of the dividend.
        const = 0 if target.const % k else target.const // k
        near = {x: j // k for x, j in target.terms.items() if x.mask & atom.mask and not j % k}
        del near[atom]
        for plus in dict.fromkeys((algebra.constant(const), algebra.sum(near, const))):
            if plus is not algebra.zero:
                whole, moved = algebra.add(atom.value, plus), algebra.add(a, plus, least)
                book.offer(whole, ops.DIV, moved, by)
                book.offer(
                    algebra.scale(whole, -1), ops.DIV, algebra.scale(moved, -1, least - 1), by
                )
    if least & (least - 1):
        _two_valued(book, atom, algebra.scale(atom.value, k))
        _two_valued(book, atom, algebra.scale(atom.value, k, target.const))


def _two_valued(book: RecipeBook, quotient: Atom, value: Value) -> None:
    """Where a quotient has only two values, a comparison tells which."""
    algebra, scope, (a, by) = book.algebra, book.scope, quotient.args
    low, high = scope.atom_bounds(quotient)
    if high - low == 1:
        upper = operations.at_least(scope, a, algebra.scale(by, high))
        slope, rest = algebra.long_division(value, quotient.value)
        choices = []
        for end, fact in ((high, upper), (low, algebra.negate(upper))):
            choice, inner = algebra.add(rest, slope, end), facts.branch(scope, fact)
            choices.append(operations.refine(inner, choice) if inner else choice)
        book.offer(value, ops.WHERE, upper, *choices)


def _groupings(book: RecipeBook, atom: Atom) -> Iterator[tuple[Value, Value]]:
    """Pairs of values whose maximum is the atom."""
    algebra, args = book.algebra, atom.args
    groups: list[tuple[Value, ...]] = [args[-1:]]
    if len(args) > 2:
        groups += [(a,) for a in args if (book.is_thorough and len(args) < 5) or not a.terms]
        for key in dict.fromkeys([term for a in args for term in a.terms.items()]):
            groups.append(tuple(a for a in args if key in a.terms.items()))
        groups.append(tuple(a for a in args if a.lead < 0))
    for group in list(dict.fromkeys(groups))[:6]:
        if 0 < len(group) < len(args):
            rest = [a for a in args if a not in group]
            yield extrema.greatest(algebra, rest), extrema.greatest(algebra, group)


def _extremum(book: RecipeBook, atom: Atom, times: int, plus: Value) -> None:
    """Offers atom*times + plus and its negation, also with either operand's constant outside."""
    algebra = book.algebra
    if times < 0:
        times, plus = -times, algebra.scale(plus, -1)
    whole = algebra.add(plus, atom.value, times)
    for pair in _groupings(book, atom):
        a, b = [algebra.add(plus, v, times) for v in pair]
        for shift in {0, -a.const, -b.const} if plus is algebra.zero else (0,):
            book.offer(
                algebra.offset(whole, shift), ops.MAX, *[algebra.offset(v, shift) for v in (a, b)]
            )
            negated = [algebra.scale(v, -1, -shift) for v in (a, b)]
            book.offer(algebra.scale(whole, -1, -shift), ops.MIN, *negated)
        if algebra.add(a, b) is algebra.zero:
            book.offer(whole, ops.ABS, a)
            book.offer(whole, ops.ABS, b)


def _take_inside(book: RecipeBook, target: Value, atom: Atom) -> None:
    """Offers `x + max(y - x, z)` as `max(y, x + z)`, and likewise for `where`."""
    algebra, k = book.algebra, target.terms[atom]
    others = algebra.replace(target, atom, algebra.zero)
    inside = [x for arg in atom.args[atom.kind is WHERE :] for x in arg.terms]
    cancelling = {x: j for x, j in others.terms.items() if x in inside}
    choices = [others, algebra.constant(others.const), algebra.sum(cancelling, others.const)]
    if book.is_thorough:
        choices += [algebra.zero, algebra.sum(cancelling)]
        alike = {
            x: j for x, j in others.terms.items() if x.kind is WHERE and x.args[0] is atom.args[0]
        }
        choices += [algebra.sum(alike)]
        choices += [algebra.sum({x: j}) for x, j in cancelling.items()]
        for other, j in others.terms.items():
            if other.kind is MAX is atom.kind and j == -k:
                _clamp(book, atom, other, algebra.replace(others, other, algebra.zero), k)
    for plus in dict.fromkeys(choices):
        common = math.gcd(k, content(plus), plus.const)
        for unit in dict.fromkeys((1, common)):
            if atom.kind is MAX:
                _extremum(book, atom, k // unit, algebra.shrink(plus, unit))
            else:
                whole = algebra.add(algebra.shrink(plus, unit), atom.value, k // unit)
                _choice(book, whole, atom.args[0])


def _clamp(book: RecipeBook, first: Atom, second: Atom, others: Value, k: int) -> None:
    """Offers `max(d + 5, 0) - max(d, 0)` as `d + 5` held between 0 and 5."""
    algebra = book.algebra
    if len(first.args) != 2 or len(second.args) != 2:
        return
    for (a, b), (c, d) in itertools.product(
        (first.args, first.args[::-1]), (second.args, second.args[::-1])
    ):
        rise = algebra.add(a, b, -1)
        lead = algebra.add(rise, algebra.add(c, d, -1), -1)
        if not lead.terms and lead.const > 0:
            base = algebra.add(algebra.add(first.value, second.value, -1), algebra.add(d, b, -1))
            outside = algebra.add(others, algebra.add(b, d, -1), k).const
            for shift in {-rise.const, 0 if outside % k else outside // k}:
                whole, top = algebra.offset(base, shift), algebra.offset(lead, shift)
                floor = extrema.greatest(
                    algebra, [algebra.offset(rise, shift), algebra.constant(shift)]
                )
                book.offer(whole, ops.MIN, floor, top)
                book.offer(
                    algebra.scale(whole, -1),
                    ops.MAX,
                    algebra.scale(floor, -1),
                    algebra.scale(top, -1),
                )


def _choice(book: RecipeBook, whole: Value, condition: Value) -> None:
    """Offers `whole` as one choice, into which all its choices on this condition go."""
    algebra, branches = book.algebra, [whole, whole]
    for atom in whole.terms:
        if atom.kind is WHERE and atom.args[0] is condition:
            for i, by in enumerate(atom.args[1:]):
                branches[i] = algebra.add(
                    branches[i], algebra.add(by, atom.value, -1), whole.terms[atom]
                )
    book.offer(whole, ops.WHERE, condition, *branches)
    book.offer(whole, ops.WHERE, algebra.negate(condition), *branches[::-1])


def _widen_bits(book: RecipeBook, target: Value, atom: Atom, k: int) -> None:
    """If 0 <= b < 8, then (a ^ b) + 8*h is (a + 8*h) ^ b."""
    algebra, scope = book.algebra, book.scope
    for wide, narrow in (atom.args, atom.args[::-1]):
        if (width := bits.width(scope, narrow)) is None:
            continue
        unit = 1 << width
        rest = algebra.replace(target, atom, algebra.zero)
        high = algebra.scale(algebra.split(rest, unit * k)[0], unit)
        near = algebra.sum({x: j for x, j in high.terms.items() if x.mask & wide.mask})
        for extra in (high, near):
            whole = algebra.add(atom.value, extra)
            book.offer(whole, atom.op, algebra.add(wide, extra), narrow)
    if k > 1 and not k & (k - 1):
        scaled = [algebra.scale(v, k) for v in (atom.value, *atom.args)]
        book.offer(scaled[0], atom.op, *scaled[1:])


def _monomial(book: RecipeBook, atom: Atom) -> None:
    algebra, factors = book.algebra, atom.factors
    for size in range(1, len(factors) // 2 + 1 if len(factors) < 6 and book.is_thorough else 2):
        for part in dict.fromkeys(itertools.combinations(factors, size)):
            if other := algebra.cofactor(atom, part):
                book.offer(atom.value, ops.MUL, other, algebra.monomial(part))


def _factor(book: RecipeBook, target: Value) -> None:
    """Offers the part of the target that a variable or a known factor divides, as a product."""
    present = [f for atom in target.terms for f in dict.fromkeys(atom.factors)]
    candidates = [f.value for f in dict.fromkeys(present) if present.count(f) > 1]
    if book.is_thorough:
        mask = target.mask
        candidates += [f for f in book.factors if f.terms and not f.mask & ~mask][:_MAX_SIBLINGS]
    for factor in dict.fromkeys(candidates):
        other = _offer_multiple(book, target, factor)
        # In `x*(y + z) + w*(y + z)`, the other factor is the one that is shared.
        if book.is_thorough and len(other.terms) + bool(other.const) > 1:
            _offer_multiple(book, target, other)


def _offer_multiple(book: RecipeBook, target: Value, factor: Value) -> Value:
    """Returns the other factor, without what its coefficients share."""
    algebra = book.algebra
    other = algebra.long_division(target, factor)[0]
    if not other.terms:
        return other
    primitive = algebra.shrink(other, divisor_of(other))
    for part in dict.fromkeys((other, primitive)):
        whole = algebra.multiply(part, factor)
        if whole.terms.keys() & target.terms.keys():
            book.offer(whole, ops.MUL, part, factor)
    return primitive
