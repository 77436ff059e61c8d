"""Replaces the quotients and remainders of a loop's index by counters of their own.

The index is written in a mixed radix, whose radices are the invariants that the body divides it by.
Each digit then gets a loop of its own, or a variable that is updated by additions with carries.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol, TypeAlias

from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.ir.passes.simplify import SimplifyOptions, restated, simplify_divisions
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import Assume, Block, Statement
from egraph_simp.ir.structure import (
    ONE,
    ZERO,
    bound_in,
    regions,
    statements,
    transformed,
    values,
    with_bodies,
    with_facts,
    with_values,
)
from egraph_simp.ir.variables import Names
from egraph_simp.rules import sets
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import ARITHMETIC, Integer
from egraph_simp.terms.definedness import divisions
from egraph_simp.terms.expr import Expr, make, postorder, substitute, variable, variables_of
from egraph_simp.terms.types import INT

Splitting: TypeAlias = Literal["nested", "counted"]
"""Nested loops need a step of one and whole rounds. Counted loops add with carries."""

_MAX_RADICES = 5
_MAX_RADIX = 2**62
_COUNTER_TYPES = ARITHMETIC[:4]
_MAX_INDEX = _COUNTER_TYPES[-1].high - _MAX_RADICES  # Each radix adds 1 to the top digit's bound.


@dataclass(frozen=True)
class Induction:
    """A variable that grows by `step` once on every trip of a loop."""

    name: str
    value: Expr  # This variable of the IR holds its value at the top of the body.
    start: Expr
    step: Expr
    stop: Expr | None  # It is given only if the loop's whole test is `value < stop`.
    highest: int  # This bound also holds after the last trip.


@dataclass(frozen=True)
class Digit:
    """One digit of an index. The last one's `radix` is its strict bound, if it has one."""

    name: str
    value: Expr  # This variable of the IR holds the digit in the body.
    radix: Expr | None
    start: Expr
    step: Expr
    highest: int  # This bound also holds before a carry is taken, and after the last trip.


class LoopSyntax(Protocol):
    """How one kind of kernel writes its loops and its mutable integers, which go by their names."""

    def inductions(self, loop: Statement, scope: Scope, how: Splitting) -> Sequence[Induction]:
        """Returns the induction variables, if this is a loop that can be rewritten so."""

    def body(self, loop: Statement) -> Block: ...

    def declare(self, wanted: str, kind: Integer) -> str:
        """Reserves a name for an integer of this type."""

    def define(self, name: str, value: Expr) -> Statement: ...

    def assign(self, name: str, value: Expr) -> Statement: ...

    def read(self, name: str, into: Expr, loop: Statement | None) -> Statement:
        """Binds a variable of the IR to the integer's value, in this loop or else before it."""

    def branch(self, condition: Expr, then: Block) -> Statement: ...

    def nested(self, loop: Statement, digits: Sequence[Digit], body: Block) -> Block:
        """Puts one loop for each digit around the body, with the first digit innermost."""

    def counted(self, loop: Statement, opening: Block, body: Block, update: Block) -> Statement:
        """Gives the loop a new body. Each trip also runs `opening` first, and `update` later."""


def use_counters(
    body: Block,
    scope: Scope,
    how: Splitting,
    syntax: LoopSyntax,
    options: SimplifyOptions,
    names: dict[Expr, str],
) -> Block | None:
    """Returns None if no loop changes. A digit is called what `names` calls its value."""
    splitter = _Splitter(how, syntax, replace(options, fuel=QUICK_FUEL), names, Names(body))
    new = splitter.block(body, scope.afresh())
    return simplify_divisions(new, scope.afresh(), options, names) if splitter.changed else None


@dataclass
class _Splitter:
    how: Splitting
    syntax: LoopSyntax
    options: SimplifyOptions
    names: dict[Expr, str]
    fresh: Names
    changed: bool = False

    def block(self, body: Block, scope: Scope) -> Block:
        result: list[Statement] = []
        for statement in body:
            inner = [self.block(r.body, scope.inside(statement, r)) for r in regions(statement)]
            result += self._loop(with_bodies(statement, inner), scope)
            scope = scope.after(statement)
        return tuple(result)

    def _loop(self, loop: Statement, scope: Scope) -> Block:
        for index in self.syntax.inductions(loop, scope, self.how):
            if index.highest > _MAX_INDEX or not scope.proves(index.start >= 0):
                continue
            if self.how == "nested" and (index.step is not ONE or index.stop is None):
                continue
            if not scope.is_safe(index.step) or not scope.proves(index.step >= 0):
                continue
            digits, body = self._digits(loop, index, scope)
            if digits:
                self.changed = True
                if self.how == "nested":
                    return self.syntax.nested(loop, digits, body)
                return self._counted(loop, index, digits, body, scope)
        return (loop,)

    def _digits(self, loop: Statement, index: Induction, scope: Scope) -> tuple[list[Digit], Block]:
        """Returns the digits, lowest first, and the loop's body in terms of them."""
        body, varying = self.syntax.body(loop), set(bound_in((loop,)))
        rest, inner = index, scope  # `rest` is the index without the digits found so far.
        digits: list[Digit] = []
        while len(digits) < _MAX_RADICES:
            radix = _radix(body, rest.value, varying, scope)
            if radix is None:
                break
            is_whole = rest.stop is not None and _divides(radix, rest.stop, scope)
            if self.how == "nested" and not (is_whole and _divides(radix, rest.start, scope)):
                break
            least, most = (end or 1 for end in scope.bounds(radix))
            stop, top = (
                rest.stop,
                (rest.highest if rest.value.high is None else rest.value.high) // least,
            )
            if stop is not None:
                stop = stop // radix if is_whole else make(ops.CEILDIV, stop, radix)
                top = top if (end := scope.bounds(stop)[1]) is None else min(top, max(end - 1, 0))
            is_short = scope.proves(rest.step < radix)
            steps = (rest.step, ZERO) if is_short else (rest.step % radix, rest.step // radix)
            size = radix.value.partition("[")[0] if radix.op is ops.VAR else ""
            plain = f"{size}_digit" if size.isidentifier() else f"{index.name}_low"
            # A digit may come close to twice its radix before the carry is taken from it.
            name = self._declare(self._name(rest.value % radix, scope) or plain, 2 * most)
            low, high = self._variable(name, most - 1), self._variable(index.name, top)
            digits.append(Digit(name, low, radix, rest.start % radix, steps[0], 2 * most - 1))
            if quotient := self._name(rest.value // radix, scope):
                self.names[high] = quotient
            varying |= {low, high}
            inner = inner.assuming(low < radix, *([] if stop is None else [high < stop]))
            everywhere = rest is not index or self.how == "nested"
            body = self._substituted(body, rest.value, (high, radix, low), everywhere)
            body = simplify_divisions(body, inner.afresh(), self.options, self.names)
            start, highest = rest.start // radix, rest.highest // least + 1
            rest = Induction(index.name, high, start, steps[1], stop, highest)
        if digits:
            wanted = self._name(rest.value, scope) or f"{index.name}_high"
            name = self._declare(wanted, rest.highest)
            digits.append(Digit(name, rest.value, rest.stop, rest.start, rest.step, rest.highest))
        return digits, body

    def _declare(self, wanted: str, highest: int) -> str:
        return self.syntax.declare(wanted, next(k for k in _COUNTER_TYPES if highest <= k.high))

    def _variable(self, name: str, highest: int) -> Expr:
        # No name of the user's has a dot.
        return variable(self.fresh.claim(f"{name}.v"), INT, 0, highest)

    def _name(self, term: Expr, scope: Scope) -> str | None:
        """Returns what the author calls this value."""
        key, variables = scope.ranges.key, scope.ranges.shapes.variables
        alike = (other for other in self.names if variables(other) == variables(term))
        return next((self.names[other] for other in alike if key(other) is key(term)), None)

    def _substituted(
        self, body: Block, index: Expr, digits: tuple[Expr, Expr, Expr], everywhere: bool
    ) -> Block:
        """Unless it is replaced `everywhere`, the index goes only where it is divided."""
        high, radix, low = digits
        whole = high * radix + low
        # The simplifier may not find these again if the radix is a sum.
        known = {make(op, index, radix): high for op in (ops.DIV, ops.TDIV)}
        known |= {make(op, index, radix): low for op in (ops.MOD, ops.TMOD)}

        def changed(terms: Sequence[Expr]) -> list[Expr]:
            image = {**known, index: whole}
            if not everywhere:
                nodes = divisions(terms)
                image = dict(zip(nodes, substitute(nodes, image), strict=True))
            return substitute(terms, image)

        def changed_fact(fact: Expr) -> Expr:
            (image,) = changed([fact])
            return image if everywhere else restated(fact, image)

        def change(statement: Statement) -> list[Statement]:
            return [with_facts(with_values(statement, changed(values(statement))), changed_fact)]

        terms = postorder([value for s in statements(body) for value in values(s)])
        named = [term for term in terms if term in self.names and term.args]
        for term, image in zip(named, changed(named), strict=True):
            self.names.setdefault(image, self.names[term])
        return transformed(body, change)

    def _counted(
        self, loop: Statement, index: Induction, digits: list[Digit], body: Block, scope: Scope
    ) -> Block:
        """The update adds the step's digits. Carries open the body, so `continue` still works."""
        syntax = self.syntax
        set_up, steps = self._steps(index, digits, scope)
        opening: list[Statement] = []
        for digit, following in itertools.pairwise(digits):
            assert digit.radix is not None
            total = self._variable(digit.name, digit.highest)
            is_over, lowered, carry = _carry(total, digit.radix)
            raised = self._added(loop, following, following.highest - 1, carry)
            branch = syntax.branch(is_over, (syntax.assign(digit.name, lowered), *raised))
            opening += syntax.read(digit.name, total, loop), branch
        update: list[Statement] = []
        for digit, step in zip(digits, steps, strict=True):
            opening.append(syntax.read(digit.name, digit.value, loop))
            opening += [] if digit.radix is None else [Assume(digit.value < digit.radix)]
            update += self._added(loop, digit, digit.value.high or 0, step)
        starts = [syntax.define(digit.name, digit.start) for digit in digits]
        return (*starts, *set_up, syntax.counted(loop, tuple(opening), body, tuple(update)))

    def _steps(
        self, index: Induction, digits: list[Digit], scope: Scope
    ) -> tuple[list[Statement], list[Expr]]:
        """Returns a set-up that divides only before a second trip, and the step's digits."""
        syntax, steps = self.syntax, [digit.step for digit in digits]
        by_variable = [node for node in divisions(steps) if node.args[1].op is not ops.CONST]
        if index.stop is None or not by_variable or not scope.is_safe(index.stop):
            return [], steps
        if scope.proves(repeats := index.start + index.step < index.stop):
            return [], steps
        before, then, after = list[Statement](), list[Statement](), list[Statement]()
        for n, digit in enumerate(digits):
            highest = scope.bounds(digit.step)[1]
            if digit.step.args and highest is not None and highest <= _MAX_INDEX:
                name, steps[n] = (
                    self._declare(f"{digit.name}_step", highest),
                    self._variable(f"{digit.name}_step", highest),
                )
                before.append(syntax.define(name, ZERO))
                then.append(syntax.assign(name, digit.step))
                after.append(syntax.read(name, steps[n], None))
        return [*before, syntax.branch(repeats, tuple(then)), *after], steps

    def _added(self, loop: Statement, digit: Digit, highest: int, amount: Expr) -> Block:
        if amount is ZERO:
            return ()
        old = self._variable(digit.name, highest)
        return self.syntax.read(digit.name, old, loop), self.syntax.assign(digit.name, old + amount)


def _carry(total: Expr, radix: Expr) -> list[Expr]:
    """Returns when a digit's total is too large, what then remains of it, and what is carried.

    They come from the proved `step_` rules, in which the total is `i % n + s % n`. A carry from the
    digit below adds at most 1, so the total still stays under twice the radix.
    """
    rules = {rule.name: rule for rule in sets.machine()}
    remainder, quotient = rules["step_remainder"], rules["step_quotient"]
    is_over, lowered, sum_of_digits = remainder.rhs.args
    carry = quotient.rhs.args[1].args[1]
    return substitute(
        [is_over, lowered, carry], {sum_of_digits: total, remainder.lhs.args[1]: radix}
    )


def _divides(radix: Expr, term: Expr, scope: Scope) -> bool:
    return scope.proves(make(ops.EQ, term % radix, ZERO))


def _radix(body: Block, index: Expr, varying: set[Expr], scope: Scope) -> Expr | None:
    """Returns the smallest invariant by which the body divides the index."""
    usable = [
        divisor
        for node in divisions(value for s in statements(body) for value in values(s))
        for dividend, divisor in [node.args]
        if dividend is index
        and varying.isdisjoint(variables_of([divisor]))
        and scope.is_safe(divisor)
        and scope.fits(divisor, 1, _MAX_RADIX)
    ]
    return min(usable, key=lambda d: (scope.bounds(d)[1], d.depth), default=None)
