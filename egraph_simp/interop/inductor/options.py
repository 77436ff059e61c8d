"""The options of one compilation, and what it reports."""

from __future__ import annotations

import functools
import gc
import hashlib
import logging
import time
from dataclasses import dataclass, field, replace
from importlib import resources
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING

from egraph_simp.errors import Error
from egraph_simp.fuel import DEFAULT_FUEL, QUICK_FUEL
from egraph_simp.interop.text.printers import to_triton
from egraph_simp.simplifier import Simplifier

if TYPE_CHECKING:
    from egraph_simp.rules.sets import RuleSet

log = logging.getLogger("egraph_simp.inductor")


@dataclass(frozen=True)
class InductorKernel:
    """One generated kernel. Costs are estimates for its index arithmetic alone."""

    name: str
    language: str  # It is "Triton" or "C++".
    cost_before: float
    cost_after: float  # It is `cost_before` if the kernel stayed as it was.
    seconds: float  # This is the processor time that we took.
    error: str | None = None

    def __str__(self) -> str:
        outcome = self.error or f"cost {self.cost_before:.1f} -> {self.cost_after:.1f}"
        return f"{self.name} ({self.language}): {outcome}, {self.seconds * 1000:.0f} ms"


class InductorReport(list[InductorKernel]):
    """Gains an entry for each kernel that is generated. One that comes from a cache is not."""

    def __str__(self) -> str:
        return "\n".join(map(str, self)) or "No kernel was generated."


@dataclass(frozen=True)
class InductorOptions:
    fuel: float = DEFAULT_FUEL
    rules: RuleSet | None = None
    report: InductorReport = field(default_factory=InductorReport, compare=False)

    @functools.cached_property
    def cache_key(self) -> str:
        """Differs whenever the generated code may."""
        parts: list[object] = [_source_digest(), self.fuel]
        if self.rules is not None:
            parts += map(str, self.rules)
            parts += [
                (op.name, op.parameters, op.definition, op.cost) for op in self.rules.operators
            ]
        text = repr(parts)
        return f"egraph_simp-{hashlib.sha256(text.encode()).hexdigest()[:32]}"

    def started(self) -> InductorOptions:
        """Loads the engine, so that no kernel's time includes that. Returns the options to use."""
        try:
            facts, index = {"x": (0, 999)}, "x % 12 // 3 + x // 12 * 7"
            to_triton(Simplifier(facts, fuel=self.fuel).simplify(index), facts, fast=True)
        except Error as error:  # egglog 13 cannot run in a process forked after its import.
            log.warning("Only quick fuel is used: %s", error)
            return replace(self, fuel=QUICK_FUEL)
        _collect_once()
        return self


@functools.cache
def _collect_once() -> None:
    """Loading makes so many objects that a full collection falls due, which belongs to it."""
    gc.collect()


@functools.cache
def _source_digest() -> str:
    """A version number would not tell two installations from a repository apart."""
    digest = hashlib.sha256()
    folders: list[Traversable] = [
        resources.files(f"egraph_simp{part}") for part in ("", ".lowering", ".rules")
    ]
    while folders:
        for entry in sorted(folders.pop().iterdir(), key=lambda entry: entry.name):
            if entry.is_dir():
                folders += [entry] * (entry.name not in ("lowering", "rules", "__pycache__"))
            elif entry.name.endswith((".py", ".rules", ".json")):
                digest.update(entry.read_bytes())
    return digest.hexdigest()


class KernelAttempt:
    """Times our work on one kernel. An error in it is logged, and the kernel stays as it was."""

    def __init__(self, options: InductorOptions, language: str) -> None:
        self.costs = 0.0, 0.0
        self._options, self._language = options, language
        self._seconds = 0.0
        self._error: str | None = None

    def __enter__(self) -> KernelAttempt:
        self._seconds = time.thread_time()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._seconds = time.thread_time() - self._seconds
        if isinstance(error, Exception):
            self._error = f"{type(error).__name__}: {error}"
            log.warning("A %s kernel stays as Inductor wrote it.", self._language, exc_info=error)
        return isinstance(error, Exception)

    def report(self, name: str) -> None:
        entry = InductorKernel(name, self._language, *self.costs, self._seconds, self._error)
        self._options.report.append(entry)
        log.info("%s", entry)
