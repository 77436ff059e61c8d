"""Compiles the rewritings of each kernel, and keeps the best, which may be the original."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from egraph_simp.cuda_files.headers import OPTIONS, first_error, without_includes
from egraph_simp.cuda_files.rewriting.candidates import Candidate
from egraph_simp.cuda_files.rewriting.shortlist import Shortlist
from egraph_simp.cuda_files.source import Source, Subject
from egraph_simp.frontend.program import Note
from egraph_simp.lowering.launch import nvrtc, sass
from egraph_simp.lowering.launch.sass import KernelSass

_FREE_REGISTERS = 32  # Up to this many registers do not limit how many threads run.
_WORTHWHILE = 0.94  # A higher score is too small a gain for anyone to review.
# New text multiplies the score: a whole new body, each line of it, its being a copy for facts that
# we only guess, and each switch of its style.
_NEW_BODY, _LINE, _GUESS, _SWITCH = 1.04, 1.005, 1.15, 1.025
_MAX_LINES = 60  # Further lines make no difference, as a long kernel has more to gain too.
_WORTH_TUNING = 1.0  # Other styles are tried from a score below this.
_SWITCHES = ("multipliers", "regrouped", "signed", "bases", "constants", "unrolled")
_ROUNDS = 2
_WARNING = re.compile(r"warning (#\d+)")


class _Ranked(NamedTuple):
    score: float
    candidate: Candidate
    code: KernelSass


@dataclass
class Choice:
    subject: Subject
    candidate: Candidate | None = None
    before: KernelSass | None = None
    after: KernelSass | None = None
    length: int = 0  # The whole has this many instructions, where `after` is only of a copy.
    ranking: list[_Ranked] = field(default_factory=list)  # The best comes first.
    notes: list[Note] = field(default_factory=list)
    failure: str = ""  # This is why NVRTC cannot compile the original.
    tried: set[str] = field(default_factory=set)  # These bodies have been compiled.
    # It fills in `before` and `after`, for a kernel that there was no reason to compile.
    measure: Callable[[], None] = lambda: None

    def note(self, message: str) -> None:
        self.notes.append(Note(self.subject.line, message))


_Compiled: TypeAlias = tuple[Choice, Candidate | None, nvrtc.Cubin]


def choose(source: Source, arch: str | None) -> list[Choice]:
    """Without an architecture nothing is compiled, and the likeliest rewriting is taken."""
    choices = [Choice(subject) for subject in source.subjects]
    readable = [choice for choice in choices if choice.subject.rewriter]
    if arch is not None:
        _Search(source, arch).run(readable)
        return choices
    for choice in readable:
        choice.candidate = _shortlist(choice).likeliest()
    return choices


def _shortlist(choice: Choice) -> Shortlist:
    assert choice.subject.shortlist is not None
    return choice.subject.shortlist


def _toll(candidate: Candidate) -> float:
    if candidate.is_in_place:
        return 1
    switches = sum(map(bool, vars(candidate.style).values()))
    lines = math.pow(_LINE, min(candidate.new_lines, _MAX_LINES))
    return _NEW_BODY * lines * math.pow(_GUESS, candidate.is_guessed) * math.pow(_SWITCH, switches)


def _score(code: KernelSass, original: KernelSass, candidate: Candidate) -> float:
    """Lower is better. The hot loop counts most, and then one trip, registers and readability."""
    # A path with more accesses has gone through more copies of an unrolled loop.
    share = min(1, max(code.trace.accesses, 1) / max(original.trace.accesses, 1))
    once, hot = code.executed / (original.executed * share), code.per_access / original.per_access
    further = max(0, candidate.least_trips - code.trace.accesses)
    saved = further * (original.per_access - code.per_access)
    if not (original.hot in original.loops or code.hot in code.loops):
        hot = once
    if (
        code.spills > original.spills
        or hot > 1
        or code.executed > original.executed * share + saved
    ):
        return math.inf
    crowding = max(0, code.registers - max(original.registers, _FREE_REGISTERS)) / _FREE_REGISTERS
    return math.pow(hot, 0.8) * math.pow(min(once, 1), 0.2) * (1 + crowding / 4) * _toll(candidate)


class _Search:
    """The disassembler is slow to start, so all kernels go through each round together."""

    def __init__(self, source: Source, arch: str) -> None:
        self._source, self._arch = source, arch
        self._contexts: dict[Subject, Callable[[Subject, Candidate | None], str]] = {}
        self._warnings: dict[Subject, Counter[str]] = {}  # These are the original's, by number.
        self._idle: list[Choice] = []

    def run(self, choices: Sequence[Choice]) -> None:
        measured: list[_Compiled] = []
        for choice in choices:
            if not (candidates := _shortlist(choice).promising()):
                self._idle.append(choice)
                choice.measure = self._measure_idle
            elif cubin := self._compile(choice, None):
                measured += [(choice, None, cubin), *self._new(choice, candidates)]
        self._judge(measured)
        for _ in range(_ROUNDS):
            self._judge([new for c in choices for new in self._new(c, _neighbours(c))])
        self._settle([c for c in choices if c.ranking and c.ranking[0].score < _WORTHWHILE])

    def _settle(self, choices: Sequence[Choice]) -> None:
        """A copy loses the tests that it does not need, and is compiled beside the original."""
        pairs: list[tuple[Choice, Candidate, nvrtc.Cubin, nvrtc.Cubin]] = []
        for choice in choices:
            _, best, code = choice.ranking[0]
            if not best.guard:
                choice.candidate, choice.after = best, code
                continue
            best = _shortlist(choice).trimmed(best)
            probe, whole = (self._compile(choice, c) for c in (best, replace(best, probe=None)))
            pairs += [(choice, best, probe, whole)] if probe and whole else []
        codes = _disassembled([cubin for pair in pairs for cubin in pair[2:]])
        for (choice, best, _, _), fast, both in zip(pairs, codes[::2], codes[1::2], strict=True):
            code = replace(fast, registers=both.registers, spills=both.spills)
            if choice.before and _score(code, choice.before, best) < _WORTHWHILE:
                choice.candidate, choice.after, choice.length = best, code, both.instructions

    def _measure_idle(self) -> None:
        idle, self._idle = self._idle, []
        self._judge([(c, None, cubin) for c in idle if (cubin := self._compile(c, None))])

    def _new(self, choice: Choice, candidates: Iterable[Candidate | None]) -> list[_Compiled]:
        found: list[_Compiled] = []
        for candidate in candidates:
            if candidate and candidate.body not in choice.tried:
                choice.tried.add(candidate.body)
                if cubin := self._compile(choice, candidate):
                    found.append((choice, candidate, cubin))
        return found

    def _compile(self, choice: Choice, candidate: Candidate | None) -> nvrtc.Cubin | None:
        """The original finds a context in which it compiles, and its rewritings keep to that."""
        subject, causes = choice.subject, []
        if candidate and candidate.probe is not None:
            candidate = replace(candidate, body=candidate.probe)
        contexts = (self._alone, self._with_libraries, self._whole_file)
        for context in [self._contexts[subject]] if candidate else contexts:
            text, entry = context(subject, candidate), subject.kernel.instance
            try:
                cubin = nvrtc.compile_cubin(text, self._arch, OPTIONS, kernels=[entry])
            except nvrtc.CompileError as error:
                causes.append(first_error(error))
            else:
                self._contexts[subject] = context
                warnings = Counter(_WARNING.findall(cubin.log))
                # The code that a probe leaves out may be all that uses a declaration.
                new = warnings - self._warnings.setdefault(subject, warnings)
                if not new or (candidate and candidate.probe is not None):
                    return cubin
                choice.note(f"a rewriting was dropped, as it draws warning {min(new)}")
                return None
        # The whole file's first error is mostly about host code, which says nothing of the kernel.
        if candidate:
            choice.note(f"a rewriting was dropped, as NVRTC cannot compile it: {causes[0]}")
        else:
            choice.failure = causes[1]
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
        codes = _disassembled([cubin for _, _, cubin in measured])
        for (choice, candidate, _), code in zip(measured, codes, strict=True):
            if candidate is None:
                choice.before = choice.after = code
            elif choice.before:
                score = _score(code, choice.before, candidate)
                choice.ranking.append(_Ranked(score, candidate, code))
                choice.ranking.sort(key=lambda ranked: ranked.score)


def _disassembled(cubins: Sequence[nvrtc.Cubin]) -> list[KernelSass]:
    listings = zip(cubins, sass.disassemble(cubins), strict=True)
    return [listing[symbol] for cubin, listing in listings for symbol in cubin.symbols.values()]


def _neighbours(choice: Choice) -> list[Candidate | None]:
    """Returns the rewritings that differ in a switch from the best new body, and bold ones."""
    near = [own.candidate for own in choice.ranking if own.score < _WORTH_TUNING]
    near = [
        own for own in itertools.takewhile(lambda c: not c.is_guessed, near) if not own.is_in_place
    ]
    pairs = [(best, best.style.with_switched(switch)) for best in near[:1] for switch in _SWITCHES]
    for own in {own.style.loops: own for own in near[::-1]}.values():
        pairs.append((own, replace(own.style, regrouped=True, signed=True, constants=True)))
    return [_shortlist(choice).variant(*pair) for pair in pairs]
