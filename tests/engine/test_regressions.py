"""Inputs that are easy to get wrong, and that random ones seldom resemble."""

import functools
import pickle

import pytest

import egraph_simp as es
from egraph_simp.terms.order import canonical


@pytest.mark.parametrize("fuel", [es.QUICK_FUEL, 300, 4000])
@pytest.mark.parametrize(
    ("texts", "variables", "assume", "point"),
    [
        pytest.param(
            ["(x%y%64 + x%y) ^ (x*2**69 + 2**67)"],
            {"x": (0, 11)},
            ["y % 64 == 0"],
            {"x": 4, "y": -384},
            id="a sum that equals its value only by an assumption",
        ),
        pytest.param(["gcd(a | ~a, x)"], {}, [], {"a": 5, "x": 6}, id="a divisor of neither sign"),
        pytest.param(
            ["(100//n%7 + n%5)%16", "where(0 << 100//n%3 <= n, i, i + 100//n)", "100//n%16"],
            {"n": (0, 4)},
            ["i >= 0", "i < n"],
            {"i": 1, "n": 3},
            id="a factor that is zero",
        ),
    ],
)
def test_the_value_is_kept(texts, variables, assume, point, fuel):
    before = [es.parse(text, variables) for text in texts]
    after = es.simplify(before, assume=assume, fuel=fuel)
    assert [es.evaluate(t, point) for t in after] == [es.evaluate(t, point) for t in before]


def test_a_comparison_with_itself_has_one_order():
    texts = "where(x <= x, a, b) // n", "where(x >= x, a, b) // n"
    first, second = (canonical([es.parse(text)])[0] for text in texts)
    assert first is second


def test_a_rule_that_repeats_a_variable_sees_no_earlier_query():
    floats = {"x": "float32", "y": "float32"}
    es.simplify("x - x", floats)
    assert str(es.simplify("x - y", floats, allow=["no_nans", "no_infs"])) == "x - y"


def test_a_long_equation_keeps_all_its_terms():
    total = " + ".join(f"n*x{i}" for i in range(49))
    result = es.simplify(f"{total} == 0", {"n": (1, 9)})
    for i in range(49):
        assert not es.evaluate(result, {"n": 2} | {f"x{j}": int(i == j) for j in range(49)})


N, X = es.var("n", 0, 9), es.var("x", 0, 99)
YS = [es.var(f"y{i}", 0, 1000) for i in range(46)]
ORIGIN = {"n": 0, "x": 0} | {f"y{i}": 0 for i in range(46)}


def tall(term):
    """As tall as a window, and no smaller than the term."""
    return functools.reduce(es.Expr.__or__, YS, term)


@pytest.mark.parametrize("fuel", [es.QUICK_FUEL, 100])
@pytest.mark.parametrize(
    "term",
    [
        es.where(N != 0, tall(N * N // N), es.max(tall(N + 0 + 0), 1)),
        (N != 0) & (tall(X // N + 1) > X * 3 + 0),
        (N != 0) & (X // tall(N * N // N) > X * 3 + 0),
    ],
    ids=["bounds", "seal", "divisor"],
)
def test_what_a_window_learns_from_its_divisor_stays_behind_the_guard(term, fuel):
    assert es.evaluate(es.simplify(term, fuel=fuel), ORIGIN) == es.evaluate(term, ORIGIN)


@pytest.mark.parametrize("fuel", [es.QUICK_FUEL, es.DEFAULT_FUEL])
@pytest.mark.parametrize("text", ["x < 1000 and x*x*x > y", "x >= 1000 or x*x*x > y"])
def test_a_test_that_prevents_overflow_stays_first(text, fuel):
    result = es.simplify(text, {"x": (0, 2**31 - 1)}, fuel=fuel, no_new_overflow=True)
    assert str(result) == text


def test_no_result_costs_more_on_a_target():
    simplifier = es.Simplifier({"a": (0, 2**31 - 1), "n": (0, 50)}, cost="sm_90", fuel=1)
    report = simplifier.report(["max((n-2)//(n+1), tdiv(n,n)//6)", "tmod(a%(n+1), 2)//n"])
    assert report.cost_after <= report.cost_before


def test_a_simplifier_goes_to_another_process():
    rules = es.parse_rules("swap: min(x, y) ^ max(x, y) => x ^ y")
    simplifier = es.Simplifier({"i": (0, 7)}, "i < n", rules=rules, cost="sm_90")
    simplifier.simplify(tall(X + 0 + 0 + 0))
    copy = pickle.loads(pickle.dumps(simplifier))
    assert str(copy.simplify("min(i % n, b) ^ max(i, b)")) == "b ^ i"


def test_a_constant_converts_to_int():
    assert int(es.simplify("x + 3 - x")) == 3
    with pytest.raises(es.Error, match="only an integer constant"):
        int(X)


def test_a_tall_term_stays_behind_the_test_that_prevents_its_overflow():
    wide = es.var("x", 0, 2**31 - 1)
    term = (wide + 0 < 1000) & (tall(wide * wide * wide) + 0 > N)
    assert str(es.simplify(term, no_new_overflow=True).args[0]).endswith("< 1000")
