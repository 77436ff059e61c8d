"""Compiles CUDA source to a cubin with NVRTC, which needs neither a GPU nor a driver."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from egraph_simp.errors import Error

INSTALL = "install it with: pip install 'egraph-simp[cuda]'"
DEFAULT_ARCH = "sm_90"
EXACT_OPTIONS = ("--fmad=false", "--device-int128")
"""These options suit source whose results are compared bit for bit."""


class CompileError(Error):
    """NVRTC refused the source or an option. The message holds its diagnostics."""


@dataclass(frozen=True)
class Cubin:
    image: bytes
    arch: str
    log: str  # It holds NVRTC's warnings, and what ptxas says of each kernel's resources.
    symbols: Mapping[str, str]  # It gives the linker's name for each kernel that was asked for.
    ptx: str

    def shared_bytes(self, symbol: str) -> int:
        """Returns the static shared memory of one kernel."""
        report = self.log.partition(f"Compiling entry function '{symbol}'")[2]
        found = re.search(r"(\d+) bytes smem", report.partition("Compiling entry function")[0])
        return int(found[1]) if found else 0


def available() -> bool:
    try:
        _library()
    except Error:
        return False
    return True


def compile_cubin(
    source: str,
    arch: str = DEFAULT_ARCH,
    options: Sequence[str] = (),
    *,
    name: str = "kernel.cu",
    kernels: Sequence[str] = (),
) -> Cubin:
    """Compiles with NVRTC's `options`, such as "--fmad=false". Diagnostics call the file `name`.

    `kernels` are C++ names, such as `ns::copy<float>`, whose templates get instantiated.
    """
    nvrtc = _library()
    check_arch(arch)
    if "\0" in source:
        raise CompileError(f"{name} holds a NUL character, where NVRTC would stop reading")
    # A hit in the driver's cache would skip ptxas, and its report with it.
    flags = [f"-arch={arch}", "--ptxas-options=-v", "--no-cache", *options]
    flags += [f"--include-path={folder}" for folder in _header_folders()]
    (program,) = _checked(nvrtc.nvrtcCreateProgram(_bytes(source), _bytes(name), 0, [], []))
    try:
        for kernel in kernels:
            _checked(nvrtc.nvrtcAddNameExpression(program, _bytes(kernel)))
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(flags), [_bytes(f) for f in flags])
        log = _fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, program)
        text = log.decode(errors="replace").replace("\0", "").strip()
        if failed:
            raise CompileError(f"NVRTC cannot compile {name} for {arch}:\n{text or failed.name}")
        image = _fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, program)
        ptx = _fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, program).decode(errors="replace")
        symbols = {
            kernel: _checked(nvrtc.nvrtcGetLoweredName(program, _bytes(kernel)))[0].decode()
            for kernel in kernels
        }
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    if not image:
        raise CompileError(f"NVRTC gives no cubin for {name} with {' '.join(options)}")
    return Cubin(image, arch, text, symbols, ptx)


def major_version() -> int:
    return int(_checked(_library().nvrtcVersion())[0])


def has_header(name: str) -> bool:
    """Returns whether the header is one of CUDA's own, such as `cuda/atomic`."""
    is_inside = not os.path.isabs(name) and ".." not in name
    return is_inside and any(os.path.isfile(f"{folder}/{name}") for folder in _header_folders())


def check_arch(arch: str) -> None:
    (numbers,) = _checked(_library().nvrtcGetSupportedArchs())
    match = isinstance(arch, str) and re.fullmatch(r"sm_([0-9]{2,3})[af]?", arch)
    if not match or int(match[1]) not in numbers:
        known = ", ".join(f"sm_{number}" for number in numbers)
        raise Error(f"unknown architecture {arch!r}: NVRTC compiles for {known}")


def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # The bindings load the shared library at their first call.
    except (ImportError, RuntimeError, OSError) as cause:
        raise Error(f"NVRTC is missing; {INSTALL}") from cause
    return nvrtc


def _header_folders() -> list[str]:
    """Returns the runtime's folder, which has cuda_fp16.h, and CCCL's, which has `cub`."""
    from cuda.pathfinder import find_nvidia_header_directory

    return [folder for name in ("cudart", "cccl") if (folder := find_nvidia_header_directory(name))]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _checked(reply: Sequence[Any]) -> Sequence[Any]:
    if reply[0]:
        raise Error(f"NVRTC failed with {reply[0].name}")
    return reply[1:]


def _fetch(size_of: Any, read: Any, program: object) -> bytes:
    # NVRTC writes into the buffer, and Python shares short `bytes` between their users.
    buffer = bytearray(_checked(size_of(program))[0])
    if buffer:
        _checked(read(program, buffer))
    return bytes(buffer)
