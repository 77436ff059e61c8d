"""Connects terms that the normal form found equal, by working from both ends until they meet."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from egraph_simp.explain import laws
from egraph_simp.explain.knowledge import RING, Knowledge, Shapes
from egraph_simp.explain.steps import Step
from egraph_simp.explain.sums import is_linear
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, make, postorder, substitute
from egraph_simp.terms.order import canonical
from egraph_simp.terms.types import BOOL

Terms = tuple[Expr, ...]
Finder = Callable[[Expr, Knowledge], Step | None]

_MAX_STEPS = 120
_MAX_WORK = 300_000  # each step rebuilds the whole terms
_MAX_TERMS = 20_000
_MAX_BRANCHES = 3
_REGROUP, _REORDER = "regroup", "reorder"
_INVERSES = {laws.COLLECT: _REGROUP, laws.EXPAND: "form remainder"}


def connect(start: Terms, goal: Terms, known: Knowledge) -> list[Step]:
    """Steps from `start` to `goal`, which are equal under what is known."""
    size = len(postorder([*start, *goal]))
    if size > _MAX_TERMS:
        end = _End(start)
        for i, (a, b) in enumerate(zip(start, goal, strict=True)):
            if a is not b:
                end.set(i, Step("normal form", a, b, known.reasons(a, b)))
        return end.steps
    return _Derivation(start, goal, known, min(_MAX_STEPS, _MAX_WORK // max(size, 1))).steps()


class _End:
    """The terms at one end, and the steps that led to them."""

    def __init__(self, terms: Terms) -> None:
        self.origin = terms
        self.steps: list[Step] = []

    @property
    def terms(self) -> Terms:
        return self.steps[-1].terms if self.steps else self.origin

    def set(self, index: int, step: Step) -> None:
        terms = (*self.terms[:index], step.after, *self.terms[index + 1 :])
        self.steps.append(replace(step, terms=terms))

    def turned_round(self) -> list[Step]:
        earlier = [self.origin, *(step.terms for step in self.steps)]
        return [
            replace(step, before=step.after, after=step.before, terms=terms, backwards=True)
            for step, terms in zip(self.steps, earlier, strict=False)
        ][::-1]


class _Derivation:
    def __init__(self, start: Terms, goal: Terms, known: Knowledge, budget: int) -> None:
        self._ahead, self._back = _End(start), _End(goal)
        self._known, self._budget, self._shape = known, budget, Shapes()

    def steps(self) -> list[Step]:
        ahead, back = self._ahead, self._back
        self._advance(ahead, back, _simplify)
        self._advance(back, ahead, _simplify)
        self._advance(ahead, back, self._by_counterpart())
        marks = len(ahead.steps), len(back.steps)
        apart = self._apart()
        self._advance(ahead, back, _expand)
        self._advance(back, ahead, _expand)
        self._advance(ahead, back, self._by_counterpart())
        if self._apart() == apart:  # the expansions explained nothing
            del ahead.steps[marks[0] :], back.steps[marks[1] :]
        for i, goal in enumerate(back.terms):
            if (term := ahead.terms[i]) is not goal:
                ahead.set(i, self._leap(term, goal))
        return _condensed([*ahead.steps, *back.turned_round()], ahead.origin)

    def _apart(self) -> list[int]:
        pairs = enumerate(zip(self._ahead.terms, self._back.terms, strict=True))
        return [i for i, (a, b) in pairs if self._shape(a) != self._shape(b)]

    def _advance(self, end: _End, other: _End, find: Finder) -> None:
        """Takes steps from the leaves up, but leaves alone what the other end has too."""
        wanted = [other.terms[i] for i in self._apart()]
        kept = {self._shape(node) for node in postorder(wanted) if node.op not in RING}
        search = _Search(find, self._known, lambda node: self._shape(node) in kept)
        while self._budget > 0 and (apart := self._apart()):
            roots = [end.terms[i] for i in apart]
            if (found := search.step(roots)) is None:
                return
            self._budget -= 1
            step, changed = found
            image = dict(zip(apart, changed, strict=True))
            terms = tuple(image.get(i, term) for i, term in enumerate(end.terms))
            end.steps.append(replace(step, terms=terms))

    def _by_counterpart(self) -> Finder:
        """Turns an operation into the subterm of the other end that has its normal form."""
        key = self._known.analysis.key
        counterparts: dict[Hashable, Expr] = {}
        for node in postorder(self._back.terms[i] for i in self._apart()):
            counterparts.setdefault(key(node), node)

        def find(term: Expr, known: Knowledge) -> Step | None:
            if known.branch or term.op in RING or (other := counterparts.get(key(term))) is None:
                return None
            return None if self._shape(other) == self._shape(term) else self._leap(term, other)

        return find

    def _leap(self, a: Expr, b: Expr) -> Step:
        """One step between equal terms that no single law connects."""
        if self._shape(a) == self._shape(b):
            x, y = canonical([a, b])
            return Step(_REORDER if x is y else _REGROUP, a, b)
        return Step(_topic(a, b), a, b, self._known.reasons(a, b))


def _topic(a: Expr, b: Expr) -> str:
    if a.type is BOOL:
        compares = all(t.args and t.args[0].type is not BOOL for t in (a, b))
        return "restate comparison" if compares else "restate condition"
    if a.op is b.op is ops.WHERE and a.args[1] is b.args[2] and a.args[2] is b.args[1]:
        return "swap branches"
    return "normal form"


def _simplify(term: Expr, known: Knowledge) -> Step | None:
    if term.op in RING:
        return laws.first_step(laws.of_sum, term, known)
    return laws.first_step(laws.of_operation, term, known) or laws.decided(term, known)


def _expand(term: Expr, known: Knowledge) -> Step | None:
    if term.op in RING:
        return None
    return _simplify(term, known) or laws.first_step(laws.remainder_by_quotient, term, known)


class _Search:
    """Finds the innermost step, and does not look twice where there was none."""

    def __init__(self, find: Finder, known: Knowledge, is_kept: Callable[[Expr], bool]) -> None:
        self._find, self._known, self._is_kept = find, known, is_kept
        self._done: set[Expr] = set()
        self._branches: dict[Expr, _Search | None] = {}

    def __contains__(self, term: object) -> bool:
        assert isinstance(term, Expr)
        return term in self._done or (term.op not in RING and self._is_kept(term))

    def step(self, roots: Sequence[Expr]) -> tuple[Step, list[Expr]] | None:
        """The step, and the roots after it."""
        nodes = postorder(roots, self)
        whole = {*roots, *(arg for node in nodes if not is_linear(node) for arg in node.args)}
        for node in nodes:
            if node.args and (node in whole or not is_linear(node)):
                if step := self._find(node, self._known):
                    step = replace(step, branch=self._known.branch)
                    return step, substitute(roots, {node: step.after})
                if found := self._in_branches(node):
                    return found[0], substitute(roots, {node: found[1]})
                self._done.add(node)
        return None

    def _in_branches(self, node: Expr) -> tuple[Step, Expr] | None:
        if node.op not in ops.LAZY or len(self._known.branch) >= _MAX_BRANCHES:
            return None
        for i, arg in enumerate(node.args[1:], 1):
            condition = node.args[0] if i == 1 and node.op is not ops.OR else ~node.args[0]
            if condition not in self._branches:
                known = self._known.inside(condition)
                self._branches[condition] = known and _Search(self._find, known, self._is_kept)
            if (search := self._branches[condition]) is not None and (found := search.step([arg])):
                return found[0], make(node.op, *node.args[:i], *found[1], *node.args[i + 1 :])
        return None


def _condensed(steps: list[Step], start: Terms) -> list[Step]:
    """Joins the steps in a row that only rearrange one sum."""
    plain = (laws.COLLECT, _REGROUP, _REORDER)
    result: list[Step] = []
    for step in steps:
        last = result[-1] if result else None
        if last and last.name in plain and step.name in plain and last.after is step.before:
            earlier = result[-2].terms if len(result) > 1 else start
            changes = zip(earlier, step.terms, strict=True)
            if all(a is b or (a is last.before and b is step.after) for a, b in changes):
                result[-1] = Step(_REGROUP, last.before, step.after, terms=step.terms)
                continue
        if step.backwards and step.name in _INVERSES:
            step = replace(step, name=_INVERSES[step.name], backwards=False)
        result.append(step)
    return result
