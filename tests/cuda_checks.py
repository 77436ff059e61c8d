"""What the tests of .cu files share."""

import json
from pathlib import Path

import pytest

from egraph_simp.cuda_files import cuda_report
from egraph_simp.cuda_files.excerpts import Excerpts
from egraph_simp.frontend.parsing import clang
from egraph_simp.frontend.parsing.project import Project
from egraph_simp.lowering.launch import sass
from egraph_simp.lowering.machine.builder import MachineBuilder
from egraph_simp.terms import ops

KERNELS = Path(__file__).parent / "cuda" / "kernels"
needs_clang = pytest.mark.skipif(clang.missing() is not None, reason=str(clang.missing()))
needs_nvrtc = pytest.mark.skipif(
    bool(clang.missing()) or not sass.available(), reason="needs the cuda extra"
)


def sample(name):
    path = KERNELS / f"{name}.cu"
    return path.read_text(), json.loads(path.with_suffix(".json").read_text())


def unmeasured(source, variables=None, assume=(), **settings):
    return cuda_report(source, variables, assume, **{"measure": False, **settings})


def definitions(source):
    """Returns each kernel by name, with source of it that compiles by itself."""
    project = Project(source, "", clang.BuildFlags())
    excerpts, found = Excerpts(project), {}
    for kernel in project.kernels():
        piece = excerpts.piece_at(kernel.original.extent.file, kernel.original.position)
        excerpt = excerpts.of(piece, " ".join(kernel.instances))
        found[kernel.name] = kernel, excerpt.around(piece.text)
    return found


def spoil_multipliers(monkeypatch):
    """Makes the high word of every product zero."""
    apply = MachineBuilder.apply

    def spoilt(self, op, kind, *operands):
        if op.name.startswith("mulhi"):
            op, operands = ops.SUB, operands[:1] * 2
        return apply(self, op, kind, *operands)

    monkeypatch.setattr(MachineBuilder, "apply", spoilt)
