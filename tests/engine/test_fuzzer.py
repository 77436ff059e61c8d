"""A short run of `bench/fuzz.py`, and faults that it must notice."""

import importlib
import math

import pytest
from core_checks import ROOT, patches_the_core

import egraph_simp as es
from egraph_simp.engine import windows
from egraph_simp.normal import rounding
from egraph_simp.normal.scope import FactScope
from egraph_simp.terms.expr import postorder, variables_of
from egraph_simp.terms.ops import CONST
from egraph_simp.terms.types import BOOL

QUERIES, TOWERS = 200, 6


@pytest.fixture
def fuzz(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module("fuzz")


def first_fault(fuzz, count):
    return next(filter(None, map(fuzz.check, range(count))), None)


def test_random_simplifications_are_right(fuzz):
    assert first_fault(fuzz, 600) is None


@patches_the_core
def test_it_notices_floor_division_taken_for_truncation(fuzz, monkeypatch):
    monkeypatch.setattr(rounding, "_sign", lambda scope, value: 1)
    assert " gives " in first_fault(fuzz, 600)


@patches_the_core
def test_it_notices_a_condition_that_leaks_out_of_its_branch(fuzz, monkeypatch):
    monkeypatch.setattr(FactScope, "child", lambda self: self)
    assert " gives " in first_fault(fuzz, 600)


def test_it_notices_a_division_that_left_its_guard(fuzz, monkeypatch):
    guarded, bare = es.parse("where(n != 0, x // n, 0)"), es.parse("x // n")
    case = fuzz.Case([guarded], [], {"x": [5, 5], "n": [2, 0], "p": [True, True]}, es.QUICK_FUEL)
    assert fuzz.fault(case, seed=1) is None
    report = es.Simplifier.report
    monkeypatch.setattr(es.Simplifier, "report", lambda self, roots: report(self, bare))
    assert " gives None" in fuzz.fault(case, seed=1)


def sound_cases(fuzz, count):
    """Cases of one root that is defined at some point, each with its values."""
    for seed in range(count):
        case = fuzz.Generator(seed).case()
        (column,) = fuzz.values(case.roots[:1], case.points)
        if any(value is not None for value in column):
            yield case, case.roots[0], column


def test_random_queries_are_right(fuzz):
    for case, term, column in sound_cases(fuzz, QUERIES):
        simplifier = es.Simplifier(assume=case.assume, fuel=100)
        seen = {value for value in column if value is not None}
        if term.type is BOOL:
            assert not (False in seen and simplifier.prove(term)), case
            assert not (True in seen and simplifier.prove(~term)), case
        else:
            low, high = simplifier.bounds(term)
            assert low is None or low <= min(seen), case
            assert high is None or high >= max(seen), case


def test_random_results_add_no_overflow(fuzz):
    def fits(term, points):
        """At each point, whether every operation is defined and stays within 32 bits."""
        columns = fuzz.values(postorder([term]), points)
        rows = zip(*columns, strict=True)
        return [all(v is not None and -(2**31) <= v < 2**31 for v in row) for row in rows]

    for case, term, _ in sound_cases(fuzz, QUERIES):
        result = es.simplify(term, assume=case.assume, fuel=case.fuel, no_new_overflow=True)
        if result.risky:
            continue  # an operation behind a guard need not fit
        for scale in (1, 2**10, 2**20, 2**25, 2**28):
            points = stretched(case, scale)
            allowed = fuzz.values(case.assume, points)
            for before, after, *holds in zip(
                fits(term, points), fits(result, points), *allowed, strict=True
            ):
                assert after or not (before and all(holds)), (case, result)


def stretched(case, scale):
    """The case's points, moved away from zero as far as the ranges allow."""
    points = dict(case.points)
    for var in variables_of(case.roots):
        if var.type is not BOOL:
            low = -math.inf if var.low is None else var.low
            high = math.inf if var.high is None else var.high
            points[var.value] = [min(max(v * scale, low), high) for v in points[var.value]]
    return points


def test_random_terms_too_deep_to_be_read_at_once_are_right(fuzz):
    for seed in range(TOWERS):
        generator = fuzz.Generator(seed)
        case, term = generator.case(), generator.number(2)
        while term.depth < 110:
            x, fact = generator.number(1), generator.fact(0)
            term = generator.random.choice(
                [term + x, x - term, es.max(term, x), term % 97, es.where(fact, term, x)]
                + [es.where(x != 0, term // x, 1)] * (x.op is not CONST)
            )
        case.roots, case.fuel = [term], (es.QUICK_FUEL, 30)[seed % 2]
        assert fuzz.fault(case, seed) is None, seed


@patches_the_core
def test_random_terms_cut_into_tiny_windows_are_right(fuzz, monkeypatch):
    monkeypatch.setattr(windows, "HEIGHT", 2)
    monkeypatch.setattr(windows, "_SHALLOW", 1)
    assert first_fault(fuzz, 300) is None
