import dataclasses
import json
from pathlib import Path

import pytest

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import gpu, nvrtc, pointwise
from egraph_simp.lowering.launch.check import Check
from egraph_simp.lowering.launch.verify_expressions import run_checks, verify
from egraph_simp.normal.ranges import Ranges
from egraph_simp.smt import methods
from egraph_simp.terms.inputs import Reader

WIDE = {"x": (-(2**30), 2**30), "u": (0, 2**31 - 1), "d": (-5, 5)}


def check(before, after, variables=WIDE, assume=(), name="check"):
    facts, before, after = Reader(variables).read(assume, before, after)
    return Check(before, after, facts, name=name)


def test_a_small_domain_is_covered_whole():
    variables = {"i": (0, 9), "j": (0, None), "p": bool}
    verdict = verify(
        ["(i*4 + j) // 4", "p or not p"],
        ["i", "True"],
        variables=variables,
        assume=["j < 4"],
        backend="host",
    )
    assert verdict
    assert (verdict.backend, verdict.points, verdict.exhaustive) == ("host", 80, True)
    assert verdict.nvrtc == nvrtc.available()
    assert str(verdict).startswith("verified on the host at 80 points, the whole domain")
    assert "__global__" in verdict.source


def test_a_mismatch_gives_the_point_and_both_values():
    verdict = verify(["x", "x // 4"], ["x", "tdiv(x, 4)"], variables=WIDE, backend="host")
    found = verdict.counterexample
    x = found.point["x"]
    assert not verdict
    assert (found.index, found.expected, found.actual) == (1, x // 4, x // 4 + 1)
    assert f"at x = {x}: expression 2 is {x // 4}, but the other form is {x // 4 + 1}" in str(
        verdict
    )


@pytest.mark.parametrize(
    ("text", "right", "planted"),
    [
        ("x // 7", "x % 7 < 0 ? 1 : 0", "0"),
        ("u & 255", "u & 255", "u & 254"),
        ("u*4 // 3", "u * 4ull", "u * 4"),
        ("u + 1 < 77777777", "<", "<="),
        ("x*4", "x * 4ll", "x * 4"),
        ("where(d != 0, tdiv(x, d), 0)", "d != 0 ? x / d : 0", "(d != 0) * (x / d)"),
    ],
    ids=["lost sign", "mask", "unsigned wrap", "comparison", "signed overflow", "lost guard"],
)
def test_a_fault_planted_in_the_source_is_caught(text, right, planted):
    sound, faulty = check(text, text), check(text, text, name="faulty")
    before, after = faulty.job.functions
    assert right in after.text
    after = dataclasses.replace(after, text=after.text.replace(right, planted))
    faulty.job = dataclasses.replace(faulty.job, functions=[before, after])
    passed, failed = run_checks([sound, faulty], "host")
    assert passed.ok
    found = failed.counterexample
    if planted == "x * 4":
        assert "signed integer overflow" in found.cause
        assert not -(2**31) <= found.expected == found.point["x"] * 4 < 2**31
    elif "d" in found.point:
        assert "division by zero" in found.cause
        assert found.point["d"] == 0
    else:
        assert found.cause == "the CUDA for the other form gives"
        assert found.actual != found.expected


def test_a_wrong_bound_from_the_analysis_is_caught(monkeypatch):
    monkeypatch.setattr(Ranges, "bounds", lambda self, term: (0, 1000))
    verdict = verify("u*u", "u*u", variables=WIDE, backend="host")
    assert verdict.counterexample.expected == verdict.counterexample.point["u"] ** 2 >= 2**32


def test_the_result_must_be_defined_where_the_original_is():
    guarded, bare = "where(d != 0, x // d, 0)", "x // d"
    assert "undefined" in check(guarded, bare).disagreement.cause
    assert verify(bare, guarded, variables=WIDE, backend="host").ok


def test_each_expression_is_compared_where_it_alone_is_defined():
    found = check(["x // d", "where(d == 0, 1, 2)"], ["x // d", "2"]).disagreement
    assert (found.index, found.point["d"]) == (1, 0)


def test_points_that_overflow_64_bits_are_still_compared_exactly():
    assert check("x*x*x < 2**100", "True", {}).disagreement.point["x"] > 2**33


def test_a_sum_of_many_unbounded_variables_has_points_that_fit():
    total = " + ".join(f"v{i}" for i in range(80))
    assert check(total, total, {}).job.count > 500


def test_a_form_that_is_never_defined_is_a_mismatch():
    assert not verify("x", "x // 0", variables=WIDE, backend="host").ok


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((["x", "y"], ["x"]), {}, "cannot compare 2 expressions with 1"),
        (([], []), {}, "no expression"),
        (("x", "x < 1"), {}, "of type int, but its other form bool"),
        (("x // 0", "x // 0"), {}, "nothing can be verified"),
        ((["x", "1 // (x - x)"], ["x", "5"]), {}, "expression 2 never has a value"),
        (("x", "x"), {"assume": ["x*x == 2"]}, "no point|contradict"),
        (("x", "x"), {"backend": "tpu"}, "unknown backend"),
        (("x", "x"), {"seed": None}, "seed must be an integer"),
        (("x", "x"), {"allow": ["all"]}, "unknown permission"),
    ],
)
def test_bad_requests(arguments, keywords, message):
    with pytest.raises(Error, match=message):
        verify(*arguments, **keywords)


def test_a_missing_backend_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr(gpu, "missing", lambda: "CuPy finds no GPU")
    with pytest.raises(Error, match="cuda backend is not available: CuPy finds no GPU"):
        verify("x", "x", backend="cuda")
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Error, match=r"g\+\+ is missing"):
        verify("x", "x")


@pytest.mark.skipif(not nvrtc.available(), reason="needs NVRTC")
def test_source_that_only_the_host_accepts_is_refused(monkeypatch):
    monkeypatch.setattr(pointwise, "preamble", lambda text: "#include <cstdio>\n")
    with pytest.raises(nvrtc.CompileError):
        verify("x", "x", backend="host")


def test_the_known_wrong_answers_of_bug_reports_are_all_refuted():
    lines = (Path(__file__).parents[2] / "bench/data/reports.jsonl").read_text().splitlines()
    cases = [case for case in map(json.loads, lines) if "trap" in case]
    assert len(cases) > 30
    for case in cases:
        found = check(case["exprs"], case["trap"], case["vars"], case.get("assume", ()))
        assert found.disagreement, case["id"]


def multiplier(divisor, shift):
    """The factor that is rounded up, and the least dividend for which it is wrong."""
    factor = -(-(1 << shift) // divisor)
    least = -(-(1 << shift) // (factor * divisor - (1 << shift)))
    return factor, least + (-1 - least) % divisor


@pytest.mark.parametrize(("divisor", "shift"), [(197, 36), (12544, 70)])
@pytest.mark.parametrize(
    ("exact", "fast", "assume"),
    [
        ("u % {d}", "u - (u*{m} >> {s})*{d}", []),
        ("tdiv(-u, {d})", "-(u*{m} >> {s})", []),
        ("i // {d}", "i*{m} >> {s}", ["0 <= i < n", "n <= {end}"]),
        ("i % {end} // {d}", "i % {end}*{m} // 2**{s}", []),
        ("where(0 <= i < {end}, i//{d} ^ n, 0)", "where(0 <= i < {end}, n ^ i*{m} >> {s}, 0)", []),
    ],
    ids=["remainder", "negative", "assumed", "nested", "masked"],
)
def test_a_multiplier_is_caught_at_its_one_wrong_point(divisor, shift, exact, fast, assume):
    factor, wrong = multiplier(divisor, shift)

    def up_to(end):
        texts = [t.format(d=divisor, m=factor, s=shift, end=end) for t in (exact, fast, *assume)]
        variables = {"u": (0, end - 1), "w": (5, 9)}
        return check(["w", texts[0]], ["w", texts[1]], variables, texts[2:])

    assert up_to(wrong + divisor // 2).disagreement.index == 1
    assert not up_to(wrong).disagreement


def test_the_last_multiple_is_tried_where_the_solver_gives_up(monkeypatch):
    monkeypatch.setattr(methods, "_QUICK_EFFORT", 1)
    factor, wrong = multiplier(3136, 39)
    variables = {"b": (0, wrong // 128 + 3), "t": (0, 127)}
    found = check("(b*128 + t) // 3136", f"(b*128 + t)*{factor} >> 39", variables).disagreement
    assert found.point == dict(zip("bt", divmod(wrong, 128), strict=True))


@pytest.mark.parametrize(
    "needle", ["u*40503 % 2**31 == 777", "(u ^ u >> 5 ^ u << 9) % 2**31 == 1742673093"]
)
def test_the_solver_finds_a_point_that_no_sample_meets(needle, monkeypatch):
    verdict = verify("u", f"where({needle}, 0, u)", WIDE, backend="host")
    assert verdict.counterexample.actual == 0 and not verdict.proved
    found = check("u", f"where({needle}, 0, u)")
    assert found.disagreement.point["u"] in found.job.columns[0]
    monkeypatch.setattr(methods, "_QUICK_EFFORT", 1)
    undecided = check("u", f"where({needle}, 0, u)")
    assert not undecided.disagreement and not undecided.proved


def test_the_solver_supplies_a_point_for_rare_assumptions_and_says_what_it_proved():
    rare = ["u % 1201 == 4", "u % 1213 == 9", "u % 1217 == 1"]
    verdict = verify("u % 1201", "4", WIDE, rare, backend="host")
    assert verdict.points and str(verdict).endswith("the forms are proved equal")


def test_a_tower_of_powers_is_kept_from_the_solver():
    squares = "t0 = d % 2; " + "".join(f"t{i + 1} = t{i}*t{i}; " for i in range(60))
    found = check(f"{squares} u + t60", "u + d % 2")
    assert not found.disagreement and not found.proved
