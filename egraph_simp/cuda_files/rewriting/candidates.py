"""Writes several rewritings of one kernel as text."""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace

from egraph_simp.cuda_files.rewriting.hints import costly, hints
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
from egraph_simp.ir.structure import statements, values
from egraph_simp.lowering.machine.environment import Unfit
from egraph_simp.lowering.text.dialects import BARE_CUDA, PLAIN_CUDA
from egraph_simp.terms.definedness import divisions

# Rewritten code may use these names.
_INTRODUCED = ("min", "max")


@dataclass(frozen=True)
class Candidate:
    style: Style
    body: str  # This is the text between the braces.
    multipliers: HostMultipliers | None
    hints: tuple[Note, ...]
    is_promising: bool  # It makes divisions cheaper, which the compiler is unlikely to do.


@dataclass
class Rewriter:
    """Makes candidates on demand."""

    kernel: KernelDefinition
    read: Read
    settings: SimplifyOptions
    on_host: bool = False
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

    def likeliest(self) -> Candidate | None:
        """Returns the candidate to take where none can be compiled."""
        best = self.candidate(Style(loops="nested")) or self.candidate(Style())
        return best if best and best.is_promising else None

    def hints(self, chosen: Candidate | None) -> tuple[Note, ...]:
        if not self.settings.fuel:
            return ()
        if (candidate := chosen or self.candidate(Style())) is None:
            line = self.file.line(self.kernel.entity.extent.start)
            return (Note(line, "left alone: its integer code is too deep or too wide to rewrite"),)
        return candidate.hints

    def _candidate(self, style: Style) -> Candidate | None:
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
        source = statements(self.read.program.body)
        divides = bool(divisions(value for statement in source for value in values(statement)))
        has_multipliers = any(division.group == "invariant" for _, division in lowered.divisions)
        is_promising = divides and (has_multipliers or not costly(lowered))
        return Candidate(style, text, multipliers, hints(lowered), is_promising)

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
            return simplify_divisions(remove_dead(self.read.program.body), scope, options, names)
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
