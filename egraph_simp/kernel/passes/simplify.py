"""Simplifies every term under the facts of its own scope, and removes what they decide."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from egraph_simp.cost.choose import Cost, cost_model
from egraph_simp.cost.model import CostModel
from egraph_simp.cost.total import total_cost
from egraph_simp.errors import Contradiction
from egraph_simp.kernel.ir import (
    Assume,
    Block,
    For,
    If,
    Jump,
    Let,
    Load,
    Loop,
    Opaque,
    Statement,
)
from egraph_simp.kernel.scope import Scope
from egraph_simp.kernel.speculation import always_evaluated
from egraph_simp.kernel.structure import (
    always_jumps,
    in_range,
    regions,
    uses,
    with_bodies,
    with_values,
    zero_of,
)
from egraph_simp.kernel.weights import by_frequency
from egraph_simp.simplifier import DEFAULT_FUEL, Simplifier
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import requirement
from egraph_simp.terms.expr import FALSE, TRUE, Expr, make, postorder, variables_of
from egraph_simp.terms.types import INT

_MAX_RUN = 24  # statements that are simplified jointly, with `fuel` between them
_MAX_COMPANIONS = 8


def simplify_body(
    body: Block,
    assume: Iterable[Expr] = (),
    *,
    fuel: float = DEFAULT_FUEL,
    cost: Cost = None,
    **settings: Any,
) -> Block:
    """`settings` are the `Simplifier`'s. Lets are expanded into their uses and left as they are,
    for `share` to reuse or drop: simplifying a let would make its value look free to its users.
    """
    model = by_frequency(cost_model(cost), body)
    terms = _Terms(Simplifier(fuel=fuel, cost=model, **settings), model)
    return _block(body, Scope.of(assume), terms)


def _block(body: Block, scope: Scope, terms: _Terms) -> Block:
    result: list[Statement] = []
    for run, known in _runs(body, scope):
        try:
            simplified = _simplified(run, known, terms)
        except Contradiction:
            break  # no run gets here
        for old, new in zip(run, simplified, strict=True):
            result += _with_blocks(old, new, known, terms)
            if always_jumps(tuple(result[-1:])):
                return tuple(result)
    return tuple(result)


def _runs(body: Block, scope: Scope) -> Iterator[tuple[list[Statement], Scope]]:
    """Stretches of statements that have the same facts."""
    run: list[Statement] = []
    size = 0
    for statement in body:
        run += _unlooped(statement, scope) if isinstance(statement, For) else [statement]
        size += not isinstance(statement, Let)
        if (after := scope.after(statement)) is not scope or size >= _MAX_RUN:
            yield run, scope
            run, size, scope = [], 0, after
    yield run, scope


def _unlooped(loop: For, scope: Scope) -> list[Statement]:
    """Nothing for a loop that never runs, and a guard for one that runs at most once."""
    runs = in_range(loop, loop.start)
    if scope.proves(make(ops.NOT, runs)):
        return []
    forwards = scope if loop.step.op is ops.CONST else scope.assuming(loop.step >= 1)
    repeats = in_range(loop, loop.start + loop.step)
    if not forwards.proves(make(ops.NOT, repeats)) or _leaves_trip(loop.body):
        return [loop]
    return [If(runs, (Let(loop.var, loop.start, loop.type), *loop.body), origin=loop.origin)]


def _leaves_trip(body: Block) -> bool:
    """Whether there may be a break or continue that belongs to the loop around `body`."""
    for statement in body:
        if isinstance(statement, Jump) and statement.kind != "return":
            return True
        if isinstance(statement, Opaque) and statement.jumps:
            return True
        inner = [] if isinstance(statement, For | Loop) else regions(statement)
        if any(_leaves_trip(region.body) for region in inner):
            return True
    return False


def _simplified(run: list[Statement], scope: Scope, terms: _Terms) -> list[Statement]:
    """The statements with their own terms simplified, jointly where they have the same facts."""
    working = [s for s in run if not (isinstance(s, Let) and scope.sees_through(s))]
    groups: dict[Expr, list[Expr]] = {}
    for value, when in (use for statement in working for use in uses(statement)):
        groups.setdefault(TRUE if when is None else when, []).append(value)
    results: dict[tuple[Expr, Expr], Expr] = {}
    for when, group in groups.items():
        try:
            found = terms.simplify([scope.expand(v) for v in group], scope.assuming(when))
        except Contradiction:
            if when is TRUE:
                raise
            found = group
        results.update(((value, when), new) for value, new in zip(group, found, strict=True))
    done = {
        s: with_values(s, [results[v, TRUE if when is None else when] for v, when in uses(s)])
        for s in working
    }
    return [done.get(statement, statement) for statement in run]


def _with_blocks(old: Statement, new: Statement, scope: Scope, terms: _Terms) -> Block:
    """Facts come from the statement as it was written, like the terms that they are about."""
    inner = [(region.body, scope.inside(old, region)) for region in regions(old)]
    match new:
        case Load(var=var, guard=guard) if guard is FALSE:
            return (Let(var, zero_of(var.type), temporary=True, origin=new.origin),)
        case Assume(fact=fact) if fact is TRUE:
            return ()
        case If(condition=condition) if condition.op is ops.CONST:
            body = _block(*inner[not condition.value], terms)
            if any(isinstance(statement, Opaque) for statement in body):
                # The text may declare names, which need their braces.
                return (replace(new, condition=TRUE, then=body, otherwise=()),)
            return body
    return (with_bodies(new, [_block(body, known, terms) for body, known in inner]),)


class _Terms:
    """Simplifies one group of terms after another, and minds what the earlier groups computed."""

    def __init__(self, simplifier: Simplifier, model: CostModel) -> None:
        self._simplifier, self._model = simplifier, model
        self._computed: set[Expr] = set()
        self._results_with: dict[Expr, Expr] = {}  # by subterm of an input, the latest result

    def simplify(self, inputs: list[Expr], scope: Scope) -> list[Expr]:
        roots = [root for root in dict.fromkeys(inputs) if _may_change(root)]
        if not roots:
            return inputs
        nodes = [node for node in postorder(roots) if node.args]
        facts = scope.facts_about(roots)
        in_scope = set(variables_of([*roots, *facts]))
        # Earlier results of the same parts go along, so that what they hold counts as paid for.
        related = dict.fromkeys(self._results_with[n] for n in nodes if n in self._results_with)
        companions = [
            part
            for result in list(related)[-_MAX_COMPANIONS:]
            for part in _integers_in(result)
            if in_scope.issuperset(variables_of([part]))
        ][:_MAX_COMPANIONS]
        found = self._simplifier.simplify([*roots, *companions], assume=facts)[: len(roots)]
        found = [
            new if set(variables_of([new])) <= {*variables_of([old, *facts])} else old
            for old, new in zip(roots, found, strict=True)
        ]
        image = dict(zip(roots, self._cheaper(roots, found), strict=True))
        for root, result in image.items():
            self._computed.update(node for node in postorder([result]) if node.args)
            self._results_with.update((n, result) for n in postorder([root]) if n.args)
        return [image.get(root, root) for root in inputs]

    def _cheaper(self, roots: list[Expr], found: list[Expr]) -> list[Expr]:
        """A regrouping that saves an operation here may lose several that were there already."""
        kept = [old if new.args else new for old, new in zip(roots, found, strict=True)]
        paid = [node for node in postorder([*kept, *found]) if node in self._computed]
        if not paid:
            return found
        return min(found, kept, key=lambda terms: total_cost([*terms, *paid], self._model))


def _may_change(term: Expr) -> bool:
    # Expanding a let can give `x // 0` in code that never runs, which the simplifier would refuse.
    if term.risky and any(requirement(node) is FALSE for node in always_evaluated([term])):
        return False
    return bool(term.args) or (term.op is ops.VAR and not term.type.is_float)


def _integers_in(term: Expr) -> list[Expr]:
    """The largest integer subterms. A condition itself is no use within its own branch."""
    if term.type is INT:
        return [term] if term.args else []
    others = [node for node in postorder([term]) if node.type is not INT]
    return [arg for node in others for arg in node.args if arg.type is INT and arg.args]
