"""Files with headers, flags and configurations, and C++ whose meaning only a compiler knows."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys

import numpy as np
import pytest
from cuda_checks import needs_clang, needs_nvrtc, unmeasured

from egraph_simp.cli import main
from egraph_simp.cuda_files import cuda_report
from egraph_simp.errors import Error
from egraph_simp.frontend.parsing import clang
from egraph_simp.lowering.launch import nvrtc
from egraph_simp.lowering.launch.interface import Launch
from egraph_simp.lowering.launch.launcher import compiled

pytestmark = needs_clang
GAIN = "out[32 + t / 7 * 7 + t % 7] = 1;"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kernel(body, before="", name="k"):
    head = f"__global__ void {name}(int* out, int n)"
    return f"{before}\n{head} {{\nint t = threadIdx.x;\n{body}\n{GAIN}\n}}\n"


def buffers(source, names, head=""):
    """Runs each kernel on the host, on a row of its own."""
    calls = "".join(f"{name}(out + {64 * row}, n);" for row, name in enumerate(names))
    with compiled(
        f"{head}{source}\nvoid all(int* out, int n) {{{calls}}}", "all", "host"
    ) as launch:
        return launch(Launch([1], [16], [np.zeros((len(names), 64), np.int32), 5]))[0].tolist()


HEADER = """
#pragma once
#define next_row i += 3
#define RESTRICT __restrict__
#undef SLOT
#define SLOT(x) ((x) % 4)
#define EACH(i, n) for (int i = threadIdx.x; i < (n); i += blockDim.x)
#define MINUS(x) -x
#define PASTED(a, b) a##b
typedef long long index_t;
namespace fast { __device__ inline int pad(int x) { return x + 1; } }
namespace lib { constexpr int WIDTH = 4; }
namespace own { __device__ inline int abs(int x) { return x ^ 1; } }
__device__ inline void perm(int& i) { i ^= 5; }
__device__ inline void atomicClaim(int& slot) { slot = 9; }
struct View { const int& at; };
__device__ inline View view(const int& x) { return {x}; }
__device__ inline decltype(auto) pass(const int& x) { return (x); }
struct Shape {
    int rows, columns;
    __device__ int& operator[](int d) { return d ? columns : rows; }
    __device__ int at(int row, int column) const { return row * columns + column; }
};
__device__ const int* saved;
__device__ inline void save(int* out, const int& x) { *out += 1; saved = &x; }
__device__ inline void hand_on(int* out, const int& x) { save(out, x); }
__device__ inline void spoil(int* out, const Shape& s) { *out += 1; const_cast<Shape&>(s)[0] = -7; }
__device__ inline int load(const int* from, const Shape& s) { return from[s.at(1, s.rows) % 9]; }
__device__ inline Shape split(int i, const Shape& s) {
    Shape digits;
    digits.rows = i / s.columns;
    digits.columns = i % s.columns;
    return digits;
}
__device__ inline int changed(int& x) { x = -9; return 1; }
__device__ inline int changed(const int& x) { return 2; }
struct Derived : Shape { int rows; };
template <class T, int N> struct Sizes {
    T items[N];
    __device__ const T& operator[](int i) const { return items[i]; }
};
template <int N> __device__ int offset(int i, const Sizes<int, N>& sizes) {
    int total = 0, stride = 1;
    for (int axis = 0; axis < N; ++axis) {
        total += i % sizes[axis] * stride;
        i /= sizes[axis];
        stride *= sizes[axis];
        if (axis == N - 1) break;
    }
    return total + i * stride;
}
"""
BEFORE = """
#define SLOT(x) ((x) % 8)
#include "{header}"
#define TILE 8
#pragma push_macro("TILE")
#undef TILE
#define TILE 4
#pragma pop_macro("TILE")
#define DIGIT 3
using namespace fast;
__device__ long long pad(long long x) {{ return x + 2; }}
"""
MEANINGS = {
    "header_macro": "int i = t; next_row; out[t] = i;",
    "redefined_macro": "out[t] = SLOT(t);",
    "restored_macro": "out[t] = t % TILE;",
    "pasted_constant": "int xDIGIT = t, x3 = -t; out[t] = PASTED(x, DIGIT) + x3;",
    "overload": "out[t] = pad(t);",
    "hidden_constant": "constexpr int WIDTH = 8; { using namespace lib; out[t] = t % WIDTH; }",
    "own_abs": "using own::abs; out[t] = abs(t);",
    "reference_argument": "int i = t; perm(i); atomicClaim(n); out[t] = i + n;",
    "product_in_a_for": "int j = 5; for (n*n, j = 0; j < 3; ++j) {} out[t] = j;",
    "subscript_operator": "Shape s{n, 4}; int old = s.rows; s[0] = 9; out[t] = s.rows - old;",
    "hidden_member": "Derived d{{n, 4}, 2}; out[t] = d.rows * 9 + d.Shape::rows;",
    "temporary": "const int& old = n + 0; n += out[t] + 1; out[t] = n - old;",
    "kept_reference": "int i = t; View v = view(i); i += 3; out[t] = v.at;",
    "returned_reference": "int i = t; const int& r = pass(i); i += 3; out[t] = r;",
    "reference_handed_on": "int i = t; hand_on(out + t, i); i = -9; out[t] += *saved;",
    "const_cast_in_a_helper": "Shape s{t, n}; spoil(out + t, s); out[t] += s.rows;",
    "value_category": "int i = t; out[t] = changed(i + 0); out[t] += i;",
    "declarators": "int (i) = t; int j(t), k{n}; out[t] = i + j * k;",
    "carriage_return": "int i = t; // the start\r i += 3;\nout[t] = i;",
    "wide_characters": '/* é€ */ int i = t + sizeof("é"); /* é */ out[t] = i / 2;',
}


def test_names_and_macros_mean_what_the_compiler_says(tmp_path):
    (tmp_path / "own.cuh").write_text(HEADER)
    source = BEFORE.format(header=tmp_path / "own.cuh")
    source += "".join(kernel(body, name=name) for name, body in MEANINGS.items())
    result = unmeasured(source).source
    assert GAIN not in result
    before, after = (
        dict(zip(MEANINGS, buffers(s, MEANINGS), strict=True)) for s in (source, result)
    )
    assert after == before


@pytest.mark.parametrize(
    "body",
    [
        "EACH(i, 9) { index_t j = i; out[j / n * n + j % n] = 2; }",
        "const Shape s{9, n}; out[s.at(t / n, t % n)] = 2;",
        "const Sizes<int, 2> sizes{{n, 3}}; out[offset(t, sizes)] = 2;",
        "Shape s{9, n}; load(out, s); const Shape d = split(t, s); out[s.at(d.rows, t % n)] = 2;",
    ],
    ids=["macro and typedef", "member function", "loop in a template", "helper that loads"],
)
def test_a_header_is_seen_through(body, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "own.cuh").write_text(HEADER)
    source = kernel(body, '#include "own.cuh"').replace("int* out", "int* RESTRICT out")
    report = unmeasured(source, {"n": (1, 9)}, include=[tmp_path / "include"])
    assert re.search(r"out\[[ijt]\] = 2;", report.source), report.source
    assert report.verify([{"grid": [1], "block": [9], "args": [{"int": 64}, 4]}], "host").ok


def test_tokens_that_would_run_together_keep_their_macro():
    source = kernel("out[t] = MINUS(-t);", "#define MINUS(x) -x")
    assert "MINUS(-t)" in unmeasured(source).source


CONFIGURED = """
#ifndef SIZE
#define SIZE 4
#endif
#ifdef OTHER
#define STEP(x) x -= 20
typedef unsigned word;
__device__ int shifted(int x) { return x + 1; }
#else
#define STEP(x)
typedef int word;
__device__ int shifted(int x) { return x; }
#endif
constexpr int kTwice = 2 * SIZE;
__device__ int tile(int x) { return x / SIZE; }
"""
CONFIGURABLE = {
    "constant": "out[t] = t / SIZE / 3 + t % kTwice;",
    "through_a_helper": "out[t] = tile(t) / 3 + shifted(t) % 2;",
    "type": "word w = t - 4; auto v = w; out[t] = w / 2 % 9 + v / 3 % 9 + (word)(t - 4) / 5 % 9;",
    "statement_macro": "int i = t; STEP(i); out[t] = i / 4 * 4 + i % 16;",
    "skipped_code": "int i = t;\n#ifdef OTHER\ni -= 20;\n#endif\nout[t] = i % 16;",
    "skipped_jump": "for (int i = 0; i < 2 * n; ++i) {\n#ifdef OTHER\nif (i == 1) break;\n#endif\n"
    "out[t] += i / 2 + i % 2; }",
    "skipped_head": "int i = t;\n#ifdef OTHER\nif (t > 3)\n#endif\ni = 2;\nout[t] = i / 2u;",
    "skipped_arm": "if (t < 4) { out[t] = 1;\n#ifdef OTHER\n} else {\n#endif\nout[t] += t / 4; }",
    "skipped_declaration": "int i = t; {\n#ifndef OTHER\nint i = 2;\n#endif\ni += 1; } out[t] = i;",
}


def test_a_rewriting_holds_for_another_configuration():
    source = CONFIGURED + "".join(kernel(body, name=name) for name, body in CONFIGURABLE.items())
    result, other = unmeasured(source).source, "#define OTHER\n#define SIZE 2\n"
    assert GAIN not in result
    assert buffers(result, CONFIGURABLE, other) == buffers(source, CONFIGURABLE, other)


def test_each_folded_constant_is_checked_once():
    before = """
    #define ROWS (2 * 4)
    constexpr long long SPAN = 1LL << 33;
    namespace config { const int TILE = 8; enum class Mode { kFast = 2 }; }
    __device__ int tile_of(int i) { return i / config::TILE / ROWS; }"""
    source = kernel("out[t] = tile_of(t) / 3 + t % SPAN + t * (int)config::Mode::kFast;", before)
    result = unmeasured(unmeasured(source).source).source
    assert sorted(re.findall(r"static_assert\((.*), ", result)) == [
        "(long long)::config::Mode::kFast == 2",
        "::config::TILE == 8",
        "ROWS == (2 * 4)",
        "SPAN == 8589934592ll",
    ]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (kernel('#include "step.inc"'), "it has an #include"),
        (kernel("") + kernel("out[0] = HERE;", "#define HERE __LINE__", "j"), "__LINE__"),
        (kernel("out[0] = __COUNTER__;"), "__COUNTER__"),
        ("#define K(name) __global__ void name(int* p) { *p = 1; }\nK(k)", "a macro defines it"),
        (kernel("{\n#ifdef A\nint n = 1;\n#endif\nout[0] = n; }"), "may declare another n"),
    ],
    ids=["include", "line", "counter", "macro", "declaration"],
)
def test_a_kernel_is_left_alone_with_the_cause(source, cause, tmp_path):
    (tmp_path / "step.inc").write_text("t += 3;")
    report = unmeasured(source)
    assert report.source == source
    assert cause in str(report.kernels[0])


@needs_nvrtc
def test_what_only_clang_refuses_costs_only_the_kernels_that_it_touches():
    source = "typedef long long int64_t;" + kernel("int64_t i = t;") + kernel("", name="j")
    touched, other = unmeasured(source, filename="a.cu").kernels
    assert "unchanged at line 2: clang cannot follow it: a.cu:1:19: typedef redefinition" in str(
        touched
    )
    assert other.is_rewritten


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_call_in_host_code_that_only_clang_refuses_does_no_harm():
    host = "#include <vector>\nfloat root(std::vector<float>& v) { return rsqrtf(v[0]); }"
    assert unmeasured(kernel("", host)).kernels[0].is_rewritten
    with pytest.raises(Error, match="no matching function for call to 'rsqrtf'"):
        unmeasured(kernel("", host.replace("v[0]", "v")))


def test_what_nvcc_declares_needs_no_include():
    body = "__stcs(out + t, __ldcs(out + 1));"
    source = kernel(body) + "bool f(float x) { return isfinite(x) && clock() > 0; }"
    assert unmeasured(source).kernels[0].is_rewritten


@needs_nvrtc
def test_a_rewriting_leaves_nothing_unused():
    split = "static __device__ void split(int x, int& q, int& r) { q = x / 7; r = x % 7; }"
    body = "int tag = out[t], q, r; split(t, q, r); out[q * 7 + r] = (t * 4 + tag * 8) % 4;"
    result = unmeasured(kernel(body, split)).source
    assert "out[t] = 0;" in result
    assert "warning" not in nvrtc.compile_cubin(result).log


@pytest.mark.parametrize("value", ["keep(t)", "q[t]", "*q", "q"])
def test_an_unused_variable_stays_if_its_value_may_have_an_effect(value):
    source = f"""__device__ int count;
    __device__ int keep(int a, int b = ++count) {{ return a + b; }}
    template <class P> __global__ void k(int* out, P q) {{
        const int t = threadIdx.x;
        const unsigned char u = {value};
        out[t] = (t * 256 + u) / 256;
    }}"""
    result = unmeasured(source).source
    assert "out[t] = t;" in result and f"u = {value};" in result


def test_a_fixed_width_type_is_not_spelt_as_long():
    body = "int64_t i = (int64_t)t * n; ((int64_t*)out)[t] = i / 7 * 7 + i % 7;"
    assert not re.search(r"\blong\b", unmeasured(kernel(body)).source.replace("long long", ""))


def test_no_multiplier_follows_a_parameter_pack():
    head = "template <class... More> __global__ void k(int* out, unsigned n, More... more)"
    source = head + " { out[0] = threadIdx.x / n; }"
    assert head in unmeasured(source, {"n": (1, 9)}, host_multipliers=True).source


def test_an_operator_in_a_template_may_change_an_integer():
    source = """struct S {}; __device__ void operator+(S, int& x) { x = -9; }
    template <class T> __global__ void k(int* out, T s) { int i = 1; s + i; out[0] = i / 2; }"""
    assert "i is not followed" in str(unmeasured(source))


@needs_nvrtc
def test_a_template_is_measured_as_its_host_code_launches_it():
    source = """
    struct Size { int n; int host_only() const { return n; } };
    __device__ int twice(int x) { return 2 * x; }
    template <int (*f)(int), class T> __global__ void k(T* out, Size s) { out[0] = f(s.n); }
    template <class T> void launch(T* out) { k<twice><<<1, 1>>>(out, Size{1}); }
    void run(double* out) { launch(out); }"""
    assert cuda_report(source, fuel=0).kernels[0].before


def test_the_flags_reach_the_compiler(tmp_path, capsys):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "own.h").write_text("#if GONE || SIZE != 4\n#error wrong flags\n#endif\n")
    (tmp_path / "in.cu").write_text(kernel("", "#include <own.h>\nconsteval int f() { return 1; }"))
    command = ["optimize", "in.cu", "-o", "out.cu", "--no-measure", "-I", "inc", "-DGONE"]
    assert main([*command, "-DSIZE=4", "--std", "c++20"]) == 2
    assert "inc/own.h:2:2: wrong flags" in capsys.readouterr().err
    assert not (tmp_path / "out.cu").exists()
    assert main([*command, "-DSIZE=4", "-U", "GONE", "--std", "c++20"]) == 0
    assert GAIN not in (tmp_path / "out.cu").read_text()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"std": "c++98"}, "unknown standard 'c..98'"),
        ({"define": ["A=1\n#include <x>"]}, "NAME or NAME=VALUE"),
        ({"define": {"A": 1}}, "define must be a list of strings"),
        ({"undefine": ["-x"]}, "no name of a macro"),
        ({"include": [3]}, "include must be a list of strings"),
    ],
)
def test_bad_flags_are_refused(setting, message):
    with pytest.raises(Error, match=message):
        unmeasured("", **setting)


def test_lone_carriage_returns_stay_and_utf_16_gets_a_remedy():
    result = unmeasured(kernel("out[0] = t / N;", "#define N 3").replace("\n", "\r")).source
    assert "static_assert" in result and "\n" not in result
    with pytest.raises(Error, match="save it as UTF-8"):
        unmeasured(kernel("").encode("utf-16").decode(errors="surrogateescape"))


def test_a_crash_of_clang_is_a_message():
    with pytest.raises(Error, match=r"clang gave up on a\.cu|a\.cu:"):
        unmeasured(kernel("out[0] = " + "!" * 60_000 + "t;"), filename="a.cu")


def test_a_missing_clang_gives_one_line(tmp_path):
    (tmp_path / "in.cu").write_text(kernel(""))
    script = "import sys; sys.modules['clang'] = None; from egraph_simp.cli import main;"
    script += "from egraph_simp.interop import from_c; print(from_c('a + 1'));"
    script += "sys.exit(main(['optimize', 'in.cu']))"
    environment = os.environ | {"EGRAPH_SIMP_LIBCLANG": ""}
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=environment
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "a + 1\n", 1)
    assert "pip install 'egraph-simp[cuda]'" in done.stderr


def test_a_header_may_have_a_name_that_the_locale_cannot_spell(tmp_path):
    with open(os.fsencode(tmp_path) + "/größe.cuh".encode(), "w") as header:
        header.write("constexpr int kSize = 4;\n")
    text = '#include "größe.cuh"\n' + kernel("out[1] = t / kSize * 4 + t % 4;")
    (tmp_path / "in.cu").write_text(text, encoding="utf-8")
    script = "import sys; from egraph_simp.cli import main;"
    script += "sys.exit(main(['optimize', 'in.cu', '--no-measure']))"
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, cwd=tmp_path, env=environment
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith('#include "größe.cuh"'.encode())
    assert b"out[1] = t;" in done.stdout


def test_the_cache_is_private_and_a_damaged_one_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(clang, "_precompile", lambda path, _: path.write_bytes(b"damaged"))
    assert unmeasured(kernel("")).kernels[0].is_rewritten
    folder = tmp_path / "egraph-simp"
    assert (stat.S_IMODE(folder.stat().st_mode), list(folder.iterdir())) == (0o700, [])
    folder.chmod(0o777)
    assert clang._precompiled([]) is None


@pytest.fixture
def project(tmp_path):
    for folder in ("build", "include", "ops/more"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "include/own.h").write_text("static_assert(SIZE == 4);")
    (tmp_path / "build/flags.rsp").write_text('-I"../include"')
    (tmp_path / "build/short.json").write_text('[{"file": "a.cu"}]')
    for name in ("ops/a.cu", "ops/more/b.cu"):
        (tmp_path / name).write_text(kernel("", "#include <own.h>"))
    commands = [
        {"file": "../ops/a.cu", "command": "nvcc -USIZE -DSIZE=4 --options-file flags.rsp -c a.cu"},
        {"file": "../ops/more/b.cu", "arguments": ["nvcc", "-isystem", "../include", "-DSIZE=4"]},
        {"file": "host.cpp", "command": "g++ host.cpp"},
    ]
    entries = [{"directory": str(tmp_path / "build"), **command} for command in commands]
    (tmp_path / "build/compile_commands.json").write_text(json.dumps(entries))
    return tmp_path


def test_every_file_of_a_project_gets_its_own_flags(project, capsys):
    assert main(["optimize", "-p", "build", "-o", "fast", "--no-measure", "--jobs", "2"]) == 0
    assert re.match(r"\[1/2] .*a.cu\nk: rewritten.*\n\[2/2] .*b.cu\n", capsys.readouterr().err)
    assert all(GAIN not in (project / "fast" / name).read_text() for name in ("a.cu", "more/b.cu"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-p build -o fast", "b.cu:1:1: unknown type name 'broken'"),
        ("-p build", "several files need -o FOLDER"),
        ("-p build include/own.h", "has no command for include/own.h"),
        ("-p build/flags.rsp", "flags.rsp:1:1: not JSON"),
        ("-p build/short.json", "short.json: entry 1: it needs a string as 'directory'"),
        ("ops/a.cu --jobs 0", "--jobs must be from 1"),
        ("-o fast", "give a .cu file"),
    ],
)
def test_nothing_is_written_unless_every_file_succeeds(arguments, message, project, capsys):
    (project / "ops/more/b.cu").write_text("broken x;")
    assert main(["optimize", "--no-measure", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (project / "fast").exists()
