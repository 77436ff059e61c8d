"""Operators that users declare."""

import pickle

import pytest

from egraph_simp.errors import Error, Undefined
from egraph_simp.rules.loading import parse_rules
from egraph_simp.rules.sets import read_unproved
from egraph_simp.terms.custom import UserOp, expand
from egraph_simp.terms.evaluate import evaluate
from egraph_simp.terms.parser import parse

RULES = parse_rules("""
operator swizzle(row, col) = col ^ row % 8
    cost 1
    cuda "{col} ^ {row} & 7"
operator offset(row, col) = row * 64 + swizzle(row, col) cost 2.5
operator tile(i, n) = i // n * n cost 3
undo: swizzle(r, swizzle(r, c)) => c
""")


def term(text):
    return parse(text, functions=RULES.functions)


def test_a_call_prints_evaluates_expands_and_pickles():
    call = term("offset(i + 1, j)")
    assert (str(call), call.op.cost) == ("offset(i + 1, j)", 2.5)
    assert evaluate(call, {"i": 10, "j": 5}) == 11 * 64 + (5 ^ 3)
    assert expand([call])[0] is term("(i + 1)*64 + (j ^ (i + 1) % 8)")
    assert pickle.loads(pickle.dumps(call)) is call


def test_operands_may_have_the_parameters_names():
    assert expand([term("swizzle(col, row)")])[0] is term("row ^ col % 8")


def test_an_operator_can_be_called_from_python():
    assert RULES.functions["tile"](term("i"), 8) is term("tile(i, 8)")


def test_a_call_never_hides_a_zero_divisor():
    assert isinstance(term("tile(i, 8)").op, UserOp)
    assert term("tile(i, n)") is term("i // n * n")
    with pytest.raises(Undefined):
        evaluate(term("tile(i, 0)"), {"i": 1})
    (fold,) = RULES.by_name()["fold_tile"]
    assert fold.guard is term("n != 0")


def test_rules_on_operators_are_proved_from_the_definitions():
    with pytest.raises(Error, match="refuted: at c = 1, r = 1"):
        parse_rules("wrong: swizzle(r, c) => c", using=RULES)


def test_two_operators_of_one_name_do_not_compose():
    with pytest.raises(Error, match="both declare an operator tile"):
        RULES + parse_rules("operator tile(i) = i // 8 cost 1", name="other")


def test_a_spelling_brackets_its_operands():
    assert RULES.functions["swizzle"].spell(["a + 1", "{row}"]) == "(({row}) ^ (a + 1) & 7)"


@pytest.mark.parametrize(
    "spelling",
    [
        "{x}); evil(",
        "{x}) + (1",
        "f({x}",
        "{x} // rest",
        "{x} /* rest",
        'puts("a") + {x}',
        "[&]{ return {x}; }()",
        "{x} = 1",
        "{x} <<= 1",
        "{x}++",
        "{x} <% %>",
        "{x} \\",
        "asm({x})",
        "{x.__class__}",
        "{y}",
        "f()",
        "",
    ],
)
def test_a_spelling_is_one_pure_expression(spelling):
    with pytest.raises(Error, match=r"t\.rules:2:\d+: .*CUDA spelling"):
        read_unproved(f"operator f(x) = x + 1 cost 1\n  cuda {spelling}", "t", "t.rules")
