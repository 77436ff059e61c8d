"""Breaks long lines of code, and tells when two pieces differ only in their layout."""

from __future__ import annotations

from egraph_simp.frontend.parsing.tokens import CLOSERS, tokenize
from egraph_simp.terms.c_precedence import PRECEDENCE

WIDTH = 100
_LEVELS = {**PRECEDENCE, ";": -1, "?": 1, ":": 1, "+=": 1, "-=": 1}
_NOT_FOLDED = ('"', "'", "\\", "#", "//", "/*")
_BEFORE_OPERAND = ("<", "<=", ">=", "==", "!=", "=", "+=", "+", "-", "/", "%", "[")
_SHORTEST = 24  # At least this many characters stand before a break.


def folded(text: str, margin: str, step: str, width: int = WIDTH) -> str:
    """Returns code that will stand after `margin`.

    Its old line breaks were made for other lengths.
    """
    if any(sign in text for sign in _NOT_FOLDED):
        return text
    rest = " ".join(line.strip() for line in text.split("\n"))
    lines: list[str] = []
    while len(rest) > (room := width - len((margin + step * bool(lines)).expandtabs(4))):
        breaks, depth = [], 0
        for token in tokenize(rest[: room + 1]):
            depth += (token.text in CLOSERS) - (token.text in CLOSERS.values())
            is_spaced = rest[token.end : token.end + 1] == " "
            if token.text in _LEVELS and is_spaced and _SHORTEST <= token.end <= room:
                is_idle = token.text == "=" and len(rest) - token.end > room - len(
                    step.expandtabs(4)
                )
                breaks.append((is_idle, depth, _LEVELS[token.text], -token.end))
        if not breaks:
            break
        end = -min(breaks)[-1]
        lines.append(rest[:end])
        rest = rest[end + 1 :]
    return f"\n{margin}{step}".join([*lines, rest])


def likeness(code: str) -> tuple[str, ...]:
    """Returns the tokens, without the brackets that macros put around a name or a number.

    A step that ends the head of a loop counts as `++i`, whichever way it is written.
    """
    words: list[str] = []
    for token in tokenize(code):
        words.append(token.text)
        is_bracketed = words[-3:-2] == ["("] and words[-1] == ")" and words[-2].isalnum()
        if is_bracketed and len(words) > 3 and words[-4] in _BEFORE_OPERAND:
            words[-3:] = [words[-2]]
    if words[:1] == ["for"] and words[-4:-3] == [";"] and words[-2] in ("++", "--"):
        words[-3:-1] = words[-2], words[-3]
    return tuple(words)
