"""A stand-in for CuPy, written from its source. No kernel runs; the cubins are NVRTC's own."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from egraph_simp.lowering.launch import nvrtc

OPT_IN_BYTES = 99 << 10


class Buffer:
    """As on a machine with unified memory, it shares the array that it is made from."""

    def __init__(self, array):
        self.cells, self.data = array, SimpleNamespace(ptr=id(self))


class Kernel:
    def __init__(self, cupy, symbol, module):
        self.cupy, self.symbol, self.module, self.dynamic_bytes = cupy, symbol, module, None

    def _opt_in(self, size):
        if size > OPT_IN_BYTES:
            raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        self.dynamic_bytes = size

    max_dynamic_shared_size_bytes = property(fset=_opt_in)

    def __call__(self, grid, block, args, *, shared_mem):
        assert all(isinstance(shape, tuple) for shape in (grid, block))
        assert all(isinstance(arg, Buffer | np.generic) for arg in args)
        launch = SimpleNamespace(kernel=self, grid=grid, block=block, args=args, shared=shared_mem)
        self.cupy.launches.append(launch)
        self.cupy.on_launch(launch)


def install(monkeypatch):
    """The result lists its `launches`, calls `on_launch`, and raises `error` when it waits.

    Events read its `clock`, which a copy moves by the number of its bytes.
    """
    if not nvrtc.available():
        pytest.skip("needs NVRTC")

    def module(*, path):
        def get_function(symbol):
            if f".text.{symbol}\0".encode() not in Path(path).read_bytes():
                raise RuntimeError("CUDA_ERROR_NOT_FOUND: named symbol not found")
            return Kernel(cupy, symbol, path)

        return SimpleNamespace(get_function=get_function)

    def synchronize():
        if cupy.error:
            raise RuntimeError(cupy.error)

    def asarray(array):
        buffer = Buffer(array)
        cupy.buffers[buffer.data.ptr] = buffer
        return buffer

    def copyto(target, source):
        cupy.clock += source.nbytes

    class Event:
        def record(self):
            self.time = cupy.clock

        def synchronize(self):
            synchronize()

    device = SimpleNamespace(id=0, compute_capability="90", synchronize=synchronize)
    runtime = SimpleNamespace(getDeviceCount=lambda: 1, driverGetVersion=lambda: 13000)
    runtime.getDeviceProperties = lambda number: {"name": b"a stand-in"}
    cupy = SimpleNamespace(
        cuda=SimpleNamespace(
            runtime=runtime,
            Device=lambda: device,
            Event=Event,
            get_elapsed_time=lambda start, end: end.time - start.time,
        ),
        RawModule=module,
        asarray=asarray,
        copyto=copyto,
        empty=np.empty,
        zeros=np.zeros,
        buffers={},
        clock=0,
        asnumpy=lambda buffer: buffer.cells.copy(),
        launches=[],
        on_launch=lambda launch: None,
        error=None,
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return cupy
