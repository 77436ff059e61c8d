"""Times work on the GPU with events."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

_WARM_UP = 5


def medians_ms(works: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """The works take turns, so that a change in the GPU's clock favours none."""
    import cupy

    for work in [*works] * _WARM_UP:
        work()
    times: list[list[float]] = [[] for _ in works]
    for _ in range(repeats):
        for work, own in zip(works, times, strict=True):
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            work()  # This keeps the GPU busy while the timed work is queued.
            start.record()
            work()
            end.record()
            end.synchronize()
            own.append(cupy.cuda.get_elapsed_time(start, end))
    return list(map(statistics.median, times))


def copying(traffic: int) -> Callable[[], object]:
    """Returns a copy that moves this many bytes in all. It reads half of them, and writes half."""
    import cupy

    size = max(traffic // 2, 1)
    return partial(cupy.copyto, cupy.empty(size, np.uint8), cupy.zeros(size, np.uint8))
