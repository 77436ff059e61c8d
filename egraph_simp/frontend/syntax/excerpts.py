"""One kernel with just the declarations that it needs, as source that compiles by itself.

NVRTC refuses host code and has no standard headers, and the host's compiler refuses `<<<`.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from egraph_simp.frontend.syntax.macros import directive
from egraph_simp.frontend.syntax.outline import Declaration
from egraph_simp.frontend.syntax.tokens import tokenize
from egraph_simp.frontend.syntax.tree import File
from egraph_simp.terms import c_types

_DEVICE_HEADER = re.compile(r"\s*[<\"](?:cuda_(?:fp|bf)\w+\.h|mma\.h|cooperative_groups)")
_CONSTANTS = {
    "INT_MAX": "2147483647",
    "INT_MIN": "(-2147483647 - 1)",
    "UINT_MAX": "4294967295u",
    "FLT_MAX": "0x1.fffffep127f",
    "FLT_MIN": "0x1p-126f",
    "FLT_EPSILON": "0x1p-23f",
    "DBL_MAX": "0x1.fffffffffffffp1023",
    "INFINITY": "__int_as_float(0x7f800000)",
    "M_PI": "3.14159265358979323846",
}


@dataclass(frozen=True)
class Excerpt:
    before: str
    after: str

    def around(self, kernel: str) -> str:
        return self.before + kernel + self.after


class Excerpts:
    def __init__(self, file: File, declarations: Sequence[Declaration]) -> None:
        self._source = file.source
        self._declaring: dict[str, list[Declaration]] = defaultdict(list)
        self._everywhere: list[Declaration] = []
        for declaration in declarations:
            if declaration.is_for_device:
                for name in declaration.names:
                    self._declaring[name].append(declaration)
                self._everywhere += [] if declaration.names else [declaration]
        # Between the declarations stand directives, and the brackets of namespaces.
        self._frame: list[tuple[int, str]] = []
        ends = [0, *(declaration.end for declaration in declarations)]
        starts = [*(declaration.start for declaration in declarations), len(file.source)]
        for start, end in zip(ends, starts, strict=True):
            if text := _without_includes(file.source[start:end]):
                self._frame.append((start, text))
        self._in_macros = {name for _, text in self._frame for name in _names(text)}

    def of(self, start: int, end: int) -> Excerpt:
        """What must stand around the kernel that has these offsets."""
        source, pieces = self._source, list(self._frame)
        reached = self._in_macros | _names(source[start:end])
        pending = [*self._everywhere, *(d for name in reached for d in self._declaring[name])]
        kept = set()
        while pending:
            if (declaration := pending.pop()) not in kept and declaration.start != start:
                kept.add(declaration)
                text = source[declaration.start : declaration.end]
                pieces.append((declaration.start, text))
                new = _names(text) - reached
                reached |= new
                pending += [found for name in new for found in self._declaring[name]]
        pieces.sort()
        before = "\n".join([*self._prelude(reached), *(text for at, text in pieces if at < start)])
        return Excerpt(f"{before}\n", "".join(f"\n{text}" for at, text in pieces if at >= end))

    def _prelude(self, names: set[str]) -> Iterable[str]:
        """What the standard headers would have given."""
        for name, kind in c_types.TYPEDEFS.items():
            if name in names and not self._declaring[name]:
                yield f"typedef {kind.name} {name};"
                yield f"namespace std {{ using ::{name}; }}"
        if "assert" in names:
            yield "#ifndef __CUDACC_RTC__\n#include <assert.h>\n#endif"
        for name, value in _CONSTANTS.items():
            if name in names and not self._declaring[name]:
                yield f"#ifndef {name}\n#define {name} {value}\n#endif"


def _names(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _without_includes(text: str) -> str:
    kept = []
    for token in tokenize(text):
        word, rest = directive(token) if token.kind == "directive" else ("", "")
        if word != "include" or _DEVICE_HEADER.match(rest):
            kept.append(token.text)
    return "\n".join(kept)
