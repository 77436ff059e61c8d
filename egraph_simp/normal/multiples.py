"""Division that facts make exact.

`n % t == 0` is held as the zero `n - t*(n // t)`. Values keep the `n`, and the product takes its
place only here, where that lets a division come out even. The smaller of two powers of two divides
the greater, and a choice among multiples is a multiple.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Final

from egraph_simp.normal import powers, prover
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import (
    DIV,
    MAX,
    OPAQUE,
    RANK,
    WHERE,
    Atom,
    Value,
    content,
    divisor_of,
)
from egraph_simp.terms import ops

_MAX_DEPTH: Final = 3  # A chain of facts is followed this far.
_MAX_TERMS: Final = 12


def are_known(scope: FactScope) -> bool:
    """Whether there can be a multiple that polynomials alone do not show."""
    return bool(scope.zeros or scope.powers or scope.algebra.has_bits)


def split(scope: FactScope, a: Value, by: Value, depth: int = _MAX_DEPTH) -> tuple[Value, Value]:
    """Returns `(whole, rest)` with `a = whole*by + rest`, where `by` is no constant."""
    algebra = scope.algebra
    whole, rest = algebra.long_division(a, by)
    if not are_known(scope) or len(rest.terms) > _MAX_TERMS:
        return whole, rest
    terms = [algebra.sum({atom: k}) for atom, k in rest.terms.items()]
    for term in [*terms, algebra.constant(rest.const)] if rest.const else terms:
        if part := _term_ratio(scope, term, by, depth):
            whole, rest = algebra.add(whole, part), algebra.add(rest, term, -1)
    for zero in scope.zeros:  # A fact may be about a whole sum, or leave a remainder.
        atom = next((x for x in zero.terms if x in rest.terms), None)
        if atom and depth and zero.mask & by.mask and not rest.terms[atom] % zero.terms[atom]:
            other = algebra.add(rest, zero, -rest.terms[atom] // zero.terms[atom])
            more, left = split(scope, other, by, 0)
            if len(left.terms) < len(rest.terms):
                whole, rest = algebra.add(whole, more), left
    return scope.settle(whole), rest


def ratio(scope: FactScope, a: Value, by: Value, depth: int = _MAX_DEPTH) -> Value | None:
    """Returns a value that gives `a` when multiplied by `by`, which is not 0."""
    if not by.terms:
        return None if divisor_of(a) % by.const else scope.algebra.shrink(a, by.const)
    whole, rest = split(scope, a, by, depth)
    return whole if rest is scope.algebra.zero else None


def _term_ratio(scope: FactScope, term: Value, by: Value, depth: int) -> Value | None:
    algebra = scope.algebra
    if not depth:
        return None
    key = (ratio, term, by, depth)
    if key not in scope.memo:
        algebra.meter.charge(1)
        scope.memo[key] = next(filter(None, _ratios(scope, term, by, depth - 1)), algebra.false)
    return None if scope.memo[key] is algebra.false else scope.memo[key]


def _ratios(scope: FactScope, term: Value, by: Value, depth: int) -> Iterator[Value | None]:
    algebra = scope.algebra
    term, by = cancelled(scope, term, by)
    if not by.terms and not content(term) % by.const and not term.const % by.const:
        yield algebra.shrink(term, by.const)
    for product in _expansions(scope, term):
        yield ratio(scope, product, by, depth)
    for product in _expansions(scope, by) if term.terms else ():
        yield ratio(scope, term, product, depth)
    (power, others), (unit, rest) = _power_part(scope, term), _power_part(scope, by)
    if unit is not algebra.one and (power.terms or unit.terms) and power is not algebra.one:
        part = ratio(scope, others, rest, depth)
        if part and (steps := powers.ratio(scope, power, unit)):
            yield algebra.multiply(part, steps)
    for factor in _factors(term) if by.terms else ():
        is_gcd = factor.kind is OPAQUE and factor.op is ops.GCD
        if factor.kind is MAX or factor.kind is WHERE or is_gcd:
            choices = factor.args[factor.kind is WHERE :]
            if all(ratio(scope, choice, by, depth + 1) for choice in choices):
                others = algebra.long_division(term, factor.value)[0]
                yield algebra.multiply(others, scope.exact_quotient(factor.value, by))


def _factors(value: Value) -> tuple[Atom, ...]:
    """The factors of a value that is one term."""
    return next(iter(value.terms)).factors if len(value.terms) == 1 and not value.const else ()


def _expansions(scope: FactScope, term: Value) -> Iterator[Value]:
    """Yields the term with a multiple in it written as a product."""
    algebra, factors = scope.algebra, _factors(term)
    for zero in scope.zeros if factors else ():
        atom = zero.first
        if abs(k := zero.terms[atom]) == 1 and all([f in factors for f in atom.factors]):
            product = algebra.add(atom.value, zero, -k)
            others, left = algebra.long_division(term, atom.value)
            if left is algebra.zero and product.terms and not product.const:
                yield algebra.multiply(others, product)


def _power_part(scope: FactScope, term: Value) -> tuple[Value, Value]:
    """Returns a power of two and another value, whose product is the term."""
    algebra = scope.algebra
    if term.terms and powers.is_power(scope, term):
        return term, algebra.one
    k = divisor_of(term)
    power = algebra.monomial([f for f in _factors(term) if powers.is_power(scope, f.value)])
    power = algebra.scale(power, k & -k)
    if not power.terms:
        return power, algebra.shrink(term, power.const)
    return power, algebra.long_division(term, power)[0]


def cancelled(scope: FactScope, a: Value, by: Value) -> tuple[Value, Value]:
    """Divides both by their common factors. `by` is not 0."""
    algebra = scope.algebra
    common = math.gcd(divisor_of(a), divisor_of(by))
    a, by = algebra.shrink(a, common), algebra.shrink(by, common)
    for factor in _factors(by):
        whole, rest = algebra.long_division(a, factor.value)
        if rest is algebra.zero:
            a, by = whole, algebra.long_division(by, factor.value)[0]
    return a, by


def is_exact(scope: FactScope, atom: Atom) -> bool:
    """Whether the atom is a quotient that is known to leave no remainder."""
    if atom.kind is not DIV or not scope.zeros:
        return False
    algebra, (a, by) = scope.algebra, atom.args
    rest = algebra.rest(a, atom.value, by)
    return rest in scope.zeros or algebra.scale(rest, -1) in scope.zeros


def divisors(scope: FactScope, *values: Value) -> list[Value]:
    """The positive run-time sizes that may divide parts of these values."""
    mask, found = 0, dict.fromkeys(powers.within(scope, *values))
    for value in values:
        mask |= value.mask
    for zero in scope.zeros:
        last = zero.head.factors[-1]
        if last.kind is DIV and last.mask & mask and last.args[1].terms:
            found[last.args[1]] = None
            found.update(dict.fromkeys([factor.value for factor in _factors(last.args[1])]))
    return [size for size in found if scope.bounds(size)[0] > 0]


def as_fraction(scope: FactScope, value: Value) -> tuple[Value, Value] | None:
    """Returns `(a, by)` with `value*by = a` and `by > 0`, by clearing its exact quotients."""
    algebra, by = scope.algebra, scope.algebra.one
    for _ in range(_MAX_DEPTH + 1):
        exact = [f for atom in value.terms for f in atom.factors if is_exact(scope, f)]
        if not exact or not prover.positive(scope, (last := max(exact, key=RANK)).args[1]):
            break
        dividend, divisor = last.args
        slope, rest = algebra.long_division(value, last.value)
        value = algebra.add(algebra.multiply(slope, dividend), algebra.multiply(rest, divisor))
        value, by = scope.settle(value), algebra.multiply(by, divisor)
    if by is algebra.one:
        return None
    a, by = cancelled(scope, value, scope.settle(by))
    return (a, by) if scope.bounds(by)[0] > 0 else None


def collapsed(scope: FactScope, value: Value) -> Value:
    """The value without its exact quotients if they cancel, as in `n//2 - n//(2*t)*t`."""
    pair = as_fraction(scope, value) if len(value.terms) > 1 else None
    if pair and (pair[0] is scope.algebra.zero or pair[1] is scope.algebra.one):
        return pair[0] if len(pair[0].terms) < len(value.terms) else value
    return value
