"""What each pass achieves. Every result is also run against its original."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kernel_checks import all_of, depths, ints, optimized

import egraph_simp as es
from egraph_simp import kernels
from egraph_simp.ir import statements as ir
from egraph_simp.ir.draft import MAX_NESTING
from egraph_simp.ir.passes.hoist import hoist
from egraph_simp.ir.passes.share import share
from egraph_simp.ir.passes.simplify import SimplifyOptions, simplify_all
from egraph_simp.ir.scope import Scope, walk
from egraph_simp.ir.structure import values
from egraph_simp.terms.expr import postorder


@pytest.fixture
def k():
    return kernels.Builder("kernel")


def stored(kernel):
    return [str(store.value) for store in all_of(kernel, ir.Store)]


def kinds(body):
    return [type(statement).__name__ for statement in body]


def test_loops_the_launch_shape_guards_and_exits_are_facts(k):
    n, out, t = k.parameter("n", "int32", 0, 99), k.buffer("out", "int32"), k.threadIdx.x
    out[0] = (k.blockIdx.x * k.blockDim.x + t) // 4
    with k.loop("i", 4, n, 8) as i:
        out[1], out[2] = i % 4, es.min(i, n)
    with k.if_(n >= 8):
        k.return_()
    out[3] = n % 8
    after = optimized(k, *({"n": n, "out": ints()} for n in (5, 30)), block=4)
    assert stored(after) == ["0", "0", "i", "n"]


def test_a_symbolic_grid_is_a_fact(k):
    n, out = k.parameter("n", "int32", 1, 9), k.buffer("out", "int32")
    with k.if_(k.blockIdx.x < n):
        out[k.blockIdx.x % n] = 1
    after = kernels.optimize(k.build(grid=n, block=1))
    assert kinds(after.body) == ["Store"]
    assert str(after.body[0].index) == "blockIdx.x"


def test_decided_guards_and_dead_code_go(k):
    n, out = k.parameter("n", "int32", 0, 9), k.buffer("out", "int32")
    unread = k.mutable("unread", "int32")
    with k.loop("i", n) as i:
        unread.value += out[i]
    with k.loop("never", n, n):
        out[0] = 1
    with k.if_(n > 9):
        out[1] = 1
    with k.else_():
        out[2] = k.let("unused", n * n) * 0
        k.return_()
    out[3] = 1
    assert kinds(optimized(k, {"n": 4, "out": ints()}).body) == ["Store", "Jump"]


def test_a_loop_of_at_most_one_trip_is_inlined(k):
    n, out = k.parameter("n", "int32", 0, 4), k.buffer("out", "int32")
    with k.loop("once", 5, 6) as i:
        out[i] = i * 2
    with k.loop("strided", k.threadIdx.x, n, k.blockDim.x) as i:
        out[i] = 1
    with k.loop("left", 1):
        with k.if_(n == 2):
            k.break_()
        out[9] = 1
    after = optimized(k, *({"n": n, "out": ints()} for n in (0, 2)), block=4)
    assert kinds(after.body) == ["Store", "If", "Let", "For"]
    assert stored(after)[0] == "10"


def test_a_mutable_scalar_with_a_known_value_decides_a_guard(k):
    out, flag = k.buffer("out", "int32"), k.mutable("flag", "bool")
    flag.value = True
    with k.if_(flag.value):
        out[0] = 1
    assert kinds(optimized(k, {"out": ints()}).body) == ["Store"]


def test_one_value_in_two_spellings_is_bound_in_the_innermost_common_scope(k):
    a, b, out = k.parameter("a"), k.parameter("b", "int32", 0), k.buffer("out", "int64")
    with k.if_(a > 0):
        with k.if_(b > 0):
            out[0] = (a * 4 + b) // 3
        with k.if_(b > 5):
            out[1] = (b + 2 * a + a * 2) // 3
    body = share(k.build(grid=1, block=1).body)
    assert kinds(body) == ["If"]
    assert kinds(body[0].then) == ["Let", "If", "If"]  # the largest term alone
    assert str(body[0].then[0].value) == "(a*4 + b)//3"


def test_a_let_that_holds_the_value_is_reused_and_fresh_names_are_free(k):
    a, t0, out = k.parameter("a"), k.parameter("t0"), k.buffer("t1", "int64")
    k.let("mine", a * 4 + t0)
    out[0] = t0 + 4 * a
    with k.loop("t2", 2) as i:
        out[i + 1] = (4 * a + t0) * i + a // 7
    after = optimized(k, {"a": 30, "t0": 5, "t1": np.zeros(3, np.int64)})
    assert [str(let.var) for let in all_of(after, ir.Let)] == ["mine", "t3"]


def test_loads_merge_only_with_nothing_between_them(k):
    a, x = k.parameter("a", "int32", 0, 3), k.buffer("x", "int32")
    first = x[a * 2 + 1] + x[1 + a + a]
    with k.if_(a > 1):
        x[0] = first + x[a * 2 + 1]
    assert len(all_of(optimized(k, {"a": 2, "x": ints()}), ir.Load)) == 2


def test_calls_stay_but_their_arguments_are_simplified(k):
    n, x = k.parameter("n", "int32", 0, 3), k.buffer("x", "int32")
    with k.loop("i", 2):
        before = x[0]
        k.call("touch", x, n % 4)
        k.call("touch", x, n % 4, returns="int32")
        x[1] = x[0] - before
    (loop,) = kernels.optimize(k.build(grid=1, block=1)).body
    assert kinds(loop.body) == ["Load", "Call", "Call", "Load", "Store"]
    assert values(loop.body[1])[0] is n


def test_sums_regroup_by_loop_depth(k):
    a, b, c = (k.parameter(name, "int32", 0, 9) for name in "abc")
    out = k.buffer("out", "int32")
    with k.loop("i", 3) as i, k.loop("j", 3) as j:
        out[j] = ((j + a) + i * c) + b
    after = optimized(k, {"a": 1, "b": 2, "c": 3, "out": ints()})
    assert depths(after) == [0, 1, 1, 2]


@pytest.mark.parametrize("unrolled_outside", [False, True])
def test_an_unrolled_index_stays_a_constant_offset(k, unrolled_outside):
    a, out = k.parameter("a", "int32", 0, 3), k.buffer("out", "int32")
    serial, unrolled = k.loop("i", 2), k.loop("j", 4, unroll=True)
    outer, inner = (unrolled, serial) if unrolled_outside else (serial, unrolled)
    with outer as p, inner as q:
        j, i = (p, q) if unrolled_outside else (q, p)
        out[((j + a) + i * 4) * 3] = 1
    (store,) = all_of(optimized(k, {"a": 3, "out": ints(40)}), ir.Store)
    assert (store.index.op.name, str(store.index.args[1])) == ("add", "j*3")


def test_an_opaque_value_is_neither_folded_nor_moved(k):
    out = k.buffer("out", "int32")
    with k.loop("i", 4) as i:
        zero = k.opaque("nvfuser_zero", 0)
        with k.if_(i + zero < 4):
            out[i + zero * 8] = 1
    after = optimized(k, {"out": ints()})
    assert kinds(after.body[0].body) == ["Let", "If"]
    assert "nvfuser_zero" in str(all_of(after, ir.Store)[0].index)
    assert kernels.run(after, {"out": ints(4)}, backend="host")["out"].tolist() == [1] * 4


@pytest.mark.parametrize("max_live", [4, 16])
def test_128_invariant_predicates_are_not_all_kept_live(k, max_live):
    n, a = k.parameter("n", "int32", 0, 999), k.parameter("a", "int32", 1, 99)
    out = k.buffer("out", "int32")
    with k.loop("i", 2) as i:
        for phase in range(2):
            for j in range(128):
                with k.if_(n // a * 3 + j < n):
                    out[j] = i + phase
    after = optimized(k, {"n": 90, "a": 7, "out": ints(128)}, max_live=max_live, fuel=es.QUICK_FUEL)
    *hoisted, loop = after.body
    assert 1 <= len(hoisted) <= max_live
    assert depths(after, "div") == [0]
    assert kinds(loop.body).count("Let") <= 32


def test_the_predicates_of_an_unrolled_loop_need_one_register(k):
    n, a = k.parameter("n", "int32", 0, 999), k.parameter("a", "int32", 1, 99)
    out = k.buffer("out", "int32")
    with k.loop("i", 2) as i, k.loop("j", 128, unroll=True) as j, k.if_(j + a * a < n):
        out[j] = i
    after = optimized(k, {"n": 90, "a": 7, "out": ints(128)})
    assert [len(scope.loops) for s, scope in walk(after.body) if isinstance(s, ir.Let)] == [0]


def test_which_loops_a_value_depends_on(k):
    n, x = k.parameter("n"), k.buffer("x", "int32")
    total = k.mutable("total", "int32")
    with k.loop("i", n) as i:
        with k.loop("j", i) as j, k.loop("from_j", j, n) as m:
            row, loaded, running = k.let("row", i * n), x[n], total.value
            total.value = running + 1
            called = k.call("clock", returns="int32")
        with k.loop("reading", n):
            steady = x[n]
        x[i] = 0
    kernel = k.build(grid=1, block=32)
    cases = [
        (n + k.threadIdx.x, ""),
        (row, "i"),
        (j, "j"),
        (m, "j from_j"),
        (row + j - n * i, "j"),
        (steady, "i"),
        *((value, "i j from_j") for value in (loaded, running, called)),
    ]
    for value, loops in cases:
        assert " ".join(map(str, kernels.loops_of(kernel, value))) == loops
    with pytest.raises(es.Error, match="stranger does not belong"):
        kernels.loops_of(kernel, es.var("stranger"))


def test_opaque_text_keeps_its_place_while_its_holes_are_optimised():
    a, d, seen = es.var("a", 0, 7), es.var("d", -9, 9), es.var("seen", 0, 99)
    use = ir.Opaque(("f(", seen // 100 + a * a, ", p ? ", ir.Lazy(a // d), " : 0);"))
    body = (ir.Opaque(("while (", a % 8, ")", ir.Region((use,), True, (seen,)))),)
    *lets, loop = share(hoist(simplify_all(body, Scope(), SimplifyOptions())))
    assert [str(let.value) for let in lets] == ["a*a", "where(d != 0, a//d, 0)"]
    assert loop.parts[1] is a
    assert [str(v) for v in values(loop.parts[3].body[0])] == ["t0", "t1"]


def test_fuel_0_changes_nothing_and_bad_settings_are_refused(k):
    k.buffer("out", "int32")[0] = k.threadIdx.x * 0
    kernel = k.build(grid=1, block=4)
    assert kernels.optimize(kernel, fuel=0) is kernel
    for settings in ({"fuel": -1}, {"allow": ["fast"]}, {"max_live": -1}, {"cost": "sm_1"}):
        with pytest.raises(es.Error):
            kernels.optimize(kernel, **settings)


def test_a_chain_of_lets_deeper_than_pythons_stack(k):
    value, out = k.parameter("a", "int32", 0, 99), k.buffer("out", "int32")
    for n in range(400):
        value = k.let("link", (value * 3 + n) % 1009)
    out[0] = value
    after = optimized(k, {"a": 7, "out": ints()}, fuel=es.QUICK_FUEL)
    assert "long long" not in kernels.to_cuda(after)


def test_the_output_does_not_depend_on_the_hash_seed():
    script = (
        "import random; from random_kernels import random_kernel; from egraph_simp import kernels\n"
        "print(kernels.to_cuda(kernels.optimize(random_kernel(random.Random(1), 12), fuel=50)))"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            env={**os.environ, "PYTHONHASHSEED": seed},
            cwd=Path(__file__).parent.parent,
        )
        for seed in "12"
    }
    assert len(outputs) == 1


def test_what_a_stride_leaves_unchanged_is_computed_before_the_loop(k):
    n, out = k.parameter("n", "int32", 0, 99), k.buffer("out", "int32")
    with k.loop("i", k.threadIdx.x, n, k.blockDim.x * 2) as i:
        out[i] = (i % 8) ^ (i // 2 % 4 * n) ^ (i % 16)
    with k.loop("j", 0, 99, n + 1) as j:
        out[j] += j % (n + 1)
    after = optimized(k, {"n": 50, "out": ints(99)}, block=4)
    inside = postorder(values(all_of(after, ir.Store)[0]))
    assert [str(node) for node in inside if node.op.name in ("mod", "bitand")] in (
        ["i%16"],
        ["i & 15"],
    )
    assert all_of(after, ir.Store)[1].value is all_of(after, ir.Load)[0].var


def test_a_guard_that_goes_may_decide_the_next(k):
    out, flag, at = k.buffer("out", "int32"), k.mutable("flag", "bool"), k.mutable("at", "int32")
    with k.if_(k.threadIdx.x < 4):
        flag.value = True
    with k.loop("i", 1) as i:
        at.value += i + 3
    with k.if_(flag.value):
        out[at.value * 2] = 1
    (store,) = optimized(k, {"out": ints()}, block=4).body
    assert str(store.index) == "6"


def test_an_index_into_two_buffers_keeps_its_constant_offset(k):
    a, x, y = k.parameter("a", "int32", 0, 3), k.buffer("x", "int32"), k.buffer("y", "int32")
    with k.loop("j", 4, unroll=True) as j:
        at = k.let("at", (a + j) * 2)
        y[at] += x[at] * at
    after = optimized(k, {"a": 3, "x": ints(), "y": ints()})
    indices = [access.index for access in all_of(after, ir.Load | ir.Store)]
    assert [str(index.args[1]) for index in indices] == ["j*2"] * 3


@pytest.mark.parametrize("type", ["int32", "int64"])
def test_a_division_is_not_widened_to_save_an_operation(k, type):
    a, out = k.parameter("a", type, 0), k.buffer("out", "int32")
    out[0] = (a % 7 * 5 + out[1] % 7) % 7
    after = optimized(k, {"a": 2**31 - 1, "out": ints()})
    assert ("long long" if type == "int32" else "int128") not in kernels.to_cuda(after)


def test_an_invariant_load_leaves_its_loop_with_its_invariant_guards(k):
    n, j = k.parameter("n", "int32", 0, 4), k.parameter("j", "int32", 0)
    x, total = k.buffer("x", "int32"), k.mutable("total", "int32")
    with k.loop("i", n) as i:
        with k.if_(j < 16):
            total.value += x[j]
        with k.if_(j < i):
            total.value += x[j + 1]
    x[0] = total.value
    after = optimized(k, *({"n": n, "j": j, "x": ints()} for n, j in ((4, 2), (4, 99), (0, 99))))
    loads = [(s, scope) for s, scope in walk(after.body) if isinstance(s, ir.Load)]
    assert [len(scope.loops) for s, scope in loads if s.buffer.name == "x"] == [0, 1]


def test_max_live_bounds_the_loads_that_leave_a_loop(k):
    x, total = k.buffer("x", "int32"), k.mutable("total", "int32")
    with k.loop("i", 3) as i:
        for slot in range(12):
            total.value += x[slot] ^ i
    x[0] = total.value
    body = optimized(k, {"x": ints()}, max_live=2).body
    assert kinds(body[: kinds(body).index("For")]).count("Load") == 2


def test_a_divisor_that_every_trip_uses_needs_no_guard_anywhere(k):
    a, d, out = k.parameter("a", "int32", 0, 99), k.parameter("d"), k.buffer("out", "int32")
    with k.loop("i", 4) as i, k.if_(a // d > i):
        out[i] = (a + 1) // d
    after = optimized(k, {"a": 50, "d": 7, "out": ints()})
    assert (depths(after, "div", "tdiv"), depths(after, "where")) == ([0, 0], [])


def test_the_deepest_nest_is_optimised_and_one_deeper_is_refused(k):
    n, out = k.parameter("n", "int32", 0, 99), k.buffer("out", "int32")
    with contextlib.ExitStack() as nest:
        for level in range(MAX_NESTING):
            nest.enter_context(k.if_(n != level) if level % 8 else k.loop("i", 1 + (level < 9)))
        out[0] += n // 100 + 1
        with pytest.raises(es.Error, match="nested more than 64 deep"):
            nest.enter_context(k.if_(n > 0))
    after = optimized(k, {"n": 70, "out": ints()}, fuel=es.QUICK_FUEL)
    assert "out[0] = out[0] + 1" in kernels.to_cuda(after)


def test_a_term_deeper_than_pythons_stack(k):
    value, out = k.parameter("a", "int32", 0, 99), k.buffer("out", "int32")
    with k.loop("i", 2) as i:
        for n in range(400):
            value = (value * 3 + (n if n < 200 else i)) % 1009
        out[i] = value
    assert "int128" not in kernels.to_cuda(optimized(k, {"a": 7, "out": ints()}, fuel=1))


def test_regrouping_does_not_widen_a_comparison():
    k = kernels.Builder("guarded")
    limit, out = k.parameter("limit"), k.buffer("out", "int32")
    with k.loop("row", 4) as row, k.if_(row * 32 + k.threadIdx.x < limit):
        out[row * 32 + k.threadIdx.x] = 1
    after = optimized(k, {"limit": 50, "out": ints(128)}, block=32)
    assert "long long" not in kernels.to_cuda(after)


@pytest.mark.parametrize(("allow", "expected"), [([], [2, 2, 2]), (["reassociate"], [0, 1, 2])])
@pytest.mark.parametrize("family", ["fadd", "fmul"])
def test_floats_group_by_loop_depth_only_with_permission(family, allow, expected):
    k = kernels.Builder("chain")
    a, b, x = k.parameter("a", "float32"), k.parameter("b", "float32"), k.buffer("x", "float32")
    with k.loop("i", 4) as i, k.loop("j", 4) as j:
        row, cell = kernels.apply("float32", i), x[i * 4 + j]
        x[i * 4 + j] = a + cell + row + b if family == "fadd" else a * cell * row * b
    after = optimized(k, {"a": 3.0, "b": 5.0, "x": np.arange(16, dtype="f")}, allow=allow)
    assert sorted(depths(after, family)) == expected


def test_reassociation_keeps_a_partial_sum_that_has_another_user():
    k = kernels.Builder("partial")
    a, b, x = k.parameter("a", "float32"), k.parameter("b", "float32"), k.buffer("x", "float32")
    with k.loop("i", 4) as i:
        partial = a + x[i]
        x[i], x[i + 4] = partial + b, partial
    args = {"a": 3.0, "b": 5.0, "x": np.arange(8, dtype="f")}
    assert depths(optimized(k, args, allow=["reassociate"]), "fadd") == [1, 1]


def test_a_swizzle_and_its_inverse_cancel(k):
    out, t = k.buffer("out", "int32"), k.threadIdx.x
    stored_at = k.let("stored_at", t ^ (t >> 2) % 4)
    out[t] = stored_at ^ (stored_at >> 2) % 4
    assert stored(optimized(k, {"out": ints()}, block=16)) == ["threadIdx.x"]
