"""Lets the host prepare the divisors of kernels at each launch, so that the device multiplies.

A division `x / w` becomes `x / by.w`, where `by` is one more parameter of the kernel. That has the
same value for every `x` and `w`, so no range is needed, and no other text of the kernel changes.
"""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from egraph_simp.cuda_files.divisors.declaration import struct_name
from egraph_simp.cuda_files.divisors.demands import IN_MACRO
from egraph_simp.cuda_files.divisors.host_code import HostCode
from egraph_simp.cuda_files.divisors.launch_sites import FixedSignature, KernelUses, uses_of
from egraph_simp.cuda_files.divisors.macros import written_out
from egraph_simp.cuda_files.divisors.plan import FilePlan, KernelPlan, TracedKernel
from egraph_simp.cuda_files.divisors.trials import TrialBuild
from egraph_simp.frontend.divisors.trace import trace
from egraph_simp.frontend.divisors.trust import Trust
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.project import Project
from egraph_simp.frontend.parsing.tree import Entity, Extent
from egraph_simp.frontend.program import Note
from egraph_simp.lowering.launch.sass import KernelSass

_OPTIONAL = re.compile(r"\s*#\s*(?:ifdef\s|if\s+defined\b)[\s(]*(\w+)[\s)]*(?://.*|/\*.*)?")
_MAX_ROUNDS = 4


@dataclass
class Service:
    """What the host can do for one kernel. Without an `obstacle`, it is done."""

    obstacle: Note | None = None
    divides: bool = False  # Something that it reaches divides by a variable.
    hidden: list[Extent] = field(default_factory=list)  # Macros divide by these known divisors.
    count: int = 0  # This many divisions take a prepared divisor.
    before: KernelSass | None = None
    after: KernelSass | None = None
    notes: list[Note] = field(default_factory=list)  # These say which divisions stay, and why.
    losses: list[Note] = field(
        default_factory=list
    )  # These instances lose, while others gain more.


@dataclass(frozen=True)
class Served:
    text: str
    kernels: dict[str, Service]
    edited: TrialBuild | None = None

    def has(self, name: str) -> bool:
        """Whether the text gives the kernel prepared divisors."""
        return name in self.kernels and self.kernels[name].obstacle is None

    def numbered_as(self, original: str, given: str) -> Served:
        """The notes count the lines of the `given` text, which was made from the user's own."""
        matcher = difflib.SequenceMatcher(None, given.split("\n"), original.split("\n"), False)
        blocks = matcher.get_opcodes() if original != given else []
        lines = {
            n + 1: min(c + n - a, max(d - 1, c)) + 1
            for _, a, b, c, d in blocks
            for n in range(a, b)
        }

        def moved(note: Note) -> Note:
            return Note(lines.get(note.line, note.line), note.message)

        kernels = {
            name: replace(
                own,
                obstacle=own.obstacle and moved(own.obstacle),
                notes=[*map(moved, own.notes)],
                losses=[*map(moved, own.losses)],
            )
            for name, own in self.kernels.items()
        }
        return replace(self, kernels=kernels)


def is_served(kernel: Entity) -> bool:
    """Whether an earlier run has given it prepared divisors."""
    return any(p.type.name.endswith(struct_name(kernel.name)) for p in kernel.parameters)


def launched_kernels(project: Project) -> dict[Entity, KernelUses | Note]:
    """Returns the launches of each kernel, or why its signature must stay."""
    sources, found = project.sources, dict[Entity, KernelUses | Note]()
    host, words = HostCode(sources), {token.text for token in sources.main.tokens}
    for kernel in (root for root in sources.unit.roots if root.body):
        try:
            if is_served(kernel):
                raise FixedSignature(kernel.position, "it has prepared divisors already")
            if struct_name(kernel.name) in words:
                raise FixedSignature(kernel.position, f"{struct_name(kernel.name)} is taken")
            if sources.last_numbered >= 0:
                raise FixedSignature(kernel.position, "device code uses __LINE__ or __COUNTER__")
            found[kernel] = uses_of(kernel, sources, host)
        except FixedSignature as cause:
            offset, reason = cause.args
            found[kernel] = Note(sources.main.line(offset), f"it keeps its signature, as {reason}")
    return found


def serve(project: Project, names: Collection[str], arch: str | None) -> Served:
    """With an architecture, an edit is kept only if the kernel is seen to gain from it."""
    project = _with_instances(project, names)
    served = _served(project, names, arch)
    hidden = {name: own.hidden for name, own in served.kernels.items() if own.hidden}
    while hidden and (opened := written_out(project, [p for own in hidden.values() for p in own])):
        better = _served(opened, names, arch)
        gained = {
            n for n in hidden if better.has(n) and better.kernels[n].count > served.kernels[n].count
        }
        if len(gained) == len(hidden):
            return better.numbered_as(project.text, opened.text)
        hidden = {name: places for name, places in hidden.items() if name in gained}
    return served


def _served(project: Project, names: Collection[str], arch: str | None) -> Served:
    services, traced = {name: Service() for name in names}, list[TracedKernel]()
    for kernel, uses in launched_kernels(project).items():
        if kernel.name in names and isinstance(uses, Note):
            services[kernel.name].obstacle = uses
        elif kernel.name in names and isinstance(uses, KernelUses):
            traced += _traced(project, kernel, uses, services[kernel.name])
    for _ in range(_MAX_ROUNDS):
        plan = FilePlan(project, traced)
        _take_notes(project, plan, services)
        if not plan.kernels:
            return Served(project.text, services)
        edited = TrialBuild(project, plan)
        faults = edited.faults().items()
        dropped = {
            own: f"it would not compile with prepared divisors: {why}" for own, why in faults
        }
        dropped = dropped or (dict(_losses(edited, services, arch)) if arch else {})
        if not dropped:
            return Served(plan.text, services, edited)
        for own, reason in dropped.items():
            entity = own.kernel.entity
            services[entity.name].obstacle = Note(
                project.sources.main.line(entity.position), reason
            )
        traced = [own.kernel for own in plan.kernels if own not in dropped]
    for entity in (left.entity for left in traced):
        line = project.sources.main.line(entity.position)
        services[entity.name].obstacle = Note(line, "the edits of its file do not compile")
    return Served(project.text, services)


def _with_instances(project: Project, names: Collection[str]) -> Project:
    """A template may be used only under an `#ifdef`, as by a test, and only instances have types.

    The edits hold for every build, so any build that has instances will do to find them.
    """
    roots, file = project.sources.unit.roots, project.sources.main
    if all(roots[k] for k in roots if k.kind == "FunctionTemplate" and k.name in names):
        return project
    tests = (_OPTIONAL.fullmatch(group[0].text.rstrip()) for group in file.groups)
    macros = {test[1] for test in tests if test and not test[1].startswith("_")}
    macros -= project.sources.reserved
    if not macros:
        return project
    flags = replace(project.flags, define=(*project.flags.define, *sorted(macros)))
    other = Project(project.text, project.name, flags)
    found = other.sources.unit.roots
    is_richer = sum(map(bool, found.values())) > sum(map(bool, roots.values()))
    is_whole = {k.position for k in roots} <= {k.position for k in found}
    return other if is_richer and is_whole and len(other.errors) <= len(project.errors) else project


def _traced(
    project: Project, kernel: Entity, uses: KernelUses, service: Service
) -> Iterator[TracedKernel]:
    sources = project.sources
    trust = Trust(Configuration(sources, kernel), kernel, uses.constants)
    instances = [found.entity for found in sources.unit.roots[kernel] if found.entity] or [kernel]
    line = sources.main.line(kernel.position)
    try:
        traces = [trace(instance, trust, uses.given, uses.positions) for instance in instances]
    except RecursionError:
        service.obstacle = Note(line, "its expressions and calls are nested too deeply")
        return
    functions = {frame.function for found in traces for frame in found.frames}
    for error in project.errors:
        if any(f.extent.holds(*place) for f in functions for place in error.places):
            service.obstacle = Note(line, f"clang cannot follow it: {error.message}")
            return
    yield TracedKernel(kernel, uses, traces)


def _take_notes(project: Project, plan: FilePlan, services: dict[str, Service]) -> None:
    sources, counts = project.sources, {own.kernel: own.count for own in plan.kernels}
    for kernel, demand in plan.demands.items():
        service, line = services[kernel.entity.name], sources.main.line(kernel.entity.position)
        notes = []
        for (path, start, end), reason in demand.left.items():
            file = sources.files.get(path)
            text = " ".join(file.text[start:end].split())[:40] if file else "a value"
            is_here = file is sources.main
            place = (
                "" if is_here or not file else f" at {os.path.basename(path)}:{file.line(start)}"
            )
            message = f"the division by {text}{place} stays, as {reason}"
            notes.append(Note(sources.main.line(start) if is_here else line, message))
        service.count, service.notes = counts.get(kernel, 0), list(dict.fromkeys(notes))
        service.hidden = [place for place, reason in demand.left.items() if reason == IN_MACRO]
        service.divides = bool(service.count or notes)
        if not service.count:
            none = Note(line, "it divides by no integer that changes from launch to launch")
            service.obstacle, service.notes = next(iter(service.notes), none), service.notes[1:]


def _losses(
    edited: TrialBuild, services: dict[str, Service], arch: str
) -> Iterator[tuple[KernelPlan, str]]:
    """Kernels that an earlier round has measured have gained, and are not compiled again."""
    fresh: Sequence[KernelPlan] = [
        own for own in edited.plan.kernels if not services[own.kernel.entity.name].after
    ]
    for own, found in edited.measured(fresh, arch):
        if isinstance(found, str):
            yield own, f"it cannot be measured, as NVRTC does not compile it: {found}"
            continue
        service, best = services[own.kernel.entity.name], max(found, key=lambda one: one.gain)
        service.before, service.after = best.before, best.after
        line = edited.old.project.sources.main.line(own.kernel.entity.position)
        service.losses = [
            Note(
                line,
                f"{one.instance} goes from {one.before.executed} to {one.after.executed} executed",
            )
            for one in found
            if one.gain < 0
        ]
        if any(one.after.spills > one.before.spills for one in found):
            yield own, "prepared divisors would make it spill registers"
        elif sum(one.gain for one in found) <= 0:
            worst = min(found, key=lambda one: one.gain)
            counts = f"{worst.before.executed} -> {worst.after.executed} instructions executed"
            yield own, f"prepared divisors gain nothing: {counts}"
