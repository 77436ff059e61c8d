"""Python's own logic never drops a condition, and containers still find terms."""

from dataclasses import dataclass

import pytest

import egraph_simp as es

x, y, z = (es.var(name, 0, 7) for name in "xyz")


@pytest.mark.parametrize(
    "slip",
    [
        lambda: (x == 0) or (x == 4),
        lambda: (x != y) and (y != z),
        lambda: x == y == z,
        lambda: not x == 0,  # noqa: SIM201
        lambda: y if x == 3 else z,
        lambda: x in (0, 4),
        lambda: any(x == other for other in (y, z)),
        lambda: all([x == 0, y == 4]),
        lambda: bool(x == y),
    ],
)
def test_a_condition_has_no_truth_value(slip):
    with pytest.raises(es.Error, match="no truth value"):
        slip()


def test_containers_compare_terms_by_sameness():
    zero = es.parse("0")
    assert x in [zero, y, x] and x not in (zero, y)
    assert [zero, y, x].index(x) == 2 and [x, y, x].count(x) == 2
    assert [x, zero] != [x, y] and [x, zero] == [x, 0]


def test_a_dataclass_compares_its_terms_by_sameness():
    @dataclass
    class Pair:
        first: es.Expr
        second: es.Expr

    assert Pair(x, y) == Pair(x, y) and Pair(x, y) != Pair(z, y)


def test_what_is_the_same_at_every_point_has_a_truth_value():
    assert x + 1 == x + 1 and es.parse("2") != 3
