"""Writes unified diffs that `git apply` and `patch -p1` take."""

from __future__ import annotations

import difflib
import os
import re

_NO_NEWLINE = "\n\\ No newline at end of file\n"
_NEEDS_QUOTES = re.compile(r'[\x00-\x1f"\\\x7f]| $')


def unified(path: str, old: str, new: str) -> str:
    """Both tools end a line only at a line feed, so a carriage return is part of its line."""
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    lines = difflib.unified_diff(before, after, _name(f"a/{path}"), _name(f"b/{path}"))
    return "".join(line if line.endswith("\n") else line + _NO_NEWLINE for line in lines)


def _name(path: str) -> str:
    path = path.replace(os.sep, "/")
    if _NEEDS_QUOTES.search(path):
        return '"' + _NEEDS_QUOTES.sub(lambda found: f"\\{ord(found[0]):03o}", path) + '"'
    return path + "\t" * (" " in path)  # Without the tab, a blank would end the name.
