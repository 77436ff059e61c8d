"""Records what the host can do for each kernel of a file, and what it cannot."""

from __future__ import annotations

import difflib
import os
from dataclasses import dataclass, field, replace

from egraph_simp.cuda_files.divisors.demands import IN_MACRO, KernelDemand
from egraph_simp.cuda_files.divisors.trials import Measurement, TrialBuild
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.tree import Extent
from egraph_simp.frontend.program import Note

_MAX_QUOTE = 40


@dataclass
class Service:
    """Without an `obstacle`, the kernel gets prepared divisors."""

    line: int = 0
    obstacle: Note | None = None
    count: int = 0  # This many divisions take a prepared divisor.
    left: list[Note] = field(default_factory=list)  # These say which divisions stay, and why.
    hidden: list[Extent] = field(default_factory=list)  # Macros divide by these known divisors.
    measurements: list[Measurement] = field(default_factory=list)

    @property
    def best(self) -> Measurement | None:
        return max(self.measurements, key=lambda one: one.gain, default=None)

    @property
    def notes(self) -> list[Note]:
        losses = [
            f"{one.instance} goes from {one.before.executed} to {one.after.executed} executed"
            for one in self.measurements
            if one.gain < 0 and self.obstacle is None
        ]
        left = [note for note in self.left if note != self.obstacle]
        return [*left, *(Note(self.line, loss) for loss in losses)]

    def refuse(self, reason: str) -> None:
        self.obstacle = Note(self.line, reason)

    def planned(self, demand: KernelDemand, count: int, sources: Sources) -> None:
        notes = (self._note(place, reason, sources) for place, reason in demand.left.items())
        self.count, self.left = count, list(dict.fromkeys(notes))
        self.hidden = [place for place, reason in demand.left.items() if reason == IN_MACRO]
        if not count:
            none = Note(self.line, "it divides by no integer that changes from launch to launch")
            self.obstacle = next(iter(self.left), none)

    def measured(self, measurements: list[Measurement]) -> None:
        self.measurements, worst = measurements, min(measurements, key=lambda one: one.gain)
        if any(one.after.spills > one.before.spills for one in measurements):
            self.refuse("prepared divisors would make it spill registers")
        elif sum(one.gain for one in measurements) <= 0:
            counts = f"{worst.before.executed} -> {worst.after.executed} instructions executed"
            self.refuse(f"prepared divisors gain nothing: {counts}")

    def _note(self, place: Extent, reason: str, sources: Sources) -> Note:
        file = sources.files.get(place.file)
        text = " ".join(file.text[place.start : place.end].split()) if file else "a value"
        what, line = f"the division by {text[:_MAX_QUOTE]}", file.line(place.start) if file else 0
        if file is sources.main:
            return Note(line, f"{what} stays, as {reason}")
        return Note(
            self.line, f"{what} at {os.path.basename(place.file)}:{line} stays, as {reason}"
        )


@dataclass(frozen=True)
class Served:
    text: str
    kernels: dict[str, Service]
    edited: TrialBuild | None = None

    def has(self, name: str) -> bool:
        """Whether the text gives the kernel prepared divisors."""
        return name in self.kernels and self.kernels[name].obstacle is None

    def numbered_as(self, original: str, given: str) -> Served:
        """The notes count the lines of the `given` text, which was made from the user's own."""
        matcher = difflib.SequenceMatcher(None, given.split("\n"), original.split("\n"))
        blocks = matcher.get_opcodes() if self.kernels and original != given else []
        lines = {
            n + 1: min(c + n - a, max(d - 1, c)) + 1
            for _, a, b, c, d in blocks
            for n in range(a, b)
        }

        def moved(note: Note) -> Note:
            return Note(lines.get(note.line, note.line), note.message)

        kernels = {
            name: replace(
                own,
                line=lines.get(own.line, own.line),
                obstacle=own.obstacle and moved(own.obstacle),
                left=[*map(moved, own.left)],
            )
            for name, own in self.kernels.items()
        }
        return replace(self, kernels=kernels)
