"""Faults that no fuzzer reached, because each needs several steps in one order."""

import itertools
import logging

import pytest

import egraph_simp as es
from egraph_simp.interop import from_c


def assert_equal_everywhere(texts, variables, fuel):
    results = es.simplify(texts, variables, fuel=fuel)
    for numbers in itertools.product(*[range(low, high + 1) for low, high in variables.values()]):
        point = dict(zip(variables, numbers, strict=True))
        for text, result in zip(texts, results, strict=True):
            assert es.evaluate(result, point) == es.evaluate(es.parse(text), point)


@pytest.mark.parametrize("fuel", [es.QUICK_FUEL, es.DEFAULT_FUEL])
def test_a_choice_is_narrowed_after_the_bounds_of_its_sum_were_cached(fuel):
    texts = [
        "(where(x < 50, x, 105 - x) + y - 60)//7",
        "(59 - where(x < 50, x, 105 - x) - y)//7",
        "where(x < 50, x//64, y + x//50)",
        "where(x >= 50, 105 - x, x) + y >= 60",
    ]
    assert_equal_everywhere(texts, {"x": (0, 100), "y": (0, 1)}, fuel)


def test_a_draft_takes_one_word_out_of_a_sum_twice():
    text = "w = ((x ^ x>>2) + (y ^ y>>2)*16) ^ 255; w + w//16*16 + x//3*3 + x%3 + y//5*5 + y%5"
    assert_equal_everywhere([text], {"x": (0, 15), "y": (0, 15)}, es.QUICK_FUEL)


@pytest.mark.parametrize("logger", [None, "egglog"])
def test_only_a_host_that_names_egglog_gets_its_log(caplog, logger):
    record = logging.makeLogRecord({"name": "egglog", "levelno": logging.INFO})
    from egraph_simp.egraph import store

    with caplog.at_level(logging.INFO, logger):
        with store.borrowed():
            assert bool(logging.getLogger("egglog").filter(record)) == (logger is not None)
        assert logging.getLogger("egglog").filter(record)  # The host's own use of egglog is heard.


def test_restating_a_comparison_does_not_go_round_in_circles():
    variables = {"x": (0, 30), "a": (1, 3), "b": (1, 3), "e": (0, 2)}
    assert_equal_everywhere(["where(x%(a*b) == 0 and e < x, 0, x) < 2*(a*b)"], variables, 1000)
    assert not es.prove("where(x%(a*b) == 0 and e < x, 0, x) < 2*(a*b)", variables, "x < a*b*6")


def test_equating_exponents_does_not_go_round_in_circles():
    result = es.simplify("n == 2", {"n": (0, None)}, "n == 1 << n - 1")
    assert [es.evaluate(result, {"n": n}) for n in (1, 2)] == [False, True]


def test_only_its_type_bounds_a_variable():
    term = from_c("min(min(x, 8), y != 6 ? 6 : x)", {"y": (0, 9)})
    result = es.simplify(term)
    for x, y in itertools.product((-(2**31), 7, 2**31 - 1), (0, 6)):
        assert es.evaluate(result, {"x": x, "y": y}) == es.evaluate(term, {"x": x, "y": y})
