"""Whole programs must print the same after `optimize`, in the build that it saw and in another."""

from pathlib import Path

import pytest
from cuda_checks import needs_clang, needs_nvrtc, unmeasured
from programs import build, run_program

from egraph_simp.lowering.launch import nvrtc

pytestmark = needs_clang
PROGRAMS = Path(__file__).parent / "launched"


@pytest.mark.parametrize(("name", "edit_launches"), [("bodies", False), ("launches", True)])
def test_a_program_prints_the_same_in_both_builds(name, edit_launches, tmp_path):
    source = (PROGRAMS / f"{name}.cu").read_text()
    (tmp_path / "common.cuh").write_text((PROGRAMS / "common.cuh").read_text())
    report = unmeasured(source, edit_launches=edit_launches, include=[PROGRAMS])
    assert all(kernel.is_rewritten for kernel in report.kernels), str(report)
    for define in ((), ("OTHER",)):
        before, after = (run_program(own, tmp_path, define)[0] for own in (source, report.source))
        assert after == before


def test_two_files_may_each_have_a_kernel_of_one_name(tmp_path):
    def edited(divisor, rest):
        source = f"""#include <stdio.h>
        static __global__ void k(int w) {{ printf("%d\\n", 36 / ({divisor})); }}
        {rest}"""
        text = unmeasured(source, edit_launches=True).source
        assert "k_divisors(3)" in text
        return text

    build(edited("w * 3", "void other() { k<<<1, 1>>>(3); }"), tmp_path / "other.o", "-c")
    main = edited("w + 1", "void other(); int main() { k<<<1, 1>>>(3); other(); }")
    assert run_program(main, tmp_path, objects=[tmp_path / "other.o"])[0][:2] == ["9", "4"]


def test_two_files_may_each_have_an_overload_that_reads_a_private_member(tmp_path):
    def edited(name, rest):
        source = f"""#include <stdio.h>
        class {name} {{
            int w;
          public:
            {name}(int w) : w(w) {{}}
            __device__ int of(int i) const {{ return i / w; }}
        }};
        __global__ void k({name} s) {{ printf("%d\\n", s.of(36)); }}
        {rest}"""
        text = unmeasured(source, edit_launches=True).source
        assert "friend k_divisors;" in text
        assert "namespace {\n// The divisors of k." in text
        return text

    other = edited("Rows", "void other() { Rows s(3); k<<<1, 1>>>(s); }")
    build(other, tmp_path / "other.o", "-c")
    main = edited("Columns", "void other(); int main() { Columns s(4); k<<<1, 1>>>(s); other(); }")
    assert run_program(main, tmp_path, objects=[tmp_path / "other.o"])[0][:2] == ["9", "12"]


def test_a_launch_may_have_blanks_within_its_chevrons():
    source = """
    #define START(w) k<2> << <1, 1 >> > (out, w)
    template <int N> __global__ void k(int* out, int w) { out[threadIdx.x / w] = N; }
    void run(int* out) { k<1> << <1, 32 >> > (out, 3); START(4); }"""
    new = unmeasured(source, edit_launches=True).source
    assert "k<1> << <1, 32 >> > (out, k_divisors(3));" in new
    assert "k<2> << <1, 1 >> > (out, k_divisors(w))" in new


def test_what_a_restricted_pointer_writes_is_not_reached_through_its_base():
    source = """
    __global__ void k(float* out, const float* in, int n) {
        float* __restrict__ to = out + blockIdx.x * n;
        const float* __restrict__ from = in + blockIdx.x * n;
        for (int i = 0; i < n * 8; ++i) to[i / n + i % n] += from[i % n];
    }"""
    new = unmeasured(source, {"n": (1, 99)}).source
    assert "in[" in new
    assert "out[" not in new


@needs_nvrtc
def test_a_copy_repeats_no_destructor_and_leaves_nothing_unused():
    gain = "out[(t * n + n - 1) / n + t * n % n] = 1;"
    source = f"""
    struct Guard {{ float* at; __device__ ~Guard() {{ *at += 1; }} }};
    __global__ void guarded(float* out, int n) {{
        Guard guard{{out}};
        __shared__ float tile[4];
        const int t = threadIdx.x;
        tile[t] = 1; out[9] = tile[0]; {gain}
    }}
    __global__ void pruned(float* out, const float* in, int n) {{
        const int t = threadIdx.x;
        const float loaded = in[t], called = __expf(in[1]);
        const float removed = in[2];
        float set, elements[2];
        set = in[3]; elements[t & 1] = in[4];
        if (n < 0) out[0] = loaded + called + removed + set + elements[0];
        {gain}
    }}"""
    report = unmeasured(source, {"n": (1, 99)})
    assert report.source.count("Guard guard") == report.source.count("float removed") == 1
    assert "behind a test" in str(report.kernels[1])
    assert "warning" not in nvrtc.compile_cubin(report.source).log
