"""Equality of two expressions."""

import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import z3

from egraph_simp.errors import Error
from egraph_simp.smt import methods
from egraph_simp.smt.check import check_equal, check_fact
from egraph_simp.terms.expr import variable
from egraph_simp.terms.inputs import Reader


def check(a, b, *assume, total=False, **variables):
    facts, sides = Reader(variables).read(assume, [a, b])
    return check_equal(*sides, facts, total=total)


def test_ranges_and_assumptions_are_used():
    assert check("(i*n + j) // n", "i", "j < n", j=(0, None)).proved
    assert check("(i*n + j) // n", "i", "j < n").status == "refuted"
    assert check("x % 1000", "x", x=(0, 1000)).point == {"x": 1000}


def test_the_second_expression_must_be_defined_wherever_the_first_is():
    assert check("x // x", "1").proved
    assert check("x // x", "1", total=True).point == {"x": 0}
    assert check("0", "0 * (1 // x)").point == {"x": 0}
    assert check("where(x != 0, 0 // x, 0)", "0 // x").point == {"x": 0}
    assert check("0", "where(x != 0, 0 // x, 0)").proved


def test_bounded_variables_get_an_exact_proof_in_bit_vectors():
    verdict = check("(x | 1) * (x | 1) & y & 6", "0", x=(0, 255), y=(-9, 9))
    assert verdict.method == "in bit-vectors, for all the values allowed (at most 8 bits)"


def test_a_check_of_some_widths_is_no_proof(monkeypatch):
    monkeypatch.setattr(methods, "_EFFORTS", (2000, 20_000))
    verdict = check("(x | 1) * (x | 1) & y & 6", "0")
    assert verdict.status == "unknown"
    assert re.fullmatch(r"Z3 .* limit, but no counterexample has \d+-bit values", verdict.method)


def test_sides_of_different_types():
    with pytest.raises(Error, match="int, but the second is bool"):
        check("x", "x < 1")


def test_huge_terms_are_answered_at_once():
    x = squared = deep = variable("x")
    for _ in range(60):
        squared *= squared
    for _ in range(10_000):
        deep += 1
    assert check_fact(deep > x).status == "unknown"
    assert check_fact(squared != 1).point == {"x": 1}
    assert not check("x << 10**12", "x << 10**12 + 1").proved


def test_threads_get_the_same_answers():
    cases = [
        ("x % m % n", "x % n", "m % n == 0"),
        ("x * y == 17 * 19", "False", "x > 1", "y > 1"),
    ] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda case: check(*case), cases)) == [check(*c) for c in cases]


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="it sends SIGINT")
def test_ctrl_c_stops_the_solver_and_leaves_it_usable(monkeypatch):
    efforts, stopped, search = [], threading.Event(), z3.Solver.check

    def interrupted_search(solver):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        outcome = search(solver)
        efforts.append(solver.statistics().get_key_value("rlimit count"))
        stopped.set()
        return outcome

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(z3.Solver, "check", interrupted_search)
            patch.setattr(methods, "_EFFORTS", (10**7,))
            check("x*x*x + y*y*y == z*z*z", "False", "x > 0", "y > 0")
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert stopped.wait(60)
    assert len(efforts) == 1 and efforts[0] < 10**7
    assert check("x % 8 % 4", "x % 4").proved
