"""The "cuda" backend, which compiles with NVRTC and launches through CuPy.

CuPy keeps each cubin loaded until `cupy.clear_memo()`. After an illegal access, the process cannot
use the GPU again.
"""

from __future__ import annotations

import re
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.files import failing_as
from egraph_simp.lowering.launch import nvrtc, signature
from egraph_simp.lowering.launch.faults import Fault
from egraph_simp.lowering.launch.interface import Array, Interface, Launch, LaunchLimits

_DEFAULT_SHARED_BYTES = 48 << 10  # A kernel must opt in to more, static and dynamic together.
# CuPy's messages start with the error's name, in the driver's spelling or in the runtime's.
_KERNELS_ERRORS = re.compile(
    r"cuda_?error_?(illegal_?(address|instruction)|misaligned_?address|assert|hardware_?stack"
    r"|invalid_?(address_?space|pc)|launch_?(fail|timeout))",
    re.IGNORECASE,
)


def missing() -> str | None:
    """Returns why no kernel can be launched on a GPU, or None if one can."""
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
    except RuntimeError as cause:  # CuPy imports without a driver, and fails here.
        return f"CuPy finds no GPU ({cause})"
    except Error as cause:
        return str(cause)
    if driver < needed:
        return f"the driver is for CUDA {driver}, and cannot load what NVRTC {needed} compiles"
    return None


def _arch() -> str:
    import cupy

    return f"sm_{cupy.cuda.Device().compute_capability}"


class GpuModule:
    """A cubin for the current device. CuPy's own compiler would flush subnormals to zero."""

    def __init__(
        self, source: str, kernels: signature.Kernels, options: Sequence[str] = nvrtc.EXACT_OPTIONS
    ) -> None:
        import cupy

        text = signature.with_tables(source, kernels)
        self._kernels = kernels
        self._cubin = nvrtc.compile_cubin(text, _arch(), options, kernels=list(kernels))
        # CuPy reads the file only when a kernel is first asked for, so it must last.
        with failing_as("write the cubin for CuPy"):
            path = Path(tempfile.mkdtemp(prefix="egraph-simp-"), "kernel.cubin")
            weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)
            path.write_bytes(self._cubin.image)
        self._module = cupy.RawModule(path=str(path))

    def interface(self, name: str) -> Interface:
        table = signature.table_in_ptx(self._cubin.ptx, list(self._kernels).index(name))
        parameters = signature.Signature(table, self._kernels[name])
        return Interface(parameters, LaunchLimits.read(self._cubin, name))

    def kernel(self, name: str, shared_bytes: int = 0) -> Any:
        """Returns CuPy's kernel, ready for a launch with this much dynamic shared memory."""
        symbol = self._cubin.symbols[name]
        kernel, static = self._module.get_function(symbol), self._cubin.shared_bytes(symbol)
        if static + shared_bytes > _DEFAULT_SHARED_BYTES:
            try:
                kernel.max_dynamic_shared_size_bytes = shared_bytes
            except RuntimeError as cause:
                raise Error(
                    f"this GPU cannot give {name} {shared_bytes} bytes of dynamic shared memory"
                    f" beside its {static} static ones: {cause}"
                ) from cause
        return kernel

    def execute(self, name: str, launch: Launch) -> list[Array]:
        import cupy

        has_started = False
        try:
            args, kernel = on_device(launch), self.kernel(name, launch.shared_bytes)
            # An error that earlier work has left behind must not be taken for this kernel's.
            cupy.cuda.Device().synchronize()
            has_started = True
            kernel(tuple(launch.grid), tuple(launch.block), args, shared_mem=launch.shared_bytes)
            cupy.cuda.Device().synchronize()
            return [
                cupy.asnumpy(buffer).view(array.dtype).reshape(array.shape)
                for array, buffer in zip(launch.args, args, strict=True)
                if isinstance(array, np.ndarray)
            ]
        except (RuntimeError, MemoryError) as cause:
            if not _KERNELS_ERRORS.match(str(cause)):
                reason = str(cause) or "no memory"
                raise Error(f"cannot launch {name} on the GPU: {reason}") from cause
            if has_started:
                raise Fault(f"{name} failed on the GPU: {cause}") from cause
            raise Error(
                f"an earlier failure has left the GPU unusable in this process: {cause}"
            ) from cause


def on_device(launch: Launch) -> tuple[Any, ...]:
    """Returns the arguments with each distinct array replaced by a buffer on the GPU."""
    import cupy

    # Arrays travel as bytes, since CuPy lacks some dtypes. `flatten` makes a copy, because on a
    # machine with unified memory CuPy may use the very array that it is given.
    arrays = {id(array): np.asarray(array) for array in launch.arrays}
    buffers = {key: cupy.asarray(array.flatten().view(np.uint8)) for key, array in arrays.items()}
    return tuple(buffers.get(id(arg), arg) for arg in launch.args)
