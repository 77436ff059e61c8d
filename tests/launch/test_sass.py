import pytest

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import nvrtc, sass

pytestmark = pytest.mark.skipif(not sass.available(), reason="needs the cuda extra")

SOURCE = """
extern "C" __global__ void empty() {}
extern "C" __global__ void fused(float* a) { a[0] = a[1] * a[2] + a[3]; }
extern "C" __global__ void divide(long long* a) { a[0] = a[1] / a[2]; }
extern "C" __global__ void nest(int* a, const int* b, int n) {
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
#pragma unroll 1
    for (int j = 0; j < n; ++j) a[i * n + j] = b[j];
    a[i] += b[i] + b[i + n];
  }
}
__global__ void mangled(int* a) { atomicAdd(a, a[threadIdx.x]); }
"""
PATHS = """
#define KERNEL(name) extern "C" __global__ void name(unsigned long long* a, unsigned n)
__device__ __noinline__ unsigned long long slow(unsigned long long x) { return x * x * x / 7; }
KERNEL(bypassed) { a[0] = a[1] / n; }
KERNEL(inverse) { a[0] = ~0ull / n; }
KERNEL(trapping) { if (n > 9) { a[0] = ~0ull / n; __trap(); } a[0] = n; }
KERNEL(detour) { unsigned long long x = n; if (n > 9) x = slow(x); a[0] = x; }
KERNEL(indirect) { a[0] = ((int (*)(int))a[1])(n); }
KERNEL(endless) { for (;;) atomicAdd(a, n); }
KERNEL(unrolled) {
#pragma unroll 8
  for (int i = 0; i < n; ++i) a[i * 32] = i;
}
KERNEL(counted) {
#pragma unroll 4
  for (int i = 0; i < 400; ++i) a[i * n] = i;
}
"""
CROWDED = """
extern "C" __global__ void __launch_bounds__(1024, 2) fused(volatile float* a) {
  float held[48];
#pragma unroll
  for (int i = 0; i < 48; ++i) held[i] = a[i];
#pragma unroll
  for (int i = 0; i < 48; ++i) a[i] = held[47 - i];
}
"""


@pytest.fixture(scope="module")
def batch():
    requests = {
        "plain": (SOURCE,),
        "blackwell": (SOURCE, "sm_120"),
        "nothing": ("",),
        "unfused": (SOURCE, "sm_90", ["--fmad=false"]),
        "paths": (PATHS,),
        "crowded": (CROWDED,),
    }
    cubins = [nvrtc.compile_cubin(*request) for request in requests.values()]
    return dict(zip(requests, sass.disassemble(cubins), strict=True))


def opcodes(kernel):
    return [sass.opcode(text) for text in kernel.code]


def test_each_cubin_keeps_its_own_kernels(batch):
    assert list(batch["plain"]) == ["_Z7mangledPi", "divide", "empty", "fused", "nest"]
    assert batch["nothing"] == {}
    assert "FFMA" in opcodes(batch["plain"]["fused"])
    assert "FFMA" not in opcodes(batch["unfused"]["fused"])


@pytest.mark.parametrize("which", ["plain", "blackwell", "unfused"])
def test_the_hot_loop_is_the_innermost(batch, which):
    nest = batch[which]["nest"]
    inner, outer = nest.loops
    assert outer.encloses(inner)
    assert (nest.hot, inner.accesses, outer.accesses) == (inner, 2, 6)
    assert nest.per_access == inner.instructions / 2


def test_padding_and_slow_paths_are_left_out(batch):
    assert opcodes(batch["plain"]["empty"])[1:] == ["EXIT"]
    divide = opcodes(batch["plain"]["divide"])
    assert "CALL" in divide
    assert "RET" not in divide


def test_without_a_loop_the_whole_kernel_is_hot(batch):
    fused, empty = batch["plain"]["fused"], batch["plain"]["empty"]
    assert fused.per_access == fused.instructions / 4
    assert empty.per_access == empty.instructions
    assert batch["plain"]["_Z7mangledPi"].hot.accesses == 2


def test_a_subroutine_counts_only_where_it_runs(batch):
    bypassed, inverse, trapping, detour = map(
        batch["paths"].get, ("bypassed", "inverse", "trapping", "detour")
    )
    assert 20 < bypassed.executed < bypassed.instructions
    assert inverse.executed > inverse.instructions + 40
    assert trapping.executed < trapping.instructions
    assert detour.executed <= detour.instructions


def test_every_kernel_has_a_count(batch):
    assert batch["paths"]["indirect"].trace.accesses == 2
    assert batch["paths"]["endless"].executed > 0


def test_a_loop_runs_once_unless_its_bounds_are_constants(batch):
    unrolled, counted = batch["paths"]["unrolled"], batch["paths"]["counted"]
    assert (unrolled.hot.accesses, unrolled.trace.accesses) == (8, 1)
    assert (counted.hot.accesses, counted.trace.accesses) == (4, 400)
    assert counted.executed > 100 * counted.hot.instructions


def test_registers_and_spills(batch):
    crowded, light = batch["crowded"]["fused"], batch["plain"]["fused"]
    assert light.spills == 0 < crowded.spills
    assert 0 < light.registers < crowded.registers <= 32


def test_measure_takes_an_architecture_with_a_suffix():
    assert sass.measure('extern "C" __global__ void k() {}', "sm_90a")["k"].code[-1] == "EXIT"


def test_a_missing_disassembler(monkeypatch):
    monkeypatch.setattr("cuda.pathfinder.find_nvidia_binary_utility", lambda name: None)
    assert not sass.available()
    with pytest.raises(Error, match="nvdisasm is missing"):
        sass.measure("")
