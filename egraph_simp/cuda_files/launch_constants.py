"""Finds the block sizes and the arguments that every launch in the file gives as one number.

It only reads tokens, and may be wrong or miss a launch. What it finds is tested at run time.
"""

from __future__ import annotations

from collections.abc import Iterator

from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.token_lists import (
    Tokens,
    after_configuration,
    after_template_arguments,
    items,
    text_at,
)
from egraph_simp.frontend.parsing.tokens import closer
from egraph_simp.terms import c_types

_MAX_STEPS = 4  # So many names are followed to reach a number.


def launch_constants(kernel: KernelDefinition) -> dict[str, int]:
    """Returns values by the names of parameters, and for `blockDim.x`."""
    first, *others = [*_launches(kernel)] or [{}]
    return {name: n for name, n in first.items() if all(own.get(name) == n for own in others)}


def _launches(kernel: KernelDefinition) -> Iterator[dict[str, int]]:
    sources, tokens = kernel.configuration.sources, kernel.file.tokens
    for at in (n for n, token in enumerate(tokens) if token.text == kernel.name):
        start = after_template_arguments(tokens, at + 1)
        if (opener := after_configuration(tokens, start)) is None:
            continue
        last = closer(tokens, opener) or opener
        names = (parameter.name for parameter in kernel.entity.parameters)
        given = dict(zip(names, items(tokens[opener + 1 : last]), strict=False))
        given |= zip(["blockDim.x"], items(tokens[start + 2 : opener - 2])[1:], strict=False)
        found = ((name, _number(sources, tokens[:at], own)) for name, own in given.items())
        yield {name: value for name, value in found if value is not None}


def _number(sources: Sources, earlier: Tokens, expression: Tokens) -> int | None:
    """A name stands for its macro, or else for what the latest `const` declaration gave it."""
    for _ in range(_MAX_STEPS):
        if len(expression) != 1:
            return None
        (token,) = expression
        if token.kind == "number":
            return (c_types.literal(token.text) or (None,))[0]
        if definitions := sources.macros.definitions.get(token.text):
            expression = [own for own in definitions[-1].body if own.text not in "()"]
        else:
            expression = _initialiser(earlier, token.text)
    return None


def _initialiser(tokens: Tokens, name: str) -> Tokens:
    for at in reversed(range(2, len(tokens))):
        if tokens[at].text == name and tokens[at - 1].kind == "name":
            is_fixed = any(own.text in ("const", "constexpr") for own in tokens[at - 3 : at])
            is_simple = (text_at(tokens, at + 1), text_at(tokens, at + 3)) == ("=", ";")
            return tokens[at + 2 : at + 3] if is_fixed and is_simple else []
    return []
