"""The timing benchmark against a stand-in for CuPy, whose clock moves at each launch."""

import runpy
from pathlib import Path

import cupy_stand_in
import numpy as np
from cuda_checks import KERNELS, needs_nvrtc

SCRIPT = Path(__file__).parents[2] / "bench" / "gpu_timing.py"


@needs_nvrtc
def test_both_versions_and_the_copy_are_timed(monkeypatch):
    clock, cupy = [0], cupy_stand_in.install(monkeypatch)

    class Event:
        def record(self):
            self.time = clock[0]

        def synchronize(self):
            pass

    def launch(launch):
        clock[0] += 10 if launch.kernel.image == cupy.launches[0].kernel.image else 5

    def copy(target, source):
        clock[0] += source.nbytes

    cupy.cuda.Event, cupy.cuda.get_elapsed_time = Event, lambda start, end: end.time - start.time
    cupy.on_launch, cupy.copyto, cupy.empty, cupy.zeros = launch, copy, np.empty, np.zeros

    timings = runpy.run_path(str(SCRIPT))["timings"]
    assert list(timings(cupy, KERNELS / "channel_sum.cu", 3)) == [("channel_sum", 10, 5, 804)]
    calls = [(c.grid, c.block, [n.dtype.name for n in c.args[2:]]) for c in cupy.launches]
    assert calls == [((2, 1, 1), (64, 1, 1), ["int32"] * 3)] * 16
