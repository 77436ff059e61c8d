"""Writes an edited copy of a function that cannot be edited where it stands.

That is one in a header, or one that other callers still need. A member function becomes a free one.
"""

from __future__ import annotations

import itertools
import os
import re
import textwrap
from collections.abc import Iterable, Iterator

from egraph_simp.cuda_files.divisors.edits import Edit, applied, line_start, margin
from egraph_simp.cuda_files.divisors.parameters import parameter_list
from egraph_simp.cuda_files.divisors.syntax import (
    Tokens,
    after_template_arguments,
    items,
    namespaces,
)
from egraph_simp.cuda_files.divisors.variants import EditedCall, Variant, fresh
from egraph_simp.frontend.divisors.trust import template_head
from egraph_simp.frontend.parsing.configuration import Sources
from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.tree import Declaration, Entity, Syntax

_OPERATORS = {"operator()": "call", "operator[]": "at"}


def stem(function: Entity) -> str:
    name = _OPERATORS.get(function.name, function.name)
    return f"Fast{name}" if name[0].isupper() else f"fast_{name}"


def outer_declaration(function: Entity, sources: Sources) -> Declaration | None:
    """Returns the function's declaration at namespace scope, or that of its class."""
    place = function.extent.file, function.position
    return next((d for d in sources.unit.outline if d.extent.holds(*place)), None)


def obstacle(variant: Variant, sources: Sources) -> str | None:
    """Returns why a copy might not do what the function does, if there is a reason."""
    frame, function = variant.frame, variant.frame.function
    outer, file = outer_declaration(function, sources), sources.files[variant.extent.file]
    tokens = file.between(function.position, variant.extent.end)
    words = sources.macros.reached(token.text for token in tokens)
    is_named = function.name.isidentifier() or function.name in _OPERATORS
    if outer is None or function.kind not in ("FunctionDecl", "CXXMethod") or not is_named:
        return "it is a constructor or an operator"
    if not frame.is_only_callee or file.before(function.position).text == "::":
        return "another build or instance may call another function there"
    if words & {"static", "__shared__", "__LINE__", "__COUNTER__", "__func__", "__FILE__"}:
        return "it has a static variable, or knows its own place"
    if any(
        len(sources.macros.changes.get(word, ())) > 1 and _is_redefined(word, sources)
        for word in words
    ):
        return "it uses a macro that is defined anew"
    here = [at for _, at in sources.chain(outer.extent.file, outer.extent.end)]
    own = {
        n.entity.name
        for n in _nodes(function)
        if n.entity and n.kind in ("CallExpr", "DeclRefExpr")
        if n.entity.scope is not None or "instance" in n.entity.traits
    }
    for other in sources.unit.outline if variant.extent.file != sources.unit.name else ():
        is_later = [at for _, at in sources.chain(*other.extent[:2])] > here
        if is_later and own.intersection(other.names):
            return f"{other.names[0]} is declared again after it"
    return _member_obstacle(function, outer, sources) if function.kind == "CXXMethod" else None


def _is_redefined(name: str, sources: Sources) -> bool:
    """Definitions under the branches of one `#if` are alternatives, and no change."""
    places = sources.macros.changes[name]
    return any(
        sources.files[path].after(at).text.split()[0].endswith(("undef", "pragma"))
        for path, at in places
        if path in sources.files
    )


def _member_obstacle(function: Entity, outer: Declaration, sources: Sources) -> str | None:
    file = sources.files[function.extent.file]
    tokens = file.between(function.position, function.extent.end)
    is_nested = file.enclosing(function.position)[-2:-1] > file.enclosing(outer.extent.start)[-1:]
    classes = [d for d in sources.unit.outline if d.names == outer.names and "FieldDecl" in d.parts]
    if (
        is_nested
        or len(classes) > 1
        or outer.kind not in ("StructDecl", "ClassDecl", "ClassTemplate")
    ):
        return "its class is nested or specialised"
    if any("hidden" in node.entity.traits for node in _nodes(function) if node.entity):
        return "it uses members that are not public"
    is_partial = any(a.text + b.text == "ifconstexpr" for a, b in itertools.pairwise(tokens))
    is_partial |= any(
        function.position < group[0].start < function.extent.end for group in file.groups
    )
    members = [n for n in _members(function, outer) if file.after(n.start).text != _name(n)]
    return "not all of its text can be edited" if is_partial or members else None


def call_edits(call: EditedCall, name: str, sources: Sources, self_name: str) -> list[Edit]:
    """Makes the call reach the copies of its targets."""
    node, opener, function = call.node, call.opener, call.targets[0].frame.function
    file, path = sources.files[node.file], function.extent.file
    words = [t for t in file.between(node.start, opener.start) if t.text == function.name]
    if function.kind == "FunctionDecl":
        return [Edit(words[-1].start, words[-1].end, name)]
    scope = "".join(f"{n}::" for n in namespaces(sources.files[path], function.position) if n)
    if "static" in function.traits:
        return [Edit(node.start, words[-1].end, scope + name)]
    if not words:  # It is an operator.
        closing = [Edit(node.end - 1, node.end, ")")] * (opener.text == "[")
        return [
            Edit(node.start, node.start, f"{scope}{name}("),
            Edit(opener.start, opener.end, ", "),
            *closing,
        ]
    sign = file.before(words[-1].start)
    sign = file.before(sign.start) if sign.text == "template" else sign
    callee = f"{scope}{name}{file.text[words[-1].end : opener.start].strip()}("
    if sign.start < node.start or file.before(sign.start).text == "this" or sign.text == "::":
        return [Edit(node.start, opener.end, f"{callee}{self_name}, ")]
    return [
        Edit(node.start, node.start, callee + "*" * (sign.text == "->")),
        Edit(sign.start, opener.end, ", "),
    ]


def self_name(function: Entity, sources: Sources) -> str:
    file = sources.files[function.extent.file]
    return fresh("self", {token.text for token in file.between(*function.extent[1:])})


def copy(variant: Variant, name: str, calls: Iterable[Edit], sources: Sources) -> str:
    """`calls` redirect its own calls. The copy stands in the namespaces of the function."""
    function, path = variant.frame.function, variant.extent.file
    file, outer = sources.files[path], outer_declaration(function, sources)
    own = parameter_list(sources, path, function.position)
    assert outer is not None and own is not None
    start, end = function.extent[1:]
    head = [file.text[item[0].start : item[-1].end] for item in _template_items(file, start)]
    edits = [Edit(function.position, own.opener.start, name), *calls, *variant.edits]
    title = function.name
    if function.kind == "CXXMethod":
        inherited = _template_items(file, outer.extent.start, is_ahead=True)
        plain = [list(itertools.takewhile(lambda t: t.text != "=", item)) for item in inherited]
        names = [item[-1].text + "..." * (item[-2].text == "...") for item in plain]
        owner = outer.names[0] + (f"<{', '.join(names)}>" if names else "")
        head += [file.text[item[0].start : item[-1].end] for item in plain]
        spans = [edit[:2] for edit in edits if edit.start < edit.end]
        freed = _freed(function, outer, owner, sources)
        edits = [
            *(
                e
                for e in freed
                if not any(
                    (a < e.end and e.start < b) or (a <= e.start < b and e.start != own.opener.end)
                    for a, b in spans
                )
            ),
            *edits,
        ]
        edits.sort(key=lambda edit: edit.text.endswith(".") or edit.text.endswith("::"))
        title = f"{outer.names[0]}::{title}"
    indent = (
        margin(file.text, start)
        if not file.text[line_start(file.text, start) : start].strip()
        else ""
    )
    text = textwrap.dedent(indent + applied(file.text.replace("\r", " "), edits, start, end))
    text = "\n".join(line.rstrip() for line in text.split("\n"))
    # Parameters that were aligned with the bracket follow it.
    old, new = (
        own.opener.end - line_start(file.text, own.opener.end) - len(indent),
        text.find(f"{name}("),
    )
    new += len(name) - text.rfind("\n", 0, new)
    head_end = text.index("{")
    text = text[:head_end].replace("\n" + " " * old, "\n" + " " * new) + text[head_end:]
    origin = "" if path == sources.unit.name else f" from {os.path.basename(path)}"
    template = f"template <{', '.join(head)}>\n" if head else ""
    origin = re.sub(r"[^\w .+-]", "?", origin)  # A file's name must not end the comment.
    return f"// This is {title}{origin}, with divisors from the host.\n{template}{text}"


def _template_items(file: File, offset: int, is_ahead: bool = False) -> list[Tokens]:
    """Returns the parameters of the `template <...>` that ends, or begins, at the offset."""
    if is_ahead:
        tokens = file.between(offset, offset + 2000)
        head = tokens[: after_template_arguments(tokens, 1)] if tokens[0].text == "template" else []
    else:
        head = template_head(file.between(0, offset))
    return list(items(head[2:-1], are_declarations=True))


def _freed(function: Entity, outer: Declaration, owner: str, sources: Sources) -> Iterator[Edit]:
    """Gives the object as a first parameter, and qualifies what the class's scope supplied."""
    file, own = (
        sources.files[function.extent.file],
        parameter_list(sources, function.extent.file, function.position),
    )
    assert own is not None and function.body is not None
    name, tail = self_name(function, sources), file.between(own.closer.end, function.body.start)
    is_const = bool(tail) and tail[0].text == "const"
    if is_const:
        yield Edit(own.closer.end, tail[0].end)
    if "static" not in function.traits:
        yield Edit(own.opener.end, own.opener.end, f"{'const ' * is_const}{owner}& {name}, ")
    if all(
        "inline" not in t.text and t.text not in ("static", "constexpr")
        for t in file.between(function.extent.start, function.position)
    ):
        yield Edit(function.extent.start, function.extent.start, "inline ")
    for token in file.between(function.position, function.extent.end):
        if token.text == "this" and (after := file.after(token.end)).text == "->":
            yield Edit(token.start, after.end, f"{name}.")
        elif token.text == "this":
            yield Edit(token.start, token.end, f"(&{name})")
    for start, node in {node.start: node for node in _members(function, outer)}.items():
        is_type = node.kind == "TypeRef" and "<" in owner and file.after(node.end).text != "::"
        prefix = f"{name}." if node.kind == "MemberRefExpr" else f"{'typename ' * is_type}{owner}::"
        if file.before(start).text not in (".", "->", "::"):
            yield Edit(start, start, prefix)


def _nodes(function: Entity) -> list[Syntax]:
    return list(function.tree.walk()) if function.tree else []


def _name(node: Syntax) -> str:
    return node.entity.name if node.entity else ""


def _members(function: Entity, outer: Declaration) -> Iterator[Syntax]:
    """Yields the names that are found in the class without saying so."""
    for node in _nodes(function):
        entity = node.entity
        if entity is None or entity.kind.endswith("Parameter") or entity.name == outer.names[0]:
            continue
        place = entity.extent.file, entity.position
        is_own = outer.extent.holds(*place) and not function.extent.holds(*place)
        if node.kind == "MemberRefExpr" and not node.operands:
            yield node
        elif node.kind in ("DeclRefExpr", "TypeRef", "TemplateRef") and is_own:
            yield from [node] if entity.name.isidentifier() else []
