"""One egglog graph for each thread, which keeps its rules and is emptied between queries."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from egraph_simp.egraph import forks, language
from egraph_simp.errors import Error
from egraph_simp.rules.rule import Rule
from egraph_simp.terms.ops import Op

_MAX_ROWS = 20_000  # deleted rows leave residue, so a graph is retired after this many
_MAX_RULES = 2000

_local = threading.local()


class Backend:
    def __init__(self) -> None:
        from egglog import bindings

        _check_process(bindings)
        self._graph = bindings.EGraph()
        self._codes: dict[Op, int] = {}
        self._numbers: dict[Rule, int] = {}
        self._rules: list[Rule] = []
        self._widths: set[int] = set()
        self._schedules: dict[str, list[Any]] = {}
        self._rows = 0
        self.process = os.getpid()
        for command in language.PRELUDE:
            self._run(command)

    @property
    def is_worn(self) -> bool:
        return self._rows > _MAX_ROWS or len(self._rules) > _MAX_RULES

    def _run(self, text: str) -> None:
        self._graph.run_program(*self._graph.parse_program(text))

    def _run_sets(self, *rulesets: str) -> None:
        for name in rulesets:
            if name not in self._schedules:
                self._schedules[name] = self._graph.parse_program(f"(run {name} 1)")
        self._graph.run_program(*[c for name in rulesets for c in self._schedules[name]])

    def code(self, op: Op) -> int:
        return self._codes.setdefault(op, language.FIRST_OPERATOR + len(self._codes))

    def insert(self, rows: Sequence[str]) -> None:
        for start in range(0, len(rows), language.CHUNK):
            self._run(f"(set (Batch (vec-of {' '.join(rows[start : start + language.CHUNK])})) 0)")
        self._rows += len(rows)
        self._run_sets("load", "unload")

    def _classes(self, frozen: Any) -> dict[Any, list[int]]:
        members: dict[Any, list[int]] = {}
        to_int = self._graph.value_to_i64
        for row in frozen["Term"].rows:
            if (number := to_int(row.inputs[0])) < language.MAX_TERMS:
                members.setdefault(row.output, []).append(number)
        return members

    def classes(self) -> list[list[int]]:
        """The numbers of the terms in each class, in no order."""
        return list(self._classes(self._graph.freeze().functions).values())

    def matches(self, rules: Sequence[Rule]) -> list[tuple[Rule, tuple[int, ...]]]:
        """At least the matches not reported before, each class given by its first term."""
        self._run_sets(*[f"r{self._number(rule)}" for rule in rules])
        frozen = self._graph.freeze().functions
        rows = [row.inputs for width in self._widths for row in frozen[f"Match{width}"].rows]
        if not rows:
            return []
        first = {value: min(numbers) for value, numbers in self._classes(frozen).items()}
        self._run_sets("unload")
        to_int = self._graph.value_to_i64
        return [
            (self._rules[to_int(number)], tuple([first[value] for value in values]))
            for number, *values in rows
            # On egglog 13, a pattern that repeats a variable may still match a deleted row.
            if all([value in first for value in values])
        ]

    def _number(self, rule: Rule) -> int:
        if rule not in self._numbers:
            if (width := len(language.leaves(rule)) + 1) not in self._widths:
                self._run(language.match_table(width))
                self._widths.add(width)
            self._run(language.compile_rule(rule, len(self._rules), self.code))
            self._numbers[rule] = len(self._rules)
            self._rules.append(rule)
        return self._numbers[rule]

    def discard(self) -> None:
        del self._graph

    def clear(self) -> None:
        self._run_sets("unload", "clear")


def _check_process(bindings: Any) -> None:
    """The thread pool of egglog 13 does not survive a fork, and a child would wait for ever."""
    if forks.is_egglog_inherited() and not hasattr(bindings.EGraph, "num_threads"):
        raise Error(
            "egglog 13 cannot run in a process that was forked after its import; start workers"
            " with multiprocessing.get_context('spawn'), or use Python 3.12 and egglog 14"
        )


@contextlib.contextmanager
def borrowed() -> Iterator[Backend]:
    """This thread's empty graph. After any exception it is not used again."""
    backend: Backend | None = _local.__dict__.pop("backend", None)
    if backend is None or backend.is_worn or backend.process != os.getpid():
        backend = Backend()
    # On egglog 13 only this thread may free the graph, so no borrower's garbage may own it.
    try:
        yield weakref.proxy(backend)
        backend.clear()
        _local.backend = backend
    except BaseException:
        backend.discard()
        raise
