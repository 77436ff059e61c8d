import random

import pytest
from term_strategies import random_terms

from egraph_simp.errors import Error, Undefined
from egraph_simp.terms.evaluate import Evaluator, evaluate
from egraph_simp.terms.parser import parse


@pytest.mark.parametrize(
    ("a", "b", "results"),
    [
        (7, 2, [3, 1, 3, 1, 4]),
        (-7, 2, [-4, 1, -3, -1, -3]),
        (7, -2, [-4, -1, -3, 1, -3]),
        (-7, -2, [3, -1, 3, -1, 4]),
    ],
)
def test_each_division_rounds_its_own_way(a, b, results):
    texts = ["a // b", "a % b", "tdiv(a, b)", "tmod(a, b)", "ceildiv(a, b)"]
    assert [evaluate(parse(text), {"a": a, "b": b}) for text in texts] == results


def test_lazy_operators_skip_what_they_do_not_need():
    texts = ["where(d != 0, 6//d, 9)", "d != 0 and 6//d > 0", "d == 0 or 6//d > 0"]
    assert [evaluate(parse(text), {"d": 0}) for text in texts] == [9, False, True]
    for text in ["6//d > 0 and d != 0", "0*(6%d)", "1 << d - 1"]:
        with pytest.raises(Undefined):
            evaluate(parse(text), {"d": 0})


@pytest.mark.parametrize(
    ("text", "point", "message"),
    [
        ("x + y", {"x": 1}, "no value is given for y"),
        ("x + 1", {"x": 1.5}, "x is of type int"),
        ("x << 10**12", {"x": 1}, "beyond the limit"),
        ("x = x*x;" * 60 + "x", {"x": 3}, "beyond the limit"),
    ],
    ids=["missing", "type", "shift", "squares"],
)
def test_bad_points_and_huge_values_are_errors(text, point, message):
    with pytest.raises(Error, match=message):
        evaluate(parse(text), point)


def test_columns_agree_with_single_points():
    for seed in range(40):
        rng = random.Random(seed)
        roots = random_terms(rng, 15)
        columns = {name: rng.choices(range(-3, 4), k=20) for name in "xyz"}
        columns["p"] = rng.choices([False, True], k=20)
        evaluator = Evaluator(roots)
        table = evaluator.columns(columns, 20)
        for i in range(20):
            point = {name: column[i] for name, column in columns.items()}
            assert [table[root][i] for root in roots] == evaluator(point)
