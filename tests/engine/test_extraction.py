"""Roots are chosen together, and a shared term is paid for once."""

import pytest
from core_checks import assert_proved_equal, cost

import egraph_simp as es


@pytest.mark.parametrize(
    "texts",
    [
        ["a + b + c", "a + d + b"],
        ["x // 12", "x // 48"],
        ["b*96 + t", "b*384 + t*4 + v"],
        ["a*n + x + y", "y + z + a*n"],
    ],
)
def test_together_is_cheaper_than_one_by_one(texts):
    terms = [es.parse(text) for text in texts]
    together = es.simplify(terms)
    assert cost(together) < cost([es.simplify(term) for term in terms])
    assert cost(together) < cost(es.simplify(terms, fuel=es.QUICK_FUEL))
    assert_proved_equal(terms, together)


def test_the_costlier_form_is_kept_where_its_parts_are_there_anyway():
    assert cost(es.simplify("a*n + b*n")) == 2
    assert cost(es.simplify(["a*n + b*n", "a*n", "b*n"])) == 3


def test_a_rule_offers_a_form_that_pays_only_beside_another_root():
    rules = es.parse_rules("or_by_xor: x | y => (x ^ y) ^ (x & y)")
    alone, beside = "(a | b)*3", ["(a | b)*3", "((a ^ b) ^ (a & b))*3"]
    assert str(es.simplify(alone, rules=rules)) == "(a | b)*3"
    first, second = es.simplify(beside, rules=rules)
    assert first is second
    assert cost(first) == 2


def test_the_cost_model_decides():
    class DearProducts(es.CostModel):
        def weight(self, op, operands):
            return 50 if op == "mul" else super().weight(op, operands)

    term = es.parse("x + x + x + x + x")
    assert str(es.simplify(term)) == "x*5"
    assert "*" not in str(es.simplify(term, cost=DearProducts()))


def test_one_roots_divisor_says_nothing_in_another():
    """The first root may be the mask of the second."""
    terms = [es.parse("n != 0"), es.parse("x // n")]
    for fuel in (es.QUICK_FUEL, es.DEFAULT_FUEL):
        assert_proved_equal(terms, es.simplify(terms, fuel=fuel))


def test_a_guarded_root_does_not_borrow_anothers_division():
    terms = [es.parse("where(n != 0, x // n, 0)"), es.parse("x // n")]
    for fuel in (es.QUICK_FUEL, es.DEFAULT_FUEL):
        assert es.evaluate(es.simplify(terms, fuel=fuel)[0], {"x": 5, "n": 0}) == 0


def test_a_partial_term_merges_nothing_that_differs():
    terms = [
        es.parse(t) for t in ("where(n != 0, n // n, 2)", "where(n == 0, 0 // n, 1)", "1", "2")
    ]
    results = es.simplify(terms, fuel=float("inf"))
    assert_proved_equal(terms, results)
    assert [str(result) for result in results[2:]] == ["1", "2"]


def test_several_divisions_share_a_reciprocal_that_none_would_pay_for():
    floats = dict.fromkeys("xyzw", "float32")
    report = es.Simplifier(floats, allow=["reciprocal"]).report(["x/w", "y/w", "z/w"])
    assert (report.cost_before, report.cost_after) == (60, 23)


def test_a_target_that_fuses_gains_on_many_roots():
    texts = [f"(x + {i * 32})//{7 + i % 3}%12*64 + (x + {i * 32})%197" for i in range(40)]
    simplifier = es.Simplifier({"x": (0, 131071)}, cost="sm_90")
    quick, best = (simplifier.report(texts, fuel=f) for f in (es.QUICK_FUEL, float("inf")))
    assert best.cost_after < quick.cost_after
