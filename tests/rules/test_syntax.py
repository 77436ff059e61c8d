"""The rule language, before any proof."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from egraph_simp.errors import Error, ParseError
from egraph_simp.rules.sets import applicable, builtin, read_unproved, select
from egraph_simp.terms.expr import variable
from egraph_simp.terms.parser import parse
from egraph_simp.terms.types import FLOAT32, FLOATS, SCALAR_FLOATS

SAMPLE = """\
# A comment: with a colon => and an arrow.
div_tile: (x * n + y) // n => x
    if 0 <= y < n  # why

tdiv_is_floor: tdiv(x, n) <=> x // n if x >= 0 and n > 0
pick(p: bool): where(p, x, x)
    => x
fadd_zero(a: float32): a + 0.0 => a
    under no_signed_zeros, no_nans
operator swizzle(row, col) = col ^ row % 8
    cost 1
    cuda my::swizzle({row}, {col})
"""


def read(text, name="mine"):
    return read_unproved(text, name, f"{name}.rules")


def spelt(text):
    return [" ".join(str(rule).split()) for rule in read(text)]


def operators(definition):
    """A hundred, each defined by the one before."""
    rows = (f"operator f{i + 1}(x) = {definition.format(i)} cost 1" for i in range(100))
    return "\n".join(["operator f0(x) = x*x ^ 5 cost 1", *rows])


def test_each_clause_is_read():
    assert spelt(SAMPLE) == [
        "div_tile: (x*n + y)//n => x if 0 <= y and y < n",
        "tdiv_is_floor: tdiv(x, n) => x//n if x >= 0 and n > 0",
        "tdiv_is_floor: x//n => tdiv(x, n) if x >= 0 and n > 0",
        "pick(p: bool): where(p, x, x) => x",
        "fadd_zero(a: float32): a + 0.0 => a under no_nans, no_signed_zeros",
        "unfold_swizzle: swizzle(row, col) => col ^ row%8",
        "fold_swizzle: col ^ row%8 => swizzle(row, col)",
    ]


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        "\ufeff" + SAMPLE,
        "\ufeff# Two files were joined.\n\ufeff" + SAMPLE,
        SAMPLE.replace("    ", "\t"),
        SAMPLE.replace("\n", " \n\n"),
        SAMPLE.rstrip(),
        SAMPLE.replace("\n", "\n    "),
    ],
)
def test_layout_changes_nothing(text):
    assert read(text) == read(SAMPLE)


def test_float_stands_for_each_type_that_has_the_operations():
    assert [rule.rhs.type for rule in read("r(a: float): a - a => 0.0")] == list(FLOATS)
    assert [r.variables[0].type for r in read("r(a: float): a < a => False")] == list(SCALAR_FLOATS)


def test_constant_arithmetic_in_a_pattern_moves_to_the_guard():
    assert spelt("r: x*C % (C*2) => x%2*C if C > 0") == [
        "r: x*C%C1 => x%2*C if C > 0 and C1 == C*2"
    ]
    assert spelt("r: x & (1 << 4) - 1 => x % 16") == ["r: x & 15 => x%16"]


@pytest.mark.parametrize(
    ("text", "line", "column", "cause"),
    [
        ("x + 0 => x", 1, 1, "expected a rule"),
        ("r: x + 0", 1, 4, "one '=>' or '<=>'"),
        ("r: x + 0 => x\nx * 1 => x", 2, 7, "one '=>' or '<=>'"),
        ("r: x + => x", 1, 7, "expected an operand"),
        ("r: x + 0 =>", 1, 12, "expected an operand"),
        ("\n\nr: x + 0 => x + yy", 3, 17, "yy is unbound"),
        ("r: x + 0 => x\n\tif x < n", 2, 9, "n is unbound"),
        ("r: x + 0 => x\n  if x", 2, 6, "the guard is int"),
        ("r: x + 0 => x if x > 0 if x > 1", 1, 24, "a second 'if'"),
        ("r: x + 0 => x < 1", 1, 13, "the left side is int, but the right side is bool"),
        ("r: x + 0 => x + 0", 1, 13, "the same"),
        ("r: x + 0 => x\nr: x * 1 => x", 2, 1, "already used on line 1"),
        ("r: x => x + 0", 1, 4, "must be an operation"),
        ("r: x + 0 <=> x", 1, 14, "'<=>' matches the right side too"),
        ("r: x + y - y <=> x * 1", 1, 8, "y is unbound"),
        ("r: x // (C1 * C2) => x // C1 // C2", 1, 4, "C1*C2 can never match"),
        ("r: C1 + C2 => C2 + C1", 1, 4, "can never match"),
        ("r: where(p, x, x) => x", 1, 4, "name(p: bool)"),
        ("r(p: boolean): p and p => p", 1, 6, "did you mean bool?"),
        ("r(p: bool, p: bool): p and p => p", 1, 12, "declared twice"),
        ("r(p: bool): x + 0 => x", 1, 3, "does not use it"),
        ("r(a: float): a + 0.0 => a\n  under no_nan", 2, 9, "did you mean no_nans?"),
        ("r: x + 0 => x trusted me", 1, 23, "takes nothing"),
        ("r: twice(x) => x + x", 1, 4, "unknown function 'twice'"),
        ("r: (x if x > 0 else 0) => max(x, 0)", 1, 10, "write where(p, a, b)"),
        ("r: x % 2**C => x", 1, 9, "1 << C"),
        pytest.param(f"r: {'~' * 3000}x => x", 1, 4, "over 200 subterms", id="deep"),
        pytest.param(operators("f{0}(f{0}(x))"), 8, 18, "over 200 subterms", id="doubling"),
        pytest.param(operators("f{0}(x) + 1"), 17, 10, "at most 16 deep", id="nested"),
        ("operator f = 3", 1, 1, "expected 'operator name(parameters)"),
        ("operator f(x) = x + 1", 1, 10, "needs a cost"),
        ("operator f(x) = x + 1 cost -1", 1, 28, "a cost is a number"),
        ("operator f(x) = x + y cost 1", 1, 21, "y is unbound"),
        ("operator f(x, y) = x + 1 cost 1", 1, 15, "does not use y"),
        ("operator f(x) = f(x) + 1 cost 1", 1, 17, "unknown function 'f'"),
        ("operator min(x) = x + 1 cost 1", 1, 10, "built-in operator"),
        ("operator f(x) = x + 1 cost 1\noperator f(x) = x + 2 cost 1", 2, 10, "already declared"),
        ("operator f(x) = x + 1 cost 1\nr: f(x, x) => x", 2, 4, "f takes (int), not (int, int)"),
    ],
)
def test_an_error_gives_its_place(text, line, column, cause):
    with pytest.raises(ParseError) as caught:
        read(text)
    assert str(caught.value).startswith(f"mine.rules:{line}:{column}: ")
    assert cause in caught.value.cause


PIECES = [*SAMPLE.replace("\n", " \n ").split(" "), *"():,{}#\r\0\x0c", "1 << 10**12", "1.5", "é"]


@settings(max_examples=400)
@given(
    st.integers(0, len(SAMPLE)), st.integers(0, 12), st.lists(st.sampled_from(PIECES), max_size=3)
)
def test_damaged_text_gives_an_error_or_rules(start, length, pieces):
    try:
        rules = read(SAMPLE[:start] + " ".join(pieces) + SAMPLE[start + length :])
    except Error as error:
        assert str(error).startswith("mine.rules:")
    else:
        assert all(rule.lhs.args and rule.lhs.type is rule.rhs.type for rule in rules)


def test_sets_are_values():
    rules = read(SAMPLE)
    copy = pickle.loads(pickle.dumps(rules))
    assert copy == rules and hash(copy) == hash(rules) and copy.operators == rules.operators
    assert rules + copy == rules != read(SAMPLE.replace("cost 1", "cost 2"))
    with pytest.raises(AttributeError):
        rules.name = "other"


def test_sets_compose_and_switch_off():
    both = read("a: x + 0 => x", "one") + read("b: x * 1 => x\nc: x - 0 => x", "two")

    def own(*without):
        return [rule.name for rule in select(both, without) if rule in both.rules]

    assert (own(), own("one"), own("b"), own("two.c", "a")) == (
        ["a", "b", "c"],
        ["b", "c"],
        ["a", "c"],
        ["b"],
    )
    assert select(None, [group.name for group in builtin()]) == ()
    with pytest.raises(Error, match="unknown rule or set 'twos'; did you mean two"):
        own("twos")
    with pytest.raises(Error, match=r"three\.rules:1:1: the name a is used at one\.rules:1:1"):
        both + read("a: x // 1 => x", "three")
    with pytest.raises(Error, match="rules must come from parse_rules"):
        select("a: x + 0 => x")


def test_a_rule_needs_all_its_permissions():
    def names(*allow):
        return {rule.name for rule in select(allow=frozenset(allow))}

    assert "fmul_zero" not in names("no_nans", "no_infs")
    assert "fmul_zero" in names("no_nans", "no_infs", "no_signed_zeros")
    with pytest.raises(Error, match="unknown permission"):
        names("fast")


def test_rules_that_change_nans_stay_off_where_bits_are_observed():
    def names(text, *allow):
        term = parse(text, {"a": variable("a", FLOAT32)})
        return {rule.name for rule in applicable(select(), [term], frozenset(allow))}

    assert "fmul_one" in names("a * 1.0") & names("bits(a * 1.0)", "ignore_nan_payload")
    assert "fmul_one" not in names("bits(a * 1.0)") | names("i * 1")
    assert {"fneg_twice", "fmul_negs"} <= names("bits(a * 1.0)")
