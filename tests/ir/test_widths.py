"""The passes keep a kernel's arithmetic as narrow as it was built."""

import pytest

from egraph_simp import kernels

INT_MAX = 2**31 - 1


@pytest.mark.parametrize(
    ("guard", "value", "unwanted"),
    [
        (lambda n, m: (n < 900) & (m < 900), lambda n, m: (n * m + 3) // 7, "long long"),
        (lambda n, m: m <= n, lambda n, m: (n - m) // 7, "floordiv"),
    ],
)
def test_sharing_leaves_a_value_under_the_guards_that_keep_it_cheap(guard, value, unwanted):
    k = kernels.Builder("twice")
    n, m = (k.parameter(name, "int32", 0, INT_MAX) for name in "nm")
    out = k.buffer("out", "int32")
    for place in (0, 1):
        with k.if_(guard(n, m) & (k.threadIdx.x == place)):
            out[place] = value(n, m)
    assert unwanted not in kernels.to_cuda(kernels.optimize(k.build(grid=1, block=32)))


def test_an_offset_is_not_split_off_beyond_32_bits():
    k = kernels.Builder("rows")
    row, out = k.parameter("row", "int32", 3_000_004, 3_000_100), k.buffer("out", "int32")
    with k.loop("first", 3_000_000, 3_000_004, unroll=True) as first:
        out[(row - first) * 1536 + k.threadIdx.x] = 1
    assert "ull" not in kernels.to_cuda(kernels.optimize(k.build(grid=1, block=32)))


@pytest.mark.parametrize(("high", "is_vast"), [(INT_MAX, True), (2**20, False)])
def test_a_kernel_that_needs_128_bits_says_how_to_compile_it(high, is_vast):
    k = kernels.Builder("volume")
    n = k.parameter("n", "int32", 0, high)
    k.buffer("out", "int32")[0] = n * n * n // 7
    assert ("--device-int128" in kernels.to_cuda(k.build(grid=1, block=1))) == is_vast
