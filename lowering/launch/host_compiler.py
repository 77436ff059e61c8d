"""Compiles CUDA source as a program for this machine, with undefined behaviour trapped."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from egraph_simp.errors import Error
from egraph_simp.files import failing_as

INCLUDE = Path(__file__).with_name("include")
"""The folder of our C++ headers."""

_FLAGS = (
    "-std=c++17",
    "-w",
    "-pipe",
    "-ffp-contract=off",
    "-frounding-math",  # Without it, g++ 12 folds `0.0f - (float)n` to -0.0 where n is 0.
    "-fno-strict-aliasing",
    "-fsanitize=undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
)
_QUICK_LINKER = "-fuse-ld=gold"  # The usual linker takes as long as the compiler.
# These signals come from the program's own faults. Windows lacks some of them.
_OWN_SIGNALS = [
    getattr(signal, f"SIG{name}", None) for name in ("SEGV", "BUS", "FPE", "ILL", "TRAP", "ABRT")
]
_EXHAUSTED = re.compile(r"out of memory|memory exhausted|No space left|signal terminated program")


class Uncompilable(Error):
    """The compiler works, but refuses the source."""


def executable() -> str:
    """Returns the path of the compiler that $CXX names, or else that of g++."""
    name = os.environ.get("CXX") or "g++"
    if path := shutil.which(name):
        return path
    raise Error(f"the host backend needs a C++ compiler, and {name} is missing: install g++")


@cache
def accepted(compiler: str, flag: str) -> bool:
    """Whether a program builds with the flag."""
    with (
        failing_as("compile in a temporary folder (see TMPDIR)"),
        tempfile.TemporaryDirectory(prefix="egraph-simp-") as folder,
    ):
        return not _compile(Path(folder), "int main() {}", [flag])


@contextmanager
def program(
    source: str, flags: Sequence[str] = (), objects: Sequence[bytes] = ()
) -> Iterator[Path]:
    """Yields the compiled program, in a folder that lasts as long as the context.

    The source can use all of host_intrinsics.h, and is linked with the `objects`.
    """
    if "-c" not in flags and shutil.which("ld.gold") and accepted(executable(), _QUICK_LINKER):
        flags = [*flags, _QUICK_LINKER]
    with ExitStack() as cleanup:
        with failing_as("compile in a temporary folder (see TMPDIR)"):
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="egraph-simp-")))
            names = [f"{number}.o" for number in range(len(objects))]
            for name, code in zip(names, objects, strict=True):
                (folder / name).write_bytes(code)
            if errors := _compile(folder, source, [*flags, *names]):
                # The kernel is to blame only if the compiler works on an empty program.
                if _EXHAUSTED.search(errors) or _compile(folder, "int main() {}", ()):
                    raise Error(f"{executable()} does not work on this machine:\n{errors}")
                raise Uncompilable(f"{executable()} cannot compile the kernel:\n{errors}")
        yield folder / "main"


def _compile(folder: Path, source: str, flags: Sequence[str]) -> str | None:
    """Returns the compiler's errors if it fails."""
    (folder / "main.cpp").write_text(source, "utf-8", "surrogateescape")
    headers = ["-I", str(INCLUDE), "-include", "host_intrinsics.h"]
    command = [executable(), *_FLAGS, *headers, "main.cpp", *flags, "-o", "main"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    return (done.stderr[:3000].strip() or f"status {done.returncode}") if done.returncode else None


def run(
    path: Path, words: Sequence[str], seconds: float | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Runs a program. It is an `Error` if it cannot start, or is stopped from outside."""
    # The user's options could send UBSan's report elsewhere, or make its exit status zero.
    environment = os.environ | {"UBSAN_OPTIONS": ""}
    with failing_as(f"run {path} (see TMPDIR)"):
        done = subprocess.run(
            [path, *words], input=b"", capture_output=True, timeout=seconds, env=environment
        )
    if done.returncode < 0 and -done.returncode not in _OWN_SIGNALS:
        raise Error(
            f"the host backend was stopped from outside ({signal.strsignal(-done.returncode)}),"
            " perhaps for want of memory or by a limit on its time"
        )
    return done
