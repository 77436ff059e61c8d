"""Finds the rule applications that an e-graph needed to get from some terms to others."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

from egraph_simp.explain.closure import Closure, Link, closed
from egraph_simp.explain.steps import Step
from egraph_simp.terms.expr import Expr, make

Pair = tuple[Expr, Expr]
_MAX_WORK = 200_000  # This many terms may be closed again in looking for rules that can be spared.


class Rewrite(NamedTuple):
    """A rule, and the terms around it. The normal form leads from one rewrite to the next."""

    step: Step
    before: tuple[Expr, ...]
    after: tuple[Expr, ...]


def rewrites(pairs: Sequence[Pair], links: Sequence[Link]) -> list[Rewrite]:
    """Leads along pairs that the links connect, with as few rules as are easily found."""
    terms = [term for pair in (*pairs, *(link[:2] for link in links)) for term in pair]
    plain = [link for link in links if link.rule is None]
    closure = closed(terms, [*plain, *(link for link in links if link.rule is not None)])
    needed = _rules_used(closure, pairs)
    for spare in needed[::-1][: _MAX_WORK // len(closure.terms)]:
        rest = [link for link in needed if link is not spare]
        trial = closed(terms, [*plain, *rest])
        if all(trial.find(a) == trial.find(b) for a, b in pairs):
            needed, closure = rest, trial
    return _Unfolding(closure, closed(terms, plain)).of(pairs)


def _rules_used(closure: Closure, pairs: Sequence[Pair]) -> list[Link]:
    seen: dict[int, Link] = {}
    stack = list(pairs)
    while stack:
        for link, _ in closure.path(*stack.pop()):
            if id(link) not in seen:
                seen[id(link)] = link
                stack += link.operands
    return [link for link in seen.values() if link.rule is not None]


class _Unfolding:
    def __init__(self, closure: Closure, without_rules: Closure) -> None:
        self._closure, self._without_rules = closure, without_rules
        self._found: dict[Pair, list[Rewrite]] = {}

    def of(self, pairs: Sequence[Pair]) -> list[Rewrite]:
        """Returns the rewrites.

        Each generator yields the pairs that it needs first, so nothing recurses.
        """
        stack = [self._between(*pair) for pair in pairs]
        while stack:
            if (pair := next(stack[-1], None)) is None:
                stack.pop()
            elif pair not in self._found:
                stack.append(self._between(*pair))
        return self._side_by_side(pairs)

    def _between(self, start: Expr, goal: Expr) -> Generator[Pair, None, None]:
        found: list[Rewrite] = []
        is_plain = self._without_rules.find(start) == self._without_rules.find(goal)
        for link, forwards in () if is_plain else self._closure.path(start, goal):
            a, b = (link.a, link.b) if forwards else (link.b, link.a)
            if link.rule is not None:
                step = replace(link.rule, before=a, after=b, backwards=not forwards)
                found.append(Rewrite(step, (a,), (b,)))
            elif link.operands:
                pairs = [(x, y) if forwards else (y, x) for x, y in link.operands]
                yield from pairs
                for step, *sides in self._side_by_side(pairs):
                    before, after = (make(link.a.op, *args) for args in sides)
                    found.append(Rewrite(step, (before,), (after,)))
        self._found[start, goal] = found

    def _side_by_side(self, pairs: Sequence[Pair]) -> list[Rewrite]:
        """Merges the terms' rewrites.

        A rule that several need next in a shared part is one step.
        """
        queues = [self._found[pair][::-1] for pair in pairs]
        terms = [start for start, _ in pairs]
        merged = []
        while any(queues):
            step = next(queue for queue in queues if queue)[-1].step
            before = terms.copy()
            for i, queue in enumerate(queues):
                if queue and queue[-1].step == step:
                    _, (before[i],), (terms[i],) = queue.pop()
            merged.append(Rewrite(step, tuple(before), tuple(terms)))
        return merged
