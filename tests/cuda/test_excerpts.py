"""A kernel that is cut out of its file compiles by itself, under NVRTC and on the host."""

from cuda_checks import definitions, needs_nvrtc

from egraph_simp.cuda_files.headers import OPTIONS
from egraph_simp.cuda_files.versions import Versions
from egraph_simp.lowering.launch import host, host_compiler, nvrtc

SOURCE = """
#include <cstdint>
#include <cstdlib>
#include <type_traits>
#include <vector>
#define DEPRECATED(declaration, hint) declaration __attribute__((deprecated(hint)))
#define CHECK(x) check(Tensor{x})
#define INSTANTIATE(T) template void launch<T>(T*);
struct Tensor { std::vector<int> sizes; };
DEPRECATED(
    int old_size(Tensor t),
    "use size");
[[noreturn]]
void check(Tensor) { exit(1); };
namespace ops {
template <class T> struct Sizes {
    Sizes() = default;
    explicit Sizes(const std::vector<T>& v) : at{v[0]} {}
    template <class F> void each(F f, std::vector<T> more) const;
    constexpr int rank() const { return 1; }
    __device__ T first() const { return at[rank() - 1]; }
    T at[1];
};
template <class T> __global__ void k(T* out, Sizes<int64_t> sizes) {
    cudaGridDependencySynchronize();  // It needs no Tensor, and no check.
    __extension__ union { int i; float f; } u = {1};
    if constexpr (std::is_same_v<T, float>) __stcs(out, u.f / sizes.first());
}
template __global__ void k<float>(float*, Sizes<int64_t>);
template <class T> void launch(T* out) { k<T><<<1, 1>>>(out, {}); }
INSTANTIATE(float)
INSTANTIATE(int)
}
#ifdef STANDALONE
int main() { CHECK(); }
#endif
"""


@needs_nvrtc
def test_host_code_is_left_out_however_it_is_declared():
    ((kernel, text),) = definitions(SOURCE).values()
    assert sorted(kernel.instances) == ["ops::k<float>", "ops::k<int>"]
    assert nvrtc.compile_cubin(text, options=OPTIONS, kernels=kernel.instances).image
    text = Versions(kernel, text, text).host_preludes[0] + text
    program = host.program_text(text, dict.fromkeys(kernel.instances, ()))
    with host_compiler.program(program, ["-c"]) as path:
        assert b"es_kernel_k" in path.read_bytes()
