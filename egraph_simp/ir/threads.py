"""Defines CUDA's built-in variables, and what a kernel's launch shape says about them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

from egraph_simp.errors import Error
from egraph_simp.ir.statements import Kernel
from egraph_simp.ir.structure import ZERO
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, make, variable
from egraph_simp.terms.types import INT

_MAX_THREADS = 1024
_BLOCK, _GRID = (_MAX_THREADS, _MAX_THREADS, 64), ((1 << 31) - 1, 65535, 65535)


class Axes(NamedTuple):
    x: Expr
    y: Expr
    z: Expr


def _axes(name: str, low: int, limits: Sequence[int]) -> Axes:
    pairs = zip("xyz", limits, strict=True)
    return Axes(*(variable(f"{name}.{axis}", INT, low, n - 1 + low) for axis, n in pairs))


THREAD_IDX, BLOCK_DIM = _axes("threadIdx", 0, _BLOCK), _axes("blockDim", 1, _BLOCK)
BLOCK_IDX, GRID_DIM = _axes("blockIdx", 0, _GRID), _axes("gridDim", 1, _GRID)
BUILT_IN = (*THREAD_IDX, *BLOCK_DIM, *BLOCK_IDX, *GRID_DIM)


def check_extent(size: Expr, extent: int) -> None:
    if not 1 <= extent <= (size.high or 0):
        raise Error(f"{size.value} is {extent}, but must be from 1 to {size.high}")


def check_block(extents: Iterable[int]) -> None:
    if (count := math.prod(extents)) > _MAX_THREADS:
        raise Error(f"a block has {count} threads, but at most {_MAX_THREADS} fit")


def launch_shape(
    grid: Sequence[object], block: Sequence[object]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Returns the grid and the block with three extents each, within the limits of the hardware."""
    shapes = _extents("grid", grid, GRID_DIM), _extents("block", block, BLOCK_DIM)
    check_block(shapes[1])
    return shapes


def _extents(what: str, shape: Sequence[object], sizes: Axes) -> tuple[int, ...]:
    numbers = [int(n) for n in shape if isinstance(n, Integral) and not isinstance(n, bool)]
    if not 1 <= len(numbers) == len(shape) <= 3:
        raise Error(f"a {what} is one to three positive integers, not {shape}")
    for size, extent in zip(sizes, numbers, strict=False):
        check_extent(size, extent)
    return (*numbers, 1, 1)[:3]


def _dimensions(kernel: Kernel) -> list[tuple[Expr, Expr, Expr | None]]:
    """Returns the index, the size and the size's value for each axis of block and grid."""
    extents = (*kernel.block, *(kernel.grid or (None,) * 3))
    return list(zip((*THREAD_IDX, *BLOCK_IDX), (*BLOCK_DIM, *GRID_DIM), extents, strict=True))


def narrowed(kernel: Kernel) -> dict[Expr, Expr]:
    """Returns what each built-in variable comes to along the axes whose extent is a constant."""
    image: dict[Expr, Expr] = {}
    for index, size, extent in _dimensions(kernel):
        if extent is not None and extent.op is ops.CONST:
            check_extent(size, last := extent.value)
            image[index] = variable(index.value, INT, 0, last - 1) if last > 1 else ZERO
            image[size] = extent
    return image


def launch_facts(kernel: Kernel) -> list[Expr]:
    """Returns what holds along the axes whose extent is not a constant."""
    facts = []
    for index, size, extent in _dimensions(kernel):
        if extent is None:
            facts.append(index < size)
        elif extent.op is not ops.CONST:
            facts += [index < extent, make(ops.EQ, size, extent), index < size]
    return facts
