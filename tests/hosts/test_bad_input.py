"""Each mistake gets its own message, and no name is a mistake."""

import math
import shutil

import pytest
from core_checks import FUELS

import egraph_simp as es

X = es.var("x", 0, 9)


@pytest.mark.parametrize("fuel", ["quick", "default"])
@pytest.mark.parametrize(
    ("exprs", "keywords", "message"),
    [
        ("x + * y", {}, r"1:5: expected an operand.*\n  x \+ \* y\n      \^"),
        ("x", {"assume": "x <"}, "1:4: expected an operand"),
        ("x", {"variables": {"x": (5, 4)}}, r"range of x is empty: 5\.\.4"),
        ("x", {"variables": {"x": (0, 1.5)}}, "x is declared as"),
        ("x", {"variables": {"x": "real"}}, "unknown type 'real'"),
        ("x", {"variables": ["x"]}, "variables must map"),
        ("x", {"variables": {"x": (0, 9)}, "assume": "x > 9"}, "assumption x > 9 contradicts"),
        ("x", {"assume": ["x < y", "y < x"]}, "contradicts"),
        ("x", {"assume": ["x < y", "y < z", "z < x"]}, "contradicts"),
        ("x", {"assume": ["x % 4 == 1", "x % 2 == 0"]}, "contradicts"),
        ("x", {"assume": False}, "contradicts"),
        ("x", {"assume": "x + 1"}, r"assumption x \+ 1 is not a boolean"),
        ("x // 0", {}, "division by zero in x//0"),
        ("1 + tmod(x, 0)", {}, r"division by zero in tmod\(x, 0\)"),
        ("x << -1", {}, "negative shift count"),
        ("x / 2", {}, "ambiguous"),
        ("(x < 3) + 1", {}, "a boolean is used as a number"),
        ("x and y", {}, "a number is used as a boolean"),
        ("clamp(x)", {}, "unknown function 'clamp'"),
        ([X, es.var("x", 0, 8)], {}, "two variables are named x"),
        (X, {"variables": {"x": bool}}, "declared as bool"),
        (None, {}, "NoneType is not a term"),
        ([["x"]], {}, "list is not a term"),
        ("x", {"without": ["xor_cancel"]}, "xor_cancel"),
        ("x", {"rules": "a: x => x"}, "parse_rules"),
        ("x", {"cost": "sm_1"}, "sm_1"),
        ("x", {"allow": ["anything"]}, "anything"),
    ],
)
def test_a_mistake_is_named(exprs, keywords, message, fuel):
    with pytest.raises(es.Error, match=message):
        es.simplify(exprs, fuel=FUELS[fuel], **keywords)


@pytest.mark.parametrize(
    ("fuel", "message"),
    [
        (-1, "fuel is negative"),
        (-math.inf, "fuel is negative"),
        (-(10**400), "fuel is negative"),
        (math.nan, "fuel is NaN"),
        ("lots", "fuel must be a number"),
        (True, "fuel must be a number"),
    ],
    ids=lambda value: str(value)[:9],
)
def test_bad_fuel_is_named(fuel, message):
    with pytest.raises(es.Error, match=message):
        es.Simplifier(fuel=fuel)
    with pytest.raises(es.Error, match=message):
        es.Simplifier().simplify("x", fuel=fuel)


def test_fuel_may_be_any_size():
    assert es.simplify(X + 0, fuel=10**400) is X


def test_a_query_of_the_wrong_type_is_named():
    with pytest.raises(es.Error, match="prove takes a boolean"):
        es.prove("x + 1")
    with pytest.raises(es.Error, match="bounds takes an integer"):
        es.bounds("x < 1")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(es.Error, match=r"absent\.rules"):
        es.load_rules(tmp_path / "absent.rules")


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(es.Error, match=r"g\+\+"):
        es.verify(X + 0, X, backend="host")


def test_an_error_leaves_a_simplifier_usable():
    shared = es.Simplifier()
    for exprs, assume in (("x // 0", ()), ("x", "x != x"), ("x +", ())):
        for _ in range(2):
            with pytest.raises(es.Error):
                shared.simplify(exprs, assume=assume)
    assert shared.simplify(X * 1) is X


@pytest.mark.skipif(not shutil.which("g++"), reason="it needs g++")
def test_keywords_and_names_that_are_not_ascii_go_all_the_way():
    keywords = ["int", "class", "union", "rule", "let", "true", "Term", "i64", "min"]
    names = [*keywords, "t0", "threadIdx.x", "größe", "宽", "µ", "μ"]
    variables = dict.fromkeys(names, (0, 99))
    before = [f"({a} ^ {b} ^ {b})*1" for a, b in zip(names, [*names[1:], "int"], strict=True)]
    after = es.simplify(before, variables)
    assert [str(term) for term in after] == names
    assert es.verify(before, after, variables=variables).ok
