"""Compiles the edited file, to see that it is valid and what each of its kernels gains."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from egraph_simp.cuda_files.divisors import copies
from egraph_simp.cuda_files.divisors.declaration import struct_name
from egraph_simp.cuda_files.divisors.demands import walk
from egraph_simp.cuda_files.divisors.kernel_sources import KernelSources
from egraph_simp.cuda_files.divisors.plan import FilePlan, KernelPlan
from egraph_simp.cuda_files.headers import OPTIONS, first_error, library_includes, nvcc_cubin
from egraph_simp.frontend.parsing.project import Project
from egraph_simp.lowering.launch import nvrtc, sass
from egraph_simp.lowering.launch.nvrtc import Cubin
from egraph_simp.lowering.launch.sass import KernelSass

_MAX_MEASURED = 3  # Of a template's instances that divide differently, this many are compiled.


class Measurement(NamedTuple):
    instance: str
    before: KernelSass
    after: KernelSass

    @property
    def gain(self) -> float:
        """A path with more accesses has gone through more copies of an unrolled loop."""
        old, new = self.before, self.after
        further = max(0, new.trace.accesses - old.trace.accesses) * bool(new.loops)
        return old.executed - new.executed + further * min(old.per_access, new.per_access)


class TrialBuild:
    def __init__(self, project: Project, plan: FilePlan, text: str) -> None:
        self.plan, self.old = plan, KernelSources(project)
        self.new = KernelSources(Project(text, project.name, project.flags))

    def faults(self) -> dict[KernelPlan, str]:
        """Returns the kernels whose edits clang refuses, or all if it is unclear whose they are."""
        old, new = self.old.project, self.new.project
        added = Counter(e.message for e in new.errors) - Counter(e.message for e in old.errors)
        errors, found = [e for e in new.errors if added[e.message]], dict[KernelPlan, str]()
        for error in errors:
            outline = new.sources.unit.outline
            near = [d for d in outline if any(d.extent.holds(*place) for place in error.places)]
            names = {name.rstrip("_0123456789") for own in near for name in own.names}
            found |= {own: error.message for own in self.plan.kernels if names & self._names(own)}
        return found or {own: error.message for error in errors[:1] for own in self.plan.kernels}

    def _names(self, plan: KernelPlan) -> set[str]:
        """Returns the names of the declarations that are edited or added for a kernel."""
        found = {struct_name(plan.kernel.entity.name)}
        for function in (demand.frame.function for demand in walk(*plan.demand.roots.values())):
            outer = copies.outer_declaration(function, self.old.project.sources)
            own = {function.name, *(outer.names if outer else ())}
            found |= {*own, *map(copies.stem, own)}
        return {name.rstrip("_0123456789") for name in found}

    def measured(
        self, kernels: Sequence[KernelPlan], arch: str
    ) -> Iterator[tuple[KernelPlan, list[Measurement] | str]]:
        """Yields the code of each kernel's unlike instances, or else NVRTC's first error."""
        single = [own for own in kernels if len(own.kernel.uses.definitions) == 1]
        compiled = list(self._compiled(single, arch)) if single else []
        compiled += [([own], "it is overloaded") for own in kernels if own not in single]
        cubins = [cubin for _, pair in compiled if not isinstance(pair, str) for cubin in pair]
        listings = iter(sass.disassemble(cubins))
        for group, pair in compiled:
            if isinstance(pair, str):
                yield group[0], self._in_whole_file(group[0].kernel.entity.name) or pair
                continue
            codes = [
                {n: code[s] for n, s in cubin.symbols.items()}
                for cubin, code in zip(pair, listings, strict=False)
            ]
            for own in group:
                yield own, [Measurement(n, codes[0][n], codes[1][n]) for n in self._entries(own)]

    def _compiled(
        self, kernels: Sequence[KernelPlan], arch: str
    ) -> Iterator[tuple[Sequence[KernelPlan], list[Cubin] | str]]:
        """Headers take most of the time, so the kernels are compiled together while that works."""
        names = [own.kernel.entity.name for own in kernels]
        entries = [entry for own in kernels for entry in self._entries(own)]
        texts, cause = (
            [own.cut([own.definitions(n)[0] for n in names]) for own in (self.old, self.new)],
            "",
        )
        for has_libraries in (False, True):
            includes = self._includes if has_libraries else ""
            try:
                pair = [
                    nvrtc.compile_cubin(includes + t, arch, OPTIONS, kernels=entries) for t in texts
                ]
            except nvrtc.CompileError as error:
                cause = first_error(error)
            else:
                yield kernels, pair
                return
        if len(kernels) == 1:
            yield kernels, cause
        else:
            yield from self._compiled(kernels[: len(kernels) // 2], arch)
            yield from self._compiled(kernels[len(kernels) // 2 :], arch)

    def _in_whole_file(self, name: str) -> list[Measurement]:
        """A symbol names a template's arguments before the parameters, so both sort alike."""
        old, new = (
            [code[s] for s in sorted(code) if f"{len(name)}{name}" in s]
            for code in self._whole_files
        )
        return (
            [Measurement(name, *pair) for pair in zip(old, new, strict=True)]
            if len(old) == len(new)
            else []
        )

    @cached_property
    def _whole_files(self) -> list[dict[str, KernelSass]]:
        """nvcc is slow, but takes the host's libraries, which NVRTC does not."""
        old = nvcc_cubin(self.old.project)
        new = old and nvcc_cubin(self.new.project)
        return sass.disassemble([old, new]) if old and new else [{}, {}]

    @cached_property
    def _includes(self) -> str:
        return library_includes("\n".join(self.old.project.sources.unit.texts.values()))

    def _entries(self, plan: KernelPlan) -> list[str]:
        entries, kinds = (
            self.old.definitions(plan.kernel.entity.name)[0].instances,
            dict[Hashable, str](),
        )
        for entry, found in zip(entries, plan.kernel.traces, strict=False):
            types = tuple(q.node.type.name for q in found.quotients if q.is_costly)
            subscripts = (q.divisor.subscript for q in found.quotients if q.divisor)
            kinds.setdefault((types, tuple(s.arrays for s in subscripts if s)), entry)
        return list(kinds.values())[:_MAX_MEASURED]
