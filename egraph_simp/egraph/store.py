"""One egglog graph for each thread, which keeps its rules and is emptied between queries.

Loading rules is slow, and egglog's push and pop get slower with use, so delete rules empty the
graph. Its Python classes are slow and so is its parser, so commands go through `egglog.bindings`
and rows through a file. Its class ids depend on the order of insertion, so they decide nothing.
"""

from __future__ import annotations

import contextlib
import logging
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from egraph_simp import files
from egraph_simp.egraph import forks, language
from egraph_simp.errors import Error
from egraph_simp.rules.rule import Rule
from egraph_simp.terms.ops import Op

_MAX_ROWS = 20_000  # Deleted rows leave residue, so a graph is retired after this many.
_MAX_RULES = 2000

_local = threading.local()


def _is_for_the_host(record: logging.LogRecord) -> bool:
    """egglog reports each of our commands at INFO, which a host sees only if it names egglog."""
    is_ours = getattr(_local, "is_borrowing", False) and record.levelno < logging.WARNING
    return not is_ours or logging.getLogger("egglog").level != logging.NOTSET


# A filter sees only the records of its own logger, and not those of the loggers below it.
for _name in ("egglog", "egglog.egraph"):
    logging.getLogger(_name).addFilter(_is_for_the_host)


class EgglogStore:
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
        self._pending: list[str] = []
        self._tuples = language.NIL
        self._file = _scratch_file()
        closer = weakref.finalize(self, _close, self._file)
        closer.atexit = False  # Exit handlers may still call us.
        self.process = os.getpid()
        for command in language.PRELUDE:
            self._run(command)
        name = self._file.name  # On POSIX the file has no name, and this is its descriptor.
        path = f"/dev/fd/{name}" if isinstance(name, int) else Path(name).as_posix()
        self._load = self._graph.parse_program(f'(input Row "{path}") (run load 1) (run name 1)')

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

    def add_row(self, number: int, op: Op, args: Sequence[int]) -> None:
        op, args = language.oriented(op, args)
        if len(args) > 3:
            args = language.three(args, language.NIL, self._add_tuple)
        self._pending.append(language.row(number, self.code(op), args, language.is_symmetric(op)))

    def _add_tuple(self, args: Sequence[int]) -> int:
        self._tuples -= 1
        self._pending.append(language.row(self._tuples, language.TUPLE, args))
        return self._tuples

    def add_constant(self, number: int) -> None:
        self._pending.append(language.row(number, language.CONSTANT, [number]))

    def add_union(self, a: int, b: int) -> None:
        self._pending.append(language.row(a, language.UNION, [b]))

    def flush(self) -> dict[int, int] | None:
        """Loads what was added, if anything. Returns the first value in the class of each other."""
        if not self._pending:
            return None
        with files.failing_as("pass rows to egglog through a temporary file"):
            self._file.seek(0)
            self._file.write("".join(self._pending).encode())
            self._file.truncate()
            self._file.seek(0)
        self._rows += len(self._pending)
        self._pending = []
        self._graph.run_program(*self._load)
        to_int, rows = self._graph.value_to_i64, self._graph.freeze().functions["First"].rows
        return {to_int(row.inputs[0]): to_int(row.output) for row in rows}

    def matches(self, rules: Sequence[Rule]) -> list[tuple[Rule, tuple[int, ...]]]:
        """Returns at least the matches not reported before. A class is named by its first value."""
        self._run_sets(*[f"r{self._number(rule)}" for rule in rules])
        frozen = self._graph.freeze().functions
        rows = [row.inputs for width in self._widths for row in frozen[f"Match{width}"].rows]
        if not rows:
            return []
        self._run_sets("unload")
        to_int, first = self._graph.value_to_i64, dict[Any, int]()
        for row in frozen["Term"].rows:
            if (number := to_int(row.inputs[0])) >= 0:
                first[row.output] = min(number, first.get(row.output, number))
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
        self._pending, self._tuples = [], language.NIL
        self._run_sets("clear")


def _scratch_file() -> IO[bytes]:
    """Opens a file without a name. On Linux it is in memory, so no folder need be writable."""
    with files.failing_as("open a temporary file for egglog"):
        if hasattr(os, "memfd_create"):
            return open(os.memfd_create("egraph-simp"), "w+b")
        return tempfile.TemporaryFile()


def _close(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # A write that failed was reported when it did.
        file.close()


def _check_process(bindings: Any) -> None:
    """The thread pool of egglog 13 does not survive a fork, and a child would wait for ever."""
    if forks.is_egglog_inherited() and not hasattr(bindings.EGraph, "num_threads"):
        raise Error(
            "egglog 13 cannot run in a process that was forked after its import; start workers"
            " with multiprocessing.get_context('spawn'), or use Python 3.12 and egglog 14"
        )


@contextlib.contextmanager
def borrowed() -> Iterator[EgglogStore]:
    """This thread's empty graph. After any exception it is not used again."""
    store: EgglogStore | None = _local.__dict__.pop("store", None)
    _local.is_borrowing = True
    try:
        if store is None or store.is_worn or store.process != os.getpid():
            store = EgglogStore()
        # On egglog 13 only this thread may free the graph, so no borrower's garbage may own it.
        try:
            yield weakref.proxy(store)
            store.clear()
            _local.store = store
        except BaseException:
            store.discard()
            raise
    finally:
        _local.is_borrowing = False
