"""Powers of two that are known only at run time.

`x << s` is `x * (1 << s)` and `x >> s` is `x // (1 << s)`, so the arithmetic of products and
quotients applies to shifts. `1 << (a + b)` is a product, and `1 << (a - b)` an exact quotient.
"""

from __future__ import annotations

import functools
import math
from typing import Final

from egraph_simp.normal import extrema, interval, prover
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import DIV, MAX, OPAQUE, WHERE, Atom, Value, is_shifted_one
from egraph_simp.terms import ops
from egraph_simp.terms.types import INT

_MAX_COUNT: Final = 128  # A greater constant stays inside the count.
_MAX_FACTORS: Final = 4


def power(scope: FactScope, count: Value) -> Value:
    """Returns `1 << count`, which is 1 for a negative count."""
    algebra = scope.algebra
    if not count.terms and count.const <= _MAX_COUNT:
        return algebra.constant(1 << max(count.const, 0))
    is_divisible = (
        abs(count.const) <= _MAX_COUNT
        and sum(map(abs, count.terms.values())) <= _MAX_FACTORS
        and all([scope.atom_bounds(atom)[0] >= 0 for atom in count.terms])
    )
    if not is_divisible or not prover.nonnegative(scope, count):
        return _single(scope, count)
    sides = []
    for sign in (1, -1):
        factors = [_single(scope, a.value) for a, k in count.terms.items() for _ in range(sign * k)]
        unit = algebra.constant(1 << max(sign * count.const, 0))
        sides.append(functools.reduce(algebra.multiply, factors, unit))
    result = sides[0] if sides[1] is algebra.one else scope.exact_quotient(*sides)
    if result.atom:
        _bound(scope, result.atom, count)
    return result


def _single(scope: FactScope, count: Value) -> Value:
    value = scope.algebra.atom(OPAQUE, (scope.algebra.one, count), INT, ops.SHL)
    assert value.atom
    _bound(scope, value.atom, count)
    return scope.settle(value)


def _bound(scope: FactScope, atom: Atom, count: Value) -> None:
    """The atom is `1 << count`, so its least value divides it."""
    bounds = interval.of_operation(ops.SHL, [(1, 1), scope.bounds(count)])
    scope.limit(atom, bounds)
    if bounds[0] > 1:
        scope.note_multiple(atom, bounds[0])


def is_power(scope: FactScope, value: Value) -> bool:
    """Whether the value is a power of two, which may be a constant or 1."""
    if not value.terms:
        return value.const > 0 and value.const.bit_count() == 1
    if not scope.algebra.has_bits and not scope.powers:
        return False
    if value in scope.powers and scope.bounds(value)[0] > 0:
        return True
    atom, sign = next(iter(value.terms.items()))
    if len(value.terms) == 1 and (atom.kind is MAX or atom.kind is WHERE):
        choices = atom.args[atom.kind is WHERE :]
        return all(is_power(scope, scope.algebra.replace(value, atom, x)) for x in choices)
    factor = math.gcd(value.const, *value.terms.values())
    if factor > 1:
        return factor.bit_count() == 1 and is_power(scope, scope.algebra.shrink(value, factor))
    if len(value.terms) > 1 or value.const or sign < 0:
        return False
    if len(atom.factors) > 1:
        return all([is_power(scope, factor.value) for factor in atom.factors])
    if atom.kind is DIV:
        return scope.atom_bounds(atom)[0] > 0 and all([is_power(scope, x) for x in atom.args])
    return is_shifted_one(atom)


def logarithm(scope: FactScope, value: Value) -> Value | None:
    """Returns a count that is never negative, and by which 1 is shifted to give the value."""
    algebra = scope.algebra
    if not is_power(scope, value):
        return None
    if not value.terms:
        return algebra.constant(value.const.bit_length() - 1)
    if count := scope.powers.get(value):
        return count
    atom, k = next(iter(value.terms.items()))
    if len(value.terms) == 1 and (atom.kind is MAX or atom.kind is WHERE):
        return _chosen_count(scope, value, atom)
    if len(value.terms) > 1 or value.const:
        return None
    if value.atom and is_shifted_one(atom):
        return atom.args[1] if prover.nonnegative(scope, atom.args[1]) else None
    if value.atom and atom.kind is DIV:
        above, below = [logarithm(scope, arg) for arg in atom.args]
        return above and below and algebra.add(above, below, -1)
    if k < 0 or (value.atom and len(atom.factors) == 1):
        return None
    total = algebra.constant(k.bit_length() - 1)
    for factor in atom.factors:
        if (count := logarithm(scope, factor.value)) is None:
            return None
        total = algebra.add(total, count)
    return total


def _chosen_count(scope: FactScope, value: Value, atom: Atom) -> Value | None:
    """The count of a choice among powers is the same choice among their counts."""
    algebra, choices = scope.algebra, atom.args[atom.kind is WHERE :]
    counts = [n for x in choices if (n := logarithm(scope, algebra.replace(value, atom, x)))]
    if len(counts) < len(choices):
        return None
    if atom.kind is WHERE:
        return algebra.atom(WHERE, (atom.args[0], *counts))
    return (extrema.maximum if value.terms[atom] > 0 else extrema.minimum)(scope, counts)


def ratio(scope: FactScope, a: Value, by: Value) -> Value | None:
    """Returns `a // by` for two powers without a common factor, if `by` is never the greater."""
    algebra, above, below = scope.algebra, logarithm(scope, a), logarithm(scope, by)
    if above and below and prover.nonnegative(scope, count := algebra.add(above, below, -1)):
        return power(scope, count)
    if not prover.at_most(scope, by, a):
        return None
    result = scope.exact_quotient(a, by)
    if result.atom:
        scope.limit(result.atom, (1, interval.TOP))
    return result


def within(scope: FactScope, *values: Value) -> list[Value]:
    """The run-time powers that are factors of the values' terms, with their products first."""
    algebra, found = scope.algebra, dict[Value, None]()
    for value in values:
        for atom in value.terms:
            if own := [f for f in atom.factors if is_power(scope, f.value)]:
                found[algebra.monomial(own)] = None
                found.update(dict.fromkeys([factor.value for factor in own]))
            elif atom.kind is MAX:  # A maximum leaves its constant outside.
                sizes = [algebra.scale(value, k, gap) for k in (1, -1) for gap in (0, 1)]
                found.update(dict.fromkeys([x for x in sizes if is_power(scope, x)]))
        for stated in scope.powers:
            if not stated.atom and stated.mask & value.mask and is_power(scope, stated):
                found[stated] = None
    return list(found)


def exponent_gap(scope: FactScope, value: Value, is_equation: bool = False) -> Value | None:
    """For a difference of two powers, returns a value in their counts with the same sign.

    It is negative where the value is, or with `is_equation`, it is 0 where the value is.
    """
    algebra = scope.algebra
    if not 0 < len(value.terms) <= 2 or not algebra.has_bits:
        return None
    sides = [
        algebra.sum({atom: k * sign for atom, k in value.terms.items() if k * sign > 0})
        for sign in (1, -1)
    ]
    if is_equation:
        place = int(value.const < 0)
        sides[place], strict = algebra.offset(sides[place], abs(value.const)), 0
    elif sides[1] is algebra.zero and value.const < 0:  # The next power is the first to reach it.
        sides[1], strict = algebra.constant(1 << (-value.const - 1).bit_length()), 0
    elif sides[0] is algebra.zero and value.const > 0:
        sides[0], strict = algebra.constant(1 << value.const.bit_length() - 1), 0
    elif value.const in (0, -1):
        strict = value.const
    else:
        return None
    above, below = [logarithm(scope, side) for side in sides]
    return above and below and algebra.offset(algebra.add(above, below, -1), strict)
