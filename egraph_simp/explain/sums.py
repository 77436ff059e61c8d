"""Reads a term as a sum of products, close to how it was written.

Only constants are multiplied out, and a remainder stays a remainder. The normal form keeps neither,
so its values cannot be shown to a reader.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const, fold

_MAX_VISITS = 400  # Sharing makes a term exponentially larger when it is read as a tree.


class TooLarge(Exception):
    """No law is tried on this sum."""


class Product(NamedTuple):
    coefficient: int
    factors: tuple[Expr, ...] = ()

    def divided_by(self, divisor: Product) -> Product | None:
        """Returns the quotient, if it is exact as written."""
        if not divisor.coefficient or self.coefficient % divisor.coefficient:
            return None
        rest = list(self.factors)
        for factor in divisor.factors:
            places = [i for i, own in enumerate(rest) if own is factor]
            if not places:
                return None
            del rest[places[0]]
        return Product(self.coefficient // divisor.coefficient, tuple(rest))

    def times(self, other: Product) -> Product:
        return Product(
            self.coefficient * other.coefficient, _in_order(self.factors + other.factors)
        )

    @property
    def term(self) -> Expr:
        scale = [const(self.coefficient)] if self.coefficient != 1 or not self.factors else []
        return fold(ops.MUL, [*self.factors, *scale])


def _in_order(factors: Iterable[Expr]) -> tuple[Expr, ...]:
    return tuple(sorted(factors, key=lambda factor: factor.key))


def is_linear(term: Expr) -> bool:
    scales = term.op is ops.MUL and any(arg.op is ops.CONST for arg in term.args)
    return scales or term.op in (ops.ADD, ops.SUB, ops.NEG)


def product(term: Expr) -> Product:
    coefficient, stack = 1, [term]
    factors: list[Expr] = []
    for _ in range(_MAX_VISITS):
        if not stack:
            return Product(coefficient, _in_order(factors))
        if (node := stack.pop()).op is ops.MUL:
            stack += node.args
        elif node.op is ops.CONST:
            coefficient *= node.value
        else:
            factors.append(node)
    raise TooLarge


def summands(term: Expr) -> Iterator[Product]:
    """Yields the summands from left to right, without collecting like terms."""
    stack = [(1, term)]
    for _ in range(_MAX_VISITS):
        if not stack:
            return
        scale, node = stack.pop()
        coefficient, factors = product(node)
        coefficient *= scale
        if coefficient.bit_length() > ops.MAX_BITS:
            break
        if len(factors) == 1 and is_linear(inner := factors[0]):
            stack.append((coefficient if inner.op is ops.ADD else -coefficient, inner.args[-1]))
            stack += [(coefficient, arg) for arg in inner.args[:-1]]
        else:
            yield Product(coefficient, factors)
    raise TooLarge


def collected(parts: Iterable[Product]) -> list[Product]:
    """Adds up like terms, and puts the constant last."""
    totals: dict[tuple[Expr, ...], int] = {}
    for coefficient, factors in parts:
        totals[factors] = totals.get(factors, 0) + coefficient
    found = [
        Product(coefficient, factors) for factors, coefficient in totals.items() if coefficient
    ]
    return sorted(found, key=lambda part: not part.factors)


def parts_of(term: Expr) -> list[Product]:
    return collected(summands(term))


def total(parts: Iterable[Product]) -> Expr:
    """Returns the sum as a term."""
    flat = collected(inner for part in parts for inner in summands(part.term))
    if not flat:
        return const(0)
    first = flat.pop(next((i for i, part in enumerate(flat) if part.coefficient > 0), 0))
    negated = first.coefficient == -1 and first.factors
    result = -Product(1, first.factors).term if negated else first.term
    for coefficient, factors in flat:
        size = Product(abs(coefficient), factors).term
        result = result + size if coefficient > 0 else result - size
    return result


def split(term: Expr, unit: Product) -> tuple[list[Product], list[Product]]:
    """Returns the `q` and `r` of `q*unit + r`."""
    pairs = [(part.divided_by(unit), part) for part in parts_of(term)]
    return [q for q, _ in pairs if q is not None], [part for q, part in pairs if q is None]
