"""What goes into a call, and what comes out of it."""

import math
import pickle

import pytest
from core_checks import corpus, simplifier

import egraph_simp as es

TX, BX = es.var("tx", 0, 127), es.var("bx", 0, 1023)


def test_one_term_for_one_and_a_list_for_many():
    assert es.simplify((BX * 128 + TX) // 128) is BX
    assert es.simplify([TX % 128]) == [TX]
    assert es.simplify(term for term in (TX + 0, "bx*1", TX + 0, BX)) == [TX, BX, TX, BX]
    assert es.simplify([]) == []
    assert [str(term) for term in es.simplify([7, True])] == ["7", "True"]


def test_declared_ranges_narrow_those_of_a_term():
    assert es.simplify(TX % 32, {"tx": (None, 31)}) is TX
    assert es.simplify(TX % 128, {"tx": (None, 999)}) is TX


def test_the_costs_are_those_of_the_distinct_operations():
    report = es.Simplifier().report(["x//3 + 0", "x//3 + x%3*1", "y//n"])
    assert report.cost_before == 4 + 1 + 2 + 1 + 1 + 20
    assert report.cost_after == es.Simplifier(fuel=0).report(report.results).cost_before < 29
    assert str(report).startswith(f"cost 29 -> {report.cost_after}\n")


def test_a_report_says_why_it_stopped():
    case = corpus("models")[0]
    for fuel in (es.QUICK_FUEL, 20):
        report = simplifier(case, fuel=fuel).report(case["exprs"])
        assert (report.fuel_spent, report.stop_reason, report.rules_fired) == (fuel, "fuel", {})
    report = es.Simplifier(fuel=math.inf).report("x//3 + y")
    assert report.stop_reason == "saturated"
    assert es.QUICK_FUEL <= report.fuel_spent < math.inf


def test_the_fuel_spent_suffices_to_repeat_a_run():
    text = "min(x, y) + max(x, y) + x//49*6400 + x%49*32"
    report = es.Simplifier(fuel=math.inf).report(text)
    assert es.Simplifier(fuel=report.fuel_spent).report(text).results == report.results


def test_a_report_names_the_rules_that_fired():
    text = "min(x, y) * max(x, y)"
    report = es.Simplifier().report(text)
    assert report.rules_fired["min_times_max"] >= 1
    assert "min_times_max x" in str(report)
    assert not report.trusted_rules
    assert "min_times_max" not in es.Simplifier(without=["min_times_max"]).report(text).rules_fired


def test_a_caller_cannot_spoil_the_cache():
    shared = es.Simplifier()
    shared.simplify(["x ^ y ^ y"]).clear()
    assert str(shared.simplify(["x ^ y ^ y"])) == "[x]"
    fired = shared.report("min(x, y) * max(x, y)").rules_fired
    if hasattr(fired, "clear"):
        fired.clear()
    assert shared.report("min(x, y) * max(x, y)").rules_fired


def test_each_set_of_assumptions_has_its_own_answers():
    shared = es.Simplifier({"i": (0, None)})
    for assume, expected in 2 * [("i < 6", "i"), ((), "i%6"), ("i == 8", "2")]:
        assert str(shared.simplify("i % 6", assume=assume)) == expected


@pytest.mark.parametrize("fuel", [es.QUICK_FUEL, es.DEFAULT_FUEL])
def test_a_report_can_be_sent_to_another_process(fuel):
    report = es.Simplifier(fuel=fuel).report("(x ^ y ^ y) + 0")
    copy = pickle.loads(pickle.dumps(report))
    assert (copy, str(copy)) == (report, str(report))
