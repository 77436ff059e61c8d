"""Compiles the edited file, to see that it is valid and what each of its kernels gains."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from egraph_simp.cuda_files.divisors.declaration import struct_name
from egraph_simp.cuda_files.divisors.edits import Edit, applied
from egraph_simp.cuda_files.divisors.parameters import parameter_list
from egraph_simp.cuda_files.divisors.plan import FilePlan, KernelPlan
from egraph_simp.cuda_files.excerpts import Excerpts
from egraph_simp.cuda_files.headers import OPTIONS, library_includes
from egraph_simp.cuda_files.versions import NewSignature, Versions
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.project import KernelDefinition, Project
from egraph_simp.frontend.parsing.tree import Entity, Syntax
from egraph_simp.lowering.launch import nvrtc, sass
from egraph_simp.lowering.launch.sass import KernelSass

_GUARD = "d.is_slow(R(x))"
_MAX_MEASURED = 3  # Of a template's instances that divide differently, this many are compiled.


class Measurement(NamedTuple):
    instance: str
    before: KernelSass
    after: KernelSass

    @property
    def gain(self) -> float:
        """A shorter loop may be unrolled further, and then one pass of it does more work."""
        old, new = self.before, self.after
        if new.trace.accesses > old.trace.accesses and new.executed >= old.executed:
            return (old.per_access - new.per_access) * old.trace.accesses
        return old.executed - new.executed


class KernelSources:
    """Cuts the kernels of a file out by name, each as source that compiles by itself."""

    def __init__(self, project: Project) -> None:
        self.project, self._excerpts = project, Excerpts(project)

    def definition(self, name: str) -> KernelDefinition:
        sources = self.project.sources
        entity = next(root for root in sources.unit.roots if root.name == name and root.body)
        return KernelDefinition(entity, entity, Configuration(sources, entity), None)

    def alone(self, name: str, edits: Sequence[Edit] = (), following: str = "") -> str:
        kernel = self.definition(name)
        piece = self._excerpts.piece_at(kernel.entity.extent.file, kernel.entity.position)
        assert piece is not None
        text = applied(self.project.text, edits, *piece.extent[1:]) + following
        return self._excerpts.of(piece, " ".join([*kernel.instances, text])).around(text)

    def head(self, name: str) -> str:
        """Returns the `template <...>` of a kernel, if it has one."""
        entity, text = self.definition(name).entity, self.project.text
        ends = (
            [p.end for p in entity.tree.parts if p.kind.endswith("Parameter")]
            if entity.tree
            else []
        )
        return text[entity.extent.start : text.index(">", max(ends)) + 1] if ends else ""


class Trial:
    def __init__(self, project: Project, plan: FilePlan) -> None:
        self.plan, self.old = plan, KernelSources(project)
        self.new = KernelSources(Project(plan.text, project.name, project.flags))

    def faults(self) -> Iterator[tuple[KernelPlan, str]]:
        """Yields the kernels whose edits clang refuses. One that cannot be told blames them all."""
        known = Counter(error.message for error in self.old.project.errors)
        unit, blamed = self.new.project.sources.unit, dict[KernelPlan, str]()
        added = Counter(error.message for error in self.new.project.errors) - known
        errors = [error for error in self.new.project.errors if added[error.message]]
        for error in errors:
            names = [self._names_at(*place) for place in error.places if place[0] == unit.name]
            for own in self.plan.kernels:
                if any(self._is_involved(own, found) for found in names):
                    blamed.setdefault(own, error.message)
        if errors and not blamed:
            blamed = dict.fromkeys(self.plan.kernels, errors[0].message)
        for own, message in blamed.items():
            yield own, f"it would not compile with prepared divisors: {message}"

    def _names_at(self, path: str, offset: int) -> set[str]:
        """Returns the names that the declaration at a place declares, or that stand near it."""
        sources = self.new.project.sources
        found = {n for d in sources.unit.outline if d.extent.holds(path, offset) for n in d.names}
        return found | {token.text for token in sources.main.between(offset, offset + 1)}

    def _is_involved(self, own: KernelPlan, names: set[str]) -> bool:
        name = own.kernel.entity.name
        functions = {frame.function.name for t in own.kernel.traces for frame in t.frames}
        plain = {found.removeprefix("fast_").removeprefix("Fast") for found in names}
        return struct_name(name) in names or not functions.isdisjoint(names | plain)

    @cached_property
    def _includes(self) -> str:
        return library_includes("\n".join(self.old.project.sources.unit.texts.values()))

    def measured(
        self, kernels: Sequence[KernelPlan], arch: str
    ) -> Iterator[tuple[KernelPlan, list[Measurement] | str]]:
        """Yields the code of each kernel's unlike instances, or else NVRTC's first error."""
        cubins: dict[KernelPlan, list[nvrtc.Cubin]] = {}
        for own in kernels:
            try:
                cubins[own] = self._compiled(own, arch, "")
            except nvrtc.CompileError:
                try:
                    cubins[own] = self._compiled(own, arch, self._includes)
                except nvrtc.CompileError as error:
                    yield own, str(error).partition("error: ")[2].partition("\n")[0]
        listings = iter(sass.disassemble([cubin for pair in cubins.values() for cubin in pair]))
        for own, (old, new) in cubins.items():
            before, after = next(listings), next(listings)
            yield (
                own,
                [Measurement(n, before[s], after[new.symbols[n]]) for n, s in old.symbols.items()],
            )

    def _compiled(self, own: KernelPlan, arch: str, includes: str) -> list[nvrtc.Cubin]:
        name, kinds = own.kernel.entity.name, dict[Hashable, str]()
        entries = self.old.definition(name).instances
        for entry, found in zip(entries, own.kernel.traces, strict=False):
            shapes = (
                (q.node.type.name, q.divisor and q.divisor.subscript and q.divisor.subscript.arrays)
                for q in found.quotients
            )
            kinds.setdefault(tuple(shapes), entry)
        chosen = list(kinds.values())[:_MAX_MEASURED]
        texts = (includes + sources.alone(name) for sources in (self.old, self.new))
        return [nvrtc.compile_cubin(text, arch, OPTIONS, kernels=chosen) for text in texts]

    def versions(self, name: str, original: Project, earlier: Versions | None) -> Versions:
        """`earlier` tells how the body was rewritten before this, if it was.

        To keep its old signature, the new kernel prepares the divisors itself. For timing there is
        also the kernel as it is, with a second one that prepares them.
        """
        own = next(found for found in self.plan.kernels if found.kernel.entity.name == name)
        old, entity = own.kernel.uses.declarations[-1], self.new.definition(name).entity
        new = parameter_list(self.new.project.sources, entity.extent.file, entity.position)
        assert new is not None and entity.body is not None
        parameters = self.old.project.text[old.opener.end : old.closer.start]
        kind, given = struct_name(name), own.struct.words
        value = f"{kind}({', '.join(given[n] for n in own.struct.inputs)})"
        opening = entity.body.start + 1
        edits = [
            Edit(new.opener.end, new.closer.start, parameters),
            Edit(opening, opening, f" const {kind} {own.parameter} = {value};"),
        ]
        preparer = (
            f"\n{self.new.head(name)} __global__ void {kind}_of(void* {kind}_at, {parameters})"
            f" {{ *({kind}*){kind}_at = {value}; }}"
        )
        positions: list[int | None] = [
            n for n in range(_count(self.old, name)) if n not in own.removed
        ]
        positions.insert(sum(n not in own.removed for n in range(old.position)), None)
        timed = self.new.alone(name, following=preparer)
        entry = f"{entity.scope or ''}{kind}_of"
        flags, first = self.old.project.flags, self.old
        if original.text != first.project.text:
            is_same = original.flags == flags
            first = KernelSources(
                original if is_same else Project(original.text, original.name, flags)
            )
        quotients = [q for found in own.kernel.traces for q in found.quotients if q.divisor]
        is_wide = any(
            q.divisor and (_bits(q.node) > 32 or not q.divisor.is_sure) for q in quotients
        )
        return Versions(
            *(first.definition(name), first.alone(name), self.new.alone(name, edits)),
            facts=earlier.facts if earlier else (),
            guards=(*(earlier.guards if earlier else ()), *[_GUARD] * is_wide),
            timed=NewSignature(timed, entry, tuple(positions)),
        )


def _bits(division: Syntax) -> int:
    return max(kind.bits if (kind := operand.type.integer) else 0 for operand in division.operands)


def _count(sources: KernelSources, name: str) -> int:
    """Returns the number of parameters of the last instance, where a pack has been expanded."""
    entity: Entity = sources.definition(name).entity
    instances = [
        found.entity for found in sources.project.sources.unit.roots[entity] if found.entity
    ]
    return len((instances or [entity])[-1].parameters)
