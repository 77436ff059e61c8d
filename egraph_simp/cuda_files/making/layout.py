"""Breaks a kernel's arguments into numbers and pointers, and makes data for its buffers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from egraph_simp.cuda_files.launches import integer_dtype
from egraph_simp.frontend.parsing.tree import CxxType
from egraph_simp.lowering.launch import trials
from egraph_simp.lowering.launch.interface import Array
from egraph_simp.lowering.launch.trials import Fill

PERIOD = 4099  # A buffer repeats after this many elements. No wrapped index is off by a prime.
KINDS_OF_DATA = 4  # Integers in a buffer are tiny, small, large, or of any size and sign.
_MAX_ELEMENT = 256
_MAX_DEPTH = 2  # Buffers hold pointers to buffers, this many deep.
_SCALARS = {"Float": "f4", "Double": "f8", "Half": "f2", "Float16": "f2", "Char_S": "i1"}
_SCALARS |= {"Char_U": "u1", "Pointer": "u8", "NullPtr": "u8"}
# The upper half of a float's bits make a half of a usual size too, so a half serves for bfloat16.
_RECORDS = {"__half": "f2", "__nv_bfloat16": "f2"}


@dataclass(frozen=True)
class Cell:
    """A number or a pointer within an argument or an element."""

    name: str
    offset: int
    dtype: np.dtype[Any]
    target: CxxType | None = None  # A pointer points to this.
    is_enum: bool = False


@dataclass(frozen=True)
class MadeBuffer:
    name: str
    dtype: np.dtype[Any]  # Its elements are shown and compared as numbers of this type.
    fills: tuple[Fill, ...]  # There is one for each kind of data.
    holds_pointers: bool


def size_of(kind: CxxType) -> int:
    """It is 0 for a type of unknown size."""
    if (dtype := _dtype(kind)) is not None:
        return dtype.itemsize
    if kind.is_array and kind.element:
        return max(kind.length, 0) * size_of(kind.element)
    return 16 if kind.kind.endswith("Int128") else max(kind.size, 0)


def _dtype(kind: CxxType) -> np.dtype[Any] | None:
    if kind.kind == "Enum" and kind.element:
        return _dtype(kind.element)
    if code := _SCALARS.get(kind.kind) or _RECORDS.get(kind.name):
        return np.dtype(code)
    return integer_dtype(kind.integer) if kind.integer else None


def cells(kind: CxxType, name: str = "", offset: int = 0) -> Iterator[Cell]:
    """Bases, unions and bit fields are not looked into, so their bytes count as `int`s."""
    if (dtype := _dtype(kind)) is not None:
        target = kind.element if kind.kind == "Pointer" else None
        yield Cell(name, offset, dtype, target, kind.kind == "Enum")
    elif kind.is_array and kind.element:
        for n in range(kind.length):
            yield from cells(kind.element, f"{name}[{n}]", offset + n * size_of(kind.element))
    else:
        end = 0
        for field, start in (*zip(kind.fields, kind.offsets, strict=True), (None, size_of(kind))):
            for gap in range(end + -end % 4, start - 3, 4) if not kind.is_plain else ():
                yield Cell(f"{name} at byte {gap}", offset + gap, np.dtype("i4"))
            if field:
                yield from cells(field.type, f"{name}.{field.name}", offset + start)
                end = start + size_of(field.type)


class ArgumentLayout:
    """Each pointer has a buffer of its own, as long as there are enough."""

    def __init__(self, parameters: Sequence[tuple[str, CxxType]]) -> None:
        self.sizes = [size_of(kind) for _, kind in parameters]
        self._is_pointer = [kind.kind == "Pointer" for _, kind in parameters]
        own = [(n, c) for n, (name, kind) in enumerate(parameters) for c in cells(kind, name)]
        self.numbers = [(n, cell) for n, cell in own if not cell.target]
        self._random, self._patterns = np.random.default_rng(0), bytearray()
        self.buffers: list[MadeBuffer] = []
        self._add("shared memory", CxxType(), 0)
        self.pointers = [(n, c, self._add(c.name, c.target, 0)) for n, c in own if c.target]
        self.patterns = bytes(self._patterns)

    def arguments(self, values: Sequence[float], null: int | None) -> list[int | bytes]:
        """`values` are those of the `numbers`. The pointer to the buffer `null` is null."""
        records = [bytearray(size) for size in self.sizes]
        addresses = [0 if own == null else trials.address(own) for _, _, own in self.pointers]
        places = [*self.numbers, *((n, cell) for n, cell, _ in self.pointers)]
        for (n, cell), value in zip(places, (*values, *addresses), strict=True):
            end = cell.offset + cell.dtype.itemsize
            records[n][cell.offset : end] = cell.dtype.type(value).tobytes()
        return [
            int.from_bytes(record, "little") if is_pointer else bytes(record)
            for record, is_pointer in zip(records, self._is_pointer, strict=True)
        ]

    def contents(self, fill: Fill, offset: int, size: int) -> Array:
        """Returns some bytes of a buffer as they are before a launch."""
        pattern = np.frombuffer(self.patterns, np.uint8, fill[1], fill[0])
        return np.resize(np.roll(pattern, -offset), size)

    def _add(self, name: str, element: CxxType, depth: int) -> int:
        number = len(self.buffers)
        if number == trials.MAX_BUFFERS:
            return number - 1
        size = size_of(element)
        own = list(cells(element)) if 1 < size <= _MAX_ELEMENT or element.kind == "Bool" else []
        self.buffers.append(MadeBuffer(name, np.dtype("u1"), (), False))  # This keeps its place.
        targets = {
            cell: self._add(f"{name}[...]{cell.name}", cell.target, depth + 1)
            for cell in own
            if cell.target and depth < _MAX_DEPTH
        }
        fills: list[Fill] = []
        for kind in range(KINDS_OF_DATA if any(c.dtype.kind in "iu" for c in own) else 1):
            # Whatever float they are read as, bytes without their second bit are below 2.
            rows = self._random.integers(0, 256, (PERIOD, size if own else 8), np.uint8) & 0xBF
            for cell in own:
                column = self._column(cell, kind, targets.get(cell)).astype(cell.dtype)
                end = cell.offset + cell.dtype.itemsize
                rows[:, cell.offset : end] = column.view(np.uint8).reshape(PERIOD, -1)
            fills.append((len(self._patterns), rows.size))
            self._patterns += rows.tobytes()
        dtypes = {cell.dtype for cell in own}
        dtype = dtypes.pop() if len(dtypes) == 1 else np.dtype("u1")
        self.buffers[number] = MadeBuffer(name, dtype, tuple(fills), bool(targets))
        return number

    def _column(self, cell: Cell, kind: int, target: int | None) -> Array:
        random = self._random
        if cell.target:
            rows = random.integers(0, 64, PERIOD) << 12
            return rows * 0 if target is None else rows + trials.address(target)
        if cell.dtype.kind == "f":
            return random.uniform(-1, 1, PERIOD)
        if cell.dtype.kind == "b" or cell.is_enum:
            return random.integers(0, 2, PERIOD)
        if kind < KINDS_OF_DATA - 1:
            return random.integers(0, (8, 100, 1 << 15)[kind], PERIOD)
        bits = min(8 * cell.dtype.itemsize - 1, 34)
        magnitudes = random.integers(0, 1 << bits, PERIOD) >> random.integers(0, bits, PERIOD)
        return np.where(random.random(PERIOD) < 0.25, -magnitudes, magnitudes)
