"""Answers questions about host code, from its tokens under every branch of every `#if`."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.token_lists import (
    Tokens,
    callee,
    items,
    opener_around,
    streams,
    text_at,
)
from egraph_simp.frontend.parsing.tokens import closer
from egraph_simp.terms import c_types

_WRITE = re.compile(r"\+\+|--|([-+*/%&|^]|<<|>>)?=")
_HARMLESS = ("static_cast", "reinterpret_cast", "const_cast", "sizeof", "min", "max", "abs")
_TYPE_WORDS = ("float", "double", "char", "void", "const", "std")
# A member function of such a name is taken to change nothing.
_GETTERS = ("size", "sizes", "stride", "strides", "numel", "dim", "length", "at", "front", "back")
_IMPURE = frozenset(("new", "delete", ";", "__COUNTER__", "__LINE__", "##"))
_BRANCHING = ("if", "for", "while", "switch", "?", "&&", "||")
_MAX_DEPTH = 6


@dataclass(frozen=True)
class HostFunction:
    """A definition of a function, or of a macro with parameters."""

    parameters: list[Tokens]
    body: Tokens


class HostCode:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def is_repeatable(self, tokens: Tokens, depth: int = 0) -> bool:
        """Whether evaluating the tokens once more gives the same, and changes nothing."""
        macros = self._sources.macros.definitions
        for at, token in enumerate(tokens):
            if token.text in _IMPURE or token.kind == "directive" or _WRITE.fullmatch(token.text):
                return False
            bodies = [found.body for found in macros.get(token.text, ())]
            if bodies and (
                depth > _MAX_DEPTH or not all(self.is_repeatable(b, depth + 1) for b in bodies)
            ):
                return False
            if token.text == "(" and self._is_call(tokens, at):
                return False
        return True

    def _is_call(self, tokens: Tokens, opener: int) -> bool:
        """Casts, macros, the library's `min` and `max`, and the getters of sizes do not count."""
        at = callee(tokens, opener)
        name = text_at(tokens, at)
        if name == ")":
            inside = tokens[(opener_around(tokens, at) or 0) + 1 : at]
            return not all(token.kind != "name" or self._is_type(token.text) for token in inside)
        if text_at(tokens, at - 1) in (".", "->"):
            return name not in _GETTERS
        is_harmless = name in _HARMLESS and name not in self._names
        macros = self._sources.macros.definitions.get(name)
        # After `#define NEXT next`, the brackets of `NEXT()` belong to the function.
        is_harmless |= (
            all(
                own.parameters is not None or all(self._is_type(token.text) for token in own.body)
                for own in macros
            )
            if macros
            else self._is_type(name)
        )
        return name in ("]", "}") or (name.isidentifier() and not is_harmless)

    def _is_type(self, name: str) -> bool:
        return name in _TYPE_WORDS or name in self._aliases or c_types.named(name) is not None

    def may_change(self, writer: Tokens, reader: Tokens) -> bool:
        """Whether some code visibly changes a variable that other code reads."""
        names = {
            token.text
            for tokens, is_apart in self._code(reader)
            for token in tokens
            if token.kind == "name" and (token.text in self._globals or not is_apart)
        }
        shared = names & self._globals
        code = self._code(writer, follows_calls=bool(shared))
        return any(self._writes(tokens, shared if is_apart else names) for tokens, is_apart in code)

    def _code(self, tokens: Tokens, follows_calls: bool = True) -> Iterator[tuple[Tokens, bool]]:
        """Yields the tokens and the bodies that they lead to, and whether each is in a function."""
        pending, seen = [(tokens, False)], set[tuple[str, bool]]()
        while pending:
            yield (found := pending.pop())
            for name, is_apart in {(token.text, found[1]) for token in found[0]} - seen:
                seen.add((name, is_apart))
                macros = self._sources.macros.definitions.get(name, ())
                pending += [(own.body, is_apart) for own in macros]
                places = self._names.get(name, ()) if follows_calls else ()
                pending += [(own.body, True) for place in places for own in definitions_at(*place)]

    def evaluates_once(self, helper: str) -> bool:
        """Unlike a function, a macro may skip its last arguments, or run them several times."""
        macros = self._sources.macros
        found = (d for name in macros.reached([helper]) for d in macros.definitions.get(name, ()))
        for parameters, body in (own for own in found if "__VA_ARGS__" in (own.parameters or ())):
            assert parameters is not None
            pack = (
                "__VA_ARGS__" if any(t.text == "__VA_ARGS__" for t in body) else parameters[-2:][0]
            )
            uses = [at for at, token in enumerate(body) if token.text == pack]
            if len(uses) != 1 or any(token.text in _BRANCHING for token in body[: uses[0]]):
                return False
        return True

    def _writes(self, tokens: Tokens, names: Collection[str]) -> bool:
        """Whether the tokens hand one of the variables to what may write to it."""
        for at in (n for n, token in enumerate(tokens) if token.text in names):
            before, opener = text_at(tokens, at - 1), opener_around(tokens, at)
            is_operand = at > 1 and (tokens[at - 2].kind != "sign" or tokens[at - 2].text in ")]")
            if (before == "&" and not is_operand) or before in ("++", "--"):
                return True
            end = at + 1
            while text_at(tokens, end) in (".", "->"):
                end += 2
            called = self._definitions(text_at(tokens, callee(tokens, opener))) if opener else ()
            own = ({token.text for token in item} for f in called for item in f.parameters)
            if _WRITE.fullmatch(text_at(tokens, end)) or any(
                "&" in w and "const" not in w for w in own
            ):
                return True
        return False

    def fixed_parameters(self, name: str, depth: int = 0) -> int | None:
        """If all that a helper does with its last arguments is to end a launch with them, returns
        how many others it takes."""
        if name == "cudaLaunchKernelEx":
            return 2
        found = list(self._definitions(name)) if depth <= _MAX_DEPTH else []
        counts = {len(function.parameters) - 1 for function in found}
        is_forwarding = all(self._forwards(function, depth) for function in found)
        return counts.pop() if len(counts) == 1 and is_forwarding else None

    def _forwards(self, function: HostFunction, depth: int) -> bool:
        last = [token.text for token in function.parameters[-1]] if function.parameters else []
        if "..." not in last:
            return False
        name, body = "__VA_ARGS__" if last == ["..."] else last[-1], function.body
        uses = [at for at, token in enumerate(body) if token.text == name]
        uses = [
            at
            for at in uses
            if text_at(body, at - 2) != "..." and text_at(body, at - 2) != "decltype"
        ]
        return bool(uses) and all(self._ends_launch(body, at, depth) for at in uses)

    def _ends_launch(self, body: Tokens, at: int, depth: int) -> bool:
        end = at + 1
        if text_at(body, at - 1) == "(" and text_at(body, callee(body, at - 1)) in (
            "forward",
            "move",
        ):
            end += 1
        end += text_at(body, end) == "..."
        opener = opener_around(body, end)
        if opener is None or closer(body, opener) != end:
            return False
        given = items(body[opener + 1 : end])
        words = {token.text for token in given[-1] if token.kind != "name"}
        if body[opener].text == "{":  # These are the addresses for `cudaLaunchKernel`.
            return "&" in words and words <= set("&*()<>") | {"..."}
        if not words <= {"::", "<", ">", "(", ")", "..."}:
            return False
        if "".join(token.text for token in body[max(opener - 3, 0) : opener]).endswith(">>>"):
            return True
        fixed = self.fixed_parameters(text_at(body, callee(body, opener)), depth + 1)
        return fixed is not None and fixed < len(given)

    def _definitions(self, name: str) -> Iterator[HostFunction]:
        for tokens, at in self._names.get(name, ()):
            yield from definitions_at(tokens, at)
        for tokens, head in self._macros.get(name, ()):
            yield HostFunction(items(head[2:-1]), tokens)

    @cached_property
    def _names(self) -> dict[str, list[tuple[Tokens, int]]]:
        """These are the places where a function of each name is defined."""
        found: dict[str, list[tuple[Tokens, int]]] = defaultdict(list)
        for file in self._sources.files.values():
            for at, (name, after) in enumerate(itertools.pairwise(file.tokens)):
                is_named = (
                    after.text == "("
                    and name.kind == "name"
                    and name.text not in ("if", "for", "while", "switch", "constexpr")
                )
                if is_named and name.text not in self._sources.macros.definitions:
                    found[name.text] += [(file.tokens, at) for _ in definitions_at(file.tokens, at)]
        return {name: places for name, places in found.items() if places}

    @cached_property
    def _macros(self) -> dict[str, list[tuple[Tokens, Tokens]]]:
        found: dict[str, list[tuple[Tokens, Tokens]]] = defaultdict(list)
        for file in self._sources.files.values():
            for body, head in streams(file):
                if len(head) > 1:
                    found[head[0].text].append((body, head))
        return found

    @cached_property
    def _globals(self) -> set[str]:
        outline = self._sources.unit.outline
        return {name for d in outline if d.kind == "VarDecl" for name in d.names}

    @cached_property
    def _aliases(self) -> set[str]:
        """These are the names of typedefs and of the parameters of templates."""
        outline = self._sources.unit.outline
        found = {name for d in outline if d.kind.startswith("Type") for name in d.names}
        for file in self._sources.files.values():
            pairs = itertools.pairwise(file.tokens)
            found |= {b.text for a, b in pairs if a.text in ("using", "typename")}
        return found - self._names.keys()


def definitions_at(tokens: Tokens, name: int) -> Iterator[HostFunction]:
    """Yields the function that is defined with its name at this index, if one is."""
    end = closer(tokens, name + 1) if text_at(tokens, name + 1) == "(" else None
    if end is None:
        return
    at, is_trailing = end + 1, False
    while text_at(tokens, at) in ("const", "noexcept", "override", "->") or is_trailing:
        is_trailing |= tokens[at].text == "->"
        at += 1
        is_trailing &= text_at(tokens, at) not in ("{", ";", "}", "")
    if text_at(tokens, at) == "{" and (last := closer(tokens, at)):
        yield HostFunction(items(tokens[name + 2 : end], True), tokens[at + 1 : last])
