"""Generators only add forms. The forms are exact, and combine with the rules' in the e-graph."""

from types import MappingProxyType

import pytest
from core_checks import assert_proved_equal, corpus, cost, sampled_points

import egraph_simp as es
from egraph_simp.engine.settings import Settings
from egraph_simp.engine.solver import Solver
from egraph_simp.engine.strategy import Strategy
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import postorder
from egraph_simp.terms.inputs import Reader
from egraph_simp.terms.types import INT

NO_GENERATORS = Strategy((), (), ())


def solved(texts, variables=None, assume=(), fuel=es.DEFAULT_FUEL, **settings):
    facts, roots = Reader(variables).read(assume, texts)
    return Solver(Settings(tuple(facts), **settings)).solve(roots, fuel)


@pytest.mark.parametrize(
    "case", corpus("models")[::25] + corpus("large")[::20], ids=lambda c: c["id"]
)
def test_every_row_equals_its_value_even_if_it_is_never_chosen(case):
    outcome = solved(case["exprs"], case["vars"], case.get("assume", ()), fuel=8000)
    pairs = [pair for rounds in outcome.history for pair in rounds.graph.equal_terms()]
    given = outcome.run.given
    left, right = (Evaluator([pair[side] for pair in pairs]) for side in (0, 1))
    compared = 0
    for point in sampled_points(given.roots, given.facts()):
        for pair, a, b in zip(pairs, left(point), right(point), strict=True):
            assert a is None or b is None or a == b, (pair, point)
            compared += pair[0] is not pair[1]
    assert compared


def test_a_users_rule_matches_a_form_that_only_a_generator_makes():
    rules = es.parse_rules("operator third(x) = x // 3\n    cost 1")
    texts = ["x // 12", "x // 36"]
    both = solved(texts, rules=rules).results
    assert [str(term) for term in both] == ["x//12", "third(x//12)"]
    assert cost(both) < cost(solved(texts).results)
    assert cost(both) < cost(solved(texts, rules=rules, strategy=NO_GENERATORS).results)


def test_a_generator_builds_on_what_a_users_rule_made():
    rules = es.parse_rules("both_ways: max(x, y) ^ min(x, y) => x ^ y")
    texts = ["(max(a, b) ^ min(a, b)) // 12", "(a ^ b) // 48"]
    both = solved(texts, rules=rules).results
    assert [str(term) for term in both] == ["(a ^ b)//12", "(a ^ b)//12//4"]
    assert cost(both) < cost(solved(texts).results)
    assert cost(both) < cost(solved(texts, rules=rules, strategy=NO_GENERATORS).results)


def test_a_form_counts_only_through_the_extractor():
    """A new generator needs no other change, and a costly form of its own does no harm."""

    def doubled(shop, plan, roots):
        algebra, (root,) = shop.book.algebra, roots
        half = algebra.shrink(root, 2)
        yield shop.planned(half) | {root: (es.parse("a + b").op, (half, half))}

    class DearProducts(es.CostModel):
        def weight(self, op, operands):
            return 9 if op == "mul" else 1

    strategy, text = Strategy((doubled,), (), ()), ["x*2"]
    assert str(solved(text, strategy=strategy, model=DearProducts()).results[0]) == "x + x"
    assert str(solved(text, strategy=NO_GENERATORS, model=DearProducts()).results[0]) == "x*2"
    assert str(solved(text, strategy=strategy).results[0]) == "x*2"


def test_the_safe_part_of_a_gain_is_kept():
    """Plain mathematics would multiply `y` out, beyond 32 bits."""
    y = "(x%2752512*197 + x//2752512)"
    text, variables = f"{y}//768%32*16945152 + {y}//24576 + {y}%768*22064", {"x": (0, 542244863)}
    term = es.parse(text, variables)
    safe, plain = es.simplify(term), es.simplify(term, no_new_overflow=False)
    assert cost(plain) < cost(safe) < cost(es.simplify(term, fuel=es.QUICK_FUEL))
    assert_proved_equal([term], [safe])


def test_what_is_invariant_stands_apart_from_what_changes():
    class Loop(es.CostModel):
        frequency = MappingProxyType({"k": 100})

    texts = ["((a*n + k)*h + y)*w + x", "x*s - p + k >= 0 and x*s - p + k < w"]
    variables = dict.fromkeys("anhywxspk", (0, 30))
    results = es.simplify(texts, variables, cost=Loop())
    in_loop = [node for node in postorder(results) if node.args and "k" in str(node)]
    assert sorted(node.op.family for node in in_loop if node.type is INT) == ["add", "mul"]
    assert_proved_equal([es.parse(text, variables) for text in texts], results)


def test_default_fuel_follows_a_chain_of_rules_in_a_whole_kernel():
    rules = es.parse_rules(
        "first: (min(x, y) | max(x, y)) - (x & y) => min(x, y) ^ max(x, y)\n"
        "second: min(x, y) ^ max(x, y) => x ^ y"
    )
    others = [f"(t + {i})//{3 + i}%7*64 + t%{5 + i}" for i in range(6)]
    results = es.simplify(
        ["(min(a, b) | max(a, b)) - (a & b)", *others], {"t": (0, 9999)}, rules=rules
    )
    assert str(results[0]) == "a ^ b"
