"""Index cost and compile time of `torch.compile` on the CPU, with and without egraph-simp.

    python bench/bridges_torch.py

The cost is the portable one, of the indices that Inductor hands to its C++ kernels. Each program
is compiled with empty caches on disk, and its output is compared with eager PyTorch's, bit for bit.
"""

import contextlib
import os
import runpy
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch._inductor.codegen.cpp import CppKernel
from torch._inductor.sizevars import SizeVarAllocator
from torch._inductor.utils import fresh_cache

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "torch_compile.py"))


def channel_shuffle(x: Any) -> Any:
    batch, channels, height, width = x.shape
    x = x.reshape(batch, 3, channels // 3, height, width).transpose(1, 2)
    return F.pixel_unshuffle(x.reshape(batch, channels, height, width), 2) + 1


def windows(x: Any) -> Any:
    """The cut of a Swin transformer, from channels last."""
    batch, height, width, channels = x.shape
    x = x.reshape(batch, height // 7, 7, width // 7, 7, channels).transpose(2, 3)
    return x.reshape(-1, 49, channels) + 1


def shuffled_windows(x: Any) -> Any:
    return windows(F.pixel_shuffle(x, 2).permute(0, 2, 3, 1))


def shifted_windows(x: Any) -> Any:
    return windows(torch.roll(x.permute(0, 2, 3, 1), (-3, -3), (1, 2)))


def repeated_heads(x: Any) -> Any:
    return x.repeat_interleave(3, 1).transpose(1, 2).reshape(x.shape[0], -1, 8) * 2


PROGRAMS = [
    (EXAMPLE["reshape_chain"], False),
    (channel_shuffle, False),
    (shuffled_windows, False),
    (shifted_windows, False),
    (repeated_heads, False),
    (channel_shuffle, True),
    (shuffled_windows, True),
]


@contextlib.contextmanager
def observed() -> Iterator[tuple[dict[Any, set[Any]], list[float]]]:
    """Yields each kernel's indices, and the CPU seconds of each call to simplify an index."""
    indices: dict[Any, set[Any]] = {}
    seconds: list[float] = []
    rename, simplify = CppKernel.rename_indexing, SizeVarAllocator._simplify_with_ranges
    depth = 0

    def renaming(kernel: Any, index: Any) -> Any:
        renamed = rename(kernel, index)
        # The kernels that are derived from the scalar one have the same indices.
        if type(kernel) is CppKernel and not isinstance(renamed, list):
            indices.setdefault(kernel, set()).add(renamed)
        return renamed

    def simplifying(*arguments: Any) -> Any:
        nonlocal depth  # Inductor's own calls itself
        depth, start = depth + 1, time.process_time()
        result = simplify(*arguments)
        if not (depth := depth - 1):
            seconds.append(time.process_time() - start)
        return result

    with (
        mock.patch.object(CppKernel, "rename_indexing", renaming),
        mock.patch.object(SizeVarAllocator, "_simplify_with_ranges", simplifying),
    ):
        yield indices, seconds


def cpu_seconds() -> float:
    """With those of the C++ compiler."""
    return sum(os.times()[:4])


def compiled(program: Callable[[Any], Any], dynamic: bool, ours: bool) -> tuple[float, ...]:
    """The index cost, and the CPU seconds of index simplification and of the whole compilation."""
    x = torch.randn(2, 12, 14, 14, generator=torch.Generator().manual_seed(0))
    torch._dynamo.reset()
    hook = EXAMPLE["simplified_indices"]() if ours else contextlib.nullcontext()
    with fresh_cache(), hook, observed() as (indices, seconds):
        start = cpu_seconds()
        output = torch.compile(program, dynamic=dynamic)(x)
        total = cpu_seconds() - start
    torch.testing.assert_close(output, program(x), rtol=0, atol=0)
    return sum(EXAMPLE["cost"](*each) for each in indices.values()), sum(seconds), total


def measure(ours: bool) -> list[tuple[float, ...]]:
    torch._inductor.config.compile_threads = 1
    compiled(lambda x: x.transpose(1, 2).flatten() + 1, False, ours)  # imports, headers and rules
    return [compiled(program, dynamic, ours) for program, dynamic in PROGRAMS]


def main() -> None:
    # A process each, or the second would find SymPy's and torch's caches filled by the first.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        columns = list(pool.map(measure, (False, True)))
    print("| Program | Index cost | Simplifying, ms | Compiling, s |\n|---|---|---|---|")
    for (program, dynamic), own, ours in zip(PROGRAMS, *columns, strict=True):
        print(
            f"| {program.__name__}{', dynamic' * dynamic} | {own[0]:g} → {ours[0]:g}"
            f" | {1000 * own[1]:.0f} → {1000 * ours[1]:.0f} | {own[2]:.1f} → {ours[2]:.1f} |"
        )


if __name__ == "__main__":
    main()
