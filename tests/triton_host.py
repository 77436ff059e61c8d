"""Lets `torch.compile` write Triton for tensors on the host, and runs that in Triton's interpreter.

Each integer argument has the type that the kernel declares. Nothing here runs on a GPU.
"""

import contextlib
import dataclasses
import hashlib
import itertools
import math
import random
import re
import runpy
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime import interpreter

BUILDER = interpreter.interpreter_builder
# These are the longest sides that Inductor relies on when it drops a mask.
LONGEST = {"x": 4096, "y": 1024, "z": 1024, "r0_": 4096, "r1_": 2048}
LANES = 1 << 16


def _through_numpy(function):
    def call(x):
        data = function(torch.from_numpy(np.array(x.handle.data))).numpy()
        return tl.tensor(interpreter.TensorHandle(data, x.handle.dtype), x.type)

    return call


class _Libdevice:
    """The interpreter has no libdevice."""

    def __getattr__(self, name):
        return _through_numpy(getattr(torch, name))


def _reduced_by_halves(reduction, inputs):
    """The interpreter's own reduction with a function of the user's takes one lane at a time."""
    axis, parts = reduction.axis, [tensor.handle.data for tensor in inputs]
    while parts[0].shape[axis] > 1:
        halves = zip(*(np.split(part, 2, axis) for part in parts), strict=True)
        operands = [
            reduction.to_tensor(x, t.dtype) for h in halves for x, t in zip(h, inputs, strict=True)
        ]
        merged = reduction.combine_fn.fn(*operands)
        parts = [t.handle.data for t in (merged if isinstance(merged, tuple) else [merged])]
    parts = [part if reduction.keep_dims else part.squeeze(axis) for part in parts]
    return [reduction.to_tensor(part, t.dtype) for part, t in zip(parts, inputs, strict=True)]


class _Heuristics:
    def __getattr__(self, kind):
        return lambda **meta: lambda jit: SimpleNamespace(jit=jit, **meta)


class HostKernel:
    """Stands in for a compiled kernel. The wrapper calls `run`."""

    def __init__(self, name, source, folder, launch):
        self.source, self._launch = source, launch
        path = Path(folder, f"{hashlib.sha256(source.encode()).hexdigest()}.py")
        # Triton reads a function's source from its file.
        path.write_text(
            re.sub(r"triton_helpers.set_driver_to_cpu\(\)", "globals().update(OURS)", source)
        )
        ours = {"triton_heuristics": _Heuristics(), "libdevice": _Libdevice()}
        self._module = runpy.run_path(str(path), {"OURS": ours})
        self.jit, self.meta = self._module[name].jit, self._module[name].triton_meta
        self.jit.fn.__globals__.update(self._module)

    def run(self, *arguments, stream=None):
        self._launch(self, dict(zip(self.jit.arg_names, arguments, strict=False)))

    def blocks(self, arguments):
        """Returns the side of each block, and the grid."""
        sides, lanes = {}, LANES
        if fixed := re.search(r"R0_BLOCK: tl.constexpr = (\d+)", self.source):
            lanes //= int(fixed[1])
        axes = [a for a in reversed(LONGEST) if f"{a.upper()}BLOCK" in self.jit.arg_names]
        for axis in axes:
            length = arguments[f"{axis}numel"]
            side = min(triton.next_power_of_2(max(length, 1)), 256 if axis != axes[-1] else lanes)
            if side > LONGEST[axis] and f"< {axis}numel" not in self.source:
                side = math.gcd(side, length)
            sides[axis], lanes = side, max(lanes // side, 1)
        grid = [-(-arguments.get(f"{a}numel", 1) // sides.get(a, 1)) for a in "xyz"]
        return {f"{axis.upper()}BLOCK": side for axis, side in sides.items()}, grid

    def interpret(self, arguments, sides, grid, places):
        values = {n: _typed(value, self.meta["signature"][n]) for n, value in arguments.items()}
        values |= {name: tl.constexpr(side) for name, side in sides.items()}
        options = dataclasses.replace(BUILDER.options, debug=True, sanitize_overflow=False)

        def call(jit, *args, **keywords):
            return interpreter.InterpretedFunction(jit.fn).rewrite()(*args, **keywords)

        with contextlib.ExitStack() as stack:
            for function in (_typed, tl.standard.zeros.fn):  # They see `tl` and `tl.core`.
                stack.callback(interpreter._patch_lang(function).restore)
            stack.enter_context(mock.patch.object(triton.JITFunction, "__call__", call))
            stack.enter_context(mock.patch.object(BUILDER, "options", options))
            reductions = interpreter.ReduceOps
            stack.enter_context(mock.patch.object(reductions, "generic_reduce", _reduced_by_halves))
            stack.enter_context(np.errstate(all="ignore"))
            BUILDER.set_grid_dim(*grid)
            for place in places:
                BUILDER.set_grid_idx(*place)
                self.jit(**values)


def _typed(value, name):
    if name == "constexpr":
        return tl.constexpr(value)
    kind = tl.str_to_ty(name, None)
    number = value.data_ptr() if torch.is_tensor(value) else value
    data = np.array([number], interpreter._get_np_dtype(kind))  # This raises if it does not fit.
    return tl.tensor(interpreter.TensorHandle(data, kind), kind)


def _offsets(arguments, pointers, mask):
    """Returns, for the lanes that are on, the number of the tensor and the byte within it."""
    addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
    places = np.full(addresses.shape, -1, np.int64)
    for number, tensor in enumerate(filter(torch.is_tensor, arguments.values())):
        storage = tensor.untyped_storage()
        inside = addresses - np.uint64(storage.data_ptr())
        places = np.where(inside < storage.nbytes(), inside.astype(np.int64) * 64 + number, places)
    assert (places >= 0).all(), "an address is outside every tensor"
    return places


@contextlib.contextmanager
def _watching(arguments, seen):
    load, store = BUILDER.create_masked_load, BUILDER.create_masked_store

    def watched_load(pointers, mask, *rest):
        seen(_offsets(arguments, pointers, mask))
        return load(pointers, mask, *rest)

    def watched_store(pointers, value, mask, *rest):
        seen(_offsets(arguments, pointers, mask))
        return store(pointers, value, mask, *rest)

    with mock.patch.multiple(
        BUILDER, create_masked_load=watched_load, create_masked_store=watched_store
    ):
        yield


def run_all(kernel, arguments):
    """Runs every block, and checks each address first."""
    sides, grid = kernel.blocks(arguments)
    with _watching(arguments, lambda places: None):
        kernel.interpret(arguments, sides, grid, itertools.product(*map(range, grid)))


def sampling(trace):
    """Returns a launcher that runs both ends and some other blocks, and notes what they access."""

    def launch(kernel, arguments):
        (sides, grid), chance = kernel.blocks(arguments), random.Random(0)
        others = [[chance.randrange(n) for n in grid] for _ in range(4)]
        with _watching(arguments, lambda places: trace.append(places.tobytes())):
            kernel.interpret(arguments, sides, grid, [[0, 0, 0], *others, [n - 1 for n in grid]])

    return launch


@contextlib.contextmanager
def triton_on_host(launch=run_all):
    """Yields the list of the kernels that are generated."""
    kernels = []

    def compiled(_, name, source, device_str=None):
        kernels.append(HostKernel(name, source, folder, launch))
        return kernels[-1]

    with (
        tempfile.TemporaryDirectory() as folder,
        torch._inductor.config.patch(cpu_backend="triton", compile_threads=1, fx_graph_cache=False),
        # These two are as on a GPU, where a `cat` of a few tensors is one kernel of masked loads.
        torch._inductor.config.patch(assume_aligned_inputs=True, force_pointwise_cat=True),
        torch._functorch.config.patch(enable_autograd_cache=False),
        mock.patch("torch._inductor.async_compile.AsyncCompile.triton", compiled),
        mock.patch("torch.utils._triton.triton_hash_with_backend", lambda: "host"),
    ):
        torch._dynamo.reset()
        yield kernels
