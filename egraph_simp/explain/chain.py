"""Builds an explanation from the rules that the e-graph needed, and the laws between them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from egraph_simp.engine.settings import Settings
from egraph_simp.explain.derivation import Terms, connect
from egraph_simp.explain.explanation import Explanation
from egraph_simp.explain.history import History, replay
from egraph_simp.explain.knowledge import Knowledge
from egraph_simp.explain.rewrites import Rewrite, rewrites
from egraph_simp.explain.steps import Step
from egraph_simp.terms.definedness import conjuncts, definedness
from egraph_simp.terms.expr import Expr, postorder, substitute
from egraph_simp.terms.order import canonical

_MAX_NEEDS = 64  # An input with more conditions of definedness keeps them all, unproved.


def explain(inputs: Terms, results: Terms, settings: Settings, fuel: float) -> Explanation:
    history = replay(inputs, settings, fuel) if inputs != results else None
    steps: list[Step] = []
    terms = list(inputs)
    for needs, places in _by_needs(inputs, results, settings.assume).items():
        start, goal = (tuple(row[i] for i in places) for row in (inputs, results))
        rules = _rules(history, places) if history else ()
        for step in _steps(start, rules, goal, Knowledge(settings.assume, needs)):
            for i, term in zip(places, step.terms, strict=True):
                terms[i] = term
            steps.append(replace(step, terms=tuple(terms)))
    chain = _without_detours(inputs, steps)
    costs = map(settings.cost, [inputs, *(step.terms for step in chain)])
    return Explanation(inputs, chain, tuple(costs))


def _without_detours(terms: Terms, steps: Sequence[Step]) -> tuple[Step, ...]:
    """Goes on from the last time that the chain passes through the same terms."""
    onward = {step.terms: i for i, step in enumerate(steps, 1)}
    kept = []
    while (i := onward.get(terms, 0)) < len(steps):
        kept.append(steps[i])
        terms = steps[i].terms
    return tuple(kept)


def _by_needs(inputs: Terms, results: Terms, assume: Sequence[Expr]) -> dict[Terms, list[int]]:
    """Groups the inputs that changed by the further facts that hold where they are defined.

    That one input divides by `n` says nothing of `n` in another, which may be its mask.
    """
    analysis = Knowledge(assume).analysis
    groups: dict[Terms, list[int]] = {}
    for i, term in enumerate(inputs):
        if term is not results[i]:
            needs = conjuncts(definedness(term))
            if len(needs) <= _MAX_NEEDS:
                needs = [need for need in needs if not analysis.proves(need)]
            groups.setdefault(tuple(needs), []).append(i)
    return groups


def _rules(history: History, places: Sequence[int]) -> Iterator[Rewrite]:
    if not any(link.rule for link in history.links):
        return
    links = [*history.links, *(link for i in places for link in history.root_links[i])]
    pairs = [(history.inputs[i], history.results[i]) for i in places]
    for step, *sides in rewrites(pairs, links):
        left, right, *conditions = history.restore([step.before, step.after, *step.conditions])
        whole = replace(step, before=left, after=right, conditions=tuple(conditions))
        yield Rewrite(whole, *(tuple(history.restore(side)) for side in sides))


def _steps(start: Terms, rules: Iterable[Rewrite], goal: Terms, known: Knowledge) -> Iterator[Step]:
    for step, before, after in rules:
        if (direct := _as_written(start, Rewrite(step, before, after))) is None:
            yield from connect(start, before, known)
        yield (step := direct or replace(step, terms=after))
        start = step.terms
    yield from connect(start, goal, known)


def _as_written(start: Terms, rewrite: Rewrite) -> Step | None:
    """Applies the rule to `start` itself, if the step before it would only commute operands."""
    if canonical(start) == canonical(rewrite.before):
        nodes = postorder(start)
        (left,) = canonical([rewrite.step.before])
        for term in (
            term for term, own in zip(nodes, canonical(nodes), strict=True) if own is left
        ):
            terms = substitute(start, {term: rewrite.step.after})
            if canonical(terms) == canonical(rewrite.after):
                return replace(rewrite.step, before=term, terms=tuple(terms))
    return None
