"""A chain of steps from inputs to results, and the choice of the few that a display shows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from egraph_simp.explain.steps import MAX_TEXT, Step, remarks, step_text, title
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.markup import note, table, term_code, text_lines
from egraph_simp.terms.printer import excerpt

_MAX_WHOLE_CHAIN = 3  # A chain of at most this many steps is always shown whole.
_MAX_KEY_STEPS = 5
_MAX_SHORT_ROOTS = 4
_MAX_SHORT_TEXT = 200  # The short display cuts a term after this many characters.
_NO_STEPS = "no steps: the result is the input"


@dataclass(frozen=True, repr=False)
class Explanation:
    """The steps from the inputs to the results.

    Iterating and indexing reach every step. A display shows only the key steps, and that of
    `full` shows them all.
    """

    inputs: tuple[Expr, ...]
    steps: tuple[Step, ...]
    costs: tuple[float, ...]  # The cost of the inputs comes first, and then that after each step.
    is_full: bool = False

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: int) -> Step:
        return self.steps[index]

    @property
    def full(self) -> Explanation:
        """The same explanation, which displays every step."""
        return replace(self, is_full=True)

    def __str__(self) -> str:
        lines = self._root_lines("input: ", self.inputs)
        if not self.steps:
            return "\n".join([*lines, _NO_STEPS])
        for index, change in (shown := self._shown()).items():
            lines.append(f"{index + 1:2}. {step_text(self[index], self._text_limit)}{change}")
        lines += self._root_lines("result:", self.steps[-1].terms)
        return "\n".join([*lines, *self._footer(len(shown))])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        if not self.steps:
            return note(_NO_STEPS)
        shown = self._shown()
        rows = [
            [
                text_lines([f"{index + 1}. {title(self[index])}{change}"]),
                term_code(self[index].before),
                term_code(self[index].after),
                text_lines(remarks(self[index], self._text_limit)),
            ]
            for index, change in shown.items()
        ]
        footer = "".join(map(note, self._footer(len(shown))))
        return table(("Step", "Before", "After", "Conditions"), rows) + footer

    @property
    def _text_limit(self) -> int:
        return MAX_TEXT if self.is_full else _MAX_SHORT_TEXT

    def _shown(self) -> dict[int, str]:
        """Returns the index of each step that is displayed, with a note on its effect on cost."""
        if self.is_full or len(self) <= _MAX_WHOLE_CHAIN:
            return dict.fromkeys(range(len(self)), "")
        changes = [after - before for before, after in itertools.pairwise(self.costs)]
        # A rule often only prepares a saving, and its author wants to see it all the same.
        key = [i for i, step in enumerate(self) if changes[i] or step.is_rule]
        key.sort(key=lambda i: (not self[i].trusted, not self[i].is_rule, changes[i]))
        return {
            i: f"  [cost {changes[i]:+g}]" * bool(changes[i]) for i in sorted(key[:_MAX_KEY_STEPS])
        }

    def _root_lines(self, label: str, roots: Sequence[Expr]) -> list[str]:
        is_cut = not self.is_full and len(roots) > _MAX_SHORT_ROOTS + 1
        shown = roots[:_MAX_SHORT_ROOTS] if is_cut else roots
        lines = [f"{label} {excerpt(root, self._text_limit)}" for root in shown]
        return lines + [f"{label} and {len(roots) - len(shown)} more"] * is_cut

    def _footer(self, shown: int) -> list[str]:
        if shown == len(self):
            return []
        return [
            f"{shown} of {len(self)} steps shown, cost {self.costs[0]:g} -> {self.costs[-1]:g};"
            " see explanation.full or --explain-all"
        ]
