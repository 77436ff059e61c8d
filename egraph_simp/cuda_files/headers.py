"""Asks NVIDIA's compilers whether they accept some source, and with which of their headers."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from egraph_simp.errors import Error
from egraph_simp.frontend.parsing.clang import MAX_SECONDS
from egraph_simp.frontend.parsing.project import Project
from egraph_simp.lowering.launch import nvrtc

_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include[ \t]*[<\"]([^>\"\n]+)[>\"]", re.MULTILINE)
_COLLECTIVE = re.compile(r"\b(Block|Warp)((?:[A-Z][a-z]+)+)\b")
OPTIONS = ("--device-as-default-execution-space",)
"""NVRTC would refuse a struct for having a member function that only the host calls."""


def compiles(text: str) -> bool:
    try:
        return nvrtc.available() and bool(nvrtc.compile_cubin(text, options=OPTIONS))
    except nvrtc.CompileError:
        return False


def first_error(refusal: Error) -> str:
    """Returns the first of a compiler's messages, without its place."""
    text = str(refusal)
    return (text.partition("error: ")[2] or text).partition("\n")[0]


def nvcc_cubin(project: Project) -> nvrtc.Cubin | None:
    """Returns all the file's kernels, if nvcc is installed and accepts the whole file."""
    if (nvcc := shutil.which("nvcc")) is None:
        return None
    flags, own = project.flags, os.path.dirname(project.sources.unit.name)
    # nvcc hands its arguments to a shell, so the user's text and paths reach it only as files.
    with tempfile.TemporaryDirectory() as work:
        command = [nvcc, f"-std={flags.std}", "--cubin", "--expt-relaxed-constexpr", "in.cu"]
        text = flags.directives + project.text.removeprefix("\ufeff")
        try:
            Path(work, "in.cu").write_bytes(text.encode(errors="surrogateescape"))
            for number, folder in enumerate((own, *flags.include)):
                Path(work, f"include{number}").symlink_to(os.path.abspath(folder))
                command.append(f"-Iinclude{number}")
            command += ["--extended-lambda", f"-arch={flags.known_arch}", "--ptxas-options=-v"]
            done = subprocess.run(
                command, cwd=work, capture_output=True, timeout=MAX_SECONDS, check=True
            )
            image = Path(work, "in.cubin").read_bytes()
        except (OSError, subprocess.SubprocessError):
            return None
    return nvrtc.Cubin(image, flags.known_arch, done.stderr.decode(errors="replace"), {}, "")


def library_includes(file: str) -> str:
    """Returns an `#include` for each header of CUDA's that the file names and that NVRTC accepts.

    Some of them add a second to every compile, so they are for a kernel that fails without.
    """
    names = _INCLUDE.findall(file)
    if "cub/cub.cuh" in names:
        # That header holds host code too, so its collectives are included one by one.
        for level, operation in _COLLECTIVE.findall(file):
            words = [level, *re.findall("[A-Z][a-z]+", operation)]
            names.append(f"cub/{level}/{'_'.join(words)}.cuh".lower())
    lines = [f"#include <{name}>\n" for name in dict.fromkeys(names) if nvrtc.has_header(name)]
    return "".join(filter(compiles, lines))


def without_includes(file: str) -> str:
    return _INCLUDE.sub("", file)
