"""Writes out the macros in the bodies of kernels, so that each expression has text of its own.

clang does the expanding: each use is turned into a string, which a `#pragma message` reports.
Constants stay as they are, so that `tile[TILE]` still reads that way afterwards.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from egraph_simp.frontend.parsing import clang
from egraph_simp.frontend.parsing.clang import PROBE, BuildFlags
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.file import spliced
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.token_lists import spelling
from egraph_simp.frontend.parsing.tokens import tokenize
from egraph_simp.frontend.parsing.tree import Extent, Syntax

_QUOTING = (
    f"#define {PROBE}_quoted(...) #__VA_ARGS__\n#define {PROBE}(...) {PROBE}_quoted(__VA_ARGS__)\n"
)
_MAX_CHARACTERS = 20_000
_BUILT_IN = re.compile(r"__VA_\w+|defined")


def outermost_uses(sources: Sources, body: Syntax) -> list[Extent]:
    found: list[Extent] = []
    for use in sources.main_uses:
        is_inside = body.start < use.start < body.end
        if is_inside and (not found or found[-1].end <= use.start):
            found.append(use)
    return found


def expansions(
    sources: Sources, bodies: Iterable[tuple[Syntax, Configuration]], flags: BuildFlags
) -> dict[Extent, str]:
    """Returns the text for each use of a macro that means the same in every build."""
    kept = {
        use: names
        for body, configuration in bodies
        for use in outermost_uses(sources, body)
        if (names := _kept(sources, configuration, use)) is not None
    }
    if not kept:
        return {}
    file, uses = sources.main, list(kept)
    questions = [
        (use.start, use.end, _question(sources, use, n, kept[use])) for n, use in enumerate(uses)
    ]
    text = _QUOTING + spliced(file.text, questions).removeprefix("\ufeff")
    found = {}
    for message in clang.messages(text, sources.unit.name, flags):
        if answer := re.fullmatch(rf"{PROBE} (\d+) (.*)", message, re.DOTALL):
            use, new = uses[int(answer[1])], answer[2]
            # The compiler will scan our output again, so a macro that names itself must stay.
            left = {token.text for token in tokenize(new)} & sources.macros.definitions.keys()
            if len(new) <= _MAX_CHARACTERS and left <= set(kept[use]):
                new = _apart(file.text[use.start - 1], new, file.text[use.end])
                found[use] = new + "\n" * file.text.count("\n", use.start, use.end)
    return found


def _kept(sources: Sources, configuration: Configuration, use: Extent) -> list[str] | None:
    """Returns the names that must not be expanded within a use, or None if the use must stay."""
    macros, tokens = sources.macros, sources.main.between(use.start, use.end)
    words = macros.reached(token.text for token in tokens)

    def is_expanded(word: str) -> bool:
        is_own = word in macros.definitions and not macros.is_constant(word)
        return is_own and not configuration.is_configurable_macro(word)

    if not tokens or not is_expanded(tokens[0].text) or "_Pragma" in words:
        return None
    if any(token.kind == "directive" for token in tokens):
        return None
    if words & {"#", "##"}:  # These would see a constant's name in place of its value.
        return None if configuration.has_configurable_macro(words) else []
    names = [word for word in words if word.isidentifier() and not _BUILT_IN.fullmatch(word)]
    return sorted(name for name in names if not is_expanded(name))


def _question(sources: Sources, use: Extent, number: int, kept: Sequence[str]) -> str:
    text = spelling(sources.main.between(use.start, use.end))
    lines = [
        *(f'#pragma push_macro("{name}")\n#undef {name}' for name in kept),
        f'#pragma message("{PROBE} {number} " {PROBE}({text}))',
        *(f'#pragma pop_macro("{name}")' for name in kept),
    ]
    return "\n".join(["", *lines, ""])


def _apart(before: str, text: str, after: str) -> str:
    """Pads the text, so that it forms no new token with its neighbours."""

    def fuses(left: str, right: str) -> bool:
        return len(tokenize(left + right)) < len(tokenize(left)) + len(tokenize(right))

    return " " * fuses(before, text) + text + " " * fuses(text or before, after)
