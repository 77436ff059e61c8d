"""Gives counters to the `For` loops of a built kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from egraph_simp.ir.effects import may_leave_trip
from egraph_simp.ir.passes.counters import Digit, Induction, Splitting, use_counters
from egraph_simp.ir.passes.simplify import SimplifyOptions, simplify_divisions
from egraph_simp.ir.scope import Scope, walk
from egraph_simp.ir.statements import (
    SCALARS,
    Allocate,
    Block,
    Buffer,
    For,
    If,
    Let,
    Load,
    Statement,
    Store,
)
from egraph_simp.ir.structure import ONE, ZERO, descends, rewritten, statements, transformed, values
from egraph_simp.ir.variables import Names, Substitution
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import Integer
from egraph_simp.terms.definedness import divisions
from egraph_simp.terms.expr import Expr, variable, variables_of
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import sized


def with_counters(
    body: Block, facts: Sequence[Expr], options: SimplifyOptions, taken: Sequence[str]
) -> Block | None:
    """Nests the loops that allow it, and counts in the others. Returns None if no loop changes."""
    scopes = dict(walk(body, facts))
    expanded = {s: rewritten(s, scope.expand) for s, scope in scopes.items()}
    loops = {loop.var: loop for loop in expanded.values() if isinstance(loop, For)}
    terms = [value for statement in expanded.values() for value in values(statement)]
    indices = {node.args[0] for node in divisions(terms) if _is_worth_a_counter(node, loops)}
    if not indices:
        return None
    # The let of a digit goes, so that its counter can have the name.
    names = {
        values(expanded[let])[0]: let.var.value
        for let, scope in scopes.items()
        if isinstance(let, Let) and scope.sees_through(let) and _is_digit(expanded[let], indices)
    }
    expand, freed = next(iter(scopes.values())).expand, set(names.values())
    body = transformed(
        body,
        lambda s: [] if isinstance(s, Let) and s.var.value in freed else [rewritten(s, expand)],
    )
    best = plain = simplify_divisions(body, Scope.of(facts), options, names)
    syntax = _ForSyntax(Names(plain, taken))
    for how in ("nested", "counted"):
        best = use_counters(best, Scope.of(facts), how, syntax, options, names) or best
    return None if best is plain else best


def _is_worth_a_counter(division: Expr, loops: Mapping[Expr, For]) -> bool:
    """A division by a constant is cheaper than a carry, so only a nest is worth having for it."""
    index, divisor = division.args
    if index not in loops or loops[index].unroll or descends(loops[index]):
        return False
    return divisor.op is not ops.CONST or loops[index].step is ONE


def _is_digit(let: Statement, indices: set[Expr]) -> bool:
    (value,) = values(let)
    return value.op in ops.DIVISIONS and not indices.isdisjoint(variables_of([value]))


class _ForSyntax:
    """A mutable integer is a local scalar."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._buffers: dict[str, Buffer] = {}

    def inductions(self, loop: Statement, scope: Scope, how: Splitting) -> list[Induction]:
        if not isinstance(loop, For) or loop.unroll or descends(loop):
            return []
        nodes = divisions(value for inner in statements(loop.body) for value in values(inner))
        divisors = [node.args[1] for node in nodes if node.args[0] is loop.var]
        if how == "counted" and all(divisor.op is ops.CONST for divisor in divisors):
            return []
        if how == "nested" and may_leave_trip(loop.body, ("break",)):
            return []
        ends = [scope.bounds(term)[1] for term in (loop.start, loop.stop + loop.step)]
        if ends[0] is None or ends[1] is None:
            return []
        highest = max(ends[0], ends[1], 0)
        return [Induction(loop.var.value, loop.var, loop.start, loop.step, loop.stop, highest)]

    def body(self, loop: Statement) -> Block:
        assert isinstance(loop, For)
        return loop.body

    def declare(self, wanted: str, kind: Integer) -> str:
        name = self._names.claim(wanted)
        scalar = SCALARS[sized(kind.bits, kind.is_signed).name]
        self._buffers[name] = Buffer(name, scalar, "local")
        return name

    def define(self, name: str, value: Expr) -> Statement:
        return Allocate(self._buffers[name], value)

    def assign(self, name: str, value: Expr) -> Statement:
        return Store(self._buffers[name], ZERO, value)

    def read(self, name: str, into: Expr, loop: Statement | None) -> Statement:
        return Load(into, self._buffers[name], ZERO)

    def branch(self, condition: Expr, then: Block) -> Statement:
        return If(condition, then)

    def nested(self, loop: Statement, digits: Sequence[Digit], body: Block) -> Block:
        assert isinstance(loop, For)
        named, trips = Substitution(), loop.trips ** (1 / len(digits))
        for digit in digits:
            named[digit.value] = variable(digit.name, INT, 0, digit.value.high)
        body = transformed(body, lambda statement: [rewritten(statement, named)])
        for digit in digits:
            assert digit.radix is not None
            start = digit.start if digit is digits[-1] else ZERO
            body = (For(named(digit.value), start, digit.radix, ONE, body, trips=trips),)
        return body

    def counted(self, loop: Statement, opening: Block, body: Block, update: Block) -> Statement:
        assert isinstance(loop, For)
        # The body has read its digits by then, and a `continue` cannot skip the update.
        return replace(loop, body=(*opening, *update, *body))
