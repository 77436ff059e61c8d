"""Reports what became of each kernel of a file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from egraph_simp.cuda_files.causes import first_division, why_unchanged
from egraph_simp.cuda_files.choice import Choice
from egraph_simp.cuda_files.divisors import stand_ins
from egraph_simp.cuda_files.divisors.services import Served, Service
from egraph_simp.cuda_files.source import Source
from egraph_simp.cuda_files.versions import Versions
from egraph_simp.frontend.program import Note
from egraph_simp.lowering.launch.sass import KernelSass
from egraph_simp.terms.expr import variables_of

if TYPE_CHECKING:
    from egraph_simp.cuda_files.timing import KernelTiming
    from egraph_simp.cuda_files.verification import FileComparison


@dataclass(frozen=True)
class Counts:
    """These count SASS instructions. They are not timings."""

    per_access: float  # The hot loop has this many for each access to global memory.
    instructions: int
    registers: int
    spills: int  # They are counted in bytes.
    executed: int = 0  # One thread runs this many, where each loop of unknown length runs once.


@dataclass(frozen=True)
class KernelReport:
    name: str
    line: int
    is_rewritten: bool
    notes: tuple[Note, ...]  # These say what was skipped and why, and which range would help.
    _choice: Choice = field(repr=False, compare=False)
    _obstacle: Note | None = field(default=None, repr=False)  # This is why the host gives no help.

    @property
    def before(self) -> Counts | None:
        """It is None if nothing is compiled. A kernel with nothing to gain is compiled only now."""
        self._choice.measure()
        return _counts(self._choice.before)

    @property
    def after(self) -> Counts | None:
        self._choice.measure()
        return _counts(self._choice.after, self._choice.length)

    def multipliers(self, arguments: Mapping[str, int]) -> list[Any]:
        """Returns NumPy scalars to pass after the other arguments, given the integers by name."""
        from egraph_simp.cuda_files.launches import multipliers

        candidate = self._choice.candidate
        return multipliers(candidate.multipliers if candidate else None, arguments)

    def __str__(self) -> str:
        old, new, candidate = self._choice.before, self._choice.after, self._choice.candidate
        if not self.is_rewritten:
            cause = self._obstacle or why_unchanged(self._choice)
            outcome = f"unchanged at line {cause.line}: {cause.message}"
        elif old is None or new is None:
            outcome = "rewritten, not measured"
        else:
            outcome = (
                f"{old.per_access:.1f} -> {new.per_access:.1f} instructions per access,"
                f" {old.instructions} -> {self._choice.length or new.instructions} in all,"
                f" {old.executed} -> {new.executed} executed,"
                f" {old.registers} -> {new.registers} registers"
            )
        subject = self._choice.subject
        has_details = self.is_rewritten or self._obstacle or first_division(subject.kernel)
        notes = self.notes if has_details else ()
        lines = [f"{self.name}: {outcome}", *(f"  {note}" for note in notes)]
        if candidate and candidate.guard:
            names = ", ".join(own.value for own in variables_of(candidate.facts))
            lines.append(f"  the new code runs behind a test of {names}")
        if candidate and candidate.multipliers:
            lines.append(f"  every launch must now pass {candidate.multipliers.declarations[2:]}")
        return "\n".join(lines)


@dataclass(frozen=True)
class CudaReport:
    source: str = field(repr=False)
    kernels: tuple[KernelReport, ...]
    # This cuts out the rewritten kernels, which only verifying and timing need.
    _versions: Callable[[], Sequence[Versions]] = field(repr=False, compare=False)

    def verify(
        self, launches: Iterable[Mapping[str, Any]] | None = None, backend: str | None = None
    ) -> FileComparison:
        """Runs the old and the new kernels on random data, and compares every buffer's bits.

        Without `launches`, it makes some from the types of the parameters.
        """
        from egraph_simp.cuda_files.verification import verify

        return verify(self._versions(), [kernel.name for kernel in self.kernels], launches, backend)

    def time(self, launches: Iterable[Mapping[str, Any]] | None = None) -> list[KernelTiming]:
        """Times the rewritten kernels on a GPU. One that has no launch gets a large made one."""
        from egraph_simp.cuda_files.timing import timings

        return timings(self._versions(), [kernel.name for kernel in self.kernels], launches)

    def __str__(self) -> str:
        lines = [*map(str, self.kernels)]
        return "\n".join(lines if self.kernels else [*lines, "no __global__ function was found"])


def report_of(
    read: Source, choices: Sequence[Choice], text: str, served: Served, edits_launches: bool
) -> CudaReport:
    """`text` has the chosen bodies. Without `edits_launches`, `served` only shows what might be."""
    kernels = tuple(_kernel_report(choice, served, edits_launches) for choice in choices)
    versions = cache(partial(_versions, read, choices, served if edits_launches else None))
    return CudaReport(served.text if edits_launches else text, kernels, versions)


def _versions(read: Source, choices: Sequence[Choice], served: Served | None) -> list[Versions]:
    found = []
    for subject, candidate in ((choice.subject, choice.candidate) for choice in choices):
        own = None
        if candidate:
            own = Versions(
                subject.kernel,
                read.alone(subject, candidate, signature_only=True),
                read.alone(subject, candidate),
                candidate.facts,
                (candidate.guard,) if candidate.guard else (),
                multipliers=candidate.multipliers,
            )
        if served and served.edited and served.has(subject.kernel.name):
            own = stand_ins.versions(served.edited, subject.kernel.original, read.project, own)
        found += [own] if own else []
    return found


def _kernel_report(choice: Choice, served: Served, edits_launches: bool) -> KernelReport:
    subject, candidate, name = choice.subject, choice.candidate, choice.subject.kernel.name
    service, obstacle = served.kernels.get(name, Service()), None
    is_served = edits_launches and served.has(name)
    _, old, new = service.best or (None, None, None)
    hints = subject.shortlist.hints(candidate) if subject.shortlist else ()
    notes = [*subject.notes, *choice.notes, *hints]
    if is_served:
        notes = [*choice.notes, *service.notes]
        before = choice.before if candidate else old
        choice = replace(choice, before=before, after=new, length=0, measure=lambda: None)
    elif served.has(name):
        gain = f": {old.executed} -> {new.executed} instructions executed" if old and new else ""
        divisions = f"{service.count} division{'s' * (service.count > 1)}"
        obstacle = Note(subject.line, f"--edit-launches would make {divisions} cheaper{gain}")
        notes = notes if candidate else choice.notes
    elif edits_launches and (service.count or service.left or first_division(subject.kernel)):
        obstacle, notes = (
            service.obstacle,
            [*(notes if candidate else choice.notes), *service.notes],
        )
    notes += [obstacle] if obstacle and candidate else []
    ordered = tuple(sorted(dict.fromkeys(notes), key=lambda note: note.line))
    return KernelReport(name, subject.line, is_served or bool(candidate), ordered, choice, obstacle)


def _counts(code: KernelSass | None, length: int = 0) -> Counts | None:
    if code is None:
        return None
    return Counts(
        code.per_access, length or code.instructions, code.registers, code.spills, code.executed
    )
