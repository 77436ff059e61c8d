"""Arrays whose elements stay equal, and reciprocals."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from kernel_checks import all_of, depths, ints, optimized

from egraph_simp import kernels
from egraph_simp.ir.statements import Allocate, Let

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "welford.py"))


def sizes(kernel):
    return {s.buffer.name: s.buffer.size for s in all_of(kernel, Allocate)}


def test_the_example_agrees_with_numpy(capsys):
    EXAMPLE["main"]()
    assert capsys.readouterr().out.count("agrees with NumPy") == 2


def test_the_count_and_its_conversion_are_computed_once_a_row():
    after = kernels.optimize(EXAMPLE["welford"]())
    assert sizes(after) == {"count": None, "mean": 4, "m2": 4}
    assert depths(after, "to_float32") == [1, 0]
    assert depths(after, "fdiv") == [2, 1]


def test_the_reciprocal_is_hoisted_with_its_guard_if_allowed():
    after = kernels.optimize(EXAMPLE["welford"](), allow=["reciprocal"])
    assert depths(after, "fdiv") == [1, 0]
    inverse = next(let.value for let in all_of(after, Let) if let.value.op.name == "where")
    assert str(inverse.args[1].op.family) == "fdiv"


@pytest.mark.parametrize(
    ("twist", "collapses"),
    [
        ("none", True),
        ("else branch", True),
        ("follows another", True),
        ("lane in guard", False),
        ("lane in value", False),
        ("data in guard", False),
        ("short sweep", False),
        ("lone store", False),
        ("reads a neighbour", False),
        ("break", False),
    ],
)
def test_an_array_collapses_only_if_its_elements_must_stay_equal(twist, collapses):
    k = kernels.Builder("lanes")
    n, x = k.parameter("n", "int32", 0, 9), k.buffer("x", "int32")
    count, other = k.local("count", "uint8", 4, fill=254), k.local("other", "int32", 4)
    if twist == "lone store":
        count[2] = 5
    with k.loop("i", 4) as i, k.loop("v", 3 if twist == "short sweep" else 4) as v:
        if twist == "break":
            with k.if_(x[v] > 2):
                k.break_()
        guard = {"lane in guard": v < n, "data in guard": x[v] < n}.get(twist, i < n)
        with k.if_(guard):
            if twist == "follows another":
                other[v] += 2
            steps = {"lane in value": v, "follows another": other[v]}
            count[v] += count[0] if twist == "reads a neighbour" else steps.get(twist, 1)
            x[v + 4] += count[v]
        if twist == "else branch":
            with k.else_():
                count[v] *= 3
    with k.loop("v", 4) as v:
        x[v + 8] = count[v]
    after = optimized(k, *({"n": n, "x": ints()} for n in (0, 3)))
    assert sizes(after)["count"] == (None if collapses else 4)


def test_a_tolerance_is_needed_to_verify_a_reciprocal():
    before = EXAMPLE["welford"]()
    x = np.random.default_rng(0).normal(0, 1, (50, 4)).astype(np.float32)
    args = {"rows": 50, "groups": 1, "x": x, "keep": np.ones(50, bool)}
    args |= {"means": x[0] * 0, "variances": x[0] * 0}
    after = kernels.optimize(before, allow="reciprocal")
    assert not kernels.verify(before, after, args, backend="host")
    assert kernels.verify(before, after, args, backend="host", tolerance=1e-5)
