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
from importlib import resources
from pathlib import Path

from egraph_simp.errors import Error
from egraph_simp.lowering.launch.faults import attempting

_FLAGS = (
    "-std=c++17",
    "-w",
    "-pipe",
    "-ffp-contract=off",
    "-frounding-math",  # without it, g++ 12 folds `0.0f - (float)n` to -0.0 where n is 0
    "-fno-strict-aliasing",
    "-fsanitize=undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
)
_HEADERS = {"host.h": "host.h", "cuda_fp16.h": "host_half.h", "cuda_bf16.h": "host_half.h"}
# A program brings these upon itself. Windows lacks some of them.
_OWN_SIGNALS = [
    getattr(signal, f"SIG{name}", None) for name in ("SEGV", "BUS", "FPE", "ILL", "TRAP", "ABRT")
]
_EXHAUSTED = re.compile(r"out of memory|memory exhausted|No space left|signal terminated program")


def compiler() -> str:
    """The program that $CXX names, or else g++."""
    name = os.environ.get("CXX") or "g++"
    if path := shutil.which(name):
        return path
    raise Error(f"the host backend needs a C++ compiler, and {name} is missing: install g++")


@contextmanager
def program(source: str, flags: Sequence[str] = ()) -> Iterator[Path]:
    """The executable, in a folder that lasts as long as the context. `host.h` precedes `source`."""
    with ExitStack() as cleanup:
        with attempting("compile in a temporary folder (see TMPDIR)"):
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="egraph-simp-")))
            package = resources.files("egraph_simp.lowering.launch")
            for header, ours in _HEADERS.items():
                (folder / header).write_bytes(package.joinpath(ours).read_bytes())
            if errors := _compile(folder, source, flags):
                # Only a compiler that works on the empty program has judged the kernel.
                if _EXHAUSTED.search(errors) or _compile(folder, "int main() {}", flags):
                    raise Error(f"{compiler()} does not work on this machine:\n{errors}")
                raise Error(f"{compiler()} cannot compile the kernel:\n{errors}")
        yield folder / "main"


def _compile(folder: Path, source: str, flags: Sequence[str]) -> str | None:
    """The compiler's errors, if it fails."""
    (folder / "main.cpp").write_text(source, "utf-8", "surrogateescape")
    command = [compiler(), *_FLAGS, *flags, "-I.", "-include", "host.h", "main.cpp", "-o", "main"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    return (done.stderr[:3000].strip() or f"status {done.returncode}") if done.returncode else None


def run(
    executable: Path, words: Sequence[str], data: bytes = b"", seconds: float | None = None
) -> subprocess.CompletedProcess[bytes]:
    """A program that cannot start, or that is stopped from outside, is an `Error`."""
    # The user's options could send UBSan's report elsewhere, or make its exit status zero.
    environment = os.environ | {"UBSAN_OPTIONS": ""}
    with attempting(f"run {executable} (see TMPDIR)"):
        done = subprocess.run(
            [executable, *words], input=data, capture_output=True, timeout=seconds, env=environment
        )
    if done.returncode < 0 and -done.returncode not in _OWN_SIGNALS:
        raise Error(
            f"the host backend was stopped from outside ({signal.strsignal(-done.returncode)}),"
            " perhaps for want of memory or by a limit on its time"
        )
    return done
