"""Declarations of types, constants and variables."""

from __future__ import annotations

from contextlib import suppress

from egraph_simp.frontend.program import Variable
from egraph_simp.frontend.semantics.arithmetic import Unknown
from egraph_simp.frontend.semantics.state import State
from egraph_simp.frontend.semantics.symbols import QUALIFIERS, Other, Symbol, TypedValue, TypeName
from egraph_simp.frontend.semantics.values import Values
from egraph_simp.frontend.syntax.tree import Declarator, Tree, declarators, field
from egraph_simp.terms import c_types, ops
from egraph_simp.terms.c_types import ENUMERATOR, Integer
from egraph_simp.terms.expr import const

TYPE_DECLARATIONS = frozenset(
    (
        "type_definition",
        "alias_declaration",
        "struct_specifier",
        "class_specifier",
        "enum_specifier",
    )
)
_CONSTANT = ("const", "constexpr")


def declare_types(state: State, tree: Tree) -> dict[str, Symbol]:
    """The names that one of `TYPE_DECLARATIONS` brings in."""
    file, name = state.file, tree.child_by_field_name("name")
    if tree.type == "type_definition":
        inner = field(tree, "type")
        found = declare_types(state, inner) if inner.child_by_field_name("body") else {}
        kind = _record(state, inner) if found or inner.child_by_field_name("body") else None
        kind = kind or state.scope.type_of(file.specifiers(tree)[1:])
        return found | {
            file.spelling(d.name): kind if d.shape == "plain" else TypeName()
            for d in declarators(tree)
            if d.name
        }
    if tree.type == "alias_declaration":
        words = file.specifiers(field(tree, "type"))
        is_plain = field(tree, "type").child_by_field_name("declarator") is None
        return {file.spelling(field(tree, "name")): state.scope.type_of(words if is_plain else ())}
    found = _enumerators(state, tree) if tree.type == "enum_specifier" else {}
    return found | ({file.spelling(name): _record(state, tree)} if name else {})


def _record(state: State, tree: Tree) -> TypeName:
    body = tree.child_by_field_name("body")
    if body is None or tree.type != "struct_specifier" or tree.has_error:
        return TypeName()
    fields = {}
    for member in body.named_children:
        if member.type != "field_declaration" or {":", "static", "mutable"} & {
            token.text for token in state.file.within(member)
        }:
            continue
        kind = state.scope.type_of(state.file.specifiers(member)).integer
        for declarator in declarators(member):
            if kind and declarator.name and declarator.shape == "plain":
                fields[state.file.spelling(declarator.name)] = kind
    tokens = state.file.within(body)[1:-1]
    rest = [t.text for t in tokens if t.text not in fields and t.text not in (",", ";")]
    is_plain = all(state.scope.type_of([word]).integer for word in rest)
    is_plain &= all(child.type != "base_class_clause" for child in tree.children)
    return TypeName(fields=fields, is_plain_record=is_plain and bool(fields))


def _enumerators(state: State, tree: Tree) -> dict[str, Symbol]:
    body = tree.child_by_field_name("body")
    if body is None or tree.children[1].type in ("class", "struct"):
        return {}
    values: dict[str, int | None] = {}
    following: int | None = 0
    for enumerator in body.named_children:
        if enumerator.type != "enumerator":
            following = None
            continue
        if (given := enumerator.child_by_field_name("value")) is not None:
            uses_sibling = any(token.text in values for token in state.file.within(given))
            value = None if uses_sibling else constant(state, given)
            following = int(value.term.value) if value else None
        values[state.file.spelling(field(enumerator, "name"))] = following
        following = None if following is None else following + 1
    # All of them together decide whether they promote to `int`.
    are_ints = tree.child_by_field_name("base") is None and all(
        c_types.INT.holds((value, value)) for value in values.values()
    )
    return {
        name: TypedValue(const(value or 0), ENUMERATOR, is_static=True) if are_ints else Other()
        for name, value in values.items()
    }


def constant(state: State, tree: Tree, kind: Integer | None = None) -> TypedValue | None:
    """The value of an initialiser, where it is a known constant."""
    values, tokens = Values(state), state.file.within(tree)
    with suppress(Unknown):
        is_listed = tree.type in ("initializer_list", "argument_list")
        value = values.as_type(values.parse(tokens[1:-1] if is_listed else tokens), kind)
        if value and value.is_static and value.term.op is ops.CONST:
            return value
    return None


def is_const(specifiers: tuple[str, ...]) -> bool:
    return any(word in specifiers for word in _CONSTANT)


def is_auto(specifiers: tuple[str, ...]) -> bool:
    return [word for word in specifiers if word not in QUALIFIERS] == ["auto"]


def variable(
    state: State,
    specifiers: tuple[str, ...],
    declarator: Declarator,
    kind: TypeName,
    is_parameter: bool = False,
    is_static: bool = False,
) -> Variable:
    """That of a named declarator. Its value is followed only if nothing else can change it."""
    assert declarator.name is not None
    name, position = state.file.spelling(declarator.name), declarator.name.start_byte
    if declarator.shape in ("pointer", "array"):
        end = declarator.value.start_byte if declarator.value else declarator.tree.end_byte
        signs = [token.text for token in state.file.between(declarator.tree.start_byte, end)]
        words = [word for word in specifiers if word not in ("__shared__", "extern", "static")]
        element = (*words, str(signs.count("*") + signs.count("[")))
        return Variable(name, None, position, is_parameter=is_parameter, element=element)
    state.integers |= {position} if kind.integer else set()
    fixed = is_const(specifiers) or is_static
    is_followed = declarator.shape == "plain" and position not in state.findings.escaped
    if not is_followed or ("static" in specifiers and not fixed):
        kind = TypeName()
    fields = {
        member: Variable(f"{name}.{member}", of, position, is_const=True, is_parameter=True)
        for member, of in (kind.fields.items() if is_parameter else ())
    }
    spelt = " ".join(word for word in specifiers if word not in QUALIFIERS)
    return Variable(
        name, kind.integer, position, fixed, is_parameter, is_static, None, fields, spelt
    )
