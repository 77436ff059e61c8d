"""Small changes to text, which follow the layout around them."""

from __future__ import annotations

import functools
import itertools
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from egraph_simp.frontend.parsing.file import File, spliced
from egraph_simp.frontend.parsing.tokens import Token

_REST_OF_LINE = re.compile(r"[ \t]*(?://[^\r\n\\]*)?(?=\r?\n)")


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


class Spans:
    """Holds the offsets within some stretches of text, which may overlap."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        ordered = sorted(spans)
        self._starts = [start for start, _ in ordered]
        self._ends = [0, *itertools.accumulate((end for _, end in ordered), max)]

    def __contains__(self, offset: int) -> bool:
        return offset < self._ends[bisect_right(self._starts, offset)]


@functools.lru_cache(maxsize=8)
def line_ending(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def applied(text: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """New lines end as most of the text's do."""
    newline = line_ending(text)
    return spliced(
        text, ((a, b, re.sub(r"\r?\n", newline, new)) for a, b, new in edits), start, end
    )


@functools.lru_cache(maxsize=8)
def width(file: File) -> int:
    """New lines may be as long as the file's own, within reason."""
    return min(max(80, *map(len, file.text.expandtabs(4).split("\n"))), 120)


def line_start(text: str, offset: int) -> int:
    return max(text.rfind("\n", 0, offset) + 1, text.startswith("\ufeff"))


def line_end(text: str, offset: int) -> int:
    """Returns the end of the line if only a comment is left on it, and else the offset."""
    rest = _REST_OF_LINE.match(text, offset)
    return rest.end() if rest else offset


def margin(text: str, offset: int) -> str:
    line = text[line_start(text, offset) : offset]
    return line[: len(line) - len(line.lstrip())]


def before_comments(file: File, offset: int) -> int:
    """Returns where something new may stand before a declaration and the comments about it."""
    previous = file.before(offset).end
    gap = file.text[previous:offset]
    blank = re.sub(r"/\*.*?\*/", lambda found: "x" * len(found[0]), gap, flags=re.DOTALL)
    ends = [found.end() for found in re.finditer(r"\n[^\S\n]*(?=\n)", blank)]
    if ends:
        return previous + ends[-1] + 1
    if not previous:
        return int(file.text.startswith("\ufeff"))
    return previous + blank.index("\n") + 1 if "\n" in blank else offset


def removal(file: File, start: int, end: int) -> Edit:
    """Removes a statement, and its line if only a comment would be left there."""
    first, rest = (
        line_start(file.text, start),
        re.match(r"[^\S\n]*(//[^\\\n]*)?\n", file.text[end:]),
    )
    if rest and not file.text[first:start].strip():
        return Edit(first, end + rest.end())
    return Edit(start, end + file.text.startswith(" ", end))


def item_removals(
    text: str, spans: Sequence[tuple[int, int]], removed: Collection[int]
) -> list[Edit]:
    """Of the separators around the items that go, one with a line break stays."""
    kept = [n for n in range(len(spans)) if n not in removed]
    edits = [Edit(spans[0][0], spans[kept[0]][0] if kept else spans[-1][1])] if 0 in removed else []
    for first, last in itertools.pairwise([*kept, len(spans)]):
        if first + 1 < last == len(spans):
            edits.append(Edit(spans[first][1], spans[-1][1]))
        elif first + 1 < last:
            gaps = [text[a[1] : b[0]] for a, b in itertools.pairwise(spans[first : last + 1])]
            edits.append(Edit(spans[first][1], spans[last][0], max(gaps, key=lambda g: "\n" in g)))
    return edits


def list_edits(
    file: File,
    opener: Token,
    spans: Sequence[tuple[int, int]],
    removed: Collection[int],
    position: int,
    added: Sequence[str],
) -> list[Edit]:
    """Removes items from a list of arguments or parameters, and adds some before a position."""
    text, edits = file.text, item_removals(file.text, spans, removed)
    earlier = [n for n in range(position) if n not in removed]
    if not earlier:
        at = spans[0][0] if spans else opener.end
        return [Edit(at, at, ", ".join(added) + ", " * (len(removed) < len(spans))), *edits]
    at, new = spans[earlier[-1]][1], ""
    start, limit = line_start(text, at), width(file)
    newline = " \\\n" if any(line.start <= at <= line.end for line in file.directives) else "\n"
    aligned = " " * len(text[start : opener.end].expandtabs(4))
    indent = aligned if start <= opener.start else margin(text, at)
    if len(indent.expandtabs(4)) + max(map(len, added)) + len(");") > limit:
        indent = margin(text, opener.start) + " " * 4
    own = [edit for edit in edits if start <= edit.start and edit.end <= at]
    column = len(applied(text, own, start, at).expandtabs(4))
    for item in added:
        is_full = column + len(f", {item}) {{") > limit
        new += f",{newline}{indent}{item}" if is_full else f", {item}"
        column = len(item) + (len(indent.expandtabs(4)) if is_full else column + 2)
    return [Edit(at, at, new), *edits]
