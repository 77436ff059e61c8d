"""Launches two forms of some expressions, and compares both with the exact evaluator."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.lowering import backends, harness, nvrtc, tolerance
from egraph_simp.lowering.function import lower
from egraph_simp.lowering.sampling import Row, sample
from egraph_simp.lowering.tolerance import Slack
from egraph_simp.normal.knowledge import Knowledge
from egraph_simp.terms import floats, ops
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import Expr, leaf, variables_of
from egraph_simp.terms.inputs import Reader, Sources, Variables
from egraph_simp.terms.types import BOOL, Type

_CELLS = 1_000_000  # values of subterms that are held at one time


@dataclass(frozen=True)
class Counterexample:
    """Floats are given as constant terms, which show their exact bits."""

    point: Mapping[str, Any]
    index: int | None  # of the expression; None if the kernel trapped
    expected: Any  # the exact value of the original
    actual: Any  # None where there is no value
    cause: str

    def __str__(self) -> str:
        place = ", ".join(f"{name} = {value}" for name, value in self.point.items())
        found = self.cause if self.actual is None else f"{self.cause} {self.actual}"
        subject = "the original" if self.index is None else f"expression {self.index + 1}"
        return f"{f'at {place}: ' if place else ''}{subject} is {self.expected}, but {found}"


@dataclass(frozen=True)
class Verification:
    """It is true if the two forms agreed."""

    backend: str  # where the kernel ran: "cuda" or "host"
    points: int  # at which it ran
    exhaustive: bool  # whether the whole domain was compared
    nvrtc: bool  # whether NVRTC compiled the source
    counterexample: Counterexample | None
    source: str = field(repr=False)

    @property
    def ok(self) -> bool:
        return self.counterexample is None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        place = "the GPU" if self.backend == "cuda" else "the host"
        if self.counterexample:
            return f"mismatch (backend {self.backend}) {self.counterexample}"
        extent = ", the whole domain" * self.exhaustive
        compiled = "; NVRTC compiles it" * (self.nvrtc and self.backend == "host")
        points = f"{self.points:,} point{'s' * (self.points != 1)}"
        return f"verified on {place} at {points}{extent}{compiled}"


def verify(
    before: Sources,
    after: Sources,
    variables: Variables | None = None,
    assume: Sources = (),
    *,
    allow: Iterable[str] = (),
    backend: str | None = None,
    seed: int = 0,
) -> Verification:
    """Checks, by running both as CUDA source, that `after` equals `before` where that is defined.

    `backend` is "cuda" or "host"; by default it is the GPU if there is one.

    >>> print(verify("x // 4", "tdiv(x, 4)", variables={"x": (-3, 3)}, backend="host"))
    mismatch (backend host) at x = -3: expression 1 is -1, but the other form is 0
    """
    if not isinstance(seed, int):
        raise Error(f"seed must be an integer, not {seed!r}")
    backend = backends.choose(backend)
    facts, originals, results = Reader(variables).read(assume, before, after)
    return launch([Check(originals, results, facts, floats.permissions(allow), seed)], backend)[0]


def launch(checks: Sequence[Check], backend: str) -> list[Verification]:
    """Compiles the checks together, which is much faster. They need distinct names."""
    outcomes = harness.run([check.job for check in checks], backend)
    return [
        Verification(
            backend,
            check.job.count,
            check.exhaustive,
            nvrtc.available(),
            check.disagreement or check.judge(outcome),
            harness.source([check.job]),
        )
        for check, outcome in zip(checks, outcomes, strict=True)
    ]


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
        self._before, self._after, self._allow = before, after, allow
        self._variables = sorted(variables_of([*before, *after, *facts]), key=lambda v: v.value)
        known = Knowledge(facts)
        functions = [
            lower(f"{name}_{form}", roots, self._variables, known, allow)
            for form, roots in (("before", before), ("after", after))
        ]
        self._assumed = functions[0].assumed | functions[1].assumed
        self._evaluator = Evaluator([*before, *after, *self._assumed])
        self.disagreement: Counterexample | None = None  # found without a launch
        self._rows: list[Row] = []
        self._expected: list[list[Any]] = [[] for _ in before]
        self._slack: list[list[Slack | None]] = [[] for _ in before]
        rows, self.exhaustive = sample(self._variables, facts, [*before, *after], seed)
        step = max(64, _CELLS // len(self._evaluator.nodes))
        for start in range(0, len(rows), step):
            self._evaluate(rows[start : start + step])
        if not self._rows and not self.disagreement:
            raise Error(
                "nothing can be verified: at each point an expression is undefined, has an"
                " unbounded value beyond 64 bits, or is left open by a permission"
            )
        columns = [[row[i] for row in self._rows] for i in range(len(self._variables))]
        self.job = harness.Job(name, functions, columns, len(self._rows))

    def _evaluate(self, rows: Sequence[Row]) -> None:
        """Compares the exact values of the two forms, and keeps the points fit for a launch."""
        names = [var.value for var in self._variables]
        columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
        table = self._evaluator.columns(columns, len(rows))
        slack = self._slacks(table, len(rows))
        for index, (a, b) in enumerate(zip(self._before, self._after, strict=True)):
            self.disagreement = self.disagreement or self._compare(
                rows, index, table[a], table[b], slack[index], "the other form is"
            )
        unfit: set[int] = set()
        for root in (*self._before, *self._after):
            if None in table[root]:
                unfit.update(i for i, value in enumerate(table[root]) if value is None)
        for term, (low, high) in self._assumed.items():
            unfit.update(i for i, v in enumerate(table[term]) if v and not low <= v <= high)
        if None in slack[0]:
            unfit.update(i for i, row in enumerate(zip(*slack, strict=True)) if not any(row))
        keep = [i not in unfit for i in range(len(rows))]
        self._rows += itertools.compress(rows, keep)
        for index, root in enumerate(self._before):
            self._expected[index] += itertools.compress(table[root], keep)
            self._slack[index] += itertools.compress(slack[index], keep)

    def _slacks(self, table: Mapping[Expr, list[Any]], count: int) -> list[list[Slack | None]]:
        """For each expression, at each point."""
        nodes = self._evaluator.nodes
        if not any(node.type.is_float for node in nodes):
            return [[tolerance.EXACT] * count] * len(self._before)
        columns: list[list[Slack | None]] = [[] for _ in self._before]
        for row in zip(*table.values(), strict=True):
            found = tolerance.slacks(nodes, dict(zip(table, row, strict=True)), self._allow)
            for column, a, b in zip(columns, self._before, self._after, strict=True):
                slack, other = found[a], found[b]
                if slack and self._allow & tolerance.ROUNDING:  # both forms round
                    slack = other and slack._replace(error=slack.error + other.error)
                column.append(slack)
        return columns

    def _compare(
        self,
        rows: Sequence[Row],
        index: int,
        expected: list[Any],
        actual: list[Any],
        slacks: Sequence[Slack | None],
        cause: str,
    ) -> Counterexample | None:
        if expected == actual:
            return None
        kind = self._before[index].type
        for row, a, b, slack in zip(rows, expected, actual, slacks, strict=True):
            if a is None or slack is None:
                continue
            if b is None or not tolerance.agree(kind, a, b, slack, self._allow):
                cause = f"{cause} undefined" if b is None else cause
                shown = _shown(kind, a), _shown(kind, b)
                return Counterexample(self._point(row), index, *shown, cause)
        return None

    def judge(self, outcome: list[list[int]] | harness.Fault) -> Counterexample | None:
        """The first difference between the kernel's results and the exact values."""
        if isinstance(outcome, harness.Fault):
            pairs = zip(self._before, self._expected, strict=True)
            values = [_shown(root.type, column[outcome.point]) for root, column in pairs]
            point, cause = self._point(self._rows[outcome.point]), outcome.message
            expected = values if len(values) > 1 else values[0]
            return Counterexample(point, None, expected, None, f"the kernel traps: {cause}")
        for number, actual in enumerate(outcome):
            form, index = divmod(number, len(self._before))
            cause = f"the CUDA for {('it', 'the other form')[form]} gives"
            expected, slacks = self._expected[index], self._slack[index]
            if found := self._compare(self._rows, index, expected, actual, slacks, cause):
                return found
        return None

    def _point(self, row: Row) -> dict[str, Any]:
        return {v.value: _shown(v.type, x) for v, x in zip(self._variables, row, strict=True)}


def _check_shapes(before: Sequence[Expr], after: Sequence[Expr]) -> None:
    if len(before) != len(after):
        raise Error(f"cannot compare {len(before)} expressions with {len(after)}")
    if not before:
        raise Error("there is no expression to verify")
    for number, (a, b) in enumerate(zip(before, after, strict=True), 1):
        if a.type is not b.type:
            raise Error(f"expression {number} is of type {a.type}, but its other form {b.type}")


def _shown(kind: Type, value: Any) -> Any:
    if value is None:
        return None
    return leaf(ops.CONST, kind, value) if kind.is_float else bool(value) if kind is BOOL else value
