"""The parameters of a function, as they are written."""

from __future__ import annotations

from dataclasses import dataclass

from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.token_lists import Tokens, after_template_arguments, items
from egraph_simp.frontend.parsing.tokens import Token
from egraph_simp.frontend.parsing.tree import Entity

_MAX_ARGUMENTS = 1000  # A specialisation's arguments have no more characters.


@dataclass(frozen=True)
class ParameterList:
    name: int  # This is the offset of the function's name.
    opener: Token
    closer: Token
    items: list[Tokens]

    @property
    def spans(self) -> list[tuple[int, int]]:
        return [(item[0].start, item[-1].end) for item in self.items]

    @property
    def position(self) -> int:
        """New parameters go here, as nothing may follow a pack or a default argument."""
        ends = (n for n, item in enumerate(self.items) if any(t.text in ("=", "...") for t in item))
        return next(ends, len(self.items))

    @property
    def is_plain(self) -> bool:
        return self.position == len(self.items)

    def may_deduce(self, position: int, function: Entity, sources: Sources) -> bool:
        """Whether a call may take an argument of the function's template from this parameter."""
        words = sources.macros.reached(token.text for token in self.items[position])
        return not words.isdisjoint(function.generics)


def parameter_list(sources: Sources, path: str, name: int) -> ParameterList | None:
    """Returns None if the list is not simply written after the name."""
    file = sources.files.get(path)
    if file is None or any(
        u.file == path and u.start <= name < u.end for u in sources.unit.macro_uses
    ):
        return None
    word = file.after(name)
    opener = file.after(word.end)
    if word.text == "operator":
        second = file.after(opener.end)
        opener = file.after(second.end) if second.text in (")", "]") else second
    elif opener.text == "<":  # It is a specialisation.
        following = file.between(name, name + _MAX_ARGUMENTS)
        opener = file.after(following[after_template_arguments(following, 1) - 1].end)
    elif opener.text == "=" and (
        captures := file.closing(file.after(opener.end))
    ):  # It is a lambda.
        opener = file.after(captures.end)
    end = file.closing(opener) if opener.text == "(" else None
    tokens = file.between(opener.end, end.start) if end else []
    found = items(tokens, are_declarations=True)
    if end is None or not all(found) or any(token.kind == "directive" for token in tokens):
        return None
    return ParameterList(name, opener, end, found)
