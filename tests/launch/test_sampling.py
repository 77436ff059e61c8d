import pytest

from egraph_simp.lowering.launch.sampling import sample
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import variables_of
from egraph_simp.terms.inputs import Reader

WIDE = {"a": (0, 10**6), "b": (-(10**9), 10**9), "n": (1, None), "f": "float32"}


def values(texts, assume=(), seed=0):
    """The values of each expression at the sampled points."""
    facts, roots = Reader(WIDE).read(assume, texts)
    variables = variables_of([*roots, *facts])
    rows, whole = sample(variables, facts, roots, seed)
    assert not whole
    columns = {var.value: [row[i] for row in rows] for i, var in enumerate(variables)}
    table = Evaluator([*roots, *facts]).columns(columns, len(rows))
    assert all(all(table[fact]) for fact in facts)
    return [table[root] for root in roots]


def test_corners_are_included():
    corners = {(a, b) for a in WIDE["a"] for b in WIDE["b"]}
    assert corners <= set(zip(*values(["a", "b"]), strict=True))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("a*1000 + b", "123456789"),
        ("a*a + 17", "b"),
        ("b // 4096", "a % 1000 + 31337"),
        ("bits(f)", "0x12345678"),
    ],
)
def test_both_sides_of_a_comparison_are_reached(left, right):
    gaps, _ = values([f"{left} - ({right})", f"{left} < {right}"])
    assert 0 in gaps
    assert min(abs(gap) for gap in gaps if gap < 0) <= 1000
    assert min(gap for gap in gaps if gap > 0) <= 1000


def test_a_float_comparison_is_met_exactly():
    assert any(values(["f*4.0 + 1.0 == 1234.5"])[0])


@pytest.mark.parametrize(
    "assume",
    [
        ["n % 1000 == 0", "a < n"],
        ["b == a*12 + 5", "n == b - a"],
        ["n % (a + 2) == 0 and a > 100 and n > a*3"],
        ["b - 3 <= a <= b + 3"],
    ],
)
def test_assumptions_that_chance_seldom_meets(assume):
    assert len(set(zip(*values(["a", "b", "n"], assume), strict=True))) > 100


def test_the_seed_decides_the_points():
    assert values(["a + b"], seed=1) == values(["a + b"], seed=1) != values(["a + b"], seed=2)
