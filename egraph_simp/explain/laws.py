"""Retells the normal form's work on one operation as single laws with side conditions.

The normal form treats a whole sum at once and records nothing. A law here only proposes a step; it
is taken if the normal form's analysis proves its conditions.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from egraph_simp.explain.knowledge import Knowledge
from egraph_simp.explain.steps import Step
from egraph_simp.explain.sums import (
    Product,
    TooLarge,
    collected,
    parts_of,
    product,
    split,
    summands,
    total,
)
from egraph_simp.terms import ops
from egraph_simp.terms.expr import FALSE, TRUE, Expr, const, make
from egraph_simp.terms.types import BOOL, INT

COLLECT, EXPAND = "collect terms", "expand remainder"
_ZERO, _ONE = const(0), const(1)
_MAX_SHIFT = 128
_MAX_SUMMANDS = 24  # The pairs of a longer sum are not searched for digits.


class Proposal(NamedTuple):
    name: str
    after: Expr
    conditions: Sequence[Expr] = ()


Laws = Callable[[Expr, Knowledge], Iterator[Proposal]]


def first_step(laws: Laws, term: Expr, known: Knowledge) -> Step | None:
    """Returns a step for the first of the laws whose conditions hold."""
    try:
        for name, after, wanted in laws(term, known):
            if after is not term and (conditions := known.proved(*wanted)) is not None:
                return Step(name, term, after, conditions)
    except TooLarge:
        pass
    return None


def of_operation(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    if term.op in _LAWS:
        yield from _LAWS[term.op](term, known)


def decided(term: Expr, known: Knowledge) -> Step | None:
    """Returns a step if the facts reduce the operation to a constant or to an operand."""
    options = [arg for arg in term.args if arg.type is term.type]
    if term.type is BOOL:
        options = [TRUE, FALSE, *options]
    elif term.type is INT and (low := known.analysis.bounds(term)[0]) is not None:
        options = [const(low), *options]
    for after in options:
        if known.same(term, after):
            if all(arg.op is ops.CONST for arg in term.args):
                return Step("fold constants", term, after)
            name = "known value" if after.op is ops.CONST else "idle operation"
            return Step(name, term, after, known.reasons(term, after))
    return None


def _within(value: Expr, low: Expr, limit: Expr) -> list[Expr]:
    return [make(ops.LE, low, value), make(ops.LT, value, limit)]


def _period(value: Expr, unit: Expr, known: Knowledge) -> tuple[int, list[Expr]]:
    """Returns the constant that `value // unit` may be, and the conditions under which it is."""
    low = known.analysis.bounds(value)[0]
    if unit.op is ops.CONST and unit.value > 0 and low is not None:
        k = low // unit.value
        return k, _within(value, const(k * unit.value), const((k + 1) * unit.value))
    return 0, _within(value, _ZERO, unit)


def _common_factors(a: Expr, n: Product) -> list[Product]:
    """Returns the proper factors of a divisor that some summand has too, the largest first."""
    parts = [part for part in parts_of(a) if part.factors]
    found = {Product(1, (factor,)): None for factor in n.factors}
    for part in parts:
        shared = Product(math.gcd(part.coefficient, n.coefficient))
        for factor in part.factors:
            if n.divided_by(longer := shared.times(Product(1, (factor,)))):
                shared = longer
        found[shared] = None
    proper = [m for m in found if m.term is not n.term and m.term is not const(1)]
    return sorted(proper, key=lambda m: (-len(m.factors), -m.coefficient))


def _two_digits(
    a: Expr, n: Expr, known: Knowledge
) -> Iterator[tuple[Expr, Product, Expr, Expr, list[Expr]]]:
    """Yields each `q`, `m`, `r` and `k` with `a == q*m + r` and `n == m*k`.

    The conditions that follow them say that `r` is a digit.
    """
    for m in _common_factors(a, product(n)):
        high, low = split(a, m)
        if high and (k := product(n).divided_by(m)):
            carry, is_digit = _period(total(low), m.term, known)
            q, r = total([*high, Product(carry)]), total([*low, m.times(Product(-carry))])
            yield q, m, r, k.term, [*is_digit, k.term > 0] if low else [m.term != 0]


def _quotient(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    a, n = term.args
    high, low = split(a, product(n))
    rest = total(low)
    carry, is_digit = _period(rest, n, known)
    if high:
        yield Proposal("divide out", total([*high, Product(carry)]), is_digit if low else [n != 0])
    elif a.op is not ops.CONST or n.op is not ops.CONST:
        yield Proposal("quotient in range", const(carry), is_digit)
    for q, _, _, k, conditions in _two_digits(a, n, known):
        yield Proposal("cancel factor", q // k, conditions)
    if high and low:
        yield Proposal("split quotient", total([*high, Product(1, (rest // n,))]), [n != 0])
    for i, (coefficient, factors) in enumerate(low):
        if coefficient == 1 and len(factors) == 1 and factors[0].op is ops.DIV:
            x, inner = factors[0].args
            others = [part.times(product(inner)) for part in (*low[:i], *low[i + 1 :])]
            if not high and not any(part.factors for part in low if part is not low[i]):
                merged = total([Product(1, (x,)), *others]) // product(inner).times(product(n)).term
                yield Proposal("merge quotients", merged, [n > 0, *[inner != 0] * bool(others)])
    if a.op is ops.MOD and (k_product := product(a.args[1]).divided_by(product(n))):
        k = k_product.term
        yield Proposal("select digits", a.args[0] // n % k, [n > 0, k > 0])


def _remainder(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    a, n = term.args
    unit = product(n)
    high, low = split(a, unit)
    rest = total(low)
    carry, is_digit = _period(rest, n, known)
    if high and not low:
        yield Proposal("drop multiples", _ZERO)
    if a.op is not ops.CONST or n.op is not ops.CONST:
        after = total([*low, unit.times(Product(-carry))]) if high or carry else a
        yield Proposal("drop multiples" if high else "remainder in range", after, is_digit)
    if high:
        yield Proposal("drop multiples", rest % n)
    for i, (coefficient, factors) in enumerate(low):
        if len(factors) == 1 and factors[0].op is ops.MOD:
            x, m = factors[0].args
            if product(m).times(Product(coefficient)).divided_by(unit):
                inner = total([*low[:i], Product(coefficient, (x,)), *low[i + 1 :]])
                yield Proposal("drop inner remainder", inner % n)
    for q, m_product, r, k, conditions in _two_digits(a, n, known):
        after = total([m_product.times(Product(1, (q % k,))), Product(1, (r,))])
        yield Proposal("split remainder", after, conditions)
    if n.op is ops.CONST and any(abs(part.coefficient) > abs(n.value) > 0 for part in low):
        smaller = [
            Product(ops.TMOD.apply(coefficient, n.value), factors) for coefficient, factors in low
        ]
        yield Proposal("reduce coefficients", total(smaller) % n)


def remainder_by_quotient(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    if term.op is ops.MOD:
        a, n = term.args
        yield Proposal(EXPAND, a - a // n * n)


def _truncation(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    a, n = term.args
    floor = a // n if term.op is ops.TDIV else a % n
    yield Proposal("truncation is floor", floor, [a >= 0, n > 0])
    yield Proposal("truncation is floor", floor, [a % n == 0])


def _ceiling(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    a, n = term.args
    yield Proposal("ceiling by floor", total(map(product, (a, n, const(-1)))) // n, [n > 0])


def _shift(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    a, count = term.args
    if count.op is ops.CONST and 0 <= count.value <= _MAX_SHIFT:
        power = 1 << count.value
        yield Proposal("shift as arithmetic", a * power if term.op is ops.SHL else a // power)
    elif count.op is not ops.CONST and a is not _ONE:
        unit = make(ops.SHL, _ONE, count)
        yield Proposal("shift as arithmetic", a * unit if term.op is ops.SHL else a // unit)


def _mask(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    for a, mask in (term.args, term.args[::-1]):
        if mask.op is ops.CONST and mask.value and a.op is not ops.CONST:
            start = mask.value & -mask.value
            if (stop := mask.value + start) & (stop - 1) == 0:  # The mask is one run of ones.
                upper = a // start if start > 1 else a
                field = upper % (stop // start) if stop else upper
                yield Proposal("mask as arithmetic", field * start if start > 1 else field)
        elif mask.op is ops.NEG or (mask.op is ops.SUB and mask.args[1] is _ONE):
            p = mask.args[0]
            is_power = [p > 0, make(ops.EQ, make(ops.BITAND, p, p - 1), _ZERO)]
            yield Proposal(
                "mask as arithmetic", a // p * p if mask.op is ops.NEG else a % p, is_power
            )


def _cancelled_pair(term: Expr) -> Iterator[Proposal]:
    for pair, last in (term.args, term.args[::-1]):
        if pair.op is ops.XOR and any(arg is last for arg in pair.args):
            yield Proposal("cancel xor", pair.args[pair.args[0] is last])


def _low_bits(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    """Uses that `|` or `^` with a small operand changes only as many bits as that has."""
    splits = []
    if term.op is ops.XOR:
        yield from _cancelled_pair(term)
    factors = [product(arg) for arg in term.args]
    common = math.gcd(*[factor.coefficient for factor in factors])
    if (scale := common & -common) > 1 and all(factor.factors for factor in factors):
        operands = [Product(k // scale, rest).term for k, rest in factors]
        yield Proposal("common shift", make(term.op, *operands) * scale)
    for a, b in (term.args, term.args[::-1]):
        high = known.analysis.bounds(b)[1]
        if high is not None and 0 < high.bit_length() <= _MAX_SHIFT:
            unit = const(1 << high.bit_length())
            yield Proposal("disjoint bits", a + b, [a % unit == 0, *_within(b, _ZERO, unit)])
            if known.proved(*_within(a, _ZERO, unit)) is None:
                after = a // unit * unit + make(term.op, a % unit, b)
                splits.append(Proposal("high bits pass", after, _within(b, _ZERO, unit)))
    yield from splits


def _extremum(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    for a, b in (term.args, term.args[::-1]):
        yield Proposal("known order", a, [a <= b if term.op is ops.MIN else a >= b])


def _absolute(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    (a,) = term.args
    yield Proposal("known sign", a, [a >= 0])
    yield Proposal("known sign", -a, [a <= 0])


def _choice(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    condition, a, b = term.args
    yield Proposal("known condition", a, [condition])
    yield Proposal("known condition", b, [~condition])


def like_terms(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    written = list(summands(term))
    if len(collected(written)) < len(written):
        yield Proposal(COLLECT, total(written))


def digits(term: Expr, known: Knowledge) -> Iterator[Proposal]:
    parts = parts_of(term)
    for i, j in itertools.permutations(range(len(parts) if len(parts) <= _MAX_SUMMANDS else 0), 2):
        for low in (factor for factor in parts[i].factors if factor.op is ops.MOD):
            scale = parts[i].divided_by(Product(1, (low,)))
            upper = scale and parts[j].divided_by(scale.times(product(low.args[1])))
            if scale and upper and upper.coefficient == 1 and len(upper.factors) == 1:
                for whole, conditions in _joined(upper.factors[0], low):
                    joined = [*parts[:i], scale.times(Product(1, (whole,))), *parts[i + 1 :]]
                    del joined[j]
                    yield Proposal("recombine digits", total(joined), conditions)


def _joined(high: Expr, low: Expr) -> Iterator[tuple[Expr, list[Expr]]]:
    """Yields what `high*n + low` may equal, with conditions.

    `x//n*n + x%n` is `x`, and `x//n%k*n + x%n` is `x%(n*k)`.
    """
    x, n = low.args
    readings: list[tuple[Expr, Expr | None]] = [(high, None)]
    if high.op is ops.MOD:
        readings.append((high.args[0], high.args[1]))
    for quotient, k in readings:
        wholes = [x, *quotient.args[:1]] if quotient.op is ops.DIV else [x]
        for whole in dict.fromkeys(wholes):
            links = [a == b for a, b in ((quotient, whole // n), (low, whole % n)) if a is not b]
            if k is None:
                yield whole, links
            else:
                yield whole % product(n).times(product(k)).term, [*links, n > 0, k > 0]


_LAWS: dict[ops.Op, Laws] = {
    ops.DIV: _quotient,
    ops.MOD: _remainder,
    ops.TDIV: _truncation,
    ops.TMOD: _truncation,
    ops.CEILDIV: _ceiling,
    ops.SHL: _shift,
    ops.SHR: _shift,
    ops.BITAND: _mask,
    ops.BITOR: _low_bits,
    ops.XOR: _low_bits,
    ops.MIN: _extremum,
    ops.MAX: _extremum,
    ops.ABS: _absolute,
    ops.WHERE: _choice,
}
