import math
import operator
import random

import numpy as np
import pytest

from egraph_simp.errors import Error
from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.evaluate import evaluate
from egraph_simp.terms.inputs import declare
from egraph_simp.terms.parser import parse
from egraph_simp.terms.types import BFLOAT16, BFLOAT16X2, FLOAT16, FLOAT32, FLOAT64, INT

NAMES = {n: declare(n, t) for n, t in {"x": "float32", "h": "float16", "v": "bfloat16x2"}.items()}
NUMPY = {FLOAT16: np.float16, FLOAT32: np.float32, FLOAT64: np.float64}
BINARY = [
    (floats.FADD, operator.add),
    (floats.FSUB, operator.sub),
    (floats.FMUL, operator.mul),
    (floats.FDIV, operator.truediv),
    (floats.FLT, operator.lt),
    (floats.FGE, operator.ge),
    (floats.FEQ, operator.eq),
    (floats.FNE, operator.ne),
]


def patterns(kind, seed):
    rng, top = random.Random(seed), ieee.infinity(kind)
    special = [0, 1, 3, top, top - 1, top + 1, 1 << kind.fraction, ieee.encode(kind, 1)]
    near_one = [ieee.encode(kind, rng.random()) for _ in range(20)]
    values = rng.choices(special + near_one, k=600) + [
        rng.getrandbits(kind.bits) for _ in range(400)
    ]
    return [value ^ rng.choice((0, ieee.sign_mask(kind))) for value in values]


def array(kind, values):
    return np.array(values, f"u{kind.bits // 8}").view(NUMPY[kind])


def assert_same(kind, found, expected):
    if expected.dtype == bool:
        assert found == expected.tolist()
    else:
        expected[np.isnan(expected)] = np.nan
        assert found == expected.view(f"u{kind.bits // 8}").tolist()


@pytest.mark.parametrize("kind", NUMPY, ids=str)
def test_operations_agree_with_numpy_bit_for_bit(kind):
    a, b = patterns(kind, 1), patterns(kind, 2)
    with np.errstate(all="ignore"):
        for family, reference in BINARY:
            expected = reference(array(kind, a), array(kind, b))
            assert_same(kind, list(map(family[kind].apply, a, b)), expected)
        for target in NUMPY.keys() - {kind}:
            found = list(map(floats.CONVERT[kind, target].apply, a))
            assert_same(target, found, array(kind, a).astype(NUMPY[target]))


def test_bfloat16_is_the_upper_half_of_a_float32_rounded_to_even():
    for pattern in [*patterns(FLOAT32, 3), 0x3F808000, 0x3F818000, 0x7F7F8000, 0x8000, 0x18000]:
        if not floats.is_nan(FLOAT32, pattern):
            expected = pattern + 0x7FFF + (pattern >> 16 & 1) >> 16
            assert floats.CONVERT[FLOAT32, BFLOAT16].apply(pattern) == expected


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("float32(0.0)", 0),
        ("float32(-0.0)", 0x80000000),
        ("float16(65519.9)", 0x7BFF),
        ("float16(65520.0)", 0x7C00),
        ("float32(1e-999999999)", 0),
        ("float32(-math.inf)", 0xFF800000),
        ("bfloat16x2(1.0)", 0x3F803F80),
        ("as_float32(0xffc00123)", 0xFFC00123),
        ("as_float16(-1)", 0xFFFF),
        # Through a double, each of these would round to a tie, and then down.
        ("float32(1.00000005960464477539062500001)", 0x3F800001),
        ("float32(2**60 + 2**36 + 1)", 0x5D800001),
        ("fma(float32(1.5), as_float32(0x3f800003), 1e-30)", 0x3FC00005),
        ("fma(float32(3e38), 2.0, -3e38)", 0x7F61B1E6),
        ("fma(1e308, 10.0, -math.inf)", 0xFFF << 52),
        ("fma(float32(-0.0), 1.0, -0.0)", 0x80000000),
        ("fma(float32(-1.0), 1.0, 1.0)", 0),
        ("fma(float32(-1e-30), 1e-30, 0.0)", 0x80000000),
        ("-as_float32(0x7f800001)", 0xFF800001),
        ("abs(as_bfloat16x2(0xffc1bf80))", 0x7FC13F80),
        ("bfloat16x2(1.0, 2.0)*3", 0x40C04040),
    ],
)
def test_exact_bits(text, pattern):
    assert evaluate(parse(f"bits({text})"), {}) == pattern


@pytest.mark.parametrize(
    ("value", "result"), [(-2.9, -2), (3e9, 2**31 - 1), (-math.inf, -(2**31)), (math.nan, 0)]
)
def test_conversion_to_an_integer_truncates_and_saturates(value, result):
    assert evaluate(parse("int32(x)", NAMES), {"x": value}) == result


def test_literals_take_their_siblings_type():
    x, h = NAMES["x"], NAMES["h"]
    assert parse("2*x + 0.1", NAMES) is 2 * x + 0.1
    assert (h + 0.1).args[1].type is FLOAT16
    assert np.float32(0.5) * x is 0.5 * x
    assert parse("0.1").type is FLOAT64
    assert parse("0.1 + 1", floating=FLOAT16).type is FLOAT16
    assert parse("x + 0.0", NAMES) is not parse("x + -0.0", NAMES)
    assert str(parse("where(h < 1, 0.100, h/3)", NAMES)) == "where(h < 1.0, 0.1, h/3.0)"


def test_floats_have_operators_of_their_own():
    term = parse("x + x", NAMES)
    assert term.op is floats.FADD[FLOAT32] is not ops.ADD
    assert term.op.family == "fadd"
    assert parse("bits(h)", NAMES).op.span == (0, 65535)


@pytest.mark.parametrize("text", ["x + h", "x + i", "x // 2", "x & 1", "v < v", "float32(v)"])
def test_mixed_types_are_refused(text):
    with pytest.raises(Error, match="does not take"):
        parse(text, NAMES)


def test_evaluate_speaks_python_floats():
    assert evaluate(parse("h + 1", NAMES), {"h": 0.1}) == float(np.float16(0.1) + np.float16(1))
    assert evaluate(parse("v*v", NAMES), {"v": (2, -3)}) == (4.0, 9.0)


def test_a_nan_in_either_lane_counts():
    assert floats.is_nan(BFLOAT16X2, 0x7FC00000)
    assert not floats.is_nan(BFLOAT16X2, 0x7F807F80)
    assert not floats.is_nan(INT, 0x7FC00000)


def test_permissions_are_checked():
    assert floats.permissions("contract") == floats.permissions(["contract"]) == {"contract"}
    assert floats.permissions(None) == frozenset()
    for bad in (["fast_math"], 3):
        with pytest.raises(Error, match=r"unknown permission .* no_signed_zeros"):
            floats.permissions(bad)


def test_a_permission_that_is_mapped_to_false_is_not_granted():
    with pytest.raises(Error, match="not a mapping"):
        floats.permissions({"no_signed_zeros": False})
