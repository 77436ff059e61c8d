"""Polynomials in sizes, for the products that interval arithmetic cannot bound.

If `a*b*c` is known to fit 32 bits, then so does `a*b`, although each factor alone may be large.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import TypeAlias

from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const, fold, postorder

Monomial: TypeAlias = tuple[Expr, ...]
Polynomial: TypeAlias = dict[Monomial, int]
"""No coefficient is zero. A factor is any term but a sum, a product or a constant."""


def constant(value: int) -> Polynomial:
    return {(): value} if value else {}


def added(a: Polynomial, b: Polynomial, sign: int = 1) -> Polynomial:
    return _collected([*a.items(), *((m, sign * c) for m, c in b.items())])


def multiplied(a: Polynomial, b: Polynomial) -> Polynomial:
    pairs = itertools.product(a.items(), b.items())
    return _collected((tuple(sorted(m + n, key=_key)), c * d) for (m, c), (n, d) in pairs)


def expanded(term: Expr) -> Polynomial:
    found: dict[Expr, Polynomial] = {}
    factors = {node for node in postorder([term]) if node.args and node.op not in ops.RING}

    def of(node: Expr) -> Polynomial:
        return {(node,): 1} if node in factors else found[node]

    for node in postorder([term], factors):
        if node.op is ops.CONST:
            found[node] = constant(node.value)
        elif node.op is ops.VAR:
            found[node] = {(node,): 1}
        elif node.op is ops.MUL:
            found[node] = multiplied(*map(of, node.args))
        else:
            first = {} if node.op is ops.NEG else of(node.args[0])
            found[node] = added(first, of(node.args[-1]), 1 if node.op is ops.ADD else -1)
    return of(term)


def as_term(polynomial: Polynomial) -> Expr:
    """Equal polynomials give the same term."""
    parts = []
    for monomial in sorted(polynomial, key=lambda m: (-len(m), [*map(_key, m)])):
        scale = polynomial[monomial]
        parts.append(fold(ops.MUL, [*monomial, *[const(scale)] * (scale != 1 or not monomial)]))
    return fold(ops.ADD, parts) if parts else const(0)


def content(polynomial: Polynomial) -> int:
    return math.gcd(*polynomial.values())


def divided(a: Polynomial, b: Polynomial) -> Polynomial | None:
    """Returns the exact quotient by a single monomial, or None."""
    if len(b) != 1:
        return None
    ((factors, scale),) = b.items()
    quotient = {}
    for monomial, coefficient in a.items():
        rest = Counter(monomial)
        rest.subtract(factors)
        if coefficient % scale or min(rest.values(), default=0) < 0:
            return None
        quotient[tuple(rest.elements())] = coefficient // scale
    return quotient


def from_lowest(polynomial: Polynomial, low: Callable[[Expr], int | None]) -> Polynomial | None:
    """Counts each factor from its lower bound. Returns None if one has no such bound.

    If no coefficient of the result is negative, the polynomial is least where each factor is.
    """
    total: Polynomial = {}
    for monomial, coefficient in polynomial.items():
        product = constant(coefficient)
        for factor in monomial:
            if (least := low(factor)) is None:
                return None
            product = multiplied(product, {(factor,): 1} | constant(least))
        total = added(total, product)
    return total


def _collected(parts: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: dict[Monomial, int] = defaultdict(int)
    for monomial, coefficient in parts:
        sums[monomial] += coefficient
    return {monomial: coefficient for monomial, coefficient in sums.items() if coefficient}


def _key(factor: Expr) -> tuple[int, str, int]:
    return factor.key
