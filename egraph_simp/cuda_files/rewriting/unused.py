"""Removes the declarations that replaced expressions leave unused, as a compiler would warn."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tree import Syntax
from egraph_simp.frontend.program import Assignment, Text, Variable
from egraph_simp.frontend.semantics.kernels import Read
from egraph_simp.ir.structure import statements


class Replacement(NamedTuple):
    """Its offsets are those of the text in which macros are written out."""

    start: int
    end: int
    text: str = ""
    uses: tuple[Variable, ...] = ()


def removals(
    kernel: KernelDefinition, read: Read, replacements: Sequence[Replacement]
) -> list[Replacement] | None:
    """Returns None if something is left unused that cannot simply be removed."""
    nodes, removable = list(kernel.body.walk()), _without_effects(read)
    declared = {n.entity.position: n for n in nodes if n.kind == "VarDecl" and n.entity}
    uses = [node for node in nodes if node.kind == "DeclRefExpr" and node.entity]
    targets = {_root(node.operands[0]) for node in nodes if node.is_assignment}
    dead: dict[int, Syntax] = {}

    def is_dead(offset: int) -> bool:
        return any(position <= offset < node.end for position, node in dead.items())

    def stays(offset: int) -> bool:
        return not (is_dead(offset) or any(r.start <= offset < r.end for r in replacements))

    def read_by(found: Sequence[Syntax]) -> set[int]:
        own = (n.entity for n in found if n.entity and n not in targets)
        return {entity.position for entity in own if entity.extent.file == kernel.body.file}

    while True:
        left = [use for use in uses if stays(use.start)]
        new = {v.position for r in replacements if not is_dead(r.start) for v in r.uses}
        lost = (read_by(uses) & declared.keys()) - read_by(left) - new - dead.keys()
        if not lost:
            break
        if not lost <= removable:
            return None
        dead |= {position: declared[position] for position in lost}
    words = {token.text for token in kernel.file.within(kernel.body) if stays(token.start)}
    if any(name.rpartition(":")[2] not in words for name in read.kept_functions):
        return None
    resolved = {use.start for use in uses if use.entity and use.entity.position not in dead}
    resolved |= declared.keys()
    found: list[Replacement] = []
    for block in (node for node in nodes if node.kind == "CompoundStmt"):
        for statement in (part for part in block.parts if part.kind == "DeclStmt"):
            own = [p for p in statement.parts if p.entity and p.entity.position in dead]
            # A name that clang did not resolve may stand in a pragma, or under another `#if`.
            rest = kernel.file.between(statement.end, block.end) if own else []
            texts = [t.text for t in rest if stays(t.start) and t.start not in resolved]
            spelt = kernel.configuration.sources.macros.reached(re.findall(r"\w+", " ".join(texts)))
            if all(part.entity and part.entity.name not in spelt for part in own):
                found += _cuts(kernel, statement, own) if own else ()
    are_all_cut = all(any(cut.start <= at < cut.end for cut in found) for at in dead)
    are_written = all(kernel.as_written(cut.start, cut.end) for cut in found)
    return found if are_all_cut and are_written else None


def _without_effects(read: Read) -> set[int]:
    """Returns the positions of the variables whose declarations do nothing else."""
    return {
        variable.position
        for origin in (statement.origin for statement in statements(read.program.body))
        if isinstance(origin, Text) and (not isinstance(origin, Assignment) or origin.specifiers)
        for variable in origin.only_for or ()
    }


def _root(target: Syntax) -> Syntax:
    """Setting a member or an element is no use of a struct or an array, but is one of a pointer."""
    node = target.bare
    while node.kind in ("MemberRefExpr", "ArraySubscriptExpr") and node.operands:
        if (inner := node.operands[0].bare).type.kind == "Pointer":
            break
        node = inner
    return node


def _cuts(
    kernel: KernelDefinition, statement: Syntax, dead: Sequence[Syntax]
) -> Iterator[Replacement]:
    """Yields nothing unless the declarators are plain names, which share all before the first."""
    file, parts = kernel.file, statement.parts
    starts = [part.entity.position for part in parts if part.entity and part.kind == "VarDecl"]
    if len(dead) == len(parts):
        yield Replacement(statement.start, statement.end)
    elif len(starts) == len(parts) and all(file.before(n).text not in "*&&(" for n in starts):
        last = max(n for n, part in enumerate(parts) if part not in dead)
        for n in range(last):
            yield from [Replacement(starts[n], starts[n + 1])] if parts[n] in dead else ()
        if last + 1 < len(parts):
            yield Replacement(file.before(starts[last + 1]).start, file.before(statement.end).start)
