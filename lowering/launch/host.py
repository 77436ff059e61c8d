"""The "host" backend, which runs a kernel on this machine a thread at a time, under UBSan."""

from __future__ import annotations

import mmap
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.files import failing_as
from egraph_simp.lowering.launch import host_compiler, nvrtc, signature
from egraph_simp.lowering.launch.faults import Fault, ThreadFault
from egraph_simp.lowering.launch.interface import Array, Interface, Launch, LaunchLimits
from egraph_simp.lowering.launch.signature import Kernels, Signature

_SECONDS = 600
_CANARY = b"\xa5"  # This byte fills the rest of an array's pages.
# The runtime prints such a line exactly when the kernel is at fault.
_PLACE = re.compile(r"in block \((.*)\), thread \((.*)\)|in some block")
_HAS_BARRIER = re.compile(r"__sync|_sync\b|cooperative_groups|#\s*include\s*\"")
_DYNAMIC_SHARED = re.compile(
    r"\bextern\s+(?:__align__\([^)]*\)\s*)?__shared__\s+(?:__align__\([^)]*\)\s*)?"
    r"([^;\[]*?)\b(\w+)\s*\[\s*\]\s*;"
)
_TOO_LARGE = re.compile(r"uses too much .*|Formal parameter space overflowed .*")


@contextmanager
def load(source: str, kernels: Kernels, must_suit_nvrtc: bool) -> Iterator[HostModule]:
    limits = _declared_limits(source, list(kernels), must_suit_nvrtc)
    runtime = runtime_object(host_compiler.executable(), "host_runtime.h")
    with host_compiler.program(program_text(source, kernels), objects=[runtime]) as path:
        yield HostModule(path, kernels, limits, has_barrier(source))


def has_barrier(source: str) -> bool:
    return bool(_HAS_BARRIER.search(source))


def _declared_limits(
    source: str, names: Sequence[str], must_compile: bool
) -> dict[str, LaunchLimits]:
    """Asks NVRTC for the kernels' own limits, of which the host's compiler knows nothing."""
    if nvrtc.available():
        try:
            cubin = nvrtc.compile_cubin(source, options=nvrtc.EXACT_OPTIONS, kernels=names)
            return {name: LaunchLimits.read(cubin, name) for name in names}
        except nvrtc.CompileError as error:
            if must_compile:
                raise
            if found := _TOO_LARGE.search(str(error)):
                raise Error(f"no GPU can run {', '.join(names)}: {found[0]}") from None
    # The host's compiler has the standard headers, so it may accept what NVRTC does not.
    return dict.fromkeys(names, LaunchLimits())


@cache
def runtime_object(compiler: str, header: str, *flags: str) -> bytes:
    """Compiles a runtime once for each compiler, apart from any kernel's names and macros."""
    with (
        host_compiler.program(f'#include "{header}"', ["-c", *flags]) as path,
        failing_as(f"read what {compiler} wrote"),
    ):
        return path.read_bytes()


def program_text(source: str, kernels: Kernels, shared: str = "es_host::dynamic_shared") -> str:
    """Wraps the source in a program whose first argument selects a kernel.

    `shared` is the address of dynamic shared memory.
    """
    source = _DYNAMIC_SHARED.sub(rf"static \1* const \2 = (\1*){shared};", source)
    macros, renamed, cases = [], {}, []
    for number, (name, members) in enumerate(kernels.items()):
        path, bracket, arguments = name.partition("<")
        scope, colons, stem = path.rpartition("::")
        # Under another name, a kernel called `read` or `main` does not clash with the C library.
        # A kernel called `x` is renamed only before a parenthesis, which spares `threadIdx.x`.
        own = f"es_kernel_{stem}"
        is_axis = stem in ("x", "y", "z", "w")
        macros.append(f"#define {stem}" + (f"(...) {own}(__VA_ARGS__)" if is_axis else f" {own}"))
        kernel = f"{scope}{colons}{own}{bracket}{arguments}"
        renamed[kernel] = members
        cases.append(
            f"case {number}: return es_main({kernel}, {signature.TABLE}{number}, es_words);"
        )
    text = signature.with_tables("\n".join([*macros, '#line 1 "kernel.cu"', source]), renamed)
    main = "int main(int, char** es_words) { switch (es_kernel_number(es_words)) {"
    return "\n".join(['#include "host_kernel.h"', text, "#undef main", main, *cases, "} }"])


class HostModule:
    """A program that runs one launch each time that it is started."""

    def __init__(
        self, path: Path, kernels: Kernels, limits: Mapping[str, LaunchLimits], has_barrier: bool
    ) -> None:
        self._path, self._kernels, self._limits = path, kernels, limits
        self._has_barrier = has_barrier
        self._interfaces: dict[str, Interface] = {}

    def interface(self, name: str) -> Interface:
        if name not in self._interfaces:
            parameters = Signature(self._start(name, []), self._kernels[name])
            self._interfaces[name] = Interface(parameters, self._limits[name])
        return self._interfaces[name]

    def execute(self, name: str, launch: Launch) -> list[Array]:
        """Runs the launch with each array between forbidden pages.

        An array cannot touch such a page at both ends, so a first run guards the ends. The
        second guards the starts, which are then aligned as on a GPU, and gives the result.
        """
        with failing_as(f"pass the arrays to the kernel through {self._path.parent}"):
            if launch.guards_arrays and any(map(_padding, launch.arrays)):
                try:
                    self._run(name, launch, at_end=True)
                except ThreadFault as fault:
                    if "misaligned address" not in fault.cause:  # We misaligned them ourselves.
                        raise
            files = self._run(name, launch, at_end=False)
            return [files[id(array)].read() for array in launch.arrays]

    def _run(self, name: str, launch: Launch, at_end: bool) -> dict[int, _ArrayFile]:
        arrays = {id(array): array for array in launch.arrays}
        files = {
            key: _ArrayFile(self._path.with_name(f"array{n}"), array, at_end)
            for n, (key, array) in enumerate(arrays.items())
        }
        switches = (self._has_barrier, launch.end_blocks_only, launch.guards_arrays)
        numbers = (*switches, launch.shared_bytes, *launch.grid, *launch.block)
        args = [files[id(a)].word if id(a) in files else a.tobytes().hex() for a in launch.args]
        self._start(name, [*(str(int(number)) for number in numbers), *args])
        for file in files.values():
            file.check()
        return files

    def _start(self, name: str, words: Sequence[str]) -> bytes:
        """Runs the program with a command line as host_runtime.h describes it."""
        number = list(self._kernels).index(name)
        try:
            done = host_compiler.run(self._path, [str(number), *words], seconds=_SECONDS)
        except subprocess.TimeoutExpired:
            raise Fault(f"the kernel did not finish within {_SECONDS} s") from None
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        if place := next(filter(None, map(_PLACE.fullmatch, lines)), None):
            cause = next((line for line in lines if not _PLACE.match(line)), "undefined behaviour")
            if not place[1]:
                raise Fault(f"{cause}, {place[0]}")
            block, thread = (tuple(map(int, axes.split(","))) for axes in place.groups())
            raise ThreadFault(cause, block, thread)
        if done.returncode:
            cause = " ".join(lines[:2]) or f"its program ended with status {done.returncode}"
            raise Error(f"the host backend failed: {cause}")
        return done.stdout


def _padding(array: Array) -> int:
    """Returns how many bytes fill the array up to whole pages, of which there is at least one."""
    return -array.nbytes % mmap.PAGESIZE if array.nbytes else mmap.PAGESIZE


class _ArrayFile:
    """A file of whole pages, with an array at its start or at its end."""

    def __init__(self, path: Path, array: Array, is_at_end: bool) -> None:
        self._path, self._array, self._is_at_end = path, array, is_at_end
        self._canary = _CANARY * _padding(array)
        self._offset = len(self._canary) * is_at_end
        self.word = f"{self._offset}:{path}"
        with path.open("wb") as file:
            file.write(self._canary[: self._offset])
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            file.write(self._canary[self._offset :])

    def check(self) -> None:
        with self._path.open("rb") as file:
            file.seek(0 if self._is_at_end else self._array.nbytes)
            if file.read(len(self._canary)) != self._canary:
                raise Fault(f"a write {'in front of' if self._is_at_end else 'behind'} an array")

    def read(self) -> Array:
        cells = np.fromfile(self._path, self._array.dtype, self._array.size, offset=self._offset)
        return cells.reshape(self._array.shape)
