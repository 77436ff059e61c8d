"""Finds the names that code under `#if` may give another meaning, outside functions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from egraph_simp.frontend.parsing.clang import read_header, real_path
from egraph_simp.frontend.parsing.macros import Macros
from egraph_simp.frontend.parsing.token_lists import Tokens, after_template_arguments
from egraph_simp.frontend.parsing.tokens import Token, directive, tokenize
from egraph_simp.frontend.parsing.tree import Declaration

_QUOTED = re.compile(r'\s*["<]([^">\0]+)[">]')
_MAX_BYTES = 4_000_000


def declared(tokens: Sequence[Token]) -> Iterator[str]:
    """Yields the names that the tokens declare or bring in, and the namespaces that they use."""
    blocks: list[bool] = []  # Each open brace tells whether it is a namespace's.
    statement: list[str] = []
    is_in_enum = False
    for at, token in enumerate(tokens):
        if directive(token)[0]:
            continue
        following = tokens[at + 1].text if at + 1 < len(tokens) else ""
        if is_in_enum and token.kind == "name" and statement[-1:] in ([], [","]):
            yield token.text
        elif token.kind == "name" and all(blocks) and statement:
            is_named = following in ("(", "<", "=", ";", "{", ":", "[")
            is_typed = statement[-1].isidentifier() or statement[-1] in ("&", "*", ">")
            is_new = is_named and is_typed and "=" not in statement and statement[-1] != "namespace"
            is_alias = statement[0] == "namespace" and "=" in statement
            is_used = statement[:2] == ["using", "namespace"] or (
                statement[0] == "using" and following == ";" and "=" not in statement
            )
            yield from [token.text] * (is_new or is_alias or is_used)
        if token.text in "{}":
            is_in_enum = (
                token.text == "{"
                and all(blocks)
                and {"enum", "class", "("} & {*statement} == {"enum"}
            )
        if token.text == "{":
            blocks.append("namespace" in statement or statement[-1:] == ['"C"'])
        elif token.text == "}" and blocks:
            blocks.pop()
        statement = [] if token.text in (";", "{", "}") else [*statement[:40], token.text]


def chosen_by_macros(
    declaration: Declaration, tokens: Tokens, macros: Macros
) -> tuple[set[str], set[str]]:
    """Returns the words that choose what a declaration is about, and the names that they affect.

    That is for a using-directive, and for a specialisation with its arguments.
    """
    if declaration.kind in ("UsingDirective", "UsingDeclaration"):
        words = macros.reached(token.text for token in tokens if token.kind == "name")
        return words, {word for word in words if word.isidentifier()}
    head = takewhile(lambda pair: pair[1].text not in "({", enumerate(tokens))
    at = next((n for n, token in head if token.text in declaration.names), len(tokens)) + 1
    arguments = tokens[at : after_template_arguments(tokens, at)]
    return {token.text for token in arguments}, set(declaration.names)


def with_headers(tokens: Tokens, folders: Sequence[str], seen: set[str]) -> Iterator[Tokens]:
    """Yields the tokens, and those of the headers that they include but clang has not `seen`."""
    yield tokens
    for word, rest in map(directive, tokens):
        if word != "include" or not (name := _QUOTED.match(rest)):
            continue
        paths = (real_path(os.path.join(folder, name[1])) for folder in folders)
        path = next((path for path in paths if os.path.isfile(path)), None)
        is_new = path and path not in seen and os.access(path, os.R_OK)
        if path and is_new and os.path.getsize(path) <= _MAX_BYTES:
            seen.add(path)
            own = [os.path.dirname(path), *folders]
            yield from with_headers(tokenize(read_header(path)), own, seen)
