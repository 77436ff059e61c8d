"""What CuPy is asked to do. A stand-in takes its place, so no kernel runs here; NVRTC is real."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from kernel_checks import ints

from egraph_simp import kernels
from egraph_simp.lowering import gpu, nvrtc
from egraph_simp.lowering.kernels.launch import Fault, Launch, compiled

pytestmark = pytest.mark.skipif(not nvrtc.available(), reason="NVRTC is missing")


class OnDevice:
    def __init__(self, array, order="K"):
        self.cells = np.array(array, order=order)


@pytest.fixture
def launches(monkeypatch):
    seen = []

    def module(path):
        def get_function(symbol):
            assert f".text.{symbol}\0".encode() in Path(path).read_bytes()
            return lambda grid, block, args, shared_mem: launch(symbol, grid, block, args)

        return SimpleNamespace(get_function=get_function)

    def launch(symbol, grid, block, args):
        if "faulty" in symbol:
            raise RuntimeError("CUDA_ERROR_ILLEGAL_ADDRESS")
        seen.append(SimpleNamespace(symbol=symbol, grid=grid, block=block, args=args))
        args[0].cells.ravel("K")[1] = 77  # the second element in memory

    device = SimpleNamespace(compute_capability="90", synchronize=lambda: None)
    cupy = SimpleNamespace(RawModule=module, ndarray=OnDevice, asarray=OnDevice)
    cupy.cuda, cupy.asnumpy = SimpleNamespace(Device=lambda: device), lambda array: array.cells
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(gpu, "missing", lambda: None)
    return seen


def test_a_built_kernel_gets_its_shape_its_buffers_and_scalars_of_exact_size(launches):
    k = kernels.Builder("exp")
    k.buffer("a", "int32")[0] = k.buffer("b", "int32")[0]
    n = k.parameter("n", "int16")
    k.parameter("h", "bfloat16"), k.parameter("f", "float64"), k.parameter("p", "bool")
    both = ints(6).reshape(2, 3).T
    args = {"a": both, "b": both, "n": 5, "h": 1.0, "f": 2, "p": True}
    found = kernels.run(k.build(grid=(2, n), block=32), args)
    (launch,) = launches
    assert (launch.symbol, launch.grid, launch.block) == ("exp_kernel", (2, 5, 1), (32, 1, 1))
    assert launch.args[0] is launch.args[1]
    scalars = [(scalar.itemsize, scalar.item()) for scalar in launch.args[2:]]
    assert scalars == [(2, 5), (2, 0x3F80), (8, 2.0), (1, True)]
    assert (found["b"][0, 1], both[0, 1]) == (77, 3)


def test_a_template_is_found_by_its_mangled_name_and_a_cuda_error_is_a_fault(launches):
    source = "namespace n { template <int N> __global__ void fill(int* a) { a[1] = N; } }"
    with compiled(source, "n::fill<77>") as run:
        run(Launch([1], [1], [ints()]))
    assert launches[0].symbol.startswith("_ZN1n4fill")
    with compiled("__global__ void faulty() {}", "faulty") as run, pytest.raises(Fault):
        run(Launch([1], [1], []))
