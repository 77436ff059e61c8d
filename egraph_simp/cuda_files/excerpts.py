"""Cuts out one kernel with just the declarations that it needs, as source that compiles by itself.

NVRTC refuses host code and has no standard headers, and the host's compiler refuses `<<<`.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from egraph_simp.cuda_files.prelude import prelude
from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.project import Project
from egraph_simp.frontend.parsing.tokens import directive
from egraph_simp.frontend.parsing.tree import FUNCTIONS, Declaration, Extent

_DEVICE_HEADER = re.compile(r"\s*[<\"](?:cuda_(?:fp|bf)\w+\.h|mma\.h|cooperative_groups)")
_LIBRARY = re.compile(r"#\s*include\s*[<\"](?:cooperative_groups|cuda/|cub/)")
_GROUPS = re.compile(r"^[ \t]*#\s*include\s*[<\"]cooperative_groups.*", re.MULTILINE)
_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'\\?"')|//[^\n]*|/\*.*?\*/""", re.DOTALL)
_COMPILER = re.compile(r"\b__(CUDA|NVCC|clang|GNUC)")
_NEARBY_MACROS = 16  # A macro around a declaration is among this many before its start.
_NEEDED_MEMBERS = frozenset(
    ("constexpr", "consteval", "default", "delete", "virtual", "override", "final")
)
_DEVICE_WORDS = frozenset(("const", "constexpr", "__device__", "__constant__", "__managed__"))


@dataclass(frozen=True, eq=False)
class Piece:
    """A declaration, or the directives and the brackets of namespaces between two of them."""

    extent: Extent
    text: str
    names: tuple[str, ...] = ()  # It declares these.
    is_frame: bool = False  # Every excerpt has it.
    is_for_device: bool = True


@dataclass(frozen=True)
class Excerpt:
    before: str
    after: str
    pieces: tuple[Piece, ...]  # These are the declarations in it.

    def around(self, kernel: str) -> str:
        return self.before + kernel + self.after


class Excerpts:
    """The user's headers are written out in the places where they are first included."""

    def __init__(self, project: Project) -> None:
        self._sources, self._directives = project.sources, project.flags.directives
        self._texts = {**project.sources.unit.texts, project.sources.unit.name: project.text}
        self._has_library = any(map(_LIBRARY.search, self._texts.values()))
        self._uses = {use[:2]: use for use in project.sources.unit.macro_uses}
        self._loose: list[str] = []  # These tokens between declarations may be compiled.
        self._pieces = list(self._cut(project.sources.unit.name, set()))
        self._declaring: dict[str, list[Piece]] = defaultdict(list)
        for piece in self._pieces:
            for name in piece.names if piece.is_for_device else ():
                self._declaring[name].append(piece)
        declared = [piece.text for piece in self._pieces if piece.is_frame and piece.names]
        self._everywhere = self._names("\n".join([*declared, *self._loose]))

    def piece_at(self, file: str, offset: int) -> Piece | None:
        found = (p for p in self._pieces if p.names and p.extent.holds(file, offset))
        return next(found, None)

    def of(self, own: Piece, use: str = "", others: Iterable[Piece] = ()) -> Excerpt:
        """Returns what must stand around a declaration, with `others` and what its `use` needs."""
        reached = self._everywhere | self._names(f"{own.text} {use}")
        pending, kept = [piece for name in reached for piece in self._declaring[name]], {own}
        pending += others
        while pending:
            if (piece := pending.pop()) not in kept:
                kept.add(piece)
                new = self._names(piece.text) - reached
                reached |= new
                pending += [found for name in new for found in self._declaring[name]]
        pieces = [piece for piece in self._pieces if piece.is_frame or piece in kept]
        texts, at = [piece.text for piece in pieces], pieces.index(own)
        undeclared = {name for name in reached if not self._declaring[name]}
        before = "\n".join([*prelude(undeclared, self._has_library), *texts[:at]])
        after = "".join(f"\n{text}" for text in texts[at + 1 :])
        if "cooperative_groups" not in reached:
            before = _GROUPS.sub("", before)  # That header adds a second to each compile.
        return Excerpt(f"{self._directives}{before}\n", after, tuple(kept))

    def _names(self, text: str) -> set[str]:
        return self._sources.macros.reached(re.findall(r"\w+", _COMMENT.sub(r"\1 ", text)))

    def _cut(self, name: str, seen: set[str]) -> Iterator[Piece]:
        seen.add(name)
        file, done = self._sources.files[name], 0
        for piece in self._declarations(name):
            yield from self._between(Extent(name, done, piece.extent.start), seen)
            yield piece
            done = piece.extent.end
        yield from self._between(Extent(name, done, len(file.text)), seen)

    def _declarations(self, name: str) -> list[Piece]:
        """Those that overlap, as in `typedef struct {...} T;`, become one piece."""
        file, pieces = self._sources.files[name], list[Piece]()
        own = [found for found in self._sources.unit.outline if found.extent.file == name]
        uses = sorted(use for use in self._sources.unit.macro_uses if use.file == name)
        members = sorted({span for found in own for span in _unused_members(file, found, uses)})
        for declaration in sorted(own, key=lambda found: found.extent):
            start, end = _widened(file, _with_macros(declaration.extent, uses))
            names, is_for_device = declaration.names, _is_for_device(file, declaration)
            while pieces and start < pieces[-1].extent.end:
                last = pieces.pop()
                start, end = min(start, last.extent.start), max(end, last.extent.end)
                names, is_for_device = last.names + names, last.is_for_device or is_for_device
            is_unnamed = declaration.kind == "UsingDirective" or names[0].startswith("operator")
            unused = members[bisect_left(members, (start,)) : bisect_left(members, (end,))]
            text = _without(self._texts[name], start, end, unused)
            piece = Piece(Extent(name, start, end), text, names)
            pieces.append(
                replace(piece, is_frame=is_unnamed and is_for_device, is_for_device=is_for_device)
            )
        return pieces

    def _between(self, extent: Extent, seen: set[str]) -> Iterator[Piece]:
        file, kept, is_skipping = self._sources.files[extent.file], list[str](), False
        is_live: bool | None = None
        skipped_to = 0
        for token in file.between(extent.start, extent.end):
            word, rest = directive(token)
            # libclang does not list an explicit instantiation, and the template may be left out.
            is_skipping |= token.text == "template" and file.after(token.end).text != "<"
            if (use := self._uses.get((extent.file, token.start))) and "template" in self._names(
                token.text
            ):
                skipped_to = use.end
            if token.start < skipped_to:
                continue
            if word == "include" and (
                header := self._included(extent.file, token.start, token.end)
            ):
                yield Piece(extent, "\n".join(kept), is_frame=True)
                yield from () if header in seen else self._cut(header, seen)
                kept = []
            elif word == "include":
                kept += [token.text] if _DEVICE_HEADER.match(rest) else []
            elif (word or not is_skipping) and (word, rest.strip()) != ("pragma", "once"):
                kept.append(token.text)
                if word or is_live is None:  # It changes only at a directive.
                    is_live = None if word else _may_be_live(file, token.start)
                self._loose += [token.text] if is_live else []
            is_skipping &= token.text != ";"
        if kept:
            yield Piece(extent, "\n".join(kept), is_frame=True)

    def _included(self, file: str, start: int, end: int) -> str | None:
        line, includes = Extent(file, start, end), self._sources.unit.includes
        paths = (path for site, path in includes.items() if line.holds(site.file, site.start))
        return next((path for path in paths if path in self._texts), None)


def _may_be_live(file: File, offset: int) -> bool:
    """Another compiler takes code that clang skipped only if the `#if` asks who compiles."""
    around = [group for group in file.groups if group[0].start <= offset < group[-1].start]
    return not around or any(
        _COMPILER.search(token.text) for group in around for token in group[:-1]
    )


def _unused_members(
    file: File, declaration: Declaration, uses: Sequence[Extent]
) -> Iterator[tuple[int, int]]:
    """Yields the member functions that only the host calls. They may name any standard header."""
    for extent in declaration.host_members:
        name, start, end = extent
        tokens, following = file.between(start, end), file.after(end)
        head = {token.text for token in takewhile(lambda token: token.text != "{", tokens)}
        # A macro may declare several members at once, and a directive must keep its partners.
        nearby = _macros_over(extent, uses)
        is_plain = name == declaration.extent.file and file.before(start).text in "{};:"
        is_plain &= not any(use.start <= start and end <= use.end for use in nearby)
        is_plain &= all(token.kind != "directive" for token in tokens)
        if is_plain and _NEEDED_MEMBERS.isdisjoint(head) and following.text != "=":
            yield start, following.end if following.text == ";" else end


def _without(text: str, start: int, end: int, spans: Sequence[tuple[int, int]]) -> str:
    cuts = [start, *(offset for span in spans for offset in span), end]
    return "".join(text[a:b] for a, b in zip(cuts[::2], cuts[1::2], strict=True))


def _with_macros(extent: Extent, uses: Sequence[Extent]) -> Extent:
    """Takes in a macro that has the declaration as an argument, as in `DEPRECATED(void f());`."""
    spans = [extent, *_macros_over(extent, uses)]
    return Extent(extent.file, min(span.start for span in spans), max(span.end for span in spans))


def _macros_over(extent: Extent, uses: Sequence[Extent]) -> list[Extent]:
    first, last = (bisect_left(uses, Extent(extent.file, offset, 0)) for offset in extent[1:])
    return [use for use in uses[max(0, first - _NEARBY_MACROS) : last] if use.end > extent.start]


def _widened(file: File, extent: Extent) -> tuple[int, int]:
    """Takes in an `extern "C"` or an attribute before a declaration, and the semicolon after it."""
    start, following = extent.start, file.after(extent.end)
    while (token := file.before(start)).text not in ("", ";", "{", "}"):
        is_near = file.line(token.start) == file.line(start) or token.text in ('"C"', "extern", "]")
        if token.kind == "directive" or not is_near:
            break
        start = token.start
    return start, following.end if following.text == ";" else extent.end


def _is_for_device(file: File, declaration: Declaration) -> bool:
    """Whether a kernel may use it."""
    words = [token.text for token in file.between(*declaration.extent[1:])]
    if declaration.kind in FUNCTIONS:
        head = words[: words.index("{")] if "{" in words else words
        is_marked = "attribute(device)" in declaration.parts or "constexpr" in head
        return is_marked and "attribute(global)" not in declaration.parts
    if words == [";"]:  # It would join the function before it, and pass that off as the device's.
        return False
    is_marked = any(part.startswith("attribute(") for part in declaration.parts)
    return declaration.kind != "VarDecl" or is_marked or not _DEVICE_WORDS.isdisjoint(words)
