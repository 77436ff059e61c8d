"""The quick count of a text's subterms agrees with the terms that the parser builds."""

import pytest
from core_checks import corpus

from egraph_simp.errors import Error
from egraph_simp.terms import size
from egraph_simp.terms.expr import postorder
from egraph_simp.terms.parser import parse

ALL = 10**9


def built(texts):
    return len(postorder(map(parse, texts)))


@pytest.mark.parametrize("chunk", [1, 7, 1000])
@pytest.mark.parametrize(
    "texts",
    [
        ["a*b*c + a*b*c + (a*b*c)"],
        ["a + b*c", "(a + b)*c", "a + b"],
        ["a - -a - ~a", "a//2//2 << 3"],
        ["T0.size[12] % threadIdx.x + T0.size[13]"],
        ["t = a + 1; t = t + 1; t = t + 1; t*t", "t + 1"],
        ["u = a + 1; v = a + 1; u*v + v*u"],
        ["not a <= b and a != b or a <= b"],
    ],
    ids=lambda texts: texts[0],
)
def test_the_count_is_the_parsers_wherever_the_text_is_cut(texts, chunk, monkeypatch):
    monkeypatch.setattr(size, "_CHUNK", chunk)
    assert size.written_subterms(texts, ALL) == built(texts)


def test_on_real_kernels_only_the_names_of_functions_and_signs_of_constants_are_extra():
    for case in corpus("models")[::10]:
        assert 0 <= size.written_subterms(case["exprs"], ALL) - built(case["exprs"]) <= 4


@pytest.mark.parametrize("text", ["", ")))", "(((", "= = ;", "a b c )", "f(,)", "a ? : ,"])
def test_a_mistake_is_left_to_the_reader(text):
    assert size.written_subterms([text], ALL) <= len(text) + 1


@pytest.mark.parametrize(
    "text",
    [
        "k" + "//k" * 5000,
        "-" * 5000 + "k",
        "k + (" * 5000 + "k" + ")" * 5000,
        "k = k + 1;" * 5000 + "k",
    ],
    ids=["chain", "signs", "nested", "rebound"],
)
def test_counting_stops_soon_after_the_limit(text, monkeypatch):
    monkeypatch.setattr(size, "_CHUNK", 100)
    assert 300 < size.written_subterms([text], 300) < 500


def test_the_parser_refuses_many_subterms_but_not_long_text(monkeypatch):
    monkeypatch.setattr(size, "MAX_TERMS", 100)
    text = "k"
    for _ in range(10):
        text = f"({text})*({text})"
    assert parse(text).depth == 10
    assert parse("k" + " + k" * 99).depth == 99
    with pytest.raises(Error, match="more than 100 distinct subterms"):
        parse("k" + " + k" * 100)
