"""What holds of every result, tried on real kernels and on the cases after public bug reports."""

import itertools
import random

import pytest
from core_checks import (
    FUELS,
    ROOT,
    assert_equal_at,
    corpus,
    cost,
    run_python,
    sampled_points,
    simplifier,
)

import egraph_simp as es
from egraph_simp.smt.check import check_equal

MODELS, REPORTS = corpus("models"), corpus("reports")
SAMPLE = MODELS[::25] + REPORTS[::10]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["id"] for case in cases])


def parsed(case, key):
    return [es.parse(text, case["vars"]) for text in case.get(key, ())]


def test_fuel_0_returns_the_very_input():
    terms = [es.parse("0 + x*1"), es.parse("3 > 2 + y")]
    report = es.Simplifier(fuel=0).report(terms)
    assert all(a is b for a, b in zip(terms, report.results, strict=True))
    assert (report.fuel_spent, report.stop_reason) == (0, "fuel")


@each(SAMPLE)
def test_more_fuel_is_never_costlier(case):
    fuels = [0, 0.5, es.QUICK_FUEL, 30, 150, 400, es.DEFAULT_FUEL, 3 * es.DEFAULT_FUEL]
    reports = {fuel: simplifier(case).report(case["exprs"], fuel=fuel) for fuel in sorted(fuels)}
    costs = [cost(report.results) for report in reports.values()]
    assert costs == sorted(costs, reverse=True)
    assert all(report.fuel_spent <= fuel for fuel, report in reports.items())


def test_real_kernels_stay_equal_and_get_cheaper_than_the_best_peers_answers():
    total = reference = 0
    for case in MODELS[::5]:
        inputs = parsed(case, "exprs")
        points = sampled_points(inputs, parsed(case, "assume"), 5)
        for fuel in (es.QUICK_FUEL, es.DEFAULT_FUEL):
            results = simplifier(case, fuel=fuel).simplify(inputs)
            assert cost(results) <= cost(inputs), case["id"]
            assert_equal_at(inputs, results, points)
        total += cost(results)
        reference += cost(parsed(case, "reference"))
    assert total < reference


@each(REPORTS)
def test_a_reported_bug_is_not_repeated(case):
    inputs, assume = parsed(case, "exprs"), parsed(case, "assume")
    points = sampled_points(inputs, assume, 40)
    for before, trap in zip(inputs, parsed(case, "trap"), strict=False):
        if trap is not before and (verdict := check_equal(before, trap, assume)).point:
            points.append(points[0] | verdict.point)
    for results in {tuple(simplifier(case, fuel=f).simplify(inputs)) for f in FUELS.values()}:
        assert cost(results) <= cost(inputs)
        assert_equal_at(inputs, results, points)


@each(SAMPLE)
@pytest.mark.parametrize("fuel", ["quick", "default"])
def test_neither_operands_nor_assumptions_have_an_order(case, fuel, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from fuzz import commuted

    rng = random.Random(case["id"])
    inputs, assume = parsed(case, "exprs"), parsed(case, "assume")
    expected = es.simplify(inputs, assume=assume, fuel=FUELS[fuel])
    twin = es.simplify(commuted(inputs, rng), assume=commuted(assume, rng)[::-1], fuel=FUELS[fuel])
    assert str(twin) == str(expected)


@pytest.mark.parametrize("fuel", FUELS)
@pytest.mark.parametrize("shape", ["({} + {})*{}", "min({}, {}) ^ {}", "{}*{} == {}"])
def test_operands_are_ordered_even_where_nothing_is_gained(shape, fuel):
    texts = [shape.format(*pair, "z") for pair in itertools.permutations(["(x//3)", "y"])]
    assert len({str(es.simplify(text, fuel=FUELS[fuel])) for text in texts}) == 1


def test_text_and_terms_give_the_same_result():
    for case in SAMPLE[1::2]:
        from_terms = es.simplify(parsed(case, "exprs"), assume=parsed(case, "assume"))
        assert str(from_terms) == str(simplifier(case).simplify(case["exprs"]))


def test_earlier_calls_change_nothing():
    """The parts first, at other fuels and under other facts, and then the whole."""
    for case in SAMPLE[::2]:
        used = simplifier(case)
        for text, fuel in itertools.product(case["exprs"][:3], (es.QUICK_FUEL, 200)):
            used.simplify(text, fuel=fuel)
        used.simplify(case["exprs"], assume="unrelated > 0")
        assert used.report(case["exprs"]) == simplifier(case).report(case["exprs"])


def test_hash_seeds_and_the_order_of_cases_change_nothing():
    script = """
        import json, sys
        import egraph_simp as es

        for line in open(sys.argv[1]).readlines()[::16][:: int(sys.argv[2])]:
            case = json.loads(line)
            for fuel in es.QUICK_FUEL, es.DEFAULT_FUEL:
                s = es.Simplifier(case["vars"], case.get("assume", ()), fuel=fuel)
                report = s.report(case["exprs"])
                print(case["id"], report.results, repr(str(report)))
    """
    first, second = (
        run_python(script, ROOT / "bench/data/models.jsonl", step, PYTHONHASHSEED=seed)
        for step, seed in ((1, "1"), (-1, "2"))
    )
    assert sorted(first.splitlines()) == sorted(second.splitlines()) != []
