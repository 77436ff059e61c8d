"""A simplifier for GPU index and loop arithmetic."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from egraph_simp.building import ceildiv, fma, gcd, max, min, parse, tdiv, tmod, var, where
from egraph_simp.cost.model import CostModel, Operand
from egraph_simp.egraph import forks as _forks  # noqa: F401  (It has to see the host's forks.)
from egraph_simp.errors import Error
from egraph_simp.fuel import DEFAULT_FUEL, QUICK_FUEL
from egraph_simp.report import Report
from egraph_simp.simplifier import Simplifier, bounds, prove, simplify
from egraph_simp.terms.evaluate import evaluate
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.printer import to_text

if TYPE_CHECKING:
    from egraph_simp.cuda_files import CudaReport, cuda_report, optimize_cuda
    from egraph_simp.lowering.launch.verify_expressions import verify
    from egraph_simp.lowering.text.function import to_cuda
    from egraph_simp.rules.loading import load_rules, parse_rules
    from egraph_simp.rules.sets import RuleSet

_LAZY = {
    "CudaReport": "cuda_files",
    "cuda_report": "cuda_files",
    "optimize_cuda": "cuda_files",
    "RuleSet": "rules.sets",
    "load_rules": "rules.loading",
    "parse_rules": "rules.loading",
    "to_cuda": "lowering.text.function",
    "verify": "lowering.launch.verify_expressions",
}

__all__ = [
    "DEFAULT_FUEL",
    "QUICK_FUEL",
    "CostModel",
    "CudaReport",
    "Error",
    "Expr",
    "Operand",
    "Report",
    "RuleSet",
    "Simplifier",
    "bounds",
    "ceildiv",
    "cuda_report",
    "evaluate",
    "fma",
    "gcd",
    "load_rules",
    "max",
    "min",
    "optimize_cuda",
    "parse",
    "parse_rules",
    "prove",
    "simplify",
    "tdiv",
    "tmod",
    "to_cuda",
    "to_text",
    "var",
    "verify",
    "where",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
