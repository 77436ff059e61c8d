"""Finds the variables and parameters that nothing reads once some text is gone."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from egraph_simp.cuda_files.divisors.edits import Edit, removal
from egraph_simp.frontend.divisors.trust import is_pure
from egraph_simp.frontend.parsing.configuration import Sources
from egraph_simp.frontend.parsing.tree import Entity, Syntax


@dataclass
class Unused:
    statements: list[Edit] = field(default_factory=list)
    parameters: set[int] = field(default_factory=set)
    stuck: set[str] = field(default_factory=set)  # These variables are unused, but must stay.


def can_go(node: Syntax, sources: Sources) -> bool:
    """Whether the text has no effect, and holds no call that a static function may depend on."""
    called = [n.entity for n in node.walk() if n.entity and n.kind == "CallExpr"]
    is_needed = any(
        "internal" in f.traits and f.traits.isdisjoint(("inline", "system")) for f in called
    )
    words = sources.files[node.file].within(node) if node.file in sources.files else []
    return is_pure(node) and not is_needed and bool(words)


def is_within(offset: int, spans: Iterable[tuple[int, int]]) -> bool:
    return any(start <= offset < end for start, end in spans)


def unused(
    function: Entity, sources: Sources, gone: Iterable[tuple[int, int]], kept: Collection[str]
) -> Unused:
    """The names in `kept` are still read by new text."""
    assert function.body is not None and function.tree is not None
    file, found, spans = sources.files[function.extent.file], Unused(), list(gone)
    tokens = file.between(function.position, function.extent.end)
    macros = sources.macros.reached(t.text for t in tokens if t.text in sources.macros.definitions)
    blocks = [node for node in function.body.walk() if node.kind == "CompoundStmt"]
    statements = {
        part.parts[0].entity: part
        for block in blocks
        for part in block.parts
        if part.kind == "DeclStmt" and len(part.parts) == 1
    }
    nodes = list(function.tree.walk())
    variables = [
        node.entity for node in nodes if node.kind in ("VarDecl", "ParmDecl") and node.entity
    ]
    # A variable is read only by later ones, so one pass from the end finds them all.
    for variable in sorted(variables, key=lambda v: -v.position):
        uses = {n.start for n in nodes if n.kind == "DeclRefExpr" and n.entity is variable}
        if not uses or variable.name in kept or not all(is_within(at, spans) for at in uses):
            continue
        others = {n.start for n in nodes if n.entity and n.entity is not variable}
        others |= {v.position for v in variables}
        unseen = [
            token
            for token in tokens
            if token.text == variable.name and token.start not in others
            if file.before(token.start).text not in (".", "->")
            and not is_within(token.start, spans)
        ]
        statement = statements.get(variable)
        if variable in function.parameters:
            if not unseen and variable.name not in macros:
                found.parameters.add(function.parameters.index(variable))
        elif (
            statement
            and not unseen
            and variable.name not in macros
            and _is_idle(statement, sources)
        ):
            found.statements.append(removal(file, statement.start, statement.end))
            spans.append((statement.start, statement.end))
        else:
            found.stuck.add(variable.name)
    return found


def _is_idle(statement: Syntax, sources: Sources) -> bool:
    file, variable = sources.files[statement.file], statement.parts[0]
    tokens = file.within(statement)
    is_written = (
        bool(tokens) and tokens[-1].text == ";" and tokens[0].text not in sources.macros.definitions
    )
    is_scalar = variable.entity is not None and variable.entity.type.is_scalar
    return is_written and is_scalar and all(can_go(value, sources) for value in variable.operands)
