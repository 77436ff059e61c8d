"""Launches kernels through CuPy."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.lowering import nvrtc

OPTIONS = ("--fmad=false", "--device-int128")
"""NVRTC's flags for source whose results are compared bit for bit."""


def missing() -> str | None:
    """Why no kernel can be launched on a GPU, or None if one can."""
    try:
        import cupy
    except ImportError:
        return "CuPy is missing; install it with: pip install 'egraph-simp[gpu]'"
    try:
        if not cupy.cuda.runtime.getDeviceCount():
            return "CuPy finds no GPU"
    except RuntimeError as cause:  # CuPy imports without a driver, and fails here
        return f"CuPy finds no GPU ({cause})"
    return None if nvrtc.available() else f"NVRTC is missing; {nvrtc.INSTALL}"


class Module:
    """A cubin in a file, which CuPy reads only when a kernel is first asked for."""

    def __init__(self, image: bytes) -> None:
        import cupy

        path = Path(tempfile.mkdtemp(prefix="egraph-simp-"), "kernel.cubin")
        weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)
        path.write_bytes(image)
        self.get_function = cupy.RawModule(path=str(path)).get_function


def load(source: str) -> Module:
    """Compiles for the current device. CuPy's own compiler would flush subnormals to zero."""
    import cupy

    arch = f"sm_{cupy.cuda.Device().compute_capability}"
    return Module(nvrtc.compile_cubin(source, arch, OPTIONS).image)


def launch(
    module: Module,
    name: str,
    grid: Sequence[int],
    block: Sequence[int],
    args: Sequence[Any],
    shared_bytes: int = 0,
) -> list[Any]:
    """Copies of the arrays among `args`, after the launch. Scalars are NumPy's, of exact size."""
    import cupy
    import numpy as np

    try:
        arrays = {id(a): a for a in args if isinstance(a, np.ndarray)}
        buffers = {key: cupy.asarray(a) for key, a in arrays.items()}  # one given twice aliases
        on_device = [buffers.get(id(a), a) for a in args]
        kernel = module.get_function(name)
        kernel(tuple(grid), tuple(block), tuple(on_device), shared_mem=shared_bytes)
        cupy.cuda.Device().synchronize()
        return [cupy.asnumpy(a) for a in on_device if isinstance(a, cupy.ndarray)]
    except (RuntimeError, MemoryError) as cause:
        raise Error(f"{name} failed on the GPU: {cause}") from cause
