import random

from bridge_cases import model_cases, sampled
from term_strategies import random_terms

import egraph_simp as es
from egraph_simp.interop import to_c
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms.expr import postorder
from egraph_simp.terms.types import INT


def test_every_value_lies_within_its_bounds():
    cases = [sampled(random_terms(random.Random(seed), 8), count=6) for seed in range(300)]
    for case in [*cases, *model_cases()[::4]]:
        nodes = [node for node in postorder(case.terms) if node.type is INT]
        ranges = Ranges(case.facts)
        for row in sampled(nodes, case.facts, count=6).values:
            for node, value in zip(nodes, row, strict=True):
                low, high = ranges.bounds(node)
                assert value is None or low is None or low <= value, node
                assert value is None or high is None or value <= high, node


def test_reordered_digits_and_a_spelt_out_remainder_are_both_known_not_to_be_negative():
    x = es.var("x", 0, 4703)
    assert to_c((x % 294 * 16 + x // 294 % 16) // 21) == "(x % 294 * 16 + x / 294 % 16) / 21"
    assert to_c((x - x // 8 * 8) // 3) == "(x - x / 8 * 8) / 3"


def test_a_fact_that_is_added_later_stays_out_of_the_outer_ranges():
    i, n, w = es.var("i", 0, 2**40), es.var("n", 1, 100), es.var("w", 1, 50)
    outer = Ranges()
    inner = outer.assuming(i < n * w)
    assert inner.bounds(i // w) == (0, 99) and inner.proves(i // w < n)
    assert outer.bounds(i // w) == (0, 2**40) and not outer.proves(i // w < n)
    assert inner.is_reachable() and not inner.assuming(i > 5000).is_reachable()


def test_a_remainder_by_zero_counts_unless_only_defined_values_are_asked_for():
    x, n = es.var("x", 0, 1000), es.var("n", 0, 8)
    assert Ranges().bounds(x % n) == (0, 1000)
    assert Ranges(defined=True).bounds(x % n) == (0, 7)
    assert not Ranges().is_safe(x % n) and Ranges().assuming(n > 0).is_safe(x % n)
    assert Ranges().is_safe(es.where(n > 0, x % n, 0))


def test_bounds_under_a_guard_hold_wherever_it_does():
    checked = 0
    for seed in range(150):
        rng = random.Random(seed)
        nodes = [node for node in postorder(random_terms(rng, 8)) if node.type is INT]
        guard = rng.choice(nodes) < rng.choice(nodes)
        ranges = Ranges().assuming(guard)
        for holds, *row in sampled([guard, *nodes], count=6).values:
            for node, value in zip(nodes, row, strict=True) if holds else ():
                low, high = ranges.bounds(node)
                assert value is None or low is None or low <= value, (guard, node)
                assert value is None or high is None or value <= high, (guard, node)
                checked += 1
    assert checked > 1000
