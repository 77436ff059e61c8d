"""Selects instructions for every hole of a kernel, then shares and hoists them."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cache

from egraph_simp.cuda_files.rewriting.machine import Machine, instruction, may_trap
from egraph_simp.cuda_files.rewriting.naming import for_readers
from egraph_simp.cuda_files.rewriting.selection import Selector, Unfit
from egraph_simp.cuda_files.rewriting.target import Target
from egraph_simp.frontend.program import Assignment, Hole, Program, Reading, Repeat, Text, Variable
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
    with_bodies,
    with_facts,
    with_values,
)
from egraph_simp.ir.variables import Names
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import c_types, ops
from egraph_simp.terms.c_types import BOOL, INT, UNSIGNED, Integer, Range
from egraph_simp.terms.expr import TRUE, Expr, fold, make, postorder, variable
from egraph_simp.terms.laziness import always_evaluated

_MAX_DEPTH = 180  # selection recurses
_MAX_HOISTED = 32

_Known = ChainMap[tuple[Expr, int], Expr]


@dataclass(frozen=True)
class Style:
    """Choices whose worth only the compiler's output can show."""

    loops: Splitting | None = None
    regrouped: bool = False  # sums are reordered and factored at will
    signed: bool = False  # tells the compiler that sums do not wrap
    bases: bool = False  # `(p + invariant)[varying]`
    constants: bool = False  # divisions by constants are spelt as multiplications
    unrolled: bool = False

    def with_switched(self, switch: str) -> Style:
        return Style(**{**vars(self), switch: not getattr(self, switch)})


@dataclass(frozen=True)
class Options:
    on_host: bool  # multipliers may become parameters
    has_structs: bool  # nothing in the file clashes with those of `divisors`


@dataclass(frozen=True)
class Lowered:
    body: Block
    target: Target
    narrowed: Mapping[Variable, Integer]
    from_host: Mapping[Expr, Expr]  # each new parameter, with its machine term
    costly: list[tuple[int, Expr, str]]  # line, division, reason
    for_host: list[int]  # the lines where a multiplier from the host would serve


def lower(program: Program, ranges: Ranges, body: Block, style: Style, options: Options) -> Lowered:
    """`body` is that of the program, perhaps simplified. Raises `Unfit`."""
    lowering = _Lowering(program, ranges, body, style, options)
    selected = remove_dead(lowering.block(body, Scope(), ChainMap()))

    def can_speculate(node: Expr, scope: Scope) -> bool:
        return not may_trap(node)

    fresh = Names(selected)
    selected = hoist(selected, fresh=fresh, can_speculate=can_speculate, max_live=_MAX_HOISTED)
    selected = share(selected, fresh=fresh, can_speculate=can_speculate, semantic=False)
    selected = for_readers(selected, lowering.target, fresh)
    return Lowered(
        selected,
        lowering.target,
        lowering.narrowed,
        lowering.from_host,
        lowering.costly,
        lowering.for_host,
    )


def _narrowed(body: Block) -> dict[Variable, Integer]:
    """The 64-bit variables that only we read and write, and whose values all fit 32 bits."""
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
        for kind in (UNSIGNED, INT)  # the later is preferred
        if kind.holds(*found)
    }


class _Lowering:
    def __init__(
        self, program: Program, ranges: Ranges, body: Block, style: Style, options: Options
    ) -> None:
        self._program, self._ranges, self._style = program, ranges, style
        on_host = self._parameter if options.on_host else None
        self.target = Target(
            Machine(style.signed), style.constants, options.has_structs, on_host, program.names
        )
        self.narrowed = _narrowed(body)
        self.from_host: dict[Expr, Expr] = {}
        self.costly: list[tuple[int, Expr, str]] = []
        self.for_host: list[int] = []
        self._fresh = Names(body)
        self._assigned: dict[Variable, Expr] = {}

    def block(self, body: Block, scope: Scope, known: _Known) -> Block:
        result: list[Statement] = []
        for statement in body:
            if not isinstance(statement, Assume):
                result += self._statement(statement, scope, known)
            scope = scope.after(statement)
        return tuple(result)

    def _statement(self, statement: Statement, scope: Scope, known: _Known) -> list[Statement]:
        origin, target = statement.origin, self.target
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
            target.wraps[statement.var] = target.machine.cast(holes[0].type, chosen[0])
            if name := self._program.names.get(statement.var):
                target.labels[target.wraps[statement.var]] = name
            return []
        runs = target.runs_here
        bodies = [
            self.block(region.body, scope.inside(statement, region), known.new_child())
            for region in regions(statement)
        ]
        target.runs_here = runs
        if isinstance(origin, Assignment):
            self._assigned[origin.target] = target.machine.cast(holes[0].type, chosen[0])
        return [with_bodies(with_facts(with_values(statement, chosen), lambda _: TRUE), bodies)]

    def _read(self, atom: Expr, origin: Reading) -> None:
        target, read = self.target, origin.variable
        assert read.type is not None
        target.readings[atom] = origin
        target.runs_here = max(target.runs_here, origin.runs)
        kind = target.machine.types[atom] = self.narrowed.get(read, read.type)
        definition = self._assigned.get(read) if origin.definition is not None else None
        if definition is not None and not any(map(may_trap, postorder([definition]))):
            target.definitions[atom] = definition
        name = self._program.names.get(atom)
        is_given = origin.is_first and (read.is_parameter or read.position < 0)
        fits = kind not in (INT, BOOL) and INT.holds((atom.low, atom.high))
        # One conversion with a name reads better than a cast at every use.
        if is_given and fits and (name or (kind.bits > 32 and not read.is_static)):
            stem = read.name.rpartition(".")[2]
            target.narrow[atom] = target.machine.cast(INT, atom)
            target.labels[target.narrow[atom]] = name or f"{stem}{'_' * stem[-1].isdigit()}32"

    def _hole(self, hole: Hole, simplified: Expr, scope: Scope, known: _Known) -> Expr:
        """If the simplified term needs more bits than the source did, the source's term is used."""
        limits, ranges = self._program.limits if hole.line else {}, self._ranges
        original = postorder([hole.term])
        certain, used_limit = always_evaluated([hole.term] if hole.line else []), False

        @cache
        def evaluated() -> dict[Hashable, Range]:
            operands = [n for n in certain if n.args]
            nodes = [arg for n in operands if _is_exact(n) for arg in n.args]
            nodes += [make(ops.TDIV, *n.args) for n in operands if n.op in (ops.TDIV, ops.TMOD)]
            return {ranges.key(node): limits[node] for node in nodes if node in limits}

        def limit_if_evaluated(term: Expr) -> Range:
            nonlocal used_limit
            found = evaluated().get(ranges.key(term), (None, None))
            used_limit |= found != (None, None)
            return found

        def is_signed_here(term: Expr) -> bool:
            nonlocal used_limit
            found = term in certain and self._program.is_int_arithmetic.get(term, False)
            used_limit |= found
            return found

        spans = [limits[node] for node in original if node in limits]
        is_wide = hole.type.bits > 32 or not all(INT.holds(s) or UNSIGNED.holds(s) for s in spans)
        first = len(self.target.costly)
        selector = Selector(
            self.target,
            ranges,
            scope.facts,
            known.new_child(),
            limit_if_evaluated,
            is_signed_here,
            32 << is_wide,
        )
        try:
            value = self._root(selector, hole, simplified)
        except Unfit:
            del self.target.costly[first:]
            used_limit = True
            selector = Selector(
                self.target,
                ranges,
                scope.facts,
                {},
                lambda t: limits.get(t, (None, None)),
                is_signed_here,
            )
            value = self._root(selector, hole, hole.term)
        self.costly += [(hole.line, *entry) for entry in self.target.costly[first:]]
        self.for_host += [hole.line] * bool(self.target.wants_host and hole.line)
        self.target.wants_host = False
        fresh = selector.known.maps[0] if isinstance(selector.known, ChainMap) else selector.known
        if not used_limit:  # or else it may be wrong where this hole is not evaluated
            known.update(fresh)
        given = self._program.names
        names = {ranges.key(n): given[n] for n in original if n in given and n.args}
        for (term, _), selected in fresh.items():
            if selected.args and (name := given.get(term) or names.get(ranges.key(term))):
                self.target.labels.setdefault(selected, name)
        return value

    def _root(self, selector: Selector, hole: Hole, term: Expr) -> Expr:
        if term.depth > _MAX_DEPTH:
            raise Unfit
        if hole.type is BOOL:
            return selector.truth(term)
        if hole.keeps_type:
            return selector.modular(term, max(hole.type.bits, 32))
        if hole.base and self._style.bases and (split := self._split(selector, term)):
            offset = instruction("offset", c_types.LONG_LONG)
            return make(offset, *map(selector.exact, split))
        low, high = c_types.intersection(selector.bounds(term), selector.bounds(hole.term))
        low, high = c_types.intersection((low, high), (hole.type.low, hole.type.high))
        assert low is not None and high is not None
        return selector.exact(term, (low, max(low, high)))

    def _split(self, selector: Selector, index: Expr) -> tuple[Expr, Expr] | None:
        """A base and an offset. Neither is negative, so the base points into the array too."""
        summands, stack = list[Expr](), [index]
        while stack and len(summands) < _MAX_HOISTED:
            term = stack.pop()
            stack += term.args[::-1] if term.op is ops.ADD else ()
            summands += [] if term.op is ops.ADD else [term]
        runs = [self.target.runs(term) for term in summands]
        cut = max(runs) if len(set(runs) - {0}) > 1 else max(runs) + 1
        base = [term for term, n in zip(summands, runs, strict=True) if 0 < n < cut]
        offset = [term for term, n in zip(summands, runs, strict=True) if not 0 < n < cut]
        if stack or not base or not offset:
            return None
        parts = fold(ops.ADD, base), fold(ops.ADD, offset)
        return parts if all(UNSIGNED.holds(selector.bounds(part, True)) for part in parts) else None

    def _parameter(self, name: str, term: Expr) -> Expr:
        for parameter, known in self.from_host.items():
            if known is term:
                return parameter
        machine = self.target.machine
        parameter = variable(self._fresh.claim(name), term.type, *machine.span(term))
        self.from_host[parameter] = term
        machine.types[parameter] = machine.type_of(term)
        return parameter


def _is_exact(node: Expr) -> bool:
    """Whether the operation needs the exact values of its operands."""
    return node.op not in (ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.INVERT, ops.WHERE) and (
        node.op not in (ops.BITAND, ops.BITOR, ops.XOR)
    )
