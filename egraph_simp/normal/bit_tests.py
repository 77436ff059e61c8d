"""Conditions on bits: equations between xor-linear maps, and choices on a single bit."""

from __future__ import annotations

from typing import Final

from egraph_simp.normal import bit_reading, bits, division, powers
from egraph_simp.normal.bitform import BitForm, positions
from egraph_simp.normal.interval import TOP, is_finite
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import AND, DIV, EQ, GE, Atom, Value, is_bitwise
from egraph_simp.terms import ops

_MAX_ROWS: Final = 128
_Bit = tuple[int, int]  # This is the number of a source, and a place in it.


def solved(scope: FactScope, a: Value, b: Value) -> list[Value] | None:
    """Returns simpler values that are all 0 exactly where `a == b`, if elimination finds any.

    A swizzle is a bijection, so `swizzle(x) == swizzle(y)` leaves `x - y`.
    """
    algebra, atoms = scope.algebra, [*a.terms, *b.terms]
    if any(map(_is_no_field, atoms)) and not any(map(is_bitwise, atoms)):
        return None
    form = bit_reading.by_parity(scope, bit_reading.read(scope, a) ^ bit_reading.read(scope, b))
    if form.const & ~form.unknown:
        return [algebra.one]
    if not form.is_affine:
        return None
    gaps = []
    for equation in _reduced(scope, form):
        left = bits.write(scope, BitForm(equation.terms[:1]))
        right = bits.write(scope, BitForm(equation.terms[1:], equation.const))
        if left is None or right is None:
            return None
        gaps.append(algebra.add(left, right, -1))
    return gaps if sum(map(_size, gaps)) < _size(algebra.add(a, b, -1)) else None


def _is_no_field(atom: Atom) -> bool:
    return atom.kind is DIV and not atom.args[1].terms and atom.args[1].const.bit_count() > 1


def _size(value: Value) -> int:
    return 1 + sum([2 * atom.depth for atom in value.terms])


def _reduced(scope: FactScope, form: BitForm) -> list[BitForm]:
    """Gaussian elimination. The equations that are solved for bits of one source make one form."""
    reach = max([k.bit_length() + max(by, 0) for ((_, by),), k in form.terms], default=0)
    if reach > _MAX_ROWS:
        return [form]
    scope.algebra.meter.charge(reach)
    low, tail = form.masked((1 << reach) - 1), form.masked(-1 << reach)
    rows: dict[_Bit, tuple[set[_Bit], int]] = {}
    for place in positions(low.possible):
        row = {(number, place + by) for ((number, by),), k in low.terms if k >> place & 1}
        parity = low.const >> place & 1
        for pivot in [bit for bit in row if bit in rows]:
            row, parity = row ^ rows[pivot][0], parity ^ rows[pivot][1]
        if row:
            pivot = min(row)
            for other, (known, odd) in rows.items():
                if pivot in known:
                    rows[other] = known ^ row, odd ^ parity
            rows[pivot] = row, parity
        elif parity:
            return [BitForm((), 1)]
    equations: dict[int, BitForm] = {}
    for (number, place), (row, parity) in sorted(rows.items()):
        terms = [(((other, at - place),), 1 << place) for other, at in row]
        equations[number] = equations.get(number, BitForm()) ^ BitForm.of(terms, parity << place)
    if tail.terms:
        number = tail.words[0][0]
        if equations.get(number, BitForm()).possible & tail.possible:
            return [form]  # Two equations in one place would only say that they agree.
        equations[number] = equations.get(number, BitForm()) ^ tail
    return list(equations.values())


def equations(scope: FactScope, fact: Value) -> list[BitForm]:
    """Returns forms that are all 0 exactly where the fact holds, or none if it is no such test."""
    algebra, found = scope.algebra, []
    for part in fact.args_if(AND) or (fact,):
        form = None
        for tested in part.args_if(EQ):
            form = _difference(scope, tested)
        for tested in part.args_if(GE):
            low, high = scope.bounds(tested)
            if bit := as_bit(scope, part):
                form = bit_reading.read(scope, bit).flipped(1)
            elif 0 <= high < TOP and not high & high + 1:  # `x <= 7` tests the high bits.
                rest = bit_reading.read(scope, algebra.scale(tested, -1, high))
                form = rest.masked(~high) if is_finite(low) else None
        if form is None or not form.terms or form.const & ~form.unknown:
            return []
        found.append(form)
    return found


def _difference(scope: FactScope, value: Value) -> BitForm:
    """A form that is 0 where the value is: one of its variables' terms against all the others."""
    algebra, leaves = scope.algebra, value.first.mask
    left = algebra.sum({atom: k for atom, k in value.terms.items() if atom.mask & leaves})
    return bit_reading.read(scope, left) ^ bit_reading.read(scope, algebra.add(left, value, -1))


def choice(scope: FactScope, condition: Value, a: Value, b: Value) -> Value | None:
    """Returns `where(condition, a, b)` without a choice, if one bit adds or flips a constant."""
    algebra, gap = scope.algebra, scope.algebra.add(a, b, -1)
    is_step = not gap.terms or any([powers.is_power(scope, algebra.scale(gap, k)) for k in (1, -1)])
    if (gap.is_affine and not is_step) or (bit := as_bit(scope, condition)) is None:
        return None
    if is_step:
        return scope.settle(algebra.add(b, algebra.multiply(bit, gap)))
    flips = bit_reading.read(scope, a) ^ bit_reading.read(scope, b)
    if flips.terms or flips.const < 0:
        return None
    return bits.bitwise(scope, ops.XOR, b, algebra.scale(bit, flips.const))


def as_bit(scope: FactScope, condition: Value) -> Value | None:
    """Returns a field that is 1 where the condition holds and 0 elsewhere, as `t >> 4` is."""
    algebra = scope.algebra
    for tested in condition.args_if(GE):
        for value in (tested, algebra.scale(tested, -1, -1)):
            low, high = scope.bounds(value)
            is_bit = is_finite(low) and 0 <= high < -low and low.bit_count() == 1
            units = powers.within(scope, value) if not value.const else []
            if is_bit and not value.const % low and (value.lead > 0 or high == ~low):
                units.insert(0, algebra.constant(-low))
            for unit in units:
                sign = division.quotient(scope, value, unit)
                for atom in sign.terms if unit.terms else ():  # This notes the bounds of each bit.
                    division.remainder(scope, atom.value, algebra.constant(2))
                if not unit.terms or (len(sign.terms) > 1 and scope.bounds(sign) == (-1, 0)):
                    return algebra.offset(sign, 1) if value is tested else algebra.scale(sign, -1)
    return None
