import itertools
import random

import pytest

from egraph_simp.normal.interval import from_optional, of_operation, to_optional
from egraph_simp.terms import ops
from egraph_simp.terms.types import INT

ON_INTEGERS = [
    op for op in ops.OPERATORS.values() if op.arity and op.typing(*[INT] * op.arity) is INT
]
ENDS = [-(2**70), -100, -9, -8, -2, -1, 0, 1, 2, 3, 7, 8, 63, 100, 2**70]


def interval_and_members(rng):
    low, high = sorted(rng.choices(ENDS, k=2))
    members = {low, high, rng.randint(low, high), *(n for n in range(-3, 4) if low <= n <= high)}
    return from_optional(*(None if rng.random() < 0.2 else end for end in (low, high))), members


@pytest.mark.parametrize("defined", [False, True])
@pytest.mark.parametrize("op", ON_INTEGERS, ids=str)
def test_every_value_lies_in_the_interval(op, defined):
    rng = random.Random(op.name)
    for _ in range(400):
        spans, members = zip(*[interval_and_members(rng) for _ in range(op.arity)], strict=True)
        low, high = to_optional(of_operation(op, spans, defined=defined))
        for point in itertools.product(*members):
            if op is ops.SHL and point[1] > ops.MAX_BITS:
                continue
            if not (defined and op.defined and not op.defined(point[-1])):
                value = op.apply(*point)
                assert (low is None or low <= value) and (high is None or value <= high), point


@pytest.mark.parametrize("op", ON_INTEGERS, ids=str)
def test_bounded_operands_give_a_bounded_result(op):
    assert None not in to_optional(of_operation(op, [(-5, 9)] * op.arity))


@pytest.mark.parametrize(
    ("op", "operands", "expected"),
    [
        (ops.MOD, [(0, 5), (1, 100)], (0, 5)),
        (ops.MOD, [(-50, 50), (8, 8)], (0, 7)),
        (ops.MOD, [(0, 50), (0, 8)], (0, 50)),
        (ops.TMOD, [(-50, 3), (8, 8)], (-7, 3)),
        (ops.CEILDIV, [(1, 17), (8, 8)], (1, 3)),
        (ops.SHR, [(16, 64), (1, 2)], (4, 32)),
        (ops.SHL, [(-1, 3), (0, 4)], (-16, 48)),
        (ops.WHERE, [(0, 1), (2, 3), (7, 9)], (2, 9)),
    ],
)
def test_intervals_are_tight(op, operands, expected):
    assert of_operation(op, operands) == expected


def test_a_defined_remainder_is_below_a_divisor_that_may_be_zero():
    assert of_operation(ops.MOD, [(0, 50), (0, 8)], defined=True) == (0, 7)


def test_an_empty_divisor_is_no_error():
    assert of_operation(ops.DIV, [(0, 50), (1, 0)]) == (0, 50)
