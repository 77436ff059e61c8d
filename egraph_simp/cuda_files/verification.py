"""Launches each kernel as it was and as it is now, and compares their buffers."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from egraph_simp.cuda_files.launches import launch_of
from egraph_simp.cuda_files.versions import Versions
from egraph_simp.errors import Error
from egraph_simp.lowering.launch.compare import Comparison, compare
from egraph_simp.lowering.launch.interface import Launch
from egraph_simp.lowering.launch.launcher import choose_backend

_Given = Sequence[tuple[int, Mapping[str, Any]]]


def verify(
    rewritten: Sequence[Versions],
    names: Sequence[str],
    launches: Iterable[Mapping[str, Any]],
    backend: str | None,
) -> Comparison:
    """Every rewritten kernel needs a launch. `names` are those of all the file's kernels."""
    backend, count = choose_backend(backend), 0
    groups = by_kernel(rewritten, names, launches)
    for versions in rewritten:
        if all(other is not versions for other, _, _ in groups):
            raise Error(f"no launch is given for {versions.kernel.name}, which was rewritten")
    for versions, name, given in groups:
        pending = made(versions, given)
        # A bad launch fails before anything is compiled.
        runs = itertools.chain([next(pending)], pending)
        includes = versions.includes if backend == "cuda" else ""
        before, after = includes + versions.before, includes + versions.after
        labels = [parameter.name for parameter in versions.parameters]
        result = compare(before, after, name, runs, backend, labels=labels)
        count += result.launches
        if not result.ok:
            return replace(result, launches=count, mismatch=f"{name}, {result.mismatch}")
    return Comparison(backend, count)


def by_kernel(
    rewritten: Sequence[Versions], names: Sequence[str], launches: Iterable[Mapping[str, Any]]
) -> list[tuple[Versions, str, _Given]]:
    """Returns the launches of each rewritten kernel or instance of one, with their numbers."""
    if isinstance(launches, str | Mapping) or not isinstance(launches, Iterable):
        raise Error("the launches must be a list")
    groups: dict[tuple[Versions, str], list[tuple[int, Mapping[str, Any]]]] = {}
    for number, launch in enumerate(launches, 1):
        if not isinstance(launch, Mapping):
            raise Error(f"launch {number} must be an object with 'grid', 'block' and 'args'")
        name = str(launch.get("kernel", ""))
        stem = name.partition("<")[0].rpartition("::")[2].strip()
        if len(found := [own for own in names if stem in ("", own)]) != 1:
            known = ", ".join(names) or "none"
            raise Error(f"launch {number} must name one 'kernel'; the file has: {known}")
        for versions in (versions for versions in rewritten if versions.kernel.name == found[0]):
            entry = versions.kernel.instance
            name = entry.partition("<")[0] + name[name.index("<") :] if "<" in name else entry
            groups.setdefault((versions, name), []).append((number, launch))
    return [(versions, name, given) for (versions, name), given in groups.items()]


def made(versions: Versions, given: _Given) -> Iterator[Launch]:
    """Yields the launches one at a time, since their buffers may be large."""
    for number, launch in given:
        try:
            yield launch_of(launch, versions)
        except Error as error:
            raise Error(f"launch {number}: {error}") from None
