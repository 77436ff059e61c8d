"""Writes several rewritings of one kernel as text."""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from egraph_simp.cuda_files.rewriting import estimates
from egraph_simp.cuda_files.rewriting.estimates import Estimate
from egraph_simp.cuda_files.rewriting.hints import hints
from egraph_simp.cuda_files.rewriting.host import HostMultipliers, host_multipliers
from egraph_simp.cuda_files.rewriting.loops import CSyntax
from egraph_simp.cuda_files.rewriting.lowering import Lowered, Style, lower
from egraph_simp.cuda_files.rewriting.printer import BodyPrinter, Layout
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tokens import directive, tokenize
from egraph_simp.frontend.program import Assignment, Note, Reading, Repeat
from egraph_simp.frontend.semantics.kernels import Read
from egraph_simp.ir.passes.counters import Splitting, use_counters
from egraph_simp.ir.passes.dead import remove_dead
from egraph_simp.ir.passes.simplify import SimplifyOptions, simplify_all, simplify_divisions
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import Block, Opaque
from egraph_simp.ir.structure import regions, statements
from egraph_simp.lowering.machine.environment import Unfit
from egraph_simp.lowering.text.dialects import BARE_CUDA, PLAIN_CUDA
from egraph_simp.terms.c_types import INT

# Rewritten code may use these names.
_INTRODUCED = ("min", "max")
_LOOPS: tuple[Splitting | None, ...] = (None, "nested", "counted")
# Estimates are rough, so a rewriting is compiled even if it seems to lose this much at one trip.
_DOUBT = 1.25


@dataclass(frozen=True)
class Candidate:
    style: Style
    body: str  # This is the text between the braces.
    multipliers: HostMultipliers | None
    hints: tuple[Note, ...]
    estimate: Estimate
    least_trips: float  # Each innermost loop runs at least this often.


@dataclass
class Rewriter:
    """Makes candidates on demand. A kernel that `is_served` gets multipliers from a later pass."""

    kernel: KernelDefinition
    read: Read
    settings: SimplifyOptions
    on_host: bool = False
    is_served: bool = False
    _bodies: dict[tuple[Splitting | None, bool], Block | None] = field(default_factory=dict)
    _candidates: dict[Style, Candidate | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.file, self._names = self.kernel.file, dict(self.read.program.names)

    def candidate(self, style: Style) -> Candidate | None:
        if style not in self._candidates:
            try:
                self._candidates[style] = self._candidate(style) if self.settings.fuel else None
            except Unfit:
                self._candidates[style] = None
        return self._candidates[style]

    @cached_property
    def estimate(self) -> Estimate:
        """This is for the kernel as it is."""
        return estimates.of_source(self.read.program, self._live)

    def promising(self) -> list[Candidate]:
        """Returns the candidates that are worth compiling."""
        atoms = estimates.readings_of(self._live)
        narrows = not self.is_served and any(
            read.variable.type and read.variable.type.bits > 32 and INT.holds((a.low, a.high))
            for a, read in atoms.items()
        )
        if not (self.estimate.once or narrows):
            return []
        found = [
            new
            for new in self._first_candidates()
            if new.estimate.once <= _DOUBT * self.estimate.once
            if new.estimate.usual < self.estimate.usual or narrows
        ]
        bold = (replace(new.style, regrouped=True, signed=True, constants=True) for new in found)
        return [*found, *filter(None, map(self.candidate, bold))]

    def likeliest(self) -> Candidate | None:
        """Returns the candidate to take where none can be compiled."""
        old = self.estimate
        found = self._first_candidates() if old.once else []
        found = [c for c in found if c.estimate.once <= old.once and c.estimate.usual < old.usual]
        return min(found, key=lambda candidate: candidate.estimate.usual, default=None)

    def _first_candidates(self) -> list[Candidate]:
        """Multipliers are tried only where a division by a variable is left in a loop."""
        found = [new for loops in _LOOPS if (new := self.candidate(Style(loops)))]
        slow = [
            new.style
            for new in found
            if new.estimate.usual > new.estimate.once or new.least_trips > 1
        ]
        others = (self.candidate(style.with_switched("multipliers")) for style in slow)
        return list({new.body: new for new in [*found, *filter(None, others)][::-1]}.values())[::-1]

    @cached_property
    def _live(self) -> Block:
        return remove_dead(self.read.program.body)

    def hints(self, chosen: Candidate | None) -> tuple[Note, ...]:
        if self.is_served or not (self.settings.fuel and self.estimate.once):
            return ()
        if (candidate := chosen or self.candidate(Style())) is None:
            line = self.file.line(self.kernel.entity.extent.start)
            return (Note(line, "left alone: its integer code is too deep or too wide to rewrite"),)
        return candidate.hints

    def _candidate(self, style: Style) -> Candidate | None:
        if self.is_served and (style.multipliers or style.loops != "nested"):
            return None
        body = self._body(style.loops, style.regrouped)
        if body is None:
            return None
        program = replace(self.read.program, names=self._names)
        lowered = lower(program, self.read.ranges, body, style, self.on_host)
        printer = BodyPrinter(lowered, self._layout(lowered, style))
        gone = [
            n for n in self.read.kept_functions if n.rpartition(":")[2] not in _spelt(lowered.body)
        ]
        uses = [f"(void){name};  // Its calls are written out below." for name in gone]
        text = printer.body([*self.read.premises, *uses])
        original = self.file.text[self.kernel.body.start + 1 : self.kernel.body.end - 1]
        # A directive stood in code that cannot be reached.
        if _directives(text) != _directives(original):
            return None
        multipliers = host_multipliers(self.kernel.name, lowered, printer.leaves)
        estimate = estimates.of_lowered(lowered)
        return Candidate(
            style, text, multipliers, hints(lowered), estimate, _least_trips(self._live)
        )

    def _body(self, loops: Splitting | None, regrouped: bool) -> Block | None:
        if (loops, regrouped) not in self._bodies:
            self._bodies[loops, regrouped] = self._simplified(loops, regrouped)
        return self._bodies[loops, regrouped]

    def _simplified(self, loops: Splitting | None, regrouped: bool) -> Block | None:
        scope, options, names = Scope(outermost=self.read.ranges), self.settings, self._names
        if regrouped:
            body = self._body(loops, False)
            return body and simplify_all(body, scope, options, names)
        if loops is None:
            return simplify_divisions(self._live, scope, options, names)
        plain = self._body(None, False)
        assert plain is not None
        return use_counters(plain, scope, loops, CSyntax(self._claims(plain)), options, names)

    def _claims(self, body: Block) -> _Claims:
        """The name of a variable that has dissolved is free again."""
        own = {token.text for token in self.file.between(*self.kernel.entity.extent[1:])}
        own = own - set(self.read.program.names.values()) | _spelt(body)
        own |= {parameter.name for parameter in self.read.program.parameters}
        return _Claims(own | set(_INTRODUCED), self.kernel.configuration.sources.reserved)

    def _layout(self, lowered: Lowered, style: Style) -> Layout:
        file, body = self.file, self.kernel.body
        margin = _indentation(file.text, body.end - 1) or ""
        first = body.parts[0].start if body.parts else body.end - 1
        step = (_indentation(file.text, first) or "").removeprefix(margin) or "    "
        dialect = PLAIN_CUDA if self.read.has_min_max else BARE_CUDA
        return Layout(margin, step, self._claims(lowered.body), style.unrolled, dialect)


class _Claims:
    def __init__(self, taken: set[str], reserved: Container[str]) -> None:
        self._taken, self._reserved = taken, reserved
        self._numbers: dict[str, Iterator[int]] = {}

    def __call__(self, wanted: str) -> str:
        wanted = re.sub(r"\[(\d+)\]", r"\1", wanted)  # It may come from an element of an array.
        numbers, name = self._numbers.setdefault(wanted, itertools.count(1)), wanted
        while name in self._taken or name in self._reserved:
            name = f"{wanted}{'_' * wanted[-1].isdigit()}{next(numbers)}"
        self._taken.add(name)
        return name


def _least_trips(body: Block) -> float:
    loops = [regions(s)[1].body for s in statements(body) if isinstance(s.origin, Repeat)]
    innermost = [b for b in loops if not any(isinstance(s.origin, Repeat) for s in statements(b))]
    readings = (estimates.readings_of(own).values() for own in innermost)
    return min((max((read.least_runs for read in own), default=1) for own in readings), default=1)


def _spelt(body: Block) -> set[str]:
    """Returns every name in the text that remains."""
    texts: list[str] = []
    for statement in statements(body):
        match statement.origin:
            case Reading(variable=variable):
                texts.append(variable.name)
            case Assignment(specifiers=specifiers) as origin:
                texts += [specifiers or "", origin.target.name]
            case Repeat(pragmas=pragmas):
                texts += pragmas
        if isinstance(statement, Opaque):
            texts += [part for part in statement.parts if isinstance(part, str)]
            texts += [hole.base or "" for hole in getattr(statement.origin, "holes", ())]
    return set(re.findall(r"(?<![.\w])\w+", " ".join(texts)))


def _indentation(text: str, offset: int) -> str | None:
    before = text[text.rfind("\n", 0, offset) + 1 : offset]
    return None if before.strip() else before


def _directives(text: str) -> list[list[str]]:
    lines = [token for token in tokenize(text) if token.kind == "directive"]
    return [token.text.split() for token in lines if directive(token)[0] != "pragma"]
