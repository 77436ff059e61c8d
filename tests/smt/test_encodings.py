"""The prover's own premises, checked against exact evaluation."""

import itertools
import random

import pytest
import z3

from egraph_simp.smt import lemmas, methods, sampling
from egraph_simp.smt.bitvectors import BitVectorEncoding, SignEncoding
from egraph_simp.smt.core import to_core
from egraph_simp.smt.digits import divide_symbolically
from egraph_simp.smt.floats import agreement
from egraph_simp.smt.integers import IntegerEncoding
from egraph_simp.terms import ieee, ops
from egraph_simp.terms.custom import BIT_LENGTH
from egraph_simp.terms.definedness import definedness, total_value
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import call, const, leaf, make, variable
from egraph_simp.terms.parser import parse
from egraph_simp.terms.types import BFLOAT16X2, FLOAT16, FLOAT32, INT, TYPES, Type

A, B = variable("a"), variable("b")
BINARY = [op for op in ops.OPERATORS.values() if op.arity == 2 and op.typing(INT, INT)]
ABSTRACT = (ops.GCD, ops.SHL, ops.SHR, ops.BITAND, ops.BITOR, ops.XOR)
EFFORT = 50_000_000


def grid(names, values):
    return [
        dict(zip(names, row, strict=True)) for row in itertools.product(values, repeat=len(names))
    ]


@pytest.mark.parametrize("name", lemmas.LAWS)
def test_law_holds(name):
    law = parse(lemmas.LAWS[name], functions={"bit_length": BIT_LENGTH})
    assert all(total_value(law, point) for point in grid("abp", [*range(-4, 9), 12, -16]))


@pytest.mark.parametrize("op", BINARY, ids=repr)
def test_integer_operator_means_the_same_to_z3(op):
    (term,) = to_core([make(op, A, B)])
    wrong = const(False)
    for a, b in itertools.product((-8, -3, 0, 1, 7), (-8, -2, -1, 0, 3, 7)):
        assert total_value(term, {"a": a, "b": b}) == op.apply(a, b)
        wrong |= (a == A) & (b == B) & (term != op.apply(a, b))
    if op is not ops.GCD:
        assert BitVectorEncoding({A: 4, B: 4}).solve([wrong], EFFORT) is True
        assert BitVectorEncoding({A: 4, B: 4}).solve([term == op.apply(7, 3)], EFFORT) is not True
    if op not in ABSTRACT:
        assert IntegerEncoding().solve([wrong], EFFORT) is True


@pytest.mark.parametrize("mask", [0, 1, 6, 0b1011_0100, -1, -8, -86])
def test_literal_masks_are_exact(mask):
    cases = [(a == A) & (A & mask != a & mask) for a in (-300, -1, 0, 5, 181, 1000)]
    assert all(IntegerEncoding().solve([case], EFFORT) is True for case in cases)


def float_operators():
    kinds = [INT, FLOAT16, FLOAT32, BFLOAT16X2, TYPES["bfloat16"]]
    for op in ops.OPERATORS.values():
        for kind in kinds if op.family != op.name else ():
            if op.typing(*[kind] * op.arity) and (kind is not FLOAT32 or op.arity == 1):
                yield pytest.param(op, kind, id=op.name)


@pytest.mark.parametrize(("op", "kind"), list(float_operators()))
def test_float_operator_means_the_same_to_z3(op, kind):
    rng = random.Random(op.name)
    pool = [0, -1, 2049, 65520, -(2**40) - 1]
    if kind.is_float:
        pool = sampling.plain_floats(kind) + [rng.getrandbits(kind.bits) for _ in range(7)]
        pool += [ieee.encode(kind, x) for x in (2.0**31, -(2.0**63), -2.5)]
    encoding, wrong = BitVectorEncoding({}), const(False)
    for first in pool:
        values = [first, *rng.choices(pool, k=op.arity - 1)]
        term = make(op, *[leaf(ops.CONST, kind, value) for value in values])
        wrong |= ~agreement(term, leaf(ops.CONST, term.type, op.apply(*values)))
    assert encoding.solve([wrong], EFFORT) is True


@pytest.mark.parametrize("family", ["fadd", "fmul", "fdiv", "fma"])
def test_ieee_arithmetic_treats_signs_as_the_sign_encoding_assumes(family):
    """For every operand of a six-bit format; the laws do not depend on the width."""
    tiny = Type("tiny", 3, 2)

    class Concrete(SignEncoding):
        def opaque(self, family, kind, *patterns):
            return self.pattern(kind, BitVectorEncoding.rounded(self, family, kind, *patterns))

    encoding = Concrete({})
    args = [z3.BitVec(name, tiny.bits, encoding.context) for name in "abc"[: 2 + (family == "fma")]]
    plain = BitVectorEncoding.rounded(encoding, family, tiny, *args)
    claims = [encoding._by_signs(family, tiny, *args) == plain]
    if family != "fdiv":
        claims.append(encoding._by_signs(family, tiny, args[1], args[0], *args[2:]) == plain)
    encoding.axioms.append(z3.Not(z3.And(claims)))
    assert encoding.solve([], EFFORT) is True


def random_term(rng, depth, operators):
    if not depth:
        return rng.choice([A, B, variable("n"), const(rng.choice([-2, 1, 2, 3, 4, 6]))])
    args = [random_term(rng, rng.randrange(depth), operators) for _ in range(2)]
    return make(rng.choice(operators), *args)


def test_carrying_out_divisions_keeps_values():
    rng, compared = random.Random(1), 0
    points = rng.sample(grid("abn", range(-9, 10)), 40)
    for _ in range(150):
        term = random_term(rng, 4, [ops.ADD, ops.SUB, ops.MUL, ops.MUL, ops.DIV, ops.MOD])
        (image,) = divide_symbolically([], [term], lambda fact: False)
        for point in points:
            if total_value(definedness(term), point):
                assert total_value(image, point) == total_value(term, point), (term, point)
                compared += 1
    assert compared > 3000


def test_definedness_agrees_with_the_evaluator():
    rng = random.Random(2)
    for _ in range(100):
        x, y, z = (random_term(rng, 2, [ops.SUB, ops.DIV, ops.TMOD, ops.SHR]) for _ in range(3))
        term = rng.choice([call("where", x > 0, y, z), (x > 0) & (y > z), (x > 0) | (y > z)])
        for point in rng.sample(grid("abn", range(-1, 3)), 12):
            defined = Evaluator([term])(point) != [None]
            assert Evaluator([definedness(term)])(point) == [defined]


@pytest.mark.parametrize(
    ("claim", "premise"),
    [
        ("(a*n + b) // n == a + b // n", "True"),
        ("a // b // n == a // (b * n)", "b != 0 and n != 0"),
        ("a % b % n == a % n", "b % n == 1"),
        ("(a*n + b) % n == b", "0 <= b <= n"),
        ("(a ^ b) // n == a // n ^ b // n", "n > 0 and n & (n + 1) == 0"),
        ("a*n ^ b == a*n + b", "0 <= b <= n and n & (n - 1) == 0"),
        ("a & b <= a", "True"),
        ("a & (a + 1) != 4096", "True"),
        ("a & (a - 1) != 0", "a % 7 == 4 and a > 4"),
        ("a << b << n == a << (b + n)", "b >= 0"),
        ("gcd(a * n, b * n) == gcd(a, b) * n", "True"),
        ("gcd(a - b, b) == gcd(a, b + 1)", "True"),
    ],
)
def test_no_method_proves_a_near_miss(claim, premise, monkeypatch):
    """Sampling would refute most of these first, and so hide a method that is unsound."""
    monkeypatch.setattr(methods, "_EFFORTS", (10_000, 10_000))
    for attempt in methods.attempts([parse(premise)], ~parse(claim)):
        if attempt.conclusive:
            assert attempt.run() is not True, attempt.scope
