"""Decides whether a function can change what it is given by reference, or keep its address."""

from __future__ import annotations

from collections.abc import Iterator

from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.tree import FUNCTIONS, Entity, Syntax

_MAX_CALLS = 4  # This many calls are followed within each other.
_MAY_REFER = ("LValueReference", "RValueReference", "Pointer", "Record", "Void")


def arguments_of(call: Syntax) -> tuple[Syntax | None, tuple[Syntax, ...]]:
    """Returns the object of a call, if one is written, and the arguments for the parameters."""
    function, callee = call.entity, call.parts[0].bare if call.parts else None
    if (
        callee
        and callee.kind == "MemberRefExpr"
        and (function is None or function.kind in FUNCTIONS)
    ):
        return next(iter(callee.operands), None), call.operands
    is_method = function and function.kind == "CXXMethod" and "static" not in function.traits
    if is_method and call.operands:  # An operator's object comes first.
        return call.operands[0], call.operands[1:]
    return None, call.operands


def only_reads(
    configuration: Configuration, function: Entity, index: int | None, calls: int = 0
) -> bool:
    """Whether the argument with this index, or else the object, is only read during the call."""
    if function.kind not in FUNCTIONS:
        return False
    if index is None:
        return _is_only_loaded(configuration, function, None, calls)
    if index >= len(function.parameters):
        return not any(parameter.type.is_dependent for parameter in function.parameters[-1:])
    kind = function.parameters[index].type
    if not kind.is_reference or kind.element is None:
        return "..." not in kind.name or "&" not in kind.name
    if "defaulted" in function.traits:
        return kind.element.is_plain
    if not kind.element.is_const:
        return False
    if "system" in function.traits:
        return function.kind == "FunctionDecl" and function.result.kind not in _MAY_REFER
    return _is_only_loaded(configuration, function, function.parameters[index], calls)


def _is_only_loaded(
    configuration: Configuration, function: Entity, target: Entity | None, calls: int
) -> bool:
    """Goes through the function's body. Without a `target`, it looks for `*this`."""
    is_known = function.kind in ("FunctionDecl", "CXXMethod") and "virtual" not in function.traits
    if not is_known or function.body is None or calls >= _MAX_CALLS:
        return False
    if configuration.is_configurable_entity(function):
        return False
    pending = [function.body]
    while pending:
        node = pending.pop()
        if node.kind in ("TooDeep", "LambdaExpr") or _is_target(node, target):
            return False
        inner, children = node.written, [*node.operands, *node.parts]
        if node.is_load and not inner.type.is_array and inner.bare.kind != "CXXThisExpr":
            children = list(_besides(inner, target))
        elif node.kind == "CallExpr" and (callee := node.entity) and callee.kind in FUNCTIONS:
            this, arguments = arguments_of(node)
            children = []
            if this is None and callee.kind != "CXXConstructor":
                is_on_itself = callee.kind != "FunctionDecl" and target is None
                if is_on_itself and not only_reads(configuration, callee, None, calls + 1):
                    return False
            for index, given in [*([(None, this)] if this else []), *enumerate(arguments)]:
                is_passed = given.type.kind != "Pointer" or index is None
                rest = list(_besides(given, target)) if is_passed else [given]
                is_read = given not in rest and only_reads(configuration, callee, index, calls + 1)
                children += rest if is_read else [given]
        pending += children
    return True


def _is_target(node: Syntax, target: Entity | None) -> bool:
    if target is not None:
        return node.kind == "DeclRefExpr" and node.entity is target
    return node.kind == "CXXThisExpr" or (node.kind == "MemberRefExpr" and not node.operands)


def _besides(place: Syntax, target: Entity | None) -> Iterator[Syntax]:
    """Yields the subscripts of a part of the target. Any other expression is yielded whole."""
    node, subscripts = place.bare, list[Syntax]()
    while not _is_target(node, target):
        base = node.operands[0].bare if node.operands else node
        is_element = node.kind == "ArraySubscriptExpr" and base.type.is_array
        is_member = node.kind == "MemberRefExpr" and base is not node
        if not (
            is_element
            or (is_member and (base.type.kind != "Pointer" or base.kind == "CXXThisExpr"))
        ):
            yield place
            return
        node, subscripts = base, [*subscripts, *node.operands[1:]]
    yield from subscripts


def reached(body: Syntax) -> Iterator[tuple[Syntax, Syntax]]:
    """Yields the nodes of the body and of the user's functions that it may call.

    Each comes after the node of the body that first leads to it.
    """
    seen: set[Entity] = set()
    for own in body.walk():
        pending = [own]
        while pending:
            yield own, (node := pending.pop())
            for callee in (node.entity, *node.overloads):
                if callee and callee.kind in FUNCTIONS and callee.tree and callee not in seen:
                    seen.add(callee)
                    pending += callee.tree.walk()
