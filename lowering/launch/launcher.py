"""The one launcher: it runs CUDA source on NumPy arrays, on a GPU or on the host.

Each backend compiles the source and executes a launch. The arguments are checked here, so both
backends refuse the same launches and pass the same bytes.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Protocol

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import gpu, host, host_compiler
from egraph_simp.lowering.launch.interface import Array, Interface, Launch
from egraph_simp.lowering.launch.signature import Kernels, Members, members_of

_KERNEL_NAME = re.compile(r"(\w+::)*[A-Za-z_]\w*(<[\w\s,:<>*-]*>)?")


class LoadedModule(Protocol):
    """The kernels of one source, compiled for one backend."""

    def interface(self, name: str) -> Interface: ...

    def execute(self, name: str, launch: Launch) -> list[Array]:
        """Runs a launch that the kernel's interface has checked."""


def choose_backend(backend: str | None = None) -> str:
    """Returns "cuda" or "host". Without a request, it takes the GPU if there is one."""
    if backend is not None and str(backend) not in ("cuda", "host"):
        raise Error(f"unknown backend {backend!r}; known: cuda, host")
    if backend != "host":
        if (reason := gpu.missing()) is None:
            return "cuda"
        if backend == "cuda":
            raise Error(f"the cuda backend is not available: {reason}")
    host_compiler.executable()
    return "host"


@contextmanager
def load(
    source: str, kernels: Kernels, backend: str, *, must_suit_nvrtc: bool = False
) -> Iterator[LoadedModule]:
    """Compiles several kernels at once, for a backend that `choose_backend` has returned.

    The host takes some source that NVRTC does not. With `must_suit_nvrtc` it refuses that too,
    if NVRTC is installed.
    """
    for name in kernels:
        if not _KERNEL_NAME.fullmatch(name):
            raise Error(f"{name!r} is not the name of a kernel")
    if backend == "cuda":
        yield gpu.GpuModule(source, kernels)
    else:
        with host.load(source, kernels, must_suit_nvrtc) as module:
            yield module


def run(module: LoadedModule, name: str, launch: Launch, labels: Sequence[str] = ()) -> list[Array]:
    """Returns the launch's arrays as the kernel leaves them. The caller's own do not change."""
    return module.execute(name, module.interface(name).checked(launch, labels))


@contextmanager
def compiled(
    source: str, name: str, backend: str | None = None, labels: Sequence[str] = ()
) -> Iterator[Callable[[Launch], list[Array]]]:
    """Yields a function that runs launches of one kernel. `labels` names the arguments in errors.

    The source is compiled at the first launch, whose arguments name the members of its structs.
    """
    chosen = choose_backend(backend)
    with ExitStack() as modules:

        @cache
        def module(members: Members) -> LoadedModule:
            return modules.enter_context(load(source, {name: members}, chosen))

        yield lambda launch: run(module(members_of(launch.args)), name, launch, labels)
