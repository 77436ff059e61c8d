"""What is known at one point of a kernel while it is read."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from egraph_simp.frontend.program import Hole, Note, Reading, Variable, Wrap, atom, reading
from egraph_simp.frontend.semantics.symbols import FunctionSymbol, SymbolTable, TypedValue
from egraph_simp.frontend.syntax.expressions import Node
from egraph_simp.frontend.syntax.tree import File
from egraph_simp.ir.statements import Assume, Let, Statement
from egraph_simp.normal import interval
from egraph_simp.normal.analysis import Analysis
from egraph_simp.normal.interval import Interval
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import Integer, Range
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import TRUE, Expr, variables_of


@dataclass(frozen=True)
class Write:
    """A place in a loop that may change a variable; by adding `step`, if that is given."""

    step: Node | None = None
    is_subtracted: bool = False
    is_certain: bool = False  # every trip that is not cut short by a jump gets here
    is_in_update: bool = False


@dataclass
class Findings:
    """What code further on says about code before it. Reading repeats until this stops growing.

    Variables, loops and writes go by their positions in the file.
    """

    escaped: set[int] = field(default_factory=set)  # something may hold a reference to these
    reassigned: set[int] = field(default_factory=set)
    writes: dict[tuple[int, int], dict[int, Write]] = field(default_factory=dict)  # loop, variable
    jumps: set[tuple[int, str]] = field(default_factory=set)  # loop, keyword
    ranges: dict[str, Range] = field(default_factory=dict)  # of parameters, from the first lines
    memory: Ranges = field(default_factory=lambda: Ranges(defined=True))

    def size(self) -> int:
        own = len(self.escaped) + len(self.reassigned) + len(self.jumps) + len(self.ranges)
        return own + sum(map(len, self.writes.values()))


@dataclass
class OpenLoop:
    position: int
    first_inner: int  # variables declared from here on are the body's own
    nesting: int  # of the body's own statements
    scope: SymbolTable  # that of its head
    is_in_update: bool = False


class State:
    def __init__(self, file: File, scope: SymbolTable, findings: Findings | None = None) -> None:
        self.file, self.scope, self.findings = file, scope, findings or Findings()
        self.values: dict[Variable, TypedValue | None] = {}  # None while there is none yet
        self.aliases: dict[Variable, tuple[Variable, Expr]] = {}  # a pointer is `base + offset`
        self.pointees: dict[Variable, Variable] = {}  # of the pointer parameters of a call
        self.tables: dict[Variable, tuple[TypedValue, ...]] = {}  # arrays that never change
        self.cells: dict[Variable, int] = {}  # dissolved arrays and their elements, with nesting
        self.lambdas: dict[Variable, FunctionSymbol] = {}
        self.changing: set[Variable] = set()  # by the expression being read, in an unknown order
        self.ranges = self.findings.memory
        self.facts: tuple[Expr, ...] = ()
        self.guards: tuple[Expr, ...] = ()  # if there are any, the code may not be evaluated
        self.block: list[Statement] = []
        self.loops: list[OpenLoop] = []
        self.is_on_entry = True
        self.integers: set[int] = set()  # the positions of the variables that have integer types
        self.uniform: set[Expr] = set()  # the atoms that all threads agree on
        self.nesting = 0
        self.runs = 1.0
        self.position = 0
        self.limits: dict[Expr, tuple[int, int]] = {}
        self.is_int_arithmetic: dict[Expr, bool] = {}
        self.names: dict[Expr, str] = {}
        self.notes: list[Note] = []
        self._defined: dict[Expr, int] = {}
        self._wraps: dict[tuple[Expr, Integer], Expr] = {}
        self._serials = itertools.count()

    @property
    def line(self) -> int:
        return self.file.line(self.position)

    def note(self, message: str) -> None:
        self.notes.append(Note(self.line, message))

    def serial(self) -> int:
        return next(self._serials)

    def is_older(self, term: Expr, serial: int) -> bool:
        """Whether all its atoms were defined before `serial` was handed out."""
        return all(self._defined[leaf] < serial for leaf in variables_of([term]))

    def bounds(self, term: Expr) -> Interval:
        return interval.from_optional(*self.ranges.assuming(*self.facts).bounds(term))

    def limit(self, term: Expr, low: int, high: int) -> None:
        """Records that C leaves the program undefined unless `term` is in this range here."""
        if term.op is not ops.CONST:
            known = self.limits.get(term, (low, high))
            self.limits[term] = min(low, known[0]), max(high, known[1])

    def learn(self, fact: Expr) -> None:
        self.facts += () if fact is TRUE else (fact,)

    def promise(self, fact: Expr) -> None:
        """The author's own assumption. Among those that hold on entry, a false one is an error."""
        if self.is_on_entry:
            Analysis(self.ranges.assuming(*self.facts, fact).facts_about([fact]))
        for part in conjuncts(fact):
            self.assume(part)

    def assume(self, fact: Expr) -> None:
        if self.ranges.shapes.is_hard(fact) or not self.ranges.proves(fact):
            self.block.append(Assume(fact))
            self.learn(fact)

    def reread(
        self,
        target: Variable,
        bounds: Range = (None, None),
        is_first: bool = False,
        definition: Expr | None = None,
    ) -> Expr:
        """From here on, takes the variable's value from the variable itself."""
        assert target.type is not None
        value = atom(target.name, serial := self.serial(), target.type, bounds)
        self._defined[value] = serial
        self.block.append(reading(value, Reading(target, self.runs, is_first, definition)))
        if is_first and (target.is_parameter or "Dim." in target.name):
            self.uniform.add(value)
        self.values[target] = TypedValue(value, target.type, target.is_static)
        return value

    def known_wrap(self, term: Expr, kind: Integer) -> Expr | None:
        return self._wraps.get((term, kind))

    def wrap(self, term: Expr, kind: Integer) -> Expr | None:
        """An atom for `term` wrapped around to a type; None if that would divide out of turn."""
        if self.guards and term.risky:
            return None
        value = self._wraps[term, kind] = atom("wrapped", serial := self.serial(), kind)
        self._defined[value] = serial
        origin = Wrap((Hole(term, kind, self.line),))
        self.block.append(Let(value, term, opaque=True, origin=origin))
        return value

    def record_write(self, target: Variable, write: Write | None = None) -> None:
        self.findings.reassigned.add(target.position)
        for loop in self.loops:
            if target.position < loop.first_inner:
                sites = self.findings.writes.setdefault((loop.position, target.position), {})
                is_innermost = loop is self.loops[-1]
                sites[self.position] = write if write and is_innermost else Write()

    def escape(self, target: Variable) -> None:
        if not target.is_const:
            self.findings.escaped.add(target.position)
            self.findings.reassigned.add(target.position)

    @contextmanager
    def guarded(self, fact: Expr) -> Iterator[None]:
        """Within an expression, for an operand that is evaluated at most where `fact` holds."""
        saved = self.facts, self.guards
        self.guards += (fact,)
        self.learn(fact)
        try:
            yield
        finally:
            self.facts, self.guards = saved

    @contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        """Collects a block, whose names and facts end with it."""
        saved = self.scope, self.facts, self.block, self._wraps, self.runs
        self.scope, self.block, self._wraps = SymbolTable(self.scope), [], dict(self._wraps)
        self.nesting += 1
        yield self.block
        self.nesting -= 1
        for symbol in self.scope.symbols.values():
            if isinstance(symbol, Variable):
                for variable in (symbol, *symbol.fields.values()):
                    self.values.pop(variable, None)
        self.scope, self.facts, self.block, self._wraps, self.runs = saved
