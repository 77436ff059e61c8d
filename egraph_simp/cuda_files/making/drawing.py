"""Draws launches at random, afresh or as small changes to those that got somewhere."""

from __future__ import annotations

import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from egraph_simp.cuda_files.launches import multipliers
from egraph_simp.cuda_files.making.instances import TypedInstance
from egraph_simp.cuda_files.making.layout import KINDS_OF_DATA, ArgumentLayout, Cell
from egraph_simp.cuda_files.versions import Versions
from egraph_simp.errors import Error
from egraph_simp.ir import threads
from egraph_simp.lowering.launch.trials import Trial
from egraph_simp.terms import ops
from egraph_simp.terms.evaluate import evaluate
from egraph_simp.terms.expr import Expr, postorder, variables_of

_SMALL = (1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 7, 8, 9, 11, 12, 13, 16, 24, 32)
_FLOATS = (1.0, 1.0, 0.5, 2.0, 0.75, 1.5, 3.0, 0.125, 0.0, -1.0)
_EDGES = (7, 8, 15, 16, 16, 24, 30, 31, 31, 31, 32, 32, 32, 33, 62, 63, 64)  # These are exponents.
_BLOCKS = (32, 32, 32, 32, 64, 64, 128, 256)
_MAX_THREADS = 1024
_USUAL_THREADS = 96  # About this many threads of a launch are run.
_GRID, _BLOCK = slice(-6, -3), slice(-3, None)


class _Knob(NamedTuple):
    name: str
    low: int
    high: int
    is_float: bool = False
    is_tag: bool = False  # It is a bool or an enum.


@dataclass(frozen=True)
class Draw:
    values: tuple[float, ...]  # These are the layout's numbers, the grid and the block.
    data: tuple[int, ...]  # Each buffer has this kind of data.
    null: int | None = None  # The pointer to this buffer is null.
    focus: int = 0  # The block of the thread with this index along x is among those that run.

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(map(int, self.values[_GRID]))

    @property
    def block(self) -> tuple[int, ...]:
        return tuple(map(int, self.values[_BLOCK]))


class Drawer:
    """The same kernel always gets the same launches."""

    def __init__(self, versions: Versions, instance: TypedInstance, has_barrier: bool) -> None:
        self.layout, self.random = ArgumentLayout(instance.parameters), random.Random(0)
        self._versions, self._limits, self._has_barrier = versions, instance.limits, has_barrier
        axes = (*threads.GRID_DIM, *threads.BLOCK_DIM)
        self._numbers = [_number(cell) for _, cell in self.layout.numbers]
        self._numbers += [_Knob(axis.value, 1, axis.high or 1) for axis in axes]
        self._places = {number.name: n for n, number in enumerate(self._numbers)}
        self.uses_axis = [
            bool(re.search(rf"\b({names})\s*\.\s*{axis}", versions.before))
            for names in ("blockIdx|gridDim", "threadIdx|blockDim")
            for axis in "xyz"
        ]
        self.uses_axis[0] = self.uses_axis[3] = True
        is_free = [True] * len(self.layout.numbers) + self.uses_axis
        self._free = [n for n, own in enumerate(is_free) if own]
        self._facts = [
            fact
            for fact in versions.facts
            if all(v.value in self._places for v in variables_of([fact]))
        ]

    def fresh(self) -> Draw:
        choose, chance = self.random.choice, self.random.random
        # Strides in bytes, and sizes that are read in vectors, must be multiples of something.
        unit, share = choose((1, 1, 1, 1, 2, 4, 4, 8, 16)), choose((0, 0.1, 0.2, 0.4))
        small = choose((_SMALL, _SMALL, _SMALL, (0, 1, 1, 2), (*_SMALL, 0, 0, -1, -2, -3)))
        values: list[float] = [
            self._any(number)
            if number.is_float or number.is_tag
            else unit * (self._magnitude(12) if chance() < share else choose(small))
            for number in self._numbers[:-6]
        ]
        is_flat = not any(self.uses_axis[4:])
        width = choose(_BLOCKS) if self._has_barrier or chance() < 0.7 else choose(_SMALL)
        values += [choose(_SMALL) if used else 1 for used in self.uses_axis[:3]]
        values += [width if is_flat else choose((4, 8, 32))]
        values += [choose((1, 2, 3, 4, 8)) if used else 1 for used in self.uses_axis[4:]]
        self._meet_facts(values)
        return self._fitted(values, Draw((), tuple(choose((0, 1)) for _ in self.layout.buffers)))

    def changed(self, draw: Draw, compared: Sequence[Sequence[int]] = ()) -> Draw:
        """`compared` holds pairs of integers that the kernel compared in that launch."""
        values, choose, chance = list(draw.values), self.random.choice, self.random.random
        focus = draw.focus
        for _ in range(choose((1, 1, 1, 2, 2, 3))):
            n, way = choose(self._free), chance()
            if way < 0.5 and self._numbers[n].is_tag and self._follow(values, compared, [n]):
                continue
            if way < 0.12 and self._follow(values, compared, self._free):
                continue
            if way < 0.24 and self._facts:
                self._approach(values, choose(self._facts))
            elif way < 0.42 and not self._numbers[n].is_float:
                focus = self._enlarge(values, n)
            elif way < 0.52:
                # A kernel compares a thread's index with the count of its elements.
                limits = sorted({max(pair) for pair in compared if max(pair) > focus}) or [0]
                limit = choose((limits[-1], choose(limits), choose((1 << 31, 1 << 32))))
                focus = max(0, limit - choose((1, 1, 0, limit // 4)))
            elif way < 0.57:
                data = list(draw.data)
                data[self.random.randrange(len(data))] = self.random.randrange(KINDS_OF_DATA)
                null = self.random.randrange(len(data)) if chance() < 0.3 else None
                draw = replace(draw, data=tuple(data), null=null)
            else:
                values[n] = self._other(self._numbers[n], values, values[n])
        if focus != draw.focus:
            values[-6] = focus // max(1, int(values[-3])) + choose((1, 1, 2))
        return self._fitted(values, replace(draw, focus=focus))

    def mended(self, draw: Draw, compared: Sequence[Sequence[int]]) -> Draw:
        """The last comparison in a launch that came to nothing is likely to be the cause."""
        values = list(draw.values)
        if self.random.random() < 0.6 and self._follow(values, compared[-1:], range(len(values))):
            return self._fitted(values, draw)
        return self.changed(draw, compared)

    def reshaped(self, draw: Draw, grid: Sequence[int], block: Sequence[int]) -> Draw:
        return self._fitted([*draw.values[:-6], *grid, *block], draw)

    def with_count(self, draw: Draw) -> Draw:
        """Gives one number the count of threads, of blocks, or of threads along x."""
        values, sizes = list(draw.values), (*draw.grid, *draw.block)
        counts = math.prod(sizes), math.prod(sizes), math.prod(draw.grid), sizes[0] * sizes[3]
        if places := [n for n, own in enumerate(self._numbers[:-6]) if not own.is_float]:
            values[self.random.choice(places)] = self.random.choice(counts)
        return self._fitted(values, draw)

    def trial(self, draw: Draw, blocks: Sequence[int] | None = None) -> Trial:
        """Without `blocks`, a few are run. It is an `Error` if there are no multipliers for it."""
        args = self.layout.arguments(draw.values[:-6], draw.null)
        args += [
            own.tobytes()
            for own in multipliers(self._versions.multipliers, self._named(draw.values))
        ]
        buffers = zip(self.layout.buffers, draw.data, strict=True)
        fills = [buffer.fills[kind % len(buffer.fills)] for buffer, kind in buffers]
        blocks = self._some_blocks(draw) if blocks is None else blocks
        return Trial(draw.grid, draw.block, blocks, args, fills)

    def describe(self, draw: Draw) -> str:
        pairs = zip(self._numbers[:-6], draw.values, strict=False)
        texts = [f"grid {draw.grid}", f"block {draw.block}"]
        texts += [f"{number.name} = {value}" for number, value in pairs]
        texts += [
            f"{cell.name} = null" for _, cell, own in self.layout.pointers if own == draw.null
        ]
        return ", ".join(texts)

    def meets_facts(self, draw: Draw) -> bool:
        return all(self._holds(fact, draw.values) for fact in self._facts)

    def _some_blocks(self, draw: Draw) -> list[int]:
        """Few are run, since one in which the original is undefined spoils the launch."""
        count, width = math.prod(draw.grid), draw.grid[0]
        wanted = min(max(1, _USUAL_THREADS // math.prod(draw.block)), 4)
        if count <= wanted:
            return []
        rows = count // width
        row = self.random.choice((0, rows - 1, self.random.randrange(rows)))
        focused = row * width + min(draw.focus // draw.block[0], width - 1)
        others = [0, count - 1, self.random.randrange(count), self.random.randint(0, focused)]
        return sorted({focused, *self.random.sample(others, self.random.randint(0, wanted))})

    def _magnitude(self, bits: int) -> int:
        top = 1 << self.random.randrange(bits)
        return top + self.random.randrange(top)

    def _any(self, number: _Knob) -> float:
        if number.is_float:
            return self.random.choice(_FLOATS)
        return self.random.randint(0, min(number.high, self.random.choice((1, 3, 7))))

    def _other(self, number: _Knob, values: Sequence[float], old: float) -> float:
        choose, way = self.random.choice, self.random.randrange(12)
        if number.is_float or number.is_tag:
            return self._any(number)
        if way < 3:
            return choose(_SMALL)
        if way < 5:
            return self._magnitude(choose((8, 12, 28, min(number.high.bit_length(), 40))))
        if way < 7:
            edge = choose([own for own in _EDGES if own <= number.high.bit_length()] or [0])
            return choose((1, 1, 1, -1)) * (1 << edge) + choose((-2, -1, -1, 0, 0, 1))
        if way == 7:
            return choose((0, 0, -1, -old, -choose(_SMALL), -self._magnitude(31)))
        if way == 8:
            return choose((old + 1, old - 1, old // 2))
        if way == 9:
            return old * choose((2, 4, 8, 16, 32))
        return math.prod(int(choose(values)) for _ in range(choose((1, 2, 3))))

    def _enlarge(self, values: list[float], n: int) -> int:
        """Takes a number for a count of elements, and returns the index of the last."""
        if self.random.random() < 0.4:  # Products of the other sizes then overflow later.
            share = self.random.choice((0.6, 0.9, 1))
            for other, own in enumerate(self._numbers[:-6]):
                if not (own.is_float or own.is_tag) and self.random.random() < share:
                    values[other] = 1 if values[other] % 4 else 4
        bits = min(self._numbers[n].high.bit_length(), 35)
        drop = self.random.choice(
            (1, 2, 3, self.random.randint(1, 12), self.random.randint(1, bits))
        )
        top = 1 << max(0, bits - drop)
        values[n] = size = top + self.random.randrange(top)
        return size * (max(1, int(values[-3])) if n == len(values) - 6 else 1) - 1

    def _follow(
        self, values: list[float], compared: Sequence[Sequence[int]], places: Sequence[int]
    ) -> bool:
        """Moves a number that was compared to the other side of the comparison, or onto it."""
        moves = [
            (n, other)
            for a, b in compared
            for own, other in ((a, b), (b, a))
            if own in values
            for n in places
            if values[n] == own and not self._numbers[n].is_float
        ]
        if moves:
            n, other = self.random.choice(moves)
            values[n] = other + self.random.choice((0, 0, 0, 1, -1))
        return bool(moves)

    def _approach(self, values: list[float], fact: Expr) -> None:
        """Puts a variable of the fact on or beside the value of another part of it."""
        if not (variables := list(variables_of([fact]))):
            return
        variable, named = self.random.choice(variables), self._named(values)
        parts = [part for part in postorder([fact]) if part is not variable and part is not fact]
        part = self.random.choice(
            [part for part in parts if part.op is not ops.VAR] or parts or [variable]
        )
        try:
            near = int(evaluate(part, named)) * self.random.choice((1, 1, 1, 2, 3))
        except Error:
            return
        values[self._places[variable.value]] = near + self.random.choice((0, 0, 1, -1))

    def _meet_facts(self, values: list[float]) -> None:
        for fact in self._facts * 2:
            for _ in range(12):
                if self._holds(fact, values):
                    break
                self._approach(values, fact)

    def _holds(self, fact: Expr, values: Sequence[float]) -> bool:
        try:
            return bool(evaluate(fact, self._named(values)))
        except Error:
            return False

    def _named(self, values: Sequence[float]) -> dict[str, int]:
        return {name: int(values[n]) for name, n in self._places.items()}

    def _fitted(self, values: Sequence[float], draw: Draw) -> Draw:
        """Brings each number within its type, and the launch within its limits."""
        fitted = [
            value if number.is_float else _within(int(value), number)
            for number, value in zip(self._numbers, values, strict=True)
        ]
        while math.prod(fitted[_BLOCK]) > (self._limits.threads_per_block or _MAX_THREADS):
            longest = max((-3, -2, -1), key=fitted.__getitem__)
            fitted[longest] //= 2
        for n, size in zip((-6, -5, -4), self._limits.cluster, strict=True):
            fitted[n] = max(size, fitted[n] // size * size)
        return replace(draw, values=tuple(fitted))


def _number(cell: Cell) -> _Knob:
    if cell.dtype.kind in "fb":
        return _Knob(cell.name, 0, 1, cell.dtype.kind == "f", cell.dtype.kind == "b")
    limits = np.iinfo(cell.dtype)
    return _Knob(cell.name, int(limits.min), int(limits.max), is_tag=cell.is_enum)


def _within(value: int, number: _Knob) -> int:
    if value < 0 == number.low:  # It wraps, as it would in C.
        return value % (number.high + 1)
    return min(max(value, number.low), number.high)
