"""Launches each kernel as it was and as it is now, and compares their buffers."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from egraph_simp.cuda_files.launches import Numbered, by_kernel, launches_of
from egraph_simp.cuda_files.making.instances import TypedInstance, instance_names, instances_of
from egraph_simp.cuda_files.making.programs import Unchecked, drawer_for, programs
from egraph_simp.cuda_files.making.search import LaunchSearch, Tally
from egraph_simp.cuda_files.versions import Versions
from egraph_simp.errors import Error
from egraph_simp.lowering.launch.compare import Comparison, compare
from egraph_simp.lowering.launch.host_compiler import Uncompilable
from egraph_simp.lowering.launch.launcher import choose_backend
from egraph_simp.lowering.launch.trials import MAX_GUARDS, with_counted_guards

EFFORT = 1024  # About this many launches are made for a kernel.
_MAX_INSTANCES = 4


@dataclass(frozen=True)
class KernelCheck:
    """What the launches that were made for one kernel have shown."""

    name: str
    tried: int
    counted: int  # In these the original was defined and changed memory, and the new one agreed.
    instances: tuple[int, int]  # The first is how many were tried, of those that the file uses.
    gaps: tuple[str, ...]  # Each says what no counted launch reached.
    mismatch: str | None

    def __str__(self) -> str:
        counts = f"{self.counted} of {self.tried} made launches counted"
        if self.instances[1] > 1:
            counts += f", in {self.instances[0]} of {self.instances[1]} instances"
        if self.mismatch:
            return f"{self.name}: mismatch on host"
        if not self.counted:
            return f"{self.name}: not checked, as {self.gaps[0]}"
        if self.gaps:
            return f"{self.name}: partly checked on host: {counts}, but {'; '.join(self.gaps)}"
        return f"{self.name}: verified on host: {counts}"


@dataclass(frozen=True)
class FileComparison(Comparison):
    """It is true if nothing differed, and a launch counted for every rewritten kernel."""

    kernels: tuple[KernelCheck, ...] = ()  # It is empty if the launches were given.

    @property
    def ok(self) -> bool:
        return self.mismatch is None and all(kernel.counted for kernel in self.kernels)

    def __str__(self) -> str:
        lines = [str(kernel) for kernel in self.kernels if not kernel.mismatch]
        if self.mismatch:
            lines.append(f"mismatch on {self.backend}: {self.mismatch}")
        elif self.launches and not self.kernels:
            plural = "es" * (self.launches > 1)
            lines.append(f"verified on {self.backend}: {self.launches} launch{plural}")
        return "\n".join(lines) or "no kernel changed, so none was launched"


def verify(
    rewritten: Sequence[Versions],
    names: Sequence[str],
    launches: Iterable[Mapping[str, Any]] | None,
    backend: str | None,
) -> FileComparison:
    """If launches are given, every rewritten kernel needs one. The file's kernels have `names`."""
    if launches is None:
        return _with_made_launches(rewritten, backend)
    backend, count = choose_backend(backend), 0
    groups = by_kernel(rewritten, names, launches)
    for versions in rewritten:
        if all(other is not versions for other, _, _ in groups):
            raise Error(f"no launch is given for {versions.kernel.name}, which was rewritten")
    for versions, name, given in groups:
        result = _with_given_launches(versions, name, given, backend)
        count += result.launches
        if not result.ok:
            return FileComparison(backend, count, f"{name}, {result.mismatch}")
    return FileComparison(backend, count)


def _with_given_launches(
    versions: Versions, name: str, given: Numbered, backend: str
) -> Comparison:
    def compared(prelude: str) -> Comparison:
        pending = launches_of(versions, given)
        # A bad launch fails before anything is compiled.
        runs = itertools.chain([next(pending)], pending)
        before, after = prelude + versions.before, prelude + versions.after
        labels = [parameter.name for parameter in versions.parameters]
        return compare(before, after, name, runs, backend, labels=labels)

    if backend == "cuda":
        return compared(versions.includes)
    *preferred, last = versions.host_preludes
    for prelude in preferred:
        try:
            return compared(prelude)
        except Uncompilable:
            continue
    return compared(last)


def _with_made_launches(rewritten: Sequence[Versions], backend: str | None) -> FileComparison:
    if backend is not None and choose_backend(backend) == "cuda":
        raise Error(
            "made launches run only on the host, since their threads may race;"
            " give launches to verify on a GPU"
        )
    choose_backend("host")
    checks: list[KernelCheck] = []
    for versions in rewritten:
        checks.append(_check(versions))
        if checks[-1].mismatch:
            break
    mismatch = checks[-1].mismatch if checks else None
    return FileComparison("host", sum(c.counted for c in checks), mismatch, tuple(checks))


def _check(versions: Versions) -> KernelCheck:
    names, tally = instance_names(versions), Tally()
    chosen = instances_of(versions, names[:_MAX_INSTANCES])
    effort = max(EFFORT // len(chosen), EFFORT // 3)
    gaps = list(dict.fromkeys(_search(versions, chosen, effort, tally)))
    for number, guard in enumerate(versions.guards[:MAX_GUARDS]):
        sides = zip(("false", "true"), tally.sides, strict=True)
        if missed := [word for word, reached in sides if not reached >> number & 1]:
            side = missed[0] if len(missed) == 1 else "reached"
            gaps.append(f"`{' '.join(guard.split())}` was never {side}")
    counts = (len(chosen), len(names))
    return KernelCheck(
        versions.kernel.name, tally.tried, tally.counted, counts, tuple(gaps), tally.mismatch
    )


def _search(
    versions: Versions, instances: Sequence[TypedInstance], effort: int, tally: Tally
) -> Iterator[str]:
    """Yields what could not be checked."""
    sources = versions.before, with_counted_guards(versions.after, versions.guards)
    with ExitStack() as cleanup:
        try:
            (old, new), is_device = programs(
                versions, sources, [i.name for i in instances], cleanup
            )
        except Unchecked as cause:
            if len(instances) == 1:
                yield _about(instances[0], str(cause))
            else:
                for instance in instances:
                    yield from _search(versions, [instance], effort, tally)
            return
        for instance in instances:
            counted = tally.counted
            tally.discards.clear()
            try:
                search = LaunchSearch(instance.name, drawer_for(versions, instance, old), old, new)
            except Unchecked as cause:
                yield _about(instance, str(cause))
                continue
            search.run(tally, effort, min(len(versions.guards), MAX_GUARDS))
            if tally.mismatch:
                return
            if tally.counted == counted:
                usual = "".join(f" (mostly {cause})" for cause, _ in tally.discards.most_common(1))
                yield _about(instance, f"no made launch counted{usual}")
        if not is_device:
            yield "the host could compile it only without __CUDA_ARCH__"


def _about(instance: TypedInstance, gap: str) -> str:
    return f"for {instance.name} {gap}" if "<" in instance.name else gap
