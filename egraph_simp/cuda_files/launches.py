"""Reads launches as users describe them in JSON, and fills their buffers with random data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from egraph_simp.cuda_files.rewriting.host import HostMultipliers
from egraph_simp.cuda_files.versions import Versions
from egraph_simp.errors import Error
from egraph_simp.frontend.parsing.tree import CxxType, Entity
from egraph_simp.frontend.program import atom as atom_of
from egraph_simp.ir import threads
from egraph_simp.ir.arguments import checked_scalar
from egraph_simp.lowering.launch.interface import Array, Launch
from egraph_simp.terms import c_types
from egraph_simp.terms.c_types import BOOL, Integer

_KEYS = ("kernel", "grid", "block", "args", "shared_bytes", "end_blocks_only")
_FLOATS = {"half": "f2", "__half": "f2", "float": "f4", "double": "f8"}
_MAX_BYTES = 1 << 33
_MAX_PATH = 500
_USUAL_RANGE = (0, 99)

Numbered: TypeAlias = Sequence[tuple[int, Mapping[str, Any]]]


def by_kernel(
    rewritten: Sequence[Versions], names: Sequence[str], launches: Iterable[Mapping[str, Any]]
) -> list[tuple[Versions, str, Numbered]]:
    """Returns the launches of each rewritten kernel or instance of one, with their numbers."""
    if isinstance(launches, str | Mapping) or not isinstance(launches, Iterable):
        raise Error("the launches must be a list")
    groups: dict[tuple[Versions, str], list[tuple[int, Mapping[str, Any]]]] = {}
    for number, launch in enumerate(launches, 1):
        if not isinstance(launch, Mapping):
            raise Error(f"launch {number} must be an object with 'grid', 'block' and 'args'")
        name = str(launch.get("kernel", ""))
        stem = name.partition("<")[0].rpartition("::")[2].strip()
        if len(found := [own for own in names if stem in ("", own)]) != 1:
            known = ", ".join(names) or "none"
            raise Error(f"launch {number} must name one 'kernel'; the file has: {known}")
        for versions in (versions for versions in rewritten if versions.kernel.name == found[0]):
            entry = versions.kernel.instance
            name = entry.partition("<")[0] + name[name.index("<") :] if "<" in name else entry
            groups.setdefault((versions, name), []).append((number, launch))
    return [(versions, name, given) for (versions, name), given in groups.items()]


def launches_of(versions: Versions, given: Numbered) -> Iterator[Launch]:
    """Yields the launches one at a time, since their buffers may be large."""
    for number, launch in given:
        try:
            yield _launch_of(launch, versions)
        except Error as error:
            raise Error(f"launch {number}: {error}") from None


def _launch_of(given: Mapping[str, Any], versions: Versions) -> Launch:
    """The same description always gives the same data."""
    if unknown := [key for key in given if key not in _KEYS]:
        raise Error(f"unknown key {unknown[0]!r}; known: {', '.join(_KEYS)}")
    for key in ("grid", "block", "args"):
        if not isinstance(given.get(key), list | tuple):
            raise Error(f"{key!r} must be a list")
    grid, block = threads.launch_shape(given["grid"], given["block"])
    if not isinstance(shared := given.get("shared_bytes", 0), int) or shared < 0:
        raise Error("'shared_bytes' must be a number of bytes")
    if not isinstance(ends_only := given.get("end_blocks_only") or False, int):
        raise Error("'end_blocks_only' must be true or false")
    parameters = versions.parameters
    if len(parameters) != len(given["args"]):
        raise Error(f"the kernel takes {len(parameters)} arguments, not {len(given['args'])}")
    random, args = np.random.default_rng(0), []
    sizes = zip((*threads.GRID_DIM, *threads.BLOCK_DIM), (*grid, *block), strict=True)
    named: dict[str, int] = {size.value: extent for size, extent in sizes}
    for parameter, value in zip(parameters, given["args"], strict=True):
        try:
            args.append(_argument(parameter, value, random, named))
        except Error as error:
            raise Error(f"{parameter.name}: {error}") from None
    args += multipliers(versions.multipliers, named)
    return Launch(grid, block, args, bool(ends_only), shared)


def multipliers(host: HostMultipliers | None, arguments: Mapping[str, int]) -> list[Any]:
    if not isinstance(arguments, Mapping):
        raise Error("the arguments must map the names of integer parameters to their values")
    if host is None:
        return []
    for atom, name in host.inputs.items():
        if name in arguments:
            typed = atom_of(name, 0, host.types[atom])
            checked_scalar(typed if host.is_guarded else atom, arguments[name], name)
    return [integer_dtype(kind).type(value) for kind, value in host.values(arguments)]


def integer_dtype(kind: Integer) -> np.dtype[Any]:
    return np.dtype("?" if kind is BOOL else f"{'ui'[kind.is_signed]}{kind.bits // 8}")


def _argument(
    parameter: Entity, value: Any, random: np.random.Generator, named: dict[str, int]
) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        named |= {parameter.name: int(value)} if isinstance(value, np.integer) else {}
        return value
    if isinstance(value, Mapping) and "struct" in value:
        return _struct(parameter, value["struct"], named)
    if isinstance(value, Mapping):
        return _buffer(value, random)
    if not isinstance(value, int | float):
        raise Error(f'give a number or a buffer such as {{"float": 100}}, not {value!r}')
    if parameter.type.kind == "Pointer":
        raise Error(f'a pointer takes a buffer such as {{"float": 100}}, not {value!r}')
    return _number(parameter.name, parameter.type.integer, value, named)


def _number(name: str, kind: Integer | None, value: Any, named: dict[str, int]) -> Any:
    """Facts and multipliers need the integers now. The launcher gives the rest their types."""
    if kind is None:
        return value
    number = int(value) if isinstance(value, float) and value.is_integer() else value
    if not isinstance(number, Integral) or not kind.holds((int(number), int(number))):
        raise Error(f"{value!r} is no {kind.name}")
    named[name] = int(number)
    return integer_dtype(kind).type(number)


def _struct(parameter: Entity, members: Any, named: dict[str, int]) -> dict[str, Any]:
    if not isinstance(members, Mapping) or not members:
        raise Error('a struct is given as {"struct": {"member": 1, ...}}')
    return {
        path: _number(
            f"{parameter.name}.{path}", _member(parameter.type, path).integer, value, named
        )
        for name, member in members.items()
        for path, value in _leaves(str(name), member)
    }


def _member(found: CxxType, path: str) -> CxxType:
    for name in re.findall(r"\w+", path):
        fields = {field.name: field.type for field in found.fields}
        found = (found.element if name.isdigit() else fields.get(name)) or CxxType()
    return found


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yields each number within a member, with its path as C spells it."""
    if len(path) > _MAX_PATH:
        raise Error(f"the members of {path[:20]}... are nested too deeply")
    if isinstance(value, list | tuple):
        for n, element in enumerate(value):
            yield from _leaves(f"{path}[{n}]", element)
    elif isinstance(value, Mapping):
        for name, member in value.items():
            yield from _leaves(path if name == "struct" else f"{path}.{name}", member)
    else:
        yield path, value


def _buffer(given: Mapping[str, Any], random: np.random.Generator) -> Array:
    names = [key for key in given if key != "range"]
    if len(names) != 1:
        raise Error(f'a buffer has one type, as in {{"float": 100}}, not {dict(given)}')
    kind = c_types.named("signed char" if names[0] == "char" else str(names[0]))
    if kind is None and names[0] not in _FLOATS:
        raise Error(f"unknown element type {names[0]!r}; known: half, float, double, C's integers")
    dtype, size = integer_dtype(kind) if kind else np.dtype(_FLOATS[names[0]]), given[names[0]]
    try:
        if isinstance(size, list):
            elements = np.array(size, dtype)
            if kind and elements.tolist() != size:
                raise ValueError(f"not every element is of type {kind.name}")
            return elements
        if not isinstance(size, int) or not 0 < size * dtype.itemsize <= _MAX_BYTES:
            raise ValueError(f"its size must be from 1 to {_MAX_BYTES // dtype.itemsize:,}")
        low, high = given.get(
            "range", (0, 1) if kind is BOOL else _USUAL_RANGE if kind else (-1, 1)
        )
        if kind:
            return random.integers(low, high, size, dtype, endpoint=True)
        values = random.random(size, np.float32)
        values *= high - low
        values += low
        return values.astype(dtype, copy=False)
    except (ValueError, TypeError, OverflowError, MemoryError) as cause:
        raise Error(f"cannot make the buffer {dict(given)}: {cause}") from None
