"""The timing benchmark against a stand-in for CuPy, whose clock moves at each launch."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from cuda_checks import KERNELS, needs_nvrtc

SCRIPT = Path(__file__).parents[2] / "bench" / "gpu_timing.py"


@needs_nvrtc
def test_both_versions_and_the_copy_are_timed(monkeypatch):
    clock, images, calls = [0], [], []

    class Event:
        def record(self):
            self.time = clock[0]

        def synchronize(self):
            pass

    def module(path):
        images.append(Path(path).read_bytes())
        cost = 10 // len(images)

        def launch(grid, block, args, shared_mem):
            calls.append((grid, block, [arg.dtype.name for arg in args]))
            clock[0] += cost

        return SimpleNamespace(get_function={"channel_sum": launch}.__getitem__)

    def copy(target, source):
        clock[0] += source.nbytes

    cuda = SimpleNamespace(
        Event=Event,
        Device=lambda: SimpleNamespace(compute_capability="90"),
        get_elapsed_time=lambda start, end: end.time - start.time,
    )
    arrays = {"asarray": np.asarray, "empty": np.empty, "zeros": np.zeros}
    cupy = SimpleNamespace(cuda=cuda, RawModule=module, copyto=copy, **arrays)
    monkeypatch.setitem(sys.modules, "cupy", cupy)

    timings = runpy.run_path(str(SCRIPT))["timings"]
    assert list(timings(cupy, KERNELS / "channel_sum.cu", 3)) == [("channel_sum", 10, 5, 804)]
    assert images[0] != images[1]
    assert calls == [((2, 1), (64, 1), ["float32"] * 2 + ["int32"] * 3)] * 16
