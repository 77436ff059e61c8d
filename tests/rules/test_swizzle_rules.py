"""Rules with symbolic shifts and masks: for every width, or `within` one."""

import pytest

import egraph_simp as es
from egraph_simp.rules.proving import judge
from egraph_simp.rules.sets import read_unproved
from egraph_simp.smt.core import to_core
from egraph_simp.smt.integers import IntegerEncoding
from egraph_simp.smt.positions import at_one_place

SWIZZLE = (
    "operator swz(x, b, m, s) = x ^ (x >> max(s, 0) & (1 << max(b, 0)) - 1 << max(m, 0)) cost 2\n"
)
GRAY = "gray: (x ^ x >> s) == (y ^ y >> s) => x == y if s > 0 and x >= 0 and y >= 0"


def verdict(text):
    return judge(read_unproved(f"{SWIZZLE}rule: {text}", "u", "u", None).by_name()["rule"])


@pytest.mark.parametrize(
    "text",
    [
        "swz(swz(x, b, m, s), b, m, s) => x if s >= b",
        "swz(x ^ y, b, m, s) ^ swz(y, b, m, s) => swz(x, b, m, s)",
        "swz(x, b, m, s) >> b + m => x >> b + m if b >= 0 and m >= 0",
        "(x ^ (x >> s & k)) >> s & k => x >> s & k if k >> s & k == 0",
        "(x & ~((1 << w) - 1 << s) | v << s) >> s & (1 << w) - 1 => v if 0 <= v < 1 << w",
    ],
)
def test_laws_of_swizzles_are_proved_for_every_width(text):
    assert str(verdict(text)) == "rule: proved: for all integers, of any width"


@pytest.mark.parametrize(
    ("claim", "premise"),
    [
        ("(x ^ (x >> s & k)) >> s & k == x >> s & k", "s >= 0"),
        ("x >> a >> b == x >> a + b", "b >= 0"),
        ("x << a >> b << b == x << a", "a >= 0"),
        ("v & (1 << w) - 1 == v", "0 <= v and v <= 1 << w"),
        ("v & (1 << w) - 1 == v", "v < 1 << w"),
        ("x & 6 == x % 8", "x & 2 == 0"),
        ("x | -(1 << s) == x", "x < 0"),
    ],
)
def test_no_false_claim_is_proved_bit_by_bit(claim, premise):
    """Samples would refute these first, so the method is called by itself."""
    *premises, denial = to_core([*map(es.parse, premise.split(" and ")), ~es.parse(claim)])
    assert isinstance(IntegerEncoding().solve(at_one_place(premises, denial), 10**6), dict)


def test_a_rule_within_a_width_says_so_and_fires_only_there():
    text = f"{GRAY} within 16 bits"
    assert "at most 16 bits" in str(verdict(text.removeprefix("gray:")))
    rules, term = read_unproved(text, "u", "u", None), "a ^ a >> k == b ^ b >> k"
    for most, longest, fires in ((65535, 16, True), (65536, 16, False), (65535, 17, False)):
        variables = {"a": (0, most), "b": (0, 255), "k": (1, longest)}
        assert (str(es.simplify(term, variables, rules=rules)) == "a == b") == fires


def test_a_width_excuses_only_what_lies_beyond_it():
    assert verdict("x >> 8 => x >> 7 & -2 if x >= 0 within 7 bits").status == "proved"
    assert verdict("x >> 8 => 0 if x >= 0 within 9 bits").status == "refuted"


@pytest.mark.parametrize(
    "clause", ["within 0 bits", "within 65 bits", "within 32", "within 8 bytes"]
)
def test_a_bad_width_is_an_error(clause):
    with pytest.raises(es.Error, match=r"1:\d+: a width is 1 to 64 bits"):
        es.parse_rules(f"r: x ^ y ^ y => x {clause}")


def test_within_may_still_name_a_variable():
    assert "r" in es.parse_rules("r: within * 2 => within + within")
