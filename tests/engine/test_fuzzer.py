"""A short run of `bench/fuzz.py`, and faults that it must notice."""

import importlib

import pytest
from core_checks import ROOT

import egraph_simp as es
from egraph_simp.normal import division
from egraph_simp.normal.scope import Scope


@pytest.fixture
def fuzz(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module("fuzz")


def first_fault(fuzz, count):
    return next(filter(None, map(fuzz.check, range(count))), None)


def test_random_simplifications_are_right(fuzz):
    assert first_fault(fuzz, 600) is None


def test_it_notices_floor_division_taken_for_truncation(fuzz, monkeypatch):
    monkeypatch.setattr(division, "_sign", lambda scope, value: 1)
    assert " gives " in first_fault(fuzz, 600)


def test_it_notices_a_condition_that_leaks_out_of_its_branch(fuzz, monkeypatch):
    monkeypatch.setattr(Scope, "child", lambda self: self)
    assert " gives " in first_fault(fuzz, 600)


def test_it_notices_a_division_that_left_its_guard(fuzz, monkeypatch):
    guarded, bare = es.parse("where(n != 0, x // n, 0)"), es.parse("x // n")
    case = fuzz.Case([guarded], [], {"x": [5, 5], "n": [2, 0], "p": [True, True]}, es.QUICK_FUEL)
    assert fuzz.fault(case, seed=1) is None
    report = es.Simplifier.report
    monkeypatch.setattr(es.Simplifier, "report", lambda self, roots: report(self, bare))
    assert " gives None" in fuzz.fault(case, seed=1)
