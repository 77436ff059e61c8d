"""The rewriting of a C++ kernel's text. It needs no torch."""

import re

import pytest

import egraph_simp as es
from egraph_simp.interop import from_c
from egraph_simp.interop.inductor.cpp_pass import rewrite_cpp
from egraph_simp.interop.inductor.options import InductorOptions

REMAINDER = "static_cast<int64_t>(static_cast<int64_t>(x0) % static_cast<int64_t>(12L))"


def loop(end, *body, first="0L", step="1L"):
    first, end, step = (f"static_cast<int64_t>({text})" for text in (first, end, step))
    return "\n".join([f"for(int64_t x0={first}; x0<{end}; x0+={step})", "{", *body, "}"])


def offsets(text, **sizes):
    new = rewrite_cpp(text, sizes, InductorOptions()).text
    return [t.replace("static_cast<int64_t>", "(long)") for t in re.findall(r"in\[(.*)\];", new)]


def test_each_loop_has_its_own_range():
    read = f"auto tmp0 = in[{REMAINDER}];"
    lambda_ = "auto tmp1 = [&]", "{", "float a[2] = {0, 1};", read, "}", ";"
    text = "\n".join([loop("12L", *lambda_, read), loop("13L", read), read])
    values = [es.evaluate(from_c(offset), {"x0": 12}) for offset in offsets(text)]
    assert values == [12, 12, 0, 0]


def test_a_step_and_a_symbolic_end_are_facts():
    read = "auto tmp0 = in[static_cast<int64_t>(x0 % ks0 + static_cast<int64_t>(x0) % 4L)];"
    (offset,) = offsets(loop("ks0", read, step="16L"), ks0=(1, 2**63 - 1))
    assert "%" not in offset and "&" not in offset


def test_a_quotient_that_may_be_negative_still_rounds_down():
    quotient = "c10::div_floor_integer(static_cast<int64_t>((-5L) + x0), static_cast<int64_t>(3L))"
    (offset,) = offsets(loop("12L", f"in[static_cast<int64_t>({quotient} + {REMAINDER})];"))
    values = [es.evaluate(from_c(offset), {"x0": x}) for x in range(12)]
    assert values == [(x - 5) // 3 + x for x in range(12)]


@pytest.mark.parametrize(
    "offset",
    [
        "static_cast<int64_t>((x0 + tmp3) % 12L)",
        "static_cast<int64_t>(std::floor(0.5*x0) + x0 % 12L)",
        "static_cast<int64_t>(std::min({x0 % 12L, 3L, x0}))",
    ],
)
def test_what_is_not_arithmetic_on_loops_and_sizes_stays(offset):
    text = loop("12L", f"auto tmp0 = in[{offset}];")
    assert rewrite_cpp(text, {}, InductorOptions()).text == text
