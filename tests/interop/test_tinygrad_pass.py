"""The rewrite for tinygrad, on kernels that it compiles for this CPU and runs."""

import contextlib
import shutil

import numpy as np
import pytest

tinygrad = pytest.importorskip("tinygrad", reason="tinygrad is not installed")

from tinygrad import Tensor, Variable, codegen  # noqa: E402
from tinygrad.uop.ops import GroupOp, Ops, UOp, graph_rewrite  # noqa: E402

from egraph_simp.interop.passes.tinygrad import enabled, index_matcher, simplify_indices  # noqa: E402

needs_clang = pytest.mark.skipif(not shutil.which("clang"), reason="tinygrad's CPU needs clang")


def chain(x):
    return x.transpose(1, 3).reshape(-1, 21).T.reshape(-1, 16).T.flatten() * 2


def joined(x):
    return x.cat(x.flip(2), dim=1).permute(0, 3, 1, 2).reshape(-1, 49).T * 2


def padded_sums(x):
    return x.pad((0, 0, 1, 1, 2, 0)).permute(0, 2, 1, 3).reshape(-1, 60).T.reshape(-1, 45).sum(1)


def rows(x):
    return x[:, : Variable("n", 1, 28).bind(9)].transpose(1, 2).sum((1, 2)).reshape(-1, 3).T * 2


def outcome(layout, context):
    """Returns the values, the operations on integers, and the widths of the loads."""
    x = Tensor(np.arange(2 * 28 * 28 * 96, dtype="float32") % 999, device="CPU").realize()
    codegen.to_program_cache.clear()
    with context:
        values = layout(x.reshape(2, 28, 28, 96)).numpy()
        nodes = [n for program in codegen.to_program_cache.values() for n in program.src[1].src]
    count = sum(n.op in GroupOp.ALU and tinygrad.dtypes.is_int(n.dtype) for n in nodes)
    return values, count, [n.max_numel() for n in nodes if n.op is Ops.LOAD]


@needs_clang
@pytest.mark.parametrize(
    ("layout", "gains"), [(chain, True), (joined, True), (padded_sums, False), (rows, False)]
)
def test_a_real_kernel_is_right_and_no_costlier(layout, gains):
    before, after = (outcome(layout, context) for context in (contextlib.nullcontext(), enabled()))
    np.testing.assert_array_equal(after[0], before[0])
    assert after[1] + gains <= before[1] and sorted(after[2]) == sorted(before[2])


def test_the_block_leaves_tinygrad_as_it_was():
    step, programs = codegen.pm_cast_float_alu, dict(codegen.to_program_cache)
    with enabled():
        codegen.to_program_cache["ours"] = None
    assert codegen.pm_cast_float_alu is step and codegen.to_program_cache == programs


def test_a_gate_stays_and_the_matcher_is_the_same_rewrite():
    i = UOp.range(100, 0)
    sink = UOp.sink((i // 7 * 7 + i % 7).valid(i < 50))
    assert simplify_indices(sink) is UOp.sink(i.valid(i < 50))
    assert graph_rewrite(sink, index_matcher()) is simplify_indices(sink)


def test_a_loop_that_may_not_run_says_nothing_of_its_end():
    n = UOp.variable("n", 0, 9)
    i = UOp.range(n, 0)
    assert simplify_indices(UOp.sink(i // 7 * 7 + i % 7, n < 1)) is UOp.sink(i, n < 1)


def test_a_wide_value_leaves_the_other_indices_narrow():
    i = UOp.range(7056, 0, dtype=tinygrad.dtypes.int32)
    wide = i.cast(tinygrad.dtypes.int64) * 3
    result = simplify_indices(UOp.sink((i // 7 * 7 + i % 7) // 12, wide))
    assert result.src[0].src[0] is i and result.src[1] is wide


def test_a_graph_with_nothing_to_gain_is_returned():
    sink = UOp.sink(UOp.range(100, 0) // 7)
    assert simplify_indices(sink) is sink
