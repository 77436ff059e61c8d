"""Describes a launch, and checks it against what the hardware and the kernel accept.

A rewritten kernel may rely on these limits, so both backends refuse a launch that breaks one.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.ir import threads
from egraph_simp.lowering.launch.nvrtc import Cubin
from egraph_simp.lowering.launch.signature import Signature

Array: TypeAlias = np.ndarray[Any, Any]

MAX_SHARED_BYTES = 227 << 10  # A block gets this much on sm_90 and sm_100, and less elsewhere.


@dataclass(frozen=True)
class Launch:
    """The shape and the arguments of one launch.

    An argument is an array, a number, or for a struct a mapping from its members to numbers. An
    array that is given twice is one buffer.
    """

    grid: Sequence[int]
    block: Sequence[int]
    args: Sequence[Any]
    end_blocks_only: bool = False  # The host may run only the first two and the last two blocks.
    shared_bytes: int = 0
    guards_arrays: bool = True  # The host spends a second run on catching accesses out of bounds.

    @property
    def arrays(self) -> list[Array]:
        return [arg for arg in self.args if isinstance(arg, np.ndarray)]


@dataclass(frozen=True)
class LaunchLimits:
    """The limits that a kernel's own declaration adds to those of the hardware."""

    threads_per_block: int | None = None
    cluster: Sequence[int] = (1, 1, 1)
    static_shared_bytes: int = 0

    @staticmethod
    def read(cubin: Cubin, name: str) -> LaunchLimits:
        symbol = cubin.symbols[name]
        head = cubin.ptx.partition(f".entry {symbol}(")[2].partition("{")[0]
        directives = re.findall(r"\.(maxntid|reqnctapercluster) (\d+(?:, \d+)*)", head)
        shapes = {word: (*map(int, sizes.split(",")), 1, 1)[:3] for word, sizes in directives}
        return LaunchLimits(
            math.prod(shapes["maxntid"]) if "maxntid" in shapes else None,
            shapes.get("reqnctapercluster", (1, 1, 1)),
            cubin.shared_bytes(symbol),
        )

    def check(self, grid: Sequence[int], block: Sequence[int], shared_bytes: int) -> None:
        most, static = self.threads_per_block, self.static_shared_bytes
        if most and (count := math.prod(block)) > most:
            raise Error(f"a block has {count} threads, but __launch_bounds__ allows {most}")
        if any(blocks % size for blocks, size in zip(grid, self.cluster, strict=True)):
            raise Error(f"the grid {grid} is not made of whole clusters of {self.cluster}")
        if (total := static + shared_bytes) > MAX_SHARED_BYTES:
            raise Error(
                f"a block needs {total} bytes of shared memory, {static} of them static,"
                f" but no GPU has more than {MAX_SHARED_BYTES}"
            )


@dataclass(frozen=True)
class Interface:
    """What a compiled kernel asks of its launches."""

    signature: Signature
    limits: LaunchLimits

    def checked(self, launch: Launch, labels: Sequence[str] = ()) -> Launch:
        """Returns the launch with three extents in each shape, and each scalar in its exact type.

        `labels` names the arguments in errors.
        """
        grid, block = threads.launch_shape(launch.grid, launch.block)
        self.limits.check(grid, block, launch.shared_bytes)
        args = self.signature.arguments(launch.args, labels)
        return replace(launch, grid=grid, block=block, args=args)
