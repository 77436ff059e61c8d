"""Other ways to divide, where facts make some divisions exact."""

from __future__ import annotations

from collections.abc import Iterator

from egraph_simp.normal import division, multiples
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import DIV, Atom, Value
from egraph_simp.terms import ops

Division = tuple[Value, Value, Value]
"""A quotient, its dividend and its divisor."""


def of_sum(scope: FactScope, target: Value) -> Iterator[Division]:
    """Puts quotients over one divisor: `p//k + q//k` is `(p + q)//k` if either is exact."""
    algebra = scope.algebra
    exact = {
        atom: k
        for atom, k in target.terms.items()
        if any([multiples.is_exact(scope, factor) for factor in atom.factors])
    }
    parts = [algebra.sum(exact), *[atom.value for atom in exact if len(atom.factors) > 1]]
    for part in dict.fromkeys([*parts, target]) if exact else ():
        if not (part.atom and part.atom.kind is DIV) and (
            pair := multiples.as_fraction(scope, part)
        ):
            yield part, *pair
    for atom, k in target.terms.items():
        if atom.kind is DIV and abs(k) == 1 and exact and atom not in exact:
            part = algebra.sum({atom: k} | exact)
            dividend, by = atom.args
            if scope.bounds(by)[0] > 0:
                if k < 0:
                    dividend = algebra.offset(algebra.add(by, dividend, -1), -1)
                others = scope.settle(algebra.multiply(algebra.sum(exact), by))
                yield part, algebra.add(dividend, others), by
    for zero in scope.zeros:  # `a % k == b % k` makes `a//k - b//k` one quotient.
        last = zero.head.factors[-1]
        if last in target.terms and last.kind is DIV and scope.bounds(last.args[1])[0] > 0:
            whole, rest = algebra.long_division(zero, last.args[1])
            if len(whole.terms) > 1:
                yield whole, algebra.scale(rest, -1), last.args[1]
                yield algebra.scale(whole, -1), rest, last.args[1]


def of_quotient(scope: FactScope, atom: Atom) -> Iterator[Division]:
    """Divides in two steps by a divisor that has a known factor, or clears a fraction from it."""
    algebra, (a, by) = scope.algebra, atom.args
    for size in multiples.divisors(scope, a, by):
        if size is not by and (rest := multiples.ratio(scope, by, size)):
            yield atom.value, division.quotient(scope, a, size), rest
    if pair := multiples.as_fraction(scope, a):
        yield atom.value, pair[0], scope.settle(algebra.multiply(by, pair[1]))
    if pair := multiples.as_fraction(scope, by):
        yield atom.value, scope.settle(algebra.multiply(a, pair[1])), pair[0]


def same_sign(scope: FactScope, op: ops.Op, value: Value) -> Iterator[Value]:
    """Yields values without the exact quotients, which compare with 0 as this one does."""
    algebra = scope.algebra
    for gap in (
        (0, 1) if op is ops.GE else (0,)
    ):  # `i < n//t` is `i*t + t <= n`, and also `i*t < n`.
        if pair := multiples.as_fraction(scope, algebra.offset(value, gap)):
            yield algebra.offset(pair[0], -gap)
