"""Maxima of any number of values. A minimum is the negated maximum of the negations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final

from egraph_simp.normal import interval, prover
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import MAX, WHERE, Algebra, Value, content

_MAX_ARGS: Final = 12
_MAX_CHOICE_DEPTH: Final = 3  # Each nested choice doubles the work.


def maximum(scope: FactScope, values: Sequence[Value]) -> Value:
    """The greatest of the values, without those that never are."""
    algebra = scope.algebra
    kept: list[Value] = []
    for value in values:
        group = _alternatives(algebra, value, _MAX_ARGS - len(kept))
        fresh = [v for v in group if not any(prover.at_most(scope, v, k) for k in kept)]
        kept = [k for k in kept if not any(prover.at_most(scope, k, v) for v in fresh)] + fresh
    if len(kept) > 1 and (plain := _either_way(scope, kept)):
        return plain
    # The others may cover one operand between them.
    for value in list(kept) if len(kept) > 2 else ():
        if len(kept) > 2 and any(a.kind in (MAX, WHERE) for a in value.terms):
            others = [k for k in kept if k is not value]
            if algebra.tries_harder() and prover.at_most(scope, value, greatest(algebra, others)):
                kept = others
    result = greatest(algebra, kept)
    lows, highs = zip(*map(scope.bounds, kept), strict=True)
    if len(kept) > 1 and (bounds := (max(lows), max(highs))) != scope.bounds(result):
        scope.note_span(result, interval.meet(bounds, scope.bounds(result)))
    return result


def _either_way(scope: FactScope, values: Sequence[Value]) -> Value | None:
    """The maximum, if it is the same for both outcomes of a choice among the values."""
    algebra = scope.algebra
    atom = next((a for value in values for a in value.terms if a.kind is WHERE), None)
    if atom is None:
        return None
    if not algebra.tries_harder() or sum(a.kind is WHERE for v in values for a in v.terms) > 1:
        return None
    if atom.depth > _MAX_CHOICE_DEPTH or not algebra.afford(8):
        return None
    first, second = [
        maximum(scope, [algebra.replace(v, atom, by) if atom in v.terms else v for v in values])
        for by in atom.args[1:]
    ]
    return first if first is second else None


def minimum(scope: FactScope, values: Sequence[Value]) -> Value:
    algebra = scope.algebra
    return algebra.scale(maximum(scope, [algebra.scale(v, -1) for v in values]), -1)


def _alternatives(algebra: Algebra, value: Value, room: int) -> list[Value]:
    """2*max(a, b) + c is the greater of 2*a + c and 2*b + c."""
    inner = [atom for atom, k in value.terms.items() if atom.kind is MAX and k > 0]
    if len(inner) == 1 and len(inner[0].args) < room:
        return list(dict.fromkeys([algebra.replace(value, inner[0], a) for a in inner[0].args]))
    return [value]


def greatest(algebra: Algebra, values: Sequence[Value]) -> Value:
    """The maximum, with the terms, the constant and the factor that all share taken out."""
    if len(values) == 1:
        return values[0]
    shared = algebra.offset(algebra.common(values), min(v.const for v in values))
    args = [algebra.add(v, shared, -1) for v in values]
    factor = math.gcd(*[content(a) for a in args], *[a.const for a in args]) or 1
    args = [algebra.shrink(a, factor) for a in args]
    # Maxima whose operands differ by one and the same sum are one atom: the first that was met.
    floor = {x: min(a.terms.get(x, 0) for a in args) for arg in args for x in arg.terms}
    shift = algebra.sum({x: k for x, k in floor.items() if k})
    key = frozenset(algebra.add(a, shift, -1) for a in args)
    if key not in algebra.maxima:
        algebra.maxima[key] = algebra.add(algebra.atom(MAX, tuple(args)), shift, -1)
    return algebra.add(shared, algebra.add(algebra.maxima[key], shift), factor)
