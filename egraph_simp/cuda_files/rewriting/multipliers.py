"""Unsigned division as a multiplication, for the ranges at hand.

With m = ceil(2**k / d) and e = m*d - 2**k, the product x*m >> k is x // d whenever x*e < 2**k.
With m = (2**k - 1) // d and e = 2**k - m*d, which is in 1..d, the product (x + 1)*m >> k is
x // d whenever (x + 1)*e <= 2**k. The second form needs no extra bit for d = 1.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from egraph_simp.cuda_files.rewriting.divisors import DIVISOR
from egraph_simp.cuda_files.rewriting.machine import Machine, Span
from egraph_simp.ir.structure import ONE, ZERO
from egraph_simp.terms.c_types import INT, UNSIGNED, UNSIGNED_LONG_LONG, Integer
from egraph_simp.terms.expr import Expr, const

Prepare: TypeAlias = Callable[[str, Expr], Expr]
"""Is shown each value that depends on the divisor alone, with its role, and may replace it."""


def by_constant(machine: Machine, kind: Integer, x: Expr, highest: int, divisor: int) -> Expr:
    """For 0 <= x <= highest, and a divisor that is no power of two."""
    for shift in range(divisor.bit_length()):
        scale = 1 << kind.bits + shift
        multiplier = -(-scale // divisor)
        if highest * (multiplier * divisor - scale) < scale:
            product = machine.apply("mulhi", kind, x, const(multiplier))
            return machine.apply(">>", kind, product, const(shift)) if shift else product
    return machine.apply("/", kind, x, const(divisor))


def by_invariant(
    machine: Machine,
    x: Expr,
    highest: int,
    divisor: Expr,
    divisors: Span,
    prepare: Prepare,
    has_struct: bool,
) -> Expr:
    """For 0 <= x <= highest, and a divisor within `divisors`, which are positive."""
    apply, (least, most) = machine.apply, divisors
    narrow, wide = UNSIGNED, UNSIGNED_LONG_LONG
    d = never_zero(machine, narrow if most <= narrow.high else wide, divisor)

    def rounded_down(kind: Integer) -> Expr:
        return prepare("inverse", apply("/", kind, const(kind.high), d))

    def rounded_up(kind: Integer) -> Expr:
        return prepare("inverse", apply("+", kind, apply("/", kind, const(kind.high), d), ONE))

    for kind in (narrow, wide):
        if least >= 2 and max(most, highest * (most - 1)) <= kind.high:
            return apply("mulhi", kind, x, rounded_up(kind))
        if (highest + 1) * most <= kind.high:
            return apply("mulhi", kind, apply("+", kind, x, ONE), rounded_down(kind))
        if max(highest, most) <= 1 << 31:
            if has_struct:
                return machine.by_struct(DIVISOR, x, d)
            below = apply("-", narrow, d, ONE)  # as in the struct
            if machine.span(below)[1] > INT.high:  # it is not, where the result is used
                below = apply("&", narrow, below, const(INT.high))
            shift = apply("-", narrow, const(63), apply("clz", narrow, below))
            scale = apply("<<", wide, ONE, shift)
            ceiling = apply("+", wide, apply("/", wide, apply("-", wide, scale, ONE), d), ONE)
            inverse = prepare("inverse", machine.cast(narrow, ceiling))
            product = apply("*", wide, machine.cast(narrow, x), inverse)
            return machine.cast(narrow, apply(">>", wide, product, prepare("shift", shift)))
    # x*m >> 64 falls short of x/d by x*e / (d * 2**64), which is less than one.
    estimate = apply("mulhi", wide, x, rounded_down(wide))
    rest = apply("-", wide, x, apply("*", wide, estimate, d))
    return apply("+", wide, estimate, machine.select(apply(">=", wide, rest, d), wide, ONE, ZERO))


def never_zero(machine: Machine, kind: Integer, divisor: Expr) -> Expr:
    """The divisor in an unsigned type, with 1 for 0, so that the division can leave its guard."""
    if machine.span(divisor, kind)[0] >= 1:
        return divisor
    return machine.apply("max", kind, divisor, ONE)
