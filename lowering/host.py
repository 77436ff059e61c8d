"""Compiles CUDA source as a program for this machine, with undefined behaviour trapped."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

from egraph_simp.errors import Error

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


def compiler() -> str:
    """The program that $CXX names, or else g++."""
    name = os.environ.get("CXX") or "g++"
    if path := shutil.which(name):
        return path
    raise Error(f"the host backend needs a C++ compiler, and {name} is missing: install g++")


@contextmanager
def program(source: str, flags: Sequence[str] = ()) -> Iterator[Path]:
    """The executable, in a folder that lasts as long as the context. `host.h` precedes `source`."""
    command = [compiler(), *_FLAGS, *flags, "-I.", "-include", "host.h", "main.cpp", "-o", "main"]
    with tempfile.TemporaryDirectory(prefix="egraph-simp-") as name:
        folder, package = Path(name), resources.files("egraph_simp.lowering")
        for header, ours in _HEADERS.items():
            (folder / header).write_bytes(package.joinpath(ours).read_bytes())
        (folder / "main.cpp").write_text(source, "utf-8")
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise Error(f"{command[0]} cannot compile the kernel:\n{done.stderr[:3000].strip()}")
        yield folder / "main"
