"""Template arguments with which a kernel can be compiled, to count its instructions."""

from __future__ import annotations

from egraph_simp.frontend.syntax.expressions import TYPE_WORDS
from egraph_simp.frontend.syntax.tree import File, Tree, field
from egraph_simp.terms.c_types import TYPEDEFS

_MAX_TOKENS = 40
_PLAIN = {*TYPE_WORDS, *TYPEDEFS, "true", "false", "half", "__half"}
_GUESSES = {"bool": "true", "typename": "float", "class": "float"}


def instance(file: File, name: str, template: Tree | None) -> str:
    """Those of the file's last use that names no variable, or else a guess."""
    if template is None or "<" in name:
        return name
    parameters = [file.within(p) for p in field(template, "parameters").named_children]
    given: list[str] = []
    for index in file.occurrences.get(name, ()):
        tokens = file.tokens[index + 1 : index + _MAX_TOKENS]
        texts = [token.text for token in tokens]
        if texts[:1] == ["<"] and ">" in texts:
            inner = tokens[1 : texts.index(">")]
            if all(t.kind != "name" or t.text in _PLAIN for t in inner) and inner:
                given = " ".join(token.text for token in inner).split(" , ")
    needed = [tokens for tokens in parameters[len(given) :] if "=" not in [t.text for t in tokens]]
    guessed = [_GUESSES.get(tokens[0].text, "4") for tokens in needed if tokens]
    return f"{name}<{', '.join([*given, *guessed])}>"
