"""Finds the headers of CUDA's libraries that a kernel may need to compile by itself."""

from __future__ import annotations

import re

from egraph_simp.lowering.launch import nvrtc

_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include[ \t]*[<\"]([^>\"\n]+)[>\"]", re.MULTILINE)
_COLLECTIVE = re.compile(r"\b(Block|Warp)((?:[A-Z][a-z]+)+)\b")
OPTIONS = ("--device-as-default-execution-space",)
"""NVRTC would refuse a struct for having a member function that only the host calls."""


def compiles(text: str) -> bool:
    try:
        return nvrtc.available() and bool(nvrtc.compile_cubin(text, options=OPTIONS))
    except nvrtc.CompileError:
        return False


def library_includes(file: str) -> str:
    """Returns an `#include` for each header of CUDA's that the file names and that NVRTC accepts.

    Some of them add a second to every compile, so they are for a kernel that fails without.
    """
    names = _INCLUDE.findall(file)
    if "cub/cub.cuh" in names:
        # That header holds host code too, so its collectives are included one by one.
        for level, operation in _COLLECTIVE.findall(file):
            words = [level, *re.findall("[A-Z][a-z]+", operation)]
            names.append(f"cub/{level}/{'_'.join(words)}.cuh".lower())
    lines = [f"#include <{name}>\n" for name in dict.fromkeys(names) if nvrtc.has_header(name)]
    return "".join(filter(compiles, lines))


def without_includes(file: str) -> str:
    return _INCLUDE.sub("", file)
