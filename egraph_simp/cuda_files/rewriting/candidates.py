"""Writes several rewritings of one kernel as text."""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from egraph_simp.cuda_files.rewriting import estimates
from egraph_simp.cuda_files.rewriting.estimates import Estimate
from egraph_simp.cuda_files.rewriting.guards import RuntimeCheck
from egraph_simp.cuda_files.rewriting.hints import hints
from egraph_simp.cuda_files.rewriting.host import HostMultipliers, host_multipliers
from egraph_simp.cuda_files.rewriting.loops import CSyntax
from egraph_simp.cuda_files.rewriting.lowering import Lowered, Style, lower
from egraph_simp.cuda_files.rewriting.printer import BodyPrinter, Layout
from egraph_simp.cuda_files.rewriting.splicing import WrittenBody
from egraph_simp.cuda_files.rewriting.spots import spot_edits
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tokens import directive, tokenize
from egraph_simp.frontend.program import Assignment, Note, Reading, Repeat
from egraph_simp.frontend.semantics.kernels import Read
from egraph_simp.ir.passes.counters import Splitting, use_counters
from egraph_simp.ir.passes.dead import remove_dead
from egraph_simp.ir.passes.simplify import SimplifyOptions, simplify_all, simplify_divisions
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import Block, Opaque
from egraph_simp.ir.structure import ONE, regions, statements
from egraph_simp.lowering.machine.environment import Unfit
from egraph_simp.lowering.text.dialects import BARE_CUDA, PLAIN_CUDA
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import INT
from egraph_simp.terms.expr import Expr

# Rewritten code may use these names.
_INTRODUCED = ("min", "max")
_MANY_BITS = 4
_TRAP = " __trap(); "


@dataclass(frozen=True)
class Candidate:
    style: Style
    body: str  # This is the text between the braces.
    estimate: Estimate
    least_trips: float  # Each innermost loop runs at least this often.
    multipliers: HostMultipliers | None = None
    hints: tuple[Note, ...] = ()
    new_lines: int = 0
    is_in_place: bool = False  # Only single expressions are replaced, and the style says nothing.
    # Under facts, the new code is a `copy` that runs where the `guard` holds. The `probe` is a body
    # that traps on the other side, so that its counts are those of the copy.
    facts: tuple[Expr, ...] = ()
    guard: str = ""
    copy: str = ""
    probe: str | None = None
    narrowed: frozenset[str] = frozenset()  # The copy converts these parameters to `int`.
    is_guessed: bool = False  # Nobody has said that the facts hold.


@dataclass(eq=False)
class Rewriter:
    """Makes candidates on demand. A kernel that `is_served` gets multipliers from a later pass."""

    kernel: KernelDefinition
    written: WrittenBody
    read: Read
    settings: SimplifyOptions
    on_host: bool = False
    is_served: bool = False
    check: RuntimeCheck | None = None  # It ensures the facts of `read`.

    def __post_init__(self) -> None:
        self.file, self._names = self.kernel.file, dict(self.read.program.names)
        self._bodies: dict[tuple[Splitting | None, bool], Block | None] = {}
        self._lowered: dict[Style, Lowered | None] = {}
        self._candidates: dict[Style, Candidate | None] = {}

    def under(self, read: Read, check: RuntimeCheck) -> Rewriter:
        return replace(self, read=read, check=check)

    def candidate(self, style: Style) -> Candidate | None:
        """Returns a whole new body."""
        if style not in self._candidates:
            self._candidates[style] = None
            with suppress(Unfit):
                self._candidates[style] = self._candidate(style)
        return self._candidates[style]

    def in_place(self, read: Read) -> Candidate | None:
        """Returns the candidate that replaces only the expressions that gain."""
        edits = spot_edits(self.kernel, read, self.settings, self.is_served)
        if not edits:
            return None
        estimate = self.estimate.plus(-edits.saving.once, -edits.saving.usual)
        body = self.written.edited(read.premises, edits.edits)
        return Candidate(Style(), body, estimate, _least_trips(self._live), is_in_place=True)

    @cached_property
    def estimate(self) -> Estimate:
        """This is for the kernel as it is."""
        return estimates.of_source(self.read.program, self._live)

    @cached_property
    def narrows(self) -> bool:
        """Whether a variable of 64 bits is known to need only 32."""
        return any(
            read.variable.type and read.variable.type.bits > 32 and INT.holds((a.low, a.high))
            for a, read in estimates.readings_of(self._live).items()
        )

    @cached_property
    def joins_bits(self) -> bool:
        """Whether many bit operations go, which the estimates of divisions do not show."""
        before = estimates.bit_operations(self._live)
        body = self._body(None, False) if self.settings.fuel and before >= _MANY_BITS else None
        return body is not None and estimates.bit_operations(body) <= before - _MANY_BITS

    def divides_by_variable(self, style: Style) -> bool:
        """Whether the new body leaves such a division to the compiler."""
        found = lowered.divisions if (lowered := self.lowered(style)) else []
        return any(not own.group and own.term.args[1].op is not ops.CONST for _, own in found)

    @cached_property
    def _live(self) -> Block:
        return remove_dead(self.read.program.body)

    def hints(self, chosen: Candidate | None) -> tuple[Note, ...]:
        if self.is_served or not (self.settings.fuel and self.estimate.once):
            return ()
        if (candidate := chosen or self.candidate(Style())) is None:
            line = self.file.line(self.kernel.entity.extent.start)
            return (Note(line, "its integer code is too deep or too wide to be written anew"),)
        return candidate.hints

    def lowered(self, style: Style) -> Lowered | None:
        if not self.settings.fuel:
            return None
        if style not in self._lowered:
            self._lowered[style] = None
            with suppress(Unfit):
                if (body := self._body(style.loops, style.regrouped)) is not None:
                    program = replace(self.read.program, names=self._names)
                    self._lowered[style] = lower(
                        program, self.read.ranges, body, style, self.on_host
                    )
        return self._lowered[style]

    def _suits_later_pass(self, style: Style) -> bool:
        """That pass cannot narrow variables, or do without divisions as nested loops do."""
        loops = (s.origin for s in statements(self._live) if isinstance(s.origin, Repeat))
        counts = any(own.step is ONE for loop in loops for own in loop.counters)
        adds = counts if style.loops == "nested" else self.narrows and not style.loops
        return adds and not style.multipliers

    def _candidate(self, style: Style) -> Candidate | None:
        if self.is_served and not self._suits_later_pass(style):
            return None
        if (lowered := self.lowered(style)) is None:
            return None
        read, written, body = self.read, self.written, self.kernel.body
        printer = BodyPrinter(lowered, self._layout(lowered, style))
        called = _spelt(lowered.body)
        gone = [n for n in read.kept_functions if n.rpartition(":")[2] not in called]
        uses = [f"(void){name};  // Its calls are written out below." for name in gone]
        text = written.portable(printer.body([*read.premises, *(() if self.check else uses)]))
        # A directive stood in code that cannot be reached.
        if _directives(text) != _directives(self.file.text[body.start + 1 : body.end - 1]):
            return None
        multipliers = host_multipliers(self.kernel.name, lowered, printer.leaves, bool(self.check))
        estimate, trips = estimates.of_lowered(lowered), _least_trips(self._live)
        lines = sum(
            bool(self.check) or line not in written.lines
            for line in map(str.strip, text.split("\n"))
            if line
        )
        new = Candidate(
            style, written.replaced(text), estimate, trips, multipliers, hints(lowered), lines
        )
        if self.check is None:
            return new
        assert read.copied_from is not None
        guard, tests = written.guard(self.check.tests), len(self.check.tests)
        return replace(
            new,
            body=written.guarded(read.copied_from, guard, text),
            estimate=estimate.plus(tests / 2, tests / 2),
            facts=read.facts,
            guard=guard,
            copy=text,
            narrowed=frozenset(
                read.entry[atom].name for atom in lowered.converted & read.entry.keys()
            ),
            probe=written.guarded(read.copied_from, guard, text, _TRAP),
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
        sources = self.kernel.configuration.sources
        return _Claims(sources.macros.reached(own) | set(_INTRODUCED), sources.reserved)

    def _layout(self, lowered: Lowered, style: Style) -> Layout:
        step = self.written.step
        shift, claims = step * bool(self.check), self._claims(lowered.body)
        dialect = PLAIN_CUDA if self.read.has_min_max else BARE_CUDA
        return Layout(
            self.written.margin + shift,
            step,
            claims,
            style.unrolled,
            dialect,
            self.written.statements,
            shift,
        )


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


def _directives(text: str) -> list[list[str]]:
    lines = [token for token in tokenize(text) if token.kind == "directive"]
    return [token.text.split() for token in lines if directive(token)[0] != "pragma"]
