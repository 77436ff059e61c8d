import re
import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import egraph_simp as es
from egraph_simp.cost.model import FAMILIES

ROOT = Path(__file__).parents[2]
X = es.var("x", 0, 999)


@pytest.mark.parametrize(
    ("term", "cost", "expected"),
    [
        (X // 8 * 8, {"mul": 8}, "x - x%8"),
        (X % 7, {"mod": 50}, "x - x//7*7"),
        (X % 7, {"mod": {"variable": 50}}, "x%7"),
        (X % 7, {"$base": "sm_90", "mod": 50}, "x - x//7*7"),
    ],
)
def test_a_table_chooses_the_form(term, cost, expected):
    assert es.simplify(term) is term
    assert str(es.simplify(term, cost=cost)) == expected


def test_weights_of_zero_still_give_an_equal_form():
    term = (X * 4 + 2) // 6 % 5 - (-X) + X // 8 * 8
    result = es.simplify(term, cost=dict.fromkeys(FAMILIES, 0))
    for x in range(0, 1000, 37):
        assert es.evaluate(result, {"x": x}) == es.evaluate(term, {"x": x})


def test_the_example_follows_the_range():
    model = runpy.run_path(str(ROOT / "examples" / "own_cost_model.py"))["NarrowDivider"]()
    assert str(es.simplify(X % 7, cost=model)) == "x%7"
    assert str(es.simplify(es.var("x", 0, 2**16) % 7, cost=model)) == "x - x//7*7"


def test_the_manual_names_every_operator():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    section = reference.partition("### Cost tables")[2].partition("\n#")[0]
    assert FAMILIES.keys() <= set(re.findall(r"`(\w+)`", section))


@pytest.mark.parametrize("kind", [Fraction, np.uint8, np.int64, np.float32])
def test_weights_and_frequencies_may_be_any_kind_of_number(kind):
    class Model(es.CostModel):
        def __init__(self, kind):
            self.kind, self.frequency = kind, {"x": kind(8), "y": kind(3)}

        def weight(self, op, operands):
            return self.kind(super().weight(op, operands))

    texts = ["(x*6 + y)//3*5 + x%7 + (x + z)*4 + y*z*x", "x//7*7 + y*4 + z*4"]
    ranges = dict.fromkeys("xyz", (0, 1000))
    assert str(es.simplify(texts, ranges, cost=Model(kind))) == str(
        es.simplify(texts, ranges, cost=Model(float))
    )


def test_a_users_operator_may_be_named_like_a_family_of_float_operators():
    rules = es.parse_rules("operator fdiv(x) = x*x + x*3 cost 1")
    report = es.Simplifier(rules=rules).report("fdiv(a) + b - b")
    assert (str(report.results[0]), report.cost_after) == ("fdiv(a)", 1)
