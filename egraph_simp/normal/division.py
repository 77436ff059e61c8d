"""Quotients and remainders of whole sums."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Final

from egraph_simp.normal import interval, multiples, powers, prover
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import DIV, PRODUCT, RANK, Atom, Value, content, divisor_of
from egraph_simp.terms import ops

_MAX_NESTING: Final = 10


def quotient(scope: FactScope, a: Value, by: Value) -> Value:
    """Returns `a // by`."""
    key = (DIV, a, by)
    result = scope.memo.get(key)
    if result is None:
        algebra = scope.algebra
        if not by.terms and by.const > 1:
            result = _by_constant(scope, a, by)
        elif _is_upside_down(scope, by):
            # Not tested again: under contradictory facts, both signs may seem the wrong one.
            a, by = algebra.scale(a, -1), algebra.scale(by, -1)
            result = _by_value(scope, a, by) if by.terms else quotient(scope, a, by)
        elif by.terms:
            result = _by_value(scope, a, by)
        else:
            result = a if by.const else by
        scope.memo[key] = result
    return result


def _is_upside_down(scope: FactScope, by: Value) -> bool:
    """Of a divisor and its negation, the canonical one is positive, or else begins with a plus."""
    if not by.terms:
        return by.const < 0
    low, high = scope.bounds(by)
    return by.lead < 0 if (low >= 0) == (high <= 0) else high <= 0


def remainder(scope: FactScope, a: Value, by: Value, whole: Value | None = None) -> Value:
    """Returns `a % by`, and notes its bounds. `whole` is the quotient, if it is at hand."""
    algebra = scope.algebra
    if whole is None:
        whole = quotient(scope, a, by)
    if not by.terms:
        rest = algebra.add(a, whole, -by.const)
        if by.const and rest.terms:
            bounds = (0, by.const - 1) if by.const > 0 else (by.const + 1, 0)
            scope.note_span(rest, bounds)
            if scope.residues:
                modulus, residue = scope.congruence(a)
                if modulus % by.const == 0:
                    if (zero := algebra.offset(rest, -(residue % by.const))) not in scope.zeros:
                        scope.zeros += (zero,)  # `x//6*6` is then seen to be `x`.
                    return algebra.constant(residue % by.const)
        return rest
    (low, high), (least, most) = scope.bounds(a), scope.bounds(by)
    if least <= 0 <= most and divide_exactly(scope, a, by):  # `0 % 0` is 0 too.
        return algebra.zero
    rest = algebra.rest(a, whole, by)
    if scope.zeros and not (rest := multiples.collapsed(scope, scope.settle(rest))).terms:
        return rest
    bounds = min(least + 1, 0), max(most - 1, 0)
    if least <= 0 <= most:
        bounds = interval.join(bounds, (low, high))
    if low >= 0 and least >= 0:
        bounds = interval.meet(bounds, (0, high))
    scope.note_span(rest, bounds)
    if least > 0:
        heads = [atom for atom in rest.terms if atom not in a.terms]
        slack = algebra.offset(algebra.add(by, rest, -1), -1)
        scope.note_relation(rest, heads)
        scope.note_relation(slack, [atom for atom in heads if atom in slack.terms])
    return rest


def _new_quotient(scope: FactScope, a: Value, by: Value) -> Value:
    whole = scope.algebra.atom(DIV, (a, by))
    remainder(scope, a, by, whole)
    return whole


def _by_constant(scope: FactScope, a: Value, by: Value) -> Value:
    algebra, c = scope.algebra, by.const
    low, high = scope.bounds(a)
    if low // c == high // c:
        return algebra.constant(low // c)

    if algebra.has_bits and -c <= low < 0 <= high < c and not c & c - 1:
        least = 1 << max(~low, high).bit_length()  # All the bits from here on are the sign.
        if least < c:
            return quotient(scope, a, algebra.constant(least))

    carry, terms = a.const // c, a.terms
    common, most = c, 1  # What all the coefficients share with `c`, and the most that one does.
    for k in terms.values():
        if (share := math.gcd(k, c)) > most:
            most = share
        if common > 1:
            common = math.gcd(common, share)
    if carry or most == c:
        whole, rest = algebra.split(a, c)
        inner = quotient(scope, algebra.offset(rest, -carry * c), by)
        return algebra.offset(algebra.add(whole, inner), carry)
    if common > 1:
        return quotient(scope, algebra.shrink(a, common), algebra.constant(c // common))
    if a.lead < 0:
        return algebra.scale(quotient(scope, algebra.scale(a, -1, c - 1), by), -1)
    is_affine = a.is_affine
    if most > 1:
        for factor in constant_factors(a, c):
            peeled = peel_constant(scope, a, factor)
            if peeled or (not is_affine and (peeled := _peel_digits(scope, a, factor))):
                return quotient(scope, peeled, algebra.constant(c // factor))
    if not is_affine and (merged := unnest(scope, a)):
        return quotient(scope, merged[0], algebra.scale(merged[1], c))
    if linear := _by_residues(scope, a, c):
        return linear
    if scope.residues:
        if aligned := aligned_part(scope, a, c):
            return quotient(scope, aligned, by)
        # If a = 4k + 1, then a // 8 is (a - 1) // 8: take the least constant that is as good.
        modulus, residue = scope.congruence(algebra.offset(a, -a.const))
        step = math.gcd(modulus, c)
        if (const := (residue % step + a.const) // step * step) != a.const:
            return quotient(scope, algebra.offset(a, const - a.const), by)
    is_tangled = len(terms) > 1 and not is_affine and algebra.tries_harder()
    if is_tangled and (coarse := _without_padding(scope, a, c)):
        return quotient(scope, *coarse)
    if is_tangled or (scope.related and a.mask & scope.related):
        if interval.is_finite(low) and prover.negative(
            scope, algebra.offset(a, -(low // c + 1) * c)
        ):
            return algebra.constant(low // c)
        if interval.is_finite(high) and prover.nonnegative(
            scope, algebra.offset(a, -(high // c) * c)
        ):
            return algebra.constant(high // c)
    if c == 2 and a.const:  # The two halves of `x` add up to `x`.
        a = algebra.offset(a, -1)
        return algebra.add(a, quotient(scope, a, by), -1)
    return _new_quotient(scope, a, by)


def _without_padding(scope: FactScope, a: Value, c: int) -> tuple[Value, Value] | None:
    """`x + x//19*5` pads rows of 19 to 24. A divisor that 24 divides then sees only the row."""
    algebra, row = scope.algebra, a.head
    if row.kind is DIV and not row.args[1].terms:
        head = row.args[0].head if row.args[0].terms else row
        times, inexact = divmod(a.terms.get(head, 0), row.args[0].terms.get(head, 1))
        pitch = math.gcd(a.terms[row] + times * row.args[1].const, c)
        if times and not inexact and pitch > 1:
            column = algebra.add(row.args[0], row.value, -row.args[1].const)
            whole, rest = algebra.split(algebra.add(a, column, -times), pitch)
            low, high = scope.bounds(algebra.add(rest, column, times))
            if low // pitch == high // pitch:
                return algebra.offset(whole, low // pitch), algebra.constant(c // pitch)
    return None


def aligned_part(scope: FactScope, a: Value, c: int) -> Value | None:
    """If 4 divides x and 0 <= y < 4, then (x + y) // 8 is x // 8. That holds for any
    positive divisor that `c` divides, and the signs of the two dividends agree."""
    algebra = scope.algebra
    steps = {}
    for atom, k in a.terms.items():
        modulus, residue = scope.congruence(atom.value)
        steps[atom] = math.gcd(c, k * modulus, k * residue)
    for step in sorted(set(steps.values()) - {0, 1}, reverse=True):
        whole = algebra.sum({atom: k for atom, k in a.terms.items() if not steps[atom] % step})
        low, high = scope.bounds(algebra.add(a, whole, -1))
        if low // step == high // step:
            aligned = algebra.offset(whole, low // step * step)
            if len(whole.terms) < len(a.terms) or (c and aligned is not a):
                return aligned
    return None


def constant_factors(a: Value, multiple: int = 0) -> list[int]:
    """Divisors of `multiple` that some of the coefficients share, largest first."""
    found, running = set(), multiple
    for k in sorted(map(abs, a.terms.values()), reverse=True):
        running = math.gcd(running, k)
        found.add(running)
        found.add(math.gcd(multiple, k))
    found.discard(1)
    return sorted(found, reverse=True)


def peel_constant(scope: FactScope, a: Value, factor: int) -> Value | None:
    """Does what `peel` does, with a fast path for sums of plain variables."""
    if not a.is_affine or scope.related:
        return peel(scope, a, scope.algebra.constant(factor))
    whole, low, high = {}, a.const, a.const
    for atom, k in a.terms.items():
        if k % factor:
            least, most = scope.atom_bounds(atom)
            if most - least >= factor:
                return None
            low, high = (
                (low + k * least, high + k * most) if k > 0 else (low + k * most, high + k * least)
            )
        else:
            whole[atom] = k // factor
    return scope.algebra.sum(whole, low // factor) if low // factor == high // factor else None


def peel(scope: FactScope, a: Value, factor: Value) -> Value | None:
    """Returns `a // factor` for a positive factor, if that needs no new quotient."""
    algebra = scope.algebra
    whole, rest = (
        multiples.split(scope, a, factor) if factor.terms else algebra.split(a, factor.const)
    )
    if whole is algebra.zero:
        return None
    if factor.terms:
        if known := _small_quotient(scope, rest, factor):
            return algebra.add(whole, known)
    else:
        low, high = scope.bounds(rest)
        if low // factor.const == high // factor.const:
            return algebra.offset(whole, low // factor.const)
    # In y*6 + x % 6, the part that 6 divides holds x // 6, which the other part then cancels.
    mask = rest.mask
    if any(atom.kind is DIV and atom.mask & mask for atom in whole.terms) and algebra.afford():
        total = algebra.add(whole, quotient(scope, rest, factor))
        if all(atom in whole.terms or atom.value.is_affine for atom in total.terms):
            return total if len(total.terms) < len(a.terms) else None
    return None


def _peel_digits(scope: FactScope, a: Value, factor: int) -> Value | None:
    """Does what `peel` does, where a remainder has spread its divisor over a coefficient.

    `x%100*8 + x//100` is `x*8 - x//100*799`, and only the residue of -799 shows that 8 divides
    all of it but `x//100`.
    """
    algebra, half = scope.algebra, factor // 2
    residues = {x: (k + half - 1) % factor - half + 1 for x, k in a.terms.items() if k % factor}
    if residues.items() <= a.terms.items():
        return None
    rest = algebra.sum(residues, a.const)
    whole = algebra.shrink(algebra.add(a, rest, -1), factor)
    low, high = scope.bounds(rest)
    if low // factor == high // factor:
        return algebra.offset(whole, low // factor)
    if len(residues) < len(a.terms) - 1 and algebra.afford():
        total = algebra.add(whole, quotient(scope, rest, algebra.constant(factor)))
        if total.terms.keys() < a.terms.keys():
            return total
    return None


def unnest(scope: FactScope, a: Value) -> tuple[Value, Value] | None:
    """Returns `(b, d)` such that `a = b // d`, if `a` is one quotient plus other terms."""
    algebra = scope.algebra
    for atom in sorted(a.terms, key=RANK, reverse=True):
        if atom.kind is DIV and abs(sign := a.terms[atom]) == 1:
            dividend, divisor = atom.args
            if scope.bounds(divisor)[0] > 0 and divisor.const.bit_length() < ops.MAX_BITS // 2:
                if sign < 0:
                    dividend = algebra.offset(algebra.add(divisor, dividend, -1), -1)
                others = algebra.replace(a, atom, algebra.zero)
                return algebra.add(dividend, algebra.multiply(others, divisor)), divisor
    return None


def _by_residues(scope: FactScope, a: Value, c: int) -> Value | None:
    """The quotient as a sum, if what the coefficients leave modulo c stays within one period."""
    algebra = scope.algebra
    if len(a.terms) == 1:
        ((atom, k),) = a.terms.items()
        low, high = scope.atom_bounds(atom)
        if high - low == 1:  # Any two points lie on a line.
            first, second = (k * low + a.const) // c, (k * high + a.const) // c
            return algebra.scale(atom.value, second - first, first - (second - first) * low)
    if 2 * max(map(abs, a.terms.values())) < c:
        return None
    for shift in (c // 2, 0):
        rest = algebra.sum({x: (k + shift) % c - shift for x, k in a.terms.items()}, a.const)
        low, high = scope.bounds(rest)
        if low // c == high // c:
            return algebra.offset(algebra.shrink(algebra.add(a, rest, -1), c), low // c)
    return None


def _small_quotient(scope: FactScope, a: Value, by: Value) -> Value | None:
    """Returns `a // by` if it is provably a constant."""
    algebra = scope.algebra
    low, high = interval.quotient(scope.bounds(a), scope.bounds(by))
    if low == high:
        return algebra.constant(low)
    if not (a.mask & (by.mask | scope.related)):
        return None
    if not prover.positive(scope, by):
        return None
    for guess in (0, -1, 1):
        if low <= guess <= high:
            rest = algebra.add(a, by, -guess)
            if (guess == low or prover.nonnegative(scope, rest)) and (
                guess == high or prover.at_most(scope, rest, by, 1)
            ):
                return algebra.constant(guess)
            if low >= 0 and not algebra.tries_harder():
                break
    return None


def _by_value(scope: FactScope, a: Value, by: Value) -> Value:
    """Facts can lead round in circles: `n // (t*m)` is `n // t // m`, which unnests again."""
    if not multiples.are_known(scope):
        return _restated(scope, a, by)
    pending = scope.algebra.pending_divisions
    if (a, by) in pending or len(pending) > _MAX_NESTING:
        return _new_quotient(scope, a, by)
    pending.append((a, by))
    try:
        return _restated(scope, a, by)
    finally:
        pending.pop()


def _restated(scope: FactScope, a: Value, by: Value) -> Value:
    algebra = scope.algebra
    if a is algebra.zero:
        return a
    if (common := math.gcd(divisor_of(a), divisor_of(by))) > 1:
        return quotient(scope, algebra.shrink(a, common), algebra.shrink(by, common))
    if not prover.nonzero(scope, by):
        return _new_quotient(scope, a, by)
    whole, rest = algebra.long_division(a, by)
    if whole is not algebra.zero and rest.terms.keys() < a.terms.keys():
        inner = quotient(scope, rest, by)
        if inner.terms and (known := _small_quotient(scope, a, by)):
            return known
        return algebra.add(whole, inner)
    if known := _small_quotient(scope, a, by):
        return known
    upright = prover.positive(scope, by)
    if multiples.are_known(scope) and (known := _by_multiples(scope, a, by, upright)):
        return known
    unit = math.gcd(*scope.congruence(by)) if upright and scope.residues else 1
    if unit > 1 and (aligned := aligned_part(scope, a, unit)):
        return quotient(scope, aligned, by)
    if upright and a.terms and a.lead < 0:
        return algebra.scale(quotient(scope, algebra.scale(a, -1, -1), by), -1, -1)
    if upright and (merged := unnest(scope, a)):
        return quotient(scope, merged[0], algebra.multiply(merged[1], by))
    for factor, other in factorings(scope, a, by):
        part = divide_exactly(scope, a, factor)
        if part is None and upright and scope.bounds(factor)[0] > 0:
            part = peel(scope, a, factor)
        if part:
            return quotient(scope, part, other)
    return _new_quotient(scope, a, by)


def _by_multiples(scope: FactScope, a: Value, by: Value, upright: bool) -> Value | None:
    """The quotient by a divisor that is not 0, if known multiples make it simpler."""
    algebra = scope.algebra
    top, bottom = a, scope.settle(by)
    fraction = None if powers.is_power(scope, bottom) else multiples.as_fraction(scope, bottom)
    if (
        fraction
        and fraction[1].terms
        and (not fraction[0].terms or fraction[0].head.rank < bottom.head.rank)
    ):
        # If v divides n, then `x // (n // v)` is `x*v // n`.
        top, bottom = algebra.multiply(top, fraction[1]), fraction[0]
    is_shorter = bottom is not by and (by.head.kind is PRODUCT or powers.is_power(scope, by))
    if top is not a or is_shorter:
        return quotient(scope, scope.settle(top), bottom)
    whole, rest = multiples.split(scope, a, by)
    if rest.terms.keys() < a.terms.keys() or rest is algebra.zero:
        return algebra.add(whole, quotient(scope, rest, by))
    if upright and not by.const % 2 and not content(by) % 2:
        half = algebra.shrink(by, 2)
        if half.terms.items() <= a.terms.items() and not half.const:
            a = algebra.add(a, half, -1)  # The two halves of `a // half` add up to it.
            return algebra.add(quotient(scope, a, half), quotient(scope, a, by), -1)
    aligned = _without_lane(scope, a, by) if upright else None
    return aligned and quotient(scope, aligned, by)


def _without_lane(scope: FactScope, a: Value, by: Value) -> Value | None:
    """If `v` divides a positive `by`, then dividends between two multiples of `v` are alike."""
    for size in multiples.divisors(scope, a, by):
        if size is not by and multiples.ratio(scope, by, size) and (whole := peel(scope, a, size)):
            merged = unnest(scope, whole)
            alike = (
                merged[0] if merged and merged[1] is size else scope.algebra.multiply(whole, size)
            )
            if _is_simpler(alike := scope.settle(alike), a):
                return alike
    return None


def _is_simpler(a: Value, b: Value) -> bool:
    depths = [sum([1 + atom.depth for atom in value.terms]) for value in (a, b)]
    return (depths[0], bool(a.const)) < (depths[1], bool(b.const))


def divide_exactly(scope: FactScope, a: Value, by: Value) -> Value | None:
    """The polynomial that gives `a` when multiplied by `by`."""
    algebra = scope.algebra
    if by is algebra.zero:
        return None
    whole, rest = algebra.long_division(a, by)
    if not by.terms and not rest.terms and rest.const % by.const == 0:
        return algebra.offset(whole, rest.const // by.const)
    return whole if rest is algebra.zero else None


def factorings(scope: FactScope, a: Value, by: Value) -> Iterator[tuple[Value, Value]]:
    """Ways to write `by` as a product whose first factor may divide a part of `a`."""
    algebra = scope.algebra
    scale = divisor_of(by)
    shared: list[Atom] = [] if by.const else list(next(iter(by.terms)).factors)
    for atom in by.terms:
        shared = _shared(shared, atom)
    found = {
        algebra.scale(algebra.monomial(_shared(shared, atom)), math.gcd(scale, k)): None
        for atom, k in sorted(a.terms.items(), key=lambda term: -term[0].rank)
    }
    found.update(dict.fromkeys([factor.value for factor in shared]))
    found.update(dict.fromkeys(scope.factorings.get(by, ())))
    if len(by.terms) + bool(by.const) > 1:
        whole = algebra.scale(algebra.monomial(shared), scale)
        found[divide_exactly(scope, by, whole) or by] = None
    for factor in found:
        trivial = factor is by or (not factor.terms and abs(factor.const) < 2)
        if not trivial and (other := divide_exactly(scope, by, factor)):
            yield factor, other


def _shared(factors: list[Atom], atom: Atom) -> list[Atom]:
    available, result = list(atom.factors), []
    for factor in factors:
        if factor in available:
            available.remove(factor)
            result.append(factor)
    return result
