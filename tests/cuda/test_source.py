"""What is kept, what is reported, and what is refused."""

import functools
import re

import pytest
from cuda_checks import needs_clang, sample, unmeasured

from egraph_simp.cuda_files import optimize_cuda
from egraph_simp.errors import Error

pytestmark = needs_clang

FACTS = {"n": (1, 1000), "w": (1, 64)}


def kernel(body="", head="__global__ void k(float* out, int n, int w)"):
    return f"""{head} {{
    for (int i = 0; i < n; ++i) {{
        {body}
        out[i / w * w + i % w] = i % w;
    }}
}}
"""


def notes(source, variables=FACTS):
    return "\n".join(map(str, unmeasured(source, variables).kernels[0].notes))


def test_the_result_is_a_plain_string_that_tests_the_facts_it_needs():
    result = optimize_cuda(kernel(), FACTS, "w <= n", measure=False)
    assert type(result) is str
    assert re.search(r"if \((.*)\) {", result)[1] == "n <= 1000 && w >= 1 && w <= 64"
    assert result.endswith(kernel().partition("\n")[2])
    assert "out[i] =" in result


def test_all_but_the_body_keeps_its_bytes():
    before = "\ufeff#include <vector>\r\n/* caf\udce9 */\tint f(int a){return a/2*2+a%2;}  \n"
    after = 'int main() { k<<<1, 2>>>(0, 1, 2); puts("i / w"); }'
    result = unmeasured(before + kernel() + after, FACTS).source
    assert result.startswith(before + "__global__ void k(float* out, int n, int w) {")
    assert result.endswith("}\n" + after)
    assert result != before + kernel() + after


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("    ", "\t"),
        lambda text: text.rstrip(),
    ],
    ids=["crlf", "bom", "tabs", "no final newline"],
)
def test_a_file_is_written_as_it_was_saved(saved):
    source = sample("macro_stencil")[0] + kernel("// A comment.\n        int row = i / w;")
    assert unmeasured(saved(source), FACTS).source == saved(_rewritten(source))


@functools.cache
def _rewritten(source):
    return unmeasured(source, FACTS).source


def test_a_macro_continues_over_a_windows_line_ending():
    source = sample("max_pool")[0]
    result = unmeasured(source.replace("\n", "\r\n")).source
    assert result == unmeasured(source).source.replace("\n", "\r\n")


def test_comments_and_names_survive():
    body = "// Two a row.\nint row = i / w;  // from the top\nout[row] = row;  // stays"
    result = unmeasured(kernel(body).replace("i = 0", "i = threadIdx.x"), FACTS).source
    assert "// Two a row." in result
    assert re.search(r" row = .*;  // from the top\n", result)
    assert re.search(r"out\[row\] = .*;  // stays\n", result)


def test_an_edit_of_a_folded_constant_stops_the_compiler():
    assert "static_assert(NX == 96," in unmeasured(sample("macro_stencil")[0]).source


def test_a_second_run_changes_nothing():
    result = unmeasured(sample("ring_buffer")[0]).source
    assert unmeasured(result).source == result != sample("ring_buffer")[0]


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ('asm("" : : "r"(i));', "line 3: kept as written: inline PTX"),
        ("switch (i) { default: break; }", "line 3: kept as written: a switch"),
        ("\n#if FAST\nout[0] = 1;\n#endif\n", "line 4: kept as written: code under #if"),
        ("CHECK(i);", "line 3: kept as written: the macro CHECK"),
        ("int v = i; int* p = &v;", "line 3: v is not followed"),
        ("goto end; end:;", "k: unchanged at line 1: it has a goto"),
    ],
)
def test_what_is_skipped_is_reported(body, note):
    assert note in str(unmeasured(kernel(body), FACTS, define="CHECK(x)="))


def test_code_around_what_is_skipped_still_gains():
    assert "out[i] =" in unmeasured(kernel('asm("" : : "r"(i));'), FACTS).source


def test_the_missing_range_is_named():
    assert "a range for w may" in notes(kernel(), {"n": (1, 9)})
    assert not notes(kernel())


def test_no_fuel_changes_nothing():
    assert unmeasured(kernel(), FACTS, fuel=0).source == kernel()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (kernel("out[0] = 1"), r"a\.cu:[34]:\d+: expected ';'"),
        (kernel("out[0) = 1;"), r"a\.cu:3:14: expected '\]'"),
        (kernel()[:-2], r"a\.cu:5:6: expected '\}'"),
        ("these are no declarations ?", "a.cu:1:"),
        (kernel().replace("{", "{ __builtin_assume(n < 0);", 1), "contradict"),
        (" " * 4_000_001, "limit of 4,000,000 characters"),
        (b"bytes", "must be text"),
        (kernel("{" * 3000 + "}" * 3000), r"a\.cu:3:\d+: bracket nesting level exceeded"),
        (kernel("out[0] = missing;"), r"a\.cu:3:18: use of undeclared identifier 'missing'"),
        (kernel() + "int main() { return 1 +; }", r"a\.cu:7:24: expected expression"),
        ('#include "gone.h"\n' + kernel(), r"a\.cu:1:10: 'gone.h' file not found"),
    ],
    ids=[
        *("semicolon", "bracket", "brace", "prose", "contradiction", "size", "bytes"),
        *("nesting", "name", "host code", "header"),
    ],
)
def test_bad_source_is_refused(source, message):
    with pytest.raises(Error, match=message):
        unmeasured(source, FACTS, filename="a.cu")


@pytest.mark.parametrize(
    ("variables", "assume", "message"),
    [
        ({"width": (1, 9)}, (), "none has an integer parameter for width"),
        ({"n": "float32"}, (), "takes its type from the source"),
        ({"blockDim.x": (2048, None)}, (), "limits of the hardware"),
        ({}, "n +", "1:"),
    ],
)
def test_bad_facts_are_refused(variables, assume, message):
    with pytest.raises(Error, match=message):
        unmeasured(kernel(), variables, assume)


@pytest.mark.parametrize(
    "body",
    [
        "out[" + "(" * 200 + "i + 1" + ")" * 200 + "] = 0;",
        "out[" + " + ".join(["i"] * 3000) + "] = 0;",
        "{" * 200 + "out[i] = 0;" + "}" * 200,
        "".join(f"if (i == {n}) out[0] = 0; else " for n in range(1200)) + ";",
        "unsigned h = i; " + "h = h * h / 3 + h; " * 50 + "out[h] = 0;",
        "int h = i; " + "h = h < n ? h * 2 : h - n; " * 25 + "out[h] = 0;",
    ],
    ids=["brackets", "sum", "blocks", "else if", "wraps", "choices"],
)
def test_deep_code_is_kept_and_the_rest_still_gains(body):
    assert "i / w * w" not in unmeasured(kernel(body)).source


def test_a_macro_that_doubles_forty_times_is_refused():
    macros = "#define M0 i + i\n" + "".join(f"#define M{n + 1} M{n} + M{n}\n" for n in range(40))
    with pytest.raises(Error, match="44:13: macros expand to more than"):
        unmeasured(macros + kernel("out[M40] = 0;"))


@pytest.mark.parametrize(
    "body",
    [
        "Point p = point(i, w); out[p.row * w + p.column] = 1;",
        "int q, r; split(i, w, &q, &r); out[q * w + r] = 1;",
        "out[i / 8 * 8 + rest<8>(i)] = 1;",
    ],
)
def test_helpers_are_looked_through(body):
    helpers = """
    struct Point { int row, column; };
    __device__ Point point(int i, int w) { return {i / w, i % w}; }
    __device__ void split(int i, int w, int* q, int* r) { *q = i / w; *r = i % w; }
    template <int N> __device__ int rest(int i) { return i % N; }
    """
    assert "out[i] = 1;" in unmeasured(helpers + kernel(body), FACTS).source


def test_a_launch_bound_under_a_condition_is_no_fact():
    head = "#ifdef SMALL\n__launch_bounds__(32)\n#else\n__launch_bounds__(1024)\n#endif\n"
    body = "__global__ void k(int* out) { out[threadIdx.x] = threadIdx.x / 32; }"
    assert "] = 0" in unmeasured("__launch_bounds__(32) " + body).source
    assert "] = 0" not in unmeasured(head + body).source


def test_a_constant_in_a_launch_bound_is_checked():
    head = "#define THREADS 32\n__global__ void __launch_bounds__(THREADS) k(int* out)"
    result = unmeasured(head + " { out[threadIdx.x] = threadIdx.x / 32; }").source
    assert "static_assert(THREADS == 32," in result


@pytest.mark.parametrize(
    "body",
    [
        "do { __builtin_assume(n < w); } while (0); out[0] = n % w + 1;",
        "auto i = n, d = w; out[0] = i / d * d + i % d + 1;",
        "auto at = [&](int i) { return i / w * w + i % w; }; out[0] = at(n) + 1;",
        "auto at = [=](int i) -> int { return i / w * w + i % w; }; out[0] = at(n) + 1;",
        "int d[2]; d[0] = n / w; d[1] = n % w; out[0] = d[0] * w + d[1] + 1;",
        "below(n, w); out[0] = n % w + 1;",
        "const Extent e{n, w}; out[0] = e.rows / e.columns * w + n % e.columns + 1;",
    ],
    ids=["do once", "autos", "lambda", "lambda with copies", "digits", "assuming helper", "struct"],
)
def test_what_is_looked_through(body):
    source = f"""struct Extent {{ int rows, columns; }};
__device__ void below(long v, long bound) {{ __builtin_assume(v < bound); }}
__global__ void k(int* out, int n, int w) {{ {body} }}"""
    promise = "{ __builtin_assume(n > 0 && n < 999 && w > 0);"
    result = unmeasured(source.replace("int w) {", f"int w) {promise}")).source
    assert re.search(r"out\[0] = (n|i|e.rows) \+ 1;", result)
    assert not set("/%") & set(re.sub("//.*", "", result))


DIVIDES = "__global__ void k(int* o, int d) { __builtin_assume(d > 0); *o = int(threadIdx.x) / d; }"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"arch": 8.6}, "arch must be a name such as 'sm_90', not 8.6"),
        ({"measure": "no"}, "measure must be True or False"),
        ({"host_multipliers": [1]}, "host_multipliers must be True or False"),
        ({"filename": 3}, "filename must be text or a path"),
        ({"without": 7}, "7"),
    ],
)
def test_a_setting_of_the_wrong_type_is_named(setting, message):
    with pytest.raises(Error, match=message):
        unmeasured(DIVIDES, **setting)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(12, "must map"), ({"d": 2.5}, "d is of type int"), ({"d": 2**40}, "outside its range")],
)
def test_multipliers_refuse_what_the_kernel_could_not_be_given(arguments, message):
    (kernel,) = unmeasured(DIVIDES, host_multipliers=True).kernels
    with pytest.raises(Error, match=message):
        kernel.multipliers(arguments)
