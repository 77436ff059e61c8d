"""A short run of `bench/fuzz_machine.py`, and faults that it must notice."""

import importlib
import shutil

import pytest
from core_checks import ROOT, patches_the_core

from egraph_simp.lowering.machine import rules
from egraph_simp.normal import overflow

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")


@pytest.fixture
def fuzz(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module("fuzz_machine")


def test_random_results_run_right_through_every_printer(fuzz):
    trials = fuzz.run(range(120))
    assert [(trial.title, trial.problems) for trial in trials if trial.problems] == []
    assert sum(trial.compared > 0 for trial in trials) > 90


@patches_the_core
def test_it_notices_a_result_that_overflows(fuzz, monkeypatch):
    monkeypatch.setattr(overflow.Limits, "offenders", lambda *_: [])
    assert any("in 32 bits gives" in p for seed in range(60) for p in fuzz.tried(seed).problems)


def test_it_notices_a_correction_that_overflows(fuzz, monkeypatch):
    monkeypatch.setattr(rules, "GROWING", ())
    x, n = fuzz.es.var("x"), fuzz.es.var("n")
    trial, point = fuzz.Trial(), {"x": 10**9, "n": 2 * 10**9}
    fuzz.check_printers(trial, x % n, [], [x, n], [point], [10**9])
    assert [problem.split()[0] for problem in trial.problems] == ["Triton"]
    assert fuzz.machines.in_c([trial.calls[0][1]]) == [[fuzz.machines.TRAP]]
