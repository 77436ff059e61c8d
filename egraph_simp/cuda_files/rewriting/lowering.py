"""Selects instructions for every hole of a C kernel, and then shares and hoists them."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from egraph_simp.cuda_files.rewriting.glossary import Glossary
from egraph_simp.cuda_files.rewriting.naming import for_readers
from egraph_simp.frontend.program import (
    Assignment,
    Branch,
    Hole,
    Program,
    Reading,
    Repeat,
    Text,
    Variable,
)
from egraph_simp.ir.passes.counters import Splitting
from egraph_simp.ir.passes.dead import remove_dead
from egraph_simp.ir.passes.hoist import hoist
from egraph_simp.ir.passes.share import share
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import Assume, Block, Let, Statement
from egraph_simp.ir.structure import (
    defines,
    regions,
    statements,
    uses,
    values,
    with_bodies,
    with_facts,
    with_values,
)
from egraph_simp.ir.variables import Names
from egraph_simp.lowering.machine import targets
from egraph_simp.lowering.machine.builder import (
    COMPILE_TIME,
    ON_HOST,
    Division,
    MachineBuilder,
    Setup,
)
from egraph_simp.lowering.machine.environment import Environment, Unfit
from egraph_simp.lowering.machine.instructions import may_trap
from egraph_simp.lowering.machine.rules import modular_operators
from egraph_simp.lowering.machine.selection import Selected, Selector
from egraph_simp.normal import interval
from egraph_simp.normal.interval import EVERYTHING, Interval
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import c_types, ops, types
from egraph_simp.terms.c_types import BOOL, INT, UNSIGNED, Integer, Range
from egraph_simp.terms.expr import TRUE, Expr, fold, make, postorder, variable, variables_of
from egraph_simp.terms.laziness import Path, always_evaluated

_MAX_DEPTH = 180  # A kernel with a deeper term is left alone.
_MAX_HOISTED = 32
TARGET = replace(
    targets.CUDA,
    types=c_types.ARITHMETIC[:4],
    operators=targets.CUDA.operators - {"gcd"},
    leaves_constants=False,
    clamps_shifts=False,
)
# This stands for the index of `(p + base)[offset]`.
_OFFSET = ops.Op("offset", "offset", 2, ops.ADD.typing, ops.ADD.apply, family=ops.ADD.family)

_Known = ChainMap[tuple[Expr, int, Path], Expr]


@dataclass(frozen=True)
class Style:
    """Choices whose worth only the compiler's output can show."""

    loops: Splitting | None = None
    regrouped: bool = False  # Sums are reordered and factored at will.
    signed: bool = False  # The compiler is told that sums do not wrap.
    bases: bool = False  # An access is written as `(p + invariant)[varying]`.
    constants: bool = False  # A division by a constant is written as a multiplication.
    unrolled: bool = False
    multipliers: bool = False  # A divisor that changes rarely may get a multiplier.

    def with_switched(self, switch: str) -> Style:
        return Style(**{**vars(self), switch: not getattr(self, switch)})


@dataclass(frozen=True)
class Lowered:
    body: Block
    glossary: Glossary
    narrowed: Mapping[Variable, Integer]
    from_host: Mapping[Expr, tuple[Expr, Setup]]  # Each new parameter has its machine term here.
    divisions: list[tuple[int, Division]]  # Each comes with its line in the source.

    @property
    def converted(self) -> set[Expr]:
        """These atoms are used through a conversion to `int`."""
        used = variables_of([value for own in statements(self.body) for value in values(own)])
        return self.glossary.narrow.keys() & used

    @property
    def stops(self) -> list[Expr]:
        """The counters of its loops stay below these."""
        loops = (s.origin for s in statements(self.body) if isinstance(s.origin, Repeat))
        return [own.stop for loop in loops for own in loop.counters if own.stop is not None]


def lower(program: Program, ranges: Ranges, body: Block, style: Style, on_host: bool) -> Lowered:
    """`body` is that of the program, perhaps simplified. Raises `Unfit`.

    With `on_host`, the set-up of a multiplier may become a parameter.
    """
    lowering = _Lowering(program, ranges, body, style, on_host)
    selected = remove_dead(lowering.block(body, Scope(), ChainMap()))

    def can_speculate(node: Expr, scope: Scope) -> bool:
        return not may_trap(node)

    fresh = Names(selected)
    selected = hoist(selected, fresh=fresh, can_speculate=can_speculate, max_live=_MAX_HOISTED)
    selected = share(selected, fresh=fresh, can_speculate=can_speculate, semantic=False)
    selected = for_readers(selected, lowering.glossary, fresh)
    return Lowered(
        selected, lowering.glossary, lowering.narrowed, lowering.from_host, lowering.divisions
    )


def selected_for(
    hole: Hole, term: Expr, builder: MachineBuilder, environment: Environment, known: Selected
) -> Expr:
    """Returns a machine term that can stand in the hole, given a term with the hole's value."""
    selector = Selector(builder, environment, [term], known)
    if hole.type is BOOL or hole.keeps_type:
        return selector.modular(term, max(hole.type.bits, 32))
    low, high = hole.type.range
    for form in dict.fromkeys((term, hole.term)):
        low, high = interval.meet((low, high), selector.bounds(form))
    return selector.exact(term, (low, max(low, high)))


def _narrowed(body: Block) -> dict[Variable, Integer]:
    """Returns the 64-bit variables that only our code touches, and whose values fit 32 bits."""
    ranges: dict[Variable, list[Range]] = {}
    ours, theirs = set[Variable](), set[Variable]()
    for statement in statements(body):
        match statement.origin:
            case Reading(variable=read):
                ranges.setdefault(read, []).extend((a.low, a.high) for a in defines(statement))
            case Assignment(specifiers=str()) as declaration:
                ours.add(declaration.target)
            case Text(mentions=mentions) | Repeat(mentions=mentions):
                theirs.update(mentions)
    return {
        read: kind
        for read, found in ranges.items()
        if read in ours and read not in theirs and read.type and read.type.bits > 32
        for kind in (UNSIGNED, INT)  # The later one is preferred.
        if kind.holds(*found)
    }


class Promises:
    """What C promises of the values in one hole, because their overflow would be undefined."""

    def __init__(self, program: Program, ranges: Ranges, hole: Hole) -> None:
        self._program, self._ranges, self._term = program, ranges, hole.term
        # A pass made a hole that has no line, so the source promises nothing of it.
        self._limits = program.limits if hole.line else {}
        self._certain = always_evaluated([hole.term] if hole.line else [])
        self.are_used = False
        spans = [self._limits[node] for node in postorder([hole.term]) if node in self._limits]
        is_narrow = all(INT.holds(span) or UNSIGNED.holds(span) for span in spans)
        self.bits = 32 if is_narrow and hole.type.bits <= 32 else 64

    def limit_as_written(self, term: Expr) -> Interval:
        """Holds for a term that is evaluated just where the source evaluates it."""
        self.are_used = True
        found = self._limits.get(term) if term in self._ever_used else None
        return interval.from_optional(*found) if found else EVERYTHING

    def limit(self, term: Expr) -> Interval:
        """Holds wherever the hole is evaluated."""
        found = self._always_used.get(self._ranges.key(term))
        self.are_used |= found is not None
        return interval.from_optional(*found) if found else EVERYTHING

    def is_signed(self, bits: int, term: Expr) -> bool:
        """Whether the term and its operands fit a signed type of so many bits."""
        found = term in self._certain and self._program.signed_bits.get(term, math.inf) <= bits
        self.are_used |= found
        return found

    def has_signed_value(self, bits: int, term: Expr) -> bool:
        """Whether the term equals one that `is_signed`. Its operands may still be too large."""
        return self._signed_values.get(self._ranges.key(term), math.inf) <= bits

    @cached_property
    def _signed_values(self) -> dict[Hashable, float]:
        bits = self._program.signed_bits
        return {self._ranges.key(node): bits[node] for node in self._certain if node in bits}

    @cached_property
    def _always_used(self) -> dict[Hashable, Range]:
        """Returns the limits of the terms whose exact value the hole always needs."""
        nodes = _used_exactly(self._certain)
        return {self._ranges.key(n): self._limits[n] for n in nodes if n in self._limits}

    @cached_property
    def _ever_used(self) -> set[Expr]:
        return set(_used_exactly(postorder([self._term])))


def _used_exactly(operations: Iterable[Expr]) -> Iterator[Expr]:
    """Yields the terms that these operations limit. Other limits come from other code."""
    inexact = {*modular_operators(), ops.WHERE}
    for node in (node for node in operations if node.op not in inexact):
        yield from node.args[1:] if node.op is ops.SHL else node.args
        if node.op in (ops.TDIV, ops.TMOD):
            yield make(ops.TDIV, *node.args)


class _Lowering:
    def __init__(
        self, program: Program, ranges: Ranges, body: Block, style: Style, on_host: bool
    ) -> None:
        self._program, self._ranges, self._style, self._on_host = program, ranges, style, on_host
        target = TARGET.with_rules("constant") if style.constants else TARGET
        if not (style.multipliers or on_host):
            target = replace(target, rules=target.rules - {"invariant"})
        self._builder = MachineBuilder(replace(target, prefers_signed=style.signed))
        self.glossary = Glossary(self._builder, program.names)
        self.narrowed = _narrowed(body)
        self.from_host: dict[Expr, tuple[Expr, Setup]] = {}
        self.divisions: list[tuple[int, Division]] = []
        self._fresh = Names(body)
        self._assigned: dict[Variable, Expr] = {}
        self._runs = 1.0  # A thread gets to the present statement about this often.

    def block(self, body: Block, scope: Scope, known: _Known) -> Block:
        result: list[Statement] = []
        for statement in body:
            if not isinstance(statement, Assume):
                result += self._statement(statement, scope, known)
            scope = scope.after(statement)
        return tuple(result)

    def _statement(self, statement: Statement, scope: Scope, known: _Known) -> list[Statement]:
        origin, builder = statement.origin, self._builder
        if isinstance(origin, Reading):
            self._read(defines(statement)[0], origin)
        holes = origin.holes if isinstance(origin, Text) else ()
        if isinstance(origin, Assignment) and origin.target in self.narrowed:
            holes = (replace(holes[0], type=self.narrowed[origin.target]),)
        chosen = []
        for hole, (value, when) in zip(holes, uses(statement), strict=True):
            if when is None and not isinstance(statement, Let):
                chosen.append(self._hole(hole, value, scope, known))
            else:
                inner = scope if when is None else scope.assuming(when)
                chosen.append(self._hole(hole, value, inner, known.new_child()))
        if isinstance(statement, Let):
            builder.define(statement.var, value := builder.cast(holes[0].type, chosen[0]))
            if name := self._program.names.get(statement.var):
                self.glossary.labels[value] = name
            return []
        runs = self._runs
        bodies = [
            self.block(region.body, scope.inside(statement, region), known.new_child())
            for region in regions(statement)
        ]
        self._runs = runs
        if (
            isinstance(origin, Branch)
            and origin.only_for == ()
            and chosen
            and chosen[0].op is ops.CONST
        ):
            bodies[chosen[0] is TRUE] = ()  # What only this arm reads is dead too.
        if isinstance(origin, Assignment):
            kind = holes[0].type
            self._assigned[origin.target] = (
                chosen[0] if kind is BOOL else builder.cast(kind, chosen[0])
            )
        return [with_bodies(with_facts(with_values(statement, chosen), lambda _: TRUE), bodies)]

    def _read(self, atom: Expr, origin: Reading) -> None:
        builder, glossary, read = self._builder, self.glossary, origin.variable
        assert read.type is not None
        glossary.readings[atom], self._runs = origin, max(self._runs, origin.runs)
        if origin.definition is not None and read in self._assigned:
            glossary.definitions[atom] = self._assigned[read]
        runs = COMPILE_TIME if read.is_static and not self._on_host else origin.runs
        kind = self.narrowed.get(read, read.type)
        builder.declare(atom, kind if atom.type is types.INT else None, runs=runs)
        builder.types[atom] = kind
        if self._on_host and glossary.is_of_parameters(atom):
            builder.declare(atom, None, runs=ON_HOST)
        name = self._program.names.get(atom)
        is_given = origin.is_first and (read.is_parameter or read.position < 0)
        fits = kind not in (INT, BOOL) and INT.holds((atom.low, atom.high))
        # One conversion with a name reads better than a cast at every use.
        if is_given and fits and (name or (kind.bits > 32 and not read.is_static)):
            stem = read.name.rpartition(".")[2]
            builder.define(atom, narrow := builder.cast(INT, atom))
            glossary.narrow[atom] = narrow
            glossary.labels[narrow] = name or f"{stem}{'_' * stem[-1].isdigit()}32"

    def _hole(self, hole: Hole, simplified: Expr, scope: Scope, known: _Known) -> Expr:
        """If the simplified term needs more bits than the source did, the source's term is used."""
        promises, selected = Promises(self._program, self._ranges, hole), known.new_child()
        environment = Environment(
            self._ranges.assuming(*scope.facts),
            limit=promises.limit,
            is_int_arithmetic=partial(promises.is_signed, 32),
            is_long_arithmetic=partial(promises.is_signed, 64),
            goes_first=self.glossary.changes_faster,
            runs=self._runs,
            max_bits=promises.bits,
        )
        try:
            value = self._root(hole, simplified, environment, selected)
        except Unfit:
            environment = replace(environment, limit=promises.limit_as_written, max_bits=64)
            promises.are_used, selected = True, ChainMap()
            value = self._root(hole, hole.term, environment, selected)
        if not promises.are_used:  # Otherwise it may be wrong where this hole is not evaluated.
            known.update(selected.maps[0])
        self._label(hole, selected.maps[0])
        return self._with_setups(hole, value)

    def _root(self, hole: Hole, term: Expr, environment: Environment, known: _Known) -> Expr:
        if term.depth > _MAX_DEPTH:
            raise Unfit(term)
        is_split = hole.base and self._style.bases and not hole.keeps_type
        if is_split and (parts := self._split(term, environment.ranges)):
            selector = Selector(self._builder, environment, [term], known)
            return make(_OFFSET, *map(selector.exact, parts))
        return selected_for(hole, term, self._builder, environment, known)

    def _split(self, index: Expr, ranges: Ranges) -> tuple[Expr, Expr] | None:
        """Returns a base and an offset. Neither is negative, so the base is in the array too."""
        summands, stack = list[Expr](), [index]
        while stack and len(summands) < _MAX_HOISTED:
            term = stack.pop()
            stack += term.args[::-1] if term.op is ops.ADD else ()
            summands += [] if term.op is ops.ADD else [term]
        runs = [max((atom.runs for atom in self.glossary.atoms(s)), default=0) for s in summands]
        cut = max(runs) if len(set(runs) - {0}) > 1 else max(runs) + 1
        base = [term for term, n in zip(summands, runs, strict=True) if 0 < n < cut]
        offset = [term for term, n in zip(summands, runs, strict=True) if not 0 < n < cut]
        if stack or not base or not offset:
            return None
        parts = fold(ops.ADD, base), fold(ops.ADD, offset)
        return parts if all(ranges.fits(part, *UNSIGNED.range) for part in parts) else None

    def _label(self, hole: Hole, selected: Mapping[tuple[Expr, int, Path], Expr]) -> None:
        """Gives a machine term the author's name for its value."""
        given, key = self._program.names, self._ranges.key
        names = {key(n): given[n] for n in postorder([hole.term]) if n in given and n.args}
        for (term, _, _), value in selected.items():
            if value.args and (name := given.get(term) or (names and names.get(key(term)))):
                self.glossary.labels.setdefault(value, name)

    def _with_setups(self, hole: Hole, value: Expr) -> Expr:
        """Names the set-up of each multiplier, or makes it a parameter. Notes each division."""
        builder, labels = self._builder, self.glossary.labels
        nodes = postorder([value])
        self.divisions += [
            (hole.line, builder.divisions[n]) for n in nodes if n in builder.divisions
        ]
        for node in (node for node in nodes if node in builder.setups):
            labels.setdefault(node, self._name_of(builder.setups[node]))
        if not self._on_host:
            return value
        image = builder.with_setups_replaced([value], self._parameter)
        for old, new in image.items():
            if old in labels and new.args:
                labels.setdefault(new, labels[old])
            if old in builder.divisions:
                builder.divisions.setdefault(new, builder.divisions[old])
        return image[value]

    def _name_of(self, setup: Setup) -> str:
        divisor = setup.divisor.args[0] if setup.divisor.op is ops.ABS else setup.divisor
        value = self._builder.values.get(divisor, setup.divisor_value)
        return f"{self._program.names.get(divisor) or self.glossary.stem(value)}_{setup.role}"

    def _parameter(self, value: Expr, setup: Setup) -> Expr:
        builder = self._builder
        if builder.runs(value) > ON_HOST:
            return value
        for parameter, (known, _) in self.from_host.items():
            if known is value:
                return parameter
        parameter = variable(
            self._fresh.claim(self._name_of(setup)), types.INT, *builder.span(value)
        )
        builder.declare(parameter, builder.type_of(value), runs=ON_HOST)
        self.from_host[parameter] = value, setup
        return parameter
