"""Sums of bitwise functions of the same words, such as `(a | b) - (a & b)`.

Each function is a sum of `&`s of the words, with integer coefficients. Written so, the functions of
a sum may cancel, or add up to a multiple of one other function.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Final

from egraph_simp.normal import bit_reading, bits, division, truth_tables
from egraph_simp.normal.bitform import BitForm
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import DIV, RANK, Atom, Value, is_bitwise
from egraph_simp.terms import ops
from egraph_simp.terms.ops import Op

_PRODUCTS: Final = (3, 5, 6, 7)  # These rows of a truth table have more than one word.
_MAX_TERMS: Final = 12


def shortened(scope: FactScope, value: Value) -> Value:
    """The value with fewer bitwise atoms or fewer terms, if there is such a form."""
    if not 1 < len(value.terms) <= _MAX_TERMS:
        return value
    if (key := (is_bitwise, value)) not in scope.memo:
        scope.memo[key] = value
        scope.memo[key] = _through_quotient(scope, _shortened(scope, value))
    return scope.memo[key]


def _through_quotient(scope: FactScope, value: Value) -> Value:
    """`(a & b) + (a ^ b)//2` is `(2*(a & b) + (a ^ b))//2`."""
    inner = [x for x in value.terms if x.kind is DIV and any(map(is_bitwise, x.args[0].terms))]
    if inner and any(map(is_bitwise, value.terms)) and (merged := division.unnest(scope, value)):
        dividend = _shortened(scope, merged[0])
        if not any(map(is_bitwise, dividend.terms)):
            return division.quotient(scope, dividend, merged[1])
    return value


def _shortened(scope: FactScope, value: Value) -> Value:
    for atom in sorted(filter(is_bitwise, value.terms), key=RANK, reverse=True):
        group = [x for x in value.terms if x.mask & atom.mask]
        better = len(group) > 1 and _regrouped(scope, value, list(filter(is_bitwise, group)))
        if better and _size(better) < _size(value):
            return _shortened(scope, better)
    return value


def _regrouped(scope: FactScope, value: Value, atoms: list[Atom]) -> Value | None:
    algebra = scope.algebra
    forms = [bit_reading.read(scope, atom.value) for atom in atoms]
    whole = BitForm(tuple([term for form in forms for term in form.terms]))
    names = whole.words
    if not 1 < len(names) <= len(truth_tables.WORDS):
        return None
    algebra.meter.charge(4 * len(atoms))
    operands = [whole.word(name) for name in names]
    tables = [truth_tables.table_of(form, names, operands) for form in forms]
    words = [word for operand in operands if (word := bits.write(scope, operand))]
    if len(words) < len(names):
        return None
    rest, total = value, [0] * truth_tables.ROWS
    for atom, table in zip(atoms, tables, strict=True):
        if table is None:
            return None
        k = value.terms[atom]
        rest = algebra.add(rest, atom.value, -k)
        total = [t + k * c for t, c in zip(total, truth_tables.coefficients(table), strict=True)]

    def leftover(table: int, times: int) -> Value:
        """What remains of the value beside this multiple of the function."""
        left = [t - times * c for t, c in zip(total, truth_tables.coefficients(table), strict=True)]
        found = algebra.offset(rest, -left[0])
        for place, word in enumerate(words):
            found = algebra.add(found, word, left[1 << place])
        return found

    def size(choice: tuple[int, int]) -> tuple[int, ...]:
        other = leftover(*choice)
        operations = truth_tables.formulas()[choice[0]].size
        return len(other.terms), operations + bool(other.const) + (choice[1] != 1)

    def apply(op: Op, a: Value, b: Value = algebra.zero) -> Value:
        return algebra.scale(a, -1, -1) if op is ops.INVERT else bits.bitwise(scope, op, a, b)

    products = tuple([total[row] for row in _PRODUCTS])
    if not any(products):
        return leftover(0, 0)
    choices = [(t, k) for t, k in _multiples(products) if _needs_at_most(t, len(words))]
    if not choices:
        return None
    table, times = min(choices, key=size)
    others = leftover(table, times)
    if len(atoms) == 1 and not others.terms.items() < rest.terms.items():
        return None  # In an index, a chance cancellation would only disguise the swizzle.
    return algebra.add(others, truth_tables.build(table, words, apply), times)


def _size(value: Value) -> tuple[int, int]:
    return sum(map(is_bitwise, value.terms)), len(value.terms)


def _needs_at_most(table: int, words: int) -> bool:
    return not any(truth_tables.coefficients(table)[1 << words :])


def _multiples(products: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    """Yields each function of which a multiple has these coefficients, and the factor."""
    direction, size = _direction(products)
    for table, own in _by_direction().get(direction, ()):
        if not size % own:
            yield table, size // own


def _direction(vector: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    size = math.gcd(*vector) * (1 if next(filter(None, vector)) > 0 else -1)
    return tuple([k // size for k in vector]), size


@functools.cache
def _by_direction() -> dict[tuple[int, ...], list[tuple[int, int]]]:
    """A function that is 1 where all words are 0 is left out, as its complement does as well."""
    found: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    for table in range(2, truth_tables.ALWAYS, 2):
        products = tuple([truth_tables.coefficients(table)[row] for row in _PRODUCTS])
        if any(products):
            direction, size = _direction(products)
            found.setdefault(direction, []).append((table, size))
    return found
