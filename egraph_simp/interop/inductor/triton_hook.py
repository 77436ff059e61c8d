"""A Triton kernel class that passes its finished body through our rewriting."""

from __future__ import annotations

from typing import Any

import sympy
from torch._inductor import config
from torch._inductor.codegen.triton import TritonKernel
from torch._inductor.codegen.wrapper import PythonWrapperCodegen, SubgraphPythonWrapperCodegen
from torch._inductor.utils import IndentedBuffer
from torch._inductor.virtualized import V

from egraph_simp.interop.inductor.kernel import BlockAxis, SizeArgument, TritonSource
from egraph_simp.interop.inductor.lanes import WIDEST
from egraph_simp.interop.inductor.options import InductorOptions, KernelAttempt
from egraph_simp.interop.inductor.shapes import size_term
from egraph_simp.interop.inductor.triton_pass import RewrittenKernel, rewrite_triton
from egraph_simp.terms import types
from egraph_simp.terms.c_types import INT, LONG_LONG
from egraph_simp.terms.expr import Expr, variable


def kernel_type(options: InductorOptions) -> type:
    return type("TritonKernel", (SimplifiedTritonKernel,), {"options": options})


class SimplifiedTritonKernel(TritonKernel):  # type: ignore[misc]
    options: InductorOptions
    _attempt: KernelAttempt | None = None
    _rewritten = RewrittenKernel(0, 0)

    def codegen_kernel(self, name: str | None = None) -> str:
        # These two kinds change their indices in a loop, or give them shapes of their own.
        is_special = self.mix_order_reduction or self.is_native_matmul
        if self._attempt is None and not is_special and not self.prologue:
            self.codegen_body()
            with KernelAttempt(self.options, "Triton") as self._attempt:
                rewritten = rewrite_triton(self._source(), self.options.fuel, self.options.rules)
                self._attempt.costs = rewritten.cost_before, rewritten.cost_after
                self._rewritten = rewritten
            if self._rewritten.body is not None:
                self.body = IndentedBuffer()
                self.body.splice(self._rewritten.body)
            # Inductor tells Triton of an argument's alignment if it sees the factor of 16.
            for own, symbol, scale in getattr(self._rewritten.preparation, "arguments", ()):
                self.args.sizevars[sympy.Symbol(symbol, integer=True) * scale] = own
        code: str = super().codegen_kernel(name)
        return code

    def call_kernel(self, name: str, *args: Any, **keywords: Any) -> None:
        if preparation := self._rewritten.preparation:
            wrapper = V.graph.wrapper_code
            if preparation.function not in wrapper.header.getvalue():
                wrapper.header.splice(preparation.definition)
            wrapper.writeline(preparation.call)
        if self._attempt:
            self._attempt.report(name)
        super().call_kernel(name, *args, **keywords)

    def _source(self) -> TritonSource:
        index_type = {"tl.int32": INT, "tl.int64": LONG_LONG}[self.index_dtype]
        size_type = index_type if config.triton.use_block_ptr else LONG_LONG
        arguments = []
        for size, name in self.args.sizevars.items():
            if name.startswith("ks") and size.is_integer:
                value = size_term(size)
                if value is None:  # The wrapper has its value under this name.
                    value = variable(size.name, types.INT, *size_type.range)
                whole = V.graph.sizevars.remove_precomputed_replacements(size)
                is_aligned = V.graph.sizevars.statically_known_multiple_of(whole, WIDEST)
                arguments.append(SizeArgument(name, value, size_type, bool(is_aligned)))
        is_reduction = self.features.is_reduction()
        # A launch without elements runs no block, but one with an empty reduction does.
        positive = [tree.numel for tree in self.range_trees if not tree.is_reduction]
        for node in self.features.scheduler_nodes():
            if node.is_reduction() or not is_reduction:
                positive += node.get_ranges()[0]
        limited = [*positive, *(tree.numel for tree in self.range_trees)]
        # Inductor guards these if it indexes with 32 bits. Nothing checks a guard ahead of time.
        is_guarded = index_type is INT and not V.aot_compilation
        if is_guarded and arguments:
            limited.append(self.features.numel * self.features.reduction_numel)
            limited += [buffer.get_layout().storage_size() for buffer in self._buffers()]
        return TritonSource(
            self.body.getvalue(),
            tuple(self._axis(t) for t in self.range_trees if is_reduction or not t.is_reduction),
            frozenset(_pointers(self)),
            index_type,
            tuple(arguments),
            _terms(positive if arguments else ()),
            _terms(limited if arguments else ()),
            is_guarded,
            _has_python_wrapper() and size_type is LONG_LONG,
            frozenset(self.args.sizevars.values()),
        )

    def _axis(self, tree: Any) -> BlockAxis:
        shape = ["1"] * self.triton_tensor_ndim()
        if tree.tensor_dim is not None:
            shape[tree.tensor_dim] = f"{tree.prefix.upper()}BLOCK"
        mask = None if self._has_constant_mask(tree) else f"{tree.prefix}mask"
        length = size_term(tree.numel)
        return BlockAxis(tree.name, mask, length, tuple(shape), tree.is_reduction, tree.is_loop)

    def _buffers(self) -> list[Any]:
        nodes = list(self.features.scheduler_nodes())
        names = {name for n in nodes for name in (*n.get_buffer_names(), *n.used_buffer_names())}
        return [b for b in map(V.graph.get_buffer, sorted(names)) if b.has_tensor_output()]


def _pointers(kernel: Any) -> list[str]:
    args = kernel.args
    names = [*args.input_buffers.values(), *args.output_buffers.values()]
    names += [getattr(buffer, "inner_name", None) for buffer in args.inplace_buffers.values()]
    return [name for name in names if isinstance(name, str)]


def _terms(sizes: Any) -> tuple[Expr, ...]:
    return tuple(term for term in map(size_term, dict.fromkeys(sizes)) if term is not None)


def _has_python_wrapper() -> bool:
    """The other wrappers, benchmarks and shared argument lists know only Inductor's own sizes."""
    is_python = type(V.graph.wrapper_code) in (PythonWrapperCodegen, SubgraphPythonWrapperCodegen)
    settings = config.triton
    is_timed = config.benchmark_kernel or settings.autotune_at_compile_time or settings.multi_kernel
    return is_python and not is_timed
