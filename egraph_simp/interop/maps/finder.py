"""Finds the maps in a file without reading them, so that a bad one spoils no other.

In MLIR, the text between the attributes is passed over. In any other file it has to be maps too.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

ALIAS = r"#[\w.$-]+"
ATTRIBUTE = r"(?:affine_map|#\w+\.indexing_map)"

_STRING = r'"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"'
_IGNORED = re.compile(rf"{_STRING}|(?P<ignored>//[^\r\n]*|\ufeff)")
_NAMED = rf"{ALIAS}\s*=\s*{ATTRIBUTE}\b|(?<![\w.$@%#]){ATTRIBUTE}(?=\s*<)"
_OPENING = re.compile(rf"{_STRING}|(?P<map>(?:{_NAMED})(?:\s*<)?)")
# An attribute that is never closed ends before the next one.
_CLOSING = re.compile(rf"{_STRING}|(?P<map>>(?<!->)|(?=[<#]|\baffine_map\b)|\Z)")
_HEAD = r"\([\w\s,]*\)\s*(?:\[[\w\s,]*\]\s*)?(?:\{[\w\s,]*\}\s*)?->"
# The map that follows the source of a runtime variable belongs to that variable.
_BARE = re.compile(
    rf"\bhlo:.*\s*(?:{_HEAD})?|(?P<map>(?:{ALIAS}\s*=\s*)?(?:{_HEAD}|\b(?:KNOWN|UNDEFINED)\b))"
)
_DOMAIN = re.compile(rf"{_STRING}|(?P<map>\)[\s,]*domain\s*:)")
_LINE_OF_MLIR = re.compile(
    rf"""(?<![^\r\n])[ \t]*(?:
        (?:module|func)\s*(?:[@{{]|attributes\b|private\b)
      | [A-Za-z_]\w*\.[A-Za-z_] | {_STRING}\s*\( | %\w  # an operation, or its result
      | [#!]?[\w.$-]+\s*=(?!\s*(?:\(|KNOWN|UNDEFINED))  # an alias or an attribute that is no map
      | ![\w.$-]+\s*= | \{{-\#
    )""",
    re.VERBOSE,
)


def without_comments(text: str) -> str:
    """Blanks out comments and byte-order marks, so that every offset still holds."""
    return _IGNORED.sub(lambda match: " " * len(match[0]) if match["ignored"] else match[0], text)


def spans(code: str) -> tuple[list[tuple[int, int]], bool]:
    """Returns where each map should start and end, and whether the rest of `code` is MLIR."""
    found = list(_attributes(code))
    edges = [0, *itertools.chain.from_iterable(found), len(code)]
    gaps = list(zip(edges[::2], edges[1::2], strict=True))
    is_mlir = any(_LINE_OF_MLIR.search(code, *gap) for gap in gaps)
    for start, end in gaps:
        # In MLIR `(i32) -> (i32)` is a type, but a domain shows a map that must not be lost.
        if not is_mlir or any(_matches(_DOMAIN, code, start, end)):
            cuts = [start, *(match.start() for match in _matches(_BARE, code, start, end)), end]
            found += [(a, b) for a, b in itertools.pairwise(cuts) if code[a:b].strip()]
    return sorted(found), is_mlir


def _attributes(code: str) -> Iterator[tuple[int, int]]:
    end = 0
    while opening := next(_matches(_OPENING, code, end, len(code)), None):
        end = next(_matches(_CLOSING, code, opening.end(), len(code))).end()
        yield opening.start(), end


def _matches(pattern: re.Pattern[str], code: str, start: int, end: int) -> Iterator[re.Match[str]]:
    """Yields the matches of the group `map`. The other alternatives match what is skipped."""
    return (match for match in pattern.finditer(code, start, end) if match["map"] is not None)
