"""Reads expressions and facts from the command line, in our notation or pasted from C."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

from egraph_simp.errors import Error, ParseError
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.inputs import Reader, Variables
from egraph_simp.terms.parser import Functions
from egraph_simp.terms.size import check_texts

_SLASH = r"(?<!/)/(?!/)"
# A lone `/` is not among these marks: in `x / 2` it may as well be a slip for `//`.
_ONLY_C = re.compile(
    r"&&|\|\||\?|!(?!=)|::|;\s*(?://.*)?$|\b(?:static_cast|ceilDiv|ceil_div|cdiv|divUp|CEIL_DIV)\b"
    r"|\b(?:floor|trunc)_?(?:[Dd]iv|[Mm]od)\("
    r"|\(\s*(?:(?:unsigned|signed|int|long|short|char|bool|\w+_t)\b\s*)+\)|\b\d+[uUlL]+\b"
)
_C_NAME = re.compile(r"\b(?:(?:thread|block)Idx|(?:block|grid)Dim)\.|\[\d+\]")


class Input(NamedTuple):
    facts: list[Expr]
    exprs: list[Expr]
    syntax: str  # It is "text" or "c".


def read(
    texts: Sequence[str],
    assume: Sequence[str],
    variables: Variables,
    functions: Functions | None,
    syntax: str | None,
) -> Input:
    """Reads the input.

    Without a `syntax`, it is C only if it fails in our notation and looks like C.
    """
    reader = Reader(variables, functions)
    if syntax != "c":
        try:
            facts, exprs = reader.read(assume, texts)
        except ParseError as error:
            if syntax is None and _is_c([*texts, *assume]):
                given = read(texts, assume, variables, functions, "c")
                print("read as C: / and % truncate", file=sys.stderr)
                return given
            if "between integers" in error.cause:
                raise Error(f"{error}\nFor an expression from C, give --syntax c.") from None
            raise
        return Input(facts, exprs, "text")
    from egraph_simp.interop.text.c_reader import from_c

    check_texts([*texts, *assume])
    texts, assume = ([_c_expression(text) for text in group] for group in (texts, assume))
    facts, exprs = reader.read(from_c(assume, variables), from_c(texts, variables))
    for text, fact in zip(assume, facts, strict=False):
        if "?" not in text and any(map(_compares_a_comparison, postorder([fact]))):
            raise Error(f"--assume {text}: in C, a < b < c means (a < b) < c; write a < b && b < c")
    return Input(facts, exprs, "c")


def definedness_in_c(text: str, variables: Variables, terms: Sequence[Expr]) -> list[Expr]:
    """Returns the fact that the text does not overflow, and then the ranges of its types.

    `terms` were read from the text.
    """
    from egraph_simp.interop.text import c_reader

    ranges, condition = c_reader.definedness_in_c(_c_expression(text), variables)
    return Reader(variables).read([condition, *ranges], terms)[0]


def _c_expression(text: str) -> str:
    """Strips the end of a statement from C, and refuses what is not an expression."""
    text = re.sub(r";\s*//.*", "", text)
    if "//" in text:
        cause = "the input is read as C, where // starts a comment; write / to divide"
        raise ParseError(cause, text, text.index("//"))
    if assignment := re.match(r"[\w\s:]+=(?!=)", text):
        raise ParseError("give only the expression after the =", text, assignment.end() - 1)
    return text


def _compares_a_comparison(node: Expr) -> bool:
    """Recognises `(a < b) < c`, whose inner comparison the C reader turns into a choice."""
    return node.op in ops.MIRROR and node.args[0].op is ops.WHERE


def _is_c(texts: Sequence[str]) -> bool:
    whole = " ".join(texts)
    return any(map(_ONLY_C.search, texts)) or bool(
        _C_NAME.search(whole) and re.search(_SLASH, whole)
    )
