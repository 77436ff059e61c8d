"""Compiles the rewritings of each kernel, and keeps the best, which may be the original."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from egraph_simp.cuda_files.headers import OPTIONS, without_includes
from egraph_simp.cuda_files.rewriting.candidates import Candidate
from egraph_simp.cuda_files.rewriting.lowering import Style
from egraph_simp.cuda_files.source import Source, Subject
from egraph_simp.frontend.program import Note
from egraph_simp.ir.passes.counters import Splitting
from egraph_simp.lowering.launch import nvrtc, sass
from egraph_simp.lowering.launch.sass import KernelSass

_FREE_REGISTERS = 32  # Up to this many registers do not limit how many threads run.
_TOLL = 1.025  # Each step away from the code as written multiplies the score by this.
_LOOPS: tuple[Splitting | None, ...] = (None, "nested", "counted")
_SWITCHES = ("regrouped", "signed", "bases", "constants", "unrolled")
_ROUNDS = 2


@dataclass
class Choice:
    subject: Subject
    candidate: Candidate | None = None
    before: KernelSass | None = None
    after: KernelSass | None = None
    notes: list[Note] = field(default_factory=list)
    tried: set[str] = field(default_factory=set)  # These bodies have been compiled.

    def note(self, message: str) -> None:
        self.notes.append(Note(self.subject.line, message))


_Compiled: TypeAlias = tuple[Choice, Candidate | None, nvrtc.Cubin]


def choose(source: Source, arch: str | None) -> list[Choice]:
    """Without an architecture nothing is compiled, and the likeliest rewriting is taken."""
    choices = [Choice(subject) for subject in source.subjects]
    readable = [choice for choice in choices if choice.subject.rewriter]
    if arch is not None:
        _Search(source, arch).run(readable)
    for choice in readable:
        assert choice.subject.rewriter
        if choice.before is None:
            choice.candidate = choice.subject.rewriter.likeliest()
    return choices


def _score(code: KernelSass, original: KernelSass, style: Style | None) -> float:
    """Lower is better. The hot loop counts most, and then length, registers and readability."""
    if code.spills > original.spills or code.per_access > original.per_access:
        return math.inf
    crowding = max(0, code.registers - max(original.registers, _FREE_REGISTERS)) / _FREE_REGISTERS
    hot = code.per_access / original.per_access * (1 + crowding / 4)
    size = code.instructions / original.instructions
    steps = 0 if style is None else 1 + sum(map(bool, vars(style).values()))
    # Unrolling makes a kernel longer and no slower, so length counts for less above the original's.
    return hot * math.pow(size, 0.2 if size < 1 else 0.03) * _TOLL**steps


class _Search:
    """The disassembler is slow to start, so all kernels go through each round together."""

    def __init__(self, source: Source, arch: str) -> None:
        self._source, self._arch = source, arch
        self._contexts: dict[Subject, Callable[[Subject, Candidate | None], str]] = {}

    def run(self, choices: Sequence[Choice]) -> None:
        originals = [(choice, self._compile(choice, None)) for choice in choices]
        measured: list[_Compiled] = [(choice, None, cubin) for choice, cubin in originals if cubin]
        for choice, _, _ in list(measured):
            plain = [Style(loops) for loops in _LOOPS]
            bold = [Style(loops, regrouped=True, signed=True, constants=True) for loops in _LOOPS]
            measured += self._new(choice, [*plain, *bold])
        self._judge(measured)
        for _ in range(_ROUNDS):
            self._judge([new for c in choices if c.before for new in self._new(c, _neighbours(c))])

    def _new(self, choice: Choice, styles: Iterable[Style]) -> list[_Compiled]:
        assert choice.subject.rewriter
        found: list[_Compiled] = []
        for candidate in map(choice.subject.rewriter.candidate, styles):
            if candidate and candidate.body not in choice.tried:
                choice.tried.add(candidate.body)
                if cubin := self._compile(choice, candidate):
                    found.append((choice, candidate, cubin))
        return found

    def _compile(self, choice: Choice, candidate: Candidate | None) -> nvrtc.Cubin | None:
        """The original finds a context in which it compiles, and its rewritings keep to that."""
        subject, causes = choice.subject, []
        contexts = (self._alone, self._with_libraries, self._whole_file)
        for context in [self._contexts[subject]] if candidate else contexts:
            text, entry = context(subject, candidate), subject.kernel.instance
            try:
                cubin = nvrtc.compile_cubin(text, self._arch, OPTIONS, kernels=[entry])
            except nvrtc.CompileError as error:
                causes.append(str(error).partition("error: ")[2].partition("\n")[0])
            else:
                self._contexts[subject] = context
                return cubin
        # The whole file's first error is mostly about host code, which says nothing of the kernel.
        what = "a rewriting was dropped" if candidate else "not measured"
        choice.note(f"{what}, as NVRTC cannot compile it: {causes[:2][-1]}")
        return None

    def _alone(self, subject: Subject, candidate: Candidate | None) -> str:
        return self._source.alone(subject, candidate)

    def _with_libraries(self, subject: Subject, candidate: Candidate | None) -> str:
        return self._source.includes + self._alone(subject, candidate)

    def _whole_file(self, subject: Subject, candidate: Candidate | None) -> str:
        text = self._source.edited([(subject, candidate)] if candidate else [])
        return (
            self._source.project.flags.directives + self._source.includes + without_includes(text)
        )

    def _judge(self, measured: Sequence[_Compiled]) -> None:
        listings = sass.disassemble([cubin for _, _, cubin in measured])
        for (choice, candidate, cubin), listing in zip(measured, listings, strict=True):
            (code,) = (listing[symbol] for symbol in cubin.symbols.values())
            if candidate is None:
                choice.before = choice.after = code
            elif choice.before and choice.after:
                best = _score(
                    choice.after,
                    choice.before,
                    choice.candidate.style if choice.candidate else None,
                )
                if _score(code, choice.before, candidate.style) < best:
                    choice.candidate, choice.after = candidate, code


def _neighbours(choice: Choice) -> list[Style]:
    """Returns the styles that differ in one switch from the best so far."""
    if choice.candidate:
        return [choice.candidate.style.with_switched(switch) for switch in _SWITCHES]
    # A pragma alone is no reason to rewrite a kernel.
    return [Style().with_switched(switch) for switch in _SWITCHES if switch != "unrolled"]
