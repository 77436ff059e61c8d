"""Inputs on which the fuzzers once found a wrong answer or a crash."""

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
