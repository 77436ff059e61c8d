"""Makes C identifiers for variables, whatever they are called."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable

from egraph_simp.errors import Error

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile wchar_t while xor xor_eq
"""
_IN_USE = """
    threadIdx blockIdx blockDim gridDim warpSize abs fma fmaf fabs fabsf main max min
    assert errno i386 linux math_errhandling offsetof stderr stdin stdout unix
"""
_RESERVED = frozenset((_KEYWORDS + _IN_USE).split())
# Headers define too many macros to list, so whatever looks like one is avoided. `es_` is ours.
_MACRO_LIKE = re.compile(r"[A-Z][A-Z0-9_]{2,}|(?:es_|cuda[A-Z]|[LMP]_)\w*")


def _spell(letter: str) -> str:
    if plain := unicodedata.normalize("NFKD", letter.replace("ß", "ss")).encode("ascii", "ignore"):
        return plain.decode()
    words = unicodedata.name(letter, "").lower().split()
    return words[-1] if words[:1] == ["greek"] and words[-1].isalpha() else f"u{ord(letter):04x}"


def identifier(name: str) -> str:
    """Returns the name itself where C++ allows it, else one that recalls it."""
    text = "".join(letter if letter.isascii() else _spell(letter) for letter in name)
    text = re.sub(r"[\W_]+", "_", text).strip("_")
    if not text[:1].isalpha():
        text = f"v{text}"
    return f"{text}_" if text in _RESERVED or _MACRO_LIKE.fullmatch(text) else text


def invariant_names(given: Iterable[str], known: Collection[str]) -> frozenset[str]:
    """Checks a caller's list of the variables that change rarely."""
    if not isinstance(given, Iterable):
        raise Error(f"invariant must be names of variables, not a {type(given).__name__}")
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise Error(f"invariant names {name!r}, which is not the name of a variable here")
    return frozenset(names)


class Identifiers:
    """The identifiers of one scope. No two names get the same."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._given: dict[str, str] = {}
        self._counts: dict[str, int] = {}

    def of(self, name: str) -> str:
        if name not in self._given:
            text = identifier(name)
            self._given[name] = self.fresh(f"{text.rstrip('_')}_v") if text in self._taken else text
            self._taken.add(self._given[name])
        return self._given[name]

    def unused(self, wanted: str) -> str:
        """Returns an identifier like `wanted` that no name has, and that none will get."""
        text = identifier(wanted)
        if text in self._taken:
            return self.fresh(text)
        self._taken.add(text)
        return text

    def fresh(self, stem: str = "t") -> str:
        count = self._counts.get(stem, 0)
        while (text := f"{stem}{count}") in self._taken:
            count += 1
        self._counts[stem] = count + 1
        self._taken.add(text)
        return text
