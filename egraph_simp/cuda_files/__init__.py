"""Rewrites the index arithmetic of the kernels in a file of CUDA."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from egraph_simp import fuel as fuels
from egraph_simp.cuda_files.choice import choose
from egraph_simp.cuda_files.divisors.serving import Launches
from egraph_simp.cuda_files.kernel_names import check_names
from egraph_simp.cuda_files.report import Counts, CudaReport, KernelReport, report_of
from egraph_simp.cuda_files.source import Source
from egraph_simp.errors import Error
from egraph_simp.frontend.parsing.clang import BuildFlags
from egraph_simp.frontend.parsing.project import Project
from egraph_simp.ir.passes.simplify import SimplifyOptions
from egraph_simp.lowering.launch import nvrtc, sass
from egraph_simp.terms.expr import Expr, variable
from egraph_simp.terms.inputs import Reader, Sources, Variables, as_list
from egraph_simp.terms.types import INT

if TYPE_CHECKING:
    from egraph_simp.rules.sets import RuleSet

__all__ = ["Counts", "CudaReport", "KernelReport", "cuda_report", "optimize_cuda"]


def optimize_cuda(
    source: str, variables: Variables | None = None, assume: Sources = (), **settings: Any
) -> str:
    """Returns the source with cheaper kernels. The keywords are those of `cuda_report`."""
    return cuda_report(source, variables, assume, **settings).source


def cuda_report(
    source: str,
    variables: Variables | None = None,
    assume: Sources = (),
    *,
    fuel: float = fuels.DEFAULT_FUEL,
    rules: RuleSet | None = None,
    without: Iterable[str] = (),
    arch: str = nvrtc.DEFAULT_ARCH,
    measure: bool | None = None,
    host_multipliers: bool = False,
    edit_launches: bool = False,
    kernels: Iterable[str] | None = None,
    filename: str | os.PathLike[str] = "",
    other_files: Iterable[str | os.PathLike[str]] = (),
    include: Iterable[str | os.PathLike[str]] = (),
    define: Iterable[str] = (),
    undefine: Iterable[str] = (),
    std: str = BuildFlags.std,
) -> CudaReport:
    """Does what `optimize_cuda` does, and reports instruction counts and what was skipped.

    `variables` and `assume` are about kernels' parameters and built-ins such as `blockDim.x`.
    `include`, `define`, `undefine` and `std` are the compiler's `-I`, `-D`, `-U` and `--std`.
    With `measure`, by default wherever NVRTC is installed, the rewritings are compiled for `arch`
    and the best is kept. `host_multipliers` lets a kernel gain parameters that the host computes.
    `edit_launches` does so too, and edits their launches, unless one of `other_files` names the
    kernel. `kernels` names the only ones to rewrite.
    """
    if not isinstance(source, str):
        raise Error(f"the source must be text, not {type(source).__name__}")
    if not isinstance(filename, str | os.PathLike):
        raise Error(f"filename must be text or a path, not {type(filename).__name__}")
    if not isinstance(arch, str):
        raise Error(f"arch must be a name such as {nvrtc.DEFAULT_ARCH!r}, not {arch!r}")
    measure = sass.available() if measure is None else measure
    switches = {"host_multipliers": host_multipliers, "edit_launches": edit_launches}
    for name, switch in {"measure": measure, **switches}.items():
        if not isinstance(switch, int):
            raise Error(f"{name} must be True or False, not {switch!r}")
    if measure:
        nvrtc.check_arch(arch)
    excluded = [] if without is None else [str(name) for name in as_list(without)]
    # Plain mathematics will do, since instruction selection gives each value a type that holds it.
    settings = SimplifyOptions(fuels.checked(fuel), rules, excluded, no_new_overflow=False)
    settings.simplifier()  # This refuses an unknown rule even if no kernel is rewritten.
    facts = _facts(variables, assume)
    lists = {"include": include, "define": define, "undefine": undefine}
    folders, defined, undefined = (_texts(name, given) for name, given in lists.items())
    # Lines that all end in a carriage return are edited as if they ended in a line feed.
    newline = "\n" if "\n" in source or "\r" not in source else "\r"
    project = Project(
        source.replace(newline, "\n"),
        str(filename),
        BuildFlags(folders, defined, undefined, std, arch),
    )
    names = [root.name for root in project.sources.unit.roots if root.body]
    if kernels is not None:
        check_names(kernels := _texts("kernels", kernels), names)
    is_idle = not settings.fuel or (host_multipliers and not edit_launches)
    chosen = () if is_idle else names if kernels is None else kernels
    launches = Launches(project, chosen, _texts("other_files", other_files))
    served = [*launches.served, *(launches.editable if edit_launches else ())]
    read = Source(project, facts, settings, host_multipliers, kernels, served)
    choices = choose(read, arch if measure else None)
    text = read.edited((c.subject, c.candidate) for c in choices if c.candidate)
    prepared = launches.serve(text, arch if measure else None)
    report = report_of(read, choices, text, prepared, edit_launches)
    return replace(report, source=report.source.replace("\n", newline))


def _texts(name: str, given: Any) -> tuple[str, ...]:
    is_one = isinstance(given, str | os.PathLike | Mapping) or not isinstance(given, Iterable)
    items = [given] if is_one else list(given)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise Error(f"{name} must be a list of strings, not {given!r}")
    return tuple(map(str, items))


def _facts(variables: Variables | None, assume: Sources) -> list[Expr]:
    reader = Reader(variables)
    (facts,) = reader.read(assume)
    ranges = []
    for name, declared in reader.declared.items():
        if declared.type is not INT:
            raise Error(f"{name} takes its type from the source; give only a range for it")
        ranges += [] if declared.low is None else [variable(name, INT) >= declared.low]
        ranges += [] if declared.high is None else [variable(name, INT) <= declared.high]
    return [*ranges, *facts]
