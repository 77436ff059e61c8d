"""Finds the functions that may take a reference, in the tokens of every branch of an `#if`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

from egraph_simp.frontend.parsing.macros import Macros
from egraph_simp.frontend.parsing.token_lists import Tokens, items, text_at
from egraph_simp.frontend.parsing.tokens import closer

CONSTRUCTOR = "a constructor"
"""All constructors that may convert a value go by this name."""
_ANY = "any name"  # A macro's argument names the function.
_REFERENCES = frozenset(("&", "&&"))
_CLASS_KEYS = ("struct", "class", "union")


class Signatures:
    """A call may look like a declaration, as `f(a & b)` does, which errs on the safe side."""

    def __init__(self, texts: Iterable[Tokens], macros: Macros) -> None:
        self._macros = macros
        bodies = [(own or (), body) for all_ in macros.definitions.values() for own, body in all_]
        sources = [*(((), tokens) for tokens in texts), *bodies]
        self._classes, self._referring = set[str](), set(_REFERENCES)
        self._generics, aliases = set[str](), list[tuple[str, set[str]]]()
        for _, tokens in sources:
            aliases += _aliases(tokens)
            self._note_types(tokens)
        self._classes -= {*self._generics, *(name for name, _ in aliases)}
        if any(_has_reference_argument(tokens) for _, tokens in sources):
            self._referring |= self._generics
        while new := {n for n, words in aliases if self._refers(words)} - self._referring:
            self._referring |= new
        # Each reference that a function of the name takes tells whether it may be to an integer.
        self._found = defaultdict[str, list[bool]](list)
        for placeholders, tokens in sources:
            self._note_functions(tokens, placeholders)

    def may_change(self, name: str, is_integer: bool) -> bool:
        """Whether a function of this name has a reference, not a constant one, for such a value."""
        found = (*self._found.get(name, ()), *self._found.get(_ANY, ()))
        return any(found) if is_integer else bool(found)

    def _refers(self, words: Iterable[str]) -> bool:
        return not self._referring.isdisjoint(self._macros.reached(words))

    def _note_types(self, tokens: Tokens) -> None:
        for at, (key, name) in enumerate(pairwise(tokens)):
            is_listed = at > 0 and tokens[at - 1].text in ("<", ",")
            if name.kind == "name" and is_listed and key.text in ("class", "typename"):
                self._generics.add(name.text)
            elif name.kind == "name" and key.text in _CLASS_KEYS:
                self._classes.add(name.text)

    def _note_functions(self, tokens: Tokens, placeholders: Collection[str]) -> None:
        for at, token in enumerate(tokens):
            name, opener = token.text, at + 1
            if name == "operator":
                rest = (own.text for own in tokens[at + 2 : at + 5])
                sign = [text_at(tokens, at + 1), *takewhile("(".__ne__, rest)]
                name = _ANY if sign[0] in placeholders else "".join((name, *sign))
                opener += len(sign)
            if token.kind != "name" or text_at(tokens, opener) != "(":
                continue
            inner = tokens[opener + 1 : closer(tokens, opener) or opener]
            parameters = items(inner, are_declarations=True)
            if name in self._classes:  # A class is not converted to itself.
                parameters = [p for p in parameters[:1] if all(t.text != name for t in p)]
                name = CONSTRUCTOR
            self._found[_ANY if name in placeholders else name] += self._references(parameters)

    def _references(self, parameters: Sequence[Tokens]) -> Iterator[bool]:
        for parameter in parameters:
            words = [*takewhile("=".__ne__, (token.text for token in parameter))]
            if not words or words[0] == "&" or not self._refers(words):
                continue
            is_spelt = not _REFERENCES.isdisjoint(words)
            if is_spelt and "const" in words and {"*", "<"}.isdisjoint(words):
                continue
            # In `Traits::type&`, the class only holds the name of the type.
            is_class = any(word in self._classes for word in words) and "::" not in words
            if not (is_class and words[0] == "const" and "*" not in words):
                yield not is_class


def _aliases(tokens: Tokens) -> Iterator[tuple[str, set[str]]]:
    """Yields each name that a `typedef` or a `using` declares, with the words of its type."""
    for at, token in enumerate(tokens):
        if token.text in ("typedef", "using"):
            rest = (tokens[n].text for n in range(at + 1, len(tokens)))
            words = [*takewhile(lambda word: word not in (";", "{"), rest)]
            if words and token.text == "typedef":
                yield words[-1], set(words)
            elif words[1:2] == ["="]:
                yield words[0], set(words)


def _has_reference_argument(tokens: Tokens) -> bool:
    """Whether a template may be given a reference type, as in `Box<int&>`."""
    for at, (token, following) in enumerate(pairwise(tokens)):
        if token.text in _REFERENCES and following.text in (">", ">>", ">>>", ","):
            earlier = (tokens[n].text for n in reversed(range(at)))
            if next((word for word in earlier if word in ("<", "(", ";")), "") == "<":
                return True
    return False
