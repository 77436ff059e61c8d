"""Launches any CUDA source on NumPy arrays: through CuPy, or on the host, a thread at a time."""

from __future__ import annotations

import mmap
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.kernel import threads
from egraph_simp.lowering import backends, gpu, host

Array: TypeAlias = np.ndarray[Any, Any]

_SECONDS = 600
_CANARY = b"\xa5"  # fills the page in front of an array
_WAITS = re.compile(r"__sync|_sync\b|#\s*include\s*\"")
_DYNAMIC_SHARED = re.compile(
    r"\bextern\s+(?:__align__\([^)]*\)\s*)?__shared__\s+(?:__align__\([^)]*\)\s*)?"
    r"([^;\[]*?)\b(\w+)\s*\[\s*\]\s*;"
)


class Fault(Error):
    """The kernel did something undefined, or did not finish."""


@dataclass(frozen=True)
class Launch:
    """An array that is given twice is one buffer. A GPU needs scalars as NumPy's, of exact size."""

    grid: Sequence[int]
    block: Sequence[int]
    args: Sequence[Any]
    end_blocks_only: bool = False  # lets the host run just the first two and the last two
    shared_bytes: int = 0


@contextmanager
def compiled(
    source: str, name: str, backend: str | None = None
) -> Iterator[Callable[[Launch], list[Array]]]:
    """A function from a launch to its arrays afterwards. The caller's own stay as they are."""
    if not (entry := re.fullmatch(r"((?:\w+::)*)([A-Za-z_]\w*)(<[\w\s,:<>*-]*>)?", name)):
        raise Error(f"{name!r} is not the name of a kernel")
    if backends.choose(backend) == "cuda":
        yield partial(_on_gpu, gpu.load(source, name), name)
        return
    package = resources.files("egraph_simp.lowering.kernels")
    headers = [package.joinpath(file).read_text("utf-8") for file in ("device.h", "launcher.h")]
    source = _DYNAMIC_SHARED.sub(r"static \1* const \2 = (\1*)es_host::dynamic_shared;", source)
    # Under another name, a kernel called `read` or `main` does not clash with the C library.
    # One that is called `x` must not rename `threadIdx.x`.
    rename = "(...) es_kernel(__VA_ARGS__)" if entry[2] in tuple("xyzw") else " es_kernel"
    lines = [*headers, f"#define {entry[2]}{rename}", '#line 1 "kernel.cu"', source]
    lines += ["#undef main", "int main(int es_count, char** es_words) {"]
    lines += [
        f"return es_host::launch({entry[1]}es_kernel{entry[3] or ''}, es_count, es_words); }}"
    ]
    # An array ends exactly at a forbidden page, so it may start anywhere.
    with host.program("\n".join(lines), ["-fno-sanitize=alignment"]) as program:
        yield partial(_on_host, program, bool(_WAITS.search(source)))


def _shapes(launch: Launch) -> list[int]:
    for what, shape in (("grid", launch.grid), ("block", launch.block)):
        if not 1 <= len(shape) <= 3 or not all(isinstance(n, int) and 0 < n < 2**31 for n in shape):
            raise Error(f"a {what} is one to three positive integers, not {shape}")
    threads.check_block(launch.block)
    return [*(*launch.grid, 1, 1)[:3], *(*launch.block, 1, 1)[:3]]


def _on_gpu(module: Any, name: str, launch: Launch) -> list[Array]:
    shapes = _shapes(launch)
    for arg in launch.args:
        if not isinstance(arg, np.ndarray | np.generic):
            raise Error(f"on a GPU the argument {arg!r} must be a NumPy scalar of the exact type")
    try:
        return gpu.launch(module, name, shapes[:3], shapes[3:], launch.args, launch.shared_bytes)
    except Error as cause:
        raise Fault(str(cause)) from cause


def _on_host(program: Path, waits: bool, launch: Launch) -> list[Array]:
    words = [str(int(n)) for n in (waits, launch.end_blocks_only, *_shapes(launch))]
    arrays = [arg for arg in launch.args if isinstance(arg, np.ndarray)]
    files: dict[int, tuple[Path, int]] = {}
    for array in arrays:
        if id(array) not in files:
            path, padding = program.with_name(f"array{len(files)}"), _padding(array)
            with path.open("wb") as file:
                file.write(_CANARY * padding)
                array.tofile(file)
            files[id(array)] = path, padding
    for arg in launch.args:
        is_array = isinstance(arg, np.ndarray)
        words.append("array:{1}:{0}".format(*files[id(arg)]) if is_array else _scalar(arg))
    _execute([str(program), *words])
    return [_read(*files[id(array)], array) for array in arrays]


def _padding(array: Array) -> int:
    return mmap.PAGESIZE - array.nbytes % mmap.PAGESIZE


def _scalar(value: Any) -> str:
    if isinstance(value, np.generic):
        return f"int:0:{value.tobytes().hex()}"
    if isinstance(value, int):
        return f"int:{value:d}"
    if isinstance(value, float):
        return f"float:{value.hex()}"
    raise Error(f"an argument is a NumPy array or a number, not {type(value).__name__}")


def _execute(command: list[str]) -> None:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Fault(f"the kernel did not finish within {_SECONDS} s") from None
    if done.returncode == 2:
        raise Error(f"the launch does not fit the kernel: {done.stderr.strip()}")
    if done.returncode:
        lines = sorted(done.stderr.strip().splitlines()[:2], key=lambda s: s.startswith("in block"))
        raise Fault(", ".join(lines) or f"the kernel died with status {done.returncode}")


def _read(path: Path, padding: int, like: Array) -> Array:
    with path.open("rb") as file:
        if file.read(padding) != _CANARY * padding:
            raise Fault("a write in front of an array")
    return np.fromfile(path, like.dtype, offset=padding).reshape(like.shape)
