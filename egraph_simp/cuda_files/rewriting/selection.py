"""Instruction selection: from a mathematical term to a machine term, by the ranges that hold.

Sums, products and bit operations are exact modulo any power of two, so they run at the width that
their user needs. Only what is compared, divided, shifted right or widened must fit its type.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, replace

from egraph_simp.cuda_files.rewriting import multipliers
from egraph_simp.cuda_files.rewriting.divisors import SIGNED_DIVISOR
from egraph_simp.cuda_files.rewriting.machine import COMPARISONS, TYPES, Machine, Span, of_width
from egraph_simp.cuda_files.rewriting.target import Target
from egraph_simp.ir.structure import ONE, ZERO
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import c_types, ops, types
from egraph_simp.terms.c_types import INT, UNSIGNED, Integer, Range
from egraph_simp.terms.expr import (
    FALSE,
    TRUE,
    Expr,
    const,
    make,
)

_MODULAR = (ops.ADD, ops.SUB, ops.MUL, ops.BITAND, ops.BITOR, ops.XOR)
_SUMS = (ops.ADD, ops.SUB)
_WORTH_A_MULTIPLIER = 4  # divisions by one divisor
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_TRUNCATING = (ops.TDIV, ops.TMOD)


class Unfit(Exception):
    """The term cannot be computed within the widths allowed, or from the values at hand."""


@dataclass
class Selector:
    target: Target
    ranges: Ranges
    facts: tuple[Expr, ...]
    known: MutableMapping[tuple[Expr, int], Expr]  # by term and width
    limit: Callable[[Expr], Range]  # what C promises of a term whose exact value it uses
    is_signed_here: Callable[[Expr], bool]  # the source computes it as an `int`, so it fits one
    max_bits: int = 64

    @property
    def machine(self) -> Machine:
        return self.target.machine

    def bounds(self, term: Expr, is_precise: bool = False) -> Range:
        """Unless it `is_precise`, it is content with any bounds that fit an `int`."""
        found: Range = self.ranges.bounds(term)
        if is_precise or not INT.holds(found):
            found = c_types.intersection(found, self.ranges.assuming(*self.facts).bounds(term))
        return found

    def range(self, operand: Expr, is_precise: bool = True) -> Span:
        """The bounds of a term whose exact value is needed."""
        found = self.bounds(operand, is_precise)
        if not INT.holds(found):
            found = c_types.intersection(found, self.limit(operand))
        if found[0] is None or found[1] is None:
            raise Unfit
        return found[0], max(found[0], found[1])  # an empty range is never reached

    def exact(self, term: Expr, span: Span | None = None) -> Expr:
        span = span or self.range(term, is_precise=False)
        kinds = [kind for kind in TYPES if kind.holds(span)]
        if not kinds or (term.args and kinds[0].bits > self.max_bits):
            raise Unfit
        bits = kinds[0].bits
        value = self._compute(term, bits)
        if any(kind.bits == bits and kind.holds(self.machine.span(value)) for kind in kinds):
            return value
        return self.machine.cast(of_width(bits, span[0] < 0), value)

    def modular(self, term: Expr, bits: int) -> Expr:
        """Equal to the term modulo 2**bits."""
        if bits > 32 and (INT.holds(self.bounds(term)) or UNSIGNED.holds(self.bounds(term))):
            return self.exact(term)
        return self._compute(term, bits)

    def truth(self, term: Expr) -> Expr:
        return self._compute(term, 1)

    def _compute(self, term: Expr, bits: int) -> Expr:
        if term.op is ops.CONST:
            fits = term.type is types.BOOL or any(k.holds(self.bounds(term)) for k in TYPES)
            return term if fits else const(of_width(bits, True).wrap(term.value))
        if term.op is ops.VAR:
            if term not in self.target.readings and term not in self.target.wraps:
                raise Unfit
            return self.target.wraps.get(term, self.target.narrow.get(term, term))
        if (term, bits) not in self.known:
            is_test = term.type is types.BOOL
            self.known[term, bits] = self._test(term) if is_test else self._number(term, bits)
        return self.known[term, bits]

    def _where(self, condition: Expr, outcome: bool) -> Selector:
        facts = (*self.facts, condition if outcome else make(ops.NOT, condition))
        return replace(self, facts=facts, known=ChainMap({}, self.known))

    def _type_for(self, *spans: Span, like: tuple[Expr, ...] = ()) -> Integer:
        """The narrowest that holds the spans; unsigned if it can be and one of `like` is."""
        kinds = [kind for kind in TYPES if kind.holds(*spans)]
        if not kinds:
            raise Unfit
        is_unsigned = any(not self.machine.type_of(value).is_signed for value in like)
        unsigned = of_width(kinds[0].bits, False)
        return unsigned if is_unsigned and unsigned in kinds else kinds[0]

    def _ordering(self, symbol: str, a: Expr, b: Expr) -> Expr:
        if self.target.pace(b) > self.target.pace(a):
            symbol, a, b = _MIRRORED.get(symbol, symbol), b, a
        operands = self.exact(a), self.exact(b)
        kind = self._type_for(self.range(a, False), self.range(b, False), like=operands)
        return self.machine.apply(symbol, kind, *operands)

    def _test(self, term: Expr) -> Expr:
        op, first = term.op, term.args[0]
        if op.symbol in COMPARISONS and first.type is types.INT:
            return self._ordering(op.symbol, *term.args)
        if op not in ops.LAZY:
            return make(op, *map(self.truth, term.args))
        # As a `where`, a conjunction has no operands that a later pass could take for commuting.
        arms = {ops.AND: (term.args[1], FALSE), ops.OR: (TRUE, term.args[1])}.get(op, term.args[1:])
        condition = self.truth(first)
        then, otherwise = (
            (self._where(first, outcome) if arm.args else self).truth(arm)
            for arm, outcome in zip(arms, (True, False), strict=True)
        )
        return make(ops.WHERE, condition, then, otherwise)

    def _number(self, term: Expr, bits: int) -> Expr:
        op, machine = term.op, self.machine
        a, b = term.args[0], term.args[-1]
        if op is a.op is ops.MUL and b.op is a.args[1].op is ops.CONST:
            return self.modular(a.args[0] * (a.args[1].value * b.value), bits)
        if op in _SUMS and a.op in _SUMS and b.op is a.args[1].op is ops.CONST:
            total = op.apply(a.op.apply(0, a.args[1].value), b.value)
            return self.modular(a.args[0] + total if total else a.args[0], bits)
        if op in _MODULAR:
            operands = self.modular(a, bits), self.modular(b, bits)
            value = machine.modular(op.symbol, bits, *operands)
            return self._as_written(term, value, *operands)
        if op in (ops.NEG, ops.INVERT):
            return machine.modular("-", bits, const(-(op is ops.INVERT)), self.modular(a, bits))
        if op in (ops.MIN, ops.MAX):
            return self._ordering(op.symbol, a, b)
        if op is ops.ABS:
            return self.modular(make(ops.WHERE, a < 0, -a, a), bits)
        if op is ops.WHERE:
            condition = self.truth(a)
            arms = [
                (self._where(a, outcome) if arm.args else self).modular(arm, bits)
                for arm, outcome in zip(term.args[1:], (True, False), strict=True)
            ]
            is_signed = all(c_types.promoted(machine.type_of(arm)).is_signed for arm in arms)
            return machine.select(condition, of_width(bits, is_signed), *arms)
        if op in (ops.SHL, ops.SHR):
            return self._shift(op, a, b, bits)
        if op in ops.DIVISIONS:
            return self._division(op, a, b, bits)
        raise Unfit

    def _as_written(self, term: Expr, value: Expr, a: Expr, b: Expr) -> Expr:
        """The source's own `int` arithmetic needs no casts, as long as it stays where it is."""
        machine, target = self.machine, self.target
        if machine.type_of(value) is not UNSIGNED or target.runs(term) < target.runs_here:
            return value
        are_ints = all(c_types.promoted(machine.type_of(x)) is INT for x in (a, b))
        is_safe = are_ints and self.is_signed_here(term)
        return machine.in_place(term.op.symbol, a, b) if is_safe else value

    def _shift(self, op: ops.Op, x: Expr, count: Expr, bits: int) -> Expr:
        if op is ops.SHL and count.op is ops.CONST:
            return self.modular(x * (1 << min(max(count.value, 0), 64)), bits)
        most = c_types.intersection(self.range(count), self.limit(count))[1] or 0
        if op is ops.SHL:
            kind = of_width(max(bits, most + 1), False)
            value = self.modular(x, kind.bits)
        else:
            value = self.exact(x)
            kind = self._type_for(self.range(x), like=(value,))
            if count.op is ops.CONST and most >= kind.bits:
                return (
                    self._shift(op, x, const(kind.bits - 1), bits) if self.range(x)[0] < 0 else ZERO
                )
            kind = kind if most < kind.bits else of_width(64, kind.is_signed)
        if most >= kind.bits:
            raise Unfit
        return self.machine.apply(op.symbol, kind, value, self.exact(count, (0, most)))

    def _division(self, op: ops.Op, x: Expr, d: Expr, bits: int) -> Expr:
        machine, is_remainder = self.machine, op in ops.QUOTIENT
        least, most = self.range(d)
        if op is ops.CEILDIV:
            return self.modular((x + (d - 1)) // d if least >= 0 else -((-x) // d), bits)
        is_power = least == most > 0 and most & (most - 1) == 0
        if is_power and (op not in _TRUNCATING or self.range(x)[0] >= 0):
            if not is_remainder:
                return self._shift(ops.SHR, x, const(most.bit_length() - 1), bits)
            width = 32 if most <= 1 << 31 else 64
            if most > 1 << 63:
                raise Unfit
            return machine.modular("&", width, self.modular(x, width), const(most - 1))
        low, high = self.range(x)
        if least >= 0 and most > 0 and low >= 0:
            return self._unsigned(is_remainder, x, d)
        if op in _TRUNCATING:
            return self._signed(op, x, d, bits)
        if least < 0 or most == 0:
            raise Unfit
        if is_remainder:
            return self.modular(x - x // d * d, bits)
        if least == most and INT.holds((0, high + (raised := -(low // most)) * most)):
            return self.modular((x + raised * most) // d - raised, bits)
        # Where x < 0, x // d is ~(~x // d).
        kind = self._type_for((low, high))
        sign = machine.apply(">>", kind, self.exact(x), const(kind.bits - 1))
        flipped = machine.apply("^", kind, self.exact(x), sign)
        quotient = self._quotient(flipped, max(high, ~low), self.exact(d), (least, most), x, d)
        return machine.apply("^", kind, quotient, sign)

    def _signed(self, op: ops.Op, x: Expr, d: Expr, bits: int) -> Expr:
        machine, (low, high), (least, most) = self.machine, self.range(x), self.range(d)
        self.target.costly.append((make(op, x, d), "keeps its sign fix-up"))
        target = self.target
        is_narrow = INT.holds((low, high), (least, most), self.range(make(ops.TDIV, x, d)))
        if is_narrow and target.has_structs and self._is_repeated(x, d):
            if op is ops.TMOD:
                return self.modular(x - make(ops.TDIV, x, d) * d, bits)
            target.has_multipliers = True
            quotient = machine.by_struct(SIGNED_DIVISOR, self.exact(x), self.exact(d))
            target.quotients[quotient] = self.exact(x), self.exact(d)
            return quotient
        spans = [(low, high), (least, most)]
        if least <= -1 <= most:  # the most negative number has no opposite
            spans.append(self.range(make(ops.TDIV, x, d)))
        kind = self._type_for(*spans)
        if kind.bits > self.max_bits:
            raise Unfit
        return machine.apply("/" if op is ops.TDIV else "%", kind, self.exact(x), self.exact(d))

    def _unsigned(self, is_remainder: bool, x: Expr, d: Expr) -> Expr:
        machine, (_, high), (_, most) = self.machine, self.range(x), self.range(d)
        kind = of_width(max(high, most).bit_length(), False)
        value, divisor = self.exact(x), self.exact(d)
        if self._is_below_twice(x, d):
            if is_remainder:  # x - d wraps around to above x, where x < d
                return machine.apply("min", kind, value, machine.apply("-", kind, value, divisor))
            return machine.select(machine.apply(">=", kind, value, divisor), UNSIGNED, ONE, ZERO)
        if kind.bits > 32:
            self.target.costly.append((x // d, "stays in 64 bits"))
        if not is_remainder:
            return self._quotient(value, high, divisor, self.range(d), x, d)
        if self._has_multiplier(x, d):
            return self.exact(x - x // d * d, (0, most))
        return machine.apply("%", kind, value, self._movable(kind, divisor, x, d))

    def _is_below_twice(self, x: Expr, d: Expr) -> bool:
        high, least = self.range(x)[1], self.range(d)[0]
        if d.op is ops.CONST or high < 2 * least:
            return high < 2 * least
        return self.ranges.assuming(*self.facts).proves(x < d * 2)

    def _movable(self, kind: Integer, divisor: Expr, x: Expr, d: Expr) -> Expr:
        """A division can leave its loop only if it cannot trap."""
        is_invariant = max(map(self.target.runs, (x, d))) < self.target.runs_here
        return multipliers.never_zero(self.machine, kind, divisor) if is_invariant else divisor

    def _quotient(
        self, value: Expr, highest: int, divisor: Expr, span: Span, x: Expr, d: Expr
    ) -> Expr:
        """Of machine terms in 0..highest and in `span`, which change when `x` and `d` do."""
        target, machine, (least, most) = self.target, self.machine, span
        kind = of_width(max(highest, most).bit_length(), False)

        def prepare(role: str, term: Expr) -> Expr:
            name = f"{target.names.get(d) or target.stem(divisor)}_{role}"
            if target.on_host and self._is_from_host(d):
                return target.on_host(name, term)
            target.labels.setdefault(term, name)
            return term

        if not self._has_multiplier(x, d):
            return machine.apply("/", kind, value, self._movable(kind, divisor, x, d))
        if d.op is ops.CONST:
            quotient = multipliers.by_constant(machine, kind, value, highest, most)
        else:
            span, target.has_multipliers = (max(least, 1), most), True
            has_struct = target.has_structs and not self._is_from_host(d)
            quotient = multipliers.by_invariant(
                machine, value, highest, divisor, span, prepare, has_struct
            )
        if quotient.op.symbol != "/" and quotient.args:
            target.quotients[quotient] = value, divisor
        return quotient

    def _is_of_parameters(self, term: Expr) -> bool:
        target = self.target
        return all(
            reading.is_first and reading.variable.is_parameter and not reading.variable.is_static
            for reading in target.atoms(target.expanded(term))
        )

    def _has_multiplier(self, x: Expr, d: Expr) -> bool:
        if d.op is ops.CONST:
            return self.target.spells_constants and bool(d.value & (d.value - 1))
        if self._is_from_host(d):
            return not self._is_of_parameters(x)
        if self._is_repeated(x, d):
            return True
        self.target.wants_host |= self._is_of_parameters(d) and not self._is_of_parameters(x)
        return False

    def _is_from_host(self, d: Expr) -> bool:
        return self.target.on_host is not None and self._is_of_parameters(d)

    def _is_repeated(self, x: Expr, d: Expr) -> bool:
        """Whether one divisor serves several divisions, and is none that the compiler will know."""
        target = self.target
        is_known = all(reading.variable.is_static for reading in target.atoms(d))
        return not is_known and target.runs(x) >= _WORTH_A_MULTIPLIER * target.runs(d)
