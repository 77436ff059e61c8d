"""Explanations: what they say, and that Z3 agrees with every step."""

import json
import math
import pickle
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from explanation_checks import audit
from term_strategies import random_terms

import egraph_simp as es
from egraph_simp.explain import laws
from egraph_simp.explain.derivation import connect
from egraph_simp.explain.knowledge import Knowledge
from egraph_simp.explain.steps import Step
from egraph_simp.rules.instances import instances
from egraph_simp.rules.sets import builtin
from egraph_simp.smt import methods

ROOT = Path(__file__).parents[2]
VARIABLES = {
    **dict.fromkeys("ij", (0, None)),
    **dict.fromkeys("hn", (1, None)),
    **dict.fromkeys("ef", "float32"),
    "tx": (0, 127),
    "v": (0, 3),
}


@pytest.fixture(scope="module")
def layout():
    return es.load_rules(ROOT / "examples/layout.rules")


@pytest.fixture
def sampling_only(monkeypatch):
    """For the bulk tests: it still refutes, and is quick."""
    monkeypatch.setattr(methods, "attempts", lambda *_: ())


def explained(exprs, assume=(), variables=VARIABLES, **settings):
    """The explanation, once every step and every condition is proved."""
    facts = [es.parse(fact, variables) for fact in assume]
    report = es.Simplifier(variables, facts, **settings).report(exprs)
    assert [(str(step), verdict) for step, verdict in audit(report, facts) if not verdict] == []
    return report.explanation


def names(explanation):
    return [step.name for step in explanation]


@pytest.mark.parametrize(
    ("before", "after", "name", "conditions"),
    [
        ("(x*128 + tx) // 128", "x", "divide out", ["0 <= tx", "tx < 128"]),
        ("x*n // n", "x", "divide out", ["n != 0"]),
        ("(tx + 128) % 256", "tx + 128", "remainder in range", ["0 <= tx + 128", "tx + 128 < 256"]),
        ("tx // 128", "0", "quotient in range", ["0 <= tx", "tx < 128"]),
        ("(x*8 + y) // 8", "x + y//8", "split quotient", []),
        ("(x*8 + y) % 8", "y % 8", "drop multiples", []),
        ("(x*4 + v) // 8", "x // 2", "cancel factor", ["0 <= v", "v < 4"]),
        ("(x*4 + v) % 8", "x%2*4 + v", "split remainder", ["0 <= v", "v < 4"]),
        ("x // h // n", "x // (h*n)", "merge quotients", ["n > 0"]),
        ("x % (h*4) // 4", "x // 4 % h", "select digits", ["h > 0"]),
        ("(x%8*3 + y) % 4", "(x*3 + y) % 4", "drop inner remainder", []),
        ("x*9 % 8", "x % 8", "reduce coefficients", []),
        ("x//n*n + x%n", "x", "recombine digits", []),
        ("x//4%h*4 + x%4", "x % (h*4)", "recombine digits", ["h > 0"]),
        ("x % 8", "x - x//8*8", "expand remainder", []),
        ("tdiv(i, n)", "i // n", "truncation is floor", ["i >= 0", "n > 0"]),
        ("ceildiv(x, n)", "(x + n - 1) // n", "ceiling by floor", ["n > 0"]),
        ("x >> 3", "x // 8", "shift as arithmetic", []),
        ("x & 24", "x//8%4*8", "mask as arithmetic", []),
        ("x*4 | v", "x*4 + v", "disjoint bits", ["x*4%4 == 0", "0 <= v", "v < 4"]),
        ("x ^ v", "x//4*4 + (x%4 ^ v)", "high bits pass", ["0 <= v", "v < 4"]),
        ("min(v, n + 2)", "v", "known order", ["v <= n + 2"]),
        ("abs(i)", "i", "known sign", ["i >= 0"]),
        ("where(v < 9, x, y)", "x", "known condition", ["v < 9"]),
        ("v + x < x + 9", "True", "known value", ["v <= 3"]),
        ("x - 1 < y", "x <= y", "restate comparison", []),
    ],
)
def test_each_law_has_its_name_and_conditions(before, after, name, conditions):
    start, goal = (es.parse(text, VARIABLES) for text in (before, after))
    (step,) = connect((start,), (goal,), Knowledge(()))
    assert (step.name, list(map(str, step.conditions))) == (name, conditions)
    assert step.after is goal and step.check()


def test_a_check_knows_only_the_conditions():
    (step,) = explained("(x*128 + tx) // 128")
    assert replace(step, conditions=step.conditions[:1]).check().status == "refuted"
    assert replace(step, after=step.after + 1).check().status == "refuted"


def test_the_text():
    assert str(explained(["(i*n + j) // n", "(i*n + j) % n"], ["j < n"])).splitlines() == [
        "input:  (i*n + j)//n",
        "input:  (i*n + j)%n",
        " 1. divide out: (i*n + j)//n  =>  i",
        "    since 0 <= j < n",
        " 2. drop multiples: (i*n + j)%n  =>  j",
        "    since 0 <= j < n",
        "result: i",
        "result: j",
    ]


@pytest.mark.parametrize(
    ("exprs", "assume"),
    [
        ("x//197*151296 + x%197*64", []),
        (["(x*512 + tx*4 + v) % 200704 // 50176", "x // 98"], []),
        ("(i//(h*h)%8*h + i//h%h)*h + i%h", ["i < h*h*8"]),
        ("(tx%8 ^ tx//8%8)*8 + tx//8*64", []),
        ("x//64*64 + x//8%8*8 + x%8", []),
        ("tdiv(tx*4 + v, 4) + (tx >> 7) + ((x << 7 | tx) & 127)", []),
        ("(i*(h + 1) + j) // (h + 1)", ["j <= h"]),
    ],
)
@pytest.mark.parametrize("fuel", [es.QUICK_FUEL, es.DEFAULT_FUEL])
def test_index_arithmetic_is_told_law_by_law(exprs, assume, fuel):
    steps = names(explained(exprs, assume, fuel=fuel))
    assert 0 < len(steps) <= 10 and "normal form" not in steps


def test_a_condition_is_used_only_inside_its_branch():
    explanation = explained(["where(i < 8, i // 8 + y, z)", "i // 8"])
    assert explanation[0].name == "quotient in range"
    assert list(map(str, explanation[0].branch)) == ["i < 8"]
    assert str(explanation[0].terms[1]) == "i//8"


def test_a_divisor_is_known_only_in_the_input_that_divides():
    explanation = explained(["x*m // m", "m != 0"])
    assert list(map(str, explanation[0].conditions)) == ["m != 0"]
    assert str(explanation[-1].terms[1]) == "m != 0"


def test_a_rule_is_named_with_its_guard():
    rules = es.parse_rules("clear_low: x & (x - 1) => x - 1 if x % 2 == 1")
    (step,) = explained("y - 1 & y", ["y % 2 == 1"], rules=rules)
    assert str(step) == "rule clear_low: (y - 1) & y  =>  y - 1\n    since y%2 == 1"


def test_a_rule_in_a_shared_term_is_one_step(layout):
    exprs = [f"t = min(a, b) ^ max(a, b); {text}" for text in ("min(t, z)*t", "t // 3", "t")]
    assert names(explained(exprs, rules=layout)).count("swap") == 1


def test_rules_and_the_normal_form_take_turns(layout):
    explanation = explained("swizzle(k, x*128 + tx) // 128", rules=layout)
    assert {"unfold_swizzle", "high bits pass"} <= set(names(explanation))


def test_a_float_step_names_its_permissions():
    steps = explained("f * 1.0 + 0.0", allow=["no_signed_zeros", "no_nans"])
    assert {step.name: set(step.permissions) for step in steps} == {
        "fadd_zero": {"no_signed_zeros"},
        "fmul_one": set(),
    }


def test_a_trusted_rule_is_marked(monkeypatch):
    monkeypatch.setattr(methods, "_EFFORTS", (2000, 2000))
    rules = es.parse_rules("odd_square: (x | 1) * (x | 1) & y & 6 => 0 trusted")
    explanation = es.Simplifier(rules=rules).report("(a | 1) * (a | 1) & b & 6").explanation
    assert explanation[-1].trusted and "trusted without proof" in str(explanation)


@pytest.mark.parametrize("group", builtin(floats=False), ids=lambda group: group.name)
def test_the_shipped_rules_in_a_context(group, sampling_only):
    for rule in group:
        case = instances(rule)[0]
        inner = case.lhs if case.lhs.type.name == "int" else es.where(case.lhs, es.var("u"), 5)
        report = es.Simplifier(assume=[case.guard]).report([(inner * 8 + 3) // 4, case.lhs])
        assert all(verdict.status != "refuted" for _, verdict in audit(report, [case.guard]))


@pytest.mark.parametrize("fuel", [0, 0.5, es.QUICK_FUEL, 30, 150, 400, 700, math.inf])
def test_every_fuel(fuel, layout):
    explanation = explained(
        "(min(a, b) ^ max(a, b)) * y + (x*128 + tx) % 128", rules=layout, fuel=fuel
    )
    assert bool(explanation) == bool(fuel)
    assert fuel < math.inf or "swap" in names(explanation)


@pytest.mark.parametrize("exprs", ["x + 1", []])
def test_nothing_to_explain(exprs):
    assert str(explained(exprs)).endswith("no steps: the result is the input")


@pytest.mark.parametrize(("name", "stride"), [("reports", 3), ("models", 20)])
def test_the_corpus(name, stride):
    """Its shorter cases; bench/explanations.py checks the steps of all."""
    lines = (ROOT / f"bench/data/{name}.jsonl").read_text().splitlines()
    statuses = []
    for line in [line for line in lines if len(line) < 700][::stride]:
        case = json.loads(line)
        facts = [es.parse(fact, case["vars"]) for fact in case.get("assume", [])]
        report = es.Simplifier(case["vars"], facts).report(case["exprs"])
        statuses += [verdict.status for _, verdict in audit(report, facts)]
    assert "refuted" not in statuses and statuses.count("proved") > 0.95 * len(statuses)


def test_random_terms(sampling_only):
    steps = 0
    for seed in range(60):
        try:
            report = es.Simplifier().report(
                random_terms(random.Random(seed), 7, seed % 4 == 0)[-2:]
            )
        except es.Error:  # a constant zero divisor
            continue
        assert all(verdict.status != "refuted" for _, verdict in audit(report)), seed
        steps += len(report.explanation)
    assert steps > 60


@pytest.mark.parametrize("fuel", [es.QUICK_FUEL, es.DEFAULT_FUEL])
def test_a_deep_term(fuel, layout):
    term, v, y = es.var("x"), es.var("v", 0, 3), es.var("y")
    for i in range(15):
        term = (term * 4 + v) // 4 ^ es.var(f"a{i}")
    explanation = explained(es.min(term, y) ^ es.max(term, y), rules=layout, fuel=fuel)
    assert names(explanation).count("divide out") == 15
    assert ("swap" in names(explanation)) == (fuel > es.QUICK_FUEL)
    assert "#" not in str(explanation)


@pytest.mark.parametrize("depth", [300, 1200])
def test_a_very_deep_term_gets_a_short_chain(depth, monkeypatch):
    monkeypatch.setattr("egraph_simp.explain.derivation._MAX_TERMS", 3000)  # The second is over it.
    term, v = es.var("x"), es.var("v", 0, 3)
    for _ in range(depth):
        term = (term * 4 + v) // 4
    explanation = es.Simplifier().report(term).explanation
    assert 0 < len(explanation) < 130 and len(str(explanation)) < 20_000
    assert str(explanation[-1].after) == "x" and "v <= 3" in str(explanation[-1])


def test_it_is_the_same_after_pickling(layout):
    report = es.Simplifier(rules=layout).report("(j ^ i % 8) + x*4 // 2")
    assert pickle.loads(pickle.dumps(report)).explanation == report.explanation
    assert report.explanation is report.explanation


def test_nothing_is_loaded_until_it_is_asked_for():
    code = (
        "import sys, egraph_simp as es; r = es.Simplifier(fuel=1).report('x*8 // 4'); str(r);"
        "assert not [m for m in sys.modules if 'explain' in m]; assert r.explanation;"
        "assert not {'z3', 'egglog', 'graphviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_each_law_that_is_proposed_for_a_quotient_is_true():
    term = es.parse("(y*8 + x//3) // 8")
    for name, after, conditions in laws.of_operation(term, Knowledge([])):
        assert Step(name, term, after, tuple(conditions)).check().proved, name
