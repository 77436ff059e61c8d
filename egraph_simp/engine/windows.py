"""Large terms are simplified in windows of bounded height and size, from the leaves up.

What lies below a window is simplified first and then stands in it as a bounded variable. That
bounds every recursion, and lets a term that grows reuse all but its topmost window.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Final

from egraph_simp.engine.reading import RunInput
from egraph_simp.engine.run import Run
from egraph_simp.engine.settings import Settings
from egraph_simp.normal import interval
from egraph_simp.normal.values import SEALED
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, leaf, make, postorder, substitute
from egraph_simp.terms.order import ordered, ordered_but_for_guards
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import Machine

HEIGHT: Final = 48
_SHALLOW: Final = HEIGHT // 2  # Lower terms belong to every window that uses them.
SIZE: Final = 400

Height = Callable[[Expr], int]
Restore = Callable[[Sequence[Expr]], list[Expr]]


class Heights:
    """A term's depth, raised to the top of its window where that would hold too much."""

    def __init__(self) -> None:
        # Each term has its height, and its size as a tree within its window.
        self._known: dict[Expr, tuple[int, int]] = {}

    def __len__(self) -> int:
        return len(self._known)

    def __call__(self, term: Expr) -> int:
        known = self._known
        for node in () if term in known else postorder([term], known):
            below = [known[a] for a in node.args]
            height = max([h + 1 for h, _ in below], default=0)
            floor = _floor(height)
            size = 1 + sum([n for h, n in below if not _SHALLOW <= h <= floor])
            known[node] = floor + HEIGHT if size > SIZE else height, size
        return known[term][0]


def is_large(term: Expr) -> bool:
    return term.depth > HEIGHT or len(postorder([term])) > SIZE


def _floor(height: int) -> int:
    return (height - 1) // HEIGHT * HEIGHT


def height_without_sums(roots: Sequence[Expr]) -> Height:
    """Counts a chain of additions as one level."""
    heights: dict[Expr, int] = {}
    for node in postorder(roots):
        is_sum = node.op in (ops.ADD, ops.SUB)
        steps = [heights[a] + (not (is_sum and a.op in (ops.ADD, ops.SUB))) for a in node.args]
        heights[node] = max(steps, default=0)
    return heights.__getitem__


@dataclass(frozen=True)
class _Finished:
    term: Expr
    low: int | None
    high: int | None
    machine: Machine | None


class _Below:
    """The terms that lie below the window of some roots, as `postorder` comes upon them."""

    def __init__(self, roots: Sequence[Expr], height: Height) -> None:
        self._height = height
        self._floor = _floor(max(map(height, roots)))
        self.found: dict[Expr, None] = {}

    def __contains__(self, term: object) -> bool:
        assert isinstance(term, Expr)
        if _SHALLOW <= self._height(term) <= self._floor:
            self.found[term] = None
        return term in self.found


class Windows:
    """`finished` depends on nothing but the settings, so it may be kept between calls."""

    def __init__(self, settings: Settings, height: Height) -> None:
        self._settings, self._height = settings, height
        self._result_height = height if isinstance(height, Heights) else Heights()
        self.finished: dict[Expr, _Finished] = {}
        self.survey = settings.survey(settings.assume)

    def top(self, roots: Sequence[Expr], like: Sequence[Expr] = ()) -> tuple[Run, Restore]:
        """The normalised run of the topmost window, and the way from its terms to whole ones.

        If the roots are results already, `like` has their inputs, whose limits still hold.
        """
        stack = self._unfinished(roots)
        while stack:
            if stack[-1] in self.finished:
                stack.pop()
            elif missing := self._unfinished(stack[-1:]):
                stack += missing
            else:
                run, restore = self._solve(stack[-1:], are_parts=True)
                self.finished[stack[-1]] = self._finish(stack[-1], run, restore)
        return self._solve(roots, like)

    def _finish(self, term: Expr, run: Run, restore: Restore) -> _Finished:
        bounds = interval.from_optional(*run.reading.bounds(0))
        if self.survey is not None:
            bounds = interval.meet(bounds, self.survey.bounds(term))
        machine = Machine.widest([node.machine for node in run.given.nodes if not node.args])
        machine = machine and replace(machine, own=None)
        return _Finished(restore(run.best)[0], *interval.to_optional(bounds), machine)

    def _unfinished(self, roots: Sequence[Expr]) -> list[Expr]:
        postorder(roots, below := _Below(roots, self._height))
        return [term for term in below.found if term not in self.finished]

    def _solve(
        self, roots: Sequence[Expr], like: Sequence[Expr] = (), are_parts: bool = False
    ) -> tuple[Run, Restore]:
        postorder(roots, below := _Below(roots, self._height))
        survey = self.survey
        inward: dict[Expr, Expr] = {}
        outward: dict[Expr, Expr] = {}
        stand_ins: dict[tuple[_Finished, bool], Expr] = {}
        for term in below.found:
            done = self.finished[term]
            inward[term] = done.term
            if self._result_height(done.term) >= _SHALLOW:
                # The bounds hold only where the term is defined, so a seal keeps it there.
                is_guarded = survey is not None and survey.needs_guard(term)
                key = done, term.risky or done.term.risky or is_guarded
                if key not in stand_ins:
                    bounds = (done.low, done.high) if term.type is INT else (None, None)
                    name = leaf(
                        ops.VAR, term.type, f"#{len(stand_ins)}", *bounds, None, done.machine
                    )
                    stand_ins[key] = make(SEALED, name) if key[1] else name
                inward[term] = stand_ins[key]
                outward[stand_ins[key]] = done.term
        build = ordered if survey is None else ordered_but_for_guards
        flags = [] if survey is None else [survey.flags(root) for root in like or roots]
        roots = substitute(roots, inward, build)
        settings = self._settings
        run = Run(RunInput(roots, postorder(roots), settings, settings.survey(), flags, are_parts))
        return run, lambda terms: substitute(terms, outward, build)
