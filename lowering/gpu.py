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

_DEFAULT_SHARED_BYTES = 48 << 10  # a kernel must opt in to more


def missing() -> str | None:
    """Why no kernel can be launched on a GPU, or None if one can."""
    try:
        import cupy
    except ImportError as cause:
        if cause.name == "cupy":
            return "CuPy is missing; install it with: pip install 'egraph-simp[gpu]'"
        return f"CuPy does not load: {str(cause).strip()}"
    try:
        if not cupy.cuda.runtime.getDeviceCount():
            return "CuPy finds no GPU"
        nvrtc.check_arch(_arch())
        driver, needed = cupy.cuda.runtime.driverGetVersion() // 1000, nvrtc.major_version()
    except RuntimeError as cause:  # CuPy imports without a driver, and fails here
        return f"CuPy finds no GPU ({cause})"
    except Error as cause:
        return str(cause)
    if driver < needed:
        return f"the driver is for CUDA {driver}, and cannot load what NVRTC {needed} compiles"
    return None


def _arch() -> str:
    import cupy

    return f"sm_{cupy.cuda.Device().compute_capability}"


class Module:
    """A cubin in a file, which CuPy reads only when a kernel is first asked for."""

    def __init__(self, cubin: nvrtc.Cubin) -> None:
        import cupy

        path = Path(tempfile.mkdtemp(prefix="egraph-simp-"), "kernel.cubin")
        weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)
        path.write_bytes(cubin.image)
        self._module, self._symbols = cupy.RawModule(path=str(path)), cubin.symbols

    def get_function(self, name: str) -> Any:
        return self._module.get_function(self._symbols.get(name, name))


def load(source: str, *kernels: str) -> Module:
    """Compiles for the current device. CuPy's own compiler would flush subnormals to zero.

    A kernel that is not `extern "C"` can be launched only if it is among `kernels`.
    """
    return Module(nvrtc.compile_cubin(source, _arch(), OPTIONS, kernels=kernels))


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
        # An array that is given twice is one buffer. By default a transposed one keeps its strides.
        buffers = {key: cupy.asarray(a, order="C") for key, a in arrays.items()}
        on_device = [buffers.get(id(a), a) for a in args]
        kernel = module.get_function(name)
        if shared_bytes > _DEFAULT_SHARED_BYTES:
            kernel.max_dynamic_shared_size_bytes = shared_bytes
        kernel(tuple(grid), tuple(block), tuple(on_device), shared_mem=shared_bytes)
        cupy.cuda.Device().synchronize()
        return [cupy.asnumpy(a) for a in on_device if isinstance(a, cupy.ndarray)]
    except (RuntimeError, MemoryError) as cause:
        raise Error(f"{name} failed on the GPU: {cause}") from cause
