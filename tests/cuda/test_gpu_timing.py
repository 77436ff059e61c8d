"""Timing against a stand-in for CuPy, whose clock moves at each launch."""

import json
import runpy
import sys
from pathlib import Path

import cupy_stand_in
import numpy as np
import pytest
from cuda_checks import definitions, needs_nvrtc

from egraph_simp.cli import main
from egraph_simp.cuda_files import timing
from egraph_simp.cuda_files.making import large
from egraph_simp.cuda_files.versions import NewSignature, Versions
from egraph_simp.lowering.launch import sass

pytestmark = needs_nvrtc

SCRIPT = Path(__file__).parents[2] / "bench" / "gpu_timing.py"
KERNEL = """extern "C" __global__ void NAME(int* out, int n) {
    const int t = threadIdx.x;
    out[t / n * n + t % n] = n;
}
"""
SOURCE = KERNEL.replace("NAME", "gains") + KERNEL.replace("NAME", "loses")
LAUNCHES = [
    {"kernel": name, "grid": [2], "block": [64], "args": [{"int": 64}, 3]}
    for name in ("gains", "loses")
]


@pytest.fixture
def cupy(monkeypatch, tmp_path):
    """The first version of a kernel takes 10 ms, and a copy takes 1 ms for each byte."""
    cupy, first = cupy_stand_in.install(monkeypatch), {}

    def launch(launch):
        symbol, image = launch.kernel.symbol, launch.kernel.module
        is_old = first.setdefault(symbol, image) is image
        cupy.clock += 10 if is_old else 11 if symbol == "loses" else 5

    cupy.on_launch = launch
    monkeypatch.setattr(timing, "REPEATS", 3)
    monkeypatch.chdir(tmp_path)
    Path("in.cu").write_text(SOURCE)
    Path("in.json").write_text(json.dumps(LAUNCHES))
    return cupy


def test_only_what_is_faster_is_kept(cupy, capsys):
    assert main(["optimize", "in.cu", "--time", "--no-measure"]) == 0
    written, report = capsys.readouterr()
    assert "gains: 10.0000 -> 5.0000 ms, and a copy of as many bytes takes 128.0000 ms" in report
    assert report.endswith("left as they were after all: loses\n")
    assert written.count("t % n") == 1 and written.endswith(KERNEL.replace("NAME", "loses"))


def test_the_benchmark_prints_a_table(cupy, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["gpu_timing.py", "in.cu"])
    monkeypatch.setattr(sass, "available", lambda: False)
    Path("in.cu").write_text(KERNEL.replace("NAME", "gains"))
    Path("in.json").write_text(json.dumps(LAUNCHES[:1]))
    assert runpy.run_path(str(SCRIPT))["main"]() == 0
    assert "| gains | 10.000 | 5.000 | 2.00 | 128.000 |" in capsys.readouterr().out


def test_without_a_gpu_nothing_is_done(cupy, capsys):
    cupy.cuda.runtime.getDeviceCount = lambda: 0
    assert main(["optimize", "in.cu", "--time"]) == 2
    assert capsys.readouterr() == ("", "egraph-simp: timing needs a GPU: CuPy finds no GPU\n")


def test_a_made_launch_is_large_and_in_bounds_and_takes_the_prepared_struct(cupy, monkeypatch):
    head = "struct Rows { int width; const float* data; };\ntemplate <class T> __global__ void "
    body = """ {
        const int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) out[i] = in.data[i / in.width];
    }\n"""
    ((kernel, before),) = definitions(f"{head}k(T* out, int w, int n, Rows in){body}").values()
    new = f"""struct By {{ int m[3]; }};\n{head}k(T* out, int n, Rows in, By by){body}
        template <class T> __global__ void prepare(void*, T*, int, int, Rows) {{}}"""

    def launch(launch):
        if "prepare" in launch.kernel.symbol:
            launch.args[0].cells[:] = range(12)

    cupy.on_launch = launch
    monkeypatch.setattr(large, "BLOCKS", 256)
    monkeypatch.setattr(large, "ROUNDS", 6)
    versions = Versions(kernel, before, before, timed=NewSignature(new, "prepare", (0, 2, 3, None)))
    (found,) = timing.timings([versions], ["k"], None)
    assert (found.instance, found.obstacle) == ("k<float>", None)
    out, n, rows, by = (last := cupy.launches[-1]).args
    assert (last.grid, last.block, by.tobytes()) == ((256, 1, 1), (256, 1, 1), bytes(range(12)))
    count = min(int(np.frombuffer(n.tobytes(), "i4")[0]), 256 * 256)
    width, _, pointer = np.frombuffer(rows.tobytes(), "i4, i4, u8")[0]
    assert 4 * 256 * 128 < 4 * count <= out.cells.nbytes
    assert cupy.buffers[pointer].cells.nbytes > 4 * ((count - 1) // width)
