"""A set of facts, and the bounds and congruences that they give to values."""

from __future__ import annotations

import functools
import math
from typing import Final

from egraph_simp.normal import interval
from egraph_simp.normal.bitform import BitForm
from egraph_simp.normal.interval import BOTTOM, EVERYTHING, TOP, Congruence, Interval
from egraph_simp.normal.samples import Samples
from egraph_simp.normal.values import (
    DIV,
    LEAF,
    MAX,
    PRODUCT,
    RANK,
    SEALED,
    TDIV,
    WHERE,
    Algebra,
    Atom,
    Terms,
    Value,
)
from egraph_simp.terms import ops

_WIDE: Final = 1 << 200  # This stands for an infinite width when widths are compared.
_MAX_SPANS: Final = 8
_MAX_ZEROS: Final = 32
_MANY_ATOMS: Final = 128
_MAX_SAMPLED_FACTS: Final = 32  # Hardly any point satisfies more facts than this.


class FactScope:
    """`facts.py` fills it in. A branch gets a copy, so that its condition stays inside it."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self.limits: dict[Atom, Interval] = {}
        self.residues: dict[Atom, Congruence] = {}
        # Sums with tighter bounds than their terms show, such as remainders, under one atom each.
        self.spans: dict[Atom, dict[Value, Interval]] = {}
        # Values that are at least 0 are filed under each of their atoms.
        self.relations: dict[Atom, tuple[Value, ...]] = {}
        self.zeros: tuple[Value, ...] = ()
        # Each of these is 0 or a power of two. If it is stated to be `1 << s`, it maps to `s`.
        self.powers: dict[Value, Value | None] = {}
        self.truths: dict[Value, bool] = {}
        self.factorings: dict[Value, tuple[Value, Value]] = {}
        self.related = 0  # This has a bit for each leaf that `relations` ties to another.
        # This has a bit for each leaf about which the scope knows more than its parent.
        self.changed = 0
        self._atom_bounds: dict[Atom, Interval] = {}
        self.forget()

    def forget(self) -> None:
        """Drops what was derived from fewer facts."""
        self._charge_for_bounds()
        self._bounds: dict[Value, Interval] = {}
        self._atom_bounds = {}
        self._widths: dict[Atom, int] = {}  # The widths only guide a choice, so they may be stale.
        self._congruences: dict[Atom, Congruence] = {}
        self._samples: Samples | None = None
        self.memo: dict[object, Value] = {}
        self.bit_forms: dict[Value, BitForm] = {}
        self.bit_values: dict[BitForm, Value] = {}
        self.proofs: dict[Value, bool] = {}
        self.branches: dict[Value, FactScope | None] = {}

    def child(self) -> FactScope:
        child = FactScope(self.algebra)
        child.limits, child.residues = self.limits.copy(), self.residues.copy()
        child.spans, child.relations = self.spans.copy(), self.relations.copy()
        child.truths, child.related = self.truths.copy(), self.related
        child.zeros, child.powers, child.factorings = self.zeros, self.powers, self.factorings
        self._charge_for_bounds()
        return child

    def _charge_for_bounds(self) -> None:
        """To derive a great deal again costs fuel."""
        if len(self._atom_bounds) > _MANY_ATOMS:
            self.algebra.meter.charge(len(self._atom_bounds))

    def may_be_negative(self, value: Value) -> bool:
        """Whether the value was negative at a sample. False says nothing."""
        if len(self.truths) > _MAX_SAMPLED_FACTS:
            return False
        if self._samples is None:
            facts = [fact for fact, holds in self.truths.items() if holds]
            self._samples = Samples(self.atom_bounds, facts)
        return self._samples.go_negative(value)

    def note_span(self, value: Value, bounds: Interval, head: Atom | None = None) -> None:
        """Remembers that `value` lies within `bounds`."""
        if value in self._bounds:
            self._bounds[value] = interval.meet(self._bounds[value], bounds)
        if len(value.terms) > 1:
            head = head or value.head
            spans = self.spans.get(head, {})
            if (known := spans.get(value)) is not None:
                if bounds[0] <= known[0] and known[1] <= bounds[1]:
                    return
                bounds = interval.meet(bounds, known)
            if value in spans or len(spans) < _MAX_SPANS:
                self.spans[head] = {**spans, value: bounds}

    def note_relation(self, value: Value, atoms: list[Atom]) -> None:
        """Remembers that `value` >= 0, as a way to bound each of `atoms`."""
        for atom in atoms:
            known = self.relations.get(atom, ())
            if value not in known:
                self.relations[atom] = (*known, value)

    def note_multiple(self, atom: Atom, factor: int) -> None:
        known = self.residues.get(atom, (1, 0))
        self.residues[atom] = interval.both(known, (factor, 0)) or known
        self._congruences.pop(atom, None)

    def exact_quotient(self, a: Value, by: Value) -> Value:
        """Returns `a // by`, which the caller knows to leave no remainder, and remembers that."""
        algebra = self.algebra
        if not (a.terms or by.terms) and by.const:  # Facts have pinned both.
            return algebra.constant(a.const // by.const)
        whole = algebra.atom(DIV, (a, by))
        zero = algebra.rest(a, whole, by)
        if zero not in self.zeros and len(self.zeros) < _MAX_ZEROS:
            self.zeros += (zero,)
        return whole

    def bounds(self, value: Value) -> Interval:
        result = self._bounds.get(value)
        if result is None:
            result = self.plain_bounds(value.terms, value.const, value.const)
            if self.spans and len(value.terms) > 1:
                for atom in value.terms:
                    if atom in self.spans:
                        result = self._by_digits(value, result)
                        break
            self._bounds[value] = result
        return result

    def plain_bounds(self, terms: Terms, low: int, high: int) -> Interval:
        known = self._atom_bounds
        for atom, k in terms.items():
            least, most = known.get(atom) or self.atom_bounds(atom)
            if k > 0:
                low += k * least
                high += k * most
            else:
                low += k * most
                high += k * least
        return low, high

    def _by_digits(self, value: Value, best: Interval) -> Interval:
        """Takes known spans out of the sum, from its last atom to its first."""
        terms, low, high = value.terms.copy(), value.const, value.const
        heads = [atom for atom in terms if atom in self.spans]
        for head in sorted(heads, key=RANK, reverse=True) if len(heads) > 1 else heads:
            if head not in terms:
                continue
            saving, choice, multiple, spans = 0, value, 0, self.spans[head]
            for span, ends in spans.items():
                # To the nearest: x%294*16 + x//294 has the quotient -4703 times, not -16*294.
                times = (2 * terms[head] + span.terms[head]) // (2 * span.terms[head])
                if times and (gain := self._saving(terms, span, ends, times)) > saving:
                    saving, choice, multiple = gain, span, times
            if saving:
                low, high = _take_out(terms, low, high, choice, spans[choice], multiple)
        if len(terms) == len(value.terms) and terms == value.terms:
            return best
        return interval.meet(best, self.plain_bounds(terms, low, high))

    def _saving(self, terms: Terms, span: Value, ends: Interval, times: int) -> int:
        """How much narrower the sum's interval gets with a multiple of the span taken out."""
        gain, widths = -abs(times) * _width(ends), self._widths
        for atom, k in span.terms.items():
            if atom not in widths:
                widths[atom] = _width(self.atom_bounds(atom))
            own = terms.get(atom, 0)
            gain += (abs(own) - abs(own - times * k)) * widths[atom]
        return gain

    def atom_bounds(self, atom: Atom) -> Interval:
        result = self._atom_bounds.get(atom)
        if result is None:
            # A span may lead back to this atom; meanwhile it has only its stated limits.
            limits = self.limits.get(atom)
            if atom.kind is not LEAF:
                self._atom_bounds[atom] = limits or EVERYTHING
            result = self._derive(atom)
            if limits is not None:
                result = interval.meet(result, limits)
            if atom in self.residues:
                result = interval.aligned(result, self.residues[atom])
            self._atom_bounds[atom] = result
        return result

    def limit(self, atom: Atom, bounds: Interval) -> None:
        self.limits[atom] = self._atom_bounds[atom] = interval.meet(self.atom_bounds(atom), bounds)
        self._bounds.pop(atom.value, None)

    def _derive(self, atom: Atom) -> Interval:
        kind = atom.kind
        if kind is LEAF:
            return interval.from_optional(atom.term.low, atom.term.high)
        if kind is PRODUCT:
            return self._product_bounds(atom.factors)
        if kind is DIV and not atom.args[1].terms and (divisor := atom.args[1].const) > 0:
            low, high = self.bounds(atom.args[0])
            return low // divisor, high // divisor
        args = [self.bounds(a) for a in atom.args]
        if kind is DIV:
            return interval.quotient(*args)
        if kind is TDIV:
            return interval.truncated(*args)
        if kind is MAX:
            low = max([a[0] for a in args])
            # A maximum is at least the mean.
            if len(args) == 2 and atom.args[0].mask & atom.args[1].mask:
                total = self.algebra.add(atom.args[0], atom.args[1])
                low = max(low, -(-self.bounds(total)[0] // 2))
            return low, max([a[1] for a in args])
        if kind is WHERE:
            return interval.join(args[1], args[2])
        return _opaque_bounds(atom, args)

    def _product_bounds(self, factors: tuple[Atom, ...]) -> Interval:
        if len(factors) == 2 and factors[0] is not factors[1]:
            return interval.times(self.atom_bounds(factors[1]), self.atom_bounds(factors[0]))
        result, rest = (1, 1), list(factors)
        while rest:
            factor = rest.pop()
            bounds = self.atom_bounds(factor)
            if rest and rest[-1] is factor:
                rest.pop()
                bounds = interval.square(bounds)
            result = interval.times(result, bounds)
        return result

    def congruence(self, value: Value) -> Congruence:
        result = self._plain_congruence(value)
        for zero in self.zeros:
            atom = zero.first
            times, inexact = divmod(value.terms.get(atom, 0), zero.terms[atom])
            if times and not inexact:
                other = self._plain_congruence(self.algebra.add(value, zero, -times))
                result = interval.both(result, other) or result
        return result

    def _plain_congruence(self, value: Value) -> Congruence:
        modulus, residue = 0, value.const
        for atom, k in value.terms.items():
            step, start = self._congruences.get(atom) or self._atom_congruence(atom)
            modulus, residue = math.gcd(modulus, k * step), residue + k * start
        return interval.reduced(modulus, residue)

    def _atom_congruence(self, atom: Atom) -> Congruence:
        kind, result = atom.kind, (1, 0)
        if kind is PRODUCT:
            result = functools.reduce(interval.product, map(self._atom_congruence, atom.factors))
        elif kind is MAX or kind is WHERE:
            choices = map(self._plain_congruence, atom.args[kind is WHERE :])
            result = functools.reduce(interval.either, choices)
        elif kind is DIV and self.residues and not atom.args[1].terms and atom.args[1].const > 0:
            modulus, residue = self._plain_congruence(atom.args[0])
            if modulus % (divisor := atom.args[1].const) == 0:
                result = modulus // divisor, residue // divisor
        if atom in self.residues:
            result = interval.both(result, self.residues[atom]) or result
        self._congruences[atom] = result
        return result

    def settle(self, value: Value) -> Value:
        """The value, with known equations applied, or the constant that it must be."""
        for _ in self.zeros:  # One equation may bring in the product that another is about.
            before, value = value, self._apply_zeros(value)
            if value is before:
                break
        low, high = self.bounds(value)
        return self.algebra.constant(low) if low == high else value

    def _apply_zeros(self, value: Value) -> Value:
        for zero in self.zeros:
            head = zero.head
            times, inexact = divmod(value.terms.get(head, 0), zero.terms[head])
            if times and not inexact:
                other = self.algebra.add(value, zero, -times)
            elif any([atom.kind is PRODUCT for atom in value.terms]):
                other = self.algebra.long_division(value, zero)[1]
            else:
                continue
            if len(other.terms) <= len(value.terms) or _quotients(other) < _quotients(value):
                value = other
        return value


def _quotients(value: Value) -> int:
    return sum([factor.kind is DIV for atom in value.terms for factor in atom.factors])


def _take_out(
    terms: Terms, low: int, high: int, span: Value, ends: Interval, times: int
) -> Interval:
    """Moves a multiple of the span from the terms to the interval."""
    for atom, k in span.terms.items():
        if left := terms.get(atom, 0) - times * k:
            terms[atom] = left
        else:
            del terms[atom]
    least, most = ends if times > 0 else ends[::-1]
    return low + times * (least - span.const), high + times * (most - span.const)


def _width(bounds: Interval) -> int:
    low, high = bounds
    if low is BOTTOM or high is TOP:
        return _WIDE * ((low is BOTTOM) + (high is TOP))
    return high - low


def _opaque_bounds(atom: Atom, args: list[Interval]) -> Interval:
    op = atom.op
    if op is ops.MUL:
        return interval.square(args[0]) if atom.args[0] is atom.args[1] else interval.times(*args)
    if op is ops.GCD:
        nonzero = [max(high, -low) for low, high in args if low > 0 or high < 0]
        return (1, min(nonzero)) if nonzero else (0, max(max(high, -low) for low, high in args))
    if op in ops.BIT_OPERATORS:
        return interval.of_operation(op, args)
    return args[0] if op is SEALED else op.span or EVERYTHING
