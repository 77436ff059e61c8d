"""Chooses the points at which two forms are compared, without the simplifier's analysis."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from egraph_simp.errors import Error
from egraph_simp.lowering.launch.boundaries import Boundary, Point, Range
from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.definedness import conjunction, conjuncts
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import Expr, const, postorder
from egraph_simp.terms.types import BOOL, INT, Type

Row: TypeAlias = tuple[int, ...]  # A row has a value for each variable.

WHOLE_DOMAIN = 1 << 16
RANDOM_POINTS = 4096
_WORK = 5_000_000  # This limits points times nodes, so larger terms get fewer points.
_BOUNDARY_WORK = 30_000  # The searches for boundaries visit this many nodes in all.
# The steps that repair points visit this many nodes of the assumptions in all.
_REPAIR_WORK = 30_000
_MISSING_BOUND = (1 << 63) - 1  # This value stands in for a missing bound.
# A wide range is sampled at these bit lengths.
_SCALES = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 31, 33, 48, 63)
_COMPARISONS = frozenset(("<", "<=", ">", ">=", "==", "!="))


def sample(
    variables: Sequence[Expr], facts: Sequence[Expr], roots: Sequence[Expr], seed: int = 0
) -> tuple[list[Row], bool]:
    """Returns distinct points that satisfy the facts, and whether they are all that do."""
    sampler = _Sampler(variables, facts, roots, seed)
    affordable = max(256, _WORK // len(sampler.nodes))
    sizes = (high - low + 1 for low, high in sampler.ranges.values())
    if whole := math.prod(sizes) <= min(WHOLE_DOMAIN, 4 * affordable):
        axes = (range(low, high + 1) for low, high in sampler.ranges.values())
        rows = sampler.valid(itertools.product(*axes))
    else:
        rows = sampler.select(min(RANDOM_POINTS, affordable))
    return rows, whole


def _range(var: Expr, facts: Sequence[Expr]) -> Range:
    """Returns the declared range, narrowed by facts such as `x < 8`."""
    if var.type is not INT:
        return 0, 1 if var.type is BOOL else (1 << var.type.bits) - 1
    lows, highs = [var.low], [var.high]
    for fact in facts:
        if fact.op in ops.MIRROR:
            for op, (a, b) in ((fact.op, fact.args), (ops.MIRROR[fact.op], fact.args[::-1])):
                if a is var and b.op is ops.CONST:
                    ends = highs if op in (ops.LT, ops.LE) else lows
                    ends.append(b.value + (op is ops.GT) - (op is ops.LT))
    low = max((end for end in lows if end is not None), default=None)
    high = min((end for end in highs if end is not None), default=None)
    far = _MISSING_BOUND if abs(low or high or 0) < _MISSING_BOUND else 2 * abs(low or high or 0)
    return -far if low is None else low, far if high is None else high


def _special_floats(kind: Type) -> list[int]:
    """Returns zeros, subnormals, the extremes, infinities, and quiet and signalling NaNs."""
    one, top, quiet = ieee.encode(kind, 1), ieee.infinity(kind), 1 << kind.fraction - 1
    magnitudes = (0, 1, 2 * quiet - 1, 2 * quiet, one - 1, one, one + 1, top - 1, top)
    nans = (top + 1, top + quiet, top + quiet + 21, top + 2 * quiet - 1)
    return [m | sign for m in (*magnitudes, *nans) for sign in (0, ieee.sign_mask(kind))]


class _Sampler:
    def __init__(
        self, variables: Sequence[Expr], facts: Sequence[Expr], roots: Sequence[Expr], seed: int
    ) -> None:
        self.facts = [part for fact in facts for part in conjuncts(fact)]
        self.nodes = postorder([*roots, *facts])
        self.ranges = {var: _range(var, self.facts) for var in variables}
        self._names = [var.value for var in variables]
        self._condition = conjunction(self.facts)
        self._rng = random.Random(seed)

    def valid(self, rows: Iterable[Row]) -> list[Row]:
        rows = list(rows)
        if not self.facts or not rows:
            return rows
        holds = self._values([self._condition], rows)[self._condition]
        return list(itertools.compress(rows, holds))

    def _values(self, roots: Sequence[Expr], rows: Sequence[Row]) -> dict[Expr, list[Any]]:
        columns = dict(zip(self._names, map(list, zip(*rows, strict=True)), strict=True))
        return Evaluator(roots).columns(columns, len(rows))

    def select(self, count: int) -> list[Row]:
        """Returns corners, then points on boundaries, then about `count` random points."""
        drawn = self._draw(count)
        rows = self.valid(drawn)
        if len(rows) < count // 16:
            rows += self._repaired(drawn, 32)
        for _ in range(8):
            if 0 < len(rows) < count // 2:
                rows = list(dict.fromkeys(rows + self.valid(self._mutated(rows, drawn))))
        if 0 < len(rows) < count // 16:  # Under an equation, no value can change alone.
            rows += self._repaired(drawn, count // 16)
        corners = self.valid(self._corners(count // 4))
        edges = self.valid(self._boundaries(rows)) if rows else []
        if starts := [*corners, *edges, *rows[:256]]:
            edges += self.valid(self._outermost_multiples(starts))
        return list(dict.fromkeys([*corners, *edges, *rows[:count]]))

    def _corners(self, limit: int) -> Iterable[Row]:
        ends = [
            _special_floats(var.type) if var.type.is_float and var.type.lanes == 1 else {*span}
            for var, span in self.ranges.items()
        ]
        axes = [sorted(values) for values in ends]
        if math.prod(map(len, axes)) <= limit:
            return itertools.product(*axes)
        return zip(*([a[0], a[-1], *self._rng.choices(a, k=limit)] for a in axes), strict=True)

    def _draw(self, count: int) -> list[Row]:
        """Draws points, half of them evenly and half with a bias towards notable values."""
        columns = []
        for var in self.ranges:
            spread = self._spread(var, count - count // 2)
            notable = self._notable(var)
            columns.append(
                spread + self._rng.choices(notable + spread[: len(notable)], k=count // 2)
            )
        return list(zip(*columns, strict=True))

    def _spread(self, var: Expr, count: int) -> list[int]:
        rng, (low, high) = self._rng, self.ranges[var]
        if var.type.is_float:
            return [self._float(var.type) for _ in range(count)]
        if high - low < 1 << 33:
            return rng.choices(range(low, high + 1), k=count)
        # Values of every size are drawn. In every other point all are small, so that their sums and
        # products still fit 64 bits.
        centre = min(max(0, low), high)
        scales = rng.choices((*_SCALES, (high - low).bit_length()), k=count)
        scales[::2] = rng.choices(_SCALES[:7], k=len(scales[::2]))
        signs = rng.choices([s for s, end in ((-1, low), (1, high)) if end != centre], k=count)
        values = (centre + s * rng.getrandbits(b) for s, b in zip(signs, scales, strict=True))
        return [low + (value - low) % (high - low + 1) for value in values]

    def _float(self, kind: Type) -> int:
        rng = self._rng
        if kind.lanes > 1:
            lane = floats.lane_type(kind)
            return int(floats.PACK.apply(self._float(lane), self._float(lane)))
        return (
            rng.getrandbits(kind.bits) if rng.random() < 0.3 else ieee.encode(kind, rng.gauss(0, 4))
        )

    def _notable(self, var: Expr) -> list[int]:
        kind, (low, high) = var.type, self.ranges[var]
        constants = [n.value for n in self.nodes if n.op is ops.CONST and n.type is kind][:64]
        if kind.lanes > 1:
            lanes = _special_floats(floats.lane_type(kind))
            return [
                *constants,
                *itertools.starmap(floats.PACK.apply, itertools.product(lanes, lanes)),
            ]
        if kind.is_float:
            return constants + _special_floats(kind)
        powers = [1 << bits for bits in range(max(-low, high).bit_length())[:128]]
        centres = [low, high, 0, *(s * c for c in (*constants, *powers) for s in (1, -1))]
        return [c + step for c in centres for step in (-1, 0, 1) if low <= c + step <= high]

    def _mutated(self, parents: Sequence[Row], donors: Sequence[Row]) -> Iterator[Row]:
        """Draws one value of a valid point again, which often gives another valid point."""
        rng, count = self._rng, len(donors)
        places = rng.choices(range(len(self.ranges)), k=count)
        pairs = zip(
            rng.choices(parents, k=count), rng.choices(donors, k=count), places, strict=True
        )
        return ((*row[:i], donor[i], *row[i + 1 :]) for row, donor, i in pairs)

    def _repaired(self, rows: Sequence[Row], wanted: int) -> list[Row]:
        """Walks from random points to the boundary of each assumption that they break.

        This finds valid points where chance seldom does.
        """
        holds, rng = Evaluator(self.facts), self._rng
        comparisons = (
            [n.args for n in postorder([fact]) if n.op.symbol in _COMPARISONS]
            for fact in self.facts
        )
        boundaries = [[Boundary(a, b, self.ranges) for a, b in pairs] for pairs in comparisons]

        def broken(point: Point) -> list[int]:
            try:
                return [i for i, value in enumerate(holds(point)) if not value]
            except Error:
                return list(range(len(self.facts)))

        repaired: list[Row] = []
        work = 0
        while len(repaired) < wanted and work < _REPAIR_WORK:
            point = self._point(rng.choice(rows))
            for _ in range(2 * len(self.facts) + 2):
                work += len(holds.nodes)
                if not (faults := broken(point)):
                    repaired.append(tuple(point.values()))
                    break
                if choices := boundaries[rng.choice(faults)]:
                    walks = (
                        boundary.approach(point, rng) for boundary in rng.choices(choices, k=3)
                    )
                    near = [step for walk in walks for step in walk[:-4:-1]]
                    point = min(near, key=lambda p: len(broken(p)), default=point)
        return repaired

    def _point(self, row: Row) -> Point:
        return dict(zip(self._names, row, strict=True))

    def _boundaries(self, starts: Sequence[Row]) -> Iterator[Row]:
        nodes = [n for n in self.nodes if n.args and n.args[0].type is not BOOL]
        self._rng.shuffle(nodes)  # A term with too many boundaries is then covered evenly.
        nodes.sort(key=lambda node: node.op.symbol not in _COMPARISONS)
        work = 0
        for node in nodes:
            for _ in range(4 if node.op.symbol in _COMPARISONS else 1):
                if work > _BOUNDARY_WORK or not _has_boundary(node):
                    break
                start = self._point(self._rng.choice(starts))
                for left, right in _sides(node, start):
                    boundary = Boundary(left, right, self.ranges)
                    work += boundary.size
                    yield from (tuple(p.values()) for p in boundary.approach(start, self._rng))

    def _outermost_multiples(self, starts: Sequence[Row]) -> Iterator[Row]:
        """Yields points on both sides of the first and the last multiple of each divisor.

        The error of a multiplier that stands for a division grows with the dividend, and shows
        first beside a multiple. So if it is wrong anywhere, it is wrong at one of these.
        """
        pairs = list(dict.fromkeys(node.args for node in self.nodes if _has_multiplier(node)))
        self._rng.shuffle(pairs)
        table = self._values([term for pair in pairs for term in pair], starts)
        work = 0
        for a, b in pairs:
            found = [row for row in zip(table[a], table[b], starts, strict=True) if all(row[:2])]
            if not found or work > _BOUNDARY_WORK:
                continue
            (least, step, first), (most, stride, last) = min(found), max(found)
            multiple = most - most % abs(stride)
            targets = [(last, multiple), (last, multiple - 1)]
            if least < 0:
                multiple = least + -least % abs(step)
                targets += [(first, multiple + offset) for offset in (-1, 0, 1)]
            for start, target in targets:
                boundary = Boundary(a, const(target), self.ranges)
                work += boundary.size
                for point in boundary.reach(self._point(start), self._rng):
                    yield tuple(point.values())


def _has_multiplier(node: Expr) -> bool:
    if node.op not in ops.DIVISIONS:
        return False
    return node.args[1].op is not ops.CONST or abs(node.args[1].value).bit_count() > 1


def _has_boundary(node: Expr) -> bool:
    if node.op in ops.DIVISIONS:  # Random points meet the multiples of a small divisor.
        return node.args[1].op is not ops.CONST or abs(node.args[1].value) > 64
    return node.op.symbol in _COMPARISONS or node.op in (ops.MIN, ops.MAX, ops.ABS)


def _sides(node: Expr, start: Point) -> list[tuple[Expr, Expr]]:
    """Returns the pairs of terms at whose equality the node's behaviour changes."""
    if node.op is ops.ABS:
        return [(node.args[0], const(0))]
    a, b = node.args
    if node.op not in ops.DIVISIONS:
        return [(a, b)]
    try:
        top, bottom = Evaluator(node.args)(start)
    except Error:
        return []
    return [(a, const(top - top % bottom))] if top and bottom else []
