"""Writes the loops and counters of `ir.passes.counters` as statements of a C kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from egraph_simp.frontend.program import (
    Branch,
    Hole,
    Reading,
    Repeat,
    Text,
    Variable,
    assignment,
    atom,
    braces,
    loop,
    reading,
)
from egraph_simp.ir.passes.counters import Digit, Induction, Splitting
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import Assume, Block, Opaque, Region, Statement
from egraph_simp.ir.structure import ONE, ZERO, regions
from egraph_simp.terms.c_types import BOOL, Integer
from egraph_simp.terms.expr import Expr

_OUTER_RUNS = 3 / 4  # Each loop of a nest is taken to run this often, relative to the next inner.


class CSyntax:
    """`claim` turns a wanted name into one that nothing else has."""

    def __init__(self, claim: Callable[[str], str]) -> None:
        self._claim = claim
        self._variables: dict[str, Variable] = {}

    def inductions(self, repeat: Statement, scope: Scope, how: Splitting) -> Sequence[Induction]:
        origin = repeat.origin
        if not isinstance(origin, Repeat) or origin.keyword == "do":
            return ()
        return () if how == "nested" and (origin.may_break or origin.pragmas) else origin.counters

    def body(self, repeat: Statement) -> Block:
        return regions(repeat)[1].body

    def declare(self, wanted: str, kind: Integer) -> str:
        name = self._claim(wanted)
        self._variables[name] = Variable(name, kind)
        return name

    def define(self, name: str, value: Expr) -> Statement:
        target = self._variables[name]
        assert target.type is not None
        return assignment(target, value, target.type.name)

    def assign(self, name: str, value: Expr) -> Statement:
        return assignment(self._variables[name], value)

    def read(self, name: str, into: Expr, repeat: Statement | None) -> Statement:
        own = self._variables[name]
        return reading(into, _like(_opening(repeat), own) if repeat else Reading(own))

    def branch(self, condition: Expr, then: Block) -> Statement:
        arms = Region(then, facts=(condition,)), Region(())
        return Opaque((condition, *arms), origin=Branch((Hole(condition, BOOL),), only_for=()))

    def nested(self, repeat: Statement, digits: Sequence[Digit], body: Block) -> Block:
        update, read = regions(repeat)[2].body, _opening(repeat)
        for digit in digits:
            target = self._variables[digit.name]
            assert digit.radix is not None and target.type is not None
            tested = atom(f"{digit.name}.tested", 0, target.type, (0, digit.highest))
            stepped = atom(f"{digit.name}.stepped", 0, target.type, (0, digit.value.high))
            read, test = _like(read, target), tested < digit.radix
            new = loop(
                Repeat("for"),
                (reading(tested, read), Opaque((test,), origin=Text((Hole(test, BOOL),)))),
                (reading(digit.value, read), Assume(digit.value < digit.radix), *body),
                (*update, reading(stepped, read), assignment(target, stepped + ONE)),
            )
            start = self.define(digit.name, digit.start if digit is digits[-1] else ZERO)
            body, update = (braces((start, new), True),), ()
            read = replace(read, runs=read.runs * _OUTER_RUNS)
        return body

    def counted(self, repeat: Statement, opening: Block, body: Block, update: Block) -> Statement:
        assert isinstance(repeat.origin, Repeat)
        test, _, own = regions(repeat)
        origin = replace(repeat.origin, keyword="for")
        return loop(origin, test.body, (*opening, *body), (*own.body, *update))


def _opening(repeat: Statement) -> Reading:
    """A body opens with its readings, which say how often a thread gets there."""
    return next(s.origin for s in regions(repeat)[1].body if isinstance(s.origin, Reading))


def _like(other: Reading, variable: Variable) -> Reading:
    return Reading(variable, other.runs, least_runs=other.least_runs)
