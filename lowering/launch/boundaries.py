"""Finds points at which two terms are equal, or nearly, by moving one variable at a time."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

from egraph_simp.errors import Error
from egraph_simp.terms import ieee
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.types import Type

Range: TypeAlias = tuple[int, int]
Point: TypeAlias = dict[str, int]
# A probe pairs a variable's rank with the gap between the sides there.
_Probe: TypeAlias = tuple[int, int]

_WALKS = 6


def _rank(kind: Type, value: int) -> int:
    """Numbers floats in order of size, and is its own inverse but for the sign bit."""
    if not kind.is_float:
        return int(value)
    sign = 1 << kind.bits - 1
    return sign - 1 - value if value >= sign or value < 0 else value


class Boundary:
    """The points at which `left == right`. `ranges` limits each variable that may move."""

    def __init__(self, left: Expr, right: Expr, ranges: Mapping[Expr, Range]) -> None:
        self._evaluate = Evaluator([left, right])
        self._kind = left.type
        self._ranges = {
            var: _float_ranks(var.type) if var.type.is_float else ranges[var]
            for var in self._evaluate.nodes
            if var in ranges
        }
        self.size = len(self._evaluate.nodes)

    def approach(self, start: Point, rng: random.Random) -> list[Point]:
        """Returns points on the way to the boundary, on it and beside it. The nearest come last."""
        point, found = dict(start), []
        movers = rng.sample(list(self._ranges), min(len(self._ranges), 8))
        for var in movers * 2:
            low, high = self._ranges[var]
            gap = partial(self._gap, point, var)
            nearest = _nearest(gap, _rank(var.type, point[var.value]), low, high)
            if not nearest:
                break
            rank, distance = rng.choice(nearest)
            point[var.value] = _rank(var.type, rank)
            found += [
                point | {var.value: _rank(var.type, r)}
                for r in (rank - 1, rank + 1, rank)
                if low <= r <= high
            ]
            if distance == 0:
                break
        return found

    def reach(self, start: Point, rng: random.Random) -> list[Point]:
        """Returns a point on the boundary and its neighbours, or the nearest that it finds."""
        found: list[Point] = []
        for _ in range(_WALKS):
            found = self.approach(start, rng)[-3:]
            if not found or len(set(self._evaluate(found[-1]))) == 1:
                break
        return found

    def _gap(self, point: Point, var: Expr, rank: int) -> int | None:
        try:
            left, right = self._evaluate(point | {var.value: _rank(var.type, rank)})
        except Error:
            return None
        if left is None or right is None:
            return None
        return _rank(self._kind, left) - _rank(self._kind, right)


def _float_ranks(kind: Type) -> Range:
    most = ieee.infinity(kind) if kind.lanes == 1 else (1 << kind.bits - 1) - 1
    return -most - 1, most


def _nearest(gap: Callable[[int], int | None], start: int, low: int, high: int) -> list[_Probe]:
    """Returns a zero of `gap`, or the two sides of a change of sign, or else the least gap seen."""
    start = min(max(start, low), high)
    if (first := gap(start)) is None:
        return []
    best = start, first
    # The first two steps reach a multiple in `n % 8 == 0`, whose gap never changes sign.
    for rank in (start - first, start + first, low, high):
        if best[1] == 0:
            break
        if low <= rank <= high and (other := gap(rank)) is not None:
            if other * first < 0:
                return _narrow(gap, (start, first), (rank, other))
            best = min(best, (rank, other), key=lambda probe: abs(probe[1]))
    return [best]


def _narrow(gap: Callable[[int], int | None], a: _Probe, b: _Probe) -> list[_Probe]:
    """Narrows a change of sign. Secants settle a linear gap at once, and bisection any other."""
    step = 0
    while abs(a[0] - b[0]) > 1:
        rank = a[0] + (b[0] - a[0]) * a[1] // (a[1] - b[1])
        if (step := step + 1) > 2 and step % 2:
            rank = (a[0] + b[0]) // 2
        rank = min(max(rank, min(a[0], b[0]) + 1), max(a[0], b[0]) - 1)
        if (value := gap(rank)) is None:
            break
        if value == 0:
            return [(rank, 0)]
        a, b = ((rank, value), b) if value * a[1] > 0 else (a, (rank, value))
    return [a, b]
