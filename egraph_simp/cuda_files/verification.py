"""Launches each kernel as it was and as it is now, and compares their buffers."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from egraph_simp.cuda_files.choice import Choice
from egraph_simp.cuda_files.headers import compiles
from egraph_simp.cuda_files.launches import launch_of
from egraph_simp.cuda_files.source import Source
from egraph_simp.errors import Error
from egraph_simp.lowering.launch.compare import Comparison, compare
from egraph_simp.lowering.launch.interface import Launch
from egraph_simp.lowering.launch.launcher import choose_backend

_Given = Sequence[tuple[int, Mapping[str, Any]]]


def verify(
    source: Source,
    choices: Sequence[Choice],
    launches: Iterable[Mapping[str, Any]],
    backend: str | None,
) -> Comparison:
    """Every rewritten kernel needs a launch. Those of a kernel that is left alone are not run."""
    backend, count = choose_backend(backend), 0
    groups = by_kernel(choices, launches)
    for choice in choices:
        if choice.candidate and all(other is not choice for other, _, _ in groups):
            raise Error(f"no launch is given for {choice.subject.kernel.name}, which was rewritten")
    for choice, name, given in groups:
        if choice.candidate is None:
            continue
        pending = made(choice, given)
        # A bad launch fails before anything is compiled.
        runs = itertools.chain([next(pending)], pending)
        before = source.alone(choice.subject, choice.candidate, signature_only=True)
        after = source.alone(choice.subject, choice.candidate)
        if backend == "cuda" and not compiles(before):
            includes = source.includes
            before, after = includes + before, includes + after
        assert choice.subject.read
        labels = [p.name for p in choice.subject.read.program.parameters if not p.is_static]
        result = compare(before, after, name, runs, backend, labels=labels)
        count += result.launches
        if not result.ok:
            return replace(result, launches=count, mismatch=f"{name}, {result.mismatch}")
    return Comparison(backend, count)


def by_kernel(
    choices: Sequence[Choice], launches: Iterable[Mapping[str, Any]]
) -> list[tuple[Choice, str, _Given]]:
    """Returns the launches of each kernel or instance of a template, with their numbers."""
    if isinstance(launches, str | Mapping) or not isinstance(launches, Iterable):
        raise Error("the launches must be a list")
    groups: dict[tuple[int, str], list[tuple[int, Mapping[str, Any]]]] = {}
    for number, launch in enumerate(launches, 1):
        if not isinstance(launch, Mapping):
            raise Error(f"launch {number} must be an object with 'grid', 'block' and 'args'")
        name = str(launch.get("kernel", ""))
        stem = name.partition("<")[0].rpartition("::")[2].strip()
        found = [n for n, c in enumerate(choices) if stem in ("", c.subject.kernel.name)]
        if len(found) != 1:
            known = ", ".join(choice.subject.kernel.name for choice in choices) or "none"
            raise Error(f"launch {number} must name one 'kernel'; the file has: {known}")
        subject = choices[found[0]].subject
        entry = subject.kernel.instance
        name = entry.partition("<")[0] + name[name.index("<") :] if "<" in name else entry
        groups.setdefault((found[0], name), []).append((number, launch))
    return [(choices[index], name, given) for (index, name), given in groups.items()]


def made(choice: Choice, given: _Given) -> Iterator[Launch]:
    """Yields the launches one at a time, since their buffers may be large."""
    assert choice.subject.read is not None
    for number, launch in given:
        try:
            yield launch_of(launch, choice.subject.read, choice.candidate)
        except Error as error:
            raise Error(f"launch {number}: {error}") from None
