"""Quotients that round up or towards zero, in terms of the floor where the signs allow."""

from __future__ import annotations

import math

from egraph_simp.normal import interval, prover
from egraph_simp.normal.division import divide_exactly, factorings, quotient, remainder
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import TDIV, Value, divisor_of


def ceiling(scope: FactScope, a: Value, by: Value) -> Value:
    return scope.algebra.scale(quotient(scope, scope.algebra.scale(a, -1), by), -1)


def _sign(scope: FactScope, value: Value) -> int:
    """1 if the value is never negative, -1 if it is never positive, else 0."""
    if prover.nonnegative(scope, value):
        return 1
    return -1 if prover.nonnegative(scope, scope.algebra.scale(value, -1)) else 0


def truncated(scope: FactScope, a: Value, by: Value) -> Value:
    """Returns `tdiv(a, by)`."""
    algebra = scope.algebra
    if by is algebra.zero:
        return by
    if (top := _sign(scope, a)) and (bottom := _sign(scope, by)):
        whole = quotient(scope, algebra.scale(a, top), algebra.scale(by, bottom))
        return algebra.scale(whole, top * bottom)
    if a.lead < 0:
        return algebra.scale(truncated(scope, algebra.scale(a, -1), by), -1)
    if by.lead < 0:
        return algebra.scale(truncated(scope, a, algebra.scale(by, -1)), -1)
    if scope.zeros or divide_exactly(scope, a, by):
        floor = quotient(scope, a, by)
        if scope.settle(remainder(scope, a, by, floor)) is algebra.zero:
            return floor
    if a.atom and a.atom.kind is TDIV:
        return truncated(scope, a.atom.args[0], algebra.multiply(a.atom.args[1], by))
    if (common := math.gcd(divisor_of(a), divisor_of(by))) > 1:
        return truncated(scope, algebra.shrink(a, common), algebra.shrink(by, common))
    if by.terms and prover.nonzero(scope, by):
        for factor, other in factorings(scope, a, by):
            if exact := divide_exactly(scope, a, factor):
                return truncated(scope, exact, other)
    return scope.settle(algebra.atom(TDIV, (a, by)))


def truncated_remainder(scope: FactScope, a: Value, by: Value) -> Value:
    """Returns `tmod(a, by)`."""
    algebra = scope.algebra
    if (top := _sign(scope, a)) and (bottom := _sign(scope, by)):
        rest = remainder(scope, algebra.scale(a, top), algebra.scale(by, bottom))
        return algebra.scale(rest, top)
    rest = algebra.rest(a, truncated(scope, a, by), by)
    (low, high), (least, most) = scope.bounds(a), scope.bounds(by)
    bounds = min(low, 0), max(high, 0)
    if prover.nonzero(scope, by):
        reach = max(most, -least) - 1
        bounds = interval.meet(bounds, (-reach, reach))
    for sign in (1, -1) if by.terms and least > 0 else ():
        slack = algebra.offset(algebra.add(by, rest, sign), -1)
        scope.note_relation(slack, [x for x in slack.terms if x in rest.terms and x not in a.terms])
    scope.note_span(rest, bounds)
    return rest
