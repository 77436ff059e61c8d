"""`prove` and `bounds`."""

import itertools

import pytest
from core_checks import FUELS

import egraph_simp as es

NATURAL = dict.fromkeys("ijg", (0, None)) | dict.fromkeys("nwh", (1, None))
FUNCTIONS = ("tdiv", "tmod", "ceildiv", "gcd", "min", "max")


@pytest.mark.parametrize(
    ("fact", "assume", "too_weak"),
    [
        ("i % n == i", ["i < n"], ["i <= n"]),
        ("a < c", ["a < b", "b < c"], ["a < b", "c < b"]),
        ("a // 4 < b", ["a < b*4"], ["a <= b*4"]),
        ("i*w + j < h*w", ["i < h", "j < w"], ["i < h"]),
        ("a % 4 == 0", ["a % 8 == 0"], ["a % 6 == 0"]),
        ("max(a, b) < c", ["a < c and b < c"], ["a < c or b < c"]),
        ("a*a > 0", ["a > 0"], ["a >= 0"]),
        ("a != b", ["a*2 < b*2"], ["a*2 <= b*2"]),
    ],
)
def test_a_fact_is_proved_only_from_enough(fact, assume, too_weak):
    assert es.prove(fact, NATURAL, assume) is True
    for fuel in FUELS.values():
        assert es.prove(fact, NATURAL, too_weak, fuel=fuel) is False


def test_false_means_only_not_shown():
    assert not es.prove("a < b")
    assert not es.prove("a >= b")
    assert not es.prove("a < a + 1", fuel=0)
    assert es.prove("a < a + 1", fuel=es.QUICK_FUEL)


def test_a_fact_need_hold_only_where_it_is_defined():
    assert es.prove("a*b // b == a")
    assert not es.prove("where(b != 0, a*b // b, 0) == a")


def test_the_assumptions_of_one_query_end_with_it():
    simplifier = es.Simplifier(NATURAL)
    assert simplifier.prove("i // n == 0", assume="i < n")
    assert not simplifier.prove("i // n == 0")
    assert simplifier.bounds("i", assume="i < 5") == (0, 4)
    assert simplifier.bounds("i") == (0, None)


@pytest.mark.parametrize(
    ("text", "assume", "expected"),
    [
        ("a", [], (None, None)),
        ("2**80 + 1", [], (2**80 + 1, 2**80 + 1)),
        ("a - a", [], (0, 0)),
        ("a % 10", [], (0, 9)),
        ("a % -10", [], (-9, 0)),
        ("tmod(a, 10)", [], (-9, 9)),
        ("a - a // 8 * 8", [], (0, 7)),
        ("a*4 % 16", [], (0, 12)),
        ("a*a", [], (0, None)),
        ("min(max(a, -3), 12)", [], (-3, 12)),
        ("a & 21", [], (0, 21)),
        ("where(i < 10, i, 0)", [], (0, 9)),
        ("n - i", ["i < n"], (1, None)),
        ("i", ["i < 30", "i % 8 == 3"], (3, 27)),
        ("i % n", ["n <= 6"], (0, 5)),
    ],
)
def test_bounds_are_tight(text, assume, expected):
    assert es.bounds(text, NATURAL, assume) == expected


@pytest.mark.parametrize("fuel", [0, es.QUICK_FUEL, es.DEFAULT_FUEL])
@pytest.mark.parametrize("op", [*"+-*%&|^", "//", "<<", ">>", *FUNCTIONS])
def test_bounds_hold_at_every_point(op, fuel):
    text = f"{op}(x, y)" if op.isalpha() else f"x {op} y"
    for x, y in itertools.product([(-7, -2), (-5, 6), (0, 9)], [(-4, 0), (-2, 3), (2, 5)]):
        term = es.parse(text, {"x": x, "y": y})
        low, high = es.bounds(term, fuel=fuel)
        for a, b in itertools.product(range(x[0], x[1] + 1), range(y[0], y[1] + 1)):
            try:
                value = es.evaluate(term, {"x": a, "y": b})
            except es.Error:
                continue
            assert low <= value <= high, (x, y, a, b)


def test_a_mask_bounds_a_swizzle():
    assert es.bounds("t ^ ((t >> 4) & 112)", {"t": (0, 8191)}) == (0, 8191)
    assert es.prove("t ^ ((t >> 4) & 112) < 8192", {"t": (0, 8191)})
