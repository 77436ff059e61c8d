"""What the tests of the simplifier's core share."""

import itertools
import json
import os
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import egraph_simp as es
from egraph_simp.smt.check import check_equal
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import IS_COMPILED, variables_of
from egraph_simp.terms.types import BOOL

ROOT = Path(__file__).parents[1]
FUELS = {"quick": es.QUICK_FUEL, "default": es.DEFAULT_FUEL, "inf": float("inf")}


def corpus(name):
    lines = (ROOT / "bench" / "data" / f"{name}.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


def simplifier(case, **settings):
    return es.Simplifier(case["vars"], case.get("assume", ()), **settings)


def cost(terms, **settings):
    return es.Simplifier(fuel=0, **settings).report(terms).cost_before


def assert_proved_equal(before, after, assume=()):
    for a, b in zip(before, after, strict=True):
        if a is not b:
            verdict = check_equal(a, b, assume)
            assert verdict.proved, f"{a} became {b}: {verdict}"


def sampled_points(terms, assume=(), count=4):
    """Up to `count` seeded points within the ranges, at which the assumptions hold."""
    rng, variables, facts = random.Random(0), variables_of([*terms, *assume]), Evaluator(assume)

    def draw(var):
        if var.type is BOOL:
            return rng.random() < 0.5
        reach = rng.choice((3, 40, 5000, 2**40))
        low = min(var.high or 0, 0) - reach if var.low is None else var.low
        high = max(low, 0) + reach if var.high is None else min(var.high, max(low, 0) + reach)
        return rng.randint(low, high)

    points = ({var.value: draw(var) for var in variables} for _ in range(20_000))
    return list(itertools.islice((point for point in points if all(facts(point))), count))


def assert_equal_at(before, after, points):
    """Wherever the input is defined, the result is defined and the same."""
    expected, got, compared = Evaluator(before), Evaluator(after), 0
    for point in points:
        for a, b in zip(expected(point), got(point), strict=True):
            assert a is None or a == b, point
            compared += a is not None
    assert compared


patches_the_core = pytest.mark.skipif(IS_COMPILED, reason="compiled code cannot be patched")


def run_python(script, *args, **environment):
    """What a fresh interpreter prints. It must succeed, and write nothing to stderr."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, args)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
