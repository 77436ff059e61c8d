"""Connects terms that the normal form found equal, by working from both ends until they meet."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from dataclasses import replace

from egraph_simp.explain import laws
from egraph_simp.explain.knowledge import Knowledge, RingForms
from egraph_simp.explain.steps import Step
from egraph_simp.explain.sums import is_linear
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, make, postorder, substitute
from egraph_simp.terms.order import canonical
from egraph_simp.terms.types import BOOL

Terms = tuple[Expr, ...]
Finder = Callable[[Expr, Knowledge], Step | None]

_MAX_STEPS = 120
_MAX_WORK = 300_000  # Each step rebuilds the whole terms.
_MAX_TERMS = 20_000
_MAX_JOINT = 64  # In a longer list, looking for each term in the others takes too long.
_MAX_BRANCHES = 3
_MAX_EXPANSIONS = 3  # More expansions of remainders than this are told as one step.
_REGROUP, _REORDER, _WHOLE = "regroup", "reorder", "normal form"
_INVERSES = {laws.COLLECT: _REGROUP, laws.EXPAND: "form remainder"}


def connect(start: Terms, goal: Terms, known: Knowledge) -> list[Step]:
    """Returns steps from `start` to `goal`, which are equal under what is known."""
    size = len(postorder([*start, *goal]))
    if size <= _MAX_TERMS:
        return _Derivation(start, goal, known, min(_MAX_STEPS, _MAX_WORK // (size + 1))).steps()
    end = _Frontier(start)
    for i, (a, b) in enumerate(zip(start, goal, strict=True)):
        if a is not b:
            end.take(Step(_WHOLE, a, b, known.reasons(a, b)), {i: b})
    return end.steps


class _Frontier:
    """The terms at one end, and the steps that led to them."""

    def __init__(self, terms: Terms) -> None:
        self.origin = terms
        self.steps: list[Step] = []

    @property
    def terms(self) -> Terms:
        return self.steps[-1].terms if self.steps else self.origin

    def take(self, step: Step, changed: Mapping[int, Expr]) -> None:
        terms = tuple(changed.get(i, term) for i, term in enumerate(self.terms))
        self.steps.append(replace(step, terms=terms))

    def reversed_steps(self) -> list[Step]:
        earlier = [self.origin, *(step.terms for step in self.steps)]
        return [
            replace(step, before=step.after, after=step.before, terms=terms, backwards=True)
            for step, terms in zip(self.steps, earlier, strict=False)
        ][::-1]


class _Derivation:
    def __init__(self, start: Terms, goal: Terms, known: Knowledge, budget: int) -> None:
        self._ahead, self._back = _Frontier(start), _Frontier(goal)
        self._known, self._budget = known, budget
        self._shape, self._loose_shape = RingForms(), RingForms(remainders=True)

    def steps(self) -> list[Step]:
        ahead, back = self._ahead, self._back
        self._advance(ahead, back, _early_step)
        self._advance(ahead, back, _simplify)
        self._advance(back, ahead, _simplify)
        self._advance(ahead, back, self._by_counterpart())
        for i in self._differing(self._shape):
            self._arm_by_arm(i)
        marks, differing = (len(ahead.steps), len(back.steps)), self._differing(self._loose_shape)
        self._advance(ahead, back, _expand)
        self._advance(back, ahead, _expand)
        self._advance(ahead, back, self._by_counterpart())
        is_brief = len(ahead.steps) + len(back.steps) - sum(marks) <= _MAX_EXPANSIONS
        is_done = is_brief and not self._differing(self._shape)
        if not is_done and not set(differing).difference(self._differing(self._loose_shape)):
            del ahead.steps[marks[0] :], back.steps[marks[1] :]  # The expansions explained nothing.
        self._finish()
        return _condensed([*ahead.steps, *back.reversed_steps()], ahead.origin)

    def _differing(self, shape: RingForms) -> list[int]:
        pairs = enumerate(zip(self._ahead.terms, self._back.terms, strict=True))
        return [i for i, (a, b) in pairs if shape(a) != shape(b)]

    def _advance(self, end: _Frontier, other: _Frontier, find: Finder) -> None:
        """Takes steps from the leaves up, but leaves alone what the other end has too."""
        wanted = [other.terms[i] for i in self._differing(self._shape)]
        kept = {self._shape(node) for node in postorder(wanted) if node.op not in ops.RING}
        search = _StepFinder(find, self._known, lambda node: self._shape(node) in kept)
        while self._budget > 0 and (differing := self._differing(self._shape)):
            if (found := search.step([end.terms[i] for i in differing])) is None:
                return
            self._budget -= 1
            end.take(found[0], dict(zip(differing, found[1], strict=True)))

    def _by_counterpart(self) -> Finder:
        """Returns a finder that turns an operation into an equal subterm of the other end."""
        key = self._known.analysis.key
        counterparts: dict[Hashable, Expr] = {}
        for node in postorder(self._back.terms[i] for i in self._differing(self._shape)):
            counterparts.setdefault(key(node), node)

        def find(term: Expr, known: Knowledge) -> Step | None:
            if known.branch or term.op in ops.RING or term.op is ops.WHERE:
                return None
            other = counterparts.get(key(term), term)
            is_alike = self._loose_shape(other) == self._loose_shape(term)
            return None if is_alike else self._single_step(term, other)

        return find

    def _arm_by_arm(self, i: int) -> None:
        """Connects two choices with equal conditions arm by arm, each under its own condition."""
        ahead, known, goal = self._ahead, self._known, self._back.terms[i]
        if not (ahead.terms[i].op is goal.op is ops.WHERE) or len(known.branch) >= _MAX_BRANCHES:
            return
        condition, wanted = ahead.terms[i].args[0], goal.args[0]
        if self._shape(condition) != self._shape(wanted):
            if not known.equal(condition, wanted):
                return
            self._everywhere(self._single_step(condition, wanted))
        condition = ahead.terms[i].args[0]
        for place, fact in ((1, condition), (2, ~condition)):
            args = list(ahead.terms[i].args)
            inner = known.inside(fact)
            if inner and self._shape(args[place]) != self._shape(goal.args[place]):
                arms = _Derivation((args[place],), (goal.args[place],), inner, self._budget)
                for step in arms.steps():
                    self._budget -= 1
                    args[place] = step.terms[0]
                    branch = step.branch or (inner.branch if step.conditions else ())
                    ahead.take(replace(step, branch=branch), {i: make(ops.WHERE, *args)})

    def _finish(self) -> None:
        """Connects the remaining roots, the shallowest first, as one may be a part of another."""
        ahead, goals = self._ahead, self._back.terms
        finished: list[int] = []
        for i in sorted(range(len(goals)), key=lambda i: ahead.terms[i].depth):
            if ahead.terms[i] is not goals[i]:
                step = self._single_step(ahead.terms[i], goals[i])
                if len(goals) <= _MAX_JOINT:
                    self._everywhere(step, finished)
                else:
                    ahead.take(step, {i: goals[i]})
            finished.append(i)

    def _everywhere(self, step: Step, but: Container[int] = ()) -> None:
        terms = substitute(self._ahead.terms, {step.before: step.after})
        self._ahead.take(step, {i: term for i, term in enumerate(terms) if i not in but})

    def _single_step(self, a: Expr, b: Expr) -> Step:
        """Returns one step between equal terms that no single law connects."""
        if self._shape(a) == self._shape(b):
            x, y = canonical([a, b])
            return Step(_REORDER if x is y else _REGROUP, a, b)
        if self._loose_shape(a) == self._loose_shape(b):
            return Step("trade remainders and quotients", a, b)
        return Step(_step_name(a, b), a, b, self._known.reasons(a, b))


def _step_name(a: Expr, b: Expr) -> str:
    if a.type is BOOL:
        compares = all(t.args and t.args[0].type is not BOOL for t in (a, b))
        return "restate comparison" if compares else "restate condition"
    if a.op is b.op is ops.WHERE and a.args[1] is b.args[2] and a.args[2] is b.args[1]:
        return "swap branches"
    return _WHOLE


def _early_step(term: Expr, known: Knowledge) -> Step | None:
    """Finds a step that must precede the simplification of the operands.

    Simplifying them first would disguise digits, and be wasted on an arm that is never taken.
    """
    if term.op in ops.RING:
        return laws.first_step(laws.digits, term, known)
    return laws.first_step(laws.of_operation, term, known) if term.op is ops.WHERE else None


def _simplify(term: Expr, known: Knowledge) -> Step | None:
    if term.op in ops.RING:
        return _early_step(term, known) or laws.first_step(laws.like_terms, term, known)
    return laws.first_step(laws.of_operation, term, known) or laws.decided(term, known)


def _expand(term: Expr, known: Knowledge) -> Step | None:
    if term.op in ops.RING:
        return None
    return _simplify(term, known) or laws.first_step(laws.remainder_by_quotient, term, known)


class _StepFinder:
    """Finds the innermost step, and does not look twice where there was none."""

    def __init__(self, find: Finder, known: Knowledge, is_kept: Callable[[Expr], bool]) -> None:
        self._find, self._known, self._is_kept = find, known, is_kept
        self._done: set[Expr] = set()
        self._branches: dict[Expr, _StepFinder | None] = {}

    def __contains__(self, term: object) -> bool:
        assert isinstance(term, Expr)
        return term in self._done or (term.op not in ops.RING and self._is_kept(term))

    def step(self, roots: Sequence[Expr]) -> tuple[Step, list[Expr]] | None:
        """Returns a step, and the roots after it."""
        nodes = postorder(roots, self)
        whole = {*roots, *(arg for node in nodes if not is_linear(node) for arg in node.args)}
        for node in nodes:
            if node.args and (node in whole or not is_linear(node)):
                if step := self._find(node, self._known):
                    step = replace(step, branch=self._known.branch if step.conditions else ())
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
                self._branches[condition] = (
                    None if known is None else _StepFinder(self._find, known, self._is_kept)
                )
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
