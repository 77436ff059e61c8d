"""Writes an edited copy of a function or a class that cannot be edited where it stands.

That is one in a header, or one that other callers still need.
"""

from __future__ import annotations

import itertools
import os
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from egraph_simp.cuda_files.divisors import members
from egraph_simp.cuda_files.divisors.host_code import definitions_at
from egraph_simp.cuda_files.divisors.parameters import parameter_list
from egraph_simp.cuda_files.divisors.variants import EditedCall, Variant
from egraph_simp.cuda_files.edits import Edit, applied, line_start, list_edits, margin
from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.token_lists import items, namespaces, template_head
from egraph_simp.frontend.parsing.tokens import Token, directive
from egraph_simp.frontend.parsing.tree import Declaration, Entity

_OPERATORS = {"operator()": "call", "operator[]": "at"}
_CLASSES = ("StructDecl", "ClassDecl", "ClassTemplate", "ClassTemplatePartialSpecialization")
_PLACED = frozenset(("__shared__", "__LINE__", "__COUNTER__", "__func__", "__FILE__"))


def stem(original: str) -> str:
    name = _OPERATORS.get(original, original)
    return f"Fast{name}" if name[0].isupper() else f"fast_{name}"


def outer_declaration(function: Entity, sources: Sources) -> Declaration | None:
    """Returns the function's declaration at namespace scope, or that of its class."""
    place = function.extent.file, function.position
    return next((d for d in sources.unit.outline if d.extent.holds(*place)), None)


def place(header: str, sources: Sources) -> int | None:
    """A copy stands after the run of `#include` lines that brings in its header, at file scope."""
    file, (path, start) = sources.main, sources.chain(header, 0)[0]
    line = next((token for token in file.directives if token.start <= start < token.end), None)
    if path != sources.unit.name or line is None or file.enclosing(start):
        return None
    while directive(following := file.after(line.end))[0] == "include":
        line = following
    return line.end - file.text.endswith("\r", 0, line.end)


def family(variant: Variant, sources: Sources) -> list[Declaration]:
    """If the whole class must be copied, returns it with its specialisations."""
    frame, outer = variant.frame, outer_declaration(variant.frame.function, sources)
    is_chosen = "static" in frame.function.traits and not frame.is_only_callee
    is_whole = outer is not None and (variant.demand.is_held or is_chosen)
    named = [d for d in sources.unit.outline if outer and is_whole and d.names == outer.names]
    # clang also lists the instances of member functions, with the places of their text.
    extents = {d.extent: d for d in named[::-1]}
    inner = {a for a in extents for b in extents if a != b and b.holds(*a[:2])}
    return [extents[extent] for extent in sorted(extents.keys() - inner)]


def obstacle(variant: Variant, sources: Sources) -> str | None:
    """Returns why a copy might not do what the original does, if there is a reason."""
    frame, function = variant.frame, variant.frame.function
    outer, file = outer_declaration(function, sources), sources.files[variant.extent.file]
    is_named = function.name.isidentifier() or function.name in _OPERATORS
    is_function = is_named and function.kind in ("FunctionDecl", "CXXMethod")
    whole = family(variant, sources)
    if outer is None or not (is_function or whole):
        return "it is a constructor, a lambda or an operator"
    if file.before(function.position).text == "::" or not (
        _is_whole_family(variant, whole, sources) if whole else frame.is_only_callee
    ):
        return "another build or instance may call another function there"
    spans = [own.extent[1:] for own in whole] or [(function.position, variant.extent.end)]
    tokens = [token for span in spans for token in file.between(*span)]
    words = sources.macros.reached(word for t in tokens for word in re.findall(r"\w+", t.text))
    depth = len(file.enclosing(function.position))
    statics = [t for t in tokens if t.text == "static" and file.after(t.end).text != "constexpr"]
    if words & _PLACED or any(len(file.enclosing(token.start)) > depth for token in statics):
        return "it has a static variable, or knows its own place"
    if cause := _changed_since(variant, spans[-1][1], words - {*outer.names}, sources):
        return cause
    is_member = function.kind == "CXXMethod" and not whole
    return members.why_not_free(function, outer, sources) if is_member else None


def _is_whole_family(variant: Variant, whole: Sequence[Declaration], sources: Sources) -> bool:
    """Whether every build has just these classes, and the call spells out their name."""
    function, name = variant.frame.function, whole[0].names[0]
    is_rivalled = any(name in names for names in sources.rivals.values())
    is_together = all(d.extent.file == variant.extent.file and d.kind in _CLASSES for d in whole)
    outer = outer_declaration(function, sources)
    is_direct = outer is not None and not members.is_nested(function, outer, sources)
    is_single = len(whole) == 1 or not variant.demand.is_held
    return (
        is_together
        and is_direct
        and is_single
        and not (is_rivalled or _chooses_overloads(name, sources))
        and bool(_type_name(variant, name, sources))
    )


def _chooses_overloads(name: str, sources: Sources) -> bool:
    """Whether an overload or a specialisation is for the class, so that a copy would miss it."""
    outline = [d for d in sources.unit.outline if name not in d.names]
    counts = Counter(
        own for d in outline if "CompoundStmt" in d.parts or d.kind in _CLASSES for own in d.names
    )
    for rival in (d for d in outline if counts[d.names[0]] > 1 and d.extent.file in sources.files):
        words = (
            token.text for token in sources.files[rival.extent.file].between(*rival.extent[1:])
        )
        if name in itertools.takewhile(lambda word: word != "{", words):
            return True
    return False


def _changed_since(variant: Variant, end: int, words: set[str], sources: Sources) -> str | None:
    """What stands between a header's text and its copy must not give a word another meaning."""
    path = variant.extent.file
    if path == sources.unit.name:
        return None
    if (last := place(path, sources)) is None:
        return "its header is not included at file scope"
    first = [at for _, at in sources.chain(path, end)]

    def is_between(file: str, offset: int) -> bool:
        return file in sources.files and first < [at for _, at in sources.chain(file, offset)] < [
            last
        ]

    for word in sorted(words):
        if any(is_between(*change) for change in sources.macros.changes.get(word, ())):
            return f"the macro {word} changes after it"
    later = [d for d in sources.unit.outline if is_between(*d.extent[:2])]
    named = {
        n.entity.name
        for n in members.nodes(variant.frame.function)
        if n.entity and n.kind == "CallExpr"
    }
    rivals = sources.unit.outline if any(d.kind == "UsingDirective" for d in later) else []
    counts = Counter(name for d in rivals for name in d.names)
    again = named & (
        {name for d in later for name in d.names} | {n for n in counts if counts[n] > 1}
    )
    return f"{min(again)} is declared again after it" if again else None


def _type_name(variant: Variant, name: str, sources: Sources) -> Token | None:
    """Returns the class's name in a static call, or where a constructor's object is declared."""
    call, caller = variant.frame.call, variant.frame.caller
    assert call is not None and caller is not None
    file, start, end = sources.files[call.file], call.start, call.end
    if variant.demand.is_held:
        variables = [v.extent for v in caller.variables if v.extent.holds(call.file, call.start)]
        start, end = variables[-1][1:] if variables else (0, 0)
    else:
        end = min((part.end for part in call.parts), default=start)
    found = [token for token in file.between(start, end) if token.text == name]
    return found[0] if len(found) == 1 else None


def call_edits(call: EditedCall, name: str, sources: Sources, self_name: str) -> list[Edit]:
    """Makes the call reach the copies of its targets."""
    node, opener, function = call.node, call.opener, call.targets[0].frame.function
    file, word = sources.files[node.file], call.name
    if whole := family(call.targets[0], sources):
        # Routes may share a variant, so its own call need not be this one.
        own = replace(call.targets[0].demand, frame=call.frame)
        word = _type_name(replace(call.targets[0], demand=own), whole[0].names[0], sources)
    if word and (whole or function.kind != "CXXMethod"):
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


def copy(
    targets: Mapping[Variant, list[Edit]], name: str, sources: Sources
) -> Iterator[tuple[Variant, str]]:
    """Each target of a call comes with the edits that redirect its own calls.

    A copy must stand in the namespaces of its original.
    """
    first = next(iter(targets))
    whole = family(first, sources)
    for variant in [first] if whole else targets:
        function, path = variant.frame.function, variant.extent.file
        outer = outer_declaration(function, sources)
        assert outer is not None
        if whole:
            text, title = _classes(whole, targets, name, sources), outer.names[0]
        else:
            text = _function(function, name, [*targets[variant], *variant.edits], outer, sources)
            title = f"{outer.names[0]}::" * (function.kind == "CXXMethod") + function.name
        origin = "" if path == sources.unit.name else f" from {os.path.basename(path)}"
        origin = re.sub(r"[^\w .+-]", "?", origin)  # A file's name must not end the comment.
        yield variant, f"// This is {title}{origin}, with divisors from the host.\n{text}"


def _classes(
    whole: Sequence[Declaration], targets: Mapping[Variant, list[Edit]], name: str, sources: Sources
) -> str:
    path, first = whole[0].extent.file, next(iter(targets))
    file, texts = sources.files[path], []
    edits = [edit for variant, calls in targets.items() for edit in (*calls, *variant.edits)]
    edited = {variant.frame.function.position for variant in targets}
    for _, start, end in (declaration.extent for declaration in whole):
        own, tokens = (
            [edit for edit in edits if start <= edit.start <= end],
            file.between(start, end),
        )
        own += [Edit(*token[2:], name) for token in tokens if token.text == whole[0].names[0]]
        # A specialisation that no instance uses yet must take the divisors too.
        for at, token in enumerate(tokens):
            is_other = token.text == first.frame.function.name and token.start not in edited
            found = parameter_list(sources, path, token.start) if is_other else None
            if found and any(definitions_at(tokens, at)):
                own += list_edits(file, found.opener, found.spans, (), found.position, first.types)
        texts.append(_cut(file, own, start, end) + ";")
    return "\n\n".join(texts)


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
