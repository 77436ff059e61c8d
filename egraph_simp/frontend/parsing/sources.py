"""Holds the user's files of one translation unit, and what their tokens say in any build."""

from __future__ import annotations

import itertools
import os
import re
from functools import cached_property

from egraph_simp.frontend.parsing import rivals
from egraph_simp.frontend.parsing.clang import BuildFlags, real_path
from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.macros import Macros
from egraph_simp.frontend.parsing.signatures import Signatures
from egraph_simp.frontend.parsing.token_lists import Tokens, items
from egraph_simp.frontend.parsing.tree import FUNCTIONS, Extent, TranslationUnit

_REFERENCE_ALIAS = re.compile(
    r"\btypedef\b[^;{(]*&\s*\w+\s*;|\busing\b[^;{]*&\s*;|#\s*define\b.*\w *&+\s*$", re.MULTILINE
)
_DEVICE = {"attribute(global)", "attribute(device)"}
COMMAND_LINE = ""


class Sources:
    def __init__(self, unit: TranslationUnit, flags: BuildFlags) -> None:
        self.unit, self.flags = unit, flags
        self.files = {name: File(text) for name, text in unit.texts.items()}
        self.main = self.files[unit.name]
        self.macros = Macros({**self.files, COMMAND_LINE: File(flags.directives)})
        self._parameters: dict[str, list[set[str]]] = {}
        self._included_at = {path: site for site, path in reversed(list(unit.includes.items()))}

    def chain(self, file: str, offset: int) -> list[tuple[str, int]]:
        """Returns the `#include` lines that lead to a place, from the main file on, and then it."""
        places = [(file, offset)]
        while places[0][0] != self.unit.name and places[0][0] in self._included_at:
            places.insert(0, self._included_at[places[0][0]][:2])
        return places

    def branches(self, file: str, offset: int) -> set[tuple[str, int]]:
        """Returns the branches of `#if` on which a place depends."""
        places = [(name, at) for name, at in self.chain(file, offset) if name in self.files]
        return {(name, start) for name, at in places for start in self.files[name].branches(at)}

    @cached_property
    def main_uses(self) -> list[Extent]:
        """These are the uses of macros in the main file, in their order."""
        return sorted(use for use in self.unit.macro_uses if use.file == self.unit.name)

    @cached_property
    def device_code(self) -> list[Extent]:
        """These are the main file's kernels, and its other declarations for the device."""
        own = (found for found in self.unit.outline if found.extent.file == self.unit.name)
        return sorted(found.extent for found in own if found.parts & _DEVICE)

    @cached_property
    def last_numbered(self) -> int:
        """The last device function of the main file that may use `__LINE__` ends here."""
        for _, start, end in reversed(self.device_code):
            words = self.macros.reached(token.text for token in self.main.between(start, end))
            if words & {"__LINE__", "__COUNTER__"}:
                return end - 1
        return -1

    @cached_property
    def rivals(self) -> dict[tuple[str, int], frozenset[str]]:
        """Each branch of an `#if` outside functions, with the names that it may give a meaning."""
        return {
            place: frozenset(name for tokens in texts for name in rivals.declared(tokens))
            for place, texts in self._branch_texts.items()
        }

    @cached_property
    def signatures(self) -> Signatures:
        unread = (tokens for texts in self._branch_texts.values() for tokens in texts[1:])
        return Signatures([*(file.tokens for file in self.files.values()), *unread], self.macros)

    @cached_property
    def _branch_texts(self) -> dict[tuple[str, int], list[Tokens]]:
        """A branch has its own tokens, and then those of the headers that clang left out."""
        found, seen = {}, set(map(real_path, self.unit.includes.values()))
        bodies = [d.extent for d in self.unit.outline if d.kind in FUNCTIONS]
        for path, file in self.files.items():
            own, folders = (
                [b for b in bodies if b.file == path],
                [os.path.dirname(path), *self.flags.include],
            )
            for first, last in (
                pair for group in file.groups for pair in itertools.pairwise(group)
            ):
                if not any(body.start < first.start < body.end for body in own):
                    tokens = file.between(first.end, last.start)
                    found[path, first.end] = list(rivals.with_headers(tokens, folders, seen))
        return found

    @cached_property
    def macro_rivals(self) -> list[tuple[set[str], set[str]]]:
        """Each has some words with a macro, and the names that they may give a meaning."""
        found = (
            rivals.chosen_by_macros(own, file.between(*own.extent[1:]), self.macros)
            for own in self.unit.outline
            if (file := self.files.get(own.extent.file))
        )
        return [pair for pair in found if not pair[0].isdisjoint(self.macros.definitions)]

    @cached_property
    def has_reference_alias(self) -> bool:
        """Whether an `#if` defines a name for a reference type."""
        groups = ((file.text, g) for file in self.files.values() for g in file.groups)
        return any(_REFERENCE_ALIAS.search(text, g[0].start, g[-1].end) for text, g in groups)

    def parameters_of(self, name: str) -> list[set[str]]:
        """Returns the words of each parameter or argument that follows the name in any build."""
        if name not in self._parameters:
            files = (file for file in self.files.values() if name in file.text)
            openers = ((f, f.after(t.end)) for f in files for t in f.tokens if t.text == name)
            lists = (
                f.between(o.end, (f.closing(o) or o).start) for f, o in openers if o.text == "("
            )
            found = (item for tokens in lists for item in items(tokens, are_declarations=True))
            self._parameters[name] = [{token.text for token in item} for item in found]
        return self._parameters[name]

    @cached_property
    def words(self) -> frozenset[str]:
        """A new name at namespace scope may be none of these."""
        return self.reserved.union(t.text for file in self.files.values() for t in file.tokens)

    @cached_property
    def reserved(self) -> frozenset[str]:
        """A new variable may have none of these names."""
        return frozenset(self.macros.changes)
