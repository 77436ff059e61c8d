"""Shifts and masks in the place of products, quotients and remainders by powers of two."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Final

from egraph_simp.normal import bit_tests, bits, multiples, powers
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import DIV, WHERE, Atom, Value, is_bitwise, is_shifted_one
from egraph_simp.terms import ops
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import INT

Recipe = tuple[Value, Op, Value, Value]

_MAX_COUNT: Final = 31  # Counts are added up only if no machine would find the sum too long.
_MAX_SIBLINGS: Final = 6


def in_place_of(scope: FactScope, value: Value, op: Op, a: Value, b: Value) -> Iterator[Recipe]:
    """Yields recipes for `value`, which is `op` on `a` and `b`, and for its near relatives."""
    if op is ops.MUL:
        for x, power in ((a, b), (b, a)):
            if power.terms and (count := _count(scope, power)):
                yield value, ops.SHL, x, count
    elif b.terms and powers.is_power(scope, b):
        if op is ops.MOD:
            yield from _masks(scope, a, b, value)
        elif count := _count(scope, b):
            yield value, ops.SHR, a, count


def _masks(scope: FactScope, a: Value, power: Value, rest: Value) -> Iterator[Recipe]:
    """Yields the masks that round `a` down or up to a power, by which it leaves `rest`."""
    algebra = scope.algebra
    low, high = algebra.offset(power, -1), algebra.scale(power, -1)
    below, opposite = algebra.add(a, rest, -1), algebra.scale(a, -1, -1)
    above = algebra.add(below, power)
    yield below, ops.BITAND, a, _high_mask(scope, a, power)
    yield algebra.offset(above, -1), ops.BITOR, a, low
    yield above, ops.BITAND, algebra.add(a, power), _high_mask(scope, algebra.add(a, power), power)
    if power.terms:
        yield rest, ops.BITAND, a, low
        yield algebra.add(low, rest, -1), ops.BITAND, opposite, low
        yield algebra.scale(above, -1), ops.BITAND, opposite, high


def of_constant(scope: FactScope, atom: Atom, others: Iterable[Atom]) -> Iterator[Recipe]:
    """Yields the masks that go with a quotient, if its divisor is a constant power of two."""
    a, by = atom.args
    if not by.terms and powers.is_power(scope, by):
        yield from _masks(scope, a, by, scope.algebra.add(a, atom.value, -by.const))
        yield from of_fields(scope, atom, others)


def _high_mask(scope: FactScope, a: Value, power: Value) -> Value:
    """A constant mask ends where `a` does, so that it suits unsigned types too."""
    width = None if power.terms else bits.width(scope, a)
    if width is None:
        return scope.algebra.scale(power, -1)
    return scope.algebra.constant(-power.const & (1 << width) - 1)


def _count(scope: FactScope, power: Value) -> Value | None:
    if power.atom and is_shifted_one(power.atom):
        return power.atom.args[1]
    if (count := powers.logarithm(scope, power)) is None:
        return None
    return count if power in scope.powers or scope.bounds(count)[1] <= _MAX_COUNT else None


def of_multiples(scope: FactScope, target: Value) -> Iterator[Recipe]:
    """Yields shifts for the parts of a sum that a run-time power divides."""
    algebra = scope.algebra
    for power in powers.within(scope, target):
        if (count := _count(scope, power)) is None:
            continue
        whole = algebra.long_division(target, power)[0]
        parts = [whole, *[algebra.sum({x: k}) for x, k in whole.terms.items()]]
        for part in dict.fromkeys([*parts, algebra.constant(whole.const), algebra.one]):
            if part is algebra.zero:
                continue
            part = algebra.scale(part, -1) if part.terms and max(part.terms.values()) < 0 else part
            product = scope.settle(algebra.multiply(part, power))
            yield product, ops.SHL, part, count
            atom = power.atom
            is_exact = atom and not part.terms and multiples.is_exact(scope, atom)
            if atom and is_exact and (down := _count(scope, atom.args[1])):
                # `32 >> w` is exact, so `-32 >> w` is its negation, and `31 >> w` its mask.
                for less in (0, -1):
                    top = algebra.scale(atom.args[0], part.const, less)
                    yield algebra.offset(product, less), ops.SHR, top, down


def of_test(scope: FactScope, fact: Value) -> Iterator[Recipe]:
    """Yields `a & p != 0` for a test of the bit `a // p % 2`, where `p` is a run-time power."""
    algebra = scope.algebra
    for op, tested in ((ops.NE, fact), (ops.EQ, algebra.negate(fact))):
        bit = bit_tests.as_bit(scope, tested)
        for atom, k in bit.terms.items() if bit else ():
            if bit and k == 1 and atom.kind is DIV and atom.args[1].terms:
                yield fact, op, bit, algebra.zero
                if powers.is_power(scope, atom.args[1]):
                    yield fact, op, scope.settle(algebra.multiply(bit, atom.args[1])), algebra.zero


def of_atom(scope: FactScope, atom: Atom) -> Iterator[Recipe]:
    """Yields the sums that hold an `&` and are one operation, and a product for a choice."""
    algebra = scope.algebra
    if atom.kind is WHERE and atom.type is INT and (bit := bit_tests.as_bit(scope, atom.args[0])):
        for factor, chosen, other in (
            (bit, *atom.args[1:]),
            (algebra.scale(bit, -1, 1), *atom.args[:0:-1]),
        ):
            if other is algebra.zero:
                yield atom.value, ops.MUL, factor, chosen
    elif is_bitwise(atom) and atom.op is ops.BITAND:
        for a, b in (atom.args, atom.args[::-1]):
            yield algebra.add(a, atom.value, -1), ops.BITAND, a, algebra.scale(b, -1, -1)
        total = algebra.add(a, b)
        yield algebra.add(total, atom.value, -1), ops.BITOR, a, b
        yield algebra.add(total, atom.value, -2), ops.XOR, a, b


def of_fields(scope: FactScope, atom: Atom, others: Iterable[Atom]) -> Iterator[Recipe]:
    """Yields the masks for the bits between this quotient by a power and others of one dividend."""
    algebra, (a, by) = scope.algebra, atom.args
    siblings = [x for x in others if x.kind is DIV and x.args[0] is a and x is not atom]
    for other in siblings[:_MAX_SIBLINGS] if powers.is_power(scope, by) else ():
        for low, high in ((by, other.args[1]), (other.args[1], by)):
            if powers.is_power(scope, other.args[1]) and multiples.ratio(scope, high, low):
                mask = algebra.add(high, low, -1)
                yield bits.bitwise(scope, ops.BITAND, a, mask), ops.BITAND, a, mask
                for op, operand in (
                    (
                        (ops.BITOR, mask),
                        (ops.XOR, mask),
                        (ops.BITAND, algebra.scale(mask, -1, -1)),
                    )
                    if mask.terms
                    else ()
                ):
                    yield bits.bitwise(scope, op, a, operand), op, a, operand
