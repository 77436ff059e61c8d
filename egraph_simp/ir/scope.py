"""What is known at each statement: loop ranges, enclosing conditions, early exits, assumptions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from egraph_simp.errors import Contradiction
from egraph_simp.ir.statements import Assume, Block, If, Let, Region, Statement
from egraph_simp.ir.structure import Substitution, always_jumps, regions
from egraph_simp.normal.analysis import Analysis
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import Expr, make, variables_of
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import Bounds

MAX_DEPTH = 48
"""A let whose expansion is deeper stays a variable, or a chain of n lets would cost n squared."""
# Limits for one query. Forgetting a fact is always sound.
_MAX_FACTS = 32
_FIRST, _LAST = 4, 8  # of more facts than that, the compound ones that are kept
_MAX_STRANGERS = 8  # variables that the facts bring in
_MAX_SEARCHED = 256


@dataclass(frozen=True)
class _Memory:
    """What the scopes of one walk have in common. No name is bound twice, so nothing clashes."""

    expand: Substitution = field(default_factory=Substitution)
    variables: dict[Expr, frozenset[Expr]] = field(default_factory=dict)
    analyses: dict[tuple[Expr, ...], Analysis | None] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Scope:
    """A point in a kernel. Queries look through the lets that were passed on the way to it."""

    facts: tuple[Expr, ...] = ()  # with lets expanded
    loops: tuple[Statement, ...] = ()  # outermost first
    _memory: _Memory = field(default_factory=_Memory)

    @staticmethod
    def of(assume: Iterable[Expr] = ()) -> Scope:
        return Scope().assuming(*assume)

    def expand(self, term: Expr) -> Expr:
        return self._memory.expand(term)

    def assuming(self, *facts: Expr) -> Scope:
        parts = [part for fact in facts for part in conjuncts(self.expand(fact))]
        return replace(self, facts=(*self.facts, *parts)) if parts else self

    def inside(self, statement: Statement, region: Region) -> Scope:
        scope = self.assuming(*region.facts)
        return replace(scope, loops=(*self.loops, statement)) if region.repeats else scope

    def after(self, statement: Statement) -> Scope:
        """The scope of the next statement. It is this very scope if nothing was learnt."""
        match statement:
            case Let(var=var, value=value, opaque=False):
                if self.sees_through(statement):
                    self._memory.expand[var] = self.expand(value)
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

    def facts_about(self, terms: Iterable[Expr]) -> tuple[Expr, ...]:
        """All the facts, or if there are very many, those nearest to the expanded terms."""
        if len(self.facts) <= _MAX_FACTS:
            return self.facts
        facts = dict.fromkeys((*self.facts[: 2 * _MAX_FACTS], *self.facts[-_MAX_SEARCHED:]))
        reached = set(variables_of(terms))
        limit = len(reached) + _MAX_STRANGERS
        for _ in range(2):  # the second round follows chains such as i < n, n <= m
            for fact in reversed(facts):
                own = self._variables(fact)
                if not reached.isdisjoint(own) and len(reached | own) <= limit:
                    reached |= own
        near = [fact for fact in facts if self._variables(fact) <= reached]
        # Ranges are cheap, and widths rest on them.
        ranges = [fact for fact in near if fact.depth <= 1 and len(self._variables(fact)) == 1]
        simple = [fact for fact in near if fact.depth <= 1]
        # Each compound fact is read under all the others, so their time grows as a square.
        compound = [fact for fact in near if fact.depth > 1]
        chosen = {*ranges[: 2 * _MAX_FACTS], *simple[-_MAX_FACTS:]}
        chosen.update(compound[:_FIRST], compound[-_LAST:])
        return tuple(fact for fact in facts if fact in chosen)

    def near(self, terms: Iterable[Expr]) -> Scope:
        """With only the facts about the terms, so that their parts share one analysis."""
        facts = self.facts_about(map(self.expand, terms))
        return self if facts is self.facts else replace(self, facts=facts)

    def analysis(self, *terms: Expr) -> Analysis:
        """For queries about these expanded terms. Where no run gets to, it knows nothing."""
        return self._analysis(self.facts_about(terms)) or Analysis()

    def is_reachable(self) -> bool:
        """False only if the facts contradict each other."""
        return self._analysis(self.facts_about(self.facts[-1:])) is not None

    def bounds(self, term: Expr) -> Bounds:
        term = self.expand(term)
        if term.op is ops.CONST and term.type is INT:
            return term.value, term.value
        return self.analysis(term).bounds(term)

    def proves(self, fact: Expr) -> bool:
        fact = self.expand(fact)
        return self.analysis(fact).proves(fact)

    def is_safe(self, term: Expr) -> bool:
        term = self.expand(term)
        return not term.risky or self.analysis(term).is_safe(term)

    def fits(self, term: Expr, low: int, high: int) -> bool:
        least, most = self.bounds(term)
        return least is not None and most is not None and low <= least and most <= high

    def _analysis(self, facts: tuple[Expr, ...]) -> Analysis | None:
        known = self._memory.analyses
        if facts not in known:
            try:
                known[facts] = Analysis(assume=facts)
            except Contradiction:
                known[facts] = None
        return known[facts]

    def _variables(self, fact: Expr) -> frozenset[Expr]:
        known = self._memory.variables
        if fact not in known:
            known[fact] = frozenset(variables_of([fact]))
        return known[fact]


def walk(body: Block, assume: Iterable[Expr] = ()) -> Iterator[tuple[Statement, Scope]]:
    """Every statement in the order of the text, with the scope in which its own terms stand."""
    return _walk(body, Scope.of(assume))


def _walk(body: Block, scope: Scope) -> Iterator[tuple[Statement, Scope]]:
    for statement in body:
        yield statement, scope
        for region in regions(statement):
            yield from _walk(region.body, scope.inside(statement, region))
        scope = scope.after(statement)


def opening_facts(body: Block, assume: Iterable[Expr]) -> Scope:
    """What holds throughout: `assume`, and the assumptions that the body opens with."""
    scope = Scope.of(assume)
    for statement in body:
        if not isinstance(statement, Assume | Let):
            break
        scope = scope.after(statement)
    return scope
