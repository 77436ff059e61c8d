"""Checks the arguments of one launch against what the kernel promises about them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.ir import threads
from egraph_simp.ir.effects import may_jump
from egraph_simp.ir.statements import Assume, Buffer, Kernel, Parameter, Scalar, check_kernel
from egraph_simp.ir.variables import definitions
from egraph_simp.terms.evaluate import Evaluator, _checked_value
from egraph_simp.terms.expr import Expr, const, variable, variables_of
from egraph_simp.terms.types import INT

_AS_BITS = {"bfloat16": "uint16", "bfloat16x2": "uint32"}  # NumPy has no such types.


def dtype_of(scalar: Scalar) -> np.dtype[Any]:
    return np.dtype(_AS_BITS.get(scalar.name, scalar.name))


def as_patterns(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Returns a flat view in which each float is its bit pattern."""
    flat = array.reshape(-1)
    return flat.view(f"u{array.itemsize}") if array.dtype.kind == "f" else flat


@dataclass(frozen=True)
class Arguments:
    scalars: dict[str, int]  # A float is held as its bit pattern.
    arrays: dict[str, np.ndarray[Any, Any]]  # These are the caller's own arrays, not copies.
    grid: tuple[int, ...]
    block: tuple[int, ...]


def bind(kernel: Kernel, given: Mapping[str, Any], grid: Any) -> Arguments:
    check_kernel(kernel)
    if not isinstance(given, Mapping):
        raise Error("the arguments must map each parameter's name to its value")
    names = kernel.parameter_names
    for name in (*names, *given):
        if name not in given:
            raise Error(f"no argument is given for {name}")
        if name not in names:
            raise Error(f"{kernel.name} has no parameter {name}; it takes {', '.join(names)}")
    scalars: dict[str, int] = {}
    arrays: dict[str, np.ndarray[Any, Any]] = {}
    for name, parameter in zip(names, kernel.parameters, strict=True):
        if isinstance(parameter, Parameter):
            scalars[name] = checked_scalar(parameter.var, given[name], name)
        else:
            arrays[name] = _array(parameter, given[name], arrays)
    _check_assumptions(kernel, scalars)
    if (grid is None) == (kernel.grid is None):
        raise Error(f"{kernel.name} {'fixes its own' if kernel.grid else 'needs a'} grid")
    extents = kernel.grid or [const(n) for n in (grid if isinstance(grid, Sequence) else [grid])]
    shape = _shape(extents, "grid", scalars), _shape(kernel.block, "block", scalars)
    return Arguments(scalars, arrays, *threads.launch_shape(*shape))


def checked_scalar(var: Expr, given: Any, name: str) -> int:
    """Returns the value for `var`, which the user knows as `name`.

    A float becomes its bit pattern.
    """
    value = _checked_value(variable(name, var.type), given)
    if var.low is not None and var.high is not None and not var.low <= value <= var.high:
        raise Error(f"{name} is given {value}, outside its range {var.low}..{var.high}")
    return value


def _array(buffer: Buffer, given: Any, earlier: Mapping[str, Any]) -> np.ndarray[Any, Any]:
    dtype = dtype_of(buffer.type)
    if not isinstance(given, np.ndarray) or given.dtype != dtype:
        found = f"an array of {given.dtype}" if hasattr(given, "dtype") else type(given).__name__
        raise Error(f"{buffer.name} takes a NumPy array of {dtype}, not {found}")
    for name, other in earlier.items():
        if other is not given and np.shares_memory(other, given):
            raise Error(f"{name} and {buffer.name} overlap; to alias them, pass the same array")
    return given


def _check_assumptions(kernel: Kernel, scalars: Mapping[str, int]) -> None:
    expand = definitions(kernel.body)
    for statement in kernel.body:
        if may_jump((statement,)):
            return
        if isinstance(statement, Assume):
            fact = expand(statement.fact)
            known = all(var.value in scalars for var in variables_of([fact]))
            if known and not Evaluator([fact])(scalars)[0]:
                raise Error(f"the arguments break the assumption {statement.fact}")


def _shape(extents: Sequence[Expr], what: str, scalars: Any) -> list[int]:
    if any(extent.type is not INT for extent in extents):
        raise Error(f"a {what} is one to three positive integers, not {list(extents)}")
    if None in (shape := Evaluator(extents)(scalars)):
        raise Error(f"an extent of the {what} divides by zero")
    return shape
