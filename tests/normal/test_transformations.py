"""Z3 checks the normal form itself, which `simplify` hides wherever it is not the cheaper form.

A normal form must equal its input with division total, and lie within the bounds and the
congruence that are claimed for it.
"""

import functools
import itertools
import operator

import pytest

import egraph_simp as es
from egraph_simp.normal.effort import QUICK, THOROUGH
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.values import AND, DIV, EQ, GE, LEAF, MAX, NOT, OPAQUE, PRODUCT, TDIV, WHERE
from egraph_simp.smt.check import check_equal, check_fact
from egraph_simp.terms.expr import const, make
from egraph_simp.terms.types import BOOL, INT

WRITERS = {
    DIV: operator.floordiv,
    TDIV: es.tdiv,
    MAX: es.max,
    WHERE: es.where,
    GE: lambda a: a >= 0,
    EQ: lambda a: a == 0,
    NOT: operator.invert,
    AND: lambda *parts: functools.reduce(operator.and_, parts),
}


def written(value):
    """The value as a term, word for word."""
    if value.type is BOOL:
        return written_atom(value.atom) if value.terms else const(bool(value.const))
    return sum((written_atom(atom) * k for atom, k in value.terms.items()), const(value.const))


def written_atom(atom):
    if atom.kind is LEAF:
        return atom.term
    if atom.kind is PRODUCT:
        return functools.reduce(operator.mul, map(written_atom, atom.factors))
    args = map(written, atom.args)
    return make(atom.op, *args) if atom.kind is OPAQUE else WRITERS[atom.kind](*args)


def check(text, variables, assume=()):
    term, facts = es.parse(text, variables), [es.parse(fact, variables) for fact in assume]
    forms = {}
    for effort in (QUICK, THOROUGH):
        normaliser = Normaliser(facts, effort)
        (value,) = normaliser.read([term])
        forms[written(value)] = None
    for form in forms:
        verdict = check_equal(term, form, facts, total=True)
        assert verdict.proved, f"{term} became {form}: {verdict}"
    return term, facts


def check_with_bounds(text, variables, assume=()):
    term, facts = check(text, variables, assume)
    if term.type is INT:
        low, high = es.bounds(term, assume=facts)
        claim = const(True) if low is None else term >= low
        claim &= True if high is None else term <= high
        assert check_fact(claim, facts).proved, f"{term} is said to lie in {low}..{high}"


SYMBOLIC = [
    "(a*n + b) // n",
    "(a*n + b) % n",
    "(a*n - 1) // n",
    "(n - a) // n",
    "a // -n",
    "(-a - 1) // n",
    "a*2 // (n*4)",
    "a // n * n + a % n",
    "a % n // n",
    "a % n % n",
    "a*n // (m*n)",
    "a // n // m",
    "(a // n + b) // m",
    "(b - a // n) // m",
    "ceildiv(a, n)",
    "tdiv(a, n)",
    "tdiv(-a, n)",
    "tdiv(a*n, n)",
    "tmod(a, n)",
    "a // n >= b",
    "a // n >= 3",
    "a // n == 0",
    "tdiv(a, n) >= 2",
    "tdiv(a, n) >= -2",
    "a*n >= b*n",
    "a % n < n",
    "a % n >= 0",
    "max(a*n, 0) + min(a, n)",
    "where(n != 0, a*n // n, b)",
    "where(a < n, a % n, a // n)",
]
SIGNS = {
    "any": ({}, []),
    "natural": (dict.fromkeys("abnm", (0, None)), []),
    "positive": (dict.fromkeys("nm", (1, None)), []),
    "negative": ({"n": (None, -1), "m": (1, None), "a": (0, None)}, []),
    "related": (dict.fromkeys("abm", (0, None)), ["b < n"]),
}


@pytest.mark.parametrize("signs", SIGNS)
@pytest.mark.parametrize("text", SYMBOLIC)
def test_with_symbolic_operands(text, signs):
    check(text, *SIGNS[signs])


GRIDS = [
    "(x*{A} + {B}) // {C}",
    "(x*{A} + y*{B}) % {C}",
    "(x*{A} + s) // {C} + {B}",
    "(t*{A} + {B}) // {C}",
    "(s*{A} + t*{B} + 1) % {C}",
    "(x // {A} + {B}) // {C}",
    "(y - x // {A}) // {C} * {B}",
    "(x % {A} + y*{B}) // {C}",
    "x // {A} % {B} * {C} + x % {A}",
    "(e*{A} + {B}) // {C}",
    "ceildiv(x*{A} + {B}, {C})",
    "tdiv(x*{A} + {B}, {C})",
    "tmod(s*{A} - {B}, {C})",
    "tdiv(tdiv(x, {A}), {C}) + {B}",
    "x*{A} + s < {B}*{C}",
    "s*{A} + t*{B} >= {C}",
    "x // {A} < {B} + {C}",
    "tdiv(x, {A}) >= {B} + {C}",
    "x*{A} + t*{B} == {C}",
    "(x + {B}) // {A} == {C}",
    "max(x*{A}, y*{B}) + min(s, {C})",
    "max(x*{A}, s) >= {B} and s != {C}",
    "min(s*{A}, {B}) == {C}",
    "where(x < {A}, x, {B}) - {C}",
    "where(x >= 0 and x < {A}, x % {C}, x // {B})",
]
CONSTANTS = list(itertools.product((-4, 1, 3, 6), (-3, 2, 8), (-2, 2, 4, 9)))
RANGES = {"s": (0, 3), "t": (1, 2)}


@pytest.mark.parametrize("start", range(len(GRIDS)), ids=GRIDS.__getitem__)
def test_over_a_grid_of_constants(start):
    """Each shape takes every fifth point of the grid, so all values of each constant come up."""
    for a, b, c in CONSTANTS[start % 5 :: 5]:
        text = GRIDS[start].format(A=a, B=b, C=c)
        check_with_bounds(text, RANGES, ["e % 12 == 5"] if "e*" in text else [])


@pytest.mark.parametrize("sign", "&|^")
@pytest.mark.parametrize("left", ["x", "x*8", "x*4 + s", "x*4 + 9"])
def test_bit_operations(left, sign):
    for right in ("6", "-4", "s", "s*4"):
        check_with_bounds(f"({left}) {sign} ({right})", {"x": (-20, 40), "s": (0, 3)})


def test_a_planted_fault_is_refuted(monkeypatch):
    monkeypatch.setitem(WRITERS, DIV, es.tdiv)
    with pytest.raises(AssertionError, match="refuted"):
        check("(x*3 + 2) // 4", {})


BITS = [
    "(x ^ x >> 2 & 12) >> 1 & 5",
    "((x + 16) ^ (x + 16) >> 2 & 3) - (x ^ x >> 2 & 3)",
    "(x*3 + y) & 10 | y & 5",
    "(x % 2*2 + x // 2 % 2) ^ (x + y*8)",
    "~x & y | x & 6",
    "(x | y) - 2*(x & y) + (x ^ y) // 2",
    "(x & y) + ((x ^ y) >> 1)",
    "x - (x & -x)",
    "-(x >> 1 & 1) & 9 ^ where(x & 4 == 0, y, y ^ 3)",
    "y & x >> 6",
    "(x*(x + 1) ^ y) & 1",
    "x ^ x >> 1 == y ^ y >> 1",
    "(x >> 3) ^ (y & 1) == 0",
    "x ^ 5 == y & 6",
    "x | y >= x",
    "x ^ y <= x + y",
    "(x & 4 == 0) == (y & 2 == 0)",
]


@pytest.mark.parametrize("ends", [(-20, 40), (32, 63)])
@pytest.mark.parametrize("text", BITS)
def test_forms_of_bits(text, ends):
    check_with_bounds(text, {"x": ends, "y": (min(ends[0], 0), 15)})


POWERS = [
    "x << a >> b",
    "(x << a + 1) // (1 << b)",
    "x % (1 << a) % (2 << b)",
    "x & (1 << a) - (1 << b)",
    "(x ^ 1 << a) >> a + 1",
    "x | -1 << a - b",
    "x // (8 >> a)",
    "(x ^ b) // (1 << a)",
    "(1 << a) - (2 << b) >= -1",
    "3 << a >= 7",
    "1 << a == 4 << b",
    "where(x % (2 << a) < 1 << a, x + (1 << a), x)",
]


@pytest.mark.parametrize(("least", "facts"), [(-2, []), (0, ["b <= a"])])
@pytest.mark.parametrize("text", POWERS)
def test_powers_of_two_with_counts_of_any_sign(text, least, facts):
    check(text, {"x": (-9, 15), "a": (least, 4), "b": (least, 3)}, facts)


SIZES = [
    ("(x*v + 1) // n", "n % v == 0"),
    ("x // (n // v)", "n % v == 0"),
    ("x % n % v", "n % v == 0"),
    ("(x + n) // v", "n % v == 1"),
    ("max(n, x*v) // v", "n % v == 0"),
    ("x // v < n // v", "n % v == 0"),
    ("(x - n) % v", "x % v == n % v"),
    ("x & n - 1", "n & n - 1 == 0"),
    ("x ^ -n", "n & -n == n"),
    ("x % n // 2", "8 % n == 0"),
    ("x // n + (x >> v)", "n == 1 << v"),
]


@pytest.mark.parametrize("least", [-3, 1])
@pytest.mark.parametrize(("text", "fact"), SIZES)
def test_facts_about_sizes_of_any_sign(text, fact, least):
    check(text, {"x": (-7, 7), "n": (2 * least, 12), "v": (least, 3)}, [fact])
