"""Runs a kernel on the host, a thread at a time, with each array between forbidden pages."""

from __future__ import annotations

import mmap
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import host, signature
from egraph_simp.lowering.launch.faults import Fault, attempting

Array: TypeAlias = np.ndarray[Any, Any]

_SECONDS = 600
_CANARY = b"\xa5"  # fills the rest of an array's pages
_PLACE = (
    "in block (",
    "in some block",
)  # launcher.h starts a line so whenever the kernel is at fault
_WAITS = re.compile(r"__sync|_sync\b|#\s*include\s*\"")
_DYNAMIC_SHARED = re.compile(
    r"\bextern\s+(?:__align__\([^)]*\)\s*)?__shared__\s+(?:__align__\([^)]*\)\s*)?"
    r"([^;\[]*?)\b(\w+)\s*\[\s*\]\s*;"
)


class _Misaligned(Fault):
    """An access whose address is no multiple of its type's alignment."""


@contextmanager
def program(source: str, name: str, members: signature.Members) -> Iterator[Program]:
    path, bracket, arguments = name.partition("<")
    scope, colons, stem = path.rpartition("::")
    kernel = f"{scope}{colons}es_kernel{bracket}{arguments}"
    package = resources.files("egraph_simp.lowering.launch")
    headers = [package.joinpath(file).read_text("utf-8") for file in ("device.h", "launcher.h")]
    source = _DYNAMIC_SHARED.sub(r"static \1* const \2 = (\1*)es_host::dynamic_shared;", source)
    # Under another name, a kernel called `read` or `main` does not clash with the C library.
    # One that is called `x` must not rename `threadIdx.x`.
    rename = "(...) es_kernel(__VA_ARGS__)" if stem in tuple("xyzw") else " es_kernel"
    renamed = f'#define {stem}{rename}\n#line 1 "kernel.cu"\n{source}'
    lines = [*headers, signature.with_table(renamed, kernel, members), "#undef main"]
    lines += [
        "int main(int es_count, char** es_words) {",
        f"if (es_count == 1) return es_print({signature.TABLE});",
        f"return es_launch({kernel}, es_words); }}",
    ]
    with host.program("\n".join(lines)) as executable:
        yield Program(executable, bool(_WAITS.search(source)))


class Program:
    def __init__(self, executable: Path, waits: bool) -> None:
        self._executable, self._waits = executable, waits

    def table(self) -> bytes:
        """The kernel's parameters, as `signature` reads them."""
        return self._execute([])

    def launch(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        args: Sequence[Any],
        shared_bytes: int,
        end_blocks_only: bool,
    ) -> list[Array]:
        """Copies of the arrays among `args`, after the launch. Scalars are of exact size.

        An array cannot touch a forbidden page at both ends, so a first run guards the ends. The
        second guards the starts, which are then aligned as on a GPU, and gives the result.
        """
        numbers = (self._waits, end_blocks_only, shared_bytes, *grid, *block)
        words = [str(int(number)) for number in numbers]
        with attempting(f"pass the arrays to the kernel through {self._executable.parent}"):
            if any(_slack(arg) for arg in args if isinstance(arg, np.ndarray)):
                with suppress(_Misaligned):
                    self._run(words, args, guards_ends=True)
            return self._run(words, args, guards_ends=False)

    def _run(self, words: Sequence[str], args: Sequence[Any], guards_ends: bool) -> list[Array]:
        arrays = {id(arg): arg for arg in args if isinstance(arg, np.ndarray)}
        files = {
            key: _File(self._executable.with_name(f"array{n}"), array, guards_ends)
            for n, (key, array) in enumerate(arrays.items())
        }
        specs = [files[id(a)].spec if id(a) in files else a.tobytes().hex() for a in args]
        self._execute([*words, *specs])
        for file in files.values():
            file.check()
        return [] if guards_ends else [files[id(arg)].read() for arg in args if id(arg) in files]

    def _execute(self, words: Sequence[str]) -> bytes:
        try:
            done = host.run(self._executable, words, seconds=_SECONDS)
        except subprocess.TimeoutExpired:
            raise Fault(f"the kernel did not finish within {_SECONDS} s") from None
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        if places := [line for line in lines if line.startswith(_PLACE)]:
            cause = next((line for line in lines if line not in places), "undefined behaviour")
            kind = _Misaligned if "misaligned address" in cause else Fault
            raise kind(f"{cause}, {places[0]}")
        if done.returncode:
            cause = " ".join(lines[:2]) or f"its program ended with status {done.returncode}"
            raise Error(f"the host backend failed: {cause}")
        return done.stdout


def _slack(array: Array) -> int:
    """The bytes that make it up to whole pages, of which there must be one."""
    return -array.nbytes % mmap.PAGESIZE if array.nbytes else mmap.PAGESIZE


class _File:
    """An array in whole pages, which it ends or else starts."""

    def __init__(self, path: Path, array: Array, is_at_end: bool) -> None:
        self._path, self._array, self._is_at_end = path, array, is_at_end
        self._canary = _CANARY * _slack(array)
        self._start = len(self._canary) * is_at_end
        self.spec = f"{self._start}:{path}"
        with path.open("wb") as file:
            file.write(self._canary[: self._start])
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            file.write(self._canary[self._start :])

    def check(self) -> None:
        with self._path.open("rb") as file:
            file.seek(0 if self._is_at_end else self._array.nbytes)
            if file.read(len(self._canary)) != self._canary:
                raise Fault(f"a write {'in front of' if self._is_at_end else 'behind'} an array")

    def read(self) -> Array:
        like = self._array
        return np.fromfile(self._path, like.dtype, like.size, offset=self._start).reshape(
            like.shape
        )
