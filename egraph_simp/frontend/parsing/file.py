"""Holds the text of one file, with its tokens and its `#if` groups."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property

from egraph_simp.frontend.parsing.tokens import Token, closer, directive, tokenize
from egraph_simp.frontend.parsing.tree import Syntax


def with_line_feeds(text: str) -> str:
    """A lone carriage return ends a line too. Replacing it keeps every offset."""
    return re.sub(r"\r(?!\n)", "\n", text)


def spliced(
    text: str, edits: Iterable[tuple[int, int, str]], start: int = 0, end: int | None = None
) -> str:
    """Each edit replaces the text between two offsets. Insertions at one place keep their order."""
    pieces = []
    for first, last, new in sorted(edits, key=lambda edit: edit[:2]):
        assert start <= first, "edits overlap"
        pieces += [text[start:first], new]
        start = last
    return "".join([*pieces, text[start:end]])


class File:
    def __init__(self, text: str) -> None:
        self.text = with_line_feeds(text)
        self.tokens = tokenize(self.text)
        self._starts = [token.start for token in self.tokens]
        self._newlines = [match.start() for match in re.finditer("\n", self.text)]

    def between(self, start: int, end: int) -> list[Token]:
        return self.tokens[bisect_left(self._starts, start) : bisect_left(self._starts, end)]

    def within(self, node: Syntax) -> list[Token]:
        return self.between(node.start, node.end)

    def after(self, offset: int) -> Token:
        """Returns the first token from the offset on, which is an empty one at the end."""
        index, end = bisect_left(self._starts, offset), len(self.text)
        return self.tokens[index] if index < len(self.tokens) else Token("", "", end, end)

    def before(self, offset: int) -> Token:
        index = bisect_left(self._starts, offset)
        return self.tokens[index - 1] if index else Token("", "", 0, 0)

    def closing(self, opener: Token) -> Token | None:
        index = closer(self.tokens, bisect_left(self._starts, opener.start))
        return None if index is None else self.tokens[index]

    def enclosing(self, offset: int) -> list[Token]:
        """Returns the braces that are open at the offset, from the outermost on."""
        opened: list[Token] = []
        for token in self.between(0, offset):
            if token.text == "{":
                opened.append(token)
            elif token.text == "}" and opened:
                opened.pop()
        return opened

    def line(self, offset: int) -> int:
        return bisect_right(self._newlines, offset - 1) + 1

    @cached_property
    def directives(self) -> list[Token]:
        return [token for token in self.tokens if token.kind == "directive"]

    @cached_property
    def groups(self) -> list[list[Token]]:
        """Each group runs from an `#if` to its `#endif`. An include guard is none."""
        found: list[list[Token]] = []
        opened: list[list[Token]] = []
        for token in self.directives:
            word = directive(token)[0]
            if word.startswith("if"):
                opened.append([token])
            elif opened and word.startswith(("el", "endif")):
                opened[-1].append(token)
                found += [opened.pop()] if word == "endif" else []
        return [group for group in found if not self._is_guard(group)]

    def _is_guard(self, group: Sequence[Token]) -> bool:
        if len(group) > 2 or group[1] is not self.tokens[-1]:
            return False
        if any(directive(token)[0] != "pragma" for token in self.between(0, group[0].start)):
            return False
        following = self.after(group[0].end)
        (test, tested), (word, defined) = directive(group[0]), directive(following)
        names = [token.text for token in tokenize(tested)]
        definition = [token.text for token in tokenize(defined)]
        is_alone = self.after(following.end) is group[1]
        is_mark = definition == names or (definition == [*names, "1"] and not is_alone)
        return (test, word) == ("ifndef", "define") and is_mark

    def branches(self, offset: int) -> list[int]:
        """Returns the start of each branch of an `#if` that holds the offset."""
        return [
            max(token.start for token in group if token.start <= offset)
            for group in self.groups
            if group[0].start <= offset < group[-1].start
        ]
