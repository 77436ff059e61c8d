import sys
from types import SimpleNamespace

import pytest

from egraph_simp.lowering import backends, gpu
from egraph_simp.lowering.verification import verify

needs_gpu = pytest.mark.skipif(gpu.missing() is not None, reason=gpu.missing() or "")


def test_cupy_without_a_driver_means_the_host(monkeypatch):
    def count():
        raise RuntimeError("cudaErrorInsufficientDriver")

    cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count)))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert "cudaErrorInsufficientDriver" in gpu.missing()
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
