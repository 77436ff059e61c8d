"""Parses a file, and finds its kernels."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from egraph_simp import files
from egraph_simp.errors import Error, ParseError
from egraph_simp.frontend.parsing import clang
from egraph_simp.frontend.parsing.clang import PROBE, BuildFlags
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.expansion import expansions
from egraph_simp.frontend.parsing.file import File, spliced
from egraph_simp.frontend.parsing.macros import Macros
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.tokens import Token, closer, tokenize
from egraph_simp.frontend.parsing.tree import Diagnostic, Entity, Extent, Syntax
from egraph_simp.terms import c_types

MAX_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class KernelDefinition:
    """A `__global__` function with a body."""

    original: Entity  # Its offsets are those of the user's text.
    entity: Entity  # Its offsets are those of `file`, where the macros in bodies are written out.
    configuration: Configuration
    launch_bound: Syntax | None  # This is the most threads that a block may have.
    written_out: tuple[tuple[Extent, str], ...] = ()  # In order, these made `file` from the text.

    @property
    def name(self) -> str:
        return self.entity.name

    @property
    def file(self) -> File:
        return self.configuration.sources.main

    @property
    def body(self) -> Syntax:
        assert self.entity.body is not None
        return self.entity.body

    @property
    def instance(self) -> str:
        return self.instances[-1]

    @property
    def instances(self) -> list[str]:
        """These name it at file scope. A template has the arguments of each use, or a guess."""
        entity, name = self.entity, f"{self.entity.scope or ''}{self.name}"
        assert entity.tree is not None
        texts = [token.text for token in self.file.between(entity.position, self.body.start)]
        if entity.kind != "FunctionTemplate":  # It may be a specialisation.
            return [name + " ".join(texts[1 : texts.index("(")] if texts[1] == "<" else [])]
        uses = self.configuration.sources.unit.roots[entity]
        if found := [*filter(None, (_template_arguments(u.signature, self.name) for u in uses))]:
            return [name + arguments for arguments in found]
        guesses = []
        for part in (part for part in entity.tree.parts if part.kind.endswith("Parameter")):
            if {"=", "..."}.isdisjoint(token.text for token in self.file.within(part)):
                kind = part.entity and part.entity.type.integer
                guesses.append("true" if kind is c_types.BOOL else "4" if kind else "float")
        return [f"{name}<{', '.join(guesses)}>"]

    def as_written(self, start: int, end: int) -> tuple[int, int] | None:
        """Returns where a stretch of `file` is in the user's text, unless it splits a macro."""
        shift, first, last = 0, start, end
        for use, text in self.written_out:
            at = use.start + shift
            low, high = at + len(text) - len(text.lstrip()), at + len(text.rstrip())
            if low < start < high or low < end < high:
                return None
            shift += len(text) - (use.end - use.start)
            if start >= at:
                first = use.start if start <= low < high else max(use.end, start - shift)
            if end > at:
                last = use.start if end <= low else max(use.end, end - shift)
        return first, last

    @property
    def can_gain_parameters(self) -> bool:
        """Nothing may follow a parameter pack or a default argument."""
        head = self.file.between(self.entity.position, self.body.start)
        return {"...", "="}.isdisjoint(token.text for token in head)


class Project:
    """A file with the headers that it includes. `name` is what messages call the file."""

    def __init__(self, text: str, name: str, flags: BuildFlags) -> None:
        if len(text) > MAX_CHARACTERS:
            raise Error(
                f"{name or 'the source'} is over the limit of {MAX_CHARACTERS:,} characters"
            )
        self.text, self.name, self.flags = text, name, flags
        self._path = os.path.abspath(name or "source.cu")
        if "\0" in text[:4]:  # UTF-16 has one in its first character, or after the mark.
            raise Error(
                f"{name or 'the source'} is not text that a compiler reads; {files.USE_UTF_8}"
            )
        file = File(text)
        Macros({name: file}).check_size(file, name)
        try:
            text.encode(errors="surrogateescape")
        except UnicodeEncodeError as error:
            raise ParseError("this is no character", text, error.start, name) from None
        self.sources = self._parsed(file.text)
        self.errors = [found for found in self.sources.unit.diagnostics if found.is_error]

    def _parsed(self, text: str) -> Sources:
        return Sources(clang.parse(text, self._path, self.flags), self.flags)

    def error(self, diagnostic: Diagnostic) -> Error:
        """Returns clang's message with its place."""
        path, offset = diagnostic.places[0]
        if not path:
            return Error(f"clang: {diagnostic.message}")
        text = self.sources.unit.texts.get(path) or clang.read_header(path)
        name = self.name if path == self._path else os.path.relpath(path)
        name = path if name.startswith("..") and path != self._path else name
        return ParseError(diagnostic.message, text, min(offset, len(text)), name)

    def kernels(self) -> list[KernelDefinition]:
        sources, originals = self.sources, _kernels(self.sources)
        bodies = [(k.body, Configuration(sources, k)) for k in originals if k.body]
        edits = expansions(sources, bodies, self.flags)
        for number, (kernel, (body, _)) in enumerate(zip(originals, bodies, strict=True)):
            if bound := _launch_bound(sources, kernel, body):
                text = " ".join(token.text for token in bound)
                edits[Extent(body.file, body.end, body.end)] = (
                    f" const int {PROBE}{number} = {text};"
                )
        if edits:
            expanded = self._parsed(
                spliced(sources.main.text, ((at.start, at.end, new) for at, new in edits.items()))
            )
            old, new = (shape_of(_kernels(own), own) for own in (sources, expanded))
            sources = expanded if new == old else sources
        written_out = () if sources is self.sources else tuple(sorted(edits.items()))
        probes = {root.name: root.tree for root in sources.unit.roots if root.kind == "VarDecl"}
        found = []
        for number, pair in enumerate(zip(originals, _kernels(sources), strict=True)):
            probe = probes.get(f"{PROBE}{number}")
            value = probe.operands[0] if probe and probe.operands else None
            found.append(
                KernelDefinition(*pair, Configuration(sources, pair[1]), value, written_out)
            )
        return found


def _template_arguments(signature: str, name: str) -> str | None:
    """Returns the `<...>` of a demangled instance as source, unless it holds a lambda's type."""
    text = signature.replace("(anonymous namespace)::", "")
    # A function appears as `&(void f<int>(char*))`, and the innermost one is the last.
    while (start := text.rfind("&(")) >= 0:
        tokens = tokenize(text[start:])
        end = closer(tokens, 1) or 1
        opener = max((n for n in range(2, end) if closer(tokens, n) == end - 1), default=end)
        head = text[start + 2 : start + tokens[opener].start]
        function = re.sub(r"^[^<]*[ *&](?=[\w:]+<)", "", head)
        text = text[:start] + function + text[start + tokens[end].end :]
    found = re.search(rf"\b{name}(<[\w\s,:<>&*()-]+?>)\(", text)
    return found[1] if found else None


def _kernels(sources: Sources) -> list[Entity]:
    return [root for root in sources.unit.roots if root.body]


def shape_of(functions: Iterable[Entity], sources: Sources) -> list[object]:
    """It stays the same when macros are written out, unless tokens run together as in `- -1`."""
    nodes = (node for function in functions if function.body for node in function.body.walk())
    shapes = [(n.kind, n.sign, n.value, len(n.operands), n.entity and n.entity.kind) for n in nodes]
    return [*shapes, sum(found.is_error for found in sources.unit.diagnostics)]


def _launch_bound(sources: Sources, kernel: Entity, body: Syntax) -> Sequence[Token]:
    """Returns the attribute's first argument, if every build and every instance has the same."""
    assert kernel.tree is not None
    file, configuration = sources.main, Configuration(sources, kernel)
    head = file.between(kernel.extent.start, body.start)
    marks = [token for token in head if token.text == "__launch_bounds__"]
    if len(marks) != 1 or configuration.is_conditional(body.file, marks[0].start):
        return []
    is_in_macro = any(use.start < marks[0].start < use.end for use in sources.main_uses)
    if is_in_macro or marks[0].text in sources.macros.definitions:  # The macro may drop it.
        return []
    opener, depth = file.after(marks[0].end), 0
    tokens = file.between(opener.end, (file.closing(opener) or opener).start)
    for index, token in enumerate(tokens):
        depth += (token.text in "([{<") - (token.text in ")]}>")
        if token.text == "," and depth <= 0:
            tokens = tokens[:index]
            break
    own = {part.entity.name for part in kernel.tree.parts if part.entity}
    is_plain = all(token.kind != "directive" for token in tokens) and file.text[body.end - 1] == "}"
    return (
        tokens
        if is_plain and own.isdisjoint(sources.macros.reached(t.text for t in tokens))
        else []
    )
