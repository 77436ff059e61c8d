"""The declarations of a file at namespace scope, with their whole extent."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from egraph_simp.frontend.syntax.tree import File, Tree, declarators, field, signature

MAX_NESTING = 50
_WRAPPERS = ("linkage_specification", "template_declaration")
_FOR_DEVICE = frozenset(
    [
        "__device__",
        "__constant__",
        "__shared__",
        "__managed__",
        "const",
        "constexpr",
        "typedef",
        "using",
        "struct",
        "class",
        "union",
        "enum",
    ]
)


@dataclass(frozen=True)
class Declaration:
    """Its offsets are in the source, before macros are expanded."""

    tree: Tree
    start: int
    end: int
    names: tuple[str, ...]  # that it declares; without any, every kernel is taken to need it
    is_for_device: bool  # a kernel may use it


def outline(file: File) -> list[Declaration]:
    """In the order of the text. One that a macro begins or ends is left out."""
    found, done = [], 0
    for outer, tree in _items(file.root, 0):
        # Attributes that are hidden from the grammar stand in front, and a struct's `;` behind.
        start, end = outer.start_byte, outer.end_byte
        for token in reversed(file.between(done, start)):
            if token.kind == "directive" or token.text in (";", "{", "}"):
                break
            start = token.start
        if (following := outer.next_sibling) is not None and following.type == ";":
            end = following.end_byte
        done = end
        if start < end and (span := file.source_span(start, end)):
            head = signature(tree)
            words = {t.text for t in file.between(start, head.start_byte if head else end)}
            is_for_device = bool(words & ({"__device__", "constexpr"} if head else _FOR_DEVICE))
            is_for_device &= "__global__" not in words
            found.append(Declaration(tree, *span, tuple(_names(file, tree)), is_for_device))
    return found


def _items(tree: Tree, depth: int) -> Iterator[tuple[Tree, Tree]]:
    """Each declaration with its `template <...>` or `extern "C"`, and without."""
    for child in tree.named_children if depth < MAX_NESTING else ():
        inner = child
        while inner.type in _WRAPPERS and inner.named_children:
            inner = inner.named_children[-1]
        if inner.type == "namespace_definition":
            yield from _items(field(inner, "body"), depth + 1)
        elif inner.type == "declaration_list" or inner.type.startswith("preproc_"):
            yield from _items(inner, depth + 1)
        elif child != tree.child_by_field_name("condition"):
            yield child, inner


def _names(file: File, tree: Tree) -> Iterator[str]:
    if (head := signature(tree)) is not None:
        name = file.spelling(field(head, "declarator")).partition("<")[0].partition("::")[0]
        yield from [name] if name.isidentifier() and name != "operator" else []
        return
    yield from (file.spelling(d.name) for d in declarators(tree) if d.name)
    for kind in (tree, tree.child_by_field_name("type")):
        if kind is not None and (kind == tree or kind.child_by_field_name("body")):
            body = kind.child_by_field_name("body")
            for named in (kind, *(body.named_children if body and "enum" in kind.type else ())):
                if (own := named.child_by_field_name("name")) is not None:
                    yield file.spelling(own).partition("<")[0]
