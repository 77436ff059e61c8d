"""Multipliers that the host computes for a .cu file."""

import subprocess

import numpy as np
from cuda_checks import needs_clang, unmeasured

from egraph_simp.lowering.launch import host_compiler

pytestmark = needs_clang

ROWS = """
extern "C" __global__ void rows(int* out, int height, int width, int stride) {
    const int across = (width - 1) / stride + 1;
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = i / across % height * 1000 + i % across;
}
"""
RANGES = {"height": (1, 99), "width": (1, 9999), "stride": (1, 4), "gridDim.x": (1, 2**20)}


def test_the_signature_changes_only_on_request():
    assert "int stride) {" in unmeasured(ROWS, RANGES).source
    assert "host multipliers" in str(unmeasured(ROWS, RANGES))


def test_host_multipliers_verify_and_match_their_helper():
    report = unmeasured(ROWS, RANGES, host_multipliers=True)
    assert "int stride, unsigned across_inverse" in report.source
    shapes = [(1, 1, 1), (7, 25, 2), (99, 9999, 1)]
    launches = [{"grid": [9], "block": [64], "args": [{"int": 576}, *shape]} for shape in shapes]
    assert report.verify(launches, "host").launches == 3
    assert report.verify(launches, "host").ok

    helper = report.source[report.source.index("#ifndef") :]
    main = """#include <stdio.h>
    int main() { auto m = make_rows_multipliers(7, 25, 2); fwrite(&m, sizeof m, 1, stdout); }"""
    with host_compiler.program(helper + main) as program:
        written = subprocess.run([program], capture_output=True, check=True).stdout
    values = report.kernels[0].multipliers({"height": 7, "width": 25, "stride": 2})
    assert (
        written
        == np.array(
            [tuple(values)], np.dtype([("", v.dtype) for v in values], align=True)
        ).tobytes()
    )
