"""Decides what another `-D` or another branch of an `#if` could change about a kernel.

Such a macro or declaration is called configurable. A rewriting may rest on nothing that is
configurable, since it must hold for every build of the file.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.sources import COMMAND_LINE, Sources
from egraph_simp.frontend.parsing.tokens import Token, directive
from egraph_simp.frontend.parsing.tree import FUNCTIONS, Entity, Extent, Syntax

_VERSIONS = re.compile(r"__CUDA\w*__|CUDA(RT)?_VERSION|__cplusplus")
_RECORDS = ("StructDecl", "ClassDecl", "UnionDecl", "ClassTemplate")


class Configuration:
    """Whatever shares the kernel's own branches of `#if` counts as fixed."""

    def __init__(self, sources: Sources, kernel: Entity) -> None:
        self.sources, self._start = sources, kernel.position
        self._own = sources.branches(kernel.extent.file, kernel.position)
        self._macros: dict[str, bool] = {}
        self._entities: dict[Entity, bool] = {}

    def is_declared_before(self, file: str, offset: int) -> bool:
        return self.sources.chain(file, offset)[0][1] < self._start

    def is_conditional(self, file: str, offset: int) -> bool:
        return file == COMMAND_LINE or not self.sources.branches(file, offset) <= self._own

    def has_configurable_macro(self, words: Iterable[str]) -> bool:
        return any(map(self.is_configurable_macro, self.sources.macros.reached(words)))

    def is_configurable_macro(self, name: str) -> bool:
        macros = self.sources.macros
        if name not in macros.changes:
            return bool(_VERSIONS.fullmatch(name))
        if name not in self._macros:
            changes = macros.changes[name]
            # One `static_assert` at the top of the kernel must be able to pin a constant.
            is_steady = len(changes) == 1 and self.is_declared_before(*changes[0])
            is_unsteady = macros.is_constant(name) and not is_steady
            self._macros[name] = is_unsteady or any(self.is_conditional(*at) for at in changes)
        return self._macros[name]

    def has_rival(self, entity: Entity) -> bool:
        """Whether another build may mean another function, type or constant by its name."""
        is_local = entity.kind in ("ParmDecl", "VarDecl") and "global" not in entity.traits
        is_own = (
            is_local
            or entity.kind.endswith(("Parameter", "FieldDecl"))
            or "system" in entity.traits
        )
        return not is_own and not self._rivals.isdisjoint(
            [entity.name, *(entity.scope or "").split("::")]
        )

    @cached_property
    def _rivals(self) -> set[str]:
        places = self.sources.rivals.items()
        found = [names for place, names in places if names and self.is_conditional(*place)]
        chosen = self.sources.macro_rivals
        found += [frozenset(names) for words, names in chosen if self.has_configurable_macro(words)]
        return set[str]().union(*found)

    def is_configurable(self, *nodes: Syntax) -> bool:
        """Whether any name within the nodes, or their text, is configurable."""
        if any(self.has_other_text(node.extent) for node in nodes):
            return True
        named = [inner.entity for node in nodes for inner in node.walk() if inner.entity]
        return any(map(self._has_unresolved_rival, nodes)) or any(
            map(self.is_configurable_entity, named)
        )

    def has_other_text(self, extent: Extent, but_constants: bool = False) -> bool:
        """Whether an `#if` or a configurable macro stands within the text, or could extend it."""
        file, macros = self.sources.files.get(extent.file), self.sources.macros
        tokens = file.between(extent.start, extent.end) if file else []
        if file is None or not tokens:
            return False
        tokens += [file.before(extent.start)] if file.before(extent.start).kind == "name" else []
        tokens += [] if file.before(extent.end).text in (";", "}") else [file.after(extent.end)]
        words = macros.reached(token.text for token in tokens)
        return (
            any(map(_is_switch, tokens))
            or _continues_branch(file, extent.start)
            or any(
                self.is_configurable_macro(word)
                and not (but_constants and macros.is_constant(word))
                for word in words
            )
        )

    def has_fixed_type(self, declaration: Syntax, start: int) -> bool:
        """Whether every build gives the variable the same type. Its specifiers begin at `start`."""
        entity, file = declaration.entity, declaration.file
        assert entity is not None
        end = declaration.operands[0].start if declaration.operands else declaration.end
        head = Extent(file, start, max(start, entity.position))
        words = self.words(file, start, max(end, entity.position))
        deciding = [*declaration.parts, *(declaration.operands if "auto" in words else ())]
        is_open = self.has_other_text(head) or self.has_configurable_macro(words)
        return not (is_open or self.is_configurable(*deciding))

    def may_be_reference(self, variable: Entity) -> bool:
        """Whether the variable or the parameter is a reference in this build or in another."""
        if variable.type.is_reference or not (variable.tree and self.sources.has_reference_alias):
            return variable.type.is_reference
        return not self.has_fixed_type(variable.tree, variable.tree.start)

    def has_open_type(self, expression: Syntax) -> bool:
        """Whether another build may give it another type, and so choose another overload."""
        return any(
            not self.has_fixed_type(entity.tree, entity.tree.start)
            if entity.tree and entity.kind in ("VarDecl", "ParmDecl", "FieldDecl")
            else self.is_configurable_entity(entity)
            for node in expression.walk()
            if (entity := node.entity)
        )

    def _has_unresolved_rival(self, node: Syntax) -> bool:
        """libclang has no node for a type that a using-declaration brings in."""
        rivals = self._rivals.intersection(self.words(*node.extent)) if self._rivals else None
        return bool(
            rivals and rivals - {inner.entity.name for inner in node.walk() if inner.entity}
        )

    def is_configurable_entity(self, entity: Entity) -> bool:
        if entity not in self._entities:
            seen, pending = {entity}, [entity]
            while pending and not self._is_configurable_itself(pending[-1]):
                new = [other for other in _needs(pending.pop()) if other not in seen]
                seen.update(new)
                pending += [other for other in new if self._entities.get(other, True)]
            self._entities |= {entity: True} if pending else dict.fromkeys(seen, False)
        return self._entities[entity]

    def _is_configurable_itself(self, entity: Entity) -> bool:
        file = self.sources.files.get(entity.extent.file)
        if entity.tree is None or file is None:
            return False
        if self.is_conditional(entity.extent.file, entity.position) or self.has_rival(entity):
            return True
        if entity.kind not in _RECORDS:
            return self.has_other_text(entity.extent) or self._has_unresolved_rival(entity.tree)
        # The macros of its members count only for those, but its bases stand after its name.
        tokens = file.between(entity.extent.start, entity.extent.end)
        words = (token.text for token in tokens if token.start > entity.position)
        head = itertools.takewhile(lambda word: word != "{", words)
        return any(map(_is_switch, tokens)) or self.has_configurable_macro(head)

    def words(self, name: str, start: int, end: int) -> list[str]:
        file = self.sources.files.get(name)
        return [token.text for token in file.between(start, end)] if file else []


def _is_switch(token: Token) -> bool:
    return directive(token)[0].startswith(("if", "el", "endif", "include"))


def _continues_branch(file: File, start: int) -> bool:
    """Whether an `#if` just before the offset has a branch that ends within a declaration."""
    last = file.before(start)
    if directive(last)[0] != "endif":
        return False
    for group in (group for group in file.groups if group[-1] is last):
        for first, end in itertools.pairwise(group):
            code = [t.text for t in file.between(first.end, end.start) if t.kind != "directive"]
            if code and code[-1] not in (";", "{", "}"):
                return True
    return False


def _needs(entity: Entity) -> Iterator[Entity]:
    """Yields what a declaration names. A class does not depend on its member functions."""
    yield from entity.origins
    parts = (*entity.tree.operands, *entity.tree.parts) if entity.tree else ()
    for part in parts:
        if entity.kind not in _RECORDS or part.kind not in FUNCTIONS:
            yield from (node.entity for node in part.walk() if node.entity)
