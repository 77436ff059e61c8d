"""Proves that a value is not negative, by eliminating its atoms one at a time.

Each step subtracts a multiple of something known to be non-negative (a fact, or what defines a
quotient or a maximum), or splits into the cases of a maximum or a choice.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Final

from egraph_simp.normal.facts import branch
from egraph_simp.normal.interval import is_finite
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import (
    DIV,
    EQ,
    LEAF,
    MAX,
    PRODUCT,
    RANK,
    TDIV,
    WHERE,
    Atom,
    Value,
    content,
    is_bitwise,
    is_shifted_one,
)
from egraph_simp.terms import ops
from egraph_simp.terms.types import BOOL

_MAX_DEPTH: Final = 14


def nonnegative(scope: FactScope, value: Value) -> bool:
    low, high = scope.bounds(value)
    if low >= 0 or high < 0:
        return low >= 0
    if not _entangled(scope, value):
        return False
    algebra = scope.algebra
    # A proof about digits seldom adds anything to what their spans show.
    if not scope.relations and _is_about_digits(value) and not algebra.tries_harder():
        return False
    if value not in scope.proofs:
        proof = _Proof(algebra.effort.proof_steps)
        scope.proofs[value] = False  # The order of two powers is a proof within this one.
        scope.proofs[value] = proof.holds(scope, value, _MAX_DEPTH)
        algebra.skipped_work |= proof.steps <= 0
    return scope.proofs[value]


def at_most(scope: FactScope, a: Value, b: Value, gap: int = 0) -> bool:
    """Whether `a + gap <= b` can be proved."""
    algebra = scope.algebra
    return nonnegative(scope, algebra.offset(algebra.add(b, a, -1), -gap))


def positive(scope: FactScope, value: Value) -> bool:
    return scope.bounds(value)[0] > 0 or nonnegative(scope, scope.algebra.offset(value, -1))


def negative(scope: FactScope, value: Value) -> bool:
    return scope.bounds(value)[0] < 0 and nonnegative(scope, scope.algebra.scale(value, -1, -1))


def nonzero(scope: FactScope, value: Value) -> bool:
    low, high = scope.bounds(value)
    if low > 0 or high < 0 or not value.terms:
        return low > 0 or high < 0
    if scope.congruence(value)[1]:
        return True
    algebra = scope.algebra
    primitive = algebra.shrink(value, content(value) * (1 if value.lead > 0 else -1))
    if scope.truths and scope.truths.get(algebra.atom(EQ, (primitive,), BOOL)) is False:
        return True
    if primitive.atom and primitive.atom.kind is PRODUCT:
        return all(nonzero(scope, factor.value) for factor in primitive.atom.factors)
    if value in scope.factorings and all(nonzero(scope, f) for f in scope.factorings[value]):
        return True
    if positive(scope, value) or negative(scope, value):
        return True
    for atom in value.terms:  # It is enough if the value is not zero whichever operand is chosen.
        if (atom.kind is MAX or atom.kind is WHERE) and algebra.afford(4 * len(atom.args)):
            choices = atom.args[atom.kind is WHERE :]
            return all(nonzero(scope, algebra.replace(value, atom, c)) for c in choices)
    return False


def _is_about_digits(value: Value) -> bool:
    return len(value.terms) > 2 and all([a.kind is LEAF or a.kind is DIV for a in value.terms])


def _entangled(scope: FactScope, value: Value) -> bool:
    """Whether anything could improve on adding up the bounds of the terms."""
    seen = scope.related
    for atom in value.terms:
        if atom.mask & seen or (atom.kind is DIV and atom.args[1].terms):
            return True
        if atom.args and not all(arg.is_affine for arg in atom.args):
            return True
        seen |= atom.mask
    return False


class _Proof:
    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.seen: dict[tuple[FactScope, Value], bool] = {}

    def holds(self, scope: FactScope, goal: Value, depth: int) -> bool:
        if (factor := content(goal)) > 1:
            goal = scope.algebra.shrink(goal, factor)
        if scope.residues:  # A multiple of 8 that is at least -7 is not negative.
            modulus, residue = scope.congruence(goal)
            goal = scope.algebra.offset(goal, modulus - 1 - residue) if modulus else goal
        if (scope, goal) not in self.seen:
            self.seen[scope, goal] = False
            scope.algebra.meter.charge(len(goal.terms) // 4)
            if scope.may_be_negative(goal):
                return False
            low, high = scope.bounds(goal)
            if low >= 0 or high < 0:
                self.seen[scope, goal] = low >= 0
            elif depth and self.steps > 0 and _entangled(scope, goal) and scope.algebra.afford(16):
                self.steps -= 1
                self.seen[scope, goal] = self._search(scope, goal, depth - 1)
        return self.seen[scope, goal]

    def _search(self, scope: FactScope, goal: Value, depth: int) -> bool:
        algebra = scope.algebra
        atoms = sorted(goal.terms, key=RANK, reverse=True)
        for atom in atoms:  # One fact may settle the matter at once.
            for known in scope.relations.get(atom, ()):
                if known.terms[atom] * goal.terms[atom] > 0:
                    rest = _eliminate(scope, goal, atom, known)
                    if scope.plain_bounds(rest.terms, rest.const, rest.const)[0] >= 0:
                        return True
        for atom in atoms:
            if atom.kind is MAX and goal.terms[atom] < 0:
                cases = [algebra.replace(goal, atom, arg) for arg in atom.args]
                return all(self.holds(scope, case, depth) for case in cases)
            if atom.kind is WHERE and algebra.afford(6):
                condition, *choices = atom.args
                for fact, choice in zip(
                    (condition, algebra.negate(condition)), choices, strict=True
                ):
                    inner = branch(scope, fact)
                    if inner and not self.holds(inner, algebra.replace(goal, atom, choice), depth):
                        return False
                return True
            if atom.kind is not MAX and not is_bitwise(atom):
                break
        if (
            scope.zeros
            and (shorter := _in_tiles(scope, goal))
            and self.holds(scope, shorter, depth)
        ):
            return True
        if any(self.holds(scope, rest, depth) for rest in _weaken(scope, goal, atoms[0])):
            return True
        ends = _at_both_ends(scope, goal, atoms[0])
        return bool(ends) and all(self.holds(scope, end, depth) for end in ends)


def _in_tiles(scope: FactScope, goal: Value) -> Value | None:
    """If `n` is `t*q`, then `n - t*i - t` is not negative where `q - i - 1` is not."""
    algebra = scope.algebra
    for zero in scope.zeros:
        whole, product = zero.first, zero.head
        if whole in goal.terms and product.kind is PRODUCT and abs(zero.terms[whole]) == 1:
            goal = algebra.add(goal, zero, -goal.terms[whole] * zero.terms[whole])
            for size in product.factors:
                tiles, rest = algebra.long_division(goal, size.value)
                if not rest.terms and rest.const >= -1 and scope.atom_bounds(size)[0] > 0:
                    return algebra.offset(tiles, min(rest.const, 0))
    return None


def _at_both_ends(scope: FactScope, goal: Value, product: Atom) -> list[Value]:
    """A goal that is linear in a bounded factor is least at one end of that factor's range."""
    algebra = scope.algebra
    for factor in product.factors if product.kind is PRODUCT else ():
        ends = scope.atom_bounds(factor)
        if all(map(is_finite, ends)) and all(a.factors.count(factor) < 2 for a in goal.terms):
            slope, rest = algebra.long_division(goal, factor.value)
            return [algebra.add(rest, slope, end) for end in ends]
    return []


def _eliminate(scope: FactScope, goal: Value, atom: Atom, known: Value) -> Value:
    """A goal without `atom` that suffices. For integers, g >= 0 follows from f*g + f - 1 >= 0."""
    k, f = abs(goal.terms[atom]), abs(known.terms[atom])
    common = math.gcd(k, f)
    k, f = k // common, f // common
    return scope.algebra.add(scope.algebra.scale(goal, f, f - 1) if f > 1 else goal, known, -k)


def _weaken(scope: FactScope, goal: Value, atom: Atom) -> Iterator[Value]:
    algebra, k = scope.algebra, goal.terms[atom]
    if atom.kind is DIV and atom.args[1].terms and scope.bounds(atom.args[1])[0] > 0:
        dividend, divisor = atom.args
        rest = algebra.rest(dividend, divisor, atom.value)
        slack = algebra.offset(algebra.add(divisor, rest, -1), -1)
        widened = algebra.offset(algebra.multiply(algebra.offset(goal, 1), divisor), -1)
        yield algebra.add(widened, slack if k > 0 else rest, -abs(k))
    if atom.kind is PRODUCT:
        parts = [a for a in scope.relations if a.kind is PRODUCT and a is not atom]
        for part in (*parts, *reversed(dict.fromkeys(atom.factors))):
            if cofactor := algebra.cofactor(atom, part.factors):
                low, high = scope.bounds(cofactor)
                if sign := 1 if low >= 0 else -1 if high <= 0 else 0:
                    for known in _bounding(scope, part, k * sign > 0):
                        known = algebra.multiply(known, algebra.scale(cofactor, sign))
                        if known.terms.get(atom, 0) * k > 0:
                            yield _eliminate(scope, goal, atom, known)
    for known in _bounding(scope, atom, k > 0):
        yield _eliminate(scope, goal, atom, known)
    if is_shifted_one(atom):
        for known in _among_powers(scope, goal, atom):
            yield _eliminate(scope, goal, atom, known)
    if atom.kind is MAX and k > 1 and len(atom.args) == 2:  # A maximum is at least the mean.
        total = algebra.add(atom.args[0], atom.args[1])
        yield _eliminate(scope, goal, atom, algebra.add(algebra.scale(atom.value, 2), total, -1))


def _among_powers(scope: FactScope, goal: Value, power: Atom) -> Iterator[Value]:
    """Bounds `1 << s` by the goal's other powers whose counts are in order, and by `s`."""
    algebra, sign, count = scope.algebra, 1 if goal.terms[power] > 0 else -1, power.args[1]
    for other in goal.terms:
        if other is not power and is_shifted_one(other):
            gap = algebra.scale(algebra.add(count, other.args[1], -1), sign)
            greater, less = (power, other) if sign > 0 else (other, power)
            if scope.bounds(less.args[1])[0] >= 0 and positive(scope, gap):
                yield algebra.add(greater.value, less.value, -2)
            elif nonnegative(scope, gap):
                yield algebra.add(greater.value, less.value, -1)
    if sign > 0 and power not in count.terms:
        yield algebra.offset(algebra.add(power.value, count, -1), -1)


def _bitwise_bounds(scope: FactScope, atom: Atom, below: bool) -> Iterator[Value]:
    """Yields bounds on `a & b`, `a | b` or `a ^ b`. For a natural `a`, `0 <= a & b <= a`."""
    algebra, (a, b) = scope.algebra, atom.args
    natural = [x for x in (a, b) if scope.bounds(x)[0] >= 0]
    if atom.op is ops.BITAND:
        yield from () if below else natural
    elif below:
        for x in natural:
            other = b if x is a else a
            yield other if atom.op is ops.BITOR else algebra.add(other, x, -1)
    elif natural:
        yield algebra.add(a, b)


def _bounding(scope: FactScope, atom: Atom, below: bool) -> Iterator[Value]:
    """Non-negative values that bound the atom from below, or from above."""
    algebra, sign = scope.algebra, 1 if below else -1
    for known in scope.relations.get(atom, ()):
        if known.terms[atom] * sign > 0:
            yield known
    if atom.kind is MAX and below:
        yield from [algebra.add(atom.value, arg, -1) for arg in atom.args]
    elif atom.kind is DIV or atom.kind is TDIV:
        dividend, divisor = atom.args
        least = scope.bounds(divisor)[0]
        if least > 0 and not divisor.terms:
            rest = algebra.add(dividend, atom.value, -least)
            yield algebra.scale(rest, -sign, least - 1 if below or atom.kind is TDIV else 0)
        elif least > 0 and not below and scope.bounds(dividend)[0] >= 0:
            yield algebra.add(dividend, atom.value, -least)
    elif is_bitwise(atom):
        for bound in _bitwise_bounds(scope, atom, below):
            yield algebra.scale(algebra.add(atom.value, bound, -1), sign)
    if is_finite(end := scope.atom_bounds(atom)[not below]):
        yield algebra.scale(atom.value, sign, -sign * end)
