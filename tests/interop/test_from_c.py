import random
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import egraph_simp as es
from egraph_simp.interop import from_c, to_c

TX = {"threadIdx.x": (0, 127), "blockIdx.x": (0, 1023)}


@pytest.mark.parametrize(
    ("text", "variables", "expected"),
    [
        ("a / b % c;", {}, "tmod(tdiv(a, b), c)"),
        ("a & 3 == b", {}, "a & where(3 == b, 1, 0)"),
        ("a < b < c", {}, "where(a < b, 1, 0) < c"),
        ("a ? b : c ? 010 : 0x1F", {}, "where(a != 0, b, where(c != 0, 8, 31))"),
        ("!p || a && true", {"p": bool}, "not p or a != 0 and True"),
        ("(n)-x*2 /* no cast */", {}, "n - x*2"),
        ("i < n && j > (m)", {}, "i < n and j > m"),
        ("blockIdx.x * 128 + threadIdx.x", TX, "blockIdx.x*128 + threadIdx.x"),
        ("((nvfuser_index_t)threadIdx.x) - T0.size[3]", {}, "threadIdx.x - T0.size[3]"),
        ("(threadIdx.x - 1) / 2", TX, "tdiv((threadIdx.x - 1)%4294967296, 2)"),
        ("((int)threadIdx.x - 1) / 2", TX, "tdiv(threadIdx.x - 1, 2)"),
        ("static_cast<unsigned char>(x)", {}, "x%256"),
        ("(short)x", {"x": (0, 99)}, "x"),
        ("(int)x", {"x": (0, 2**40)}, "(x + 2147483648)%4294967296 - 2147483648"),
        ("threadIdx.x / n", {"n": (1, None)}, "tdiv(threadIdx.x, n)"),
        ("ceilDiv(n, 4)", {"n": (0, None)}, "ceildiv(n, 4)"),
        ("ceilDiv(n, 4)", {}, "tdiv(n + 4 - 1, 4)"),
        ("std::min(a, abs(b))", {}, "min(a, abs(b))"),
    ],
)
def test_reads(text, variables, expected):
    assert str(from_c(text, variables)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + p[i]", "1:5: only a name"),
        ("a * 1.5f", "1:5: '1.5f' is not an integer"),
        ("(float)a", "'float' is not an integer type"),
        ("(char)a", "depends on the platform"),
        ("1 + f(a)", "1:5: unknown function 'f'"),
        ("a += 1", "1:3: '\\+=' is not integer arithmetic"),
        ("sizeof(a) * 2", "1:1: 'sizeof' is not integer arithmetic"),
        ("(a + 1", "1:7: expected '\\)'"),
        ("int(a, 1)", "a cast takes one operand"),
        ("min(a)", "takes 2 operands"),
        ("(" * 5000 + "a" + ")" * 5000, "nested more than"),
    ],
    ids=lambda value: value[:20],
)
def test_refuses(text, message):
    with pytest.raises(es.Error, match=message):
        from_c(text)


def test_a_signed_shift_drops_bits():
    assert es.evaluate(es.simplify(from_c("x << 28 >> 28")), {"x": 0x1F}) == -1
    assert str(from_c("x << 4", {"x": (0, 99)})) == "x << 4"


def test_a_cast_to_64_bits_can_be_kept():
    text = "(long long)a * b / c"
    assert to_c(from_c(text)) == to_c(es.simplify(from_c(text))) == text
    assert to_c(from_c("a * b / c")) == "a * b / c"
    assert to_c(from_c("a * b / c"), wide=True) == text


def test_a_long_sum_is_no_obstacle():
    term = from_c(" + ".join(f"a{k % 10} / 2" for k in range(3000)))
    assert es.evaluate(term, {f"a{k}": -3 for k in range(10)}) == -3000


@pytest.mark.parametrize(
    "link", ["-({})", "!{}", "(int){}", "{}.x", "{}[0]", "p ? 1 : {}", "abs({})"]
)
def test_any_nesting_gives_a_term_or_an_error(link):
    before, after = link.split("{}")
    assert isinstance(from_c(before * 30 + "a" + after * 30), es.Expr)
    with pytest.raises(es.Error, match="nested more than"):
        from_c(before * 3000 + "a" + after * 3000)


WORDS = "a threadIdx.x 1 0 2u 9999999999 ( ) ( ) [ ] . , ? : + - * / % << >> && ! ~ == int bool min"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=9).map(" ".join) | st.text(max_size=12))
def test_any_text_gives_a_term_or_an_error(text):
    try:
        assert isinstance(from_c(text), es.Expr)
    except es.Error as error:
        assert str(error)


def random_c(rng, depth):
    """Free of undefined behaviour: whatever might overflow is made unsigned first."""
    if depth == 0:
        return rng.choice(["a", "b", "w", "threadIdx.x", "-3", "5u", "0xFFFFFFF0", "7LL", "1ull"])
    a, b, c = (random_c(rng, rng.randrange(depth)) for _ in range(3))
    kind = rng.choice(["int", "unsigned", "int8_t", "unsigned short", "long", "size_t", "bool"])
    unsigned = rng.choice(["unsigned", "uint64_t"])
    return rng.choice(
        [
            f"({kind})({a})",
            f"({kind})({a})",
            f"({unsigned})({a}) {rng.choice('+-*')} (int)({b})",
            f"({a}) {rng.choice(['<', '>=', '==', '&', '|', '^', '&&', '||'])} ({b})",
            f"({a}) {rng.choice('/%')} {rng.choice(['7', '-7', '7u', '(b | 1)', '8LL'])}",
            f"({a}) >> (({b}) & 31)",
            f"({unsigned})({a}) << 5",
            f"({a}) << 27",
            f"({a}) ? ({b}) : ({c})",
            f"{rng.choice(['~', '!', '-(unsigned)'])}({a})",
        ]
    )


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_values_are_those_of_a_c_compiler(tmp_path):
    rng = random.Random(0)
    texts = [random_c(rng, 4) for _ in range(400)]
    points = [(-5, 9, -(2**35), 0), (2**31 - 1, -70, 2**40 - 3, 1023), (300, -(2**31), 17, 6)]
    rows = "".join(f"std::cout << +({text}) << ' ';\n" for text in texts)
    calls = "".join(f"show({a}, {b}, {w}, {{{t}}});" for a, b, w, t in points)
    (tmp_path / "a.cpp").write_text(
        "#include <cstdint>\n#include <iostream>\nstruct D { unsigned x; };\n"
        f"void show(int a, int b, long long w, D threadIdx) {{\n{rows}}}\nint main() {{ {calls} }}"
    )
    subprocess.run(["g++", "-w", "-std=c++20", "a.cpp"], cwd=tmp_path, check=True)
    printed = iter(subprocess.check_output([tmp_path / "a.out"]).split())
    terms = [from_c(text, {"w": (-(2**41), 2**41)}) for text in texts]
    for values in points:
        point = dict(zip(("a", "b", "w", "threadIdx.x"), values, strict=True))
        for text, term in zip(texts, terms, strict=True):
            assert es.evaluate(term, point) == int(next(printed)), (text, point)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("floor_div(a, 4)", -3),
        ("floorMod(a, 4)", 3),
        ("truncdiv(a, 4)", -2),
        ("mod(a, 4)", -1),
        ("std::gcd(12ull, a)", 3),
        ("floordiv(a, 4u)", (2**32 - 9) // 4),
    ],
)
def test_helper_functions_on_a_negative_operand(text, expected):
    assert es.evaluate(from_c(text), {"a": -9}) == expected


def test_a_ceiling_keeps_the_spelling_that_is_known_to_fit():
    term = from_c("(a + n - 1) / n + 0", {"a": (0, None), "n": (1, None)})
    assert to_c(es.simplify(term)) == "(a + n - 1) / n"


def test_what_wraps_beyond_64_bits_is_not_printed_as_signed_arithmetic():
    text = to_c(from_c("(unsigned)a * b * c"))
    assert text == "(long long)((unsigned)a * (unsigned)b * (unsigned)c)"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("llabs(x) * y", "(((long long)x) < 0 ? -((long long)x) : ((long long)x)) * y"),
        ("x % -y", "x % -y"),  # INT_MIN % 1 is defined, and INT_MIN % -1 is not
    ],
)
def test_simplified_c_keeps_what_its_types_made_safe(text, expected):
    assert to_c(es.simplify(from_c(text))) == expected


def test_a_narrow_neighbour_does_not_narrow_what_wraps():
    results = es.simplify([from_c("(size_t)x * y % 1024"), from_c("x + y")])
    assert to_c(results)[0] == "(int)(((unsigned)x * (unsigned)y) & 1023)"


def test_the_usual_indices_need_no_tighter_ranges_than_their_types():
    naturals = dict.fromkeys("xyz", (0, None))
    assert to_c(from_c("(size_t)x * y + z", naturals)) == "(long long)x * y + z"
    ints = dict.fromkeys("bhxwy", (0, 2**31 - 1))
    assert to_c(from_c("(b*h + x)*w + y", ints)) == "((long long)b * h + x) * w + y"
