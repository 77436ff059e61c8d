"""Launches any CUDA source on NumPy arrays, with the same checks for the GPU and for the host."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.ir import threads
from egraph_simp.lowering.launch import backends, emulation, gpu
from egraph_simp.lowering.launch.limits import Limits, limits_in, limits_of
from egraph_simp.lowering.launch.signature import (
    Members,
    Signature,
    members_of,
    table_in_ptx,
    with_table,
)

Array: TypeAlias = np.ndarray[Any, Any]

_KERNEL_NAME = re.compile(r"(\w+::)*[A-Za-z_]\w*(<[\w\s,:<>*-]*>)?")


@dataclass(frozen=True)
class Launch:
    """An argument is an array, a number, or for a struct a mapping from members to numbers.

    An array that is given twice is one buffer.
    """

    grid: Sequence[int]
    block: Sequence[int]
    args: Sequence[Any]
    end_blocks_only: bool = False  # lets the host run just the first two and the last two
    shared_bytes: int = 0


@dataclass(frozen=True)
class Interface:
    """What a compiled kernel asks of its launches."""

    signature: Signature
    limits: Limits

    def fitted(self, launch: Launch, labels: Sequence[str] = ()) -> Launch:
        """With three extents in each shape, and each scalar in the type of its parameter."""
        grid, block = threads.launch_shape(launch.grid, launch.block)
        self.limits.check(grid, block, launch.shared_bytes)
        args = self.signature.arguments(launch.args, labels)
        return replace(launch, grid=grid, block=block, args=args)


def load_on_gpu(
    source: str, name: str, members: Members, options: Sequence[str] = gpu.OPTIONS
) -> tuple[gpu.Module, Interface]:
    module = gpu.load(with_table(source, name, members), name, options=options)
    signature = Signature(table_in_ptx(module.cubin.ptx), members)
    return module, Interface(signature, limits_in(module.cubin, name))


@contextmanager
def compiled(
    source: str, name: str, backend: str | None = None, labels: Sequence[str] = ()
) -> Iterator[Callable[[Launch], list[Array]]]:
    """A function from a launch to its arrays afterwards. The caller's own stay as they are.

    It compiles at its first call, which tells it the members of the structs. `labels` names the
    arguments in errors.
    """
    if not _KERNEL_NAME.fullmatch(name):
        raise Error(f"{name!r} is not the name of a kernel")
    programs = ExitStack()

    @cache
    def for_gpu(members: Members) -> tuple[gpu.Module, Interface]:
        return load_on_gpu(source, name, members)

    @cache
    def for_host(members: Members) -> tuple[emulation.Program, Interface]:
        limits = limits_of(source, name)
        program = programs.enter_context(emulation.program(source, name, members))
        return program, Interface(Signature(program.table(), members), limits)

    def on_gpu(launch: Launch) -> list[Array]:
        module, interface = for_gpu(members_of(launch.args))
        fit = interface.fitted(launch, labels)
        return gpu.launch(module, name, fit.grid, fit.block, fit.args, fit.shared_bytes)

    def on_host(launch: Launch) -> list[Array]:
        program, interface = for_host(members_of(launch.args))
        fit = interface.fitted(launch, labels)
        return program.launch(fit.grid, fit.block, fit.args, fit.shared_bytes, fit.end_blocks_only)

    with programs:
        yield on_gpu if backends.choose(backend) == "cuda" else on_host
