"""Makes the variable for a declaration, with one member for each integer within it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from egraph_simp.frontend.parsing.tree import CxxType, Entity
from egraph_simp.frontend.program import Variable
from egraph_simp.frontend.semantics.state import State, TypedValue, Value

MAX_LENGTH = 8  # The elements of a longer array are not followed.
_MAX_LEAVES = 96


def members(kind: CxxType) -> dict[str, CxxType]:
    """Returns the types of a struct's members by name, or of a short array's by index."""
    if kind.kind == "ConstantArray" and kind.element and kind.length <= MAX_LENGTH:
        return dict.fromkeys(map(str, range(kind.length)), kind.element)
    return {field.name: field.type for field in kind.fields}


def is_plain(kind: CxxType) -> bool:
    """Whether making, copying and ending a value of the type runs no code of the user's."""
    if kind.is_array and kind.element:
        return is_plain(kind.element)
    return not kind.is_volatile and (kind.is_plain or kind.is_scalar)


def shaped(like: Variable, kind: CxxType, members_are_const: bool = False) -> Variable:
    """Returns a variable of the type, which takes its name and the rest from `like`."""
    if kind.is_volatile or _count(kind) > _MAX_LEAVES:
        return like
    hidden = {field.name for field in kind.fields if "hidden" in field.traits or not field.name}
    is_const, fields = like.is_const or members_are_const, {}
    for key, inner in members(kind).items():
        name = f"{like.name}[{key}]" if kind.is_array else f"{like.name}.{key}"
        member = shaped(replace(like, name=name, is_const=is_const, element=None), inner)
        if member.leaves() and key not in hidden:
            fields[key] = member
    return replace(like, type=kind.integer, fields=fields, layout=kind.fields)


def _count(kind: CxxType) -> int:
    return 1 if kind.integer else sum(map(_count, members(kind).values()))


def assigned(variable: Variable, value: Value) -> Iterator[tuple[Variable, TypedValue | None]]:
    """Yields each integer of the variable with its part of the value."""
    if variable.type is not None:
        yield variable, value if isinstance(value, TypedValue) else None
    for key, member in variable.fields.items():
        inner = None if value is None or isinstance(value, TypedValue) else value.get(key)
        yield from assigned(member, inner)


def variable(state: State, entity: Entity, is_typed: bool, is_cell: bool = False) -> Variable:
    """Returns a variable of the kernel, which is followed only if nothing else can change it.

    The members of a struct or an array are taken never to change, unless it `is_cell`.
    """
    kind, is_static = entity.type, entity.kind == "NonTypeTemplateParameter"
    is_parameter, is_const = is_static or entity.kind == "ParmDecl", kind.is_const or is_static
    element = None
    if is_typed and kind.element and (kind.is_array or kind.kind == "Pointer"):
        held = kind.element
        qualifiers = held.is_const or (kind.is_array and kind.is_const), held.is_volatile
        element = "const " * qualifiers[0] + "volatile " * qualifiers[1] + held.name
    plain = Variable(
        entity.name,
        None,
        entity.position,
        is_const,
        is_parameter,
        is_static,
        element,
        kind.is_array,
    )
    state.integers |= {entity.position} if kind.integer else set()
    is_shared = "global" in entity.traits and not is_const
    if not is_typed or is_shared or entity.position in state.findings.escaped:
        return plain
    return shaped(plain, kind, members_are_const=not is_cell)
