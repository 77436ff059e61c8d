"""The corpus of bits, layouts and run-time sizes reaches its references at default fuel."""

import pytest
from core_checks import assert_equal_at, corpus, cost, sampled_points, simplifier

import egraph_simp as es


@pytest.mark.parametrize("case", corpus("bits") + corpus("reports2"), ids=lambda case: case["id"])
def test_the_reference_is_matched(case):
    given, reference, facts = (
        [es.parse(text, case["vars"]) for text in case.get(key, ())]
        for key in ("exprs", "reference", "assume")
    )
    results = simplifier(case).simplify(given)
    assert cost(results) <= cost(reference), results
    assert_equal_at(given, results, sampled_points(given, facts, count=1))
