"""One step of an explanation, which can be printed and checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, leaf, postorder, substitute, variables_of
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.types import INT

if TYPE_CHECKING:
    from egraph_simp.smt.verdict import Verdict

MAX_TEXT = 2000  # A display cuts a term after this many characters.
_WIDTH = 100
_ASCENDING = (ops.LT, ops.LE)


@dataclass(frozen=True)
class Step:
    """`before` equals `after` wherever the `conditions` hold, with division total as in rules."""

    name: str  # This names a rule, or a law of the normal form.
    before: Expr
    after: Expr
    conditions: tuple[Expr, ...] = ()
    branch: tuple[Expr, ...] = ()  # The step is taken only in the branch that these select.
    terms: tuple[Expr, ...] = field(default=(), repr=False)  # These are the roots after the step.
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
        return step_text(self, MAX_TEXT)


def step_text(step: Step, limit: int) -> str:
    """Describes a step, with each term cut after `limit` characters."""
    before, after = (excerpt(side, limit) for side in (step.before, step.after))
    lines = [f"{title(step)}: {before}  =>  {after}"]
    if len(lines[0]) > _WIDTH:
        lines = [f"{title(step)}:", f"   {before}", f"=> {after}"]
    return "\n    ".join([*lines, *remarks(step, limit)])


def without_ranges(terms: Sequence[Expr]) -> list[Expr]:
    free = {var: leaf(ops.VAR, var.type, var.value) for var in variables_of(terms)}
    return substitute(terms, free)


def _generalised(claim: Sequence[Expr]) -> tuple[Expr, ...]:
    """Replaces each dividend and non-polynomial part that both sides share by a variable."""
    hard: set[Expr] = set()
    for node in postorder(claim[:1]):
        if node.args and (node.op not in ops.RING or not hard.isdisjoint(node.args)):
            hard.add(node)
        if node.op in ops.DIVISIONS and node.args[0].args:
            hard.add(node.args[0])
    shared = [node for node in postorder(claim[1:2]) if node in hard and node.type is INT]
    names = {node: leaf(ops.VAR, INT, f"#{i}") for i, node in enumerate(shared)}
    return tuple(substitute(claim, names))


def title(step: Step) -> str:
    return f"{'rule ' * step.is_rule}{step.name}{', backwards' * step.backwards}"


def remarks(step: Step, limit: int) -> list[str]:
    """Returns a line for each kind of premise that the step rests on."""
    lines = {
        "inside the branch where": _listed(step.branch, limit),
        "since": _listed(step.conditions, limit),
        "under": ", ".join(sorted(step.permissions)),
        "trusted": "without proof" * step.trusted,
    }
    return [f"{opening} {text}" for opening, text in lines.items() if text]


def _listed(facts: Sequence[Expr], limit: int) -> str:
    """Joins the facts with commas, and writes `0 <= x` followed by `x < n` as `0 <= x < n`."""
    texts: list[str] = []
    middle = None
    for fact in facts:
        text = excerpt(fact, limit)
        if fact.op in _ASCENDING and fact.args[0] is middle:
            texts[-1] += f" {fact.op.symbol} {excerpt(fact.args[1], limit)}"
        else:
            texts.append(text)
        chains = fact.op in _ASCENDING and fact.args[1].op is not ops.CONST
        middle = fact.args[1] if chains else None
    return ", ".join(texts)
