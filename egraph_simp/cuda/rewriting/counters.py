"""Replaces the quotient and remainder of a loop's counter by counters of their own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from egraph_simp.cuda.integers import BOOL
from egraph_simp.cuda.program import (
    Assignment,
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
from egraph_simp.cuda.rewriting.machine import TYPES
from egraph_simp.kernel.ir import Assume, Block, Opaque, Statement
from egraph_simp.kernel.scope import Scope
from egraph_simp.kernel.structure import (
    ONE,
    ZERO,
    bound_in,
    regions,
    statements,
    transformed,
    values,
    with_bodies,
    with_values,
)
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, make, postorder, substitute, variables_of

_MAX_DIGITS = 4


def with_counters(
    body: Block, how: str, simplify: Callable[[Block], Block], claim: Callable[[str], str]
) -> Block | None:
    """Splits counters digit by digit; None if there is none to split.

    "nested" makes a loop of each digit, which needs a step of one and whole rounds. "counted"
    adds the step's digits with carries. `claim` gives a name that nothing else has.
    """
    result = None
    for _ in range(_MAX_DIGITS):
        splitter = _Splitter(how, claim)
        body = splitter.block(body, Scope())
        if not splitter.changed:
            break
        result = body = simplify(body)
    return result


@dataclass
class _Digit:
    variable: Variable
    runs: float
    reads: int = 0

    def read(self, highest: int) -> tuple[Expr, Statement]:
        assert self.variable.type is not None
        self.reads += 1
        value = atom(self.variable.name, self.reads, self.variable.type, (0, highest))
        return value, reading(value, Reading(self.variable, self.runs))

    def declare(self, value: Expr) -> Statement:
        assert self.variable.type is not None
        return assignment(self.variable, value, self.variable.type.name)


@dataclass
class _Splitter:
    how: str
    claim: Callable[[str], str]
    changed: bool = False

    def block(self, body: Block, scope: Scope) -> Block:
        result: list[Statement] = []
        for statement in body:
            inner = [self.block(r.body, scope.inside(statement, r)) for r in regions(statement)]
            result += self._split(with_bodies(statement, inner), scope)
            scope = scope.after(statement)
        return tuple(result)

    def _split(self, statement: Statement, scope: Scope) -> list[Statement]:
        origin = statement.origin
        for counter in origin.counters if isinstance(origin, Repeat) else ():
            assert isinstance(origin, Repeat)
            radix = _radix(statement, counter, scope)
            if radix is None or (self.how == "nested" and not _nests(origin, counter, radix, scope)):
                continue
            largest = scope.bounds(radix)[1] or 0
            kind = next((k for k in TYPES if max(counter.highest, 2 * largest) <= k.high), None)
            if kind is None or origin.keyword == "do":
                continue
            self.changed = True
            runs = next(
                s.origin.runs
                for s in statements((statement,))
                if isinstance(s.origin, Reading) and counter.atom in bound_in((s,))
            )
            name = counter.variable.name
            low = _Digit(Variable(self.claim(f"{name}_lo"), kind), runs)
            high = _Digit(Variable(self.claim(f"{name}_hi"), kind), runs)
            build = _nested if self.how == "nested" else _counted
            return build(statement, origin, counter, radix, low, high, scope)
        return [statement]


def _radix(statement: Statement, counter: Counter, scope: Scope) -> Expr | None:
    """The smallest invariant by which the loop's body divides the counter."""
    terms = [value for s in statements(regions(statement)[1].body) for value in values(s)]
    varying = set(bound_in((statement,)))
    divisors = [
        node.args[1]
        for node in postorder(terms)
        if node.op in ops.DIVISIONS and node.args[0] is counter.atom
    ]
    usable = [
        d
        for d in divisors
        if varying.isdisjoint(variables_of([d])) and scope.is_safe(d) and scope.fits(d, 1, 2**62)
    ]
    if not scope.proves(counter.start >= 0) or not scope.is_safe(counter.step):
        return None
    return min(usable, key=lambda d: (scope.bounds(d)[1], d.depth), default=None)


def _nests(origin: Repeat, counter: Counter, radix: Expr, scope: Scope) -> bool:
    if counter.step is not ONE or counter.stop is None or origin.may_break or origin.pragmas:
        return False
    return all(scope.proves(make(ops.EQ, end % radix, ZERO)) for end in (counter.start, counter.stop))


def _in_digits(body: Block, counter: Expr, whole: Expr) -> Block:
    """Writes the counter as `whole` wherever it is divided."""

    def change(statement: Statement) -> list[Statement]:
        divisions = {
            node: make(node.op, substitute(node.args[:1], {counter: whole})[0], node.args[1])
            for node in postorder(values(statement))
            if node.op in ops.DIVISIONS
        }
        return [with_values(statement, substitute(values(statement), divisions))]

    return transformed(body, change)


def _increment(digit: _Digit, highest: int, step: Expr) -> list[Statement]:
    value, read = digit.read(highest)
    return [read, assignment(digit.variable, value + step)]


def _top(counter: Counter, radix: Expr, scope: Scope) -> tuple[int, int]:
    """The highest quotient in the body, and anywhere."""
    least = scope.bounds(radix)[0] or 1
    in_body = (counter.atom.high or 0) // least
    if counter.stop is not None:
        in_body = min(in_body, scope.bounds(make(ops.CEILDIV, counter.stop, radix) - 1)[1] or in_body)
    return in_body, counter.highest // least


def _nested(
    statement: Statement,
    origin: Repeat,
    counter: Counter,
    radix: Expr,
    low: _Digit,
    high: _Digit,
    scope: Scope,
) -> list[Statement]:
    test, body, update = (region.body for region in regions(statement))
    assert counter.stop is not None
    largest, (top, highest) = scope.bounds(radix)[1] or 0, _top(counter, radix, scope)
    high.runs = max(1, low.runs / 4)
    (r, read_r), (q, read_q) = low.read(largest - 1), high.read(top)
    tested, read_tested = low.read(largest)
    goes_on = Opaque((tested < radix,), origin=Text((Hole(tested < radix, BOOL),)))
    inner = loop(
        Repeat("for"),
        (read_tested, goes_on),
        (read_r, Assume(r < radix), *_in_digits(body, counter.atom, q * radix + r)),
        (*update, *_increment(low, largest - 1, ONE)),
    )
    start, stop = counter.start // radix, counter.stop // radix
    outer = loop(
        Repeat("for", counters=(Counter(q, start, ONE, stop, highest, high.variable),)),
        test,
        (read_q, Assume(q < stop), braces((low.declare(ZERO), inner), is_for=True)),
        _increment(high, top, ONE),
    )
    return [high.declare(ZERO if counter.start is ZERO else start), outer]


def _counted(
    statement: Statement,
    origin: Repeat,
    counter: Counter,
    radix: Expr,
    low: _Digit,
    high: _Digit,
    scope: Scope,
) -> list[Statement]:
    test, body, update = (region.body for region in regions(statement))
    largest, (top, highest) = scope.bounds(radix)[1] or 0, _top(counter, radix, scope)
    (r, read_r), (q, read_q) = low.read(largest - 1), high.read(top)
    is_short = scope.proves(counter.step + counter.carry <= radix)
    small, big = (counter.step, ZERO) if is_short else (counter.step % radix, counter.step // radix)
    raised, read_raised = low.read(2 * largest - 1)
    carry = make(ops.WHERE, raised >= radix, ONE, ZERO)
    steps = [
        *_increment(low, largest - 1, small + counter.carry),
        read_raised,
        *_increment(high, top, big + carry),
        assignment(low.variable, make(ops.WHERE, raised >= radix, raised - radix, raised)),
    ]
    # The carry from the digit below is known only where the counter's own update stands.
    own = [i for i, s in enumerate(update) if isinstance(s.origin, Assignment) and s.origin.target is counter.variable]
    at = own[0] + 1 if own else len(update)
    start = counter.start // radix
    others = [other for other in origin.counters if other is not counter]
    counters = (Counter(q, start, big, None, highest, high.variable, carry), *others)
    counted = loop(
        replace(origin, keyword="for", counters=counters),
        test,
        (read_r, read_q, Assume(r < radix), *_in_digits(body, counter.atom, q * radix + r)),
        (*update[:at], *steps, *update[at:]),
    )
    return [low.declare(counter.start % radix), high.declare(start), counted]
