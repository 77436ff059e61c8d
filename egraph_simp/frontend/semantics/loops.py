"""Reads loops, and finds the ranges of the variables that they step.

A variable that only ever grows in a loop is at least its first value, and the loop's test or trip
count bounds it from above. Both hold by induction once the last step is shown not to wrap around.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from egraph_simp.frontend.parsing.layout import head_end
from egraph_simp.frontend.parsing.tokens import Token
from egraph_simp.frontend.parsing.tree import Syntax
from egraph_simp.frontend.program import Repeat, Variable, braces, loop
from egraph_simp.frontend.semantics.mentions import named
from egraph_simp.frontend.semantics.reader import EnclosingReader
from egraph_simp.frontend.semantics.state import OpenLoop, State, TypedValue, Write
from egraph_simp.frontend.semantics.values import Values
from egraph_simp.ir.passes.counters import Induction
from egraph_simp.ir.statements import Statement
from egraph_simp.ir.structure import ZERO
from egraph_simp.terms import c_types, ops
from egraph_simp.terms.c_types import BOOL, Range
from egraph_simp.terms.expr import TRUE, Expr, make

_USUAL_TRIPS = 32


@dataclass(frozen=True)
class _Stepped:
    """A variable whose only change in the loop is to add `step`, at most once a trip."""

    start: Expr
    step: Expr
    steps: tuple[int, int]  # These bounds of `step` have one sign.
    cannot_overflow: bool  # An overflow would be undefined.
    is_certain: bool
    is_in_update: bool

    @property
    def grows(self) -> bool:
        return self.steps[0] >= 0


@dataclass(frozen=True)
class _Bounded:
    stepped: _Stepped
    in_body: tuple[int, int]
    anywhere: tuple[int, int]


def unwrapped(node: Syntax) -> Syntax | None:
    """Returns the block of a `do { ... } while (0)`, if it means the same without the wrapper."""
    if node.kind != "DoStmt" or node.parts[0].kind != "CompoundStmt":
        return None
    body, test = node.parts[0], node.parts[1].bare
    is_straight = all(inner.kind == "ExprStmt" for inner in body.parts)
    may_jump = any(inner.kind in ("BreakStmt", "ContinueStmt", "TooDeep") for inner in body.walk())
    is_once = test.value == 0 and test.end - test.start in (len("0"), len("false"))
    return body if is_straight and is_once and "Literal" in test.kind and not may_jump else None


def read_loop(reader: EnclosingReader, node: Syntax) -> None:
    state = reader.state
    pragmas, reader.pragmas = reader.pragmas, ()
    serial = state.serial()
    with state.nested() as outer:
        if node.kind == "ForStmt":
            first = node.parts[0]
            (reader.statement if first.kind == "DeclStmt" else reader.expression)(first)
        carried = [v for v in state.values if (node.start, v.position) in state.findings.writes]
        inductions = _LoopReader(reader, node, carried).read(pragmas)
    state.block.append(braces(tuple(outer), is_for=True))
    state.values |= {variable: None for variable in carried if variable in state.values}
    reader.forget_since(serial)
    for variable in carried:
        if variable in state.values:
            known = inductions.get(variable)
            state.reread(variable, known.anywhere if known else (None, None))


class _LoopReader:
    def __init__(self, reader: EnclosingReader, node: Syntax, carried: Sequence[Variable]) -> None:
        self._reader, self._state, self._node, self._carried = reader, reader.state, node, carried
        self._keyword = node.kind.removesuffix("Stmt").lower()
        self._body = node.parts[0 if self._keyword == "do" else -1]
        test = node.parts[0 if self._keyword == "while" else 1]
        self._test = test if test.is_expression else None
        self._inductions: dict[Variable, _Bounded] = {}

    def read(self, pragmas: tuple[str, ...]) -> Mapping[Variable, _Bounded]:
        state, position = self._state, self._node.start
        trips = self._find_inductions()
        body, before = self._body, dict(state.values)
        runs, state.runs = state.runs, state.runs * min(trips or _USUAL_TRIPS, _USUAL_TRIPS)
        state.loops.append(OpenLoop(position, body.start, state.nesting + 1))
        with state.nested() as test:
            self._enter(lambda induction: False)
            if self._test:
                self._reader.emit(*self._reader.condition(self._test))
        least = state.least_runs
        state.least_runs *= self._least_trips()
        with state.nested() as inner:
            counters = self._enter_body()
            self._reader.body(body, head_end(state.file, self._node))
        update = self._update()
        state.loops.pop()
        state.values, state.runs, state.least_runs = before, runs, least
        mentions = named(state, [Token("directive", " ".join(pragmas), 0, 0)])
        may_break = (position, "break") in state.findings.jumps
        origin = Repeat(self._keyword, pragmas, tuple(mentions), counters, may_break)
        state.block.append(loop(origin, test, inner, update))
        return self._inductions

    def _least_trips(self) -> int:
        """Returns how often a loop that starts is sure to run. This only guides choices."""
        state, leaves = self._state, ("BreakStmt", "ReturnStmt", "TooDeep")
        if any(node.kind in leaves for node in self._body.walk()):
            return 1
        with state.nested():
            atoms, passed = self._enter(lambda induction: False), self._passed()
            for variable, induction in self._inductions.items():
                how = induction.stepped
                if passed.op is ops.LT and passed.args[0] is atoms[variable] and how.steps[1] > 0:
                    distance = state.bounds(passed.args[1])[0] - state.bounds(how.start)[1]
                    return max(1, -(-distance // how.steps[1])) if distance > 0 else 1
        return 1

    def _enter(self, is_in_body: Callable[[_Bounded], bool]) -> dict[Variable, Expr]:
        atoms = {}
        for variable in self._carried:
            bounds: Range = (None, None)
            if known := self._inductions.get(variable):
                bounds = known.in_body if is_in_body(known) else known.anywhere
            atoms[variable] = self._state.reread(variable, bounds)
        return atoms

    def _enter_body(self) -> tuple[Induction, ...]:
        state, serial = self._state, self._state.serial()
        atoms = self._enter(lambda induction: True)
        passed, counters = self._passed(), []
        state.assume(passed)
        for variable, induction in self._inductions.items():
            stepped, atom = induction.stepped, atoms[variable]
            state.assume(atom >= stepped.start if stepped.grows else atom <= stepped.start)
            modulus = math.gcd(*state.ranges.assuming(*state.facts).congruence(stepped.step))
            if modulus > 1:
                state.assume(make(ops.EQ, (atom - stepped.start) % modulus, ZERO))
            if stepped.grows and stepped.is_certain:
                stop = passed.args[1] if passed.op is ops.LT and passed.args[0] is atom else None
                if stop is not None and not self._is_whole_test(stop, serial):
                    stop = None
                highest = induction.anywhere[1]
                counters.append(
                    Induction(variable.name, atom, stepped.start, stepped.step, stop, highest)
                )
        return tuple(counters)

    def _is_whole_test(self, stop: Expr, serial: int) -> bool:
        is_known = self._test is not None and Values(self._state).of(self._test) is not None
        return is_known and self._state.is_older(stop, serial)

    def _passed(self) -> Expr:
        """Returns what the test says of the present values, at the top of the body."""
        return TRUE if self._keyword == "do" else self._outcome(self._test, True)

    def _outcome(self, node: Syntax | None, outcome: bool) -> Expr:
        if node is None:
            return TRUE
        self._reader.changes_within(node)
        fact = Values(self._state).implied(node, outcome)
        self._state.changing = set()
        return fact

    def _update(self) -> list[Statement]:
        state = self._state
        state.loops[-1].is_in_update = True
        with state.nested() as block:
            self._enter(lambda induction: induction.stepped.is_in_update)
            if self._keyword == "for":
                self._reader.expression(self._node.parts[2])
        return block

    def _find_inductions(self) -> int | None:
        """Fills in `_inductions`, and returns the most trips there can be."""
        state = self._state
        starts = dict(state.values)
        for variable in self._carried:
            state.values[variable] = None
        with state.guarded(TRUE):
            found = {v: self._stepped(v, starts[v]) for v in self._carried}
        stepped = {variable: how for variable, how in found.items() if how}
        trips = []
        for variable, how in stepped.items():
            tested = self._tested(variable, how)
            self._admit(variable, how, tested)
            least = min(map(abs, how.steps))
            if how.is_certain and least and variable in self._inductions:
                low, high = self._inductions[variable].in_body
                trips.append((high - low) // least + 1)
        for variable, how in stepped.items() if trips else ():
            low, high = _ends(state, how.start, variable)
            reach = [(min(trips) - 1) * step for step in how.steps]
            counted = low + min(0, reach[0]), high + max(0, reach[1])
            known = self._inductions.get(variable)
            self._admit(
                variable, how, c_types.intersection(counted, known.in_body if known else counted)
            )
        state.values = starts
        return min(trips, default=None)

    def _stepped(self, variable: Variable, start: TypedValue | None) -> _Stepped | None:
        state, position, kind = self._state, self._node.start, variable.type
        writes: list[Write] = list(state.findings.writes[position, variable.position].values())
        if len(writes) > 1 or not writes[0].step or not start or kind is None or kind is BOOL:
            return None
        write = writes[0]
        step = Values(state).as_type(writes[0].step)
        if step is None or step.type is BOOL:
            return None
        low, high = c_types.intersection(state.bounds(step.term), (step.type.low, step.type.high))
        if low is None or high is None or low < 0 < high:
            return None
        total = c_types.common(kind, step.type)
        may_be_skipped = not write.is_in_update and (position, "continue") in state.findings.jumps
        return _Stepped(
            start.term,
            -step.term if write.is_subtracted else step.term,
            (-high, -low) if write.is_subtracted else (low, high),
            cannot_overflow=kind.is_signed and total.is_signed and total.bits == kind.bits,
            is_certain=write.is_certain and not may_be_skipped,
            is_in_update=write.is_in_update,
        )

    def _tested(self, variable: Variable, how: _Stepped) -> Range:
        """Returns the variable's range in the body, given that it has not wrapped around so far."""
        state = self._state
        low, high = _ends(state, how.start, variable)
        serial, leaving = state.serial(), self._opening_exit() if self._is_endless() else None
        with state.nested():
            self._enter(lambda induction: False)
            probe = state.reread(variable, (low, None) if how.grows else (None, high))
            fact = self._outcome(leaving, False) if leaving else self._outcome(self._test, True)
            state.learn(fact)
            least, most = state.bounds(probe)
            if fact.op is ops.NE and fact.args[0] is probe and how.steps == (1, 1):
                first, last = state.bounds(fact.args[1])  # It cannot step over a fixed bound.
                is_fixed = state.is_older(fact.args[1], serial) and self._keyword != "do"
                most = min(most, last - 1) if is_fixed and high <= first else most
        if leaving:  # The top of the body is reached once more, before the test fails.
            least, most = least + min(how.steps[0], 0), most + max(how.steps[1], 0)
        elif self._keyword != "do":
            return least, most
        return min(least, low), max(most, high)

    def _is_endless(self) -> bool:
        test = self._test and Values(self._state).as_type(self._test, BOOL)
        is_true = self._test is None or bool(test and test.is_static and test.term is TRUE)
        return self._keyword != "do" and is_true

    def _opening_exit(self) -> Syntax | None:
        """Returns the condition of an `if (...) break;` or `return` that opens the body."""
        first = self._body.parts[0] if self._body.parts else self._body
        if self._body.kind != "CompoundStmt" or first.kind != "IfStmt":
            return None
        kinds = [node.kind for node in first.parts[1].walk() if node.kind != "CompoundStmt"]
        return first.parts[0] if kinds in (["BreakStmt"], ["ReturnStmt"]) else None

    def _admit(self, variable: Variable, how: _Stepped, in_body: Range) -> None:
        kind = variable.type
        assert kind is not None
        low, high = c_types.intersection(in_body, (kind.low, kind.high))
        assert low is not None and high is not None
        first = _ends(self._state, how.start, variable)
        ends = min(first[0], low + how.steps[0]), max(first[1], high + how.steps[1])
        ends = (first[0], ends[1]) if how.grows else (ends[0], first[1])
        if low <= high and (how.cannot_overflow or kind.holds(ends)):
            anywhere = max(ends[0], kind.low), min(ends[1], kind.high)
            self._inductions[variable] = _Bounded(how, (low, high), anywhere)


def _ends(state: State, start: Expr, variable: Variable) -> tuple[int, int]:
    assert variable.type is not None
    low, high = c_types.intersection(state.bounds(start), (variable.type.low, variable.type.high))
    assert low is not None and high is not None
    return low, high
