"""Makes the index arithmetic of `torch.compile`'s kernels cheaper.

Use `with enabled(): ...`, `enable()`, or `torch.compile(f, backend="egraph_simp")`.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from egraph_simp import fuel as fuels
from egraph_simp.errors import Error
from egraph_simp.fuel import DEFAULT_FUEL
from egraph_simp.interop.inductor.options import InductorKernel, InductorOptions, InductorReport
from egraph_simp.simplifier import Simplifier

if TYPE_CHECKING:
    from egraph_simp.rules.sets import RuleSet

__all__ = ["InductorKernel", "InductorReport", "backend", "disable", "enable", "enabled"]

_OWN_OPTIONS = ("fuel", "rules", "report")


def enable(*, fuel: float = DEFAULT_FUEL, rules: RuleSet | None = None) -> InductorReport:
    """Applies to each graph that Inductor compiles from now on, in any thread.

    Returns a report that grows as kernels are generated.
    """
    options = _options(fuel, rules, InductorReport())
    if _fits_torch():
        _activation().switch(options)
    return options.report


def disable() -> None:
    """Undoes `enable`. A function that is compiled already keeps its kernels."""
    if _fits_torch():
        _activation().switch(None)


@contextlib.contextmanager
def enabled(
    *, fuel: float = DEFAULT_FUEL, rules: RuleSet | None = None
) -> Iterator[InductorReport]:
    """Is `enable` for the length of a block. A function is compiled when it is first called.

    A backward graph is treated as its forward graph was, even if it is compiled after the block.
    """
    options = _options(fuel, rules, InductorReport())
    with _activation().block(options) if _fits_torch() else contextlib.nullcontext():
        yield options.report


def backend(
    graph: Any, inputs: Any, *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Is Inductor with our rewriting. Its options are `fuel`, `rules`, `report` and Inductor's."""
    import torch

    given = dict(options or {})
    fuel, rules, report = (given.pop(name, None) for name in _OWN_OPTIONS)
    ours = _options(
        DEFAULT_FUEL if fuel is None else fuel,
        rules,
        InductorReport() if report is None else report,
    )
    inductor = torch._TorchCompileInductorWrapper(mode, given, None)
    compiled: Callable[..., Any]
    with _activation().chosen(ours) if _fits_torch() else contextlib.nullcontext():
        compiled = inductor(graph, inputs)
    return compiled


def _options(fuel: float, rules: RuleSet | None, report: InductorReport) -> InductorOptions:
    """Bad options fail now. Inside a compilation, an error would only be logged."""
    if importlib.util.find_spec("torch") is None:
        raise Error("egraph_simp.interop.inductor needs a package: pip install torch")
    if not isinstance(report, InductorReport):
        raise Error(f"report is an InductorReport, not a {type(report).__name__}")
    Simplifier(rules=rules)
    return InductorOptions(fuels.checked(fuel), rules, report)


@functools.cache
def _fits_torch() -> bool:
    from egraph_simp.interop.inductor.internals import mismatch

    if cause := mismatch():
        warnings.warn(f"torch.compile runs without egraph-simp, because {cause}", stacklevel=3)
    return cause is None


def _activation() -> Any:
    """This module imports the private parts of Inductor, so it loads only once they are checked."""
    return importlib.import_module(f"{__name__}.activation")
