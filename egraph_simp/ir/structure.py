"""Reads and replaces the terms and blocks of a statement, whatever its kind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeGuard

from egraph_simp.ir.statements import (
    Allocate,
    Assume,
    Block,
    Call,
    For,
    If,
    Lazy,
    Let,
    Load,
    Loop,
    Opaque,
    Region,
    Statement,
    Store,
)
from egraph_simp.terms import ops
from egraph_simp.terms.expr import (
    FALSE,
    TRUE,
    Expr,
    const,
    leaf,
    make,
)
from egraph_simp.terms.types import BOOL, Type

ZERO, ONE = const(0), const(1)


def zero_of(kind: Type) -> Expr:
    return FALSE if kind is BOOL else leaf(ops.CONST, kind, 0)


class Use(NamedTuple):
    """A term that a statement evaluates: always, or if `when` is given at most where that holds."""

    value: Expr
    when: Expr | None = None


def uses(statement: Statement) -> list[Use]:
    """Returns the terms that the statement itself evaluates, in the order of `with_values`."""
    match statement:
        case Let(value=value) | If(condition=value) | Allocate(fill=Expr() as value):
            return [Use(value)]
        case Load(index=index, guard=guard):
            return [Use(guard), Use(index, None if guard is TRUE else guard)]
        case Store(index=index, value=value):
            return [Use(index), Use(value)]
        case For(start=start, stop=stop, step=step):
            return [Use(start), Use(stop), Use(step)]
        case Call(args=parts) | Opaque(parts=parts):
            holes = [part for part in parts if isinstance(part, Expr | Lazy)]
            return [Use(h.value, h.when) if isinstance(h, Lazy) else Use(h) for h in holes]
    return []


def values(statement: Statement) -> list[Expr]:
    return [use.value for use in uses(statement)]


def with_values(statement: Statement, new: Sequence[Expr]) -> Statement:
    if all(a is b for a, b in zip(values(statement), new, strict=True)):
        return statement
    rest = iter(new)
    match statement:
        case Let():
            return replace(statement, value=new[0])
        case If():
            return replace(statement, condition=new[0])
        case Allocate():
            return replace(statement, fill=new[0])
        case Load():
            return replace(statement, guard=new[0], index=new[1])
        case Store():
            return replace(statement, index=new[0], value=new[1])
        case For():
            loop = replace(statement, start=new[0], stop=new[1], step=new[2])
            # A step that turns out negative was promised never to be taken. The loop must not turn.
            return replace(loop, step=ONE) if descends(loop) and not descends(statement) else loop
        case Call(args=args):
            return replace(
                statement, args=tuple(next(rest) if isinstance(a, Expr) else a for a in args)
            )
    assert isinstance(statement, Opaque)
    parts = list(statement.parts)
    for i, part in enumerate(parts):
        if isinstance(part, Expr | Lazy):
            parts[i] = Lazy(next(rest), part.when) if isinstance(part, Lazy) else next(rest)
    return replace(statement, parts=tuple(parts))


def with_facts(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    """Changes the terms that the statement states but never evaluates."""
    match statement:
        case Assume(fact=fact):
            return replace(statement, fact=change(fact))
        case Opaque():
            parts = list(statement.parts)
            for i, part in enumerate(parts):
                if isinstance(part, Lazy):
                    parts[i] = Lazy(part.value, change(part.when))
                elif isinstance(part, Region):
                    parts[i] = replace(part, facts=tuple(map(change, part.facts)))
            return replace(statement, parts=tuple(parts))
    return statement


def stated(statement: Statement) -> list[Expr]:
    """Returns the terms that `with_facts` changes."""
    found: list[Expr] = []

    def note(fact: Expr) -> Expr:
        found.append(fact)
        return fact

    with_facts(statement, note)
    return found


def rewritten(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    """Changes every term of the statement itself, but not of the blocks within it."""
    return with_facts(with_values(statement, [change(v) for v in values(statement)]), change)


def regions(statement: Statement) -> list[Region]:
    """Returns the blocks within the statement, each with what is bound and known on entering it."""
    match statement:
        case If(condition=condition, then=then, otherwise=otherwise):
            opposite = make(ops.NOT, condition)
            return [Region(then, facts=(condition,)), Region(otherwise, facts=(opposite,))]
        case For(var=var, body=body):
            return [Region(body, True, (var,), _range_facts(statement))]
        case Loop(body=body):
            return [Region(body, True)]
        case Opaque(parts=parts):
            return [part for part in parts if isinstance(part, Region)]
    return []


def with_bodies(statement: Statement, new: Sequence[Block]) -> Statement:
    match statement:
        case If():
            return replace(statement, then=new[0], otherwise=new[1])
        case For() | Loop():
            return replace(statement, body=new[0])
        case Opaque(parts=parts) if new:
            rest = iter(new)
            parts = tuple(
                replace(p, body=next(rest)) if isinstance(p, Region) else p for p in parts
            )
            return replace(statement, parts=parts)
    return statement


def descends(loop: For) -> bool:
    return loop.step.op is ops.CONST and loop.step.value < 0


def in_range(loop: For, index: Expr) -> Expr:
    """Returns the loop's test on `index`. On `loop.start`, it says whether the loop runs."""
    return make(ops.GT if descends(loop) else ops.LT, index, loop.stop)


def _range_facts(loop: For) -> tuple[Expr, ...]:
    var, start, step = loop.var, loop.start, loop.step
    facts = [var <= start if descends(loop) else var >= start, in_range(loop, var)]
    if step.op is not ops.CONST:
        facts += [step >= 1, *[make(ops.EQ, var % step, ZERO)] * (start is ZERO)]
    elif abs(step.value) > 1:
        facts.append(make(ops.EQ, (var if start is ZERO else var - start) % abs(step.value), ZERO))
    return tuple(facts)


def defines(statement: Statement) -> tuple[Expr, ...]:
    """Returns the variables that are in scope after the statement."""
    match statement:
        case Let(var=var) | Load(var=var) | Call(var=Expr() as var):
            return (var,)
        case Opaque():
            return statement.defines
    return ()


def is_transparent(statement: Statement) -> TypeGuard[Let]:
    """Returns whether it is a let that passes may look through."""
    return isinstance(statement, Let) and not statement.opaque


def is_static(loop: For) -> bool:
    """Returns whether the loop's index becomes a constant in each copy of the body."""
    return loop.unroll and loop.start.op is loop.step.op is ops.CONST


def statements(body: Block) -> Iterator[Statement]:
    """Yields every statement at any depth, in the order of the text."""
    stack = list(reversed(body))
    while stack:
        statement = stack.pop()
        yield statement
        for region in reversed(regions(statement)):
            stack += reversed(region.body)


def bound_in(body: Block) -> list[Expr]:
    """Returns every variable that is bound at any depth."""
    return [
        var
        for statement in statements(body)
        for group in (defines(statement), *(region.defines for region in regions(statement)))
        for var in group
    ]


def transformed(body: Block, change: Callable[[Statement], Iterable[Statement]]) -> Block:
    """Replaces each statement by any number of others, the blocks within it first."""
    result: list[Statement] = []
    for statement in body:
        inner = [transformed(region.body, change) for region in regions(statement)]
        result += change(with_bodies(statement, inner))
    return tuple(result)
