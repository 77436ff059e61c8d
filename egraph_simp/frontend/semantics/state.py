"""Holds what is known at one point of a kernel while it is read."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from egraph_simp.frontend.binding import exposed_operands
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tree import Entity, Extent, Syntax
from egraph_simp.frontend.program import Hole, Note, Reading, Spot, Variable, Wrap, atom, reading
from egraph_simp.ir.statements import Assume, Let, Statement
from egraph_simp.normal import interval
from egraph_simp.normal.analysis import Analysis
from egraph_simp.normal.interval import Interval
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import Integer, Range
from egraph_simp.terms.definedness import conjuncts, divisions
from egraph_simp.terms.expr import TRUE, Expr, variables_of

_MAX_HOLDERS = 64  # A spot knows the variables that it names, and this many of the latest others.


@dataclass(frozen=True)
class TypedValue:
    """An integer expression without effects."""

    term: Expr
    type: Integer
    is_static: bool = False  # The compiler takes it as a constant expression.
    may_wrap: bool = False  # The term equals the value only modulo the size of the type.


Value: TypeAlias = "TypedValue | Mapping[str, Value] | None"
"""An integer, or the members of a struct or a short array. None stands for an unknown value."""


@dataclass(frozen=True)
class Write:
    """A place in a loop that may change a variable. It adds `step`, if that is given."""

    step: Syntax | None = None
    is_subtracted: bool = False
    is_certain: bool = False  # Every trip that is not cut short by a jump gets here.
    is_in_update: bool = False


@dataclass
class Findings:
    """What code further on says about code before it. Reading repeats until this stops growing.

    Variables, loops and writes go by their positions in the file.
    """

    escaped: set[int] = field(default_factory=set)  # Something may hold a reference to these.
    reassigned: set[int] = field(default_factory=set)
    # The writes are kept by loop and variable, and the jumps by loop and keyword.
    writes: dict[tuple[int, int], dict[int, Write]] = field(default_factory=dict)
    jumps: set[tuple[int, str]] = field(default_factory=set)
    ranges: dict[str, Range] = field(default_factory=dict)  # The first lines assume these.
    memory: Ranges = field(default_factory=lambda: Ranges(defined=True))

    def size(self) -> int:
        own = len(self.escaped) + len(self.reassigned) + len(self.jumps) + len(self.ranges)
        return own + sum(map(len, self.writes.values()))


@dataclass
class OpenLoop:
    position: int
    first_inner: int  # Variables that are declared from here on are the body's own.
    nesting: int  # The body's own statements are nested this deep.
    is_in_update: bool = False


class State:
    def __init__(self, kernel: KernelDefinition, findings: Findings, in_place: bool) -> None:
        self.in_place = in_place  # The reading is for edits of single expressions.
        self.file, self.configuration, self.findings = kernel.file, kernel.configuration, findings
        self.variables: dict[Entity, Variable] = {}  # A reference has the variable that it binds.
        self.built_ins: dict[str, Variable] = {}
        self.this: Variable | None = None
        # clang resolves the names. This only says which variable a name in new text would mean.
        self.visible: ChainMap[str, Variable | None] = ChainMap()
        self.resolved = _resolved(kernel.body)
        self.bound_in_instances = _bound_in_instances(kernel)
        # Some instance of the template may bind these to a reference, though clang shows none.
        self.exposed = {own.extent for own in exposed_operands(kernel.entity, self.configuration)}
        self.values: dict[Variable, TypedValue | None] = {}  # It is None while there is none yet.
        self.aliases: dict[Variable, tuple[Variable, Expr]] = {}  # A pointer is `base + offset`.
        self.pointees: dict[Variable, Variable] = {}  # These serve the parameters of a call.
        # These are the structs and arrays that are never stored, and their members, with nesting.
        self.cells: dict[Variable, int] = {}
        self.lambdas: dict[Variable, Syntax] = {}
        self.constants: dict[Entity, Syntax] = {}  # The terms rest on the values of these.
        self.inlined: dict[Entity, None] = {}
        self.static: set[Expr] = set()  # These atoms are parameters of the template.
        # The expression that is being read changes these, in an unknown order.
        self.changing: set[Variable] = set()
        self.ranges = self.findings.memory
        self.facts: tuple[Expr, ...] = ()
        self.guards: tuple[Expr, ...] = ()  # If there are any, the code may not be evaluated.
        self.block: list[Statement] = []
        self.loops: list[OpenLoop] = []
        self.is_on_entry = True
        self.integers: set[int] = set()  # These are the positions of the integer variables.
        self.uniform: set[Expr] = set()  # All threads agree on these atoms.
        self.nesting = 0
        self.runs = self.least_runs = 1.0
        self.position = 0
        self.limits: dict[Expr, tuple[int, int]] = {}
        self.signed_bits: dict[Expr, float] = {}
        self.divisions: dict[tuple[Expr, ...], Integer] = {}
        self.names: dict[Expr, str] = {}
        self.spots: list[Spot] = []
        self.declaring: set[str] = set()  # In an initialiser, these names have their new meaning.
        self.notes: list[Note] = []
        self._defined: dict[Expr, int] = {}
        self._wraps: dict[tuple[Expr, Integer], Expr] = {}
        self._serials = itertools.count()

    @property
    def line(self) -> int:
        return self.file.line(self.position)

    def note(self, message: str) -> None:
        self.notes.append(Note(self.line, message))

    def may_mean(self, name: str) -> Variable | None:
        """Kept code may only seem to hide a variable, as a local struct's member does."""
        return next(filter(None, (scope.get(name) for scope in self.visible.maps)), None)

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
        origin = Reading(target, self.runs, is_first, definition, self.least_runs)
        self.block.append(reading(value, origin))
        if is_first and (target.is_parameter or "Dim." in target.name):
            self.uniform.add(value)
        self.static |= {value} if target.is_static else set()
        self.values[target] = TypedValue(value, target.type, target.is_static)
        return value

    def spot(self, node: Syntax, hole: Hole, is_expression: bool = True) -> None:
        """Notes an expression that divides or uses a quotient, which might be spelt better."""
        if not (self.in_place and divisions([hole.term])):
            return
        words = {token.text for token in self.file.within(node)}
        visible = ChainMap(*self.visible.maps, dict[str, Variable | None](self.built_ins))
        latest = itertools.chain.from_iterable(reversed(list(own)) for own in self.visible.maps)
        recent = [
            *self.built_ins,
            *list(itertools.islice(latest, _MAX_HOLDERS))[::-1],
            *sorted(words),
        ]
        owners = {
            leaf: owner
            for name in recent
            if (owner := visible.get(name)) and name not in self.declaring
            for leaf in owner.leaves()
            if leaf not in self.changing
        }
        known = ((leaf, self.values.get(leaf)) for leaf in owners)
        holders = {leaf: value.term for leaf, value in known if value and not value.may_wrap}
        named = frozenset(leaf for leaf in holders if owners[leaf].name in words)
        self.spots.append(
            Spot(node.start, node.end, hole, is_expression, self.facts, holders, owners, named)
        )

    def known_wrap(self, term: Expr, kind: Integer) -> Expr | None:
        return self._wraps.get((term, kind))

    def wrap(self, term: Expr, kind: Integer) -> Expr | None:
        """Returns an atom for `term` wrapped to a type, unless that would divide out of turn."""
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
        """Serves an operand that is evaluated at most where `fact` holds."""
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
        saved = self.visible, self.facts, self.block, self._wraps, self.runs
        self.visible, self.block, self._wraps = self.visible.new_child(), [], dict(self._wraps)
        self.nesting += 1
        yield self.block
        self.nesting -= 1
        for variable in filter(None, self.visible.maps[0].values()):
            for leaf in variable.leaves():
                self.values.pop(leaf, None)
        self.visible, self.facts, self.block, self._wraps, self.runs = saved


def _bound_in_instances(kernel: KernelDefinition) -> set[Extent]:
    """Returns the uses of integers that an instance of the template neither reads nor converts."""
    found = set[Extent]()
    instances = kernel.configuration.sources.unit.roots[kernel.entity]
    for body in filter(None, (own.entity.body for own in instances if own.entity)):
        nodes = list(body.walk())
        read = {node.bare for node in nodes if node.is_implicit}
        named = (n for n in nodes if n.kind == "DeclRefExpr" and n.entity and n not in read)
        found.update(
            node.extent
            for node in named
            if node.type.integer and not node.type.is_const and node.value is None
        )
    return found


def _resolved(body: Syntax) -> set[int]:
    """Returns where each name ends that clang has accounted for."""
    named = [node for node in body.walk() if node.entity and node.kind != "CallExpr"]
    ends = {node.end for node in named if node.kind.endswith(("Ref", "RefExpr"))}
    declared = [node.entity for node in named if node.kind.endswith("Decl") and node.entity]
    return ends | {entity.position + len(entity.name) for entity in declared}
