"""With `no_new_overflow`, a result stays within 32 bits wherever its input does."""

import itertools

import pytest
from core_checks import FUELS, assert_proved_equal, corpus, cost, simplifier

import egraph_simp as es
from egraph_simp.terms.evaluate import Evaluator

INT32 = (-(2**31), 2**31 - 1)
VALUES = [INT32[0], -(2**30), -70_000, -1, 0, 1, 48, 70_000, 2**24, 2**30, INT32[1] - 20, INT32[1]]


def fits(terms, point):
    evaluator = Evaluator(Evaluator(terms).nodes)
    return all(value is not None and INT32[0] <= value <= INT32[1] for value in evaluator(point))


def new_overflows(before, after):
    names = sorted(node.value for node in Evaluator([before]).nodes if node.low is not None)
    grid = itertools.product(VALUES, repeat=len(names))
    points = [dict(zip(names, values, strict=True)) for values in grid]
    return [point for point in points if fits([before], point) and not fits([after], point)]


@pytest.mark.parametrize(
    "text",
    [
        "(x // 3 + 500) // 7",
        "x//49*50 + x%49*32",
        "x // 70000 // 70000",
        "x*n + y*n",
        "min(x + 9, y + 9) - z + z",
        "where(x < 100, (x + 1)*8 + x*8, 0)",
        "x // 6 < y",
    ],
)
def test_no_point_overflows_that_did_not(text):
    term = es.parse(text, dict.fromkeys("xyzn", INT32))
    for fuel in FUELS.values():
        result = es.simplify(term, fuel=fuel, no_new_overflow=True)
        assert not new_overflows(term, result), result
        assert_proved_equal([term], [result])


@pytest.mark.parametrize("text", ["(x // 3 + 500) // 7", "x*n + y*n"])
def test_without_the_option_a_cheaper_form_may_overflow(text):
    term = es.parse(text, dict.fromkeys("xyn", INT32))
    assert new_overflows(term, es.simplify(term, no_new_overflow=False))


def test_the_same_form_is_taken_where_ranges_show_that_it_fits():
    result = es.simplify("(x // 3 + 500) // 7", {"x": (0, 10**9)}, no_new_overflow=True)
    assert cost(result) == 5


def test_what_the_input_computes_is_taken_to_fit():
    assert str(es.simplify("(x + y + 0)*1", no_new_overflow=True)) == "x + y"


def test_real_kernels_still_get_cheaper():
    reports = [
        simplifier(case, no_new_overflow=True).report(case["exprs"])
        for case in corpus("models")[::25]
    ]
    assert sum(r.cost_after for r in reports) < 0.9 * sum(r.cost_before for r in reports)
