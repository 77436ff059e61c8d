"""Collects the facts at each statement, from loops, conditions, early exits and assumptions."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from egraph_simp.ir.effects import always_jumps
from egraph_simp.ir.statements import Assume, Block, If, Let, Region, Statement
from egraph_simp.ir.structure import regions
from egraph_simp.ir.variables import Substitution
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import Expr, make
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import Bounds

MAX_DEPTH = 48
"""A let whose expansion is deeper stays a variable, or a chain of n lets would cost n squared."""


@dataclass(frozen=True, eq=False)
class Scope:
    """A point in a kernel. Queries look through the lets that were passed on the way to it."""

    facts: tuple[Expr, ...] = ()  # Their lets are expanded.
    loops: tuple[Statement, ...] = ()  # The outermost comes first.
    # The scopes of one walk share these two. No name is bound twice, so nothing clashes.
    outermost: Ranges = field(default_factory=Ranges)
    expand: Substitution = field(default_factory=Substitution)

    @staticmethod
    def of(assume: Iterable[Expr] = ()) -> Scope:
        return Scope().assuming(*assume)

    def afresh(self) -> Scope:
        """Keeps the facts and forgets the lets, for another walk over statements that changed."""
        return replace(self, expand=Substitution())

    def assuming(self, *facts: Expr) -> Scope:
        parts = [part for fact in facts for part in conjuncts(self.expand(fact))]
        return replace(self, facts=(*self.facts, *parts)) if parts else self

    def inside(self, statement: Statement, region: Region) -> Scope:
        scope = self.assuming(*region.facts)
        return replace(scope, loops=(*self.loops, statement)) if region.repeats else scope

    def after(self, statement: Statement) -> Scope:
        """Returns the scope of the next statement. It is this very scope if nothing was learnt."""
        match statement:
            case Let(var=var, value=value, opaque=False):
                if self.sees_through(statement):
                    self.expand[var] = self.expand(value)
                elif var.type is INT:
                    low, high = self.bounds(value)
                    ends = [] if low is None else [var >= low]
                    return self.assuming(*ends, *([] if high is None else [var <= high]))
            case Assume(fact=fact):
                return self.assuming(fact)
            case If(condition=condition, then=then) if always_jumps(then):
                return self.assuming(make(ops.NOT, condition))
            case If(condition=condition, otherwise=otherwise) if always_jumps(otherwise):
                return self.assuming(condition)
        return self

    def sees_through(self, let: Let) -> bool:
        return not let.opaque and self.expand(let.value).depth <= MAX_DEPTH

    @functools.cached_property
    def ranges(self) -> Ranges:
        """Answers under this scope's facts, for terms whose lets are expanded."""
        return self.outermost.assuming(*self.facts)

    def bounds(self, term: Expr) -> Bounds:
        return self.ranges.bounds(self.expand(term))

    def proves(self, fact: Expr) -> bool:
        return self.ranges.proves(self.expand(fact))

    def is_safe(self, term: Expr) -> bool:
        return self.ranges.is_safe(self.expand(term))

    def fits(self, term: Expr, low: int, high: int) -> bool:
        return self.ranges.fits(self.expand(term), low, high)


def walk(body: Block, assume: Iterable[Expr] = ()) -> Iterator[tuple[Statement, Scope]]:
    """Yields every statement in the order of the text, with the scope of its own terms."""
    return _walk(body, Scope.of(assume))


def _walk(body: Block, scope: Scope) -> Iterator[tuple[Statement, Scope]]:
    for statement in body:
        yield statement, scope
        for region in regions(statement):
            yield from _walk(region.body, scope.inside(statement, region))
        scope = scope.after(statement)


def opening_facts(body: Block, assume: Iterable[Expr]) -> Scope:
    """Returns what holds throughout: `assume`, and the assumptions that the body opens with."""
    scope = Scope.of(assume)
    for statement in body:
        if not isinstance(statement, Assume | Let):
            break
        scope = scope.after(statement)
    return scope
