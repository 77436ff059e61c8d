"""Finds the functions that a call may reach, in any build and instance."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.tree import FUNCTIONS, Entity, Syntax


def candidates_of(configuration: Configuration, call: Syntax) -> list[Entity] | None:
    """Returns None if the call may also reach an unknown function that takes a reference."""
    function, callees = call.entity, (part for part in call.parts if part.is_expression)
    found = [own for part in callees for inner in part.parts for own in inner.overloads]
    found = [function] if function and function.kind in FUNCTIONS else found
    is_pending = function not in found and _may_find_more(configuration, found)
    return None if is_pending or any(_may_differ(configuration, own) for own in found) else found


def _may_find_more(configuration: Configuration, candidates: Sequence[Entity]) -> bool:
    """An instance also looks in its arguments' namespaces, and at later declarations."""
    sources, names = configuration.sources, {own.name for own in candidates}
    others = (
        declaration.extent
        for declaration in sources.unit.outline
        if declaration.kind in FUNCTIONS and not names.isdisjoint(declaration.names)
        if not any(declaration.extent.holds(c.extent.file, c.position) for c in candidates)
    )
    return any({"&", "&&"} & {*takewhile("{".__ne__, configuration.words(*own))} for own in others)


def _may_differ(configuration: Configuration, function: Entity) -> bool:
    """Whether another build could declare the function with a reference as a parameter."""
    name = function.extent.file
    if function.tree is None:
        return False
    if any(configuration.may_be_reference(p) != p.type.is_reference for p in function.parameters):
        return True
    file = configuration.sources.files.get(name)
    if not configuration.is_conditional(name, function.position):
        if not configuration.has_rival(function):
            return False
    elif file is None or not file.branches(function.position):  # Its header is conditional.
        return True
    return any(own & {"&", "&&"} for own in configuration.sources.parameters_of(function.name))
