"""Declarations within a kernel."""

from __future__ import annotations

from dataclasses import replace

from egraph_simp.frontend.program import Text, Variable
from egraph_simp.frontend.semantics import declarations
from egraph_simp.frontend.semantics.arithmetic import Unknown
from egraph_simp.frontend.semantics.helpers import Execution, inline
from egraph_simp.frontend.semantics.lambdas import as_function
from egraph_simp.frontend.semantics.reader import EnclosingReader
from egraph_simp.frontend.semantics.symbols import FunctionSymbol, Other, TypedValue, TypeName
from egraph_simp.frontend.semantics.tables import dissolved, table
from egraph_simp.frontend.semantics.text import Pieces, Scanner, named
from egraph_simp.frontend.semantics.values import Values
from egraph_simp.frontend.syntax import expressions as c
from egraph_simp.frontend.syntax.tokens import tokenize
from egraph_simp.frontend.syntax.tree import Declarator, Tree, declarators
from egraph_simp.terms.c_types import ENUMERATOR


def read_declaration(reader: EnclosingReader, tree: Tree) -> None:
    state, found = reader.state, list(declarators(tree))
    specifiers, tokens = reader.file.specifiers(tree), reader.file.within(tree)
    is_plain = all(d.name and d.shape != "other" for d in found)
    if not found or not is_plain or "{" in specifiers or any(t.kind == "macro" for t in tokens):
        reader.verbatim(tree, "a declaration of this kind")
        for declarator in found:
            if declarator.name:
                state.scope.symbols.setdefault(reader.file.spelling(declarator.name), Other())
        return
    kind = state.scope.type_of(specifiers)
    lead = reader.file.text[tree.start_byte : found[0].tree.start_byte]
    is_in_head = tree.parent is not None and tree.parent.type == "for_statement"
    if kind.integer or len(found) == 1 or (declarations.is_auto(specifiers) and not is_in_head):
        for declarator in found:
            _declare(reader, specifiers, lead, kind, declarator)
        return
    scanner = Scanner(Values(state))
    for declarator in found:
        _initialise(reader, scanner, specifiers, kind, declarator, _initialiser(reader, declarator))
        for variable in scanner.written:  # later declarators would see its old value
            state.escape(variable)
    names = {d.name.start_byte: reader.file.spelling(d.name) for d in found if d.name}
    pieces = scanner.pieces(tree.start_byte, tokens[-2].end, names)
    reader.emit(scanner, pieces, Text(writes=tuple(names.values())))


def _initialiser(reader: EnclosingReader, declarator: Declarator) -> c.Node | None:
    tokens = reader.file.within(declarator.value) if declarator.value else []
    is_listed = declarator.value and declarator.value.type.endswith("_list")
    if is_listed and declarator.shape == "plain" and "," not in [t.text for t in tokens]:
        tokens = tokens[1:-1]
    node = reader.parse(tokens) if tokens else None
    if node is not None:
        reader.changes_within(c.Group(node.start, node.end, node))
    return node


def _declare(
    reader: EnclosingReader,
    specifiers: tuple[str, ...],
    lead: str,
    kind: TypeName,
    declarator: Declarator,
) -> None:
    state, node = reader.state, _initialiser(reader, declarator)
    scanner = Scanner(values := Values(state))
    value = node and values.of(node)
    if value and declarations.is_auto(specifiers) and value.type is not ENUMERATOR:
        kind = TypeName(value.type, is_scalar=True)
    variable = declarations.variable(state, specifiers, declarator, kind)
    value = values.as_type(node, variable.type) if node and variable.type else None
    is_fixed = bool(value and value.is_static and variable.is_const)
    if value and not is_fixed:
        reader.store(variable, value, lead.strip())
        state.scope.symbols[variable.name] = variable
        return
    alias = scanner.pointer(node) if node and declarator.shape == "pointer" else None
    members = None
    if declarator.shape == "plain":
        members = _returned(values, node, kind) or _listed(values, declarator.value, kind)
    elements = function = None
    if declarator.value and declarator.shape == "plain" and declarations.is_auto(specifiers):
        function = as_function(state, declarator.value)
    is_own_array = declarator.shape == "array" and "static" not in specifiers
    if kind.integer and is_own_array:
        elements = table(state, declarator, kind.integer, declarations.is_const(specifiers))
    # Where the members are known, the initialiser only reads integers, like that of a scalar.
    read_as = replace(kind, is_scalar=True) if members else kind
    variable = _initialise(reader, scanner, specifiers, read_as, declarator, node)
    if members and variable.position not in state.findings.escaped and "static" not in specifiers:
        fields = {
            name: Variable(f"{variable.name}.{name}", member.type, variable.position, is_const=True)
            for name, member in members.items()
        }
        state.scope.symbols[variable.name] = variable = replace(variable, fields=fields)
        state.values |= dict(zip(fields.values(), members.values(), strict=True))
        for name, member in members.items():
            state.names.setdefault(member.term, f"{variable.name}_{name}")
    if function:
        state.lambdas[variable] = function
    if kind.integer and is_own_array and not declarator.value:
        variable = dissolved(state, variable, declarator, kind.integer)
    if elements:
        state.tables[variable] = elements
    if alias and (
        alias[0].element != variable.element
        or {alias[0].position, variable.position} & state.findings.reassigned
        or "static" in specifiers
    ):
        alias = None
    is_followed = is_fixed or alias or elements or members or function or variable in state.cells
    is_removable = is_followed or (variable.type and not declarator.value)
    pieces = scanner.pieces(*declarator.tree.byte_range, [variable.position])
    mentions = (*pieces.mentions, *named(state, tokenize(lead)))
    pieces = Pieces((lead, *pieces.parts), pieces.holes, mentions)
    origin = Text(writes=(variable.name,), only_for=(variable,) if is_removable else None)
    reader.emit(scanner, pieces, origin)
    if alias:
        state.aliases[variable] = alias
    elif variable.type and declarator.value and not is_fixed:
        state.reread(variable, is_first=True)
    elif variable.type:
        state.values[variable] = value


def _initialise(
    reader: EnclosingReader,
    scanner: Scanner,
    specifiers: tuple[str, ...],
    kind: TypeName,
    declarator: Declarator,
    node: c.Node | None,
) -> Variable:
    """Scans the initialiser, and then brings the name into scope."""
    state = reader.state
    copies = kind.is_scalar or declarations.is_auto(specifiers) or declarator.shape == "pointer"
    copies &= declarator.shape != "reference"
    tokens = reader.file.within(declarator.value) if declarator.value else []
    if isinstance(node, c.Raw):
        scanner.tokens(tokens, copies)
    elif node is None:
        reader.unparsed(scanner, tokens)
    else:
        (scanner.scan if copies else scanner.reference)(node, 1)
    variable = declarations.variable(state, specifiers, declarator, kind)
    if isinstance(outer := state.scope.lookup(variable.name), Variable):
        scanner.mentions.append(outer)  # the text before this point may mean that one
    state.scope.symbols[variable.name] = variable
    return variable


def _listed(values: Values, given: Tree | None, record: TypeName) -> dict[str, TypedValue] | None:
    """The members of a struct that is initialised with a list of integers."""
    if not record.is_plain_record or given is None or given.type == "identifier":
        return None
    try:
        found = Execution(values).members(given, record)
    except Unknown:
        return None
    return {name: value for name, value in zip(record.fields, found, strict=True) if value}


def _returned(
    values: Values, node: c.Node | None, record: TypeName
) -> dict[str, TypedValue] | None:
    """The members of the struct that a function of the file computes from integers."""
    if not (
        record.is_plain_record
        and isinstance(node, c.FunctionCall)
        and isinstance(node.callee, c.Name)
    ):
        return None
    function = values.state.scope.lookup(node.callee.text)
    if not isinstance(function, FunctionSymbol) or not function.copies_arguments:
        return None
    try:
        operands = [values.required(argument) for argument in node.arguments]
        outputs = inline(values, node.callee.text, function, operands, record=record)[1]
    except Unknown:
        return None
    is_whole = len(outputs) == len(record.fields)
    return dict(zip(record.fields, outputs.values(), strict=True)) if is_whole else None
