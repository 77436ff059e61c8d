"""What CuPy is asked to do. Except in the tests marked `gpu`, a stand-in takes its place."""

import sys
from types import SimpleNamespace

import cupy_stand_in
import numpy as np
import pytest
from kernel_checks import ints

from egraph_simp import kernels
from egraph_simp.errors import Error
from egraph_simp.lowering.launch import gpu
from egraph_simp.lowering.launch.compare import compare
from egraph_simp.lowering.launch.faults import Fault
from egraph_simp.lowering.launch.interface import Launch
from egraph_simp.lowering.launch.launcher import choose_backend, compiled
from egraph_simp.lowering.launch.verify_expressions import verify

needs_gpu = pytest.mark.skipif(gpu.missing() is not None, reason=gpu.missing() or "")

EMPTY = "__global__ void k(int* a) {}"
TILED = """
__global__ void other(int* a) { __shared__ int t[99]; t[*a] = 1; *a = t[a[1]]; }
__global__ void k(int* a) {
    __shared__ int tile[10240];
    extern __shared__ int rest[];
    tile[*a] = rest[*a];
    *a = tile[a[1]];
}"""


@pytest.fixture
def cupy(monkeypatch):
    return cupy_stand_in.install(monkeypatch)


def test_a_built_kernel_gets_its_shape_its_buffers_and_scalars_of_exact_size(cupy):
    k = kernels.Builder("exp")
    k.buffer("a", "int32")[0] = k.buffer("b", "int32")[0]
    n = k.parameter("n", "int16")
    k.parameter("h", "bfloat16"), k.parameter("f", "float64"), k.parameter("p", "bool")
    both = ints(6).reshape(2, 3).T
    args = {"a": both, "b": both, "n": 5, "h": 1.0, "f": 2, "p": True}
    cupy.on_launch = lambda launch: launch.args[0].cells.view(np.int32).put(1, 77)
    found = kernels.run(k.build(grid=(2, n), block=32), args)
    (launch,) = cupy.launches
    assert launch.kernel.symbol == "exp_kernel"
    assert (launch.grid, launch.block) == ((2, 5, 1), (32, 1, 1))
    assert launch.args[0] is launch.args[1]
    scalars = [(scalar.itemsize, scalar.item()) for scalar in launch.args[2:]]
    assert scalars == [(2, 5), (2, 0x3F80), (8, 2.0), (1, True)]
    assert (found["b"][0, 1], both[0, 1]) == (77, 3)


def test_a_template_is_found_by_its_mangled_name_and_the_callers_array_stays(cupy):
    source = "namespace n { template <int N> __global__ void fill(int* a) { a[1] = N; } }"
    cupy.on_launch, given = lambda launch: launch.args[0].cells.fill(0), ints(2)
    with compiled(source, "n::fill<77>") as run:
        (found,) = run(Launch([1], [1], [given]))
    assert cupy.launches[0].kernel.symbol.startswith("_ZN1n4fill")
    assert (found.tolist(), given.tolist()) == ([0, 0], [0, 1])


def test_the_opt_in_counts_static_shared_memory(cupy):
    with compiled(TILED, "k") as run:
        for size in (8192, 8193):
            run(Launch([1], [1], [ints()], shared_bytes=size))
        with pytest.raises(Error, match="this GPU cannot give k 150000 bytes") as caught:
            run(Launch([1], [1], [ints()], shared_bytes=150_000))
    assert [launch.kernel.dynamic_bytes for launch in cupy.launches] == [None, 8193]
    assert not isinstance(caught.value, Fault)


def compared(cupy, in_second_launch):
    cupy.on_launch = lambda launch: len(cupy.launches) == 2 and in_second_launch()
    return compare(EMPTY, EMPTY, "k", [Launch([1], [1], [ints()])])


@pytest.mark.parametrize("error", ["cudaErrorIllegalAddress", "CUDA_ERROR_MISALIGNED_ADDRESS"])
def test_a_crash_is_a_mismatch_and_is_not_blamed_on_the_next_kernel(cupy, error):
    assert error in compared(cupy, lambda: setattr(cupy, "error", error)).mismatch
    with pytest.raises(Error, match="an earlier failure has left the GPU unusable"):
        compared(cupy, lambda: None)


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        RuntimeError("CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"),
        RuntimeError("cudaErrorECCUncorrectable"),
    ],
)
def test_a_failure_of_the_machine_is_no_verdict(cupy, error):
    def fail():
        raise error

    with pytest.raises(Error, match="cannot launch k on the GPU"):
        compared(cupy, fail)


def test_cupy_without_a_driver_means_the_host(monkeypatch):
    def count():
        raise RuntimeError("cudaErrorInsufficientDriver")

    cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count)))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert "cudaErrorInsufficientDriver" in gpu.missing()
    assert choose_backend() == "host"


def test_a_broken_cupy_means_the_host(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace())
    assert "CuPy does not load" in gpu.missing()
    assert choose_backend() == "host"


def test_a_launch_that_writes_nothing_is_a_mismatch(cupy):
    verdict = verify("x + 1", "1 + x", {"x": (0, 299)})
    assert (verdict.backend, verdict.counterexample.actual) == ("cuda", 0)
    (launch,) = cupy.launches
    points, out, count = launch.args
    assert launch.grid[0] * launch.block[0] >= count == 300
    assert count.dtype == np.int64
    assert (points.cells.view(np.uint64).tolist(), out.cells.nbytes) == (list(range(300)), 4800)


def test_an_old_gpu_or_driver_means_the_host(cupy):
    cupy.cuda.runtime.driverGetVersion = lambda: 12040
    assert "the driver is for CUDA 12" in gpu.missing()
    cupy.cuda.Device().compute_capability = "35"
    assert "sm_35" in gpu.missing()
    assert choose_backend() == "host"


@pytest.mark.gpu
@needs_gpu
def test_the_gpu_is_the_default_and_keeps_floor_semantics():
    variables = {"x": (-(2**40), 2**40), "d": (-9, 9)}
    before = ["where(d != 0, x // d * d + x % d, x)", "x*x*x // 7"]
    verdict = verify(before, ["x", before[1]], variables=variables)
    assert (verdict.ok, verdict.backend) == (True, "cuda")


@pytest.mark.gpu
@needs_gpu
def test_the_gpu_keeps_subnormals_and_nan_payloads():
    after = ["x*0.5", "bits(x) ^ 0x80000000"]
    assert verify(["x/2.0", "bits(-x)"], after, variables={"x": "float32"}, backend="cuda").ok
