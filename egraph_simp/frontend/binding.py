"""Finds the operands in a template's text that some instance may bind to a reference.

clang shows only a few instances, so this goes by the template itself, and by the functions that any
branch of the user's files declares.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.signatures import CONSTRUCTOR
from egraph_simp.frontend.parsing.tree import CASTS, FUNCTIONS, CxxType, Entity, Syntax

_OPERATORS = ("BinaryOperator", "CompoundAssignOperator", "UnaryOperator", "ArraySubscriptExpr")


def exposed_operands(function: Entity, configuration: Configuration) -> list[Syntax]:
    """Each comes without its brackets, and with the inner expressions that it may stand for."""
    bindings = _Bindings(function, configuration)
    operands = (operand for node in bindings.nodes for operand in bindings.bound_by(node))
    return [inner for operand in operands for inner in bindings.identities(operand)]


def exposed_variables(function: Entity, configuration: Configuration) -> set[str]:
    named = (n.entity for n in exposed_operands(function, configuration) if n.kind == "DeclRefExpr")
    return {own.name for own in named if own and not _is_constant(own.type)}


class _Bindings:
    def __init__(self, function: Entity, configuration: Configuration) -> None:
        self._configuration = configuration
        self.nodes = list(function.tree.walk()) if function.tree else []
        # There is no pointer to a reference, so an instance has none for these types.
        kinds = (parameter.type for parameter in function.parameters)
        self._objects = {own.element.name for own in kinds if own.kind == "Pointer" and own.element}

    def bound_by(self, node: Syntax) -> Iterator[Syntax]:
        operands = node.operands
        if node.kind == "VarDecl" and node.entity and operands:
            yield from self._initialised(node.entity, operands[0])
        elif (operand := _converted(node)) is not None:
            yield from self._taken(CONSTRUCTOR, [operand])
        elif node.kind in _OPERATORS and any(own.type.is_dependent for own in operands):
            is_changed = node.is_assignment or (node.sign == "&" and len(operands) == 1)
            yield from operands[:1] if is_changed and _is_chosen(operands[0].bare) else ()
            is_pointer = operands[0].type.kind == "Pointer" or operands[0].type.is_array
            if node.sign or not is_pointer:
                yield from self._taken(f"operator{node.sign or '[]'}", operands)
                yield from self._taken(CONSTRUCTOR, operands)
        elif node.kind == "CallExpr" and not (node.entity and node.entity.kind in FUNCTIONS[:-1]):
            yield from self._called(node)
        elif node.kind in ("InitListExpr", "UnexposedExpr") and not node.is_implicit:
            # In a template, the list that a constructor gets has no type yet.
            is_open = node.type.is_dependent or node.type.kind in ("Void", "Invalid")
            yield from operands if is_open else ()

    def identities(self, node: Syntax) -> Iterator[Syntax]:
        """Yields the expression, and those within it that may be the same object or hold it."""
        yield (node := node.bare)
        inner: Sequence[Syntax] = ()
        if (operand := _converted(node)) is not None:
            inner = [operand] if self._may_refer(node.type) else []
        elif node.kind == "ConditionalOperator" or node.sign == ",":
            inner = node.operands[1:]
        elif node.kind in ("MemberRefExpr", "ArraySubscriptExpr") or node.is_assignment:
            inner = [own for own in node.operands[:1] if own.bare.type.kind != "Pointer"]
        for own in inner:
            yield from self.identities(own)

    def _may_refer(self, kind: CxxType) -> bool:
        return kind.is_dependent and kind.name not in self._objects

    def _taken(self, name: str, operands: Sequence[Syntax]) -> Iterator[Syntax]:
        signatures = self._configuration.sources.signatures
        for operand in operands:
            kind = operand.bare.type
            if signatures.may_change(name, kind.is_scalar):
                yield operand

    def _initialised(self, variable: Entity, value: Syntax) -> Iterator[Syntax]:
        kind = variable.type
        words = self._configuration.words(*variable.extent._replace(end=variable.position))
        if kind.is_reference:
            yield from [value] if _is_chosen(value.bare) else ()
        elif "auto" in words and "decltype" not in words:
            return
        elif self._may_refer(kind) and any(
            own.kind == "DeclRefExpr" for own in self.identities(value)
        ):
            yield value
        elif kind.is_dependent:
            yield from self._taken(CONSTRUCTOR, [value])

    def _called(self, node: Syntax) -> Iterator[Syntax]:
        callee = next((part.bare for part in node.parts if part.is_expression), None)
        inner = [*callee.walk()] if callee else []
        names = {own.name for part in inner for own in part.overloads}
        if callee and callee.kind == "MemberRefExpr":
            words = self._configuration.words(*callee.extent)
            names = {words[-1]} if words and words[-1].isidentifier() else set()
        elif callee and callee.entity and callee.entity.kind in FUNCTIONS:
            names = {callee.entity.name}
        elif callee and callee.entity and not callee.type.is_dependent:
            names = {"operator()"} if callee.type.kind == "Record" else set()
        # In `f<T>(i)`, a parameter of type `T` may be a reference.
        given = (own.entity for own in inner if own.kind == "TypeRef" and own.entity)
        has_open_type = any(self._may_refer(own.type) for own in given)
        if not names or has_open_type:
            yield from node.operands
        for name in (*names, CONSTRUCTOR):
            yield from self._taken(name, node.operands)


def _converted(node: Syntax) -> Syntax | None:
    """Returns the operand of a cast to a dependent type, of which `T(x)` looks like a call."""
    is_call = node.kind == "CallExpr" and not node.entity
    is_cast = node.kind in CASTS or (is_call and [p.kind for p in node.parts] == ["TypeRef"])
    is_open = is_cast and node.type.is_dependent and len(node.operands) == 1
    return node.operands[0] if is_open else None


def _is_chosen(node: Syntax) -> bool:
    """Whether only an instance decides if the expression is a copy or the variable itself."""
    is_choice = node.kind == "ConditionalOperator" and node.type.is_dependent
    return is_choice or _converted(node) is not None


def _is_constant(kind: CxxType) -> bool:
    return ((kind.element or kind) if kind.is_reference else kind).is_const
