"""Expands the macros that a file defines for itself, and marks the ones that it cannot.

A macro for a literal or a bracketed constant stays in the text, so that `tile[TILE]` still reads
that way afterwards. Lines keep their numbers.
"""

from __future__ import annotations

import itertools
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from egraph_simp.frontend.syntax.tokens import Token, closer, tokenize

CONSTANT = "constant"
"""The kind of a name that stands for the constant in its `expansion`."""
SETTING = "setting"
"""The kind of a name for a constant that the compiler's command line can change."""
MACRO = "macro"
"""The kind of a name that could expand to anything."""

_MAX_TOKENS = 2000
_MAX_NESTING = 32
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)(.*)", re.DOTALL)
_TOOLKIT_HEADER = re.compile(
    r"""\s*[<"](?:cuda\w*\.h|cuda/.*|device_\w+\.h|vector_\w+\.h|math_\w+\.h|mma\.h|cub/.*
    |cooperative_groups.*|cu(?:blas|rand|fft)\w*\.h|thrust/.*|[a-z_]+
    |(?:std\w+|assert|float|inttypes|limits|math|string|time|unistd)\.h)[>"]""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Preprocessed:
    text: str
    tokens: list[Token]
    has_foreign_headers: bool  # which may define any name as a macro
    _edits: list[tuple[int, int, int]]  # an expansion's start and end, and the growth so far

    def original(self, offset: int) -> int | None:
        """Where the character at `offset` was before, unless a macro made it."""
        index = bisect_right(self._edits, offset, key=lambda edit: edit[0])
        if index == 0:
            return offset
        _, end, growth = self._edits[index - 1]
        return None if offset < end else offset - growth


class _Macro(NamedTuple):
    parameters: tuple[str, ...] | None
    body: list[Token]
    is_certain: bool  # no #if decides about it


class _Unexpandable(Exception):
    pass


def directive(token: Token) -> tuple[str, str]:
    """The keyword of a preprocessor line, and the rest of it."""
    match = _DIRECTIVE.match(token.text)
    assert match
    return match[1], match[2]


def preprocess(source: str) -> Preprocessed:
    tokens = tokenize(source)
    pieces, edits = [], []
    copied = growth = 0
    for index, macros in _uses(tokens):
        first = tokens[index]
        if first.start < copied or _kind(first, macros)[0] != MACRO:
            continue
        last = _end_of_use(tokens, index, macros[first.text])
        if last is None:
            continue
        end = tokens[last].end
        try:
            text = _join(_expand(tokens[index : last + 1], macros, (), keep_constants=True))
        except _Unexpandable:
            text = source[first.start : end]  # its arguments stay as they are too
        else:
            text = _apart(source[first.start - 1 : first.start], text, source[end : end + 1])
            text += "\n" * source.count("\n", first.start, end)
        start = first.start + growth
        growth += len(text) - (end - first.start)
        edits.append((start, start + len(text), growth))
        pieces += [source[copied : first.start], text]
        copied = end
    text = "".join(pieces) + source[copied:]
    tokens = tokenize(text) if edits else tokens
    for index, macros in _uses(tokens):
        kind, expansion = _kind(tokens[index], macros)
        tokens[index] = tokens[index]._replace(kind=kind, expansion=expansion)
    lines = [directive(token) for token in tokens if token.kind == "directive"]
    foreign = any(word == "include" and not _TOOLKIT_HEADER.match(rest) for word, rest in lines)
    return Preprocessed(text, tokens, foreign, edits)


def _uses(tokens: Sequence[Token]) -> Iterator[tuple[int, dict[str, _Macro]]]:
    """The index of each macro's name, with the macros that are defined there."""
    macros: dict[str, _Macro] = {}
    depth = -1 if has_include_guard(tokens) else 0
    for index, token in enumerate(tokens):
        if token.text in macros:
            yield index, macros
        elif token.kind == "directive":
            word, rest = directive(token)
            depth += word.startswith("if") - (word == "endif")
            line = tokenize(rest) if word in ("define", "undef") else []
            if not line:
                continue
            name, earlier = line[0].text, macros.get(line[0].text)
            if word == "undef" and depth <= 0:
                macros.pop(name, None)
            elif word == "undef" or (depth > 0 and earlier and not _is_constant(earlier.body)):
                macros[name] = _Macro(None, [], False)
            else:
                macros[name] = _definition(line, is_certain=depth <= 0)


def has_include_guard(tokens: Sequence[Token]) -> bool:
    """Whether `#ifndef G`, a bare `#define G` and their `#endif` enclose the whole file."""
    if len(tokens) < 3 or any(tokens[i].kind != "directive" for i in (0, 1, -1)):
        return False
    (test, name), (define, rest) = directive(tokens[0]), directive(tokens[1])
    if (test, define) != ("ifndef", "define") or name.split() != rest.split():
        return False
    depth = 0
    for token in tokens[:-1]:
        if token.kind == "directive":
            word = directive(token)[0]
            depth += word.startswith("if") - (word == "endif")
            if depth == 0 or (depth == 1 and word.startswith("el")):
                return False
    return True


def _definition(line: list[Token], is_certain: bool) -> _Macro:
    if len(line) < 2 or line[1].text != "(" or line[1].start != line[0].end:
        return _Macro(None, line[1:], is_certain)
    end = closer(line, 1)
    if end is None:
        return _Macro(None, [], False)
    parameters = tuple(token.text for token in line[2:end] if token.text != ",")
    return _Macro(parameters, line[end + 1 :], is_certain)


def _is_constant(body: Sequence[Token]) -> bool:
    if not body or any(t.kind not in ("number", "sign") or t.text in "{};" for t in body):
        return False
    return (len(body) == 1 and body[0].kind == "number") or (
        body[0].text == "(" and closer(body, 0) == len(body) - 1
    )


def _kind(token: Token, macros: dict[str, _Macro]) -> tuple[str, str]:
    macro = macros[token.text]
    if macro.parameters is None and not macro.is_certain:
        return SETTING if _is_constant(macro.body) else MACRO, ""
    if macro.parameters is None:
        try:
            body = _expand([token], macros, (), keep_constants=False)
        except _Unexpandable:
            return MACRO, ""
        if _is_constant(body):
            return CONSTANT, _join(body)
    return MACRO, ""


def _end_of_use(tokens: Sequence[Token], index: int, macro: _Macro) -> int | None:
    if macro.parameters is None:
        return index
    is_called = index + 1 < len(tokens) and tokens[index + 1].text == "("
    return closer(tokens, index + 1) if is_called else None


def _expand(
    tokens: Sequence[Token],
    macros: dict[str, _Macro],
    active: tuple[str, ...],
    keep_constants: bool,
) -> list[Token]:
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        token, macro = tokens[index], macros.get(tokens[index].text)
        index += 1
        if token.kind == "directive" or token.text in ("#", "##", "__VA_ARGS__"):
            raise _Unexpandable
        if macro is None or (keep_constants and _kind(token, macros)[0] != MACRO):
            result.append(token)
            continue
        last = _end_of_use(tokens, index - 1, macro)
        # The compiler will scan our output again, so a macro that names itself must stay.
        if last is None or token.text in active or not macro.is_certain:
            raise _Unexpandable
        if len(active) > _MAX_NESTING:
            raise _Unexpandable
        arguments = _arguments(tokens[index + 1 : last], macro.parameters or ())
        for name, argument in arguments.items():
            arguments[name] = _expand(argument, macros, (*active, ""), keep_constants)
        body = [piece for t in macro.body for piece in arguments.get(t.text, [t])]
        result += _expand(body, macros, (*active, token.text), keep_constants)
        if len(result) > _MAX_TOKENS:
            raise _Unexpandable
        index = last + 1
    return result


def _arguments(tokens: Sequence[Token], parameters: Sequence[str]) -> dict[str, list[Token]]:
    arguments: list[list[Token]] = [[]] if tokens or parameters else []
    depth = 0
    for token in tokens:
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and depth == 0:
            arguments.append([])
        else:
            arguments[-1].append(token)
    if len(arguments) != len(parameters) or "..." in parameters:
        raise _Unexpandable
    return dict(zip(parameters, arguments, strict=True))


def _fuses(left: str, right: str) -> bool:
    return len(tokenize(left + right)) < len(tokenize(left)) + len(tokenize(right))


def _apart(before: str, text: str, after: str) -> str:
    """`text`, padded so that it forms no new token with its neighbours."""
    return " " * _fuses(before, text) + text + " " * _fuses(text or before, after)


def _join(tokens: Sequence[Token]) -> str:
    pieces = [token.text for token in tokens[:1]]
    for left, right in itertools.pairwise(tokens):
        is_tight = left.end == right.start or left.text in "([" or right.text in ")],;"
        pieces += [" " * (not is_tight or _fuses(left.text, right.text)), right.text]
    return "".join(pieces)
