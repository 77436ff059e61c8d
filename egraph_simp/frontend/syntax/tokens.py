"""C++ tokens, each with its place in the text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

_COMMENT = r"//(?:\\\r?\n|[^\n])*|/\*.*?\*/"
_STRING = (
    r"""(?:u8|[uUL])?(?:R"(?P<fence>[^\s()]{0,16})\(.*?\)(?P=fence)"|"(?:\\\r?.|[^"\\\n])*")"""
)
_TOKEN = re.compile(
    rf"""(?P<directive>(?:^|(?<=\A\ufeff))[^\S\n]*\#(?:{_COMMENT}|"(?:\\.|[^"\\\n])*"|\\\r?\n|[^\n])*)
    |(?P<blank>[^\S\n]+|\n|\ufeff|\\\r?\n|{_COMMENT})
    |(?P<string>{_STRING}|(?:u8|[uUL])?'(?:\\.|[^'\\\n])+')
    |(?P<number>\.?[0-9](?:[eEpP][+-]|'?\w|\.)*)
    |(?P<name>[^\W0-9]\w*)
    |(?P<sign><<=|>>=|\.\.\.|->|\+\+|--|<<|>>|&&|\|\||::|\#\#|[-+*/%&|^<>=!]=|.)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    """`kind` is a group of the pattern above, or one that `macros.preprocess` gives to a name."""

    kind: str
    text: str
    start: int
    end: int
    expansion: str = ""


def tokenize(text: str) -> list[Token]:
    """All but blanks and comments. A preprocessor line is one token."""
    return [
        Token(match.lastgroup or "", match[0], *match.span())
        for match in _TOKEN.finditer(text)
        if match.lastgroup != "blank"
    ]


def closer(tokens: Sequence[Token], opener: int) -> int | None:
    """The index of the bracket that closes the one at `opener`."""
    expected = []
    for index in range(opener, len(tokens)):
        text = tokens[index].text
        if text in CLOSERS:
            expected.append(CLOSERS[text])
        elif text in (")", "]", "}"):
            if expected.pop() != text:
                return None
            if not expected:
                return index
    return None
