import contextlib
import random

import pytest
from term_strategies import INTEGER_OPS, random_terms

from egraph_simp.building import where
from egraph_simp.errors import Error
from egraph_simp.lowering.launch import host_compiler, sampling
from egraph_simp.lowering.launch.check import Check
from egraph_simp.lowering.launch.verify_expressions import run_checks, verify
from egraph_simp.lowering.text.function import to_cuda
from egraph_simp.terms.custom import declare_operator
from egraph_simp.terms.expr import postorder, variable
from egraph_simp.terms.inputs import Reader, declare
from egraph_simp.terms.parser import parse

VARIABLES = {
    "u": (0, 1023),
    "n": (1, 64),
    "s": (-100, 100),
    "d": (-4, 4),
    "big": (0, 2**31 - 1),
    "i32": (-(2**31), 2**31 - 1),
    "p": bool,
}
CASES = [
    ("u // 8 + u % n", "u / 8 + u % n"),
    ("s // 8", "s >> 3"),
    ("s % 8", "(unsigned)(s & 7)"),
    ("s // 7", "s / 7 - (s % 7 < 0 ? 1 : 0)"),
    ("s // n", "(int)(((s ^ t0) / n) ^ t0)"),
    ("s % d", "t0 + (t0 != 0 && (t0 ^ d) < 0 ? d : 0)"),
    ("tdiv(s, 7)", "s / 7"),
    ("(s + 100) // 7", "(s + 100) / 7u"),
    ("ceildiv(u, 32)", "(u + 31) / 32"),
    ("ceildiv(s, 8)", "(s + 7) >> 3"),
    ("ceildiv(i32, 8)", "(int)((i32 + 7ll) >> 3)"),
    ("ceildiv(s, 2**31)", "(s + 0x7fffffffu) / 2147483648u"),
    ("u - 5 < s", "(int)(u - 5) < s"),
    ("big * 4", "big * 4ull"),
    ("big*big % 1024", "(big * big) & 1023"),
    ("big*big % 1000", "(unsigned)((unsigned long long)big * big % 1000)"),
    ("(big*big + u) - big*big", "t0 + u - t0"),
    ("tdiv(i32, d)", "(long long)i32 / d"),
    ("abs(i32)", "i32 < 0 ? -(unsigned)i32 : (unsigned)i32"),
    ("u >> n", "n <= 31 ? u >> n : 0u"),
    ("s >> n", "s >> es_min<unsigned>(n, 31)"),
    ("-4 // 2**40", "-1"),
    ("--s", "-(-s)"),
    ("where(d != 0, tdiv(s, d), 0)", "d != 0 ? s / d : 0"),
    ("d == 0 or tmod(s, d) == 1 and not p", "d == 0 || (s % d == 1 && !p)"),
]


def body(source):
    return [line.strip() for line in source.split(") {\n")[-1].splitlines()[:-1]]


def assert_all_verify(groups):
    checks = [Check(roots, roots, [], name=f"case{i}") for i, roots in enumerate(groups)]
    for roots, verdict in zip(groups, run_checks(checks, "host"), strict=True):
        assert verdict.ok, f"{roots}: {verdict}\n{verdict.source}"


@pytest.fixture
def few_points(monkeypatch):
    monkeypatch.setattr(sampling, "RANDOM_POINTS", 256)
    monkeypatch.setattr(sampling, "WHOLE_DOMAIN", 256)


@pytest.mark.parametrize(("text", "code"), CASES)
def test_emitted_code(text, code):
    assert body(to_cuda(text, variables=VARIABLES))[-1] == f"return {code};"


def test_that_code_is_right(few_points):
    assert_all_verify(Reader(VARIABLES).read([], *[text for text, _ in CASES])[1:])


def test_a_whole_function():
    source = to_cuda(
        ["(b*128 + t) // n", "(b*128 + t) % n"],
        variables={"b": (0, None), "t": (0, 127), "n": (1, 4096)},
        assume=["b < n"],
        name="split",
    )
    assert source.splitlines() == [
        "// Requires: 0 <= b, 0 <= t <= 127, 1 <= n <= 4096, b < n",
        "__device__ __forceinline__ void split(",
        "    unsigned b, unsigned t, unsigned n, unsigned& out0, unsigned& out1) {",
        "    const unsigned t0 = b * 128 + t;",
        "    out0 = t0 / n;",
        "    out1 = t0 % n;",
        "}",
    ]


def test_a_shared_division_keeps_a_guard(few_points):
    guarded = "where(d != 0, tdiv(s, d)*tdiv(s, d), 0)"
    assert body(to_cuda(guarded, variables=VARIABLES))[0] == "const int t0 = s / (d == 0 ? 1 : d);"
    # Here the division is evaluated in any case.
    both = [guarded, "tdiv(s, d)"]
    assert body(to_cuda(both, variables=VARIABLES))[0] == "const int t0 = s / d;"
    texts = [
        guarded,
        "t = (s + 1) % (d - 1) + 1; where(d > 1, t*t, 0)",
        "t = u << d; d >= 0 and t > 9 and t < 99",
        "t = 9 // (s // d); where(d == 1 and s > 0, t, where(d == 2 and s > 1, t, 0))",
    ]
    assert_all_verify(Reader(VARIABLES).read([], *texts)[1:])


def test_unbounded_values_are_64_bits_and_the_source_says_so():
    source = to_cuda("x*y // 3")
    assert "none may reach 2^63" in source
    assert "simplified(long long x, long long y)" in source
    assert "2^63" not in to_cuda("u*u", variables=VARIABLES)


def test_values_beyond_64_bits(few_points):
    texts = ["big*big*big*i32 // 7", "(big + 2**100) // 3", "(big*3**200 + s) % 256", "x - 2**70"]
    assert "__int128" in to_cuda(texts[0], variables=VARIABLES)
    assert "__int128" not in to_cuda(texts[2], variables=VARIABLES)
    assert "__int128" not in to_cuda(["ceildiv(x, 8)", "ceildiv(x, y)", "x // y", "x % y"])
    assert_all_verify(Reader(VARIABLES).read([], *texts)[1:])
    with pytest.raises(Error, match="more than the 128 bits"):
        to_cuda("u + 2**140", variables=VARIABLES)


def test_any_name_works(few_points):
    names = """int int_ new linux EOF INT_MAX threadIdx threadIdx.x threadIdx_x T0.size[3]
        größe 長さ __half _ _1 t0 out0 es_min fmaf check_before main in n i""".split()  # noqa: SIM905
    total = " + ".join(f"{name}*{weight}" for weight, name in enumerate(names, 1))
    exprs, variables = [f"min({total}, 7)", total], dict.fromkeys(names, (-9, 9))
    assert verify(exprs, exprs, variables=variables, backend="host").ok
    source = to_cuda(exprs, variables=variables)
    assert "int threadIdx_x," in source
    with host_compiler.program(
        f"#include <climits>\n#include <cstdio>\n{source}int main() {{}}"
    ) as path:
        assert path.exists()


@pytest.mark.parametrize("name", ["int", "f(){}", "", None])
def test_a_bad_function_name_is_refused(name):
    with pytest.raises(Error, match="cannot be the name"):
        to_cuda("x", name=name)


def test_an_operation_that_is_never_defined_is_refused_unless_it_is_guarded():
    with pytest.raises(Error, match="x//0 divides by zero"):
        to_cuda("x // 0 + 1")
    with pytest.raises(Error, match="shifts by a negative count"):
        to_cuda("x >> -1")
    assert "?" in to_cuda("where(p, tdiv(s, 0), 1)", VARIABLES)


def test_user_operators_use_their_spelling_or_their_definition():
    a, b = variable("a"), variable("b")
    x, y = declare("x", (0, 2**32 - 1)), declare("y", (0, 2**32 - 1))
    high = declare_operator("high", (a, b), parse("a*b >> 32"), 1, "__umulhi({a}, {b})")
    wrong = declare_operator("wrong", (a, b), parse("a*b >> 31"), 1, "__umulhi({a}, {b})")
    twice = declare_operator("twice", (a,), high(a, a) * 2, 1)
    clamp = declare_operator("clamp", (a, b), parse("min(abs(a), b)"), 1, "min(abs({a}), {b})")
    clamped = clamp(declare("min", (-9, 9)), declare("abs", (0, 5)))
    assert verify(clamped, clamped, backend="host").ok
    assert "__umulhi" in to_cuda(twice(x))
    assert verify([high(x, y), twice(x)], [x * y >> 32, (x * x >> 32) * 2], backend="host").ok
    assert "the CUDA for it" in str(verify(wrong(x, y), x * y >> 31, backend="host"))


def test_random_terms_of_every_operator(few_points):
    checks, seen = [], set()
    for seed in range(100):
        roots = random_terms(random.Random(seed), 2 + seed % 9)[-2:]
        with contextlib.suppress(Error):  # beyond 128 bits, or defined nowhere
            checks.append(Check(roots, roots, [], name=f"seed{seed}"))
            seen.update(node.op for node in postorder(roots))
    assert len(checks) > 80
    assert seen >= {op for op, _ in INTEGER_OPS}
    assert [(str(v), v.source) for v in run_checks(checks, "host") if not v.ok] == []


def test_large_terms_give_short_lines_and_linear_text():
    x, d = declare("x", (0, 1000)), declare("d", (0, 9))
    deep = shared = x
    for step in range(1000):
        deep = (deep * 3 + step) % 1009
    for _ in range(60):
        shared = shared // d ^ shared % 7
    assert max(map(len, to_cuda(deep).splitlines())) < 120
    assert len(to_cuda((d != 0) & (shared > 3))) < 20_000


def test_deep_and_heavily_shared_terms_verify(few_points):
    x, d = declare("x", (0, 1000)), declare("d", (0, 9))
    deep = guarded = shared = x
    for _ in range(5000):
        deep = 1000 - (deep ^ d)
    for step in range(100):
        guarded = where(d != 0, guarded // d + step, x)
    for _ in range(60):
        shared = (shared + 1) * (shared + 2) % 1009
    assert "long" not in to_cuda([guarded, shared])
    assert_all_verify([[guarded], [shared]])
    assert max(map(len, to_cuda(deep % 256).splitlines())) < 200


def test_an_assumption_spares_a_shared_division_its_guard():
    source = to_cuda("t = tdiv(s, d); where(p, t*t, 0)", VARIABLES, "d != 0")
    assert body(source)[0] == "const int t0 = s / d;"


def test_a_spelling_computes_in_a_type_that_holds_its_definition(few_points):
    a, b = variable("a"), variable("b")
    scaled = declare_operator("scaled", (a, b), a * b // 1000, 1, "{a} * {b} / 1000")
    x, y = variable("x", low=0, high=2**20), variable("y", low=0, high=2**20)
    assert "long long" in to_cuda(scaled(x, y))
    assert verify(x * y // 1000, scaled(x, y), backend="host").ok
