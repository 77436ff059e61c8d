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
