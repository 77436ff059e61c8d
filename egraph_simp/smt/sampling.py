"""Finds counterexamples by exact evaluation, which is quicker than Z3 and gives smaller values."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.definedness import total_value
from egraph_simp.terms.expr import Expr, postorder, variables_of
from egraph_simp.terms.types import BOOL, INT, Type

Point = dict[str, Any]
_SMALL = (1, 2, 0, -1, 3, -2, 4, -3, 5, 8, 6, 7, -4, 16)
_PLAIN_FLOATS = (1.0, 0.0, -0.0, -1.0, math.inf, -math.inf, math.nan)


def satisfies(facts: Sequence[Expr], point: Mapping[str, Any]) -> bool:
    try:
        return all(total_value(fact, point) for fact in facts)
    except Error:  # A shift was too long to carry out.
        return False


def plain_floats(kind: Type) -> list[int]:
    """Returns zeros, infinities, ones and a NaN."""
    return [ieee.encode(kind, number) for number in _PLAIN_FLOATS]


def _simplest(var: Expr) -> list[Any]:
    if var.type is BOOL:
        return [False, True]
    if var.type.is_float:
        return plain_floats(var.type) + [ieee.encode(var.type, x) for x in (2.0, 3.0, -0.5, 0.1)]
    return list(dict.fromkeys(_clamp(var, value) for value in _SMALL))


def _clamp(var: Expr, value: int) -> int:
    if var.low is not None and value < var.low:
        value = var.low + abs(value) % 8
    return value if var.high is None else min(value, var.high)


def _draw(var: Expr, pool: list[Any], literals: Sequence[int], rng: random.Random) -> Any:
    if var.type is BOOL or rng.random() < 0.3:
        return rng.choice(pool)
    if var.type.is_float:
        odd_nan = ieee.encode(var.type, math.inf) + 1
        modest = ieee.encode(floats.lane_type(var.type), rng.uniform(-9, 9))
        return rng.choice((odd_nan, modest, modest, rng.getrandbits(var.type.bits)))
    near = rng.choice([*literals, 1 << rng.choice((3, 4, 5, 8, 16, 31, 32, 64))])
    return _clamp(var, rng.choice((near, near - 1, near + 1, -near, rng.randint(-40, 200))))


def points(facts: Sequence[Expr]) -> Iterator[Point]:
    """Yields the simplest points in order, and then seeded random ones."""
    variables = variables_of(facts)
    count = 30 if any(var.type.is_float for var in variables) else 150  # Floats are slower.
    names, pools = [var.value for var in variables], [_simplest(var) for var in variables]
    shells = (itertools.product(*[pool[:size] for pool in pools]) for size in range(1, 15))
    rows = dict.fromkeys(itertools.islice(itertools.chain.from_iterable(shells), 3 * count))
    for row in itertools.islice(rows, count):
        yield dict(zip(names, row, strict=True))
    literals = [n.value for n in postorder(facts) if n.op is ops.CONST and n.type is INT]
    rng = random.Random(0)
    for _ in range(count if variables else 0):
        yield {v.value: _draw(v, p, literals, rng) for v, p in zip(variables, pools, strict=True)}


def shrink(facts: Sequence[Expr], point: Point) -> Point:
    """Returns a point that satisfies the facts too, with each value made simpler if it can be."""
    for var in variables_of(facts):
        if point[var.value] not in (pool := _simplest(var)):
            simpler = (point | {var.value: value} for value in pool)
            point = next((p for p in simpler if satisfies(facts, p)), point)
    return point
