"""Limits the size of an input, and sees quickly when a text is beyond the limit.

Building a million terms takes ten seconds. Counting them takes one or two, because a hash
stands for each. The count needs only operands, signs and brackets, so it serves our notation, C
and maps alike, and it leaves every mistake for the real reader to name.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from egraph_simp.errors import Error
from egraph_simp.terms.ops import PRECEDENCE, PREFIX

MAX_TERMS = 1_000_000

_TOKEN = re.compile(r"[-+(),]|[\w.]+(?:\[[0-9]+\])?|//|\*\*|<<|>>|&&|\|\||[<>=!]=|\S")
_TOKEN_START = re.compile(r"[-()]|(?<![\w.\[])\w")
_CHUNK = 1 << 18
_BRACKET, _SEPARATOR = -2, -1
_LEVELS = PRECEDENCE | {"&&": PRECEDENCE["and"], "||": PRECEDENCE["or"], "?": 0}
_LEVELS |= dict.fromkeys((",", ":", ";", ")"), _SEPARATOR)
_PRODUCT = PRECEDENCE["*"]  # This is also the level of words such as `floordiv`.
_PREFIXES = dict.fromkeys("-+~!", PREFIX) | {"not": PRECEDENCE["not"]}


def check_count(subterms: int) -> None:
    if subterms > MAX_TERMS:
        raise Error(f"the input has more than {MAX_TERMS:,} distinct subterms, which is the limit")


def check_texts(texts: Sequence[str]) -> None:
    """Refuses texts in which too many distinct subterms are written, taken together."""
    if sum(map(len, texts)) > MAX_TERMS:  # A subterm takes a character at least.
        check_count(written_subterms(texts, MAX_TERMS))


def written_subterms(texts: Sequence[str], enough: int) -> int:
    """Counts the distinct names, numbers and operations, and stops soon after `enough`."""
    seen: set[object] = set()
    bound: dict[object, object] = {}
    # These hold the level of each sign or bracket that waits, and a hash of what came before it.
    levels: list[int] = [_BRACKET]
    lefts: list[object] = [None]
    last: object = None  # It is None where an operand is due.
    name = target = None
    for tokens in _chunks(";".join(texts) + ";"):
        for token in tokens:
            if token == "(":
                levels.append(_BRACKET)
                lefts.append(last)  # It is the name of a function, if this is a call.
                last = None
            elif last is None and token != ")":
                if token in _PREFIXES:
                    levels.append(_PREFIXES[token])
                    lefts.append(token)
                else:
                    seen.add(last := bound.get(name := token, token))
            elif token == "=":
                seen.discard(name)
                target, last = name, None
            else:
                level = _LEVELS.get(token, _PRODUCT)
                while levels[-1] >= level:
                    last = hash((lefts.pop(), last))
                    if levels.pop() != _SEPARATOR:
                        seen.add(last)
                if token == ";":
                    if target is None:  # A text ends here, and its bindings with it.
                        bound.clear()
                    bound[target], target, last = last, None, None
                elif token != ")":
                    levels.append(level)
                    lefts.append(hash((last, token)))
                    last = None
                elif len(levels) > 1:
                    levels.pop()
                    if (function := lefts.pop()) is not None:
                        seen.add(last := hash((function, last)))
        if len(seen) > enough:
            break
        # The operations that wait lie within each other, so no two of them are the same.
        if len(levels) > enough and (waiting := len(levels) - levels.count(_BRACKET)) > enough:
            return waiting
    return len(seen)


def _chunks(text: str) -> Iterator[list[str]]:
    start = 0
    while start < len(text):
        end = found.start() if (found := _TOKEN_START.search(text, start + _CHUNK)) else len(text)
        yield _TOKEN.findall(text, start, end)
        start = end
