"""Generated input: long, deep, shared and explosive. `bench/scaling.py` times the full sizes."""

import functools
import pickle
import runpy
import sys

import pytest
from core_checks import FUELS, ROOT, assert_equal_at, cost, sampled_points

import egraph_simp as es

SHAPES = runpy.run_path(ROOT / "bench" / "shapes.py")
DEEP = sys.getrecursionlimit() + 200
X, Y, P = es.var("x", -99, 99), es.var("y", 1, 9), es.var("p", bool)

bounded_fuels = pytest.mark.parametrize("fuel", ["quick", "default"])


def checked_report(terms, fuel):
    report = es.Simplifier(fuel=FUELS.get(fuel, fuel)).report(terms)
    assert report.cost_after <= report.cost_before
    assert_equal_at(report.inputs, report.results, sampled_points(report.inputs))
    return report


@bounded_fuels
def test_a_text_sum_of_a_thousand_terms(fuel):
    report = checked_report(SHAPES["text_sum"](1000), fuel)
    assert fuel == "quick" or report.cost_after <= 1000


@bounded_fuels
def test_a_term_deeper_than_the_stack(fuel):
    (result,) = checked_report(SHAPES["deep"](DEEP), fuel).results
    assert es.parse(str(result), {"x": (0, 1023), "y": (0, 63)}) is result


@pytest.mark.parametrize(
    ("step", "start"),
    [
        pytest.param(lambda t, i: i - t, X, id="right-nested difference"),
        pytest.param(lambda t, i: es.max(t, X - i) + Y, X, id="maxima"),
        pytest.param(lambda t, i: es.where(i == X, Y, t), X, id="choices"),
        pytest.param(lambda t, i: (t + X) // (Y if i % 16 == 0 else 3), X, id="quotients"),
        pytest.param(lambda t, i: (t ^ X) + i, X, id="xor"),
        pytest.param(lambda t, i: (i > X) & t if i % 2 else (i != X) | ~t, P, id="booleans"),
    ],
)
def test_each_kind_of_operator_nests_deeper_than_the_stack(step, start):
    checked_report(functools.reduce(step, range(DEEP // 2), start), 50)


def test_queries_and_assumptions_may_be_deep_too():
    term = functools.reduce(lambda t, i: t + Y if i % 2 else t - Y, range(DEEP), X)
    assert es.bounds(term) == (-99, 99)
    assert es.prove(term == X)
    assert es.prove(X > 3, assume=term > 5)
    chain = [f"v{i} < v{i + 1}" for i in range(DEEP // 4)]
    assert es.prove("v0 < v2", assume=chain)
    assert not es.prove("v2 < v0", assume=chain)


def test_a_call_from_deep_in_the_callers_stack():
    def descend(levels):
        return descend(levels - 1) if levels else checked_report(SHAPES["nested_extrema"](50), 300)

    descend(sys.getrecursionlimit() // 2)


@bounded_fuels
def test_two_to_the_sixty_paths(fuel):
    (result,) = checked_report(SHAPES["shared"](60), fuel).results
    assert len(repr(result)) < 100_000
    assert pickle.loads(pickle.dumps(result)) is result


@bounded_fuels
def test_many_expressions_in_one_call(fuel):
    report = checked_report(SHAPES["many"](200), fuel)
    assert not any("//" in str(result) for result in report.results)


@pytest.mark.parametrize("name", SHAPES["EXPLOSIVE"])
def test_fuel_binds_on_explosive_input(name):
    build, size = SHAPES["EXPLOSIVE"][name]
    assert checked_report(build(size), 300).fuel_spent <= 300


def test_unlimited_fuel_stops_on_explosive_input():
    report = checked_report(SHAPES["xor_chain"](12), "inf")
    assert report.stop_reason in ("saturated", "size limit")


def test_simplifying_each_node_as_it_is_built():
    """What is remembered saves time, and must not show in a result."""
    shared, raw, simplified = es.Simplifier(fuel=es.QUICK_FUEL), SHAPES["X"], SHAPES["X"]
    for step in range(150):
        raw = SHAPES["grow"](raw, step)
        simplified = shared.simplify(SHAPES["grow"](simplified, step))
        shared.simplify(raw)
    assert shared.simplify(raw) is es.simplify(raw, fuel=es.QUICK_FUEL)
    assert_equal_at([raw], [simplified], sampled_points([raw]))
    assert cost(simplified) <= cost(raw)


@pytest.mark.parametrize("fuel", FUELS)
@pytest.mark.parametrize(
    "text",
    ["1 << 10**12", "x << 10**12", "(x >> 10**12) + 0", "1 << (1 << 40)", "x*2**4000*2**4000"],
)
def test_an_enormous_constant_is_never_computed(text, fuel):
    result = es.simplify(text, fuel=FUELS[fuel])
    assert es.parse(str(result)) is result
    assert cost(result) <= cost(text)


def test_repeated_squaring_is_never_carried_out():
    for start in (X + 1, X * 0 + 3):
        term = functools.reduce(lambda t, _: t * t, range(60), start)
        assert cost(es.simplify(term)) <= cost(term)


def test_input_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("egraph_simp.terms.size.MAX_TERMS", 500)
    for terms in (SHAPES["many"](300), SHAPES["deep"](600)):
        with pytest.raises(es.Error, match="more than 500 distinct subterms"):
            es.simplify(terms)
