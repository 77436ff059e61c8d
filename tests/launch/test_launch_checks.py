"""Both backends pass the same bytes to a kernel, and refuse the same launches.

For "cuda" a stand-in takes CuPy's place: it shows what a GPU would be given, and runs nothing.
"""

import struct

import cupy_stand_in
import numpy as np
import pytest
from cuda_checks import needs_nvrtc, unmeasured
from kernel_checks import ints

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import launcher
from egraph_simp.lowering.launch.faults import Fault
from egraph_simp.lowering.launch.interface import Launch
from egraph_simp.lowering.launch.launcher import compiled

ECHO = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define T 1
#define size 2
typedef double real;
enum class Mode : short { a, b };
struct Inner { char tag; __half gain; Mode mode; };
struct Outer {
    const real weight;
    Inner inner;
    float taps[2];
    alignas(16) bool on;
    __nv_bfloat16 bias;
    int* unused;
    int2 at;
};
class Hidden { int count; float ratio; };
__global__ void echo(char* out, Outer outer, Hidden hidden, real r, unsigned char c) {
    memcpy(out, &outer, 64);
    memcpy(out + 64, &hidden, 8);
    memcpy(out + 72, &r, 8);
    out[80] = c;
}
"""
OUTER = {"on": True, "weight": 3, "inner.tag": 65, "inner.gain": 2, "inner.mode": 1.0, "bias": 1}
OUTER |= {"taps[0]": 4, "taps[1]": 0.5, "unused": 0, "at.x": -1, "at.y": 9}
GOOD = {"out": np.zeros(81, np.uint8), "outer": OUTER, "hidden": {"count": 6, "ratio": 1.5}}
GOOD |= {"r": 7, "c": 255}


@pytest.fixture(scope="module", params=["host", "cuda"])
def backend(request):
    def echo(launch):
        data = b"".join(scalar.tobytes() for scalar in launch.args[1:])
        launch.args[0].cells[: len(data)] = list(data)

    with pytest.MonkeyPatch.context() as monkeypatch:
        if request.param == "cuda":
            cupy_stand_in.install(monkeypatch).on_launch = echo
        yield request.param


@pytest.fixture(scope="module")
def echo(backend):
    with compiled(ECHO, "echo", backend, list(GOOD)) as run:
        yield run


def test_each_number_arrives_in_the_type_and_at_the_place_that_is_declared(echo):
    (out,) = echo(Launch([1], [1], list(GOOD.values())))
    outer = struct.pack(
        "=d bxeh2x 2f 8x ?xH4x Q 2i 8x", 3, 65, 2, 1, 4, 0.5, True, 0x3F80, 0, -1, 9
    )
    assert out.tobytes() == outer + struct.pack("=ifdB", 6, 1.5, 7, 255)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"extra": 1}, "takes 5 arguments, not 6"),
        ({"out": 0}, "out: a scalar is given for a pointer"),
        ({"out": np.array([None])}, "does not hold plain numbers"),
        ({"r": ints()}, "r: an array is given for a scalar"),
        ({"r": np.float32(1)}, r"r: .* size of its parameter \(float64\)"),
        ({"r": np.int64(1)}, "r: .* type of its parameter"),
        ({"r": 10**400}, "does not fit"),
        ({"r": "1"}, "not str"),
        ({"c": 256}, r"c: 256 does not fit the type of its parameter \(uint8\)"),
        ({"c": 0.5}, "does not fit"),
        ({"hidden": {"count": 1, "ratio": 1.5, "": 2}}, "no room between"),
        ({"outer": np.void(bytes(56))}, "struct or array of 64 bytes"),
        ({"outer": OUTER | {"inner.gain": 1e6}}, r"outer: inner.gain: .* \(float16\)"),
        ({"outer": OUTER | {"unused": 8}}, r"unused: 8 does not fit .* \(pointer\)"),
    ],
)
def test_an_argument_that_does_not_fit_is_refused(echo, change, cause):
    with pytest.raises(Error, match=cause) as caught:
        echo(Launch([1], [1], list((GOOD | change).values())))
    assert not isinstance(caught.value, Fault)


@pytest.mark.parametrize(
    ("grid", "block", "shared", "cause"),
    [
        ([0], [1], 0, "gridDim.x is 0"),
        ([2**31], [1], 0, "gridDim.x is 2147483648"),
        ([1, 1, 70000], [1], 0, "gridDim.z is 70000, but must be from 1 to 65535"),
        ([1], [2, 1, 65], 0, "blockDim.z is 65"),
        ([1], [64, 32], 0, "at most 1024"),
        ([True], [1], 0, "positive integers"),
        ([1], [1, 1, 1, 1], 0, "positive integers"),
        ([1], [1], 228 << 10, "no GPU has more than 232448"),
    ],
)
def test_a_launch_beyond_the_hardware_is_refused(echo, grid, block, shared, cause):
    with pytest.raises(Error, match=cause):
        echo(Launch(grid, block, list(GOOD.values()), shared_bytes=shared))


BOUNDED = """
#define SHAPED(n) __launch_bounds__(2 * n, 1) __cluster_dims__(2)
template <int N> __global__ void SHAPED(N) k(int* a) {
    static __shared__ int tile[N * 256];
    tile[threadIdx.x] = *a;
    a[2] = tile[a[0]];
}"""


@needs_nvrtc
def test_a_launch_beyond_the_kernels_own_limits_is_refused(backend):
    with compiled(BOUNDED, "k<24>", backend) as run:
        run(Launch([2], [16, 3], [ints()], shared_bytes=203 << 10 if backend == "host" else 0))
        with pytest.raises(Error, match="49 threads, but __launch_bounds__ allows 48"):
            run(Launch([2], [7, 7], [ints()]))
        with pytest.raises(Error, match="whole clusters"):
            run(Launch([3], [1], [ints()]))
        with pytest.raises(Error, match="24576 of them static"):
            run(Launch([2], [1], [ints()], shared_bytes=204 << 10))
    with pytest.raises(Error, match="too much shared"), compiled(BOUNDED, "k<49>", backend) as run:
        run(Launch([2], [1], [ints()]))


def test_the_kernels_of_one_module_each_have_their_own_parameters(backend):
    source = """struct S { short m; };
        template <class T> __global__ void put(char* out, T x) { memcpy(out, &x, sizeof x); }"""
    kernels = {"put<char>": (), "put<S>": ((1, "m"),), "put<float>": ()}
    with launcher.load(source, kernels, backend) as module:
        found = [
            launcher.run(module, name, Launch([1], [1], [np.zeros(4, np.uint8), arg]))[0].tobytes()
            for name, arg in zip(kernels, [1, {"m": 258}, 1], strict=True)
        ]
    assert found == [b"\1\0\0\0", b"\2\1\0\0", struct.pack("f", 1)]


def test_a_launch_file_gives_nested_members_and_arrays():
    report = unmeasured("""
        struct View { struct { double low, high; } range; int size[2]; long n; };
        __global__ void k(int* out, View v) {
            __builtin_assume(v.range.high == 2 && v.size[1] == 5 && v.n == 1000);
            int t = threadIdx.x;
            out[t / 3 * 3 + t % 3] = 1;
        }""")

    def verdict(**members):
        launch = {"grid": [1], "block": [4], "args": [{"int": 4}, {"struct": members}]}
        return report.verify([launch], "host")

    assert verdict(n=1e3, size=[4, 5], range={"low": 1, "high": 2}).launches == 1
    with pytest.raises(Error, match=r"launch 1: v: .* member missing between range.high and n"):
        verdict(range={"low": 1, "high": 2}, n=1000)
