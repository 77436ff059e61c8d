"""Finds the variables and parameters that nothing reads once some text is gone."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from egraph_simp.cuda_files.edits import Edit, Spans, item_removals, removal
from egraph_simp.frontend.effects import can_be_removed
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.tree import Entity, Syntax


@dataclass
class Unused:
    declarations: list[Edit] = field(default_factory=list)  # These remove variables.
    parameters: set[int] = field(default_factory=set)
    stuck: set[str] = field(default_factory=set)  # These variables are unused, but must stay.


def unused(
    function: Entity,
    configuration: Configuration,
    gone: Iterable[tuple[int, int]],
    kept: Collection[str | int],
) -> Unused:
    """New text still reads the variables in `kept`, which go by name or by position."""
    assert function.tree is not None
    sources = configuration.sources
    file, found = sources.files[function.extent.file], Unused()
    tokens, nodes = file.between(*function.extent[1:]), list(function.tree.walk())
    unparsed = (t.text for t in tokens if t.kind != "name" or t.text in sources.macros.definitions)
    macros = sources.macros.reached_in_pragmas(unparsed)
    blocks = (node for node in nodes if node.kind == "CompoundStmt")
    declaring = (part for block in blocks for part in block.parts if part.kind == "DeclStmt")
    statements = {part.entity: statement for statement in declaring for part in statement.parts}
    variables = [n.entity for n in nodes if n.kind in ("VarDecl", "ParmDecl") and n.entity]
    resolved = {node.start for node in nodes if node.entity} | {v.position for v in variables}
    roots = (_root(node.operands[0]) for node in nodes if node.sign == "=" and node.operands)
    targets = {root.start for root in roots if root.kind == "DeclRefExpr"}
    uses_of: dict[Entity | None, set[int]] = defaultdict(set)
    for node in (node for node in nodes if node.kind == "DeclRefExpr"):
        uses_of[node.entity].add(node.start)
    asserted = Spans(
        (token.start, (file.closing(file.after(token.end)) or token).end)
        for token in tokens
        if token.text == "assert" and file.after(token.end).text == "("
    )
    starts = sorted(at for own in uses_of.values() for at in own)

    def uses_within(start: int, end: int) -> list[int]:
        return starts[bisect_left(starts, start) : bisect_left(starts, end)]

    lost = {at for span in gone for at in uses_within(*span)}
    removed: dict[Syntax, set[int]] = defaultdict(set)
    # A variable is read only by later ones, so one pass from the end finds them all.
    for variable in sorted(variables, key=lambda v: -v.position):
        uses = uses_of[variable]
        left = uses - lost
        if left == uses or variable.name in kept or variable.position in kept:
            continue
        if left:
            # A compiler also warns of a variable that is only set, or that its build never reads.
            branches = file.branches(variable.position)
            left = {at for at in left if file.branches(at) == branches and at not in asserted}
            is_idle = left <= (set() if variable.type.is_reference else targets)
            if is_idle and variable not in function.parameters:
                found.stuck.add(variable.name)
            continue
        # Another build or instance may still read it.
        is_needed = variable.name in macros or any(
            token.text == variable.name and token.start not in resolved
            for token in tokens
            if file.before(token.start).text not in (".", "->")
        )
        statement = statements.get(variable)
        if variable in function.parameters:
            found.parameters |= set() if is_needed else {function.parameters.index(variable)}
        elif statement and not is_needed and _can_remove(variable, statement, configuration):
            removed[statement].add([part.entity for part in statement.parts].index(variable))
            lost.update(uses_within(variable.position, variable.extent.end))
        else:
            found.stuck.add(variable.name)
    for statement, positions in removed.items():
        own = [(part.entity.position, part.end) for part in statement.parts if part.entity]
        is_whole = len(positions) == len(own)
        whole = [removal(file, statement.start, statement.end)]
        found.declarations += whole if is_whole else item_removals(file.text, own, positions)
    return found


def _root(target: Syntax) -> Syntax:
    """Setting a member or an element is no use of a struct or an array, but is one of a pointer."""
    node = target.bare
    while node.kind in ("MemberRefExpr", "ArraySubscriptExpr") and node.operands:
        if (inner := node.operands[0].bare).type.kind == "Pointer":
            break
        node = inner
    return node


def _can_remove(variable: Entity, statement: Syntax, configuration: Configuration) -> bool:
    sources = configuration.sources
    tokens = sources.files[statement.file].within(statement)
    if not tokens or tokens[-1].text != ";" or tokens[0].text in sources.macros.definitions:
        return False
    # In `int a = 1, *p = q`, a declarator begins before its name.
    is_plain = all(part.entity and part.entity.type.integer for part in statement.parts)
    is_alone = len(statement.parts) == 1 and (variable.type.is_scalar or variable.type.is_reference)
    values = variable.tree.operands if variable.tree else ()
    return (is_plain or is_alone) and all(can_be_removed(value, configuration) for value in values)
