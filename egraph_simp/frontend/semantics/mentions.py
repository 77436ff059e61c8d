"""Finds the variables that some text names, by its tokens and not by clang's tree."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.frontend.parsing.tokens import Token, tokenize
from egraph_simp.frontend.parsing.tree import Syntax
from egraph_simp.frontend.program import Variable
from egraph_simp.frontend.semantics.state import State

_READS = frozenset(("+", "-", "*", "/", "%", "<", ">", "<=", ">=", "==", "!=", "|", "^"))


def named(state: State, tokens: Sequence[Token]) -> list[Variable]:
    """Returns the variables that the tokens may name, in a pragma or through a macro too."""
    words: list[str] = []
    for index, token in enumerate(tokens):
        if token.kind == "directive":
            words += [inner.text for inner in tokenize(token.text.replace("#", " "))]
        elif token.kind == "name" and not (index and tokens[index - 1].text in (".", "->")):
            words.append(token.text)
    found = [*words, *(token.text for token in tokens if token.text.startswith('"'))]
    words += sorted(state.configuration.sources.macros.reached_in_pragmas(found).difference(words))
    return [variable for word in words if (variable := state.may_mean(word))]


def captures(state: State, closure: Syntax) -> list[str] | None:
    """Returns the words of a lambda's capture list, unless it declares a name of its own."""
    file, opener = state.file, state.file.after(closure.start)
    last = file.closing(opener) if opener.text == "[" else None
    words = [token.text for token in file.between(opener.end, (last or opener).start)]
    is_plain = "=" not in words[1:] and all(word.isidentifier() or word in "&,=" for word in words)
    return words if last and is_plain else None


def escape_unresolved(state: State, tokens: Sequence[Token]) -> None:
    """Gives up on the variables in text that clang skipped, or that another build changes."""
    file, macros = state.file, state.configuration.sources.macros
    for token in tokens:
        if token.kind != "name" or file.before(token.start).text in (".", "->", "::"):
            continue
        if token.text in macros.definitions:
            following = file.after(token.end)
            last = file.closing(following) if following.text == "(" else None
            for variable in named(state, file.between(token.start, (last or token).end)):
                state.escape(variable)
        elif token.end not in state.resolved and (found := state.may_mean(token.text)):
            before, after = file.before(token.start), file.after(token.end)
            if not _is_only_read(before.text, after.text, found):
                state.escape(found)


def _is_only_read(before: str, after: str, variable: Variable) -> bool:
    """Judges a name in text that clang did not parse by its neighbours."""
    if before in ("&", "++", "--") or variable.fields:
        return False
    if variable.element is not None and after in ("[", "->"):
        return True
    is_changed = after in ("++", "--") or (after.endswith("=") and after not in _READS)
    return not is_changed and (before in _READS or after in _READS or (before, after) == ("[", "]"))
