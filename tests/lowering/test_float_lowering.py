import itertools

import pytest
from term_strategies import FLOAT_OPS

from egraph_simp.lowering import gpu, sampling, sass
from egraph_simp.lowering.function import to_cuda
from egraph_simp.lowering.verification import Check, launch, verify
from egraph_simp.terms.expr import make, variable
from egraph_simp.terms.inputs import Reader, declare
from egraph_simp.terms.types import FLOATS, INT

VARIABLES = {"x": "float32", "y": "float32", "z": "float32", "h": "float16", "v": "bfloat16x2"}
# A radix sort's key: unsigned order is then the order of the floats, NaNs at the ends.
KEY = "where(bits(x) >> 31 == 1, bits(x) ^ 0xffffffff, bits(-x))"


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
    for kind in FLOATS:
        texts = ["-a*abs(b) + 0.1", "a*-0.0", "a + math.inf", f"as_{kind}(0xffc1ffc1)", "a/1e-40"]
        groups += Reader(dict.fromkeys("ab", kind.name)).read([], texts)[1:]
    checks = [Check(roots, roots, [], name=f"case{i}") for i, roots in enumerate(groups)]
    for roots, verdict in zip(groups, launch(checks, backend), strict=True):
        assert verdict.ok, f"{roots}: {verdict}"


@pytest.mark.parametrize(
    ("text", "allow", "code"),
    [
        ("-x + abs(y)", [], "-x + fabsf(y)"),
        ("-x", [], "__uint_as_float(__float_as_uint(x) ^ 0x80000000u)"),
        ("-x", ["ignore_nan_payload"], "-x"),
        ("where(x < y, -x, y) + z", [], "(x < y ? -x : y) + z"),
        ("bits(abs(h))", [], "& 0x7fffu"),
        ("x*y + z", [], "__fmul_rn(x, y) + z"),
        ("x*y + z", ["contract"], "x * y + z"),
        ("x + -0.0", [], "x + -0.0f"),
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
    assert launch([key], "host")[0].ok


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
