"""Launches kernels through CuPy."""

from __future__ import annotations

import re
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import nvrtc
from egraph_simp.lowering.launch.faults import Fault, attempting

OPTIONS = ("--fmad=false", "--device-int128")
"""NVRTC's flags for source whose results are compared bit for bit."""

_DEFAULT_SHARED_BYTES = 48 << 10  # static and dynamic together; a kernel must opt in to more
# CuPy's messages start with the error's name, in the driver's spelling or in the runtime's.
_KERNELS_ERRORS = re.compile(
    r"cuda_?error_?(illegal_?(address|instruction)|misaligned_?address|assert|hardware_?stack"
    r"|invalid_?(address_?space|pc)|launch_?(fail|timeout))",
    re.IGNORECASE,
)


def missing() -> str | None:
    """Why no kernel can be launched on a GPU, or None if one can."""
    try:
        import cupy

        runtime = cupy.cuda.runtime
    except Exception as cause:  # A broken CuPy must not keep anyone from the host backend.
        if isinstance(cause, ModuleNotFoundError) and cause.name == "cupy":
            return "CuPy is missing; install it with: pip install 'egraph-simp[gpu]'"
        return f"CuPy does not load: {str(cause).strip()}"
    try:
        if not runtime.getDeviceCount():
            return "CuPy finds no GPU"
        nvrtc.check_arch(_arch())
        driver, needed = runtime.driverGetVersion() // 1000, nvrtc.major_version()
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

        with attempting("write the cubin for CuPy"):
            path = Path(tempfile.mkdtemp(prefix="egraph-simp-"), "kernel.cubin")
            weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)
            path.write_bytes(cubin.image)
        self.cubin, self._module = cubin, cupy.RawModule(path=str(path))

    def kernel(self, name: str, shared_bytes: int = 0) -> Any:
        """CuPy's kernel, ready for a launch with this much dynamic shared memory."""
        symbol = self.cubin.symbols.get(name, name)
        kernel = self._module.get_function(symbol)
        if self.cubin.shared_bytes(symbol) + shared_bytes > _DEFAULT_SHARED_BYTES:
            try:
                kernel.max_dynamic_shared_size_bytes = shared_bytes
            except RuntimeError as cause:
                raise Error(
                    f"this GPU cannot give {name} {shared_bytes} bytes of dynamic shared memory"
                    f" beside its {self.cubin.shared_bytes(symbol)} static ones: {cause}"
                ) from cause
        return kernel


def load(source: str, *kernels: str, options: Sequence[str] = OPTIONS) -> Module:
    """Compiles for the current device. CuPy's own compiler would flush subnormals to zero.

    A kernel that is not `extern "C"` can be launched only if it is among `kernels`.
    """
    return Module(nvrtc.compile_cubin(source, _arch(), options, kernels=kernels))


def on_device(args: Sequence[Any]) -> tuple[Any, ...]:
    """With a buffer for each array, and one buffer for an array that is given twice."""
    import cupy
    import numpy as np

    # Bytes travel whatever the dtype. `flatten` copies, since on a machine with unified memory
    # CuPy may use the very array that it is given.
    arrays = {id(a): a for a in args if isinstance(a, np.ndarray)}
    buffers = {
        key: cupy.asarray(np.asarray(a).flatten().view(np.uint8)) for key, a in arrays.items()
    }
    return tuple(buffers.get(id(a), a) for a in args)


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

    has_started = False
    try:
        given, kernel = on_device(args), module.kernel(name, shared_bytes)
        # An error that earlier work has left behind must not be taken for this kernel's.
        cupy.cuda.Device().synchronize()
        has_started = True
        kernel(tuple(grid), tuple(block), given, shared_mem=shared_bytes)
        cupy.cuda.Device().synchronize()
        return [
            cupy.asnumpy(buffer).view(array.dtype).reshape(array.shape)
            for array, buffer in zip(args, given, strict=True)
            if isinstance(array, np.ndarray)
        ]
    except (RuntimeError, MemoryError) as cause:
        if not _KERNELS_ERRORS.match(str(cause)):
            raise Error(f"cannot launch {name} on the GPU: {str(cause) or 'no memory'}") from cause
        if has_started:
            raise Fault(f"{name} failed on the GPU: {cause}") from cause
        raise Error(
            f"an earlier failure has left the GPU unusable in this process: {cause}"
        ) from cause
