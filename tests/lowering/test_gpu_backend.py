import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from egraph_simp.errors import Error
from egraph_simp.lowering import backends, gpu, nvrtc
from egraph_simp.lowering.verification import verify

needs_gpu = pytest.mark.skipif(gpu.missing() is not None, reason=gpu.missing() or "")


def test_cupy_without_a_driver_means_the_host(monkeypatch):
    def count():
        raise RuntimeError("cudaErrorInsufficientDriver")

    cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count)))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert "cudaErrorInsufficientDriver" in gpu.missing()
    assert backends.choose() == "host"


class DeviceArray:
    def __init__(self, array, order):
        self.values = np.array(array, order=order)


@pytest.fixture
def cupy(monkeypatch):
    """Stands in for CuPy. Its kernels, which must be in the real cubin, only note their launch."""
    if not nvrtc.available():
        pytest.skip("needs NVRTC")

    def load(path):
        def get_function(symbol):
            if f".text.{symbol}\0".encode() not in Path(path).read_bytes():
                raise RuntimeError("CUDA_ERROR_NOT_FOUND")

            def kernel(grid, block, args, *, shared_mem):
                assert shared_mem <= vars(kernel).get("max_dynamic_shared_size_bytes", 48 << 10)
                fake.launches.append((grid, block, args))

            return kernel

        return SimpleNamespace(get_function=get_function)

    device = SimpleNamespace(compute_capability="90", synchronize=lambda: None)
    runtime = SimpleNamespace(getDeviceCount=lambda: 1, driverGetVersion=lambda: 13000)
    fake = SimpleNamespace(
        cuda=SimpleNamespace(runtime=runtime, Device=lambda: device),
        RawModule=load,
        ndarray=DeviceArray,
        asarray=DeviceArray,
        asnumpy=lambda array: array.values,
        launches=[],
    )
    monkeypatch.setitem(sys.modules, "cupy", fake)
    return fake


def test_a_launch_that_writes_nothing_is_a_mismatch(cupy):
    verdict = verify("x + 1", "1 + x", {"x": (0, 299)})
    assert (verdict.backend, verdict.counterexample.actual) == ("cuda", 0)
    ((grid, block, (points, out, count)),) = cupy.launches
    assert grid[0] * block[0] >= count == 300
    assert count.dtype == np.int64
    assert (points.values.tolist(), out.values.shape) == (list(range(300)), (600,))


def test_templates_aliases_and_large_shared_memory(cupy):
    source = "namespace ns { template <class T> __global__ void copy(T* a, T* b) { *a = *b; } }"
    module, array = gpu.load(source, "ns::copy<float>"), np.zeros((2, 3), np.float32).T
    gpu.launch(module, "ns::copy<float>", [1], [1], [array, array], shared_bytes=64 << 10)
    a, b = cupy.launches[0][2]
    assert a is b
    assert a.values.flags.c_contiguous
    with pytest.raises(Error, match="copy failed on the GPU: CUDA_ERROR_NOT_FOUND"):
        gpu.launch(module, "copy", [1], [1], [array, array])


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
