"""Looks for launches in which the original kernel is defined, and compares the new one there.

Launches that reach new code or new magnitudes are changed a little and tried again.
"""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from egraph_simp.cuda_files.making.drawing import Draw, Drawer
from egraph_simp.cuda_files.making.layout import ArgumentLayout
from egraph_simp.errors import Error
from egraph_simp.lowering.launch import trials
from egraph_simp.lowering.launch.trials import Trial, TrialEnd, TrialProgram, TrialResult

_BATCH = 24
_PATIENCE = 4  # A search that lacks launches or a side of a guard goes on this many times as long.
_STEPS, _PAGES = 1_000_000, 2048
_LEEWAY = 200  # The new kernel may take this many times the limit of steps.
_RECENT = 48

_Seed = tuple[Draw, list[list[int]]]  # This is a launch, with what the kernel compared in it.


@dataclass
class Tally:
    tried: int = 0
    counted: int = 0  # In these the original was defined, and changed memory.
    sides: list[int] = field(default_factory=lambda: [0, 0])
    discards: Counter[str] = field(default_factory=Counter)  # These count the others by cause.
    mismatch: str | None = None


class LaunchSearch:
    def __init__(self, name: str, drawer: Drawer, old: TrialProgram, new: TrialProgram) -> None:
        self._name, self._drawer, self._old, self._new = name, drawer, old, new
        self._coverage = {"discarded": 0, "old": 0, "new": 0}
        self._features: set[Hashable] = set()
        self._novel: list[_Seed] = []
        self._recent: deque[_Seed] = deque(maxlen=_RECENT)
        self._promising: list[_Seed] = []  # These were discarded, but got further than any before.

    def run(self, tally: Tally, effort: int, guards: int) -> None:
        """Adds about `effort` launches to the tally, and stops at a mismatch."""
        tried, counted, every = tally.tried, tally.counted, [(1 << guards) - 1] * 2
        while tally.mismatch is None and tally.tried - tried < effort * _PATIENCE:
            is_enough = tally.counted - counted >= effort // 4 and tally.sides == every
            if is_enough and tally.tried - tried >= effort:
                break
            self._round(tally)

    def _round(self, tally: Tally) -> None:
        batch, patterns = list(self._batch(tally)), self._drawer.layout.patterns
        results = self._old.run(self._name, patterns, [own for _, own in batch], _STEPS, _PAGES)
        defined = []
        for (draw, trial), result in zip(batch, results, strict=True):
            if result.ending is TrialEnd.ENDED and result.change_count <= trials.MAX_CHANGES:
                defined.append((draw, trial, result))
            if (
                result.ending is not TrialEnd.ENDED
                or not 0 < result.change_count <= trials.MAX_CHANGES
            ):
                tally.discards[_cause(result)] += 1
                if self._is_new("discarded", result.coverage):
                    self._promising.append((draw, _compared(result)))
        again = [trial for _, trial, _ in defined]
        results = self._new.run(self._name, patterns, again, 4 * _STEPS, 2 * _PAGES)
        for (draw, trial, old), new in zip(defined, results, strict=True):
            if new.ending is TrialEnd.OVER_LIMIT:
                (new,) = self._new.run(self._name, patterns, [trial], _LEEWAY * _STEPS, 8 * _PAGES)
            if found := _difference(self._drawer.layout, trial, old, new):
                tally.mismatch = f"{self._name}: {found}, with {self._drawer.describe(draw)}"
                return
            if old.change_count:
                tally.counted += 1
                tally.sides = [a | b for a, b in zip(tally.sides, new.sides, strict=True)]
                self._learn(draw, old, new)

    def _batch(self, tally: Tally) -> Iterator[tuple[Draw, Trial]]:
        drawer, random = self._drawer, self._drawer.random
        for _ in range(_BATCH):
            tally.tried += 1
            pools: Sequence[Sequence[_Seed]] = ((), self._promising, *[self._promising[-1:]] * 2)
            if self._recent:
                pools = (*pools[:2], *[self._novel, self._novel[-8:], self._recent] * 3)
            pool = random.choice(pools)
            change = drawer.changed if self._recent else drawer.mended
            draw = change(*random.choice(pool)) if pool else drawer.fresh()
            with suppress(Error):
                yield draw, drawer.trial(draw)

    def _is_new(self, which: str, coverage: int) -> bool:
        known = self._coverage[which]
        self._coverage[which] |= coverage
        return self._coverage[which] != known

    def _learn(self, draw: Draw, old: TrialResult, new: TrialResult) -> None:
        seed = draw, _compared(new)
        features = {
            ("changes", old.change_count.bit_length() // 2),
            ("index", (old.last_busy_block * draw.block[0]).bit_length()),
            ("sides", new.sides),
        }
        news = [self._is_new("old", old.coverage), self._is_new("new", new.coverage)]
        if any(news) or not features <= self._features:
            self._features |= features
            self._novel.append(seed)
        self._recent.append(seed)


def _compared(result: TrialResult) -> list[list[int]]:
    return [pair for pair in result.compared.tolist() if any(pair)]


def _cause(discarded: TrialResult) -> str:
    """It leaves out the thread and the values, so that like causes are counted together."""
    if discarded.ending is TrialEnd.ENDED:
        return f"it changes {'too much' if discarded.change_count else 'no'} memory"
    cause = discarded.cause.partition(", in block")[0]
    return cause if "does not hold" in cause else re.sub(r": .*| -?\d\w*", "", cause)


def _difference(
    layout: ArgumentLayout, trial: Trial, old: TrialResult, new: TrialResult
) -> str | None:
    """Any two NaNs agree, as arithmetic fixes no payload."""
    if new.ending is not TrialEnd.ENDED:
        return f"the new kernel fails: {new.cause}"
    if old.change_count == new.change_count and np.array_equal(old.changes, new.changes):
        return None
    expected, found = (dict(map(tuple, result.changes.tolist())) for result in (old, new))
    for address in sorted({address for address, _ in expected.items() ^ found.items()}):
        number, offset = trials.place_of(address)
        buffer, before = layout.buffers[number], layout.contents(trial.fills[number], offset, 8)
        a, b = (
            (np.array([words[address]], "u8") if address in words else before).view(buffer.dtype)
            for words in (expected, found)
        )
        for n, (x, y) in enumerate(zip(a, b, strict=True), offset // buffer.dtype.itemsize):
            if x.tobytes() != y.tobytes() and (x == x or y == y):
                return f"{buffer.name}[{n}] is {y!s}, not {x!s}"
    return "it changes more memory" if new.change_count > trials.MAX_CHANGES else None
