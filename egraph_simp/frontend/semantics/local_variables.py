"""Reads the declarations within a kernel."""

from __future__ import annotations

from contextlib import suppress

from egraph_simp.frontend.effects import can_be_removed
from egraph_simp.frontend.parsing.tokens import tokenize
from egraph_simp.frontend.parsing.tree import Entity, Syntax
from egraph_simp.frontend.program import Text, Variable
from egraph_simp.frontend.semantics import declarations
from egraph_simp.frontend.semantics.arithmetic import Unknown
from egraph_simp.frontend.semantics.mentions import captures, named
from egraph_simp.frontend.semantics.reader import EnclosingReader
from egraph_simp.frontend.semantics.state import State, Value
from egraph_simp.frontend.semantics.text import Pieces, Scanner
from egraph_simp.frontend.semantics.values import Values


def read_declaration(reader: EnclosingReader, statement: Syntax) -> None:
    reader.state.declaring = {part.entity.name for part in statement.parts if part.entity}
    _read_declarators(reader, statement)
    reader.state.declaring = set()


def _read_declarators(reader: EnclosingReader, statement: Syntax) -> None:
    state, file = reader.state, reader.file
    found = [(part, part.entity) for part in statement.parts if part.entity]
    if not found or any(part.kind != "VarDecl" for part in statement.parts):
        has_variables = any(part.kind in ("VarDecl", "UnexposedDecl") for part in statement.parts)
        reader.verbatim(statement, "a declaration of this kind" if has_variables else None)
        return
    first = found[0][1].position
    # Each declarator runs up to the comma or the semicolon after it.
    rests = (file.between(part.end, statement.end) for part, _ in found)
    ends = [next((t for t in rest if t.text in ",;"), file.before(statement.end)) for rest in rests]
    starts = [first, *(file.after(end.end).start for end in ends[:-1])]
    is_typed = state.configuration.has_fixed_type(found[0][0], statement.start)
    are_names = starts == [entity.position for _, entity in found]
    # In `int* const p = q, n = 1`, the star belongs to one name.
    are_names &= all(t.text not in ("*", "&", "&&") for t in file.between(statement.start, first))
    are_names &= file.before(first).text != "("
    kinds = [entity.type for _, entity in found]
    if len(found) == 1 or (are_names and any((k.element or k).integer or k.fields for k in kinds)):
        lead = file.text[statement.start : first]
        ends[-1] = file.before(statement.end)
        for (part, entity), end in zip(found, ends, strict=True):
            _declare(reader, lead, is_typed, part, entity, file.before(end.start).end)
        return
    scanner = Scanner(Values(state))
    reader.changes_within(statement)
    for part, entity in found:
        _initialise(state, scanner, part, declarations.variable(state, entity, is_typed=False))
        for variable in scanner.written:  # Later declarators would see its old value.
            state.escape(variable)
    names = {entity.position: entity.name for _, entity in found}
    declared = tuple(state.variables[own] for _, own in found if not own.type.is_reference)
    pieces = scanner.pieces(statement.start, file.before(statement.end).start, names)
    reader.emit(scanner, pieces, Text(writes=tuple(names.values()), declares=declared))


def _declare(
    reader: EnclosingReader, lead: str, is_typed: bool, node: Syntax, entity: Entity, end: int
) -> None:
    """`lead` is all that stands before the first name, and the declarator stops at `end`."""
    state, kind = reader.state, entity.type
    given = node.operands[0] if node.operands else None
    reader.changes_within(node)
    scanner = Scanner(values := Values(state))
    members = _members(values, entity, given) if is_typed else None
    is_cell = members == {} and not kind.is_const
    variable = declarations.variable(
        state, entity, is_typed and (bool(kind.integer) or members is not None), is_cell
    )
    value = values.as_type(given, variable.type) if given and variable.type else None
    is_fixed = bool(value and value.is_static and variable.is_const)
    needed = named(state, tokenize(lead))  # The type may be `Tile<N>` or `decltype(x)`.
    if value and given and not (is_fixed or needed) and "(" not in lead:
        reader.store(variable, value, given, lead.strip())
        state.variables[entity] = state.visible[entity.name] = variable
        state.declaring.discard(entity.name)
        return
    if not variable.leaves():
        variable = declarations.variable(state, entity, is_typed and not declarations.members(kind))
    alias = scanner.pointer(given) if given and kind.kind == "Pointer" else None
    if alias and (
        alias[0].element != variable.element
        or {alias[0].position, variable.position} & state.findings.reassigned
        or "global" in entity.traits
        # What is written through a restricted pointer must not be reached through its base.
        or ("__restrict" in lead and not (kind.element and kind.element.is_const))
    ):
        alias = None
    is_lambda = (
        given is not None and not kind.is_reference and _is_followed_lambda(state, given.bare)
    )
    _initialise(state, scanner, node, variable)
    if is_lambda and given:
        state.lambdas[variable] = given.bare
    is_idle = (
        kind.is_scalar
        and "global" not in entity.traits
        and can_be_removed(node, state.configuration)
    )
    is_removable = is_fixed or alias or variable.fields or is_lambda or is_idle
    pieces = scanner.pieces(entity.position, end, [variable.position])
    pieces = Pieces((lead, *pieces.parts), pieces.holes, (*pieces.mentions, *needed))
    origin = Text(
        writes=(variable.name,),
        only_for=(variable,) if is_removable else None,
        declares=() if kind.is_reference else (variable,),
    )
    reader.emit(scanner, pieces, origin)
    if alias:
        state.aliases[variable] = alias
    elif variable.fields:
        _follow_members(state, variable, members, is_cell)
    elif variable.type and given and not is_fixed:
        state.reread(variable, is_first=True)
    elif variable.type:
        state.values[variable] = value


def _initialise(state: State, scanner: Scanner, node: Syntax, variable: Variable) -> None:
    """Scans the initialiser, and then brings the name into scope."""
    assert node.entity is not None
    for given in node.operands:
        scanner.initialiser(node.entity, given)
    if outer := state.visible.get(variable.name):
        scanner.mentions.append(outer)  # The text before this point may mean that one.
    state.variables[node.entity] = state.visible[variable.name] = variable


def _members(values: Values, entity: Entity, given: Syntax | None) -> Value:
    """Returns what a struct or an array starts with. It is empty if nothing is set yet."""
    kind = entity.type
    if declarations.members(kind) and declarations.is_plain(kind):
        with suppress(Unknown):
            return values.whole(given) if given else {}
    return None


def _follow_members(state: State, variable: Variable, members: Value, is_cell: bool) -> None:
    """The members of a cell are set later, and are followed as terms that are never stored.

    That holds up only while its own block sets them and no text names it. Whatever breaks this
    makes it escape, and then the kernel is read again.
    """
    for leaf, value in declarations.assigned(variable, members):
        state.values[leaf] = value
        if value and not variable.element:
            state.names.setdefault(value.term, leaf.name.replace(".", "_"))
    if is_cell:
        state.cells |= dict.fromkeys((variable, *variable.leaves()), state.nesting)


def _is_followed_lambda(state: State, node: Syntax) -> bool:
    """Whether it takes integers by value, and sees the variables as they are at each call.

    One that writes to a captured variable needs no check here, as that makes the variable escape.
    """
    if node.kind != "LambdaExpr" or not node.parts or state.configuration.is_configurable(node):
        return False
    kinds = [part.entity.type for part in node.parts if part.kind == "ParmDecl" and part.entity]
    if (words := captures(state, node)) is None or not all(kind.integer for kind in kinds):
        return False
    changing = [
        v for v in named(state, state.file.within(node)) if v.position in state.findings.reassigned
    ]
    return words == ["&"] or all(variable.is_const for variable in changing)
