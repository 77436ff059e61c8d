"""Chooses the points at which two forms are launched, and computes the values they must give."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import pointwise, tolerance
from egraph_simp.lowering.launch.regrouping import Regrouping
from egraph_simp.lowering.launch.sampling import Row, sample
from egraph_simp.lowering.launch.tolerance import Slack
from egraph_simp.lowering.text.function import lower
from egraph_simp.normal.ranges import Ranges
from egraph_simp.smt.check import check_fact, premises_of
from egraph_simp.smt.counterexamples import search
from egraph_simp.terms import floats, ops
from egraph_simp.terms.custom import expand
from egraph_simp.terms.definedness import conjunction, definedness
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import Expr, leaf, variables_of
from egraph_simp.terms.types import BOOL, INT, Type

_MAX_LIVE_VALUES = 1_000_000  # At most this many values of subterms are held at one time.


@dataclass(frozen=True)
class Counterexample:
    """A point at which two forms differ. Floats are constant terms, which show their bits."""

    point: Mapping[str, Any]
    index: int | None  # It counts the expressions from 0, and is None if the kernel trapped.
    expected: Any  # This is the exact value of the original.
    actual: Any  # It is None where the other side has no value.
    cause: str

    def __str__(self) -> str:
        place = ", ".join(f"{name} = {value}" for name, value in self.point.items())
        found = self.cause if self.actual is None else f"{self.cause} {self.actual}"
        subject = "the original" if self.index is None else f"expression {self.index + 1}"
        return f"{f'at {place}: ' if place else ''}{subject} is {self.expected}, but {found}"


@dataclass
class _Expected:
    """The values that the CUDA for one form of one expression must give at the launched points."""

    values: list[Any] = field(default_factory=list)
    slacks: list[Slack | None] = field(default_factory=list)


class Check:
    """A kernel, its points, and the values that it must give. Only its widths use the analysis."""

    def __init__(
        self,
        before: Sequence[Expr],
        after: Sequence[Expr],
        facts: Sequence[Expr],
        allow: frozenset[str] = frozenset(),
        seed: int = 0,
        name: str = "check",
    ) -> None:
        _check_shapes(before, after)
        self._before, self._after, self._facts, self._allow = before, after, facts, allow
        self._variables = sorted(variables_of([*before, *after, *facts]), key=lambda v: v.value)
        self._names = [var.value for var in self._variables]
        known = Ranges(facts)
        functions = [
            lower(f"{name}_{form}", roots, self._variables, known, allow)
            for form, roots in (("before", before), ("after", after))
        ]
        self._assumed = functions[0].assumed | functions[1].assumed
        self._evaluator = Evaluator([*before, *after, *self._assumed])
        self.disagreement: Counterexample | None = None  # This one is found without a launch.
        self.proved = False
        self._tried: dict[Row, None] = {}
        self._defined: set[Expr] = set()  # These originals have had a value at some point.
        self._rows: list[Row] = []
        self._results = [_Expected() for _ in (*before, *after)]
        self._regroupings: dict[int, Regrouping] = {}
        rows, self.exhaustive = sample(self._variables, facts, [*before, *after], seed)
        self._try(rows)
        if not self.exhaustive and not self.disagreement:
            self._ask_the_solver()
        if not self.disagreement:
            self._refuse_if_vacuous()
        columns = [[row[i] for row in self._rows] for i in range(len(self._variables))]
        self.job = pointwise.Job(name, functions, columns, len(self._rows))

    def _ask_the_solver(self) -> None:
        """Asks Z3 for counterexamples, and for a point of each expression that sampling missed."""
        found = search(self._before, self._after, self._facts, self._allow)
        self.proved = found.proved
        self._try(map(self._completed, found.points))
        for index, root in enumerate(self._before):
            if not self.disagreement and not self._compared(index):
                needs = premises_of(root, self._facts, allow=self._allow)
                # Only a point at which every expression is defined is launched.
                needs += map(definedness, expand(self._before))
                if (verdict := check_fact(~conjunction(needs))).status != "refuted":
                    return
                self._try([self._completed(verdict.point)])

    def _completed(self, point: Mapping[str, Any]) -> Row:
        """Extends the solver's point to all variables.

        Those that it did not see are in no fact, so any value in range will do.
        """
        ends = ((v.low, v.high) if v.type is INT else (None, None) for v in self._variables)
        plain = (next((end for end in pair if end is not None), 1) for pair in ends)
        others = self._rows[-1] if self._rows else plain
        return tuple(int(point.get(n, x)) for n, x in zip(self._names, others, strict=True))

    def _compared(self, index: int) -> list[tuple[Any, Any, Slack]]:
        """Returns both forms' values and the slack at each point where the launch checks both."""
        old, new = self._results[index :: len(self._before)]
        rows = zip(old.values, new.values, old.slacks, new.slacks, strict=True)
        return [(a, b, slack) for a, b, slack, other in rows if slack and other]

    def _refuse_if_vacuous(self) -> None:
        if not self._tried:
            raise Error("found no point that satisfies the assumptions, so nothing can be verified")
        for index, root in enumerate(self._before):
            if root not in self._defined:
                raise Error(f"nothing can be verified: expression {index + 1} never has a value")
        for index, root in enumerate(self._before):
            subject = f"expression {index + 1}" if self._rows else "an expression"
            if not (compared := self._compared(index)):
                raise Error(
                    f"nothing can be verified: at each point {subject} is undefined, has an"
                    " unbounded value beyond 64 bits, or is left open by a permission"
                )
            if any(slack.error and a != b for a, b, slack in compared) and not any(
                tolerance.is_tight(root.type, a, slack) for a, _, slack in compared
            ):
                raise Error(
                    "nothing can be verified: at each point the rounding that is allowed in"
                    f" {subject} exceeds its value"
                )

    def _try(self, rows: Iterable[Row]) -> None:
        fresh = [row for row in dict.fromkeys(rows) if row not in self._tried]
        self._tried.update(dict.fromkeys(fresh))
        step = max(64, _MAX_LIVE_VALUES // len(self._evaluator.nodes))
        for start in range(0, len(fresh), step):
            self._evaluate(fresh[start : start + step])

    def _evaluate(self, rows: Sequence[Row]) -> None:
        """Compares the exact values of the two forms, and keeps the points fit for a launch."""
        columns = dict(zip(self._names, map(list, zip(*rows, strict=True)), strict=True))
        table = self._evaluator.columns(columns, len(rows))
        slacks = self._slacks(table, len(rows))
        rounds = not self._allow.isdisjoint(floats.ROUNDING)
        for index, (a, b) in enumerate(zip(self._before, self._after, strict=True)):
            for place, slack in self._differences(index, table[a], table[b], slacks[a]):
                if self.disagreement:
                    break
                if not (rounds and self._is_regrouped(index, rows[place], slack)):
                    values = table[a][place], table[b][place]
                    self.disagreement = self._mismatch(
                        rows[place], index, *values, "the other form is"
                    )
        self._defined.update(root for root in self._before if table[root].count(None) < len(rows))
        unfit: set[int] = set()
        for root in (*self._before, *self._after):
            if None in table[root]:
                unfit.update(i for i, value in enumerate(table[root]) if value is None)
        for term, (low, high) in self._assumed.items():
            unfit.update(i for i, v in enumerate(table[term]) if v and not low <= v <= high)
        if None in slacks[self._before[0]]:
            of_all = zip(*(slacks[root] for root in self._before), strict=True)
            unfit.update(i for i, row in enumerate(of_all) if not any(row))
        keep = [i not in unfit for i in range(len(rows))]
        self._rows += itertools.compress(rows, keep)
        # A form that is rounded otherwise answers for its own values, which were compared above.
        models = [*self._before, *(self._after if rounds else self._before)]
        for result, root in zip(self._results, models, strict=True):
            result.values += itertools.compress(table[root], keep)
            result.slacks += itertools.compress(slacks[root], keep)

    def _slacks(
        self, table: Mapping[Expr, list[Any]], count: int
    ) -> dict[Expr, list[Slack | None]]:
        """Returns the slack of each form of each expression at each point."""
        nodes, roots = self._evaluator.nodes, (*self._before, *self._after)
        if not any(node.type.is_float for node in nodes):
            return dict.fromkeys(roots, [tolerance.EXACT] * count)
        columns: dict[Expr, list[Slack | None]] = {root: [] for root in roots}
        for row in zip(*table.values(), strict=True):
            found = tolerance.slacks(nodes, dict(zip(table, row, strict=True)), self._allow)
            for root, column in columns.items():
                column.append(found[root])
        return columns

    def _is_regrouped(self, index: int, row: Row, slack: Slack) -> bool:
        before, after = self._before[index], self._after[index]
        if index not in self._regroupings:
            self._regroupings[index] = Regrouping(before, after, self._allow)
        a, b = self._regroupings[index].values(dict(zip(self._names, row, strict=True)))
        return None not in (a, b) and tolerance.agree(before.type, a, b, slack, self._allow)

    def _differences(
        self, index: int, expected: list[Any], actual: list[Any], slacks: Sequence[Slack | None]
    ) -> Iterator[tuple[int, Slack]]:
        """Returns the places at which the values differ by more than the slack there."""
        if expected == actual:
            return
        kind = self._before[index].type
        for place, (a, b, slack) in enumerate(zip(expected, actual, slacks, strict=True)):
            if a is None or slack is None:
                continue
            if b is None or not tolerance.agree(kind, a, b, slack, self._allow):
                yield place, slack

    def _mismatch(self, row: Row, index: int, a: Any, b: Any, cause: str) -> Counterexample:
        kind, cause = self._before[index].type, f"{cause} undefined" if b is None else cause
        return Counterexample(
            self._point(row), index, _for_display(kind, a), _for_display(kind, b), cause
        )

    def judge(self, outcome: list[list[int]] | pointwise.Trap) -> Counterexample | None:
        """Returns the first difference between the kernel's results and the exact values."""
        if isinstance(outcome, pointwise.Trap):
            pairs = zip(self._before, self._results, strict=False)
            values = [
                _for_display(root.type, result.values[outcome.point]) for root, result in pairs
            ]
            point, cause = self._point(self._rows[outcome.point]), outcome.message
            expected = values if len(values) > 1 else values[0]
            return Counterexample(point, None, expected, None, f"the kernel traps: {cause}")
        for number, (result, actual) in enumerate(zip(self._results, outcome, strict=True)):
            form, index = divmod(number, len(self._before))
            cause = f"the CUDA for {('it', 'the other form')[form]} gives"
            for place, _ in self._differences(index, result.values, actual, result.slacks):
                original = self._results[index].values[place]
                return self._mismatch(self._rows[place], index, original, actual[place], cause)
        return None

    def _point(self, row: Row) -> dict[str, Any]:
        return {v.value: _for_display(v.type, x) for v, x in zip(self._variables, row, strict=True)}


def _check_shapes(before: Sequence[Expr], after: Sequence[Expr]) -> None:
    if len(before) != len(after):
        raise Error(f"cannot compare {len(before)} expressions with {len(after)}")
    if not before:
        raise Error("there is no expression to verify")
    for number, (a, b) in enumerate(zip(before, after, strict=True), 1):
        if a.type is not b.type:
            raise Error(f"expression {number} is of type {a.type}, but its other form {b.type}")


def _for_display(kind: Type, value: Any) -> Any:
    if value is None:
        return None
    return leaf(ops.CONST, kind, value) if kind.is_float else bool(value) if kind is BOOL else value
