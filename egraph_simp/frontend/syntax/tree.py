"""A file's statements and declarations, as tree-sitter finds them."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import tree_sitter
import tree_sitter_cuda

from egraph_simp.errors import ParseError
from egraph_simp.frontend.syntax.macros import MACRO, directive, has_include_guard, preprocess
from egraph_simp.frontend.syntax.tokens import Token, closer

_ATTRIBUTES = frozenset(
    "__align__ __builtin_align__ alignas __launch_bounds__ __maxnreg__ __cluster_dims__".split()  # noqa: SIM905
)
_QUALIFIERS = frozenset(("__grid_constant__", "__restrict__", "__restrict", "__inline__"))

_LONGEST_HEAD = 40  # tokens
_INTEGER_REFERENCE = re.compile(r", (?:(?:int|unsigned|long|short|bool|char|\w+_t) )+& ")

Tree: TypeAlias = tree_sitter.Node
Shape = Literal["plain", "pointer", "array", "reference", "other"]
_SHAPES: dict[str, Shape] = {
    "pointer_declarator": "pointer",
    "array_declarator": "array",
    "reference_declarator": "reference",
}
_NAMES = ("identifier", "field_identifier", "type_identifier", "primitive_type")


@dataclass(frozen=True)
class Declarator:
    tree: Tree
    name: Tree | None
    shape: Shape
    value: Tree | None


class File:
    """Offsets count characters of `text`, the source with its own macros expanded."""

    def __init__(self, source: str, name: str = "") -> None:
        self.source, self.name = source, name
        self.preprocessed = preprocess(source)
        self.text, self.tokens = self.preprocessed.text, self.preprocessed.tokens
        self._starts = [token.start for token in self.tokens]
        self._newlines = [match.start() for match in re.finditer("\n", self.text)]
        parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_cuda.language()))
        self.root = parser.parse(self._plain().encode("ascii")).root_node

    def _plain(self) -> str:
        """The text in ASCII, with blanks in place of what the grammar stumbles over."""
        pieces, end, hidden_until = [], 0, -1
        guard = (0, len(self.tokens) - 1) if has_include_guard(self.tokens) else ()
        for index, token in enumerate(self.tokens):
            text = token.text
            if text in _ATTRIBUTES and [t.text for t in self.tokens[index + 1 : index + 2]] == [
                "("
            ]:
                hidden_until = closer(self.tokens, index + 1) or index
            if index <= hidden_until or text in _QUALIFIERS or index in guard:
                text = ""
            elif token.kind == "directive":
                word = directive(token)[0]
                text = "#if 1" if word.startswith("if") else "#elif 1" if word[:4] == "elif" else ""
                text = f"#{word}" if word in ("else", "endif") else text
            elif token.kind == "string" and text != '"C"':
                text = '""'
            gap = re.sub(r"[^\n]", " ", self.text[end : token.start])
            width = token.end - token.start
            pieces += [gap, re.sub(r"[^\x00-\x7f]", "_", text)[:width].ljust(width)]
            end = token.end
        return "".join(pieces) + "\n"

    @cached_property
    def occurrences(self) -> dict[str, list[int]]:
        """The indices of the tokens that spell each name."""
        found: dict[str, list[int]] = {}
        for index, token in enumerate(self.tokens):
            if token.kind == "name":
                found.setdefault(token.text, []).append(index)
        return found

    @cached_property
    def macros(self) -> frozenset[str]:
        return frozenset(words[0] for words in self._definitions if words)

    @cached_property
    def reserved(self) -> frozenset[str]:
        """The macros, and the names that one which stays unexpanded may bring in."""
        if all(token.kind != MACRO for token in self.tokens):
            return self.macros
        return frozenset(name for words in self._definitions for name in words)

    @cached_property
    def _definitions(self) -> list[list[str]]:
        lines = [directive(token) for token in self.tokens if token.kind == "directive"]
        return [re.findall(r"\w+", rest) for word, rest in lines if word == "define"]

    @cached_property
    def has_binding_operator(self) -> bool:
        """Whether `a + i` could change `i`. Calls and `>>` are taken to do so anyway."""
        for index in self.occurrences.get("operator", ()):
            head = " ".join(token.text for token in self.tokens[index + 1 : index + _LONGEST_HEAD])
            sign, _, rest = head.partition(" ( ")
            if sign not in ("( )", ">>") and _INTEGER_REFERENCE.search(f", {rest.split(')')[0]}"):
                return True
        return False

    def between(self, start: int, end: int) -> list[Token]:
        return self.tokens[bisect_left(self._starts, start) : bisect_left(self._starts, end)]

    def within(self, tree: Tree) -> list[Token]:
        return self.between(tree.start_byte, tree.end_byte)

    def spelling(self, tree: Tree) -> str:
        return self.text[tree.start_byte : tree.end_byte]

    def line(self, offset: int) -> int:
        return bisect_right(self._newlines, offset - 1) + 1

    def specifiers(self, tree: Tree) -> tuple[str, ...]:
        """The words of a declaration before its first declarator, such as `const long long`."""
        first = tree.child_by_field_name("declarator")
        tokens = self.between(tree.start_byte, first.start_byte if first else tree.end_byte)
        words = " ".join(t.text for t in tokens if t.text not in _QUALIFIERS)
        return tuple(words.replace(" :: ", "::").split())

    def error(self, cause: str, offset: int) -> ParseError:
        return ParseError(cause, self.text, min(offset, len(self.text)), self.name)

    def source_span(self, start: int, end: int) -> tuple[int, int] | None:
        """Where this text stands in the source, unless a macro made either of its ends."""
        first, last = self.preprocessed.original(start), self.preprocessed.original(end - 1)
        return None if first is None or last is None else (first, last + 1)


def field(tree: Tree, name: str) -> Tree:
    """A child that the grammar requires."""
    child = tree.child_by_field_name(name)
    assert child is not None, f"{tree.type} has no {name}"
    return child


def signature(declaration: Tree) -> Tree | None:
    """The declarator that holds a function's name and parameters, if it declares a function."""
    tree = declaration.child_by_field_name("declarator")
    while tree is not None and tree.type in ("pointer_declarator", "reference_declarator"):
        tree = tree.named_children[-1] if tree.named_children else None
    return tree if tree is not None and tree.type == "function_declarator" else None


def declarators(declaration: Tree) -> Iterator[Declarator]:
    for tree in declaration.children_by_field_name("declarator"):
        is_initialised = tree.type == "init_declarator"
        inner = field(tree, "declarator") if is_initialised else tree
        layers = []
        name: Tree | None = inner
        while name is not None and name.type not in _NAMES:
            layers.append(_SHAPES.get(name.type, "other"))
            name = name.child_by_field_name("declarator") or next(iter(name.named_children), None)
        shape: Shape = "plain"
        if layers:
            is_odd = "other" in layers or ("reference" in layers and len(layers) > 1)
            shape = "other" if is_odd else layers[-1]
        yield Declarator(tree, name, shape, field(tree, "value") if is_initialised else None)
