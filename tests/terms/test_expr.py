import copy
import enum
import pickle
import random
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from term_strategies import random_terms

from egraph_simp.errors import Error
from egraph_simp.terms import table
from egraph_simp.terms.evaluate import evaluate
from egraph_simp.terms.expr import call, postorder, substitute, variable
from egraph_simp.terms.inputs import Reader, declare
from egraph_simp.terms.order import canonical
from egraph_simp.terms.parser import parse
from egraph_simp.terms.printer import to_text
from egraph_simp.terms.types import BOOL, INT

x, y, p, q = variable("x"), variable("y"), variable("p", BOOL), variable("q", BOOL)
NAMES = {"p": p, "q": q}


@pytest.mark.parametrize(
    ("built", "text"),
    [
        (x + 1 - y * 2, "x + 1 - y*2"),
        (7 - 3 * x // y % 5, "7 - 3*x//y%5"),
        (1 << x >> 2, "(1 << x) >> 2"),
        (x & 3 | ~y ^ -x, "(x & 3) | (~y ^ -x)"),
        (abs(x) <= y, "abs(x) <= y"),
        (p & ~q | (x != y), "p and not q or x != y"),
        (np.int64(3) * x + np.uint8(4), "3*x + 4"),
        (call("where", p, x, 0), "where(p, x, 0)"),
    ],
    ids=str,
)
def test_operators_build_what_the_text_says(built, text):
    assert built is parse(text, NAMES)
    assert str(built) == text


def test_terms_are_immutable_and_hashable():
    assert {x + y: 1}[x + y] == 1
    assert len({x + y, y + x, x + y}) == 2
    with pytest.raises(AttributeError, match="immutable"):
        (x + y).args = ()
    assert copy.deepcopy(x + y) is x + y


def test_a_variable_is_its_name_type_bounds_and_origin():
    assert variable("x", INT, 0, 7) is declare("x", [0, 7])
    different = [x, declare("x", (0, 7)), declare("x", bool), variable("x", origin="other")]
    assert len(set(different)) == 4


def test_equality_is_a_term_that_lists_take_for_identity():
    assert str(x == y) == "x == y"
    assert x + 1 == x + 1
    assert [x + 1] != [1 + x]
    assert x != "x"
    with pytest.raises(Error, match="no truth value"):
        _ = 0 < x < y


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: p + 1, "boolean is used as a number"),
        (lambda: call("where", x, 1, 2), "number is used as a boolean"),
        (lambda: x / y, r"a // b .* tdiv"),
        (lambda: x + "1", "str is not a term"),
        (lambda: x + 1.5, "nothing is converted implicitly"),
        (lambda: declare("x", (3, 2)), "range of x is empty"),
        (lambda: declare("x", (0, 1.5)), "integers or None"),
        (lambda: declare("x", "float8"), "unknown type"),
        (lambda: variable("x; y"), "not a valid variable name"),
        (lambda: Reader().read([], [x, declare("x", (0, 1))]), "two variables are named x"),
        (lambda: Reader().read(["x + 1"]), "not a boolean"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(Error, match=message):
        build()


def test_pickles_give_the_same_objects():
    terms = random_terms(random.Random(0), 200, floats=True)
    assert all(a is b for a, b in zip(pickle.loads(pickle.dumps(terms)), terms, strict=True))


def test_a_term_ten_thousand_deep():
    term = x
    for step in range(5000):
        term = (term + step) % 1009
    assert parse(str(term)) is term
    assert pickle.loads(pickle.dumps(term)) is term
    assert evaluate(substitute([term], {x: y})[0], {"y": 5}) == (5 + sum(range(5000))) % 1009


def test_a_term_with_two_to_the_sixty_paths():
    term = x
    for _ in range(60):
        term = (term + 1) ^ (term * 3)
    assert len(repr(term)) < 3000
    assert parse(repr(term)) is term
    assert len(pickle.dumps(term)) < 10_000
    assert len(postorder([term])) == 183


def test_bindings_avoid_the_names_in_use():
    shared = variable("t0") + y
    assert to_text(shared * shared, lets=True) == "t1 = t0 + y; t1*t1"


def test_commuted_operands_have_one_canonical_form():
    names = NAMES | {name: declare(name, "float32") for name in "ab"}
    for pair in [
        ("y*x + 1 < x", "x > 1 + x*y"),
        ("p and q", "q and p"),
        ("fma(a, b, a + 1.0) < b", "b > fma(b, a, 1.0 + a)"),
    ]:
        first, second = canonical([parse(text, names) for text in pair])
        assert first is second
    guarded = parse("y != 0 and x//y > 0")
    assert str(canonical([guarded])[0]).startswith("y != 0")


def test_unused_terms_are_freed():
    kept, dropped = x * 10**9 + 1, weakref.ref(x * 10**9 + 2)
    for number in range(max(2 * table.sweep(), 10_000)):
        _ = x * (10**10 + number)
    assert dropped() is None
    assert kept is x * 10**9 + 1


def test_threads_agree_on_identity():
    text = " + ".join(f"v{i}*{i}" for i in range(2000))
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(parse, [text] * 8))) == 1


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, egraph_simp; print({'numpy', 'egglog', 'z3', 'networkx'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_name_is_kept_as_plain_text():
    axis = enum.Enum("Axis", {"ROW": "row_of_an_enum"}, type=str)
    assert f"{variable(axis.ROW).value}" == "row_of_an_enum"
