"""Reads lists and scopes from tokens, so that code which clang has not compiled is covered too."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from egraph_simp.frontend.parsing.file import File, spliced
from egraph_simp.frontend.parsing.tokens import CLOSERS, Token, closer, directive, tokenize

Tokens = Sequence[Token]


def streams(file: File) -> Iterator[tuple[Tokens, Tokens]]:
    """Yields the file's code, and then the body of each macro with its name and parameters."""
    yield file.tokens, ()
    for line in file.directives:
        word, rest = directive(line)
        if word == "define":
            at = line.end - len(rest)
            found = tokenize(file.text[at : line.end])
            tokens = [t._replace(start=t.start + at, end=t.end + at) for t in found]
            is_called = len(tokens) > 1 and tokens[1][1:3] == ("(", tokens[0].end)
            end = (closer(tokens, 1) or 0) + 1 if is_called else 1
            yield tokens[end:], tokens[:end]


def text_at(tokens: Tokens, index: int) -> str:
    return tokens[index].text if 0 <= index < len(tokens) else ""


def spelling(tokens: Tokens) -> str:
    """Returns the tokens on one line, without comments."""
    gaps = ["", *(" " * (a.end < b.start) for a, b in itertools.pairwise(tokens))]
    return "".join(gap + token.text for gap, token in zip(gaps, tokens, strict=True))


def after_template_arguments(tokens: Tokens, index: int) -> int:
    """Skips a `<...>` that starts at the index, if one does."""
    depth, at = 0, index
    while text_at(tokens, index) == "<" and text_at(tokens, at) not in ("", ";", ")", "]", "}"):
        text = tokens[at].text
        depth += {"<": 1, ">": -1, ">>": -2}.get(text, 0)
        at = (closer(tokens, at) or len(tokens) if text in CLOSERS else at) + 1
        if depth <= 0:
            return at
    return index


def after_configuration(tokens: Tokens, at: int) -> int | None:
    """Returns the bracket before a launch's arguments, if its `<<<` starts at the index."""
    if not starts_configuration(tokens, at):
        return None
    while text_at(tokens, at) not in ("", ";"):
        is_closed = "".join(token.text for token in tokens[at - 3 : at]).endswith(">>>")
        if tokens[at].text == "(" and is_closed:
            return at
        at = (closer(tokens, at) or len(tokens) if tokens[at].text in CLOSERS else at) + 1
    return None


def starts_configuration(tokens: Tokens, at: int) -> bool:
    return text_at(tokens, at) + text_at(tokens, at + 1) == "<<<"


def with_joined_chevrons(text: str) -> str:
    """nvcc takes `k << <a, b >> > ()`, as Visual Studio formats it, but clang does not.

    Only blanks move, so every other token keeps its offset.
    """
    edits = []
    for tokens, _ in streams(File(text)) if re.search(r"<<[ \t]+<|>>[ \t]+>\s*\(", text) else ():
        for at in (n for n, token in enumerate(tokens) if token.text == "<<"):
            opener = after_configuration(tokens, at)
            if opener is None or text_at(tokens, at - 1) == "operator":
                continue
            for first, last in (tokens[at : at + 2], tokens[opener - 2 : opener]):
                if (gap := text[first.end : last.start]) and not gap.strip(" \t"):
                    edits.append((first.end, last.end, last.text + gap))
    return spliced(text, edits)


def template_head(before: list[Token]) -> list[Token]:
    """Returns the `template <...>` with which the tokens end, if they do."""
    if before and before[-1].text in (">", ">>"):
        for index in reversed(range(len(before))):
            if before[index].text in (";", "}") or directive(before[index])[0]:
                break
            if before[index].text == "template" and before[index - 1].text not in ("<", ","):
                return before[index:]
    return []


def is_about_kernel(tokens: Tokens, at: int) -> bool:
    """Whether a name is launched, or is declared as a function that returns nothing."""
    end = after_template_arguments(tokens, at + 1)
    if starts_configuration(tokens, end):
        return True
    head = itertools.takewhile(lambda token: token.text not in ";{}", reversed(tokens[:at][-40:]))
    return text_at(tokens, end) == "(" and any(token.text == "void" for token in head)


def items(tokens: Tokens, are_declarations: bool = False) -> list[Tokens]:
    """Splits at the commas that lie outside all brackets, those of templates included."""
    found: list[Tokens] = []
    start = at = 0
    while at < len(tokens):
        text, end = tokens[at].text, at + 1
        if text in CLOSERS:
            end = (closer(tokens, at) or len(tokens)) + 1
        elif text == "<" and at and tokens[at - 1].kind == "name":
            skipped = after_template_arguments(tokens, at)
            if skipped > at and (
                are_declarations or text_at(tokens, skipped) in ("(", "{", "::", ",", "")
            ):
                end = skipped
        elif text == ",":
            found.append(tokens[start:at])
            start = end
        at = end
    return [*found, tokens[start:]] if tokens else []


def has_plain_commas(tokens: Tokens) -> bool:
    """Whether no comma could lie within a template's arguments, as in `a < b, c > d`."""
    others = [token for token in tokens if token.text != "<"]
    return len(items(tokens, are_declarations=True)) == len(items(others))


def opener_around(tokens: Tokens, index: int) -> int | None:
    """Returns the index of the innermost bracket that is open at a token."""
    depth = 0
    for at in reversed(range(index)):
        depth += (tokens[at].text in CLOSERS.values()) - (tokens[at].text in CLOSERS)
        if depth < 0:
            return at
    return None


def callee(tokens: Tokens, opener: int) -> int:
    """Returns the index of the name that is called at a bracket, before its template arguments."""
    if text_at(tokens, opener - 1) in (">", ">>"):
        for at in reversed(range(max(opener - 60, 1), opener)):
            if tokens[at].text == "<" and after_template_arguments(tokens, at) == opener:
                return at - 1
    return opener - 1


def namespaces(file: File, offset: int) -> list[str]:
    """Returns the names of the namespaces around a place. An anonymous one has an empty name."""
    found = []
    for brace in file.enclosing(offset):
        head = " ".join(
            token.text for token in file.between(max(brace.start - 200, 0), brace.start)
        )
        if match := re.search(r"\bnamespace((?: \w+| ::)*)$", head):
            found += [name.strip() for name in match[1].split("::")]
    return found
