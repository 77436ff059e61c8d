import itertools
import re
import subprocess

import pytest
from term_strategies import FLOAT_OPS

import egraph_simp as es
from egraph_simp.lowering.launch import gpu, host_compiler, nvrtc, pointwise, sampling, sass
from egraph_simp.lowering.launch.check import Check
from egraph_simp.lowering.launch.verify_expressions import run_checks, verify
from egraph_simp.lowering.text.function import lower, to_cuda
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ieee
from egraph_simp.terms.c_types import FLOATS as C_FLOATS
from egraph_simp.terms.expr import make, variable
from egraph_simp.terms.floats import FMA
from egraph_simp.terms.inputs import Reader, declare
from egraph_simp.terms.types import BFLOAT16X2, FLOATS, INT

VARIABLES = {"x": "float32", "y": "float32", "z": "float32", "h": "float16", "v": "bfloat16x2"}
# A radix sort's key: unsigned order is then the order of the floats, NaNs at the ends.
KEY = "where(bits(x) >> 31 == 1, bits(x) ^ 0xffffffff, bits(-x))"
ARITHMETIC = frozenset(("FADD", "FMUL", "FFMA", "DADD", "DMUL", "DFMA", "HADD2", "HMUL2", "HFMA2"))


@pytest.fixture(autouse=True)
def few_points(monkeypatch):
    monkeypatch.setattr(sampling, "RANDOM_POINTS", 300)
    monkeypatch.setattr(sampling, "WHOLE_DOMAIN", 300)


def check(before, after, allow=(), name="check"):
    _, before, after = Reader(VARIABLES).read([], before, after)
    return Check(before, after, [], frozenset(allow), name=name)


def every_operator():
    """Each float operator on variables; conversions from integers of each C type."""
    integers = [(0, 2**32 - 1), (-(2**31), 2**31 - 1), (0, 2**64 - 1), (-(2**63), 2**63 - 1)]
    for op, kinds in FLOAT_OPS:
        if kinds == (INT,):
            yield [make(op, declare(f"i{k}", span)) for k, span in enumerate(integers)]
        else:
            yield [make(op, *(variable(f"x{k}", kind) for k, kind in enumerate(kinds)))]


@pytest.mark.parametrize("backend", ["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_operator_gives_the_evaluators_bits(backend):
    if backend == "cuda" and (reason := gpu.missing()):
        pytest.skip(reason)
    groups = list(every_operator())
    groups += Reader({"n": (0, 9)}).read([], "0.0 - float32(n)")[1:]  # at n = 0 it is +0.0
    for kind in FLOATS:
        texts = ["-a*abs(b) + 0.1", "a*-0.0", "a + math.inf", f"as_{kind}(0xffc1ffc1)", "a/1e-40"]
        texts += ["a/-8.0", f"a/{2.0**-149}", f"a/{2.0**127}"]
        groups += Reader(dict.fromkeys("ab", kind.name)).read([], texts)[1:]
    checks = [Check(roots, roots, [], name=f"case{i}") for i, roots in enumerate(groups)]
    for roots, verdict in zip(groups, run_checks(checks, backend), strict=True):
        assert verdict.ok, f"{roots}: {verdict}"


@pytest.mark.parametrize(
    ("text", "allow", "code"),
    [
        ("-x + abs(y)", [], "-x + fabsf(y)"),
        ("-x", [], "es_float_from_bits(es_float_bits(x) ^ 0x80000000u)"),
        ("-x", ["ignore_nan_payload"], "-x"),
        ("where(x < y, -x, y) + z", [], "(x < y ? -x : y) + z"),
        ("bits(abs(h))", [], "& 0x7fffu"),
        ("x*y + z", [], "__fmul_rn(x, y) + z"),
        ("x*y + z", ["contract"], "x * y + z"),
        ("x + -0.0", [], "x + -0.0f"),
        ("x / -8.0", [], "__fmul_rn(x, -0.125f)"),
        ("x / 3.0", [], "es_float_divide(x, 3.0f)"),
        ("x / as_float32(1)", [], "es_float_divide("),
        ("x / 8.0", ["contract"], "x / 8.0f"),
    ],
)
def test_emitted_code(text, allow, code):
    assert code in to_cuda(text, variables=VARIABLES, allow=allow).split("return")[-1]


@pytest.mark.parametrize(
    ("before", "after", "needs"),
    [
        ("x + 0.0", "x", ["no_signed_zeros"]),
        ("x - x", "float32(0.0)", ["no_nans"]),
        ("x < math.inf or x != x", "True", ["no_infs"]),
        ("x*0.0", "float32(0.0)", ["no_nans", "no_signed_zeros"]),
        ("(x + y) + z", "x + (y + z)", ["reassociate"]),
        ("x/3.0", "x*0.33333334", ["reciprocal"]),
        ("x*y + z", "fma(x, y, z)", ["contract"]),
        ("-x", "-0.0 - x", ["ignore_nan_payload"]),
        ("v + 0.0", "v", ["no_signed_zeros"]),
    ],
)
def test_a_rewrite_passes_only_with_its_permissions(before, after, needs):
    for fewer in itertools.combinations(needs, len(needs) - 1):
        assert check(before, after, fewer).disagreement
    assert not check(before, after, needs).disagreement


def test_a_permission_does_not_excuse_a_wrong_formula():
    assert check("(x + y)*z", "x*z + y", ["reassociate"]).disagreement
    assert check("x/3.0", "x*0.3333", ["reciprocal"]).disagreement


@pytest.mark.parametrize("permission", ["reassociate", "reciprocal", "contract"])
@pytest.mark.parametrize(
    "after",
    [
        "where(abs(y - 4.0) < 2.0, math.inf, x/y + z)",
        "where(abs(y - 4.0) < 2.0, 0.0/(z - z), x/y + z)",
        "where(abs(y - 4.0) < 2.0, (x + 1e30) - 1e30, x/y + z)",
        "where(abs(y - 4.0) < 2.0 and z*y == z*y, x, x/y + z)",
        "where(z != z, y, x/y + z)",
    ],
    ids=["infinity", "NaN", "wide error", "close comparison", "lost NaN"],
)
def test_the_new_form_cannot_excuse_itself(after, permission):
    assert check("x/y + z", after, [permission]).disagreement


@pytest.mark.parametrize(
    ("before", "after", "allow"),
    [
        ("x*y*z", "x*(y*z)", ["reassociate"]),
        ("v*v*0.125", "v*(v*0.125)", ["reassociate"]),
        ("h + 1000.0 + 0.3 < 7.0", "h + 1000.3 < 7.0", ["reassociate"]),
        ("x/y", "x*(1.0/y)", ["reciprocal"]),
        ("fma(x, y, z)", "x*y + z", ["contract"]),
    ],
)
def test_a_right_regrouping_may_overflow_and_lose_digits(before, after, allow):
    assert not check(before, after, allow).disagreement


def test_a_permission_leaves_other_operations_exact():
    assert check("(x + y) + z", "x + (y + z)", ["contract", "reciprocal"]).disagreement
    assert check("where(x == 5.0, y, z)", "z", ["reassociate"]).disagreement


@pytest.mark.parametrize(
    ("before", "after", "allow", "message"),
    [
        ("y/0.0", "y", ["no_nans", "no_infs"], "expression 2 .* left open by a permission"),
        (
            "(float32(h) + 1e30) - 1e30",
            "float32(h)*2.0",
            ["reassociate"],
            "in expression 2 exceeds",
        ),
    ],
)
def test_each_expression_needs_a_point_that_could_tell(before, after, allow, message):
    with pytest.raises(es.Error, match=message):
        check(["x", before], ["x", after], allow)


def test_permissions_reach_the_launch():
    allow = ["contract", "ignore_nan_payload"]
    assert verify(["x*y + z", "-h"], ["fma(x, y, z)", "-h"], variables=VARIABLES, allow=allow).ok


def test_only_the_payload_of_a_computed_nan_is_free():
    assert not check("x*1.0", "x").disagreement
    found = check("x", "x*1.0").disagreement
    assert str(found.expected).startswith("as_float32(0x")


def test_a_sort_key_keeps_nans_of_several_payloads():
    key = check(KEY, "bits(x) ^ where(bits(x) >> 31 == 1, 0xffffffff, 0x80000000)")
    assert {0x7F800001, 0x7FC00000, 0x7FC00015, 0xFFC00015} <= set(key.job.columns[0])
    assert run_checks([key], "host")[0].ok


@pytest.mark.skipif(not sass.available(), reason="needs NVRTC and nvdisasm")
def test_a_sort_key_compiles_to_no_float_instruction():
    # The host negates a float32 by its sign bit in any case, so only the SASS can show this.
    source = ""
    for name, allow in (("exact", []), ("loose", ["ignore_nan_payload"])):
        source += to_cuda(KEY, variables={"x": "float32"}, allow=allow, name=f"{name}_key")
        source += f'extern "C" __global__ void {name}(float* x, unsigned* key) {{'
        source += f" *key = {name}_key(*x); }}\n"
    kernels = sass.measure(source, "sm_90", ())
    exact, loose = ({*map(sass.opcode, kernels[name].code)} for name in ("exact", "loose"))
    assert "LOP3" in exact
    assert not {opcode for opcode in exact if opcode.startswith("F")}
    assert "FADD" in loose


@pytest.mark.skipif(not sass.available(), reason="needs NVRTC and nvdisasm")
def test_no_architecture_turns_an_observed_sign_change_into_float_arithmetic():
    # For sm_100, a plain `__float_as_uint(x) ^ 0x80000000` compiles to an FADD.
    source = ""
    for kind in FLOATS:
        ctype, texts = C_FLOATS[kind].name, ["-x", "abs(x)", "-abs(x)", "where(p, -x, y)"]
        texts += [f"as_{kind}(bits(x) ^ {1 << kind.bits - 1})"]
        texts += ["where(x != x, -x, x)", "where(x < y, y, -x)"] * (kind.lanes == 1)
        for number, text in enumerate(texts):
            name = f"{kind}_{number}"
            source += to_cuda(text, {"x": kind.name, "y": kind.name, "p": bool}, name=f"f_{name}")
            source += f'extern "C" __global__ void {name}({ctype}* x, bool p) {{'
            source += f" x += threadIdx.x; x[64] = f_{name}(x[0], x[32], p); }}\n"
    cubins = [nvrtc.compile_cubin(source, arch) for arch in ("sm_90", "sm_100")]
    for kernels in sass.disassemble(cubins):
        assert len(kernels) == 33
        for kernel in kernels.values():
            # A float instruction that reads no register only loads a constant.
            code = [text for text in kernel.code if len(re.findall(r"\bR\d", text)) > 1]
            assert not ARITHMETIC.intersection(map(sass.opcode, code)), kernel


@pytest.mark.skipif(not sass.available(), reason="needs NVRTC and nvdisasm")
def test_no_architecture_fuses_a_hidden_product_into_a_sum():
    # The caller passes 0.5 for `w`, which the compiler sees once it has inlined the function.
    texts = ["z - x/32.0", "-(x/w) + z", "x/where(x < y, w, w + w) + z", "fma(x, y, -0.0) + z"]
    source, sums = "", {}
    for kind, addition in (("float32", "FADD"), ("float64", "DADD")):
        ctype = "float" if kind == "float32" else "double"
        for number, text in enumerate(texts):
            name = f"{kind}_{number}"
            source += to_cuda(text, dict.fromkeys("xyzw", kind), name=f"f_{name}")
            source += f'extern "C" __global__ void {name}({ctype}* p) {{'
            source += f" p[0] = f_{name}(p[1], p[2], p[3], 0.5); }}\n"
            sums[name] = addition
    cubins = [nvrtc.compile_cubin(source, arch) for arch in ("sm_80", "sm_120")]
    for kernels in sass.disassemble(cubins):
        for name, addition in sums.items():
            code = list(map(sass.opcode, kernels[name].code))
            # What follows the first exit is the slow path of a division.
            arithmetic = [op for op in code[: code.index("EXIT")] if op in ARITHMETIC]
            assert arithmetic[-1] == addition, name


@pytest.mark.skipif(not nvrtc.available(), reason="needs NVRTC")
def test_every_operator_compiles_for_the_oldest_architecture():
    roots = [root for group in every_operator() for root in group]
    jobs = [
        pointwise.Job(f"case{i}{len(allow)}", [function], [], 0)
        for i, root in enumerate(roots)
        for allow in ((), ("contract", "ignore_nan_payload"))
        for function in [lower(f"f{i}_{len(allow)}", [root], root.args, Ranges([]), allow)]
    ]
    assert nvrtc.compile_cubin(pointwise.source(jobs), "sm_75").image


def test_the_bfloat16_fma_of_old_architectures_rounds_once():
    # The host stands in for the three directed roundings, and takes the branch of sm_75.
    source = "#include <cfenv>\n#include <cstdio>\n#define __CUDA_ARCH__ 750\n"
    for suffix, mode in (("rd", "FE_DOWNWARD"), ("ru", "FE_UPWARD"), ("rz", "FE_TOWARDZERO")):
        source += f"float __fmaf_{suffix}(float x, float y, float z) {{ fesetround({mode});"
        source += " volatile float r = fmaf(x, y, z); fesetround(FE_TONEAREST); return r; }\n"
    text = "bits(fma(as_bfloat16x2(a), as_bfloat16x2(b), as_bfloat16x2(c)))"
    source += to_cuda(text, dict.fromkeys("abc", (0, 2**32 - 1)))
    source += """int main() {
        for (unsigned a, b, c; scanf("%u %u %u", &a, &b, &c) == 3;)
            printf("%u ", simplified(a, b, c));
    }"""
    # 1.5 times a number with an odd last digit is a tie, which only the tiny addend breaks.
    numbers = [1.5, -1.5, 1 + 2**-7, 1 + 3 * 2**-7, 2.0**-100, -(2.0**-133), 3e38, 0.0, -0.0]
    pairs = [ieee.encode(BFLOAT16X2, number) ^ 0x8000 for number in numbers]
    rows = list(itertools.product(pairs, repeat=3))
    with host_compiler.program(source) as program:
        given = " ".join(str(pair) for row in rows for pair in row)
        found = subprocess.run([program], input=given, capture_output=True, text=True).stdout
    assert list(map(int, found.split())) == [FMA[BFLOAT16X2].apply(*row) for row in rows]


@pytest.mark.parametrize(
    ("text", "kind", "allow", "result"),
    [
        ("-(a*b)", "float32", [], "-a*b"),
        ("abs(a*b) + -(a/b)", "float16", [], "abs(a*b) - a/b"),
        ("abs(a*b)", "float64", [], "abs(a)*abs(b)"),
        ("abs(a*b)", "bfloat16", [], "abs(a*b)"),  # no operand of that type takes a free `abs`
        ("as_float32(bits(a) ^ 2**31)*b", "float32", [], "as_float32(bits(a) ^ 2147483648)*b"),
        ("as_float32(bits(a) ^ 2**31)*b", "float32", ["ignore_nan_payload"], "-a*b"),
    ],
)
def test_a_target_moves_signs_to_where_they_are_free(text, kind, allow, result):
    simplifier = es.Simplifier(dict.fromkeys("ab", kind), allow=allow, cost="sm_90")
    assert simplifier.report(text).cost_after == simplifier.report(result, fuel=0).cost_before
