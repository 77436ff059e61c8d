"""Turns the text of a member function into that of a free one, which takes the object first."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from egraph_simp.cuda_files.divisors.parameters import ParameterList
from egraph_simp.cuda_files.divisors.variants import fresh
from egraph_simp.cuda_files.edits import Edit
from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.token_lists import Tokens, after_template_arguments, items
from egraph_simp.frontend.parsing.tree import Declaration, Entity, Syntax

_NAMES = ("DeclRefExpr", "TypeRef", "TemplateRef")
_CLASSES = ("StructDecl", "ClassDecl", "ClassTemplate")


def self_name(function: Entity, sources: Sources) -> str:
    file = sources.files[function.extent.file]
    return fresh("self", {token.text for token in file.between(*function.extent[1:])})


def is_nested(function: Entity, outer: Declaration, sources: Sources) -> bool:
    file = sources.files[function.extent.file]
    return len(file.enclosing(function.position)) != len(file.enclosing(outer.extent.start)) + 1


def is_only_class(function: Entity, outer: Declaration, sources: Sources) -> bool:
    """Whether the function stands in a class that is neither nested nor specialised."""
    alike = [d for d in sources.unit.outline if d.names == outer.names and "CXXMethod" in d.parts]
    return outer.kind in _CLASSES and not is_nested(function, outer, sources) and len(alike) <= 1


def why_not_free(function: Entity, outer: Declaration, sources: Sources) -> str | None:
    file, (_, start, end) = sources.files[function.extent.file], function.extent
    if not is_only_class(function, outer, sources):
        return "its class is nested or specialised"
    if any("hidden" in node.entity.traits for node in nodes(function) if node.entity):
        return "it uses members that are not public"
    if any("base" in part.lower() for part in outer.parts):
        named = (node.entity for node in nodes(function) if node.entity and node.kind in _NAMES)
        classes = [d for d in sources.unit.outline if d.kind in _CLASSES and d is not outer]
        for own in named:
            if any(
                d.extent.holds(own.extent.file, own.position) and own.name not in d.names
                for d in classes
            ):
                return "it may name what a base class declares"
    pairs = itertools.pairwise(file.between(start, end))
    is_partial = any(a.text + b.text == "ifconstexpr" for a, b in pairs)
    is_partial |= any(start < group[0].start < end for group in file.groups)
    is_in_macro = any(
        name not in (file.after(node.start).text, file.before(node.end).text)
        for node, name in _implicit(function, outer)
    )
    return "not all of its text can be edited" if is_partial or is_in_macro else None


def class_parameters(file: File, outer: Declaration) -> list[Tokens]:
    """Returns the parameters of a class template, without their defaults."""
    tokens = file.between(*outer.extent[1:])
    head = tokens[: after_template_arguments(tokens, 1)] if tokens[0].text == "template" else []
    found = items(head[2:-1], are_declarations=True)
    return [list(itertools.takewhile(lambda token: token.text != "=", item)) for item in found]


def freed(
    function: Entity, own: ParameterList, outer: Declaration, sources: Sources
) -> Iterator[Edit]:
    """Adds the object's parameter, and qualifies each name that the class's scope supplied."""
    assert function.body is not None
    file, name = sources.files[function.extent.file], self_name(function, sources)
    given = class_parameters(file, outer)
    names = [item[-1].text + "..." * (item[-2].text == "...") for item in given]
    owner = outer.names[0] + (f"<{', '.join(names)}>" if names else "")
    following, start = file.after(own.closer.end), function.extent.start
    if is_const := following.text == "const":
        yield Edit(own.closer.end, following.end)
    if "static" not in function.traits:
        yield Edit(own.opener.end, own.opener.end, f"{'const ' * is_const}{owner}& {name}, ")
    head = [token.text for token in file.between(start, function.position)]
    if not any("inline" in word or word in ("static", "constexpr") for word in head):
        yield Edit(start, start, "inline ")
    # A number is still converted to the class's type, as it takes no part in the deduction.
    for parameter, tokens in zip(function.parameters, own.items, strict=False):
        is_number = (parameter.type.element or parameter.type).is_scalar
        for token in tokens if is_number and parameter.type.kind != "Pointer" else ():
            if token.text in names and token.start < parameter.position:
                yield Edit(token.start, token.end, f"decltype({token.text}())")
    for token in file.between(function.position, function.extent.end):
        if token.text == "this" and (arrow := file.after(token.end)).text == "->":
            yield Edit(token.start, arrow.end, f"{name}.")
        elif token.text == "this":
            yield Edit(token.start, token.end, f"(&{name})")
    for at, node in {node.start: node for node, _ in _implicit(function, outer)}.items():
        is_type = node.kind == "TypeRef" and bool(names) and file.after(node.end).text != "::"
        prefix = f"{name}." if node.kind == "MemberRefExpr" else f"{'typename ' * is_type}{owner}::"
        if file.before(at).text not in (".", "->", "::"):
            yield Edit(at, at, prefix)


def nodes(function: Entity) -> Iterator[Syntax]:
    return function.tree.walk() if function.tree else iter(())


def _implicit(function: Entity, outer: Declaration) -> Iterator[tuple[Syntax, str]]:
    """Yields the names that are found in the class without saying so."""
    for node in nodes(function):
        entity = node.entity
        if entity is None or entity.kind.endswith("Parameter") or entity.name == outer.names[0]:
            continue
        place = entity.extent.file, entity.position
        is_own = outer.extent.holds(*place) and not function.extent.holds(*place)
        is_own &= node.kind in _NAMES
        is_member = node.kind == "MemberRefExpr" and not node.operands
        if is_member or (is_own and entity.name.isidentifier()):
            yield node, entity.name
