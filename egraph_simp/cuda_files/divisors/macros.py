"""Writes out the uses of macros that divide, since a divisor within a macro cannot be replaced."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from egraph_simp.cuda_files.edits import Edit, applied
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.expansion import expansions
from egraph_simp.frontend.parsing.project import Project, shape_of
from egraph_simp.frontend.parsing.tree import Entity, Extent


def written_out(project: Project, places: Sequence[Extent]) -> Project | None:
    """Returns the file with the macros at the places written out, if that changes no meaning."""
    sources = project.sources
    own = [place for place in places if place.file == sources.unit.name]
    bodies = [
        (function.body, Configuration(sources, function))
        for function in {f.extent: f for f in _functions(project)}.values()
        if function.body and any(function.extent.holds(*place[:2]) for place in own)
    ]
    edits = [
        Edit(use.start, use.end, text.strip("\n"))
        for use, text in expansions(sources, bodies, project.flags).items()
        if any(use.start < place.end and place.start < use.end for place in own)
    ]
    if not edits:
        return None
    opened = Project(applied(project.text, set(edits)), project.name, project.flags)
    old, new = (shape_of(_functions(own), own.sources) for own in (project, opened))
    return opened if new == old else None


def _functions(project: Project) -> Iterator[Entity]:
    """Yields the kernels, their instances, and all the functions of the user's that they name."""
    roots = project.sources.unit.roots
    pending = [*roots, *(own.entity for found in roots.values() for own in found if own.entity)]
    seen = set(pending)
    while pending:
        yield (function := pending.pop())
        named = (node.entity for node in function.body.walk()) if function.body else ()
        new = [
            entity
            for entity in dict.fromkeys(named)
            if entity and entity.body and entity not in seen
        ]
        seen.update(new)
        pending += new
