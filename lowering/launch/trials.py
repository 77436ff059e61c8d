"""Runs many launches on the host, with buffers that are as large as each launch needs.

host_trials.h is the other half, and explains how.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.files import failing_as
from egraph_simp.lowering.launch import host, host_compiler
from egraph_simp.lowering.launch.interface import Array
from egraph_simp.lowering.launch.signature import Signature

MAX_BUFFERS, MAX_CHANGES, MAX_GUARDS = 128, 1 << 16, 64
_ARENA, _SPACING, _REACH = 1 << 44, 1 << 39, 1 << 37
_COUNTS = ("ending", "steps", "pages", "change_count", "changed_bytes", "last_busy_block")
_REPORT = np.dtype(
    [
        *((name, "u8") for name in _COUNTS),
        ("sides", "u8", 2),
        ("extents", "i8", (MAX_BUFFERS, 2)),
        ("compared", "i8", (64, 2)),
        ("coverage", "V2048"),
        ("cause", "S256"),
    ]
)
_FLAGS = ("-fsanitize-coverage=trace-pc,trace-cmp",)
# Without these, a read of a variable that was never set, or beyond an array that ends a struct,
# would go unnoticed and give each program another value. Not every compiler has them.
_STRICTER = ("-ftrivial-auto-var-init=zero", "-fsanitize=bounds-strict")

Fill: TypeAlias = tuple[int, int]
"""The start and the size of a pattern, which repeats throughout a buffer."""


class TrialEnd(enum.Enum):
    FAULTED, ENDED, OVER_LIMIT, BROKEN = range(4)


@dataclass(frozen=True)
class Trial:
    grid: Sequence[int]
    block: Sequence[int]
    blocks: Sequence[int]  # Only the blocks with these numbers run. If there are none, all do.
    args: Sequence[int | bytes]  # A pointer is given by its `address`, and anything else as bytes.
    fills: Sequence[Fill]  # The first buffer is dynamic shared memory.


@dataclass(frozen=True)
class TrialResult:
    ending: TrialEnd
    cause: str
    steps: int  # It ran through this many basic blocks.
    pages: int
    change_count: int
    changed_bytes: int
    last_busy_block: int  # No later block touched memory that the earlier ones had not.
    sides: tuple[int, int]  # These have a bit for each guard that was false, and that was true.
    extents: Array  # Each buffer was touched only between these two offsets.
    compared: Array  # It compared these pairs of unequal integers, and the last pair last.
    coverage: int  # This has a bit for each basic block that ran.
    changes: Array  # Each row is an address and its new eight bytes, for up to `MAX_CHANGES`.


def address(buffer: int) -> int:
    return _ARENA + buffer * _SPACING


def place_of(pointer: int) -> tuple[int, int]:
    """Returns the buffer and the offset of an address."""
    buffer = (pointer - _ARENA + _REACH) // _SPACING
    return buffer, pointer - address(buffer)


def with_counted_guards(source: str, guards: Sequence[str]) -> str:
    """Makes each `if (GUARD)` report its side."""
    for number, guard in enumerate(guards[:MAX_GUARDS]):
        spelling = r"\s*".join(map(re.escape, guard.split()))
        counted = rf"if (es_host::side({number}, bool(\1)))"
        source = re.sub(rf"\bif\s*\(\s*({spelling})\s*\)", counted, source)
    return source


@contextmanager
def trial_program(source: str, kernels: Sequence[str]) -> Iterator[TrialProgram]:
    compiler = host_compiler.executable()
    runtime = host.runtime_object(compiler, "host_trials.h", "-O1", "-fno-sanitize=all")
    flags = [*_FLAGS, *(flag for flag in _STRICTER if host_compiler.accepted(compiler, flag))]
    text = host.program_text(source, dict.fromkeys(kernels, ()), f"{address(0)}ull")
    with host_compiler.program(text, flags, [runtime]) as path:
        yield TrialProgram(path, kernels, host.has_barrier(source))


class TrialProgram:
    def __init__(self, path: Path, kernels: Sequence[str], has_barrier: bool) -> None:
        self._path, self._kernels, self.has_barrier = path, kernels, has_barrier
        self._patterns = b""

    def parameter_sizes(self, name: str) -> list[int]:
        return Signature(self._start(name, []), ()).sizes

    def run(
        self, name: str, patterns: bytes, trials: Sequence[Trial], steps: int, pages: int
    ) -> list[TrialResult]:
        """Each trial may run through `steps` basic blocks, and touch `pages` pages."""
        paths = [self._path.with_name(file) for file in ("patterns", "trials", "reports")]
        head = f"{self.has_barrier:d} {steps} {pages}"
        with failing_as(f"pass the launches to the kernel through {self._path.parent}"):
            if patterns is not self._patterns:
                paths[0].write_bytes(patterns)
                self._patterns = patterns
            paths[1].write_text("".join(f"{head} {_line(trial)}\n" for trial in trials))
            self._start(name, list(map(str, paths)))
            return list(_results(paths[2].read_bytes()))

    def _start(self, name: str, words: Sequence[str]) -> bytes:
        done = host_compiler.run(self._path, [str(self._kernels.index(name)), *words])
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
            raise Error(f"the host backend failed: {cause}")
        return done.stdout


def _line(trial: Trial) -> str:
    fills = [number for fill in trial.fills for number in fill]
    numbers = [
        *trial.grid,
        *trial.block,
        len(trial.blocks),
        *trial.blocks,
        len(trial.fills),
        *fills,
    ]
    args = [arg.hex() if isinstance(arg, bytes) else arg for arg in trial.args]
    return " ".join(map(str, [*numbers, *args]))


def _results(data: bytes) -> Iterator[TrialResult]:
    start = 0
    while start < len(data):
        report = np.frombuffer(data, _REPORT, 1, start)[0]
        ending, steps, pages, count, changed, busy = (int(report[name]) for name in _COUNTS)
        listed = min(count, MAX_CHANGES)
        changes = np.frombuffer(data, "u8", 2 * listed, start + _REPORT.itemsize).reshape(-1, 2)
        start += _REPORT.itemsize + changes.nbytes
        # UBSan says where the thread is before it says what went wrong.
        lines = report["cause"].decode(errors="replace").splitlines()
        cause = ", ".join(sorted(lines[:2], key=lambda line: line.startswith("in block")))
        if TrialEnd(ending) is TrialEnd.BROKEN:
            raise Error(f"the host backend failed: {cause or 'a launch was stopped from outside'}")
        yield TrialResult(
            TrialEnd(ending),
            re.sub(r"^\S+: runtime error: ", "", cause),
            *(steps, pages, count, changed, busy),
            (int(report["sides"][0]), int(report["sides"][1])),
            report["extents"],
            report["compared"],
            int.from_bytes(report["coverage"].tobytes(), "little"),
            changes,
        )
