import contextlib
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from term_strategies import random_terms

from egraph_simp.errors import Error, ParseError
from egraph_simp.terms.evaluate import evaluate
from egraph_simp.terms.expr import variables_of
from egraph_simp.terms.inputs import declare
from egraph_simp.terms.parser import parse
from egraph_simp.terms.printer import to_text


@pytest.mark.parametrize("floats", [False, True])
def test_printing_round_trips(floats):
    for seed in range(60):
        for term in random_terms(random.Random(seed), 12, floats):
            names = {var.value: var for var in variables_of([term])}
            assert parse(to_text(term), names) is term
            assert parse(to_text(term, lets=True), names) is term


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-7 // 2", -4),
        ("-2**2", -4),
        ("2**3**2", 512),
        ("1 + 2*3 << 1 & 0xF", 14),
        ("1 | 2 ^ 3 & 4", 3),
        ("0x1e-5", 25),
        ("1_000 - 0b11", 997),
        ("not 1 < 2 or 3 > 2 > 1", True),
        ("1 < 3 < 2", False),
        ("~-3 % -5", -3),
        ("min(4, 2, 3) + max(1, 5)", 7),
        ("a = 2 + 1; a = a*a; a - 1", 8),
        ("\t1 +\r\n 2 ", 3),
    ],
)
def test_the_grammar_is_pythons(text, value):
    assert evaluate(parse(text), {}) == value


@pytest.mark.parametrize(
    "name",
    [
        "threadIdx.x",
        "T0.size[3]",
        "int",
        "lambda",
        "inf",
        "NaN",
        "min",
        "größe",
        "सूची",
        "e\u0301",
        "\uff58",
    ],
)
def test_names_are_kept_as_written(name):
    assert [var.value for var in variables_of([parse(f"{name} + 1")])] == [name]


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("", 1, "expected an operand, found the end"),
        ("x + * y", 5, "expected an operand"),
        ("x y", 3, "expected an operator"),
        ("2*(x + 1", 3, "never closed"),
        ("x + 1)", 6, "never opened"),
        ("x / 2", 3, "tdiv"),
        ("x + (y < 1)", 3, "boolean is used as a number"),
        ("1 + foo(x)", 5, "unknown function 'foo'"),
        ("tdiv(x)", 1, "takes 2 operands, not 1"),
        ("x + 1.2.3", 5, "not a number"),
        ("x**2", 2, "constants only"),
        ("2**1.5", 2, "constants only"),
        ("10**10**12", 3, "beyond the limit"),
        ("9" * 5000, 1, "beyond the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_show_the_place(text, column, message):
    with pytest.raises(ParseError, match=message) as caught:
        parse(text)
    assert (caught.value.line, caught.value.column) == (1, column)


def test_long_sums_and_deep_brackets():
    total = parse(" + ".join(f"x*{i}" for i in range(1000)))
    assert evaluate(total, {"x": 2}) == 999_000
    assert parse("(" * 10_000 + "x" + ")" * 10_000) is parse("x")


TOKENS = """x f h p 0 7 1.5 .5e-3 1e999 math.nan True ( ) ( ) , + - * / // % ** << < == = ; & ~
    and not where( min( fma( abs( bits( float32( as_float16( bfloat16x2(
    low_half( int32( 0x . [ ² ٣ \\"""


@settings(max_examples=600)
@given(st.lists(st.sampled_from(TOKENS.split()), max_size=9).map(" ".join) | st.text(max_size=12))
def test_any_text_parses_and_round_trips_or_is_an_error(text):
    names = {"f": declare("f", "float32"), "h": declare("h", "bfloat16x2"), "p": declare("p", bool)}
    term = None
    with contextlib.suppress(Error):
        term = parse(text, names)
    assert term is None or parse(str(term), names) is term
