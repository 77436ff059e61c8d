"""Comparisons with zero, in their simplest equivalent form."""

from __future__ import annotations

from typing import Final

from egraph_simp.normal import division, extrema, multiples, powers, prover
from egraph_simp.normal.interval import is_finite
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import EQ, GE, MAX, TDIV, Value, content
from egraph_simp.terms.types import BOOL

_MAX_RESTATEMENTS: Final = 100


def at_least_zero(scope: FactScope, value: Value) -> Value:
    key = (GE, value)
    if key not in scope.memo:
        scope.memo[key] = _at_least_zero(scope, value)
    return scope.memo[key]


def _at_least_zero(scope: FactScope, value: Value) -> Value:
    algebra = scope.algebra
    low, high = scope.bounds(value)
    if low >= 0 or high < 0:
        return algebra.truth(low >= 0)
    if value.lead < 0:  # A comparison and its opposite must take the same path.
        return algebra.negate(at_least_zero(scope, algebra.scale(value, -1, -1)))
    if _may_restate(scope, value) and (simpler := _same_sign(scope, value)):
        return _restated(scope, value, simpler, is_equation=False)
    if prover.nonnegative(scope, value):
        return algebra.true
    if prover.negative(scope, value):
        return algebra.false
    return algebra.atom(GE, (value,), BOOL)


def _may_restate(scope: FactScope, value: Value) -> bool:
    """Facts can lead round in circles, which would overflow the stack of compiled code.

    If `n` divides `x`, then `x >= 2*n` is `x//n >= 2` and back. If `n` is `1 << n - 1`, then the
    exponents of `n == 2` give `n == 2` again.
    """
    pending = scope.algebra.pending_comparisons
    return len(pending) < _MAX_RESTATEMENTS and value not in pending


def _restated(scope: FactScope, value: Value, simpler: Value, is_equation: bool) -> Value:
    scope.algebra.pending_comparisons.append(value)
    try:
        return is_zero(scope, simpler) if is_equation else at_least_zero(scope, simpler)
    finally:
        scope.algebra.pending_comparisons.pop()


def _same_sign(scope: FactScope, value: Value) -> Value | None:
    """A simpler value that is negative exactly where this one is."""
    algebra = scope.algebra
    if (factor := content(value)) > 1:
        return algebra.shrink(value, factor)
    if scope.zeros and (plain := _by_multiples(scope, value)):
        return plain
    if algebra.has_bits and (gap := powers.exponent_gap(scope, value)):
        return gap
    if len(value.terms) == 1:
        if merged := division.unnest(scope, value):
            return merged[0]
        (atom,) = value.terms
        if atom.kind is TDIV and scope.bounds(atom.args[1])[0] > 0:
            dividend, divisor = atom.args
            if value.const < 0:
                return algebra.add(dividend, divisor, value.const)
            return algebra.offset(algebra.add(dividend, divisor, value.const + 1), -1)
    else:
        for factor in division.constant_factors(value):
            if peeled := division.peel_constant(scope, value, factor):
                return peeled
        if scope.residues and (aligned := division.aligned_part(scope, value, 0)):
            return aligned
        if clipped := _clip(scope, value):
            return clipped
    top = value.head
    for part in top.factors if len(top.factors) > 1 else ():
        if scope.atom_bounds(part)[0] > 0 and (peeled := division.peel(scope, value, part.value)):
            return peeled
    return _drop_decided(scope, value)


def _by_multiples(scope: FactScope, value: Value) -> Value | None:
    """If `v` divides `i` and `n`, and `0 <= j < v`, then `i + j < n` is `i < n`."""
    if not value.is_affine:
        return _without_exact_quotients(scope, value)
    for size in multiples.divisors(scope, value) if len(value.terms) > 2 else ():
        whole = division.peel(scope, value, size)
        plain = whole and _without_exact_quotients(scope, whole)
        if plain and len(plain.terms) < len(value.terms):
            return plain
    return None


def _without_exact_quotients(scope: FactScope, value: Value) -> Value | None:
    """If `t` divides `n`, then `x//t < n//t` is `x < n`."""
    algebra, found = scope.algebra, []
    if any([multiples.is_exact(scope, f) for atom in value.terms for f in atom.factors]):
        for gap, pair in (
            (0, division.unnest(scope, value)),
            (0, multiples.as_fraction(scope, value)),
            (1, multiples.as_fraction(scope, algebra.offset(value, 1))),
        ):
            if pair and pair[1].terms and (plain := scope.settle(pair[0])).is_affine:
                found.append(algebra.offset(plain, -gap))
    return min(found, key=lambda plain: len(plain.terms), default=None)


def _clip(scope: FactScope, value: Value) -> Value | None:
    """3*a + 4*b >= 1 is a + b >= 1 for natural a and b: one step of either already suffices."""
    algebra = scope.algebra
    low, high = scope.plain_bounds(value.terms, value.const, value.const)
    for sign, gap in ((1, -low), (-1, high + 1)):
        if gap <= 0:  # An atom was narrowed after the bounds of the whole sum were cached.
            return algebra.constant(0 if sign > 0 else -1)
        if is_finite(gap) and all(abs(k) >= gap for k in value.terms.values()):
            signs = algebra.sum({a: 1 if k > 0 else -1 for a, k in value.terms.items()})
            least, most = scope.plain_bounds(signs.terms, 0, 0)
            clipped = algebra.offset(signs, -least - 1 if sign > 0 else -most)
            return None if clipped is value else clipped
    return None


def _drop_decided(scope: FactScope, value: Value) -> Value | None:
    """Turns `max(a, b) >= c` into `a >= c`, if `b` reaches `c` only when `a` does."""
    algebra = scope.algebra
    for atom, k in value.terms.items():
        if atom.kind is MAX and algebra.afford(len(atom.args)):
            kept = []
            for arg in atom.args:
                case = algebra.replace(value, atom, arg)
                if not (prover.negative if k > 0 else prover.nonnegative)(scope, case):
                    kept.append(arg)
            if 0 < len(kept) < len(atom.args):
                return algebra.replace(value, atom, extrema.greatest(algebra, kept))
    return None


def is_zero(scope: FactScope, value: Value) -> Value:
    algebra = scope.algebra
    value = scope.settle(value)
    if not value.terms:
        return algebra.truth(value.const == 0)
    if prover.nonzero(scope, value):
        return algebra.false
    value = algebra.shrink(value, content(value) * (1 if value.lead > 0 else -1))
    gap = powers.exponent_gap(scope, value, is_equation=True) if algebra.has_bits else None
    if gap and _may_restate(scope, value):
        return _restated(scope, value, gap, is_equation=True)
    for part in () if value.const else value.head.factors:
        is_common = all([part in atom.factors for atom in value.terms])
        rest = division.divide_exactly(scope, value, part.value) if is_common else None
        if rest and prover.nonzero(scope, part.value):
            return is_zero(scope, rest)
    if len(value.terms) > 1:
        for factor in division.constant_factors(value):
            low, high = scope.bounds(algebra.split(value, factor)[1])
            if is_finite(low) and low // factor == high // factor and low % factor:
                return algebra.false
    for atom, k in value.terms.items():  # An operand that stays short of the goal is irrelevant.
        if atom.kind is MAX and algebra.afford(len(atom.args)):
            sign = 1 if k > 0 else -1
            cases = {a: algebra.scale(algebra.replace(value, atom, a), sign) for a in atom.args}
            kept = [arg for arg, case in cases.items() if not prover.negative(scope, case)]
            if 0 < len(kept) < len(cases):
                return is_zero(scope, algebra.replace(value, atom, extrema.greatest(algebra, kept)))
    fact = algebra.atom(EQ, (value,), BOOL)
    if fact in scope.truths:
        return algebra.truth(scope.truths[fact])
    negated = algebra.scale(value, -1)
    if prover.nonnegative(scope, value):
        return at_least_zero(scope, negated)
    if prover.nonnegative(scope, negated):
        return at_least_zero(scope, value)
    return fact
