"""Adds facts to a scope."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from egraph_simp.errors import Contradiction
from egraph_simp.normal import interval
from egraph_simp.normal.interval import BOTTOM, TOP
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import (
    AND,
    DIV,
    EQ,
    GE,
    LEAF,
    MAX,
    NOT,
    PRODUCT,
    Atom,
    Value,
    content,
    is_bitwise,
    is_shifted_one,
)
from egraph_simp.terms import ops
from egraph_simp.terms.types import BOOL

# A fact is followed this far into its atoms, which also stops bounds that chase each other.
_DEPTH: Final = 4
_MAX_REVISITED: Final = 4


def branch(scope: FactScope, condition: Value) -> FactScope | None:
    """The scope in which `condition` holds too, or None if it cannot."""
    if condition not in scope.branches:
        inner = scope.child()
        try:
            assume(inner, condition)
            scope.branches[condition] = inner
        except Contradiction:
            scope.branches[condition] = None
    return scope.branches[condition]


def assume(scope: FactScope, fact: Value) -> None:
    _assume(scope, fact)
    _conclude(scope)


def assume_natural(scope: FactScope, values: list[Value]) -> None:
    """Assumes that none of the values is negative, without deriving all bounds anew for each."""
    for value in values:
        if scope.bounds(value)[0] < 0:
            _assume(scope, scope.algebra.atom(GE, (value,), BOOL))
    _conclude(scope)


def _conclude(scope: FactScope) -> None:
    if scope.changed & scope.related:
        scope.changed |= scope.related
    scope.forget()


def _assume(scope: FactScope, fact: Value) -> None:
    algebra, atom = scope.algebra, fact.atom
    if fact is algebra.false or scope.truths.get(fact) is False:
        raise Contradiction
    if atom is None:
        return
    scope.changed |= atom.mask
    scope.truths[fact] = True
    if atom.kind is GE:
        _nonnegative(scope, atom.args[0], _DEPTH)
        return
    scope.truths[algebra.negate(fact)] = False
    if atom.kind is AND:
        for part in atom.args:
            _assume(scope, part)
    elif atom.kind is EQ:
        _zero(scope, atom.args[0])
    elif atom.kind is NOT and (args := atom.args[0].args_if(EQ)):
        _nonzero(scope, args[0])


def _nonnegative(scope: FactScope, value: Value, depth: int) -> None:
    algebra, terms = scope.algebra, value.terms
    if (factor := content(value)) > 1:
        value = algebra.shrink(value, factor)
        terms = value.terms
    low, high = scope.bounds(value)
    if high < 0:
        raise Contradiction
    if low >= 0 or not depth:
        return
    if (
        high == 0
        and depth == _DEPTH
        and value not in scope.zeros
        and algebra.scale(value, -1) not in scope.zeros
    ):
        _zero(scope, value)
        return
    if len(terms) > 1:
        # Both bounds of one sum meet in one span.
        sign = 1 if value.lead > 0 else -1
        ends = (-value.const, high - value.const)
        bounds = ends if sign > 0 else (-ends[1], -ends[0])
        scope.note_span(algebra.scale(value, sign, -sign * value.const), bounds)
    if len(terms) > 1 or next(iter(terms)).kind is PRODUCT:
        scope.related |= value.mask
        scope.note_relation(value, list(terms))
        for atom in terms:
            _relate_operands(scope, atom)
    _propagate(scope, value, depth)


def _propagate(scope: FactScope, value: Value, depth: int) -> None:
    """Bounds each atom of a value that is not negative by the bounds of the others."""
    algebra, terms = scope.algebra, value.terms
    slack = scope.plain_bounds(terms, value.const, value.const)[1]
    # These are the bounds that `slack` is made of.
    before = {atom: scope.atom_bounds(atom) for atom in terms}
    for atom, k in terms.items():
        least, most = before[atom]
        end = most if k > 0 else least
        if slack is not TOP:
            others = slack - k * end
        elif not interval.is_finite(end):
            others = scope.bounds(algebra.replace(value, atom, algebra.zero))[1]
        else:
            others = TOP
        if others is not TOP:
            bounds = (-(others // k), TOP) if k > 0 else (BOTTOM, others // -k)
            if bounds[0] > least or bounds[1] < most:
                _narrow(scope, atom, bounds, depth)
        if atom.kind is MAX and k < 0:
            for arg in atom.args:
                _nonnegative(scope, algebra.replace(value, atom, arg), depth - 1)


def _relate_operands(scope: FactScope, atom: Atom) -> None:
    """Lets a proof about an atom's operands find the facts about the atom."""
    algebra = scope.algebra
    links = []
    if atom.kind is DIV and scope.bounds(atom.args[1])[0] > 0:
        rest = algebra.rest(atom.args[0], atom.value, atom.args[1])
        links = [rest, algebra.offset(algebra.add(atom.args[1], rest, -1), -1)]
    elif atom.kind is MAX:
        links = [algebra.add(atom.value, arg, -1) for arg in atom.args]
    for link in links:
        scope.note_relation(link, [a for a in link.terms if a is not atom])


def _narrow(scope: FactScope, atom: Atom, bounds: interval.Interval, depth: int) -> None:
    algebra = scope.algebra
    scope.limit(atom, bounds)
    scope.forget()
    scope.changed |= atom.mask
    low, high = scope.atom_bounds(atom)
    if low > high:
        raise Contradiction
    if atom.kind is DIV and scope.bounds(divisor := atom.args[1])[0] > 0:
        if bounds[0] is not BOTTOM:
            _nonnegative(scope, algebra.add(atom.args[0], divisor, -low), depth - 1)
        if bounds[1] is not TOP:
            beyond = algebra.add(atom.args[0], divisor, -high - 1)
            _nonnegative(scope, algebra.scale(beyond, -1, -1), depth - 1)
    if atom.kind is PRODUCT and low > 0 and depth > 1:
        unsigned = [f for f in atom.factors if scope.atom_bounds(f)[0] < 0]
        for factor in atom.factors if len(unsigned) < 2 else ():
            _nonnegative(scope, algebra.offset(factor.value, -1), depth - 1)
    # The facts may come in any order, such as `j < n` before `0 <= j`.
    if atom.kind is LEAF and depth > 1:
        for known in scope.relations.get(atom, ())[:_MAX_REVISITED]:
            if not any(a.args for a in known.terms):
                _propagate(scope, known, depth - 1)


def _zero(scope: FactScope, value: Value) -> None:
    algebra = scope.algebra
    for atom, k in value.terms.items():
        if abs(k) == 1:
            modulus, residue = scope.congruence(algebra.replace(value, atom, algebra.zero))
            if modulus > 1:
                found = interval.reduced(modulus, -k * residue)
                known = interval.both(found, scope.residues.get(atom, (1, 0)))
                if known is None:
                    raise Contradiction
                scope.residues[atom] = known
                scope.forget()
                low, high = scope.atom_bounds(atom)
                if low > high:
                    raise Contradiction
    scope.zeros += (value,)
    _nonnegative(scope, value, _DEPTH)
    _nonnegative(scope, algebra.scale(value, -1), _DEPTH)
    for power, count in _stated_powers(scope, value):
        scope.powers = {**scope.powers, power: count or scope.powers.get(power)}
        _nonnegative(scope, power, _DEPTH)
        low, high = scope.bounds(power)
        if power.atom and low > 0:
            least = 1 << (low - 1).bit_length()
            scope.note_multiple(power.atom, least)
            most = high if high is TOP else 1 << max(high, 1).bit_length() - 1
            _narrow(scope, power.atom, (least, most), _DEPTH)


def _stated_powers(scope: FactScope, zero: Value) -> Iterator[tuple[Value, Value | None]]:
    """Yields each value that the equation makes 0 or a power of two, and its count if it has one.

    The equation may be `n & (n - 1) == 0`, `n & -n == n`, `n == 1 << s` or `1024 % n == 0`.
    """
    algebra = scope.algebra
    for atom, k in zero.terms.items():
        if abs(k) > 1:
            continue
        other = algebra.add(atom.value, zero, -k)  # The atom equals this.
        if is_shifted_one(atom):
            yield other, atom.args[1] if scope.bounds(atom.args[1])[0] >= 0 else None
        elif is_bitwise(atom) and atom.op is ops.BITAND:
            for a, b in (atom.args, atom.args[::-1]):
                if b is (
                    algebra.scale(a, -1) if other is a else algebra.offset(a, -1)
                ) and other in (a, algebra.zero):
                    yield a, None
        elif (
            atom.kind is PRODUCT
            and not other.terms
            and other.const > 0
            and other.const.bit_count() == 1
        ):
            yield from [(f.value, None) for f in atom.factors if scope.atom_bounds(f)[0] >= 0]


def _nonzero(scope: FactScope, value: Value) -> None:
    algebra = scope.algebra
    low, high = scope.bounds(value)
    if low == 0 or high == 0:
        _nonnegative(scope, algebra.scale(value, 1 if low == 0 else -1, -1), _DEPTH)
    if not value.const:
        for factor in next(iter(value.terms)).factors:
            if factor.value is not value and all(factor in a.factors for a in value.terms):
                _assume(scope, algebra.negate(algebra.atom(EQ, (factor.value,), BOOL)))
