"""The launcher, on CUDA text that was not printed from a kernel."""

import numpy as np
import pytest

from egraph_simp.lowering.launch.compare import compare, difference
from egraph_simp.lowering.launch.faults import Fault
from egraph_simp.lowering.launch.interface import Launch
from egraph_simp.lowering.launch.launcher import compiled

COOPERATE = """
extern "C" __global__ void read(const int* in, int* reversed, int* sums, int* total, float scale) {
    __shared__ int tile[64];
    extern __shared__ int spare[];
    const int t = threadIdx.y * blockDim.x + threadIdx.x, i = blockIdx.x * 64 + t;
    tile[t] = spare[t] = in[i];
    __syncthreads();
    reversed[i] = (tile[63 - t] + spare[63 - t]) * scale;
    int sum = in[i];
    for (int by = 16; by; by /= 2) sum += __shfl_down_sync(~0u, sum, by);
    const int odd = __popc(__ballot_sync(~0u, in[i] % 2));
    if (t % 32) return;
    sums[i / 32] = sum;
    atomicAdd(total, odd);
}
"""
POKE = """
__global__ void poke(int* a, int* b, int at, int d) {
    __builtin_assume(at < 100);
    a[at] = 100 / d + blockIdx.x;
    b[blockIdx.x] += a[0] + 1;
}
"""


@pytest.fixture(scope="module")
def poke():
    with compiled(POKE, "poke", "host") as run:
        yield run


def ints(size):
    return np.zeros(size, np.int32)


def test_threads_cooperate_through_barriers_shared_memory_and_shuffles():
    data = np.arange(128, dtype=np.int32) ** 2
    with compiled(COOPERATE, "read", "host") as run:
        args = [data, ints(128), ints(4), ints(1), 0.5]
        _, backwards, sums, total = run(Launch([2], [16, 4], args, shared_bytes=256))
    assert backwards.tolist() == data.reshape(2, 64)[:, ::-1].ravel().tolist()
    assert sums.tolist() == data.reshape(4, 32).sum(1).tolist()
    assert total.tolist() == [64]
    assert not args[1].any()


def test_an_array_that_is_given_twice_is_one_buffer(poke):
    both = ints(1)
    assert [a.tolist() for a in poke(Launch([1], [1], [both, both, 0, 10]))] == [[21], [21]]


def test_only_the_end_blocks_run_if_asked(poke):
    _, ran = poke(Launch([7], [1], [ints(2), ints(7), 1, np.int32(1)], end_blocks_only=True))
    assert ran.tolist() == [1, 1, 0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("at", "d", "cause"),
    [
        (0, 0, r"kernel.cu:4.*division by zero, in block \(0, 0, 0\)"),
        (3, 1, "outside the arrays"),
        (-1, 1, "in front of an array"),
        (100, 1, "does not hold: at < 100"),
    ],
)
def test_undefined_behaviour_is_a_fault(poke, at, d, cause):
    with pytest.raises(Fault, match=cause):
        poke(Launch([1], [1], [ints(3), ints(1), at, d]))


def test_a_mismatch_names_the_launch_and_the_element():
    launches = [Launch([1], [1], [ints(2), ints(1), 1, d]) for d in (5, -7)]
    floored = POKE.replace("100 / d", "100 / d - (100 % d && d < 0)")
    result = compare(POKE, floored, "poke", launches, "host", labels=["a", "b"])
    assert not result
    assert result.mismatch == "launch 2: a[1] is -15, not -14; 1 of 2 differ"


def test_floats_are_compared_by_bits_but_for_nans():
    zero, nan = np.float32([0.0]), np.float32([np.nan])
    assert difference(zero, -zero)
    assert difference(zero, nan, tolerance=1)
    assert not difference(nan, -nan)
    assert difference(zero + 1, zero + 1.001, tolerance=1e-4)
    assert not difference(zero + 1, zero + 1.001, tolerance=1e-2)
