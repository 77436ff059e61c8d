"""Splits C++ text into tokens, for its layout and its directives. clang gives it meaning."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

_COMMENT = r"//(?:\\\r?\n|[^\n])*|/\*.*?\*/"
_GAP = (
    r"(?:[^\S\n]|/\*(?:[^*]|\*(?!/))*+\*/)*+"  # It may stand on either side of a directive's `#`.
)
_STRING = (
    r"""(?:u8|[uUL])?(?:R"(?P<fence>[^\s()]{0,16})\(.*?\)(?P=fence)"|"(?:\\\r?.|[^"\\\n])*")"""
)
_TOKEN = re.compile(
    rf"""(?P<directive>(?:^|(?<=\A\ufeff)){_GAP}\#(?:{_COMMENT}|"(?:\\.|[^"\\\n])*"|\\\r?\n|[^\n])*)
    |(?P<blank>[^\S\n]+|\n|\ufeff|\\\r?\n|{_COMMENT})
    |(?P<string>{_STRING}|(?:u8|[uUL])?'(?:\\.|[^'\\\n])+')
    |(?P<number>\.?[0-9](?:[eEpP][+-]|'?\w|\.)*)
    |(?P<name>[^\W0-9]\w*)
    |(?P<sign><<=|>>=|\.\.\.|->|\+\+|--|<<|>>|&&|\|\||::|\#\#|[-+*/%&|^<>=!]=|.)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_DIRECTIVE = re.compile(rf"{_GAP}#{_GAP}(\w*)(.*)", re.DOTALL)
CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    """`kind` is a group of the pattern above."""

    kind: str
    text: str
    start: int
    end: int


def directive(token: Token) -> tuple[str, str]:
    """Returns the keyword of a preprocessor line and the rest of it, or two empty strings."""
    match = _DIRECTIVE.match(token.text) if token.kind == "directive" else None
    return (match[1], match[2]) if match else ("", "")


def tokenize(text: str) -> list[Token]:
    """Returns all but blanks and comments. A preprocessor line is one token."""
    return [
        Token(match.lastgroup or "", match[0], *match.span())
        for match in _TOKEN.finditer(text)
        if match.lastgroup != "blank"
    ]


def closer(tokens: Sequence[Token], opener: int) -> int | None:
    """Returns the index of the bracket that closes the one at `opener`."""
    expected = []
    for index in range(opener, len(tokens)):
        text = tokens[index].text
        if text in CLOSERS:
            expected.append(CLOSERS[text])
        elif text in (")", "]", "}"):
            if not expected or expected.pop() != text:
                return None
            if not expected:
                return index
    return None
