"""What a rewriting leaves as it was, and what it tests at run time."""

import re

import pytest
from cuda_checks import needs_clang, needs_nvrtc, unmeasured

from egraph_simp.cuda_files import cuda_report
from egraph_simp.lowering.launch import nvrtc

pytestmark = needs_clang

MACROS = """#define EACH(i, n) for (int i = threadIdx.x; i < (n); i += blockDim.x)
#define AT(row, column) ((row) * w + (column))
#define HALF(x) x / 2
__device__ int twice(int x) { return 2*x; }
"""
# Each body comes with what it becomes.
EDITS = {
    "around": (
        "EACH(i,n)  out[i/w*w + i%w]=twice( AT(i,n) ) ;  /* kept */",
        "EACH(i,n)  out[i]=twice( AT(i,n) ) ;  /* kept */",
    ),
    "whole_macro": ("EACH(i, n) out[AT(i / w, i % w)] = 1;", "EACH(i, n) out[i] = 1;"),
    "lines": (
        "// Digits.\r\n  int q = n / w;  // row\r\n  int r = n % w;\r\n  out[q * w + r] = 1;",
        "// Digits.\r\n  out[n] = 1;",
    ),
    "declarators": (
        "int q = n / w, k = 3 * n, r = n % w; out[q * w + r] = k;",
        "int k = 3 * n; out[n] = k;",
    ),
    "long_arithmetic": (
        "long long m = n; out[m / w * w + m % w + m * w] = 1;",
        "long long m = n; out[m + m * w] = 1;",
    ),
    "hidden_name": (
        "int m = n; { int n = m / w * w + m % w; out[n] = 1; }",
        "int m = n; { int n = m; out[n] = 1; }",
    ),
    "remainder_beside_its_quotient": ("int q = n / w, r = n % w; out[q] = r;",) * 2,
}


def kernels(bodies, head=""):
    each = "__global__ void {}(int* out, int n, int w) {{\r\n  {}\r\n}}\r\n"
    return head + "".join(each.format(*pair) for pair in bodies.items())


def test_only_the_expressions_that_gain_are_touched_and_only_once():
    before, after = (kernels({k: pair[n] for k, pair in EDITS.items()}, MACROS) for n in (0, 1))
    assert unmeasured(before).source == after
    assert unmeasured(after).source == after


def test_a_new_body_keeps_the_text_of_statements_that_stay():
    body = "__builtin_assume(w > 64 && blockDim.x == 32); int q, r; split(threadIdx.x, w, q, r);"
    body += "\r\n  EACH(i, n) {\r\n    out[AT(q,r)] += i;\r\n    out[ i ]*=HALF(3.f);\r\n  }"
    split = "__device__ void split(int x, int d, int& q, int& r) { q = x / d; r = x % d; }\r\n"
    result = unmeasured(kernels({"k": body}, MACROS + split)).source
    assert "out[ i ]*=HALF(3.f);" in result
    assert "split(threadIdx" not in result


@needs_nvrtc
def test_a_variable_that_only_another_build_reads_draws_no_warning():
    body = "int q = threadIdx.x / w; out[q * w] = 1;\n#ifdef OTHER\nout[q] = 2;\n#endif\n"
    result = unmeasured(kernels({"k": body}), FACTS).source
    assert "out[0] = 1;" in result
    assert "warning" not in nvrtc.compile_cubin(result).log


USE = "out[threadIdx.x] += threadIdx.x % w + threadIdx.x / w;"
FACTS = {"w": (32, 99), "threadIdx.x": (0, 31), "n": (1, 9)}
COPIED = {
    "plain": USE,
    "shared": "const int t = threadIdx.x; __shared__ int s[64]; s[t] = t % w; __syncthreads();"
    f" out[t] = s[blockDim.x - 1 - t]; {USE}",
    "counting": f"static int calls; {USE} if (threadIdx.x == 0) out[64] = ++calls;",
}
NOT_COPIED = {
    "inner": (f"{{ __shared__ int s; s = 1; }} {USE}", "declares a shared or static variable"),
    "late": (f"{USE} __shared__ int s; s = 1;", "code with effects comes before"),
    "defining": (f"{USE}\n#undef AT\n", "a copy of its directives"),
    "labelled": (f'{USE} asm("again: ");', "inline PTX"),
    "marked": (f"{USE} done: out[0] = 1;", "a label"),
    "tagged": (f"struct Tag; {USE} out[0] = ++tally<Tag>;", "a class of its own"),
}


def test_a_copy_runs_no_constructor_twice_and_hides_no_name_of_a_macro():
    source = f"""__device__ int n32 = 9;
    #ifndef BIAS
    #define BIAS() n32
    #endif
    template <class T> __global__ void built(int* out, int w) {{
        T tick(out);
        __shared__ int s;
        {USE}
    }}
    __global__ void biased(int* out, long long n, long long w) {{
        for (long long i = threadIdx.x; i < n; i += blockDim.x) {{
            out[i] = i / w;
            out[i] += BIAS();
        }}
    }}"""
    report = unmeasured(source, FACTS)
    assert "code with effects comes before" in str(report.kernels[0])
    assert "(int)n" in report.source and report.source.count("int n32 ") == 1


@pytest.mark.parametrize("pragma", ["#pragma unroll U", '_Pragma("unroll U")'])
def test_a_constant_stays_for_a_pragma(pragma):
    loop = f"{pragma}\r\nfor (int j = 0; j < n; j++) out[j] += 2;"
    source = kernels({"k": f"const int U = 4;\r\n{loop} out[(threadIdx.x % 8 * U + 1) / U] = 1;"})
    result = unmeasured(source).source
    assert "/ U" not in result and "U = 4;" in result


def test_no_variable_is_left_for_an_assertion_alone():
    body = "const int q = n / w;\r\nassert(q < 9);\r\nout[q * w + n % w] = 1;"
    asserting, plain = unmeasured(kernels({"a": body, "b": body.replace("assert", "//")})).kernels
    assert plain.is_rewritten and not asserting.is_rewritten


def test_facts_are_tested_for_the_whole_block_and_nothing_is_declared_twice():
    source = kernels(COPIED | {name: body for name, (body, _) in NOT_COPIED.items()})
    source = f"template <class T> __device__ int tally;\r\n{source}"
    report = unmeasured(source, FACTS)
    assert re.findall(r"if \((w.*)\) {", report.source) == ["w >= 32 && blockDim.x <= 32"] * 3
    for word in ("__shared__", "static"):
        assert report.source.count(word) == source.count(word)
    for kernel, (_, cause) in zip(report.kernels[3:], NOT_COPIED.values(), strict=True):
        assert not kernel.is_rewritten
        assert cause in str(kernel)
    launches = [
        {"kernel": name, "grid": [1], "block": [block], "args": [{"int": 65}, 0, w]}
        for name in ("plain", "shared")
        for block, w in ((32, 40), (32, 7), (64, 40))
    ]
    verdict = unmeasured(source, FACTS, kernels=["plain", "shared"]).verify(launches, "host")
    assert verdict.ok, verdict.mismatch
    assert unmeasured(report.source, FACTS).source == report.source


def test_the_test_of_a_fact_neither_overflows_nor_divides_by_zero():
    source = """__global__ void k(long long* out, long long a, long long b) {
        if (a > 0 && b > 0 && a < 99999 && b < 99999) out[0] = 77 / (a * b) + a % b; }"""
    report = unmeasured(source, assume=["a * b <= 2**20", "a % b == 0"])
    points = ((6, 3), (5, 0), (2**62, 2**62), (-(2**63), -1), (7, 2))
    launches = [{"grid": [1], "block": [1], "args": [{"long long": 1}, *p]} for p in points]
    assert "b != 0 && " in report.source
    assert report.verify(launches, "host").ok


def test_host_multipliers_are_defined_where_the_facts_fail():
    report = unmeasured(kernels({"k": USE}), {"w": (1, 99)}, host_multipliers=True)
    assert "if (w < 1 || w > 99) return {};" in report.source
    assert not any(report.kernels[0].multipliers({"w": 0}))


@needs_nvrtc
def test_facts_that_pay_are_guessed_and_a_loop_of_one_trip_gets_no_set_up():
    source = """
    __global__ void wide(float* x, long long a, long long b, long long c) {
        const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
        x[i % a + i / a % b * 3 + i / a / b % c * 5 + (i / c) % a] = 1;
    }
    __global__ void bias(float* x, const float* b, int n, int inner, int c) {
        __builtin_assume(inner > 0 && c > 0 && n < 99999 && gridDim.x < 999);
        for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
            x[i] += b[i / inner % c];
    }
    __global__ void heads(float* x, int size) {
        const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        x[i / size + i % size * 99] = 1;
    }
    constexpr int kSize = 64;
    void run(float* x) { heads<<<9, 128>>>(x, kSize); }"""
    report = cuda_report(source)
    wide, bias, _ = report.kernels
    assert "if (size == 64) {" in report.source
    assert wide.after.executed < 0.75 * wide.before.executed
    assert wide.after.instructions > wide.before.instructions
    assert "a >= 1 && a <= (1 << 30)" in report.source
    assert re.fullmatch("bias: unchanged at line 9: .*", str(bias).partition("\n")[0])
    shapes = ((3, 4, 5), (2**40, 2, 1))
    launches = [
        {"kernel": "wide", "grid": [2], "block": [32], "args": [{"float": 999}, *shape]}
        for shape in shapes
    ]
    for size in (64, 63):
        launches.append({**launches[0], "kernel": "heads", "args": [{"float": 9999}, size]})
    assert report.verify(launches, "host").ok
