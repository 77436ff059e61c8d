"""Ways to compute comparisons, conjunctions and their negations."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Final

from egraph_simp.forms import fractions, shifts
from egraph_simp.forms.book import RecipeBook
from egraph_simp.forms.plan import Step
from egraph_simp.normal import division, extrema
from egraph_simp.normal.operations import all_of
from egraph_simp.normal.values import AND, EQ, GE, NOT, Algebra, Atom, Terms, Value
from egraph_simp.terms import ops

_MAX_PARTS: Final = 8  # The parts of a longer conjunction are not tried in pairs.


def definition(algebra: Algebra, atom: Atom) -> Step:
    if atom.kind is AND:
        return ops.AND, (all_of(algebra, atom.args[:-1]), atom.args[-1])
    if atom.kind is NOT:
        return ops.NOT, atom.args
    (value,) = atom.args
    sign = 1 if value.lead > 0 else -1
    sides = algebra.scale(value, sign, -sign * value.const), algebra.constant(-sign * value.const)
    if atom.kind is EQ:
        return ops.EQ, sides
    return (ops.GE, sides) if sign > 0 else (ops.LT, (sides[0], algebra.offset(sides[1], 1)))


def tested(fact: Value) -> tuple[ops.Op, Value] | None:
    """The comparison with zero that a fact is, if it is one."""
    for args, op in ((fact.args_if(GE), ops.GE), (fact.args_if(EQ), ops.EQ)):
        if args:
            return op, args[0]
    args = (fact.args_if(NOT) or (fact,))[0].args_if(EQ)
    return (ops.NE, args[0]) if args else None


def study(book: RecipeBook, atom: Atom) -> None:
    algebra, fact = book.algebra, atom.value
    if test := tested(fact):
        _compare(book, fact, *test)
        # `x % 8 == 0` reads better than `x % 8 < 1`.
        if test[0] is ops.GE and not test[1].is_affine:
            low, high = book.scope.bounds(test[1])
            if high == 0 or low == -1:
                op, gap = (ops.EQ, 0) if high == 0 else (ops.NE, 1)
                plain = book.recipes.pop(fact)
                _compare(
                    book,
                    fact,
                    op,
                    algebra.scale(algebra.offset(test[1], gap), 1 if test[1].lead > 0 else -1),
                )
                book.recipes[fact] += plain
        if test[0] is ops.GE and book.scope.residues:
            _loosen(book, fact, test[1])
        if book.is_thorough and book.scope.zeros:
            for other in fractions.same_sign(book.scope, *test):
                _compare(book, fact, test[0], other)
        if book.is_thorough and book.has_powers:
            for recipe in shifts.of_test(book.scope, fact):
                book.offer(*recipe)
        if book.is_thorough and test[0] is ops.GE:
            if merged := division.unnest(book.scope, test[1]):
                _compare(book, fact, ops.GE, merged[0])
            for factor in division.constant_factors(test[1])[:2]:
                whole = division.quotient(book.scope, test[1], algebra.constant(factor))
                if all(a in book.definitions or a.value.is_affine for a in whole.terms):
                    _compare(book, fact, ops.GE, whole)
    elif atom.kind is AND:
        _conjunction(book, fact, atom.args, negated=False)
    elif atom.kind is NOT and (parts := atom.args[0].args_if(AND)):
        _conjunction(book, fact, parts, negated=True)


def _loosen(book: RecipeBook, fact: Value, value: Value) -> None:
    """Between multiples of 4, `a + 4 <= b` is `a < b`."""
    modulus, residue = book.scope.congruence(value)
    for const in (0, -1):
        if 0 <= residue + const - value.const < modulus:
            _compare(book, fact, ops.GE, book.algebra.offset(value, const - value.const))


def _compare(book: RecipeBook, fact: Value, op: ops.Op, value: Value) -> None:
    algebra = book.algebra
    if not value.terms:
        return
    whole = algebra.offset(value, -value.const)
    lefts = [whole, algebra.zero, algebra.sum({a: k for a, k in value.terms.items() if k > 0})]
    if book.is_thorough and 1 < len(value.terms) < 6:
        is_pair = len(value.terms) == 2 and not value.is_affine
        for atom, k in value.terms.items():
            part = algebra.sum({atom: k})
            lefts += [part, algebra.add(whole, part, -1)] if abs(k) > 1 or is_pair else []
    for left in dict.fromkeys(lefts):
        offer_sides(book, fact, op, value, left)


def offer_sides(book: RecipeBook, fact: Value, op: ops.Op, value: Value, left: Value) -> None:
    """Offers `value op 0` with `left` on one side, give or take a constant."""
    algebra = book.algebra
    right = algebra.add(left, value, -1)
    if not left.terms:
        left, right = algebra.offset(left, -right.const), algebra.offset(right, -right.const)
    pairs = [(left, right)]
    if left.terms and right.terms and right.const:
        pairs.append((algebra.offset(left, -right.const), algebra.offset(right, -right.const)))
    for a, b in pairs:
        if op is ops.GE and (not a.terms or a.const == -1):
            book.offer(fact, ops.LT, b, algebra.offset(a, 1))
        elif op is ops.GE and b.terms and b.const == 1:
            book.offer(fact, ops.GT, a, algebra.offset(b, -1))
        else:
            book.offer(fact, op, a, b)


def offer_apart(book: RecipeBook, fact: Value, terms: Terms) -> None:
    """Offers a comparison with these of its terms alone on one side."""
    if terms:
        part = book.algebra.sum(terms)
        offer_with(book, fact, (part, book.algebra.scale(part, -1)))


def offer_with(book: RecipeBook, fact: Value, available: Iterable[Value]) -> None:
    """Offers a comparison in terms of sums that are at hand."""
    algebra, test = book.algebra, tested(fact)
    for other in available if test else ():
        if not test or (fact, other) in book.studied:
            continue
        book.studied.add((fact, other))
        op, value = test
        head = other.head
        if head not in value.terms:
            continue
        ratio, inexact = divmod(other.terms[head], value.terms[head])
        if not inexact and not algebra.add(other, value, -ratio).terms:
            value = algebra.scale(value, abs(ratio))
        times, inexact = divmod(value.terms[head], other.terms[head])
        if not inexact:
            part = algebra.scale(other, times)
            offer_sides(book, fact, op, value, part if times > 0 else algebra.add(value, part, -1))
            if op is ops.GE and times < 0:
                book.offer(fact, ops.LE, algebra.scale(part, -1), algebra.add(value, part, -1))
            rest = algebra.add(part, value, -1)
            if op is ops.GE and rest.terms:
                book.offer(fact, ops.GT, part, algebra.offset(rest, -1))


def _conjunction(book: RecipeBook, fact: Value, parts: tuple[Value, ...], negated: bool) -> None:
    algebra = book.algebra
    groups = dict.fromkeys(_groups(book, parts))
    book.conjunctions[frozenset(parts)] = None
    for group in groups:
        rest = tuple(p for p in parts if p not in group)
        if group and rest:
            first, second = (group, rest) if parts[0] in group else (rest, group)
            halves = [all_of(algebra, first), all_of(algebra, second)]
            if negated:
                book.offer(fact, ops.OR, *map(algebra.negate, halves))
            else:
                book.offer(fact, ops.AND, *halves)
    if book.is_thorough:
        book.offer(fact, ops.NOT, algebra.negate(fact))
        for op, value in _single_tests(book, parts):
            if negated:
                flipped = (op, algebra.scale(value, -1, -1)) if op is ops.GE else (ops.NE, value)
                op, value = flipped
            _compare(book, fact, op, value)


def _groups(book: RecipeBook, parts: tuple[Value, ...]) -> Iterator[tuple[Value, ...]]:
    yield parts[-1:]
    if book.is_thorough and len(parts) <= _MAX_PARTS:
        for other in book.conjunctions:
            if len(shared := tuple(filter(other.__contains__, parts))) > 1:
                yield shared
        for pair in itertools.combinations(parts, 2):
            if len(parts) > 2 and next(_single_tests(book, pair), None):
                yield pair
        yield tuple(p for p in parts if p.args_if(NOT))


def _single_tests(book: RecipeBook, parts: tuple[Value, ...]) -> Iterator[tuple[ops.Op, Value]]:
    """Yields single comparisons that say as much as all the parts, and might be cheaper."""
    algebra = book.algebra
    values = [value for part in parts for value in part.args_if(GE)]
    if len(values) < len(parts):
        return
    if len(values) == 2 and not (span := algebra.add(values[0], values[1])).terms:
        low = max(values, key=lambda v: v.lead)
        width = span.const + 1
        if low.const % width == 0:  # `8 <= x < 16` is `x // 8 == 1`.
            yield ops.EQ, division.quotient(book.scope, low, algebra.constant(width))
        elif 2 * low.const == span.const:  # `-3 <= x <= 3` is `abs(x) <= 3`.
            yield ops.GE, algebra.scale(_greatest_negation(algebra, values), -1)
    elif algebra.common(values).terms or (
        len({v.const for v in values}) == 1 and len({v.lead > 0 for v in values}) == 1
    ):  # `a < n and b < n` is `max(a, b) < n`.
        yield ops.GE, algebra.scale(_greatest_negation(algebra, values), -1)


def _greatest_negation(algebra: Algebra, values: list[Value]) -> Value:
    return extrema.greatest(algebra, [algebra.scale(v, -1) for v in values])
