"""Maxima of any number of values. A minimum is the negated maximum of the negations."""

from __future__ import annotations

import math
from collections.abc import Sequence

from egraph_simp.normal import prover
from egraph_simp.normal.scope import Scope
from egraph_simp.normal.values import MAX, Algebra, Value, content

_MAX_ARGS = 12


def maximum(scope: Scope, values: Sequence[Value]) -> Value:
    """The greatest of the values, without those that never are."""
    algebra = scope.algebra
    kept: list[Value] = []
    for value in values:
        group = _alternatives(algebra, value, _MAX_ARGS - len(kept))
        fresh = [v for v in group if not any(prover.at_most(scope, v, k) for k in kept)]
        kept = [k for k in kept if not any(prover.at_most(scope, k, v) for v in fresh)] + fresh
    return greatest(algebra, kept)


def minimum(scope: Scope, values: Sequence[Value]) -> Value:
    algebra = scope.algebra
    return algebra.scale(maximum(scope, [algebra.scale(v, -1) for v in values]), -1)


def _alternatives(algebra: Algebra, value: Value, room: int) -> list[Value]:
    """2*max(a, b) + c is the greater of 2*a + c and 2*b + c."""
    inner = [atom for atom, k in value.terms.items() if atom.kind is MAX and k > 0]
    if len(inner) == 1 and len(inner[0].args) < room:
        return list(dict.fromkeys(algebra.replace(value, inner[0], a) for a in inner[0].args))
    return [value]


def greatest(algebra: Algebra, values: Sequence[Value]) -> Value:
    """The maximum, with the terms, the constant and the factor that all share taken out."""
    if len(values) == 1:
        return values[0]
    shared = algebra.offset(algebra.common(values), min(v.const for v in values))
    args = [algebra.add(v, shared, -1) for v in values]
    factor = math.gcd(*(content(a) for a in args), *(a.const for a in args)) or 1
    atom = algebra.atom(MAX, tuple(algebra.shrink(a, factor) for a in args))
    return algebra.add(shared, atom, factor)
