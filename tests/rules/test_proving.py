"""What loading accepts, and what it says of a rule that it refuses."""

import pytest

from egraph_simp.errors import Error
from egraph_simp.rules.loading import load_all, load_rules, parse_rules
from egraph_simp.rules.proving import judge
from egraph_simp.rules.sets import read_unproved
from egraph_simp.smt import methods

POWER = "C > 0 and C & (C - 1) == 0"
FERMAT = "r: x*x*x + y*y*y == z*z*z => False if x > 0 and y > 0"


def verdict(text):
    return judge(read_unproved(text, "t", "t.rules").rules)


@pytest.mark.parametrize(
    "text",
    [
        "x // a // b => x // (a * b) if b > 0",
        "x % m // n => x // n % (m // n) if n > 0 and m > 0 and m % n == 0",
        "(x % n * y) % n => x * y % n",
        "(x*C1 + y) % C2 => x % (C2//C1) * C1 + y if C2 > 0 and C2 % C1 == 0 and 0 <= y < C1",
        "ceildiv(x, n) <=> (x + n - 1) // n if n > 0",
        "tdiv(x * a, n * a) => tdiv(x, n) if a != 0",
        "x * (x + 1) % 2 => 0",
        "gcd(x * a, y * a) => gcd(x, y) * abs(a)",
        "gcd(x + k * y, y) => gcd(x, y)",
        "gcd(gcd(x, y), z) => gcd(x, gcd(y, z))",
        "x >> a >> b => x >> (a + b) if a >= 0 and b >= 0",
        "x >> C << C => x & -(1 << C)",
        "(x & y) + (x | y) => x + y",
        "x & (y | z) <=> x & y | x & z",
        "(x & -x) | (x & (x - 1)) => x",
        "x & (x - 1) => x - 1 if x % 2 == 1",
        "x & C => x % (C + 1) if C >= 0 and C & (C + 1) == 0",
        f"(x % C ^ z) + x // C * C => x ^ z if 0 <= z < C and {POWER}",
        f"(x ^ y) // C => x // C ^ y // C if {POWER}",
        f"(x + C - 1) & ~(C - 1) => ceildiv(x, C) * C if {POWER}",
        "(x << n) ^ (y << n) => (x ^ y) << n",
    ],
)
def test_hard_rules_are_proved_for_all_integers(text):
    judgement = verdict(f"r: {text}")
    assert (judgement.status, judgement.detail[:16]) == ("proved", "for all integers")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("r: x // 2 => tdiv(x, 2)", "at x = -1, the left side is -1 and the right side is 0"),
        ("r: x // C1 // C2 => x // (C1 * C2)", "C2 = -1"),
        ("r: (x + y) // n => x // n + y // n", "at x = 1, y = 1, n = 2, the left side is 1 and"),
        ("r: x & (2**64 - 1) => x if x >= 0", "x = 1844674407370955"),
        ("r: x & 2**200 => 0 if x >= 0", "the right side is 0"),
        ("r: x == 987654321 * 3 + y * 0 => False", "x = 2962962963"),
        ("r: x * y == 1000003 * 7 => False if x > 1 and y > 1", "1000003"),
        ("r: x * C ^ y => x * C + y if 0 <= y < C", "C = 3"),
        ("r(p: bool): where(p, x, y) => x", "p = False"),
        ("r: x // 0 => 1", "constant zero"),
    ],
)
def test_a_false_rule_is_refuted_with_values(text, words):
    judgement = verdict(text)
    assert judgement.status == "refuted"
    assert words in judgement.detail


@pytest.mark.parametrize(
    ("text", "guard"),
    [
        ("x // x => 1", "x != 0"),
        ("(x * n + y % m) // n => x + y % m // n", "n != 0"),
        ("x << a << b => x << (a + b)", "a >= 0 and b >= 0"),
    ],
)
def test_a_rule_that_fails_only_where_it_is_undefined_is_told_its_guard(text, guard):
    detail = verdict(f"r: {text}").detail
    assert "holds wherever both sides are defined" in detail
    assert detail.endswith(f"add the guard `{guard}`")
    assert verdict(f"r: {text} if {guard}").status == "proved"


@pytest.mark.parametrize("guard", ["x < 0 and x > 0", "x % 4 == 0 and x % 2 == 1", "x * x < 0"])
def test_an_unsatisfiable_guard_is_an_error_even_in_a_trusted_rule(guard):
    with pytest.raises(Error, match=r"<user>:1:1: r: vacuous: .* unsatisfiable"):
        parse_rules(f"r: x + 1 => x if {guard} trusted")


def test_trust_admits_only_what_is_undecided(monkeypatch):
    monkeypatch.setattr(methods, "_EFFORTS", (2000, 2000))
    with pytest.raises(Error, match=r"r: unproved: .*add `trusted`"):
        parse_rules(FERMAT)
    assert [rule.trusted for rule in parse_rules(f"{FERMAT}\n trusted")] == [True]
    assert [rule.trusted for rule in parse_rules("r: x + 0 => x trusted")] == [False]
    with pytest.raises(Error, match="refuted"):
        parse_rules("r: x + 1 => x trusted")


def test_every_refused_rule_is_reported_with_its_place(tmp_path):
    path = tmp_path / "mine.rules"
    path.write_bytes(b"\xef\xbb\xbfa: x + 1 => x\r\nb: x + 0 => x\r\nc: x * 2 => x")
    with pytest.raises(Error) as caught:
        load_rules(path)
    first, second = str(caught.value).split("\n")
    assert first.startswith(f"{path}:1:1: a: refuted") and second.startswith(f"{path}:3:1: c: ")


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "binary").write_bytes(b"\xff\xfe")
    for name in ("missing", "binary", "."):
        with pytest.raises(Error, match="not UTF-8" if name == "binary" else "cannot read"):
            load_rules(tmp_path / name)


def test_a_file_may_call_the_operators_of_an_earlier_one(tmp_path):
    (tmp_path / "ops.rules").write_text("operator flip(x) = x ^ 1 cost 1")
    (tmp_path / "laws.rules").write_text("twice: flip(flip(x)) => x")
    rules = load_all([tmp_path / "ops.rules", tmp_path / "laws.rules"])
    assert (rules.name, list(rules.by_name())) == (
        "ops+laws",
        ["unfold_flip", "fold_flip", "twice"],
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a + 0.0 => a", "a = float16(-0.0)"),
        ("a + 0.0 => a", "it holds `under no_signed_zeros`"),
        ("a + 0.0 => a under no_nans, no_infs, reassociate, contract", "a = float16(-0.0)"),
        ("a * 0.0 => 0.0 under no_nans, no_infs", "a = float16(-0.0)"),
        ("a * 0.0 => 0.0 under no_signed_zeros", "a = float16(math.inf)"),
        ("a - a => 0.0 under no_infs", "a = float16(math.nan)"),
        ("a - a => 0.0 under reassociate", "a = float16(math.inf)"),
        ("a == a => True", "a = float16(math.nan)"),
        ("0.0 - a => -a", "a = float16(0.0)"),
        ("a + 1.0 + 1.0 => a + 2.0", "it holds `under reassociate`"),
        ("a + 1.0 + 1.0 => a + 3.0 under reassociate", "the left side is"),
        ("a / 3.0 => a * (1.0 / float16(3.0))", "it holds `under re"),
        ("a * a + a => fma(a, a, a)", "the left side is"),
        ("a * a + a => fma(a, a, -a) under contract", "the left side is"),
        ("a / 3.0 => a * 3.0 under reciprocal", "the left side is"),
        ("where(a < 0.0, -a, a) => abs(a) under no_signed_zeros", "as_float16(0xfe00)"),
        ("bits(a * 1.0) => bits(a)", "the left side is 32256"),
        ("as_float16(bits(a) ^ 0x8000) => -a", "add `under ignore_nan_payload`"),
        ("as_float16(bits(a) & 0x7FFF) => abs(a)", "add `under ignore_nan_payload`"),
        ("as_float16(bits(a) ^ 0x4000) => -a under ignore_nan_payload", "the left side is"),
        ("float16(bfloat16(a)) => a", "the left side is"),
        ("abs(a) => abs(a) * 1.0", "it holds `under no_nans`"),
        ("where(a < 0.0, a * a, -a) => where(a < 0.0, a * a, -0.0 - a)", "math.nan"),
        ("a * a => a * a * (a - 3.0) / (a - 3.0) under reassociate, no_nans, no_infs", "(3.0)"),
    ],
)
def test_false_float_rules_are_refuted(text, words):
    judgement = verdict(f"r(a: float16): {text}")
    assert judgement.status == "refuted"
    assert words in judgement.detail


@pytest.mark.parametrize(
    "text",
    [
        "where(a != a, b, 1.0) => 1.0",
        "where(b == 5.0, a, a / (b - 5.0)) => where(b == 5.0, a * 7.0, a / (b - 5.0))",
        "a * b => b if a != a and b == 5.0",
        "a * b - a * b => 0.0 if b == 5.0",
        "a + b => a if a + b > a and a * 1e4 * 1e4 == a * 1e4 * 2e4 and a > 2.0",
        "a + 1.0 / (1.0 / (b - b)) => a * 7.0",
        "a + 1.0 / (1.0 / (b - b)) => a * a * a",
        "a + a / (1.0 / b) => a * b + a * a * a if b == 0.0",
        "a * b => a * b + (a * a * a - a) / (1.0 / (b - b))",
    ],
)
@pytest.mark.parametrize("more", ["", ", no_signed_zeros"])
def test_what_is_impossible_over_the_reals_proves_nothing(text, more):
    assert not verdict(f"r(a: float16, b: float16): {text} under reassociate{more}").accepted


@pytest.mark.parametrize(
    "text",
    [
        "a - a / (2.0 / b) => a * abs(a) - a * b / 2.0 if b == 0.0 under no_nans",
        "a + 1.0 / (1.0 / (b - b)) => a * a * a under no_nans",
        # Only rounding keeps this divisor from zero.
        "a / (b + 1024.0 - 1024.0 - b) => a under no_nans, no_infs",
    ],
)
def test_a_divisor_that_is_always_zero_proves_nothing(text):
    assert not verdict(f"r(a: float16, b: float16): {text}, reassociate, no_signed_zeros").accepted


def test_no_rule_may_rely_on_the_payload_that_arithmetic_gives():
    assert not verdict("r(a: float16): bits(a + a) => 0x7E00 if a != a").accepted


@pytest.mark.parametrize(
    ("text", "scope"),
    [
        ("a + a => a * 2.0", "in Z3's float theory (float16)"),
        ("a * a * a => a * (a * a) under reassociate", "over the reals"),
        ("a / a * a => a if a > 2.0 and a < 9.0 under reassociate", "over the reals"),
        ("a * a + a => fma(a, a, a) under contract", "reading fma(a, b, c) as a*b + c"),
        ("2.0 / a => 2.0 * (1.0 / a) under reciprocal", "reading a/b as a*(1/b)"),
    ],
)
def test_a_float_proof_says_what_it_covers(text, scope):
    judgement = verdict(f"r(a: float16): {text}")
    assert judgement.status == "proved" and scope in judgement.detail
