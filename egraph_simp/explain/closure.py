"""Congruence closure that remembers the cause of each merge, which egglog does not tell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from egraph_simp.egraph.language import forms
from egraph_simp.explain.steps import Step
from egraph_simp.terms.expr import Expr, postorder


class Link(NamedTuple):
    """An equality of two terms, which a rule, equal `operands` or else the normal form gives."""

    a: Expr
    b: Expr
    rule: Step | None = None
    operands: tuple[tuple[Expr, Expr], ...] = ()


class Closure:
    """Classes of equal terms.

    The links of a class form a tree, and a link between operands is older than that of their users.
    """

    def __init__(self, terms: Iterable[Expr]) -> None:
        self.terms = postorder(terms)
        self._class = {term: number for number, term in enumerate(self.terms)}
        self._members = [[term] for term in self.terms]
        self._users: list[list[Expr]] = [[] for _ in self.terms]
        self._links: defaultdict[Expr, list[Link]] = defaultdict(list)
        self._table: dict[Hashable, Expr] = {}
        for term in self.terms:
            for arg in term.args:
                self._users[self._class[arg]].append(term)
        self._close([term for term in self.terms if term.args])

    def find(self, term: Expr) -> int:
        return self._class[term]

    def signature(self, term: Expr) -> Hashable:
        """Returns a key that is the same for operations that are one e-node."""
        if not term.args:
            return term
        ways = forms(term.op, [self._class[arg] for arg in term.args])
        return ways[0][0], min(tuple(args) for _, args in ways)

    def merge(self, link: Link) -> None:
        self._close(self._join(link))

    def _join(self, link: Link) -> list[Expr]:
        """Returns the terms whose signatures changed."""
        small, large = sorted(map(self.find, link[:2]), key=lambda c: len(self._members[c]))
        if small == large:
            return []
        self._links[link.a].append(link)
        self._links[link.b].append(link)
        self._class.update(dict.fromkeys(self._members[small], large))
        self._members[large] += self._members[small]
        self._users[large] += self._users[small]
        return self._users[small].copy()

    def _close(self, pending: list[Expr]) -> None:
        while pending:
            term = pending.pop()
            twin = self._table.setdefault(self.signature(term), term)
            if self.find(twin) != self.find(term):
                pending += self._join(Link(term, twin, operands=self._paired(term, twin)))

    def _paired(self, a: Expr, b: Expr) -> tuple[tuple[Expr, Expr], ...]:
        pairs = tuple(zip(a.args, b.args, strict=True))
        if a.op is b.op and all(self.find(x) == self.find(y) for x, y in pairs):
            return pairs
        return tuple(zip(a.args, (b.args[1], b.args[0], *b.args[2:]), strict=True))

    def path(self, start: Expr, goal: Expr) -> list[tuple[Link, bool]]:
        """Returns the links between two equal terms, and whether each leads from `a` to `b`."""
        onward: dict[Expr, Link | None] = {goal: None}
        stack = [goal]
        while start not in onward:
            for link in self._links[term := stack.pop()]:
                if (other := link.b if link.a is term else link.a) not in onward:
                    onward[other] = link
                    stack.append(other)
        path = []
        while (step := onward[start]) is not None:
            path.append((step, step.a is start))
            start = step.b if step.a is start else step.a
        return path


def closed(terms: Iterable[Expr], links: Sequence[Link]) -> Closure:
    """Closes these terms and the links' own. An earlier link is preferred as a cause."""
    closure = Closure([*terms, *(term for link in links for term in link[:2])])
    for link in links:
        closure.merge(link)
    return closure
