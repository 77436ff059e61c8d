"""Finds the instances of a kernel that its file uses, and the types of their parameters."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from egraph_simp.cuda_files.headers import OPTIONS
from egraph_simp.cuda_files.versions import Versions
from egraph_simp.errors import Error
from egraph_simp.frontend.parsing import clang
from egraph_simp.frontend.parsing.clang import PROBE
from egraph_simp.frontend.parsing.tree import CxxType
from egraph_simp.lowering.launch import nvrtc
from egraph_simp.lowering.launch.interface import LaunchLimits

_MAX_PACK, _WARP = 16, 32
_BOXES = """
template <int N, class F> struct EsNth { struct EsBox {}; };
template <class T, class... U> struct EsNth<0, void (*)(T, U...)> { struct EsBox { T value; }; };
template <int N, class T, class... U>
struct EsNth<N, void (*)(T, U...)> : EsNth<N - 1, void (*)(U...)> {};
"""


@dataclass(frozen=True)
class TypedInstance:
    name: str  # It names the kernel at file scope.
    parameters: tuple[tuple[str, CxxType], ...]
    limits: LaunchLimits


def instance_names(versions: Versions) -> list[str]:
    """Those with the most template arguments that no earlier one has come first."""
    pending = {name: set(enumerate(name.split(","))) for name in versions.kernel.instances}
    names, seen = [], set[tuple[int, str]]()
    while pending:
        names.append(max(pending, key=lambda name: len(pending[name] - seen)))
        seen |= pending.pop(names[-1])
    return names


def instances_of(versions: Versions, names: Sequence[str]) -> list[TypedInstance]:
    labels = [own.name or f"argument {n}" for n, own in enumerate(versions.parameters, 1)]
    types = [[parameter.type for parameter in versions.parameters]]
    if versions.kernel.entity.kind == "FunctionTemplate":
        types = list(_instance_types(versions, names))
    found = []
    for name, own in zip(names, types, strict=True):
        more = [f"argument {n + 1}" for n in range(len(labels), len(own))]
        parameters = tuple(zip([*labels, *more], own, strict=False))
        found.append(TypedInstance(name, parameters, _limits(versions, name)))
    return found


def _instance_types(versions: Versions, names: Sequence[str]) -> Iterator[list[CxxType]]:
    """Only an instance has types, so clang is given a variable for each of its parameters."""
    added = len(versions.multipliers.parameters) if versions.multipliers else 0
    places = range(len(versions.parameters) + added + _MAX_PACK)
    probes = [
        f"extern EsNth<{n}, decltype(&{name})>::EsBox {PROBE}_{number}_{n};"
        f' static_assert(sizeof({PROBE}_{number}_{n}), "It is instantiated.");'
        for number, name in enumerate(names)
        for n in places
    ]
    sources = versions.kernel.configuration.sources
    flags = replace(sources.flags, define=(), undefine=())  # The excerpt has them as directives.
    unit = clang.parse("\n".join([versions.before, _BOXES, *probes]), sources.unit.name, flags)
    boxes = {root.name: root.type.fields for root in unit.roots}
    for number in range(len(names)):
        types = [box[0].type for n in places if (box := boxes.get(f"{PROBE}_{number}_{n}"))]
        yield types[: len(types) - added]


def _limits(versions: Versions, name: str) -> LaunchLimits:
    if not re.search("__launch_bounds__|__cluster_dims__", versions.before):
        return LaunchLimits()
    try:
        text = versions.includes + versions.before
        return LaunchLimits.read(nvrtc.compile_cubin(text, options=OPTIONS, kernels=[name]), name)
    except Error:
        return LaunchLimits(_WARP)  # Nobody bounds a block by less.
