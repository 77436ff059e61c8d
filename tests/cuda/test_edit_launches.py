"""`edit_launches` gives kernels divisors from the host. Whole programs must print the same."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from cuda_checks import needs_clang, needs_nvrtc, unmeasured
from programs import run_program

import egraph_simp as es
from egraph_simp.cuda_files.divisors import trials
from egraph_simp.cuda_files.divisors.plan import HELPER
from egraph_simp.lowering.launch import nvrtc

pytestmark = needs_clang
PROGRAMS = Path(__file__).parent / "launched"
BIAS = """\
__global__ void bias(float* x, const float* b, int n, int inner, int c) {
\tconst int i = blockIdx.x * blockDim.x + threadIdx.x;  // One thread takes one element.
\tif (i < n) x[i] += b[i / inner % c];
}

void add_bias(float* x, const float* b, int n, int inner, int c) {
\tbias<<<(n + 255) / 256, 256>>>(x, b, n, inner, c);
}
"""


def edited(source, **settings):
    return unmeasured(source, edit_launches=True, include=[PROGRAMS], **settings)


@pytest.fixture(scope="module")
def reach():
    source = (PROGRAMS / "reach.cu").read_text()
    return source, edited(source)


@pytest.fixture
def folder(tmp_path):
    shutil.copy(PROGRAMS / "common.cuh", tmp_path)
    return tmp_path


def test_divisors_reach_helpers_classes_and_instances(reach, folder):
    source, report = reach
    assert all(kernel.is_rewritten for kernel in report.kernels), str(report)
    notes = [note.message for kernel in report.kernels for note in kernel.notes]
    assert notes == ["the division by size stays, as the host cannot know it"]
    assert run_program(report.source, folder) == (run_program(source, folder)[0], 0)


def test_what_is_certain_is_not_checked_again(reach):
    text = reach[1].source
    assert "i / by.area + i % by.area * 3" in text and "- 400;" in text
    assert "rest /= by.w;" in text and "i % by.packs" in text
    assert "by.area.as(area)" in text and "static_assert(sizeof(Index) >= 4" in text
    assert "by_sizes[d].as(self.sizes[d])" in text
    assert "explicit plain_divisors(" in text
    assert "const int packs" not in text and "kPack" in text.partition("derived_divisors {")[2]


def test_a_second_run_changes_nothing(reach):
    assert edited(reach[1].source).source == reach[1].source


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_output_builds_without_warnings(reach, folder):
    (folder / "out.cu").write_text("#include <cstdio>\n" + reach[1].source)
    flags = "-DOTHER -std=c++17 -Werror all-warnings -Xcompiler -Wall,-Werror -c out.cu"
    done = subprocess.run(["nvcc", *flags.split()], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_divisors_that_change_or_differ_between_builds(folder):
    source = (PROGRAMS / "traps.cu").read_text()
    report = edited(source)
    assert all(kernel.is_rewritten for kernel in report.kernels), str(report)
    for define in ((), ("OTHER",)):
        expected, _ = run_program(source, folder, define)
        printed, slow = run_program(report.source, folder, define)
        assert printed == expected and slow


def test_the_helper_is_exact_for_all_types_and_extreme_values(folder):
    main = """
        template <class X, class T> int faults(X x, T d) {
            typedef decltype(x / d) R;
            const R lowest = R(1ull << (8 * sizeof(R) - 1));
            const FastDivisor<T> by(d);
            if (!d || (R(-1) < 0 && R(x) == lowest && R(d) == R(-1))) return 0;
            static_assert(__is_same(decltype(x / by), R) && __is_same(decltype(x % by), R));
            const FastDivisor<int> other(d % 5 ? int(d) : 9);
            return (x / by != x / d) + (x % by != x % d) + (x / other.checked(d) != x / d);
        }
        template <class X> int all(X x, uint64_t d) {
            return faults(x, int(d)) + faults(x, unsigned(d)) + faults(x, long(d)) + faults(x, d);
        }
        int main() {
            uint64_t values[200], seed = 1, count = 0, wrong = 0;
            for (int bit : {1, 2, 3, 8, 16, 30, 31, 32, 33, 63})
                for (int near = -2; near <= 2; ++near)
                    values[count++] = (1ull << bit) + near, values[count++] = -(1ull << bit) + near;
            while (count < 200)
                seed = seed * 6364136223846793005 + 1, values[count++] = seed >> seed % 64;
            for (uint64_t d : values)
                for (uint64_t v : values)
                    for (uint64_t x : {v, d ? v - v % d - 1 : v})
                        wrong += all(int(x), d) + all(unsigned(x), d) + all(long(x), d) + all(x, d);
            printf("%d %g\\n", int(wrong), 7.5 / FastDivisor<int>(2));
        }
    """
    assert run_program(f"#include <initializer_list>\n{HELPER}{main}", folder)[0] == ["0 3.75"]


FIXED = {
    "no_launch": ("", "no launch of it is in the file"),
    "taken": ("void f() { k_taken<<<1, 1>>>(0, 3); g((void*)k_taken); }", "does not simply|other"),
    "stored": ("void (*p)(int*, int) = k_stored;", "other than in a launch"),
    "listed": ("#define BOTH 0, 3\nvoid f(char) { k_listed<<<1, 1>>>(BOTH); }", "told apart"),
    "reordered": (
        "template <class K, class... A> void last(K k, A... a) { k<<<1, 1>>>(a..., 3); }\n"
        "void f(long) { last(k_reordered, (int*)0); }",
        "last does not simply pass its arguments on",
    ),
    "pasted": (
        "#define RUN(x) x##_pasted<<<1, 1>>>(0, 3)\n"
        "void f(short) { k_pasted<<<1, 1>>>(0, 3); RUN(k); }",
        "paste its name",
    ),
    "chosen": (
        "void f(int w, int) { auto k = w ? k_chosen : k_taken; k<<<1, 1>>>(0, w); }",
        "other than in a launch",
    ),
    "foreign": (
        "__global__ void k_foreign(float*, int);\nvoid f(int* p) { k_foreign<<<1, 1>>>(p, 3); }",
        "defined elsewhere",
    ),
    "prefixed": (
        "void f(int, char) { start(k_prefixed, 3, (int*)0); }",
        "start does not simply|host cannot know it",
    ),
}


def test_a_kernel_whose_launches_cannot_all_be_edited_is_left_alone(tmp_path):
    (tmp_path / "api.h").write_text("__global__ void k_declared(int* out, int w);\n")
    body = "{ out[threadIdx.x] = threadIdx.x / w; }\n"
    source = '#include "common.cuh"\n#include "api.h"\nvoid g(void*);\n'
    for name, (use, _) in FIXED.items():
        parameters = "int w, int* out" if name == "prefixed" else "int* out, int w"
        source += f"__global__ void k_{name}({parameters}) {body}{use}\n"
    source += f'extern "C" __global__ void k_c(int* out, int w) {body}'
    source += f"__global__ void k_declared(int* out, int w) {body}"
    source += "void h() { k_c<<<1, 1>>>(0, 3); k_declared<<<1, 1>>>(0, 3); }\n"
    source += f"__global__ void k_near(int* out, int w) {body}"
    source += f"__global__ void k_far(int* out, int w) {body}"
    source += "void i() { k_near<<<1, 1>>>(0, 3); k_far<<<1, 1>>>(0, 3); }\n"
    (tmp_path / "in.cu").write_text(source)
    (tmp_path / "near.cu").write_text("__global__ void k_near(int*, int);  // See k_far.")
    (tmp_path / "far.txt").write_text("#define RUN k_far<<<1, 1>>>(0, 3)")
    report = edited(source, filename=tmp_path / "in.cu", other_files=[tmp_path / "far.txt"])
    assert report.source == source
    reasons = [*(reason for _, reason in FIXED.values()), 'extern "C"', "api.h names it too"]
    reasons += ["near.cu names it too", "far.txt names it too"]
    for kernel, reason in zip(report.kernels, reasons, strict=True):
        assert re.search(rf"unchanged at line \d+: .*({reason})", str(kernel))


@pytest.mark.parametrize(
    "alias",
    [
        "#ifndef SIZE\n#define SIZE int\n#endif",
        "#ifdef SIZE\n#undef SIZE\ntypedef float SIZE;\n#else\nusing SIZE = int;\n#endif",
    ],
)
def test_another_build_may_give_an_index_a_type_that_is_no_wide_integer(alias, folder):
    source = f"""#include "common.cuh"\n{alias}
        template <class I> __global__ void k(long long* out, I w) {{ out[0] = 999 / w; }}
        int main() {{ k<SIZE><<<1, 1>>>(out, 65539); show("k"); }}
    """
    text, define = edited(source).source, ["SIZE=short"]
    assert "by.w" in text
    assert run_program(text, folder, define)[0] == run_program(source, folder, define)[0]


def test_a_launch_from_a_kernel_is_no_call():
    source = """
        __global__ void child(int* out, int w) { out[threadIdx.x / w] = threadIdx.x % blockDim.x; }
        __global__ void parent(int* out, int w) { child<<<1, 64>>>(out + threadIdx.x / w, w); }
        void run(int* out, int w) { parent<<<1, 32>>>(out, w); }
    """
    report = edited(source)
    assert "device code launches it" in str(report.kernels[0])
    assert "void child(int* out, int w) { out[threadIdx.x / w] =" in report.source
    assert "64>>>(out + threadIdx.x / by.w, w);" in report.source


def test_only_what_gains_is_touched_and_the_layout_is_the_files():
    source = "\ufeff" + BIAS.replace("\n", "\r\n")
    text = edited(source).source
    assert text.startswith("\ufeff// Divides") and "\n" not in text.replace("\r\n", "")
    assert "\r\n\tunsigned divisor," in text
    gone = set(source[1:].splitlines()) - set(text.splitlines())
    assert {line.strip()[:6] for line in gone} == {"__glob", "if (i ", "bias<<"}
    assert "x[i] += b[i / by.inner % by.c];" in text
    assert ">>>(x, b, n, bias_divisors(inner, c));" in text


def test_a_later_run_shares_the_helper_and_a_name_in_use_is_avoided(tmp_path):
    source = "struct FastDivisor;\n" + BIAS + BIAS.replace("bias", "gain")
    (tmp_path / "namesake.cu").write_text(BIAS)
    first = edited(source, kernels=["bias"], other_files=[tmp_path / "namesake.cu"]).source
    assert "bias_divisors" in first and "gain_divisors" not in first
    both = edited(first).source
    assert "gain_divisors" in both and both.count("struct HostDivisor {") == 1


@needs_nvrtc
def test_without_the_flag_the_report_says_what_it_would_gain():
    report = es.cuda_report(BIAS)
    assert report.source == BIAS
    counts = re.search(
        r"--edit-launches would make 2 divisions cheaper: (\d+) -> (\d+)", str(report)
    )
    assert counts and int(counts[2]) < 0.6 * int(counts[1])


@needs_nvrtc
def test_a_template_that_only_a_test_uses_is_measured_and_verified():
    source = "template <typename T>\n" + BIAS.replace("float", "T").replace(
        "\nvoid", "\ntemplate <typename T> void"
    )
    source += "#ifdef TESTING\nvoid test(float* x) { add_bias(x, x, 9, 3, 3); }\n#endif\n"
    report = es.cuda_report(source, edit_launches=True)
    (kernel,) = report.kernels
    assert kernel.is_rewritten and kernel.after.executed < 0.6 * kernel.before.executed
    launch = {"grid": [2], "block": [64], "args": [{"float": 128}, {"float": 5}, 100, 9, 5]}
    assert report.verify([launch], "host").ok
    (timed,) = (versions.timed for versions in report._versions())
    assert timed.positions == (0, 1, 2, None)
    nvrtc.compile_cubin(timed.source, kernels=["bias<float>", f"{timed.preparer}<float>"])


@needs_nvrtc
def test_an_edit_is_kept_only_if_nvrtc_or_nvcc_can_measure_it(monkeypatch):
    source = "#include <deque>\n" + BIAS.replace("x[i] +=", "x[i + sizeof(std::deque<int>)] +=")
    if shutil.which("nvcc"):
        (kernel,) = es.cuda_report(source, edit_launches=True).kernels
        assert kernel.after.executed < 0.6 * kernel.before.executed
    monkeypatch.setattr(trials, "nvcc_cubin", lambda project: None)
    report = es.cuda_report(source, edit_launches=True)
    assert report.source == source and "can measure it" in str(report)
