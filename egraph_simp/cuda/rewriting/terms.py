"""Simplifies a kernel's terms, either sparingly or with a free hand."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from egraph_simp.cost.model import CostModel
from egraph_simp.cost.total import total_cost
from egraph_simp.errors import Error
from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.kernel.ir import Block, Statement
from egraph_simp.kernel.passes.simplify import simplify_body
from egraph_simp.kernel.scope import Scope
from egraph_simp.kernel.structure import regions, uses, with_bodies, with_values
from egraph_simp.simplifier import Simplifier
from egraph_simp.terms import ops, types
from egraph_simp.terms.expr import TRUE, Expr, postorder, substitute, variables_of

if TYPE_CHECKING:
    from egraph_simp.rules.sets import RuleSet

_MAX_RUN = 24  # statements whose terms are weighed together
_MAX_TRIES = 200  # of subterms, in one run
_MAX_COMPANIONS = 8
_SUMS = (ops.ADD, ops.SUB)
_CHOICES = (ops.MIN, ops.MAX, ops.ABS, ops.WHERE, ops.BITAND)


class Simplify:
    def __init__(self, fuel: float, rules: RuleSet | None, without: Iterable[str]) -> None:
        self.fuel, self._rules = fuel, rules
        self._without = (without,) if isinstance(without, str) else tuple(without)
        self._simplifier = Simplifier(fuel=fuel, rules=rules, without=self._without)

    def regrouped(self, body: Block) -> Block:
        """The cheapest terms, whatever becomes of the author's sums."""
        return simplify_body(body, fuel=self.fuel, rules=self._rules, without=self._without)

    def sparingly(self, body: Block, scope: Scope, names: dict[Expr, str]) -> Block:
        """Changes only divisions and what the ranges decide. New terms inherit `names`."""
        return _Sparing(self._simplifier, min(self.fuel, QUICK_FUEL), names).block(body, scope, ())


def divisions(terms: Iterable[Expr]) -> list[Expr]:
    return [node for node in postorder(list(terms)) if node.op in ops.DIVISIONS]


class _Sparing:
    def __init__(self, simplifier: Simplifier, quick: float, names: dict[Expr, str]) -> None:
        self._simplifier, self._quick, self._names = simplifier, quick, names

    def block(self, body: Block, scope: Scope, paid: Sequence[Expr]) -> Block:
        """`paid` holds divisions that the code around has computed."""
        result: list[Statement] = []
        run: list[Statement] = []
        for statement in body:
            run.append(statement)
            after = scope.after(statement)
            if after is scope and len(run) < _MAX_RUN and statement is not body[-1]:
                continue
            for old, new in zip(run, self._run(run, scope, paid), strict=True):
                certain = [use.value for use in uses(new) if use.when is None]
                paid = list(dict.fromkeys((*paid, *_outermost(certain))))[-_MAX_COMPANIONS:]
                inner = [self.block(r.body, scope.inside(old, r), paid) for r in regions(old)]
                result.append(with_bodies(new, inner))
            run, scope = [], after
        return tuple(result)

    def _run(self, run: list[Statement], scope: Scope, paid: Sequence[Expr]) -> list[Statement]:
        every = [use for statement in run for use in uses(statement)]
        terms = self._terms([use.value for use in every], scope, paid)
        for when in dict.fromkeys(use.when for use in every):
            if when is not None and when is not TRUE:
                own = [n for n, use in enumerate(every) if use.when is when]
                others = _outermost([t for n, t in enumerate(terms) if n not in own])
                found = self._terms([terms[n] for n in own], scope.assuming(when), others)
                for n, term in zip(own, found, strict=True):
                    terms[n] = term
        rest = iter(terms)
        return [with_values(s, [next(rest) for _ in uses(s)]) for s in run]

    def _terms(self, roots: list[Expr], scope: Scope, paid: Sequence[Expr]) -> list[Expr]:
        if not any(root.args for root in roots):
            return roots
        facts = scope.facts_about(roots)
        roots = self._digits(roots, facts, paid, self._quick)
        return self._digits(self._cancelled(roots, facts, paid), facts, paid, None)

    def _simplified(self, terms: list[Expr], facts: Sequence[Expr], fuel: float | None) -> list[Expr]:
        try:
            found = self._simplifier.simplify(terms, assume=facts, fuel=fuel)
        except Error:  # the facts contradict each other, or it divides by zero: no run gets here
            return terms
        known = set(variables_of(terms))
        pairs = zip(terms, found, strict=True)
        return [new if known.issuperset(variables_of([new])) else old for old, new in pairs]

    def _replaced(self, roots: list[Expr], image: dict[Expr, Expr]) -> list[Expr]:
        named = [node for node in postorder(roots) if node in self._names]
        found = substitute([*roots, *named], image)
        for old, new in zip(named, found[len(roots) :], strict=True):
            if new.args:
                self._names.setdefault(new, self._names[old])
        return list(found[: len(roots)])

    def _digits(
        self, roots: list[Expr], facts: Sequence[Expr], paid: Sequence[Expr], fuel: float | None
    ) -> list[Expr]:
        """Simplifies the divisions jointly, so that one quotient may come from another."""
        own = _outermost(roots)
        if not own:
            return roots
        leaves = set(variables_of(own))
        near = [t for t in paid if t not in own and leaves.issuperset(variables_of([t]))]
        found = self._simplified([*own, *near[:_MAX_COMPANIONS]], facts, fuel)
        return self._replaced(roots, dict(zip(own, found, strict=False)))

    def _cancelled(self, roots: list[Expr], facts: Sequence[Expr], paid: Sequence[Expr]) -> list[Expr]:
        """From the leaves up, so that a change stays as small as it can."""
        seen: set[Expr] = set()
        for _ in range(_MAX_TRIES):
            node = next((n for n in postorder(roots) if n not in seen and _may_shrink(n)), None)
            if node is None:
                break
            (new,) = self._simplified([node], facts, self._quick)
            seen |= {node, new}
            if new is node:
                continue
            if new.args and new not in postorder([node]):
                if len(divisions([new])) >= len(divisions([node])):
                    continue
                changed = substitute(roots, {node: new})
                if _cost([*changed, *paid]) >= _cost([*roots, *paid]):
                    continue
            roots = self._replaced(roots, {node: new})
        return roots


def _cost(terms: list[Expr]) -> float:
    return total_cost(terms, CostModel())


def _may_shrink(node: Expr) -> bool:
    if node.op is ops.MUL or node.op in _SUMS:
        if any(arg.op is ops.CONST and arg.value in (0, node.op is ops.MUL) for arg in node.args):
            return True
        return node.op in _SUMS and all(divisions([arg]) for arg in node.args)
    return bool(node.args) and (node.type is types.BOOL or node.op in _CHOICES)


def _outermost(roots: Sequence[Expr]) -> list[Expr]:
    """The divisions that are used other than within a division."""
    found: dict[Expr, None] = {}
    seen, stack = set(), list(roots)[::-1]
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            if node.op in ops.DIVISIONS:
                found[node] = None
            else:
                stack += node.args[::-1]
    return list(found)
