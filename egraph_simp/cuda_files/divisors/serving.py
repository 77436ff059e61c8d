"""Plans the edits for a file, has them judged, and plans again without the kernels that fail."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from egraph_simp.cuda_files.divisors import neighbours
from egraph_simp.cuda_files.divisors.declaration import struct_name
from egraph_simp.cuda_files.divisors.host_code import HostCode
from egraph_simp.cuda_files.divisors.kernel_uses import KernelUses, uses_of
from egraph_simp.cuda_files.divisors.launch_sites import FixedSignature
from egraph_simp.cuda_files.divisors.macros import written_out
from egraph_simp.cuda_files.divisors.plan import FilePlan, TracedKernel
from egraph_simp.cuda_files.divisors.services import Served, Service
from egraph_simp.cuda_files.divisors.trials import TrialBuild
from egraph_simp.frontend.divisors.trace import trace
from egraph_simp.frontend.divisors.trust import Trust
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.project import Project
from egraph_simp.frontend.parsing.tree import Entity
from egraph_simp.frontend.program import Note

_OPTIONAL = re.compile(r"\s*#\s*(?:ifdef\s|if\s+defined\b)[\s(]*(\w+)[\s)]*(?://.*|/\*.*)?")
_MAX_ROUNDS = 4


class Launches:
    """Knows which kernels of a file may gain a parameter. `others` are further files."""

    def __init__(self, project: Project, names: Collection[str], others: Sequence[str]) -> None:
        self._project, found = project, dict(_launched(project, names))
        self.served = [kernel.name for kernel in found if _is_served(kernel)]
        self._fixed = {k.name: own for k, own in found.items() if isinstance(own, Service)}
        editable = {kernel.name: kernel for kernel in found if kernel.name not in self._fixed}
        for name, path in neighbours.users(project, editable, others).items():
            kernel = editable.pop(name)
            self._fixed[name] = _fixed(project, kernel.position, f"{path} names it too")
        self.editable = list(editable)

    def serve(self, text: str, arch: str | None) -> Served:
        """`text` has the new bodies. With an architecture, an edit must be seen to gain."""
        given, found = self._project, Served(text, {})
        if self.editable:
            project = given if text == given.text else Project(text, given.name, given.flags)
            found = _serve(_with_instances(project, self.editable), self.editable, arch)
        found = found.numbered_as(given.text, text)
        return replace(found, kernels=found.kernels | self._fixed)


def _is_served(kernel: Entity) -> bool:
    return any(p.type.name.endswith(struct_name(kernel.name)) for p in kernel.parameters)


def _fixed(project: Project, offset: int, reason: str) -> Service:
    line = project.sources.main.line(offset)
    return Service(line, Note(line, f"it keeps its signature, as {reason}"))


def _launched(
    project: Project, names: Collection[str]
) -> Iterator[tuple[Entity, KernelUses | Service]]:
    sources, host = project.sources, HostCode(project.sources)
    for name in dict.fromkeys(names):
        kernels = [root for root in sources.unit.roots if root.body and root.name == name]
        kernel = kernels[0]
        try:
            if _is_served(kernel):
                raise FixedSignature(kernel.position, "it has prepared divisors already")
            if struct_name(kernel.name) in sources.words:
                raise FixedSignature(kernel.position, f"{struct_name(kernel.name)} is taken")
            if sources.last_numbered >= 0:
                raise FixedSignature(kernel.position, "device code uses __LINE__ or __COUNTER__")
            yield kernel, uses_of(kernels, sources, host)
        except FixedSignature as cause:
            yield kernel, _fixed(project, *cause.args)


def _serve(project: Project, names: Collection[str], arch: str | None) -> Served:
    """A macro is written out only for a kernel that then gets more of its divisors."""
    served = _as_written(project, names, arch)
    hidden = {name: own.hidden for name, own in served.kernels.items() if own.hidden}
    while hidden and (opened := written_out(project, [p for own in hidden.values() for p in own])):
        better = _as_written(opened, names, arch)
        gained = {
            n for n in hidden if better.has(n) and better.kernels[n].count > served.kernels[n].count
        }
        if len(gained) == len(hidden):
            return better.numbered_as(project.text, opened.text)
        hidden = {name: places for name, places in hidden.items() if name in gained}
    return served


def _as_written(project: Project, names: Collection[str], arch: str | None) -> Served:
    services, traced = dict[str, Service](), list[TracedKernel]()
    for entity, uses in _launched(project, names):
        line = project.sources.main.line(entity.position)
        service = services[entity.name] = uses if isinstance(uses, Service) else Service(line)
        traced += _traced(project, entity, uses, service) if isinstance(uses, KernelUses) else ()
    for _ in range(_MAX_ROUNDS):
        plan = FilePlan(project, traced)
        counts = {own.kernel: own.count for own in plan.kernels}
        for kernel, demand in plan.demands.items():
            services[kernel.entity.name].planned(demand, counts.get(kernel, 0), project.sources)
        if not counts:
            return Served(project.text, services)
        if plan.text is None:
            # A kernel that is fine by itself collides with another, so one of them must go.
            alone = [kernel for kernel in counts if FilePlan(project, [kernel]).text is None]
            for kernel in alone or [*counts][-1:]:
                services[kernel.entity.name].refuse("its edits would collide")
            traced = [kernel for kernel in counts if services[kernel.entity.name].obstacle is None]
            continue
        build = TrialBuild(project, plan, plan.text)
        _judge(build, services, arch)
        traced = [kernel for kernel in counts if services[kernel.entity.name].obstacle is None]
        if len(traced) == len(counts):
            return Served(plan.text, services, build)
    for kernel in traced:
        services[kernel.entity.name].refuse("the edits of its file do not compile")
    return Served(project.text, services)


def _judge(build: TrialBuild, services: dict[str, Service], arch: str | None) -> None:
    """Kernels that an earlier round has measured have gained, and are not compiled again."""
    own = {plan: services[plan.kernel.entity.name] for plan in build.plan.kernels}
    for plan, message in (faults := build.faults()).items():
        own[plan].refuse(f"it would not compile with prepared divisors: {message}")
    fresh = [plan for plan, service in own.items() if not service.measurements]
    for plan, found in build.measured(fresh, arch) if arch and not faults else ():
        if isinstance(found, str):
            own[plan].refuse(f"neither NVRTC nor nvcc can measure it: {found}")
        else:
            own[plan].measured(found)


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
    traces = []
    try:
        for own in uses.definitions:
            trust = Trust(Configuration(sources, own), own, uses.constants)
            instances = [found.entity for found in sources.unit.roots[own] if found.entity]
            traces += [trace(one, trust, uses.given, uses.positions) for one in instances or [own]]
    except RecursionError:
        service.refuse("its expressions and calls are nested too deeply")
        return
    functions = {frame.function for found in traces for frame in found.frames}
    for error in project.errors:
        if any(f.extent.holds(*place) for f in functions for place in error.places):
            service.refuse(f"clang cannot follow it: {error.message}")
            return
    yield TracedKernel(kernel, uses, traces)
