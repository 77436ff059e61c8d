"""Simplifies every term under the facts of its own scope, and removes what those facts decide."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from egraph_simp.cost.model import CostModel
from egraph_simp.fuel import DEFAULT_FUEL
from egraph_simp.ir.divisions import reduce_divisions
from egraph_simp.ir.effects import always_jumps, may_leave_trip
from egraph_simp.ir.groups import TermGroup, regroup
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import Assume, Block, For, If, Let, Load, Opaque, Statement
from egraph_simp.ir.strides import without_strides
from egraph_simp.ir.structure import (
    in_range,
    regions,
    stated,
    uses,
    with_bodies,
    with_facts,
    with_values,
    zero_of,
)
from egraph_simp.ir.weights import by_frequency
from egraph_simp.simplifier import Simplifier
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjunction, conjuncts
from egraph_simp.terms.expr import FALSE, TRUE, Expr, make

if TYPE_CHECKING:
    from egraph_simp.rules.sets import RuleSet

_MAX_RUN = 24  # At most this many statements are simplified jointly, and share the fuel.
_MAX_REMEMBERED = 16  # A group knows this many of the terms that were computed before it.


@dataclass(frozen=True)
class SimplifyOptions:
    """The settings of a `Simplifier`. Each run of statements with the same facts gets `fuel`."""

    fuel: float = DEFAULT_FUEL
    rules: RuleSet | None = None
    without: Iterable[str] = ()
    allow: frozenset[str] = frozenset()
    model: CostModel = field(default_factory=CostModel)
    no_new_overflow: bool | None = None

    def simplifier(self) -> Simplifier:
        return Simplifier(
            fuel=self.fuel,
            rules=self.rules,
            without=self.without,
            allow=self.allow,
            cost=self.model,
            no_new_overflow=self.no_new_overflow,
        )


def simplify_divisions(
    body: Block, scope: Scope, options: SimplifyOptions, names: dict[Expr, str] | None = None
) -> Block:
    """Keeps the author's sums as written. A new term inherits the old one's entry in `names`."""
    return _Pass(reduce_divisions, options, names, keeps_lets=False).block(body, scope, ())


def simplify_all(
    body: Block, scope: Scope, options: SimplifyOptions, names: dict[Expr, str] | None = None
) -> Block:
    """May reassociate sums, so that what changes rarely is added first.

    Lets are expanded into their uses and left as they are, for `share` to reuse or drop. If a let
    were simplified too, its value would look free to its users.
    """
    options = replace(options, model=by_frequency(options.model, body))
    return _Pass(regroup, options, names, keeps_lets=True).block(body, scope, ())


def restated(fact: Expr, new: Expr) -> Expr:
    """Joins both spellings of a fact, since a fact is found through its terms."""
    return fact if new is fact else conjunction([*conjuncts(fact), *conjuncts(new)])


class _Pass:
    def __init__(
        self,
        improve: Callable[[TermGroup], None],
        options: SimplifyOptions,
        names: dict[Expr, str] | None,
        keeps_lets: bool,
    ) -> None:
        self._improve, self._keeps_lets = improve, keeps_lets
        self._simplifier, self._model = options.simplifier(), options.model
        self._names = {} if names is None else names

    def block(self, body: Block, scope: Scope, computed: Sequence[Expr]) -> Block:
        result: list[Statement] = []
        run: list[Statement] = []  # These statements have the same facts.
        size = 0
        for place, statement in enumerate(body, 1):
            run += _unlooped(statement, scope) if isinstance(statement, For) else [statement]
            size += bool(uses(statement)) and not isinstance(statement, Let)
            if scope.after(statement) is scope and size < _MAX_RUN and place < len(body):
                continue
            for old, new in self._run(run, scope, computed):
                certain = [use.value for use in uses(new) if use.when is None and use.value.args]
                if not isinstance(new, Let):
                    computed = list(dict.fromkeys((*computed, *certain)))[-_MAX_REMEMBERED:]
                result += self._with_blocks(old, new, scope, computed)
                if always_jumps(tuple(result[-1:])):
                    return tuple(result)
            scope = scope.after(old) if run else scope
            run, size = [], 0
        return tuple(result)

    def _run(
        self, run: list[Statement], scope: Scope, computed: Sequence[Expr]
    ) -> list[tuple[Statement, Statement]]:
        """Returns each statement twice: with its facts restated, and then also simplified."""
        kept = {s for s in run if self._keeps_lets and isinstance(s, Let) and scope.sees_through(s)}
        by_guard: dict[Expr | None, list[Expr]] = {None: []}
        for value, when in (use for s in run if s not in kept for use in uses(s)):
            by_guard.setdefault(when, []).append(value)
        facts = [fact for statement in run for fact in stated(statement)]
        results: dict[tuple[Expr, Expr | None], Expr] = {}
        for when, terms in by_guard.items():
            group = TermGroup(
                [without_strides(scope.expand(term), scope) for term in terms],
                (scope if when is None else scope.assuming(when)).ranges,
                computed,
                facts if when is None else [],
                self._names,
                self._simplifier,
                self._model,
            )
            self._improve(group)
            results.update(((old, when), new) for old, new in zip(terms, group.roots, strict=True))
            computed = [*computed, *group.roots][-_MAX_RUN:]
            if when is None:
                spelt = {f: restated(f, new) for f, new in zip(facts, group.stated, strict=True)}
        pairs = []
        for statement in run:
            old = with_facts(statement, spelt.__getitem__)
            is_kept = statement in kept
            new = old if is_kept else with_values(old, [results[use] for use in uses(statement)])
            pairs.append((old, new))
        return pairs

    def _with_blocks(
        self, old: Statement, new: Statement, scope: Scope, computed: Sequence[Expr]
    ) -> Block:
        """Facts come from the statement as it was written, like the terms that they are about."""
        inner = [(region.body, scope.inside(old, region), computed) for region in regions(old)]
        match new:
            case Load(var=var, guard=guard) if guard is FALSE:
                return (Let(var, zero_of(var.type), temporary=True, origin=new.origin),)
            case Assume(fact=fact) if fact is TRUE:
                return ()
            case If(condition=condition) if condition.op is ops.CONST:
                body = self.block(*inner[not condition.value])
                if any(isinstance(statement, Opaque) for statement in body):
                    # The text may declare names, which need their braces.
                    return (replace(new, condition=TRUE, then=body, otherwise=()),)
                return body
        return (with_bodies(new, [self.block(*arguments) for arguments in inner]),)


def _unlooped(loop: For, scope: Scope) -> list[Statement]:
    """Returns nothing for a loop that never runs, and a guard for one that runs at most once."""
    runs = in_range(loop, loop.start)
    if scope.proves(make(ops.NOT, runs)):
        return []
    forwards = scope if loop.step.op is ops.CONST else scope.assuming(loop.step >= 1)
    repeats = in_range(loop, loop.start + loop.step)
    if not forwards.proves(make(ops.NOT, repeats)) or may_leave_trip(loop.body):
        return [loop]
    return [If(runs, (Let(loop.var, loop.start, loop.type), *loop.body), origin=loop.origin)]
