"""Writes an edited copy of a function or a class that cannot be edited where it stands.

That is one in a header, or one that other callers still need.
"""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Iterable, Sequence

from egraph_simp.cuda_files.divisors import members
from egraph_simp.cuda_files.divisors.parameters import parameter_list
from egraph_simp.cuda_files.divisors.syntax import items, namespaces
from egraph_simp.cuda_files.divisors.variants import EditedCall, Variant
from egraph_simp.cuda_files.edits import Edit, applied, line_start, margin
from egraph_simp.frontend.divisors.trust import template_head
from egraph_simp.frontend.parsing.configuration import Sources
from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.tokens import Token, directive
from egraph_simp.frontend.parsing.tree import Declaration, Entity

_OPERATORS = {"operator()": "call", "operator[]": "at"}
_PLACED = frozenset(("__shared__", "__LINE__", "__COUNTER__", "__func__", "__FILE__"))


def stem(function: Entity) -> str:
    name = _OPERATORS.get(function.name, function.name)
    return f"Fast{name}" if name[0].isupper() else f"fast_{name}"


def outer_declaration(function: Entity, sources: Sources) -> Declaration | None:
    """Returns the function's declaration at namespace scope, or that of its class."""
    place = function.extent.file, function.position
    return next((d for d in sources.unit.outline if d.extent.holds(*place)), None)


def obstacle(variant: Variant, sources: Sources) -> str | None:
    """Returns why a copy might not do what the original does, if there is a reason."""
    frame, function = variant.frame, variant.frame.function
    outer, file = outer_declaration(function, sources), sources.files[variant.extent.file]
    is_named = function.name.isidentifier() or function.name in _OPERATORS
    is_function = is_named and function.kind in ("FunctionDecl", "CXXMethod")
    if outer is None or not (is_function or variant.demand.is_held):
        return "it is a constructor, a lambda or an operator"
    if not frame.is_only_callee or file.before(function.position).text == "::":
        return "another build or instance may call another function there"
    start, end = (
        outer.extent[1:] if variant.demand.is_held else (function.position, variant.extent.end)
    )
    tokens = file.between(start, end)
    words = sources.macros.reached(token.text for token in tokens)
    statics = [t for t in tokens if t.text == "static" and file.after(t.end).text != "constexpr"]
    if words & _PLACED or any(
        file.enclosing(t.start)[-1].start > function.position for t in statics
    ):
        return "it has a static variable, or knows its own place"
    if any(_is_redefined(word, sources) for word in words):
        return "it uses a macro that is defined anew"
    here = [at for _, at in sources.chain(outer.extent.file, outer.extent.end)]
    called = {t.text for t in tokens if file.after(t.end).text in ("(", "<")} - {*outer.names}
    for other in sources.unit.outline if variant.extent.file != sources.unit.name else ():
        if (
            called.intersection(other.names)
            and [at for _, at in sources.chain(*other.extent[:2])] > here
        ):
            return f"{other.names[0]} is declared again after it"
    if variant.demand.is_held:
        is_plain = members.is_only_class(function, outer, sources) and _type_name(variant, sources)
        is_whole = sum(d.names == outer.names for d in sources.unit.outline) == 1
        return (
            None if is_plain and is_whole else "its class is not all in one place, or has an alias"
        )
    return members.why_not_free(function, outer, sources) if function.kind == "CXXMethod" else None


def _is_redefined(name: str, sources: Sources) -> bool:
    """Definitions under the branches of one `#if` are alternatives, and no change."""
    places = [place for place in sources.macros.changes.get(name, ()) if place[0] in sources.files]
    return any(directive(sources.files[path].after(at))[0] != "define" for path, at in places)


def _type_name(variant: Variant, sources: Sources) -> Token | None:
    """Returns the name of the class in the declaration of the object that a constructor builds."""
    call, caller = variant.frame.call, variant.frame.caller
    assert call is not None and caller is not None
    file = sources.files[call.file]
    variables = [v for v in caller.variables if v.extent.holds(call.file, call.start)]
    tokens = [token for v in variables[-1:] for token in file.between(*v.extent[1:])]
    found = [token for token in tokens if token.text == variant.frame.function.name]
    return found[0] if len(found) == 1 else None


def call_edits(call: EditedCall, name: str, sources: Sources, self_name: str) -> list[Edit]:
    """Makes the call reach the copies of its targets."""
    node, opener, function = call.node, call.opener, call.targets[0].frame.function
    file, word = sources.files[node.file], call.name
    if function.kind == "CXXConstructor":
        word = _type_name(call.targets[0], sources)
    if word and function.kind != "CXXMethod":
        return [Edit(word.start, word.end, name)]
    around = namespaces(sources.files[function.extent.file], function.position)
    name = "::".join([*filter(None, around), name])
    if word is None:  # It is an operator.
        closing = [Edit(node.end - 1, node.end, ")")] * (opener.text == "[")
        return [Edit(node.start, node.start, f"{name}("), Edit(*opener[2:], ", "), *closing]
    if "static" in function.traits:
        return [Edit(node.start, word.end, name)]
    sign = file.before(word.start)
    sign = file.before(sign.start) if sign.text == "template" else sign
    name += file.text[word.end : opener.start].strip() + "("
    if sign.start < node.start or file.before(sign.start).text == "this" or sign.text == "::":
        return [Edit(node.start, opener.end, f"{name}{self_name}, ")]
    star = "*" * (sign.text == "->")
    return [Edit(node.start, node.start, name + star), Edit(sign.start, opener.end, ", ")]


def copy(variant: Variant, name: str, calls: Iterable[Edit], sources: Sources) -> str:
    """`calls` redirect its own calls. The copy must stand in the namespaces of the original."""
    function, path = variant.frame.function, variant.extent.file
    file, outer = sources.files[path], outer_declaration(function, sources)
    assert outer is not None
    edits, title = [*calls, *variant.edits], function.name
    if variant.demand.is_held:
        names = [Edit(*t[2:], name) for t in file.between(*outer.extent[1:]) if t.text == title]
        text = _cut(file, [*edits, *names], *outer.extent[1:]) + ";"
    else:
        text = _function(function, name, edits, outer, sources)
        title = f"{outer.names[0]}::{title}" if function.kind == "CXXMethod" else title
    origin = "" if path == sources.unit.name else f" from {os.path.basename(path)}"
    origin = re.sub(r"[^\w .+-]", "?", origin)  # A file's name must not end the comment.
    return f"// This is {title}{origin}, with divisors from the host.\n{text}"


def _function(
    function: Entity, name: str, given: Sequence[Edit], outer: Declaration, sources: Sources
) -> str:
    (path, start, end), file = function.extent, sources.files[function.extent.file]
    own = parameter_list(sources, path, function.position)
    assert own is not None
    head = items(template_head(file.between(0, start))[2:-1], are_declarations=True)
    edits = [Edit(function.position, own.opener.start, name), *given]
    if function.kind == "CXXMethod":
        head += members.class_parameters(file, outer)
        freed = [
            edit
            for edit in members.freed(function, own, outer, sources)
            if edit.start == edit.end == own.opener.end
            or not any(other.start <= edit.start < other.end for other in edits)
        ]
        # The object's parameter comes first, and a qualifier stands right before its name.
        edits = sorted([*freed, *edits], key=lambda edit: edit.text.endswith((".", "::")))
    text = _cut(file, edits, start, end)
    # Parameters that were aligned with the bracket follow it.
    old = own.opener.end - line_start(file.text, own.opener.end) - len(margin(file.text, start))
    at, body = text.index(f"{name}("), text.index("{")
    new = at + len(name) - text.rfind("\n", 0, at)
    text = text[:body].replace("\n" + " " * old, "\n" + " " * new) + text[body:]
    parameters = ", ".join(file.text[item[0].start : item[-1].end] for item in head)
    return f"template <{parameters}>\n{text}" if head else text


def _cut(file: File, edits: Iterable[Edit], start: int, end: int) -> str:
    text = applied(file.text, edits, start, end).replace("\r\n", "\n")
    return textwrap.dedent(margin(file.text, start) + text)
