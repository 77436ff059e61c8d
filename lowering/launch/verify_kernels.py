"""Runs and compares built kernels on arguments that are given by name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.ir.arguments import Arguments, as_patterns, bind, dtype_of
from egraph_simp.ir.interpreter import interpret
from egraph_simp.ir.statements import Buffer, Kernel, check_kernel
from egraph_simp.lowering.launch.compare import Comparison, compare
from egraph_simp.lowering.launch.interface import Array, Launch
from egraph_simp.lowering.launch.launcher import compiled
from egraph_simp.lowering.text.entry import entry_name
from egraph_simp.lowering.text.kernel import to_cuda

Grid: TypeAlias = int | Sequence[int] | None


def run(
    kernel: Kernel, args: Mapping[str, Any], *, grid: Grid = None, backend: str | None = None
) -> dict[str, Array]:
    """Returns each buffer after one launch. The arrays in `args` stay as they are.

    `backend` is "cuda", "host" or "interpreter". By default it is the GPU if there is one.
    """
    arguments = bind(kernel, args, grid)
    if str(backend) == "interpreter":
        return interpret(kernel, arguments)
    with compiled(to_cuda(kernel), entry_name(kernel), backend) as launch:
        return dict(zip(arguments.arrays, launch(_launch(kernel, arguments)), strict=True))


def verify(
    before: Kernel,
    after: Kernel,
    args: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    *,
    grid: Grid = None,
    backend: str | None = None,
    tolerance: float = 0,
) -> Comparison:
    """Launches both kernels on each set of arguments, and compares every buffer bit for bit.

    With a `tolerance`, floats may differ by that fraction of their buffer's largest value.
    """
    if _signature(before) != _signature(after):
        raise Error(f"{before.name} and {after.name} differ in their parameters or launch shape")
    if not isinstance(tolerance, Real) or not 0 <= tolerance < 1:
        raise Error(f"the tolerance must be a number from 0 to below 1, not {tolerance!r}")
    sets = list(args) if isinstance(args, Iterable) and not isinstance(args, Mapping) else [args]
    buffers = {n: p for n, p in enumerate(before.parameters) if isinstance(p, Buffer)}
    return compare(
        to_cuda(before),
        to_cuda(after),
        entry_name(before),
        [_launch(before, bind(before, given, grid)) for given in sets],
        backend,
        tolerance=tolerance,
        labels=before.parameter_names,
        bfloat16=[n for n, buffer in buffers.items() if buffer.type.name.startswith("bfloat16")],
        after_name=entry_name(after),
    )


def _signature(kernel: Kernel) -> object:
    check_kernel(kernel)
    kinds = [(type(p), p.type) for p in kernel.parameters]
    return kernel.parameter_names, kinds, str(kernel.grid), str(kernel.block)


def _launch(kernel: Kernel, arguments: Arguments) -> Launch:
    args: list[Any] = []
    for parameter in kernel.parameters:
        if isinstance(parameter, Buffer):
            args.append(arguments.arrays[parameter.name])
        else:
            cell = np.empty(1, dtype_of(parameter.type))
            as_patterns(cell)[0] = arguments.scalars[parameter.var.value]
            args.append(cell[0])
    return Launch(arguments.grid, arguments.block, args)
