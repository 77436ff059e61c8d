"""Loops that divide their index get counters. Every result is run against its original."""

import runpy
from pathlib import Path

import pytest
from cuda_checks import needs_nvrtc
from kernel_checks import all_of, assert_same, depths, ints, optimized

from egraph_simp import kernels
from egraph_simp.ir.scope import walk
from egraph_simp.ir.statements import For, If
from egraph_simp.ir.structure import statements, values
from egraph_simp.terms.definedness import divisions

ROOT = Path(__file__).parents[2]
IM2COL = runpy.run_path(str(ROOT / "examples" / "im2col.py"))


def divides_in_a_loop(kernel):
    return any(depths(kernel, "div", "mod", "tdiv", "tmod"))


@pytest.fixture(scope="module")
def im2col():
    before = IM2COL["im2col"]()
    return before, kernels.optimize(before)


def test_im2col_becomes_a_nest_that_gives_the_same_columns(im2col):
    before, after = im2col
    assert [str(loop.var) for loop in all_of(after, For)] == ["c", "kh", "kw"]
    assert not divides_in_a_loop(after)
    shapes = [(1, 1, 7, 7, 1, 1, 1, 0), (2, 3, 11, 9, 3, 5, 2, 1), (3, 5, 7, 20, 7, 1, 3, 3)]
    verdict = kernels.verify(
        before, after, [IM2COL["arguments"](*shape) for shape in shapes], backend="host"
    )
    assert verdict.ok, verdict.mismatch


@needs_nvrtc
def test_the_built_im2col_needs_a_third_of_the_instructions(im2col):
    per_access = runpy.run_path(str(ROOT / "bench" / "cuda_kernels.py"))["per_access"]
    before, after = (per_access(kernel, "sm_90") for kernel in im2col)
    assert after < before / 3


def strided(jump=None, start=None, step=None):
    k = kernels.Builder("strided")
    n, s = k.parameter("n", "int64", -5, 2**40), k.parameter("s", "int32", 1, 40)
    w, h = k.parameter("w", "int32", 1, 9), k.parameter("h", "int32", 1, 9)
    out = k.buffer("out", "int32")
    first = k.threadIdx.x if start is None else start
    with k.loop("i", first, n * w * h if step else n, step or s) as i:
        if jump:
            with k.if_(out[i] % 7 == 6):
                getattr(k, jump)()
        out[i] = i % w + i // w % h * 100 + i // (w * h) * 10000
    return k


def cases(sizes):
    shapes = [(1, 1, 1), (3, 2, 1), (3, 4, 7), (9, 2, 40), (2, 9, 18)]
    return [{"n": n, "s": s, "w": w, "h": h, "out": ints(99)} for n in sizes for w, h, s in shapes]


@pytest.mark.parametrize("jump", [None, "continue_", "break_"])
def test_a_strided_loop_counts_with_carries(jump):
    after = optimized(strided(jump), *cases([-5, 0, 1, 99]))
    inside = [value for s, scope in walk(after.body) if scope.loops for value in values(s)]
    assert all(node.args[1].value == 7 for node in divisions(inside))


@pytest.mark.parametrize(("jump", "loops"), [(None, 3), ("continue_", 3), ("break_", 1)])
def test_a_loop_is_nested_unless_it_may_break(jump, loops):
    after = optimized(strided(jump, start=0, step=1), *cases([-1, 0, 3]))
    assert len(all_of(after, For)) == loops


def test_the_step_is_divided_only_if_there_is_a_second_trip():
    before = strided().build(grid=1, block=4)
    after = kernels.optimize(before)
    (set_up,) = [statement for statement in after.body if isinstance(statement, If)]

    def divide_the_step(block):
        nodes = divisions(value for statement in block for value in values(statement))
        return any(str(node.args[0]) == "s" for node in nodes)

    assert divide_the_step(statements(set_up.then)) and not divide_the_step(after.body)
    assert_same(before, after, cases([3])[3])


def test_a_radix_may_be_a_sum():
    k = kernels.Builder("padded")
    w, pad = k.parameter("w", "int32", 1, 99), k.parameter("pad", "int32", 0, 3)
    out = k.buffer("out", "int32")
    with k.loop("i", k.threadIdx.x, 16, 2) as i:
        out[i] = i // (w + 2 * pad) * 100 + i % (w + 2 * pad)
    after = optimized(
        k, {"w": 3, "pad": 1, "out": ints()}, {"w": 1, "pad": 0, "out": ints()}, block=2
    )
    assert not divides_in_a_loop(after)


def test_a_divisor_that_may_be_zero_gets_no_counter():
    k = kernels.Builder("guarded")
    n, w = k.parameter("n", "int32", 0, 9), k.parameter("w", "int32", 0, 9)
    out = k.buffer("out", "int32")
    with k.loop("i", 0, n, 2) as i:
        out[i] = i % w
    after = optimized(k, {"n": 0, "w": 0, "out": ints()}, {"n": 9, "w": 3, "out": ints()})
    assert divides_in_a_loop(after)


def test_an_index_that_ends_at_the_top_of_64_bits_gets_no_counter():
    k = kernels.Builder("far")
    out, n = k.buffer("out", "uint64"), k.parameter("n", "uint64", 0, 2**64 - 2)
    width = k.parameter("width", "int32", 1)
    with k.loop("i", n) as i:
        out[0] = out[0] + i // width + i % width
    assert divides_in_a_loop(kernels.optimize(k.build(grid=1, block=1)))
