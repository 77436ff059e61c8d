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
