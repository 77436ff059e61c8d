"""Cuts the kernels of a file out by name, as source that compiles by itself."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.cuda_files.edits import Edit, applied
from egraph_simp.cuda_files.excerpts import Excerpts, Piece
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.project import KernelDefinition, Project


class KernelSources:
    def __init__(self, project: Project) -> None:
        self.project, self._excerpts = project, Excerpts(project)

    def definitions(self, name: str) -> list[KernelDefinition]:
        sources = self.project.sources
        found = (root for root in sources.unit.roots if root.name == name and root.body)
        return [KernelDefinition(own, own, Configuration(sources, own), None) for own in found]

    def cut(
        self, kernels: Sequence[KernelDefinition], edits: Sequence[Edit] = (), following: str = ""
    ) -> str:
        """The edits and the following text belong to the first kernel."""
        first, *others = map(self._piece, kernels)
        text = applied(self.project.text, edits, *first.extent[1:]) + following
        instances = [entry for kernel in kernels for entry in kernel.instances]
        return self._excerpts.of(first, " ".join([*instances, text]), others).around(text)

    def _piece(self, kernel: KernelDefinition) -> Piece:
        piece = self._excerpts.piece_at(kernel.entity.extent.file, kernel.entity.position)
        assert piece is not None
        return piece
