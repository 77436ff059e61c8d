"""Shifts, masks and xor, as arithmetic where they are arithmetic.

A bit that is a copy of one bit of a source is part of a field, which is a difference of two
remainders. Only the bits that mix several make an atom, shifted down to begin at bit 0. Known bits
therefore show in a value's coefficients and bounds, and a whole period leaves a swizzle by itself.
"""

from __future__ import annotations

import math
from typing import Final

from egraph_simp.normal import bit_reading, division, interval, multiples, powers, prover
from egraph_simp.normal.bitform import BitForm, count_runs, moved, runs, trailing_zeros
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import OPAQUE, Value, content, divisor_of, is_bitwise
from egraph_simp.terms import ops
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import INT

_MAX_SHIFT: Final = 1024
_MAX_DEPTH: Final = 6
_MAX_RUNS: Final = 8  # More fields than this stay one atom.


def shift(scope: FactScope, op: Op, a: Value, count: Value) -> Value:
    algebra = scope.algebra
    if a is algebra.zero:
        return a
    if count.terms:
        power = powers.power(scope, count)
        is_left = op is ops.SHL
        return scope.settle(algebra.multiply(a, power) if is_left else quotient(scope, a, power))
    if count.const > _MAX_SHIFT:
        return scope.settle(algebra.atom(OPAQUE, (a, count), INT, op))
    power = algebra.constant(1 << max(count.const, 0))
    return algebra.multiply(a, power) if op is ops.SHL else quotient(scope, a, power)


def quotient(scope: FactScope, a: Value, by: Value) -> Value:
    """Does what `division.quotient` does, and takes a power of two into `&`, `|` and `^`."""
    halves = _halves(scope, a, by)
    return halves[0] if halves else division.quotient(scope, a, by)


def remainder(scope: FactScope, a: Value, by: Value) -> Value:
    halves = _halves(scope, a, by)
    return halves[1] if halves else division.remainder(scope, a, by)


def _halves(scope: FactScope, a: Value, by: Value) -> tuple[Value, Value] | None:
    """The quotient and the remainder, if an operation changes only one of them."""
    algebra, form = scope.algebra, scope.bit_forms.get(a)
    if form and scope.bit_values.get(form) is a and not by.terms and powers.is_power(scope, by):
        # The sum that spells `t ^ 5` hides that its high bits are those of `t`.
        count = by.const.bit_length() - 1
        high, low = form.shifted(count), form.masked(by.const - 1)
        if not high.mixed and (whole := write(scope, high)):
            return whole, division.remainder(scope, a, by, whole)
        if not low.mixed and (rest := write(scope, low)):
            return division.quotient(scope, a, by), rest
    for atom, k in a.terms.items() if by.terms and algebra.has_bits else ():
        if k == 1 and is_bitwise(atom) and powers.is_power(scope, by) and algebra.afford(4):
            whole = multiples.ratio(scope, algebra.add(a, atom.value, -1), by)
            highs = [quotient(scope, arg, by) for arg in atom.args] if whole else []
            if whole and not all([high.terms for high in highs]):
                whole = algebra.add(whole, bitwise(scope, atom.op, *highs))
                return whole, division.remainder(scope, a, by, whole)
    return None


def width(scope: FactScope, value: Value) -> int | None:
    """The least n such that the value lies in [0, 2**n)."""
    low, high = scope.bounds(value)
    return high.bit_length() if low >= 0 and interval.is_finite(high) else None


def bitwise(scope: FactScope, op: Op, a: Value, b: Value) -> Value:
    algebra = scope.algebra
    if not a.terms:
        a, b = b, a
    if not a.terms:
        return algebra.constant(op.apply(a.const, b.const))
    if a is b:
        return algebra.zero if op is ops.XOR else a
    if (key := (op, a, b)) not in scope.memo:
        conjunction = _by_powers(scope, a, b) if b.terms else _two_valued(scope, a, b.const)
        result = (
            _from_and(scope, op, a, b, conjunction) if conjunction else _by_form(scope, op, a, b)
        )
        scope.memo[key] = result = scope.settle(result)
        if b.terms and op is not ops.BITAND and not conjunction:
            _note_ceiling(scope, result, a, b)
    return scope.memo[key]


def _note_ceiling(scope: FactScope, result: Value, a: Value, b: Value) -> None:
    """`|` and `^` stay below a run-time power that both operands are below."""
    algebra, atoms = scope.algebra, list(filter(is_bitwise, result.terms))
    facts = [fact for atom in (*a.terms, *b.terms) for fact in scope.relations.get(atom, ())]
    for unit in powers.within(scope, a, b, *facts) if atoms else ():
        if _is_below(scope, a, unit) and _is_below(scope, b, unit):
            scope.note_relation(algebra.offset(algebra.add(unit, result, -1), -1), atoms)


def _from_and(scope: FactScope, op: Op, a: Value, b: Value, conjunction: Value) -> Value:
    """`a + b` is `(a | b) + (a & b)`, and `(a ^ b) + 2*(a & b)`."""
    if op is ops.BITAND:
        return conjunction
    result = scope.algebra.add(scope.algebra.add(a, b), conjunction, -2 if op is ops.XOR else -1)
    scope.note_span(result, interval.bitwise(op.symbol, scope.bounds(a), scope.bounds(b)))
    return result


def _two_valued(scope: FactScope, a: Value, mask: int) -> Value | None:
    """Returns `a & mask` if `a` has only two values, as any two points lie on a line."""
    algebra, (low, high), step = scope.algebra, scope.bounds(a), content(a)
    if high - low != step or (low - a.const) % step:
        return None
    is_high = algebra.shrink(algebra.offset(a, -low), step)
    return algebra.scale(is_high, (high & mask) - (low & mask), low & mask)


def _by_powers(scope: FactScope, a: Value, b: Value) -> Value | None:
    """Returns `a & b` as arithmetic, if a run-time power of two bounds a mask or parts the two."""
    algebra = scope.algebra
    units = powers.within(scope, a, b)
    for x, mask in ((a, b), (b, a)) if units else ():
        for is_inverted, ones in enumerate((mask, algebra.scale(mask, -1, -1))):
            if kept := _masked_by_powers(scope, x, ones, units):
                return algebra.add(x, kept, -1) if is_inverted else kept
    for unit in units:
        for wide, narrow in ((a, b), (b, a)):
            if multiples.ratio(scope, wide, unit) and _is_below(scope, narrow, unit):
                return algebra.zero
    return None


def _is_below(scope: FactScope, value: Value, limit: Value) -> bool:
    return prover.nonnegative(scope, value) and prover.at_most(scope, value, limit, 1)


def _masked_by_powers(scope: FactScope, a: Value, mask: Value, units: list[Value]) -> Value | None:
    """The mask is `p - 1` or a constant, perhaps times another power `q`."""
    algebra = scope.algebra
    if powers.is_power(scope, stop := algebra.offset(mask, 1)):
        return remainder(scope, a, stop)
    for unit in [
        *units,
        algebra.constant(1 << trailing_zeros(divisor_of(mask))),
    ]:
        inner = multiples.ratio(scope, mask, unit) if unit is not algebra.one else None
        if inner and (not inner.terms or powers.is_power(scope, algebra.offset(inner, 1))):
            field = bitwise(scope, ops.BITAND, quotient(scope, a, unit), inner)
            kept = scope.settle(algebra.multiply(field, unit))
            scope.note_span(kept, interval.bitwise("&", scope.bounds(a), scope.bounds(mask)))
            return kept
    return None


def _by_form(scope: FactScope, op: Op, a: Value, b: Value) -> Value:
    algebra = scope.algebra
    if _is_scrambled(scope, op, a, b):
        if op is ops.BITAND and not b.terms and count_runs(b.const) <= 1:
            return masked(scope, a, b.const)
        return algebra.atom(OPAQUE, (a, b), INT, op)
    algebra.meter.charge(2)
    form: BitForm = op.apply(bit_reading.read(scope, a), bit_reading.read(scope, b))
    if len(form.terms) > bit_reading.MAX_TERMS:
        return algebra.atom(OPAQUE, (a, b), INT, op)
    form = bit_reading.by_parity(scope, form)
    if known := scope.bit_values.get(form):
        return known
    mixed, result = form.mixed, None
    if mixed and not b.terms:
        if count_runs(b.const) <= _MAX_RUNS:  # So `g - (g & 7)` is a multiple of 8.
            result = _from_and(scope, op, a, b, masked(scope, a, b.const))
    elif form.is_affine:
        result = write(scope, form)
    elif (form.possible & ~mixed or not mixed & 1) and not _tests_a_power(op, a, b):
        count = trailing_zeros(mixed)
        fields = write(scope, form.masked(~mixed))
        if fields and count_runs(mixed) == 1:
            x, y = [_field(scope, operand, mixed, count) for operand in (a, b)]
            core = _core(scope, form.masked(mixed).shifted(count), op, x, y)
            result = algebra.add(fields, core, 1 << count)
    return _noted(scope, form, result or algebra.atom(OPAQUE, (a, b), INT, op))


def _is_scrambled(scope: FactScope, op: Op, a: Value, b: Value) -> bool:
    """Whether the operation is like a step of a hash, whose fields would only multiply."""
    atoms = *a.terms, *b.terms
    if max([atom.depth * len(atom.factors) for atom in atoms]) > _MAX_DEPTH:
        return True
    if op is ops.BITAND or b.terms or all([len(atom.factors) == 1 for atom in atoms]):
        return False
    return bool(b.const & interval.known_bits(scope.bounds(a), scope.congruence(a))[0])


def _tests_a_power(op: Op, a: Value, b: Value) -> bool:
    """`n & (n - 1)` and `n & -n` stay whole, so that a fact about them is recognised."""
    return op is ops.BITAND and abs(a.linear) == abs(b.linear)


def _field(scope: FactScope, value: Value, mask: int, count: int) -> Value:
    unit = scope.algebra.constant(1 << count)
    return masked(scope, division.quotient(scope, value, unit), mask >> count)


def _core(scope: FactScope, form: BitForm, op: Op, a: Value, b: Value) -> Value:
    """The operation that was first seen to have a form stands for all that have it."""
    known = scope.bit_values.get(form)
    return known or _noted(scope, form, scope.algebra.atom(OPAQUE, (a, b), INT, op))


def _noted(scope: FactScope, form: BitForm, value: Value) -> Value:
    """Gives the value the bounds that its known bits show."""
    if value.terms:
        scope.bit_values[form] = value
        if value not in scope.bit_forms or (value.atom and is_bitwise(value.atom)):
            scope.bit_forms[value] = form
        if (unknown := form.unknown) >= 0:
            bounds = form.const & ~unknown, form.const | unknown
            if value.atom:
                scope.limit(value.atom, bounds)
            else:
                scope.bounds(value)
                scope.note_span(value, bounds)
    return value


def write(scope: FactScope, form: BitForm) -> Value | None:
    """The value of an affine form, unless it has too many fields."""
    algebra, mixed = scope.algebra, form.mixed
    if known := scope.bit_values.get(form):
        return known
    flips = form.const
    if sum([count_runs(k & flips) + count_runs(k & ~flips) for _, k in form.terms]) > 2 * _MAX_RUNS:
        return None
    total = algebra.constant(flips)
    for ((number, right),), mask in form.masked(~mixed).terms:
        if count_runs(mask) > _MAX_RUNS:
            return None
        word = algebra.sources[number]
        if right > 0:
            word = division.quotient(scope, word, algebra.constant(1 << right))
        left = max(-right, 0)
        for bits, sign in ((mask & ~flips, 1), (mask & flips, -1)):
            total = algebra.add(total, masked(scope, word, bits >> left), sign << left)
    if mixed:
        count = trailing_zeros(mixed)
        core = _xor_of_layers(scope, BitForm(form.terms).masked(mixed).shifted(count))
        if core is None:
            return None
        flipped = masked(scope, core, moved(flips & mixed, count))
        total = algebra.add(total, algebra.add(core, flipped, -2), 1 << count)
    return _noted(scope, form, total)


def _xor_of_layers(scope: FactScope, form: BitForm) -> Value | None:
    """Terms that do not overlap are one operand, in which neighbouring fields join up again."""
    layers: list[BitForm] = []
    for term in form.terms:
        for place, layer in enumerate(layers):
            if not layer.unknown & term[1]:
                layers[place] = BitForm((*layer.terms, term))
                break
        else:
            layers.append(BitForm((term,)))
    total, seen = None, BitForm()
    for layer in layers:
        if (value := write(scope, layer)) is None:
            return None
        seen ^= layer
        total = _core(scope, seen, ops.XOR, total, value) if total else value
    return total


def masked(scope: FactScope, a: Value, mask: int) -> Value:
    """Returns `a & mask`, as a difference of two remainders for each run of ones."""
    algebra, total = scope.algebra, scope.algebra.zero
    for start, stop in runs(mask):
        below = division.remainder(scope, a, algebra.constant(start))
        field = algebra.add(division.remainder(scope, a, algebra.constant(stop)), below, -1)
        if stop and field.terms:
            # Without the factor, the span also bounds the field when it is moved elsewhere.
            unit = math.gcd(start, content(field), field.const)
            scope.note_span(algebra.shrink(field, unit), (0, (stop - start) // unit))
        total = algebra.add(total, field)
    return total
