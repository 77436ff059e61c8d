"""Puts our classes into Inductor for the length of each graph's compilation.

The options go with the graph. Its cache key and its kernels, forward and backward, then agree,
wherever and whenever they are compiled.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch._inductor import compile_fx as compiler
from torch._inductor.codegen import common
from torch._inductor.codegen.cpp import CppScheduling
from torch._inductor.codegen.triton import TritonKernel

from egraph_simp.interop.inductor import triton_hook
from egraph_simp.interop.inductor.cpp_hook import SimplifiedCppScheduling
from egraph_simp.interop.inductor.options import InductorOptions

_enabled: InductorOptions | None = None  # These apply to the whole process.
_blocks: dict[object, InductorOptions] = {}  # Those of different threads can end in any order.
_CHOSEN: ContextVar[InductorOptions | None] = ContextVar("the back end's options", default=None)
_ACTIVE: ContextVar[InductorOptions | None] = ContextVar("this graph's options", default=None)
_MARK = "_is_egraph_simp"


def switch(options: InductorOptions | None) -> None:
    """Sets the options that the process has outside of every block."""
    global _enabled
    _wrap_compiler()
    _enabled = options


@contextlib.contextmanager
def block(options: InductorOptions) -> Iterator[None]:
    """The process has the options of the latest block that is still open."""
    _wrap_compiler()
    _blocks[key := object()] = options
    try:
        yield
    finally:
        del _blocks[key]


@contextlib.contextmanager
def chosen(options: InductorOptions) -> Iterator[None]:
    """Sets the options of this thread, which come before those of the process."""
    _wrap_compiler()
    token = _CHOSEN.set(options)
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def _wrap_compiler() -> None:
    """The wrapper stays, in case another library has wrapped it in turn. Idle, it does nothing."""
    compile_fx = compiler.compile_fx
    if hasattr(compile_fx, _MARK):
        return

    @functools.wraps(compile_fx)
    def with_options(model_: Any, example_inputs_: Any, *args: Any, **keywords: Any) -> Any:
        options = _CHOSEN.get() or [_enabled, *_blocks.values()][-1]
        if options is None or _ACTIVE.get() is not None:  # The function calls itself.
            return compile_fx(model_, example_inputs_, *args, **keywords)
        inner = args[0] if args else keywords.pop("inner_compile", compiler.compile_fx_inner)
        inner = _active(options)(inner)  # The backward graph is compiled after this call returns.
        with _active(options):
            return compile_fx(model_, example_inputs_, inner, *args[1:], **keywords)

    setattr(with_options, _MARK, True)
    compiler.compile_fx = with_options


@contextlib.contextmanager
def _active(options: InductorOptions) -> Iterator[None]:
    common.init_backend_registration()
    for device in ("cpu", "cuda"):
        codegen = common.device_codegens[device]
        if not isinstance(codegen.scheduling, _Scheduling):
            codegen.scheduling = _Scheduling(codegen.scheduling)
    # The caches of both Inductor and AOTAutograd have this tag in their keys.
    settings = torch.compiler.config
    tag = settings.cache_key_tag.removesuffix(options.cache_key) + options.cache_key
    token = _ACTIVE.set(options)
    try:
        with settings.patch(cache_key_tag=tag):
            yield
    finally:
        _ACTIVE.reset(token)


class _Scheduling:
    """Takes the place of a device's constructor of schedulings. It leaves others' classes alone."""

    def __init__(self, inductors_own: Callable[[Any], Any]) -> None:
        self._inductors_own = inductors_own

    def __call__(self, scheduler: Any) -> Any:
        scheduling, options = self._inductors_own(scheduler), _ACTIVE.get()
        if options is None or scheduler is None:
            return scheduling
        if type(scheduling) is CppScheduling:
            return SimplifiedCppScheduling(scheduler, options.started())
        triton: Any = getattr(scheduling, "_triton_scheduling", scheduling)
        # Our prices and our model of vectors are those of NVIDIA's cards.
        if getattr(triton, "kernel_type", None) is TritonKernel and not torch.version.hip:
            triton.kernel_type = triton_hook.kernel_type(options.started())
        return scheduling
