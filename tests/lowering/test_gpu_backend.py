import sys
from types import SimpleNamespace

import cupy_stand_in
import numpy as np
import pytest

from egraph_simp.lowering.launch import backends, gpu
from egraph_simp.lowering.launch.verification import verify

needs_gpu = pytest.mark.skipif(gpu.missing() is not None, reason=gpu.missing() or "")


def test_cupy_without_a_driver_means_the_host(monkeypatch):
    def count():
        raise RuntimeError("cudaErrorInsufficientDriver")

    cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count)))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert "cudaErrorInsufficientDriver" in gpu.missing()
    assert backends.choose() == "host"


def test_a_broken_cupy_means_the_host(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace())
    assert "CuPy does not load" in gpu.missing()
    assert backends.choose() == "host"


@pytest.fixture
def cupy(monkeypatch):
    return cupy_stand_in.install(monkeypatch)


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
    assert backends.choose() == "host"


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
