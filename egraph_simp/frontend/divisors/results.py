"""Restates the result of a call in terms that its caller, and the host, can use."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace

from egraph_simp.frontend.divisors.known import Known, Subscript
from egraph_simp.frontend.divisors.store import Aggregate, Argument, Lvalue, Value
from egraph_simp.frontend.effects import is_pure
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.tree import Entity


def lifted(result: Value, depth: int) -> Value:
    """An index of the function that returns gives way to the argument that it came from."""

    def outer(subscript: Subscript) -> Subscript:
        if subscript.depth <= depth:
            return subscript
        # No function is so deep, so the element is never taken for one that a caller can name.
        found = subscript.outer or replace(subscript, depth=sys.maxsize)
        return replace(found, arrays=subscript.arrays)

    match result:
        case Known() | Argument() if result.subscript:
            return replace(result, subscript=outer(result.subscript))
        case Lvalue(path=path):
            steps = (outer(step) if isinstance(step, Subscript) else step for step in path)
            return replace(result, path=tuple(steps))
        case Aggregate(parts):
            return replace(result, parts={name: lifted(own, depth) for name, own in parts.items()})
        case Subscript():
            return None
    return result


def through_accessor(
    function: Entity,
    result: Value,
    whole: Value,
    passed: Sequence[Value],
    configuration: Configuration,
) -> Known | None:
    """The host reads a member that is not public through the function that returns it."""
    if not (isinstance(result, Known) and result.hidden and isinstance(whole, Argument)):
        return None
    attributes = {node.kind for node in function.tree.parts} if function.tree else set()
    is_callable = "attribute(host)" in attributes and "hidden" not in function.traits
    statements = function.body.parts if function.body else ()
    is_callable &= [part.kind for part in statements] == ["ReturnStmt"]
    is_callable &= all(
        is_pure(value, configuration) for statement in statements for value in statement.parts
    )
    # Anything but reading one member might be undefined for an argument that no thread uses.
    if not is_callable or whole.hidden or whole.subscript or result.is_compound:
        return None
    texts = [own.text for own in passed if isinstance(own, Known) and own.value is not None]
    texts = ["{i}"] if result.subscript and not texts else texts
    if len(texts) != len(passed) or bool(result.subscript) != ("{i}" in texts):
        return None
    call = (
        f"[{texts[0]}]"
        if function.name == "operator[]"
        else f".{function.name}({', '.join(texts)})"
    )
    found = replace(result, text=whole.text + call, hidden=frozenset(), computed_as=None)
    if subscript := result.subscript:
        arrays = frozenset((None, length) for _, length in subscript.arrays)
        return replace(found, subscript=replace(subscript, arrays=arrays), is_sure=False)
    return found
