"""Verification without a file of launches, on rewritings that are planted by the tests."""

import pytest
from cuda_checks import definitions, needs_clang

from egraph_simp.cuda_files import verification
from egraph_simp.cuda_files.versions import Versions
from egraph_simp.terms.parser import parse

pytestmark = needs_clang

SOURCE = """
__global__ void wide(const float* in, float* out, long n, long w) {
    const long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
    long q;
    if (i >= n) return;
    q = i / w;
    out[i] = in[q];
}
__global__ void narrow(int out[], int n, int shift, int w) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= 0 && i < n) out[i] = (i - shift) / w;
}
__global__ void __launch_bounds__(64) promised(int* out, int n, int h, int w) {
    __builtin_assume(w == 1234 && h % 8 == 0 && h > 0 && n == h * w);
    out[threadIdx.x] = threadIdx.x % 64 + n / w;
}
enum class Mode { copy, negate = 77 };
template <class T> class View {
    T* rows[2];
    int pitch;
public:
    __device__ T& at(int i) const { return rows[i & 1][i * pitch]; }
};
template <class T, class... More>
__global__ void views(View<T> out, T* const* table, Mode mode, bool twice, More... more) {
    extern __shared__ float tile[];
    tile[threadIdx.x] = table[blockIdx.x % 4][threadIdx.x];
    __syncthreads();
    T x = tile[blockDim.x - 1 - threadIdx.x];
    if (mode == Mode::negate && twice) x = -x;
    out.at(threadIdx.x) = (x + ... + more);
}
void launch() {
    views<<<1, 1>>>(View<float>(), (float**)0, Mode::copy, true);
    views<<<1, 1>>>(View<short>(), (short**)0, Mode::copy, true, 1.0, 2);
}
__global__ void idle(int* out, int n) { while (n > 99) {} if (n > 99) *out = 1; }
__global__ void ptx(int* out) { asm("mov.u32 %0, %%laneid;" : "=r"(*out)); }
"""
GUARD = "(i | w) >> 32 == 0"
FAST = f"if ({GUARD}) q = (unsigned)i / (unsigned)w; else q = i / w;"


@pytest.fixture(scope="module")
def kernels():
    return definitions(SOURCE)


@pytest.fixture
def verdict(kernels, monkeypatch):
    def verdict(name, old="", new="", effort=verification.EFFORT, **fields):
        monkeypatch.setattr(verification, "EFFORT", effort)
        kernel, before = kernels[name]
        assert old in before
        versions = Versions(kernel, before, before.replace(old, new), **fields)
        return verification.verify([versions], [name], None, None)

    return verdict


def test_a_right_rewriting_is_verified_on_both_sides_of_its_guard(verdict):
    found = verdict("wide", "q = i / w;", FAST, 192, guards=(GUARD,))
    (check,) = found.kernels
    assert found.ok and 48 <= check.counted == found.launches < check.tried
    assert str(found).startswith(f"wide: verified on host: {check.counted} of {check.tried} made")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("wide", "q = i / w;", FAST.replace("(unsigned)", "(int)"), "out["),
        ("wide", "q = i / w;", FAST.replace("q = i / w", "q = w > 0 ? 0 : i / w"), "out["),
        ("narrow", "(i - shift) / w", "w > 0 ? (i - shift + 0u) / w : (i - shift) / w", "out["),
        ("narrow", "(i - shift) / w", "(i - shift) * 2 / 2 / w", "fails: signed integer overflow"),
        ("views", "x = -x", "x = sizeof(T) == 2 ? x : -x", "views<short, double, int>: out.rows["),
    ],
)
def test_a_wrong_rewriting_is_caught(verdict, name, old, new, message):
    found = verdict(name, old, new)
    assert not found.ok and message in found.mismatch and ", with grid (" in found.mismatch
    assert "verified" not in str(found)


def test_a_guard_that_is_off_by_one_is_caught(verdict):
    new = "(w <= 70001 ? (i - shift) / (w == 70001 ? 1 : w) : (i - shift) / w)"
    found = verdict("narrow", "(i - shift) / w", new, facts=(parse("w <= 70000"),))
    assert "w = 70001" in found.mismatch


def test_promises_are_kept_and_a_side_that_they_rule_out_is_named(verdict):
    new = "if (w > 0) out[threadIdx.x] = threadIdx.x + h"
    old = "out[threadIdx.x] = threadIdx.x % 64 + n / w"
    found = verdict("promised", old, new, 96, guards=("w > 0",))
    assert found.ok and found.launches
    assert str(found).endswith("but `w > 0` was never false") and "verified" not in str(found)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("idle", "no made launch counted (mostly it "), ("ptx", "the host cannot compile it")],
)
def test_a_kernel_on_which_no_launch_counts_is_not_verified(verdict, name, cause):
    found = verdict(name, effort=12)
    assert (found.ok, found.mismatch, found.launches) == (False, None, 0)
    assert str(found).startswith(f"{name}: not checked, as {cause}")
