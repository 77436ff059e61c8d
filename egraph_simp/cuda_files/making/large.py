"""Makes one launch that is large enough to time, and that the host has run from end to end."""

from __future__ import annotations

import math
import mmap
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import numpy as np

from egraph_simp.cuda_files.making.drawing import Draw, Drawer
from egraph_simp.cuda_files.making.instances import instances_of
from egraph_simp.cuda_files.making.programs import Unchecked, drawer_for, programs
from egraph_simp.cuda_files.versions import Versions
from egraph_simp.errors import Error
from egraph_simp.lowering.launch import trials
from egraph_simp.lowering.launch.interface import Array, Launch
from egraph_simp.lowering.launch.trials import Trial, TrialEnd, TrialProgram, TrialResult

BLOCKS, ROUNDS = 1 << 14, 64
_THREADS, _BATCH, _ATTEMPTS = 256, 32, 3
_STEPS_EACH = 4000  # A thread may run through this many basic blocks.
_MAX_BYTES = 1 << 30


@dataclass(frozen=True)
class TimedLaunch:
    launch: Launch
    traffic: int  # The kernel is taken to move this many bytes.
    # Each is the position of a struct, the offset of a pointer in it, and that pointer's array.
    members: tuple[tuple[int, int, Array], ...] = ()
    description: str = ""  # Only a made launch has one.


def large_launch(versions: Versions, name: str) -> TimedLaunch:
    (instance,) = instances_of(versions, [name])
    with ExitStack() as cleanup:
        (program,), _ = programs(versions, [versions.before], [name], cleanup)
        drawer = drawer_for(versions, instance, program)
        if any(buffer.holds_pointers for buffer in drawer.layout.buffers):
            raise Unchecked("its buffers hold pointers")
        for draw in _densest(name, drawer, program)[:_ATTEMPTS]:
            trial, steps = drawer.trial(draw, ()), _STEPS_EACH * BLOCKS * _THREADS
            pages = _MAX_BYTES // mmap.PAGESIZE
            (result,) = program.run(name, drawer.layout.patterns, [trial], steps, pages)
            if _is_usable(result):
                return _with_arrays(drawer, draw, trial, result)
    raise Unchecked("no large launch was found in which the original is defined")


def _densest(name: str, drawer: Drawer, program: TrialProgram) -> list[Draw]:
    """Climbs towards launches in which every thread writes, and neighbours share their pages."""
    scores: dict[Draw, tuple[float, ...]] = {}
    best: list[Draw] = []
    for _ in range(ROUNDS):
        batch: dict[Draw, Trial] = {}
        for number in range(_BATCH):
            is_fresh = not best or number % 4 == 0
            draw = drawer.fresh() if is_fresh else drawer.random.choice(best[:6])
            draw = _large(drawer, drawer.changed(draw), is_fresh)
            if draw.null is None and min(draw.values) >= 0 and drawer.meets_facts(draw):
                count = math.prod(draw.grid)
                with suppress(Error):
                    batch[draw] = drawer.trial(draw, sorted({0, count // 2, count - 1}))
        steps = 3 * _THREADS * _STEPS_EACH
        results = program.run(name, drawer.layout.patterns, [*batch.values()], steps, 4096)
        for draw, result in zip(batch, results, strict=True):
            if _is_usable(result):
                scores[draw] = _score(draw, result)
        best = sorted(scores, key=scores.__getitem__, reverse=True)
    return [draw for draw in best if scores[draw][0] >= 1.5]


def _score(draw: Draw, result: TrialResult) -> tuple[float, ...]:
    """Threads must write, up to the last block and to many places. A size of 1 divides nothing."""
    blocks, threads = math.prod(draw.grid), math.prod(draw.block)
    busy = min(1, result.changed_bytes / (2 * threads))
    late = (result.last_busy_block + 1) / blocks
    spread = min(1, trials.place_of(int(result.changes[-1, 0]))[1] / (blocks * threads))
    density = (result.changed_bytes // result.pages).bit_length()
    trivial = sum(isinstance(value, int) and value < 2 for value in draw.values[:-6])
    return round(busy + late + spread, 1), min(density, 7), -trivial, -result.steps


def _large(drawer: Drawer, draw: Draw, is_fresh: bool) -> Draw:
    """Spreads the blocks over the axes that the kernel uses."""
    grid = [1, *(min(extent, 32) for extent in draw.grid[1:])]
    grid[0] = max(1, BLOCKS // math.prod(grid))
    rows = [min(extent, 8) for extent in draw.block[1:]]
    draw = drawer.reshaped(draw, grid, [_THREADS // math.prod(rows), *rows])
    return drawer.with_count(draw) if is_fresh else draw


def _is_usable(result: TrialResult) -> bool:
    starts, ends = result.extents.T
    is_whole = result.ending is TrialEnd.ENDED and result.change_count > 0
    return bool(is_whole and starts.min() == 0 and ends.sum() <= _MAX_BYTES)


def _with_arrays(drawer: Drawer, draw: Draw, trial: Trial, result: TrialResult) -> TimedLaunch:
    layout, sizes = drawer.layout, result.extents[:, 1].tolist()
    arrays = [layout.contents(fill, 0, max(sizes[n], 1)) for n, fill in enumerate(trial.fills)]
    args = [
        np.void(arg) if isinstance(arg, bytes) else arrays[trials.place_of(arg)[0]]
        for arg in trial.args
    ]
    members = tuple(
        (n, cell.offset, arrays[own])
        for n, cell, own in layout.pointers
        if isinstance(args[n], np.void)
    )
    launch = Launch(trial.grid, trial.block, args, shared_bytes=sizes[0])
    return TimedLaunch(launch, result.pages * mmap.PAGESIZE, members, drawer.describe(draw))
