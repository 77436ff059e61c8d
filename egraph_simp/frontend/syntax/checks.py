"""Tells a file that is broken from one that merely defeats the grammar."""

from __future__ import annotations

from egraph_simp.errors import ParseError
from egraph_simp.frontend.syntax.macros import MACRO, directive
from egraph_simp.frontend.syntax.tokens import CLOSERS, Token
from egraph_simp.frontend.syntax.tree import File, Tree


def check_brackets(file: File) -> None:
    """The arms of an #if often open the same bracket, so only the first of them is counted."""
    opened: list[Token] = []
    is_skipped: list[bool] = []
    for token in file.tokens:
        if token.kind == "directive":
            word = directive(token)[0]
            if word.startswith("if"):
                is_skipped.append(directive(token)[1].split()[:1] == ["0"])
            elif word.startswith("el") and is_skipped:
                is_skipped[-1] = True
            elif word == "endif" and is_skipped:
                is_skipped.pop()
        elif any(is_skipped):
            continue
        elif token.text in CLOSERS:
            opened.append(token)
        elif token.text in CLOSERS.values():
            if not opened:
                raise file.error(f"'{token.text}' closes nothing", token.start)
            if (expected := CLOSERS[opened.pop().text]) != token.text:
                raise file.error(f"expected '{expected}', not '{token.text}'", token.start)
    if opened:
        raise file.error(f"'{opened[-1].text}' is not closed", opened[-1].start)


def first_error(file: File, tree: Tree) -> ParseError:
    """Describes the first error in a tree that has one."""
    while inner := next((child for child in tree.children if child.has_error), None):
        tree = inner
    cause = f"expected '{tree.type}'" if tree.is_missing else "this does not parse as CUDA"
    return file.error(cause, tree.start_byte)


def has_excuse(file: File, tree: Tree) -> bool:
    """Whether the preprocessor may yet make sense of a tree that has an error."""
    if file.preprocessed.has_foreign_headers:
        return True
    tokens = file.within(tree)
    for token, after in zip(tokens, [*tokens[1:], None], strict=True):
        is_called = after is not None and after.text == "("
        if token.kind == MACRO or (token.text.isupper() and token.kind == "name" and is_called):
            return True
        if token.kind == "directive" and directive(token)[0] != "pragma":
            return True
    return False
