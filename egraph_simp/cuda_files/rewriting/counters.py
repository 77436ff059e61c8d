"""Replaces the quotients and remainders of a loop's counter by counters of their own."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from egraph_simp.cuda_files.rewriting.machine import TYPES
from egraph_simp.cuda_files.rewriting.terms import Terms, restated
from egraph_simp.frontend.program import (
    Branch,
    Counter,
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
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import Assume, Block, Opaque, Region, Statement
from egraph_simp.ir.structure import (
    ONE,
    ZERO,
    Names,
    bound_in,
    regions,
    statements,
    transformed,
    values,
    with_bodies,
    with_facts,
    with_values,
)
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import BOOL, Integer
from egraph_simp.terms.definedness import divisions
from egraph_simp.terms.expr import Expr, make, postorder, substitute, variables_of

Splitting: TypeAlias = Literal["nested", "counted"]
"""A loop for each digit, which needs a step of one and whole rounds; or additions with carries."""

_MAX_RADICES = 5


@dataclass(frozen=True)
class _Digit:
    """Of the counter in a mixed radix. The last one's `radix` is its bound, if it has one."""

    variable: Variable
    atom: Expr  # its value in the body
    radix: Expr | None
    start: Expr
    step: Expr
    highest: int  # anywhere


@dataclass
class Splitter:
    how: Splitting
    terms: Terms
    claim: Callable[[str], str]  # gives a name that nothing else has
    fresh: Names
    changed: bool = False

    def block(self, body: Block, scope: Scope) -> Block:
        result: list[Statement] = []
        for statement in body:
            inner = [self.block(r.body, scope.inside(statement, r)) for r in regions(statement)]
            result += self._loop(with_bodies(statement, inner), scope)
            scope = scope.after(statement)
        return tuple(result)

    def _loop(self, statement: Statement, scope: Scope) -> list[Statement]:
        origin = statement.origin
        if not isinstance(origin, Repeat) or origin.keyword == "do":
            return [statement]
        for counter in origin.counters:
            if not scope.proves(counter.start >= 0) or not scope.is_safe(counter.step):
                continue
            if self.how == "nested" and not _may_nest(origin, counter):
                continue
            digits, body = self._digits(statement, counter, scope)
            if digits:
                self.changed = True
                build = self._nested if self.how == "nested" else self._counted
                return build(statement, counter, digits, body)
        return [statement]

    def _digits(
        self, statement: Statement, counter: Counter, scope: Scope
    ) -> tuple[list[_Digit], Block]:
        """The digits, lowest first, and the loop's body in terms of them."""
        body, varying = regions(statement)[1].body, set(bound_in((statement,)))
        rest = _Digit(
            counter.variable, counter.atom, None, counter.start, counter.step, counter.highest
        )
        stop, inner = counter.stop, scope
        digits: list[_Digit] = []
        while (
            len(digits) < _MAX_RADICES
            and (radix := _radix(body, rest.atom, varying, scope)) is not None
        ):
            if self.how == "nested" and not all(
                end is not None and scope.proves(make(ops.EQ, end % radix, ZERO))
                for end in (rest.start, stop)
            ):
                break
            least, most = (end or 1 for end in scope.bounds(radix))
            # A digit may reach twice its radix before the carry is taken from it.
            kind = next((k for k in TYPES if max(rest.highest, 2 * most) <= k.high), None)
            if kind is None:
                break
            top = (rest.atom.high or 0) // least
            if stop is not None:
                is_whole = scope.proves(make(ops.EQ, stop % radix, ZERO))
                stop = stop // radix if is_whole else make(ops.CEILDIV, stop, radix)
                top = max(0, min(top, (scope.bounds(stop)[1] or 0) - 1))
            low, high = self._atom(kind, most - 1), self._atom(kind, top)
            is_short = scope.proves(rest.step < radix)
            steps = (rest.step, ZERO) if is_short else (rest.step % radix, rest.step // radix)
            size = radix.value.partition("[")[0] if radix.op is ops.VAR else ""
            plain = f"{size}_digit" if size.isidentifier() else f"{counter.variable.name}_low"
            name = self._name(rest.atom % radix, plain)
            digits.append(
                _Digit(Variable(name, kind), low, radix, rest.start % radix, steps[0], 2 * most - 1)
            )
            if quotient := self._author_name(rest.atom // radix):
                self.terms.names[high] = quotient
            varying |= {low, high}
            inner = inner.assuming(low < radix, *([] if stop is None else [high < stop]))
            everywhere = rest.atom is not counter.atom or self.how == "nested"
            body = self._substituted(body, rest.atom, high * radix + low, everywhere)
            body = self.terms.sparingly(body, inner, is_draft=True)
            rest = _Digit(
                Variable("", kind),
                high,
                None,
                rest.start // radix,
                steps[1],
                rest.highest // least + 1,
            )
        if not digits:
            return [], body
        name = self._name(rest.atom, f"{counter.variable.name}_high")
        last = replace(rest, variable=Variable(name, rest.variable.type), radix=stop)
        return [*digits, last], body

    def _atom(self, kind: Integer, highest: int) -> Expr:
        return atom(self.fresh.claim("digit"), 0, kind, (0, highest))

    def _name(self, term: Expr, otherwise: str) -> str:
        return self.claim(self._author_name(term) or otherwise)

    def _author_name(self, term: Expr) -> str | None:
        key, leaves = self.terms.ranges.key, set(variables_of([term]))
        alike = (other for other in self.terms.names if set(variables_of([other])) == leaves)
        return next((self.terms.names[other] for other in alike if key(other) is key(term)), None)

    def _substituted(self, body: Block, old: Expr, new: Expr, everywhere: bool) -> Block:
        """Unless it is replaced `everywhere`, the counter goes only where it is divided."""

        def changed(terms: Sequence[Expr]) -> list[Expr]:
            inner = {
                node: make(node.op, substitute(node.args[:1], {old: new})[0], node.args[1])
                for node in ([] if everywhere else divisions(terms))
            }
            return list(substitute(terms, {old: new} if everywhere else inner))

        def both(fact: Expr) -> Expr:
            return restated(fact, changed([fact])[0])

        def change(statement: Statement) -> list[Statement]:
            return [with_facts(with_values(statement, changed(values(statement))), both)]

        terms = postorder([value for s in statements(body) for value in values(s)])
        named = [term for term in terms if term in self.terms.names and term.args]
        for term, image in zip(named, changed(named), strict=True):
            self.terms.names.setdefault(image, self.terms.names[term])
        return transformed(body, change)

    def _read(self, digit: _Digit, runs: float, highest: int) -> tuple[Expr, Statement]:
        assert digit.variable.type is not None
        value = self._atom(digit.variable.type, highest)
        return value, reading(value, Reading(digit.variable, runs))

    def _add(self, digit: _Digit, runs: float, highest: int, step: Expr) -> list[Statement]:
        value, read = self._read(digit, runs, highest)
        return [] if step is ZERO else [read, assignment(digit.variable, value + step)]

    def _nested(
        self, statement: Statement, counter: Counter, digits: list[_Digit], body: Block
    ) -> list[Statement]:
        update, runs = regions(statement)[2].body, _runs(statement, counter)
        for digit in digits:
            assert digit.radix is not None
            tested, read = self._read(digit, runs, digit.highest)
            test = tested < digit.radix
            repeat = loop(
                Repeat("for"),
                (read, Opaque((test,), origin=Text((Hole(test, BOOL),)))),
                (*_entered(digit, runs), *body),
                (*update, *self._add(digit, runs, digit.atom.high or 0, ONE)),
            )
            is_last = digit is digits[-1]
            body = (braces((_declared(digit, digit.start if is_last else ZERO), repeat), True),)
            update, runs = (), runs * 3 / 4
        return list(body)

    def _counted(
        self, statement: Statement, counter: Counter, digits: list[_Digit], body: Block
    ) -> list[Statement]:
        """The update adds the step's digits. Carries open the body, so `continue` still works."""
        assert isinstance(statement.origin, Repeat)
        (test, _, update), runs = regions(statement), _runs(statement, counter)
        carries: list[Statement] = []
        for digit, following in itertools.pairwise(digits):
            assert digit.radix is not None
            raised, read = self._read(digit, runs, digit.highest)
            is_over = raised >= digit.radix
            carry = assignment(digit.variable, raised - digit.radix)
            then = Region(
                (carry, *self._add(following, runs, following.highest - 1, ONE)), facts=(is_over,)
            )
            branch = Branch((Hole(is_over, BOOL),), only_for=())
            carries += [read, Opaque((is_over, then, Region(())), origin=branch)]
        entered = [s for digit in digits for s in _entered(digit, runs)]
        steps = [s for d in digits for s in self._add(d, runs, d.atom.high or 0, d.step)]
        origin = replace(statement.origin, keyword="for")
        counted = loop(origin, test.body, (*carries, *entered, *body), (*update.body, *steps))
        return [*(_declared(digit, digit.start) for digit in digits), counted]


def _may_nest(origin: Repeat, counter: Counter) -> bool:
    is_plain = not origin.may_break and not origin.pragmas
    return is_plain and counter.step is ONE and counter.stop is not None


def _radix(body: Block, counter: Expr, varying: set[Expr], scope: Scope) -> Expr | None:
    """The smallest invariant by which the body divides the counter."""
    usable = [
        divisor
        for node in divisions(value for s in statements(body) for value in values(s))
        for dividend, divisor in [node.args]
        if dividend is counter
        and varying.isdisjoint(variables_of([divisor]))
        and scope.is_safe(divisor)
        and scope.fits(divisor, 1, 2**62)
    ]
    return min(usable, key=lambda d: (scope.bounds(d)[1], d.depth), default=None)


def _runs(statement: Statement, counter: Counter) -> float:
    return next(
        s.origin.runs
        for s in statements((statement,))
        if isinstance(s.origin, Reading) and counter.atom in bound_in((s,))
    )


def _entered(digit: _Digit, runs: float) -> list[Statement]:
    bound = [] if digit.radix is None else [Assume(digit.atom < digit.radix)]
    return [reading(digit.atom, Reading(digit.variable, runs)), *bound]


def _declared(digit: _Digit, value: Expr) -> Statement:
    assert digit.variable.type is not None
    return assignment(digit.variable, value, digit.variable.type.name)
