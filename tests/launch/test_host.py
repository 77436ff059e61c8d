"""The host has CUDA's types, guards its memory, and does not blame a kernel for its own trouble."""

import signal

import numpy as np
import pytest
from cuda_checks import needs_nvrtc
from kernel_checks import ints

from egraph_simp import verify
from egraph_simp.errors import Error
from egraph_simp.lowering.launch import host_compiler, nvrtc
from egraph_simp.lowering.launch.faults import Fault
from egraph_simp.lowering.launch.interface import Launch
from egraph_simp.lowering.launch.launcher import compiled

SCALARS = ["char", "uchar", "short", "ushort", "int", "uint", "float"]
WIDE = ["long", "ulong", "longlong", "ulonglong", "double"]
VECTORS = [f"{name}{lanes}" for name in SCALARS + WIDE for lanes in "1234"]
VECTORS += [f"{name}4_{alignment}a" for name in WIDE for alignment in (16, 32)]
HALF_HEADERS = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"


@needs_nvrtc
def test_vectors_are_laid_out_as_nvrtc_lays_them_out():
    types = [*VECTORS, "dim3", "half2", "nv_bfloat162"]
    sizes = ", ".join(f"sizeof({name}), alignof({name})" for name in types)
    source = f"{HALF_HEADERS}__global__ void k(int* out) {{ int n = 0, all[] = {{{sizes}}};"
    source += "for (int size : all) out[n++] = size;"
    for name in (name for name in VECTORS if "_" not in name):  # NVRTC lacks some of the others.
        lanes = int(name[-1])
        source += f"{{ {name} v = make_{name}({', '.join('1' * lanes)}); }}"
    with compiled(source + "}", "k", "host") as run:
        (found,) = run(Launch([1], [1], [ints(2 * len(types))]))
    for name, (size, alignment) in zip(types, found.reshape(-1, 2), strict=True):
        source += f'static_assert(sizeof({name}) == {size} && alignof({name}) == {alignment}, "");'
    assert nvrtc.compile_cubin(source + "}")


ARITHMETIC = f"""{HALF_HEADERS}
__global__ void k(float* out, int* counter) {{
    const dim3 tile(5), shape = blockDim, own = threadIdx;
    const uint3 back = tile;
    half2 pair = make_half2(1.5f, 2) * __float2half2_rn(2) + __floats2half2_rn(2048, 0);
    half h = 1;
    h += __low2half(pair) / half(4.0);
    const float2 wide = __half22float2(pair);
    const float count = back.x * back.z * shape.y + own.z;
    const float all[] = {{count, wide.x, wide.y, -h, 1.0f * (h > h)}};
    for (float x : all) *out++ = x;
    atomicAdd(counter, 2);
}}"""


def test_dim3_half_arithmetic_and_a_wrapping_atomic():
    with compiled(ARITHMETIC, "k", "host") as run:
        out, counter = run(Launch([1], [1], [np.zeros(5, "f"), np.int32([2**31 - 1])]))
    assert out.tolist() == [5, 2052, 4, -514, 0]
    assert counter == -(2**31) + 1
    assert not nvrtc.available() or nvrtc.compile_cubin(ARITHMETIC)


ACCESSES = """
#ifndef __CUDACC_RTC__
#include <signal.h>
#endif
__device__ int deep(int n) { return n < 0 ? 0 : deep(n + 1) + 1; }
__global__ void k(int* a, int what, int at) {
    __shared__ int tile[4];
    extern __shared__ int rest[];
    int own[4] = {};
    if (what == 0) *a = a[at];
    if (what == 1) *(int4*)a = *(int4*)(a + at);
    if (what == 2) *a = tile[at];
    if (what == 3) own[at] = 1;
    if (what == 4) rest[at] = 1;
    if (what == 5) *a = deep(at);
    if (what == 6) raise(at);
}"""


@pytest.fixture(scope="module")
def access():
    with compiled(ACCESSES, "k", "host") as run:
        yield lambda *args: run(Launch([1], [1], [ints(9), *args], shared_bytes=16))[0]


def test_a_vector_is_loaded_from_an_array_of_any_length(access):
    assert access(1, 4).tolist() == [4, 5, 6, 7, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("what", "at", "cause"),
    [
        (0, -1, "outside the arrays"),
        (0, 9, "outside the arrays"),
        (1, 2, "misaligned address"),
        (2, -1, "index -1 out of bounds"),
        (3, 4, "index 4 out of bounds"),
        (4, 4, "beyond shared_bytes"),
        (5, 0, "or the stack"),
    ],
)
def test_a_bad_access_is_the_kernels_fault(access, what, at, cause):
    with pytest.raises(Fault, match=cause):
        access(what, at)


def assert_is_our_failure(cause, action, *args):
    with pytest.raises(Error, match=cause) as caught:
        action(*args)
    assert not isinstance(caught.value, Fault)


def test_a_program_that_is_killed_is_no_fault(access):
    assert_is_our_failure("stopped from outside", access, 6, int(signal.SIGKILL))


@pytest.fixture
def little_address_space(monkeypatch):
    def run_in_a_shell(executable, words, run=host_compiler.run, **_):
        return run("/bin/sh", ["-c", 'ulimit -v 500000; exec "$@"', "", executable, *words])

    monkeypatch.setattr(host_compiler, "run", run_in_a_shell)


def test_a_mapping_that_fails_is_no_fault(access, little_address_space):
    assert_is_our_failure("host backend failed: an array cannot be mapped", access, 0, 0)


def test_expressions_need_no_fences_and_meet_none_of_the_runtimes_macros(little_address_space):
    total = "sa_handler + si_pid"
    assert verify(total, total, {"sa_handler": (0, 3), "si_pid": (0, 3)}, backend="host").ok


def test_a_full_disk_is_no_fault(access, monkeypatch):
    monkeypatch.setattr("pathlib.Path.with_name", lambda path, name: type(path)("/dev/full"))
    assert_is_our_failure("cannot pass the arrays .* No space left", access, 0, 0)


def test_a_compiler_that_compiles_nothing_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "false")
    assert_is_our_failure(
        "does not work on this machine", host_compiler.program("int main() {}").__enter__
    )
