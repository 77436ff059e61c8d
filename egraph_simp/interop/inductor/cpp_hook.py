"""A C++ scheduling that passes each finished kernel through our rewriting."""

from __future__ import annotations

from typing import Any

from torch._inductor.codegen.cpp import CppScheduling

from egraph_simp.interop.inductor.cpp_pass import rewrite_cpp
from egraph_simp.interop.inductor.options import InductorOptions, KernelAttempt
from egraph_simp.interop.inductor.shapes import size_term
from egraph_simp.normal import interval
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms.c_types import LONG_LONG


class SimplifiedCppScheduling(CppScheduling):  # type: ignore[misc]
    def __init__(self, scheduler: Any, options: InductorOptions) -> None:
        super().__init__(scheduler)
        self._options = options

    def define_kernel(self, src_code: str, nodes: Any, kernel_args: Any = None) -> str:
        if kernel_args is not None:  # This is a template, such as a matrix product.
            return str(super().define_kernel(src_code, nodes, kernel_args))
        with KernelAttempt(self._options, "C++") as attempt:
            before, after, src_code = rewrite_cpp(src_code, self._sizes(), self._options)
            attempt.costs = before, after
        name = str(super().define_kernel(src_code, nodes))
        attempt.report(name)
        return name

    def _sizes(self) -> dict[str, tuple[int, int]]:
        sizes = {}
        for size, name in self.kernel_group.args.sizevars.items():
            if name.startswith("ks") and (term := size_term(size)) is not None:
                sizes[name] = interval.narrowed(LONG_LONG.range, Ranges().interval(term))
        return sizes
