"""Division by multiplication, at the ends of each range that selects a method."""

import itertools
import subprocess

import numpy as np
import pytest
from cuda_checks import unmeasured

from egraph_simp.cuda_files.rewriting import divisors, multipliers
from egraph_simp.cuda_files.rewriting.machine import Machine
from egraph_simp.lowering.launch import host_compiler
from egraph_simp.lowering.launch.interface import Launch
from egraph_simp.lowering.launch.launcher import compiled
from egraph_simp.terms.c_types import UNSIGNED, UNSIGNED_LONG_LONG
from egraph_simp.terms.evaluate import evaluate
from egraph_simp.terms.expr import variable
from egraph_simp.terms.types import INT

TOPS = [1, 255, 65535, 65536, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**64 - 1]


def atom(machine, name, low, high):
    term = variable(name, INT, low, high)
    machine.types[term] = UNSIGNED if high <= UNSIGNED.high else UNSIGNED_LONG_LONG
    return term


def dividends(top, d):
    """A multiplier errs most just below the last multiple."""
    last = top // d * d
    return {min(max(x, 0), top) for x in (0, d - 1, d, last - 1, last, top)}


@pytest.mark.parametrize("top", TOPS)
def test_by_a_constant(top):
    for d in (3, 7, 96, 641, 301056, 2**31 - 1, 2**32 - 1):
        machine = Machine()
        x = atom(machine, "x", 0, top)
        quotient = multipliers.by_constant(machine, machine.type_of(x), x, top, d)
        assert all(evaluate(quotient, {"x": n}) == n // d for n in dividends(top, d))


@pytest.mark.parametrize("top", TOPS)
def test_by_an_invariant(top):
    for least, most in itertools.product((1, 2), TOPS[1:]):
        machine = Machine()
        x, d = atom(machine, "x", 0, top), atom(machine, "d", least, most)
        quotient = multipliers.by_invariant(
            machine, x, top, d, (least, most), lambda _, t: t, False
        )
        for m in {least, 3, 7, most // 2 + 1, most // 2 + 2, most - 1, most}:
            assert all(evaluate(quotient, {"x": n, "d": m}) == n // m for n in dividends(top, m))


def test_the_structs_are_exact_over_their_whole_ranges():
    structs = [divisors.declaration(k, " ") for k in (divisors.DIVISOR, divisors.SIGNED_DIVISOR)]
    source = (
        "\n".join(itertools.chain(*structs))
        + """
    __global__ void check(const long long* x, const long long* d, long long* out, int count) {
        for (int n = 0; n < count; ++n) {
            out[2 * n] = SignedDivisor(d[n]).quotient(x[n]);
            out[2 * n + 1] = Divisor(llabs(d[n])).quotient(llabs(x[n]));
        }
    }"""
    )
    sizes = {n for bit in range(32) for n in (2**bit - 1, 2**bit, 2**bit + 1) if 0 < n <= 2**31}
    signed = [
        (x * s, d * t) for d in sizes for x in dividends(2**31, d) for s in (1, -1) for t in (1, -1)
    ]
    x, d = np.array([p for p in signed if max(p) < 2**31 and p != (-(2**31), -1)]).T.copy()
    with compiled(source, "check", "host") as launch:
        out = launch(Launch([1], [1], [x, d, np.zeros((len(x), 2), np.int64), len(x)]))[2]
    assert (out[:, 1] == abs(x) // abs(d)).all()
    assert (out[:, 0] == abs(x) // abs(d) * np.sign(x * d)).all()


ROWS = """
extern "C" __global__ void rows(int* out, int height, int width, int stride) {
    const int across = (width - 1) / stride + 1;
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = i / across % height * 1000 + i % across;
}
"""
RANGES = {"height": (1, 99), "width": (1, 9999), "stride": (1, 4), "gridDim.x": (1, 2**20)}


def test_the_signature_changes_only_on_request():
    assert "int stride) {" in unmeasured(ROWS, RANGES).source
    assert "host multipliers" in str(unmeasured(ROWS, RANGES))


def test_host_multipliers_verify_and_match_their_helper():
    report = unmeasured(ROWS, RANGES, host_multipliers=True)
    assert "int stride, unsigned across_inverse" in report.source
    shapes = [(1, 1, 1), (7, 25, 2), (99, 9999, 1)]
    launches = [{"grid": [9], "block": [64], "args": [{"int": 576}, *shape]} for shape in shapes]
    assert report.verify(launches, "host").launches == 3
    assert report.verify(launches, "host").ok

    helper = report.source[report.source.index("#ifndef") :]
    main = """#include <stdio.h>
    int main() { auto m = make_rows_multipliers(7, 25, 2); fwrite(&m, sizeof m, 1, stdout); }"""
    with host_compiler.program(helper + main) as program:
        written = subprocess.run([program], capture_output=True, check=True).stdout
    values = report.kernels[0].multipliers({"height": 7, "width": 25, "stride": 2})
    assert (
        written
        == np.array(
            [tuple(values)], np.dtype([("", v.dtype) for v in values], align=True)
        ).tobytes()
    )
