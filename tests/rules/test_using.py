"""Users' rules in the simplifier, on the command line and in users' own tests."""

import io

import pytest

import egraph_simp as es
from egraph_simp.cli import main
from egraph_simp.rules import sets
from egraph_simp.smt import methods
from egraph_simp.testing import assert_fires, assert_proved, rule_names

SWAP = "swap: min(x, y) ^ max(x, y) => x ^ y\n"
SWIZZLE = "operator swizzle(row, col) = col ^ row % 8\n    cost 1\n"


@pytest.fixture
def write(tmp_path):
    def file(text, name="mine"):
        (path := tmp_path / f"{name}.rules").write_text(text)
        return str(path)

    return file


@pytest.fixture
def run(capsys):
    def command(*args):
        return main(args), *capsys.readouterr()

    return command


def test_a_rule_changes_results_in_any_operand_order_until_it_is_switched_off():
    rules = es.parse_rules(SWAP)
    for text in ("min(a, b) ^ max(a, b)", "max(b, a) ^ min(a, b)"):
        assert str(es.simplify(text, rules=rules)) == "a ^ b"
    for name in ("swap", "user"):
        assert "min" in str(es.simplify("min(a, b) ^ max(a, b)", rules=rules, without=[name]))


@pytest.mark.parametrize("text", ["c ^ min(a, b) ^ max(a, b)", "max(a, b) ^ c ^ min(a, b)"])
def test_a_rule_matches_across_a_third_operand(text):
    report = es.Simplifier(rules=es.parse_rules(SWAP)).report(text)
    assert report.cost_after == 2 and "swap" in report.rules_fired
    assert es.evaluate(report.results[0], {"a": 6, "b": 3, "c": 100}) == 97


@pytest.mark.parametrize(
    "call",
    [
        lambda: es.parse_rules(SWAP, using="layout"),
        lambda: es.parse_rules(SWAP, name=None),
        lambda: es.parse_rules(SWAP.encode()),
        lambda: es.load_rules(3),
        lambda: es.simplify("x", rules=[es.parse_rules(SWAP)]),
    ],
)
def test_arguments_of_the_wrong_type(call):
    with pytest.raises(es.Error, match="not "):
        call()


def test_an_operator_is_chosen_by_its_cost():
    cheap, dear = es.parse_rules(SWIZZLE), es.parse_rules(SWIZZLE.replace("cost 1", "cost 3"))
    assert str(es.simplify("j ^ i % 8", rules=cheap)) == "swizzle(i, j)"
    assert "swizzle" not in str(es.simplify("swizzle(i, j)", rules=dear))


def test_an_operator_is_not_chosen_where_its_divisor_may_be_zero():
    rules = es.parse_rules("operator tile(i, n) = i // n * n cost 1")
    assert str(es.simplify("a // n * n", {"n": (1, None)}, rules=rules)) == "tile(a, n)"
    assert "tile" not in str(es.simplify("where(n != 0, a // n * n, 7)", rules=rules))


def test_an_explosive_rule_cannot_outrun_the_fuel():
    rules = es.parse_rules("grow: x ^ y => (x ^ (y + 1)) ^ ((y + 1) ^ y)")
    report = es.Simplifier(rules=rules).report("a ^ b")
    assert report.fuel_spent <= es.DEFAULT_FUEL and str(report.results[0]) == "a ^ b"
    assert report.rules_fired["grow"] > 1 and report.stop_reason == "fuel"


def test_a_report_names_the_trusted_rules_that_fired(monkeypatch):
    monkeypatch.setattr(methods, "_EFFORTS", (2000, 2000))
    rules = es.parse_rules("odd_square: (x | 1) * (x | 1) & y & 6 => 0 trusted")
    report = es.Simplifier(rules=rules).report("(a | 1) * (a | 1) & b & 6")
    assert (str(report.results[0]), report.trusted_rules) == ("0", ("odd_square",))


def test_prove_gives_a_verdict_for_each_rule(write, run):
    path = write(f"{SWAP}half: x // 2 => tdiv(x, 2)\nnever: x + 1 => x if x < x")
    status, out, err = run("prove", path)
    assert status == 1 and err == "1 proved, 1 refuted, 1 vacuous\n"
    assert out.splitlines()[:2] == [
        "swap: proved: for all integers, of any width",
        f"{path}:2:1: half: refuted: at x = -1, the left side is -1 and the right side is 0",
    ]


def test_prove_warns_of_rules_that_others_derive(write, run):
    text = f"{SWAP}special: (min(x, 5) ^ max(x, 5)) + y * y => y * y + (x ^ 5)\n"
    text += "plain: x * C - x * C => 0\n"
    status, _, err = run("prove", write(text + SWIZZLE))
    *warnings, tally = err.splitlines()
    assert (status, tally, len(warnings)) == (0, "5 proved", 2)
    assert "warning: plain: it is redundant: the normal form" in warnings[1]
    assert "warning: special: it is redundant: other rules" in warnings[0] and "swap" in warnings[0]


def test_of_two_twins_only_the_later_is_redundant(write, run):
    _, _, err = run("prove", write(f"{SWAP}twin: max(b, a) ^ min(a, b) => b ^ a"))
    assert err.count("warning") == 1 and "warning: twin" in err


def test_prove_without_a_file_takes_the_shipped_rules(run, monkeypatch):
    monkeypatch.setattr(sets, "_shipped_names", lambda: ["logic"])
    monkeypatch.setattr(sets, "_MACHINE", "choice")  # The real ones take seconds.
    status, out, _ = run("prove")
    assert status == 0
    names = [*sets.builtin()[0].by_name(), *sets.machine().by_name()]
    assert [line.split(":")[0] for line in out.splitlines()] == names


def test_bad_files_exit_with_2(write, run):
    path = write("r: x + 0 => y")
    assert run("prove", path)[::2] == (2, run("rules", "--rules", path)[2])
    assert f"{path}:1:13: y is unbound" in run("prove", path)[2]
    assert run("prove", path + ".missing")[0] == 2


def test_the_listing_can_be_read_back(write, run):
    status, out, _ = run("rules", "--rules", write(SWAP + SWIZZLE))
    assert status == 0 and out.endswith(f"# mine\n{SWAP}{SWIZZLE}\n")
    listed = sets.read_unproved(out, "all", "all").rules
    shipped = [rule for group in sets.builtin() for rule in group]
    assert list(map(str, listed[:-3])) == list(map(str, shipped))


def test_the_listing_can_be_narrowed(run):
    text = "# floats\nfadd_zero(a: float): a + 0.0 => a\n    under no_signed_zeros\n\n"
    assert run("rules", "fadd_zero") == (0, text, "")
    assert run("rules", "fadd_zeros")[0] == 2


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["(i*n + j) // n", "i", "--assume", "0 <= j < n"], 0, "equal: proved for all integers"),
        (["x // 2", "tdiv(x, 2)", "--var", "x=0.."], 0, "equal"),
        (["x // 2", "tdiv(x, 2)"], 1, "different: at x = -1, the left side is -1 and"),
        (["1", "x // x"], 1, "the right side is undefined"),
        (["x + 0.0", "x", "--var", "x=float32"], 1, "x = float32(-0.0)"),
        (["x - x", "0.0", "--var", "x=float16", "--allow", "no_nans,no_infs"], 0, "float theory"),
        (["x", "x + 1", "--assume", "x < x"], 2, "at no point"),
        (["abs(x)", "abs(x)*1.0", "--var", "x=float64"], 1, "different"),
        (
            ["x/0.0", "x", "--var", "x=float16", "--allow", "no_nans,no_infs"],
            2,
            "under no_infs and",
        ),
        (
            ["x", "-x", "--var", "x=float16", "--assume", "x > 65504.0", "--allow=no_infs"],
            2,
            "no point",
        ),
        (["x", "x < 1"], 2, "the second is bool"),
    ],
)
def test_equal(run, args, status, words):
    result = run("equal", *args)
    assert result[0] == status and words in result[1 + (status == 2)]


def test_equal_needs_a_point_that_meets_the_assumptions(run, monkeypatch):
    monkeypatch.setattr(methods, "_EFFORTS", (2000, 2000))
    fermat = ["--var", "x,y,z=1..", "--assume", "x*x*x + y*y*y == z*z*z"]
    status, out, _ = run("equal", "x*x*x + y*y*y", "z*z*z", *fermat)
    assert status == 1 and out.startswith("unknown: no point was found")


def test_a_file_with_no_rule_proves_nothing(write, run):
    path = write("# r: x + 1 => x\n")
    assert run("prove", path)[0] == 2
    with pytest.raises(es.Error, match="holds no rule"):
        assert_proved(path)


def test_equal_knows_users_operators(write, run):
    assert run("equal", "swizzle(i + 8, j)", "swizzle(i, j)", "--rules", write(SWIZZLE))[0] == 0


def test_the_pytest_helpers(write):
    path = write(f"{SWAP}false: x + 1 => x")
    assert rule_names(path) == ["swap", "false"]
    assert_proved(path, "swap")
    with pytest.raises(AssertionError, match="2:1: false: refuted: at x = 1"):
        assert_proved(path)
    with pytest.raises(es.Error, match="did you mean swap"):
        assert_proved(path, "swop")
    rules = es.parse_rules(SWAP)
    assert_fires(rules, "swap", "min(a, b) ^ max(a, b)")
    with pytest.raises(AssertionError, match="swap did not fire"):
        assert_fires(rules, "swap", "min(a, b) ^ max(a, c)")


def test_a_rule_that_the_normal_form_knows_still_passes_its_test():
    rules = es.parse_rules("carry: (x & y) + (x | y) => x + y")
    assert not es.Simplifier(rules=rules).report("(a & b) + (a | b)").rules_fired
    assert_fires(rules, "carry", "(a & b) + (a | b)")


def test_prove_reads_standard_input_and_tells_a_built_in_twin_apart(run, monkeypatch):
    text = b"fadd_zero(a: float32): a + 0.0 => a under no_signed_zeros"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    status, out, err = run("prove", "-")
    assert status == 0 and out.startswith("fadd_zero: proved")
    assert err.startswith("<stdin>:1:1: warning") and "(built-in fadd_zero)" in err


def test_a_set_contains_its_rules_names():
    rules = es.parse_rules(SWAP)
    assert "swap" in rules and "other" not in rules


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("r: a + 0.0 => a under no_signed_zeros", r"name\(a: float\)"),
        ("r: x % n => x if 0 <= x if x < n", "join the guards with 'and'"),
    ],
)
def test_a_first_attempt_is_told_the_spelling(text, hint):
    with pytest.raises(es.Error, match=hint):
        es.parse_rules(text)


def test_equal_reads_pasted_c(run):
    status, _, err = run("equal", "x > 0 ? x / 2 : 0", "max(x, 0) >> 1")
    assert status == 0 and "read as C" in err
    assert run("equal", "x % 2", "x & 1")[0] == 0
    assert run("equal", "x % 2", "x & 1", "--syntax", "c")[0] == 1


def test_a_rule_gives_a_cost_model_the_form_that_it_prefers():
    mask = es.parse_rules("mask: x % C => x & (C - 1) if C > 0 and C & (C - 1) == 0")
    assert str(es.simplify("x % 16", cost={"mod": 10}, rules=mask)) == "x & 15"


def test_a_loaded_set_can_be_asserted_proved():
    assert_proved(es.parse_rules(SWAP), "swap")
    with pytest.raises(AssertionError, match="half: refuted"):
        assert_proved(sets.read_unproved("half: x // 2 => tdiv(x, 2)", "mine", "mine.rules"))


def test_a_path_in_place_of_text_is_pointed_to_load_rules(write):
    with pytest.raises(es.Error, match="with load_rules"):
        es.parse_rules(write(SWAP))


@pytest.mark.parametrize(
    ("first", "second", "status", "words"),
    [
        ("a*b - a*c", "a*(b - c)", 1, "only the right side overflows"),
        ("a / 3 < b", "a < b*3", 1, "only the right side overflows"),
        ("a < 900 && a*a*a > b", "a*a*a > b && a < 900", 1, "only the right side overflows"),
        ("a*a*a > b && a < 900", "a < 900 && a*a*a > b", 0, "equal"),
        ("a * 0", "(0 << b) + a * 0", 1, "only the right side overflows"),
        ("b != 0 && a / b > 1", "(b != 0) & (a / b > 1)", 1, "or is undefined"),
        ("llabs(c) * a", "abs(c) * a", 1, "only the right side overflows"),
        ("(a + b) / 2", "((long long)a + b) / 2", 0, "equal"),
        ("(unsigned)c == 0", "c == 0", 0, "equal"),
    ],
)
def test_equal_respects_the_types_of_c(run, first, second, status, words):
    done = run("equal", first, second, "--var", "a,b=0..", "--syntax", "c")
    assert done[0] == status and words in done[1]
