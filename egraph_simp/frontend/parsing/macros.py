"""Indexes the user's macros by name, under every branch of every `#if`.

clang sees one configuration only. This index says what another might do, and expands nothing.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from egraph_simp.errors import ParseError
from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.tokens import Token, closer, directive, tokenize

MAX_EXPANSION = 4_000_000  # It counts tokens.
_MAX_NESTING = 200


class Definition(NamedTuple):
    parameters: tuple[str, ...] | None
    body: list[Token]


class Macros:
    def __init__(self, files: Mapping[str, File]) -> None:
        self.definitions: dict[str, list[Definition]] = defaultdict(list)
        # These are the file and offset of each directive that defines, removes or restores a macro.
        self.changes: dict[str, list[tuple[str, int]]] = defaultdict(list)
        self._sizes: dict[str, tuple[int, int]] = {}
        for name, file in files.items():
            for token in file.directives:
                word, rest = directive(token)
                if word == "pragma" and (popped := re.match(r"\s*pop_macro\W+(\w+)", rest)):
                    self.changes[popped[1]].append((name, token.start))
                elif word in ("define", "undef") and (line := tokenize(rest)):
                    self.changes[line[0].text].append((name, token.start))
                    self.definitions[line[0].text] += [_definition(line)] * (word == "define")

    def reached(self, words: Iterable[str]) -> set[str]:
        """Returns the words, and all that the macros among them may bring in."""
        found = set(words)
        pending = [word for word in found if word in self.definitions]
        while pending:
            for parameters, body in self.definitions[pending.pop()]:
                new = {token.text for token in body} - found - set(parameters or ())
                found |= new
                pending += [word for word in new if word in self.definitions]
        return found

    def reached_in_pragmas(self, words: Iterable[str]) -> set[str]:
        """As `reached`, with the names in `#pragma unroll N` and in `_Pragma("unroll N")`."""
        found = self.reached(words)
        pragmas = (word for word in found if word.startswith(("#", '"')) and "unroll" in word)
        return found | self.reached(name for text in pragmas for name in re.findall(r"\w+", text))

    def is_constant(self, name: str) -> bool:
        """Whether each of its definitions is one number, or numbers in brackets."""
        if not self.definitions.get(name):
            return False
        for word in self.reached([name]):
            found = self.definitions.get(word)
            if found and not all(map(_is_operand, found)):
                return False
            if not found and (word.isidentifier() or word in "{};" or word[-1] in "\"'"):
                return False
        return True

    def check_size(self, file: File, name: str) -> None:
        """Refuses a file whose macros multiply, since clang would run out of memory over it."""
        total = 0
        for token, copies in self._copies(file.tokens, 0):
            total += copies * self._size(token.text, 0)[0]
            if total > MAX_EXPANSION:
                cause = f"macros expand to more than the limit of {MAX_EXPANSION:,} tokens"
                raise ParseError(cause, file.text, token.start, name)

    def _copies(self, tokens: Sequence[Token], depth: int) -> Iterable[tuple[Token, int]]:
        """Yields each token with how often the macros around it repeat it, at most."""
        factors, following = [1], 1
        for token in tokens:
            if token.text == "(":
                factors.append(min(factors[-1] * following, MAX_EXPANSION + 1))
            elif token.text == ")" and len(factors) > 1:
                factors.pop()
            yield token, factors[-1]
            following = self._size(token.text, depth)[1]

    def _size(self, name: str, depth: int) -> tuple[int, int]:
        """Returns the length of a macro's expansion, and how often that repeats an argument."""
        if name not in self.definitions or depth > _MAX_NESTING:
            return 1, 1
        if name not in self._sizes:
            self._sizes[name] = length, repeats = 1, 1  # A macro does not expand within itself.
            for parameters, body in self.definitions[name]:
                uses: dict[str, int] = defaultdict(int)
                for token, copies in self._copies(body, depth + 1):
                    uses[token.text] += copies
                length = max(length, sum(n * self._size(w, depth + 1)[0] for w, n in uses.items()))
                repeats = max([repeats, *(uses[word] for word in parameters or ())])
            self._sizes[name] = length, repeats
        return self._sizes[name]


def _definition(line: list[Token]) -> Definition:
    is_called = len(line) > 1 and line[1].text == "(" and line[1].start == line[0].end
    end = closer(line, 1) if is_called else None
    if end is None:
        return Definition(None, line[1:])
    names = [token.text.replace("...", "__VA_ARGS__") for token in line[2:end] if token.text != ","]
    return Definition(tuple(names), line[end + 1 :])


def _is_operand(definition: Definition) -> bool:
    body = definition.body
    is_bracketed = len(body) > 2 and body[0].text == "(" and closer(body, 0) == len(body) - 1
    return definition.parameters is None and (is_bracketed or len(body) == 1)
