"""An explanation and its steps, as users see them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from egraph_simp.explain.sums import RING
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, leaf, postorder, substitute, variables_of
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.types import INT

if TYPE_CHECKING:
    from egraph_simp.smt.verdict import Verdict

_MAX_TEXT = 2000  # characters of one term, in a display
_WIDTH = 100
_ASCENDING = (ops.LT, ops.LE)


@dataclass(frozen=True)
class Step:
    """`before` equals `after` wherever the `conditions` hold, with division total as in rules."""

    name: str  # of a rule, or of a step of the normal form
    before: Expr
    after: Expr
    conditions: tuple[Expr, ...] = ()
    branch: tuple[Expr, ...] = ()  # the step is taken only in the branch that these select
    terms: tuple[Expr, ...] = field(default=(), repr=False)  # the whole expressions afterwards
    is_rule: bool = False
    backwards: bool = False
    permissions: frozenset[str] = frozenset()
    trusted: bool = False

    def check(self) -> Verdict:
        """Asks Z3, which is told only the conditions, and not even the variables' ranges."""
        from egraph_simp.smt.check import check_equal

        # A permission speaks of what a rule's left side evaluates.
        sides = (self.after, self.before) if self.backwards else (self.before, self.after)
        claim = without_ranges([*sides, *self.conditions])
        for left, right, *conditions in dict.fromkeys([_generalised(claim), tuple(claim)]):
            if verdict := check_equal(left, right, conditions, total=True, allow=self.permissions):
                break
        return verdict

    def __str__(self) -> str:
        before, after = (excerpt(side, _MAX_TEXT) for side in (self.before, self.after))
        lines = [f"{title(self)}: {before}  =>  {after}"]
        if len(lines[0]) > _WIDTH:
            lines = [f"{title(self)}:", f"   {before}", f"=> {after}"]
        return "\n    ".join([*lines, *remarks(self)])


@dataclass(frozen=True, repr=False)
class Explanation:
    """The steps from the inputs to the results. Iterate over it, or print it."""

    inputs: tuple[Expr, ...]
    steps: tuple[Step, ...]

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: int) -> Step:
        return self.steps[index]

    def __str__(self) -> str:
        lines = [f"input:  {excerpt(term, _MAX_TEXT)}" for term in self.inputs]
        if not self.steps:
            return "\n".join([*lines, "no steps: the result is the input"])
        lines += [f"{number:2}. {step}" for number, step in enumerate(self.steps, 1)]
        lines += [f"result: {excerpt(term, _MAX_TEXT)}" for term in self.steps[-1].terms]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from egraph_simp.explain.notebook import explanation_html

        return explanation_html(self)


def without_ranges(terms: Sequence[Expr]) -> list[Expr]:
    free = {var: leaf(ops.VAR, var.type, var.value) for var in variables_of(terms)}
    return substitute(terms, free)


def _generalised(claim: Sequence[Expr]) -> tuple[Expr, ...]:
    """With a variable for each dividend and hard part that the two sides share."""
    hard: set[Expr] = set()
    for node in postorder(claim[:1]):
        if node.args and (node.op not in RING or not hard.isdisjoint(node.args)):
            hard.add(node)
        if node.op in ops.DIVISIONS and node.args[0].args:
            hard.add(node.args[0])
    shared = [node for node in postorder(claim[1:2]) if node in hard and node.type is INT]
    names = {node: leaf(ops.VAR, INT, f"#{i}") for i, node in enumerate(shared)}
    return tuple(substitute(claim, names))


def title(step: Step) -> str:
    return f"{'rule ' * step.is_rule}{step.name}{', backwards' * step.backwards}"


def remarks(step: Step) -> list[str]:
    """All that the step rests on, in words."""
    lines = {
        "inside the branch where": _listed(step.branch),
        "since": _listed(step.conditions),
        "under": ", ".join(sorted(step.permissions)),
        "trusted": "without proof" * step.trusted,
    }
    return [f"{opening} {text}" for opening, text in lines.items() if text]


def _listed(facts: Sequence[Expr]) -> str:
    """`0 <= x` and then `x < n` read as `0 <= x < n`."""
    texts: list[str] = []
    middle = None
    for fact in facts:
        text = excerpt(fact, _MAX_TEXT)
        if fact.op in _ASCENDING and fact.args[0] is middle:
            texts[-1] += f" {fact.op.symbol} {excerpt(fact.args[1], _MAX_TEXT)}"
        else:
            texts.append(text)
        chains = fact.op in _ASCENDING and fact.args[1].op is not ops.CONST
        middle = fact.args[1] if chains else None
    return ", ".join(texts)
