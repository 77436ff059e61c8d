"""Launches as users describe them in JSON, with random data in their buffers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from egraph_simp.cuda import integers
from egraph_simp.cuda.integers import BOOL, Integer
from egraph_simp.cuda.program import Variable
from egraph_simp.cuda.rewriting.candidates import Candidate
from egraph_simp.cuda.semantics.kernels import Read
from egraph_simp.errors import Error
from egraph_simp.kernel.arguments import checked_scalar
from egraph_simp.lowering.kernels.launch import Array, Launch
from egraph_simp.terms.evaluate import evaluate
from egraph_simp.terms.expr import variables_of

_KEYS = ("kernel", "grid", "block", "args", "shared_bytes", "end_blocks_only")
_FLOATS = {"half": "f2", "__half": "f2", "float": "f4", "double": "f8"}
_MAX_BYTES = 1 << 33
_USUAL_RANGE = (0, 99)


def launch_of(given: Mapping[str, Any], read: Read, candidate: Candidate | None) -> Launch:
    """The same description always gives the same data."""
    if unknown := [key for key in given if key not in _KEYS]:
        raise Error(f"unknown key {unknown[0]!r}; known: {', '.join(_KEYS)}")
    for key in ("grid", "block", "args"):
        if not isinstance(given.get(key), list | tuple):
            raise Error(f"{key!r} must be a list")
    if not isinstance(shared := given.get("shared_bytes", 0), int) or shared < 0:
        raise Error("'shared_bytes' must be a number of bytes")
    parameters = [p for p in read.program.parameters if not p.is_static]
    if len(parameters) != len(given["args"]):
        raise Error(f"the kernel takes {len(parameters)} arguments, not {len(given['args'])}")
    random, args = np.random.default_rng(0), []
    named: dict[str, int] = {}
    for name, shape in (("gridDim", given["grid"]), ("blockDim", given["block"])):
        sizes = zip("xyz", (*shape, 1, 1), strict=False)
        named |= {f"{name}.{axis}": size for axis, size in sizes if isinstance(size, int)}
    for parameter, value in zip(parameters, given["args"], strict=True):
        try:
            args.append(_argument(parameter, value, random, named))
        except Error as error:
            raise Error(f"{parameter.name}: {error}") from None
    for fact in read.facts:
        if all(v.value in named for v in variables_of([fact])) and not evaluate(fact, named):
            raise Error(f"it breaks the assumption {fact}")
    args += multipliers(candidate, named)
    ends_only = bool(given.get("end_blocks_only"))
    return Launch(given["grid"], given["block"], args, ends_only, shared)


def multipliers(candidate: Candidate | None, arguments: Mapping[str, int]) -> list[Any]:
    if not isinstance(arguments, Mapping):
        raise Error("the arguments must map the names of integer parameters to their values")
    if not candidate or not candidate.multipliers:
        return []
    for atom, name in candidate.multipliers.inputs.items():
        if name in arguments:
            checked_scalar(atom, arguments[name], name)
    return [_dtype(kind).type(value) for kind, value in candidate.multipliers.values(arguments)]


def _dtype(kind: Integer) -> np.dtype[Any]:
    return np.dtype("?" if kind is BOOL else f"{'ui'[kind.is_signed]}{kind.bits // 8}")


def _argument(
    parameter: Variable, value: Any, random: np.random.Generator, named: dict[str, int]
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
    if parameter.element is not None:
        raise Error(f'a pointer takes a buffer such as {{"float": 100}}, not {value!r}')
    if parameter.spelt_type in _FLOATS:
        return np.dtype(_FLOATS[parameter.spelt_type]).type(value)
    kind = parameter.type or integers.named(parameter.spelt_type)
    return value if kind is None else _integer(parameter.name, kind, value, named)


def _integer(name: str, kind: Integer, value: Any, named: dict[str, int]) -> Any:
    if not isinstance(value, int) or not kind.holds((value, value)):
        raise Error(f"{value!r} is no {kind.name}")
    named[name] = value
    return _dtype(kind).type(value)


def _struct(parameter: Variable, members: Any, named: dict[str, int]) -> np.void:
    """A member whose type is not known from the source is taken for a `float` or an `int`."""
    if not isinstance(members, Mapping) or not members:
        raise Error('a struct is given as {"struct": {"member": 1, ...}}, in the order declared')
    values = []
    for name, value in members.items():
        kind = parameter.fields[name].type if name in parameter.fields else None
        if kind is None and isinstance(value, float):
            values.append(np.float32(value))
        else:
            values.append(_integer(f"{parameter.name}.{name}", kind or integers.INT, value, named))
    layout = np.dtype([(f"m{n}", value.dtype) for n, value in enumerate(values)], align=True)
    record = np.zeros(1, layout)
    record[0] = tuple(values)
    return np.void(record.tobytes())


def _buffer(given: Mapping[str, Any], random: np.random.Generator) -> Array:
    names = [key for key in given if key != "range"]
    if len(names) != 1:
        raise Error(f'a buffer has one type, as in {{"float": 100}}, not {dict(given)}')
    kind = integers.named("signed char" if names[0] == "char" else str(names[0]))
    if kind is None and names[0] not in _FLOATS:
        raise Error(f"unknown element type {names[0]!r}; known: half, float, double, C's integers")
    dtype, size = _dtype(kind) if kind else np.dtype(_FLOATS[names[0]]), given[names[0]]
    try:
        if isinstance(size, list):
            return np.array(size, dtype)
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
    except (ValueError, TypeError, OverflowError) as cause:
        raise Error(f"cannot make the buffer {dict(given)}: {cause}") from None
