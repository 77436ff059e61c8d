"""Decides what evaluating some code may do besides giving its value, in any build and instance."""

from __future__ import annotations

from enum import IntEnum

from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.tree import CASTS, Entity, Syntax

_MAX_CALLS = 8  # This many calls are followed within each other.
_LIBRARY = ("min", "max", "abs")
_PLAIN = (
    *("DeclRefExpr", "MemberRefExpr", "CXXThisExpr", "ParenExpr", "ArraySubscriptExpr"),
    *("IntegerLiteral", "FloatingLiteral", "CharacterLiteral", "CXXBoolLiteralExpr"),
    *("CXXNullPtrLiteralExpr", "UnaryExpr", "ConditionalOperator", "InitListExpr"),
    *("BinaryOperator", "UnaryOperator", "UnexposedExpr", "CXXReinterpretCastExpr", *CASTS),
)
_TYPE_LEVEL = ("TypedefDecl", "TypeAliasDecl", "StaticAssert")


class Reach(IntEnum):
    """Each includes those before it."""

    VARIABLES = 0
    LOADS = 1  # It follows a pointer or an index, which may be valid only where the code stands.
    EFFECTS = 2  # It may write, jump or never end, or it is not understood.


def is_pure(node: Syntax, configuration: Configuration) -> bool:
    """Whether the expression or the declaration may be left out, or evaluated twice."""
    return reach_of(node, configuration) < Reach.EFFECTS


def can_be_removed(node: Syntax, configuration: Configuration) -> bool:
    """Whether it is pure, and holds no call without which a compiler finds a function unused."""
    called = (inner.entity for inner in node.walk() if inner.entity and inner.kind == "CallExpr")
    is_needed = any(f.traits & {"internal", "inline", "system"} == {"internal"} for f in called)
    is_written = node.file in configuration.sources.files and node.start < node.end
    return is_written and not is_needed and is_pure(node, configuration)


def reach_of(node: Syntax, configuration: Configuration, calls: int = 0) -> Reach:
    if configuration.has_other_text(node.extent, but_constants=True):
        return Reach.EFFECTS
    found, pending = Reach.VARIABLES, [node]
    while pending and found < Reach.EFFECTS:
        node = pending.pop()
        found = max(found, _own_reach(node, configuration, calls))
        if node.kind not in _TYPE_LEVEL:
            is_list = node.kind == "DeclStmt"
            pending += [*node.operands, *(p for p in node.parts if p.is_expression or is_list)]
    return found


def _own_reach(node: Syntax, configuration: Configuration, calls: int) -> Reach:
    if node.kind in ("DeclStmt", *_TYPE_LEVEL):
        return Reach.VARIABLES
    kind = node.entity.type if node.kind == "VarDecl" and node.entity else node.type
    while kind.is_array and kind.element and not kind.is_volatile:
        kind = kind.element
    # In an instance, an operator or a conversion may be any call.
    if kind.is_dependent or kind.is_volatile or node.is_assignment:
        return Reach.EFFECTS
    is_made = node.kind in ("VarDecl", "CallExpr", "InitListExpr")
    # A list does not show the constructors and the conversions that its elements go through.
    is_hidden = node.kind == "InitListExpr" and kind.kind == "Record" and not kind.is_plain
    if (is_made and kind.is_managed) or is_hidden:
        return Reach.EFFECTS
    if node.kind == "CallExpr" and node.entity and calls < _MAX_CALLS:
        if node.entity.kind == "CXXConstructor":
            # Without an argument, even a defaulted one may run the initialisers of members.
            is_trivial = "defaulted" in node.entity.traits and (node.operands or kind.is_plain)
            return Reach.VARIABLES if is_trivial else Reach.EFFECTS
        return _reach_of_call(node.entity, configuration, calls + 1)
    # libclang leaves some built-in functions unexposed, and a default argument has no place.
    is_unknown = node.kind == "UnexposedExpr" and len(node.operands) > 1
    if (
        node.kind not in (*_PLAIN, "VarDecl")
        or is_unknown
        or (not node.file and node.value is None)
    ):
        return Reach.EFFECTS
    base = node.operands[0] if node.operands else node
    is_through = base.type.kind == "Pointer" and base.bare.kind != "CXXThisExpr"
    is_access = node.kind == "MemberRefExpr" or (node.kind, node.sign) == ("UnaryOperator", "*")
    is_load = node.kind == "ArraySubscriptExpr" or (is_access and is_through)
    return Reach.LOADS if is_load else Reach.VARIABLES


def _reach_of_call(function: Entity, configuration: Configuration, calls: int) -> Reach:
    """Of the user's functions, only one that just returns a formula is looked into."""
    if "system" in function.traits and function.name in _LIBRARY:
        return Reach.VARIABLES
    body = function.body if function.runs_in_caller else None
    if body is None or [part.kind for part in body.parts] != ["ReturnStmt"]:
        return Reach.EFFECTS
    is_conditional = configuration.is_conditional(function.extent.file, function.position)
    if is_conditional or configuration.has_rival(function):
        return Reach.EFFECTS
    if configuration.has_other_text(body.extent, but_constants=True):
        return Reach.EFFECTS
    # The tree of a call does not hold its default arguments.
    defaults = (value for own in function.parameters if own.tree for value in own.tree.operands)
    values = (*body.parts[0].parts, *defaults)
    return max((reach_of(own, configuration, calls) for own in values), default=Reach.VARIABLES)
