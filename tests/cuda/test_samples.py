"""Kernels in many styles: each is rewritten, and leaves the buffers that it did."""

import pytest
from cuda_checks import KERNELS, needs_clang, needs_nvrtc, sample, unmeasured

from egraph_simp.cuda_files import cuda_report, headers
from egraph_simp.lowering.launch import gpu

pytestmark = needs_clang

NAMES = sorted(path.stem for path in KERNELS.glob("*.cu"))
# Between them, these take every kind of rewriting. The benchmark and a GPU run all the samples.
STYLES = [
    *("avg_pool_2d_grid", "half_bias", "macro_stencil", "no_ranges", "permute_struct"),
    *("reflect_pad", "ring_buffer", "tiled_transpose"),
]


@pytest.mark.parametrize("name", STYLES)
def test_the_likeliest_rewriting_verifies(name):
    source, launches = sample(name)
    report = unmeasured(source)
    # Only multipliers would help that one, and its loop may run just once.
    assert report.kernels[0].is_rewritten == (name != "no_ranges")
    verdict = report.verify(launches, "host")
    assert verdict.ok, verdict.mismatch
    assert bool(verdict.launches) == report.kernels[0].is_rewritten


@needs_nvrtc
def test_the_best_by_sass_is_kept_and_that_may_be_the_original():
    source, launches = sample("two_kernels")
    report = cuda_report(source)
    split, scale = report.kernels
    assert split.after.per_access < 0.6 * split.before.per_access
    assert split.after.spills == 0
    assert not scale.is_rewritten
    assert scale.after == scale.before
    assert report.source.endswith(source[source.index("// There is nothing") :])
    assert report.verify(launches, "host").ok


@needs_nvrtc
def test_a_template_among_host_code_is_measured():
    (kernel,) = cuda_report(sample("upsample_template")[0], arch="sm_80").kernels
    assert kernel.after.per_access < 0.6 * kernel.before.per_access


@needs_nvrtc
def test_a_kernel_that_nvrtc_refuses_is_left_alone():
    source = sample("channel_sum")[0].replace("0.f", "__builtin_flt_rounds()")
    (kernel,) = cuda_report(source).kernels
    assert not kernel.is_rewritten
    assert kernel.before is None
    assert "__builtin_flt_rounds" in str(kernel)


@pytest.mark.gpu
@pytest.mark.skipif(gpu.missing() is not None, reason=str(gpu.missing()))
@pytest.mark.parametrize("name", NAMES)
def test_the_chosen_rewriting_verifies_on_a_gpu(name):
    source, launches = sample(name)
    verdict = cuda_report(source).verify(launches, "cuda")
    assert verdict.ok, verdict.mismatch


SPLIT = "__global__ void k(int* out, int n) {{ int t = threadIdx.x; out[t/5*5 + t%5] = {}; }}"
HOST_CODE = '#include <cstdio>\nint main() { printf("host"); }\n'


@needs_nvrtc
@pytest.mark.parametrize(
    ("head", "value"),
    [
        (f"#include <mma.h>\n{HOST_CODE}", "nvcuda::wmma::mem_col_major"),
        (f"#include <cuda/std/cstdint>\n{HOST_CODE}", "cuda::std::int8_t(n)"),
        (f"#include <cuda.h>\n#include <math_constants.h>\n{HOST_CODE}", "CUDART_PI_F * n"),
        ("#include <cstdio>\ntypedef int (*step)(int);\n", "sizeof(step)"),
    ],
)
def test_a_kernel_that_needs_more_than_its_excerpt_is_measured(head, value):
    (kernel,) = cuda_report(head + SPLIT.format(value), fuel=0).kernels
    assert kernel.before, str(kernel)


@needs_nvrtc
def test_cubs_main_header_gives_way_to_those_of_the_collectives(monkeypatch):
    # The real compiles take seconds.
    monkeypatch.setattr(headers, "compiles", lambda line: "cub.cuh" not in line)
    file = "#include <cub/cub.cuh>\n#include <vector>\ncub::WarpScan<int> s; BlockOfOurs b;"
    assert headers.library_includes(file) == "#include <cub/warp/warp_scan.cuh>\n"


@needs_nvrtc
def test_a_linear_layout_gains_without_any_division():
    columns = (72, 144, 288, 512, 1024, 2048)
    layout = " ^ ".join(f"(t & {1 << bit} ? {column} : 0)" for bit, column in enumerate(columns))
    report = cuda_report(
        'extern "C" __global__ void place(int* out) {\n'
        f"    const int t = threadIdx.x % 64;\n    out[t] = {layout};\n}}\n"
    )
    (kernel,) = report.kernels
    assert kernel.is_rewritten and "?" not in report.source
    assert report.verify([{"grid": [1, 1], "block": [64, 1], "args": [{"int": 64}]}], "host").ok
