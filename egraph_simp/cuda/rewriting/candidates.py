"""Several rewritings of one kernel, as text."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from egraph_simp.cuda.program import Assignment, Note, Program, Reading, Repeat
from egraph_simp.cuda.rewriting.counters import with_counters
from egraph_simp.cuda.rewriting.hints import missing_ranges
from egraph_simp.cuda.rewriting.host import HostMultipliers, host_multipliers
from egraph_simp.cuda.rewriting.liveness import pruned
from egraph_simp.cuda.rewriting.lowering import Lowered, Style, lower
from egraph_simp.cuda.rewriting.printer import Layout, Printer
from egraph_simp.cuda.rewriting.selection import Unfit
from egraph_simp.cuda.semantics.kernels import Kernel
from egraph_simp.cuda.syntax.macros import directive
from egraph_simp.cuda.syntax.tokens import tokenize
from egraph_simp.cuda.syntax.tree import File
from egraph_simp.kernel.ir import Block, Opaque
from egraph_simp.kernel.structure import statements

_INTRODUCED = ("min", "max")  # functions that our own code calls


@dataclass(frozen=True)
class Candidate:
    style: Style
    body: str  # between the braces
    lowered: Lowered
    multipliers: HostMultipliers | None
    notes: tuple[Note, ...]


@dataclass
class Rewriter:
    """Makes candidates on demand. The first style is the one to take on trust."""

    file: File
    kernel: Kernel
    program: Program
    simplify: Callable[[Block], Block]
    on_host: bool = False
    _bodies: dict[str | None, Block | None] = field(default_factory=dict)

    def candidate(self, style: Style) -> Candidate | None:
        body = self._body(style.loops)
        if body is None:
            return None
        try:
            lowered = lower(self.program, body, style, self.on_host)
            printer = Printer(lowered, self._layout(lowered, style))
            text = printer.body()
        except Unfit:
            return None
        original = self.file.text[self.kernel.body.start_byte + 1 : self.kernel.body.end_byte - 1]
        if _directives(text) != _directives(original):  # one stood in code that cannot be reached
            return None
        multipliers = host_multipliers(self.kernel.name, lowered, printer.leaves)
        return Candidate(style, text, lowered, multipliers, missing_ranges(lowered))

    def _body(self, loops: str | None) -> Block | None:
        if loops not in self._bodies:
            if loops is None:
                self._bodies[None] = self.simplify(pruned(self.program.body))
            else:
                plain, claim = self._body(None), _Claims(set(self.file.names))
                assert plain is not None
                self._bodies[loops] = with_counters(plain, loops, self.simplify, claim)
        return self._bodies[loops]

    def _layout(self, lowered: Lowered, style: Style) -> Layout:
        file, body = self.file, self.kernel.body
        margin = _indentation(file.text, body.end_byte - 1) or ""
        first = body.named_children[0].start_byte if body.named_children else body.end_byte - 1
        step = (_indentation(file.text, first) or "").removeprefix(margin) or "    "
        # The name of a variable that has dissolved is free again.
        taken = set(file.names) - set(self.program.names.values()) | _spelt(lowered.body)
        taken |= {parameter.name for parameter in self.program.parameters} | file.macros
        return Layout(margin, step, _Claims(taken | set(_INTRODUCED)), style.unrolled)


class _Claims:
    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._numbers: dict[str, Iterator[int]] = {}

    def __call__(self, wanted: str) -> str:
        numbers, name = self._numbers.setdefault(wanted, itertools.count(1)), wanted
        while name in self._taken:
            name = f"{wanted}{'_' * wanted[-1].isdigit()}{next(numbers)}"
        self._taken.add(name)
        return name


def _spelt(body: Block) -> set[str]:
    """Every name in the text that remains."""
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
    return set(re.findall(r"\w+", " ".join(texts)))


def _indentation(text: str, offset: int) -> str | None:
    before = text[text.rfind("\n", 0, offset) + 1 : offset]
    return None if before.strip() else before


def _directives(text: str) -> list[list[str]]:
    lines = [token for token in tokenize(text) if token.kind == "directive"]
    return [token.text.split() for token in lines if directive(token)[0] != "pragma"]
