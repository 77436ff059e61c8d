"""Work that looks invariant, shared or decided, and is not."""

import numpy as np
import pytest
from kernel_checks import all_of, depths, ints, optimized

import egraph_simp as es
from egraph_simp import kernels
from egraph_simp.ir.scope import walk
from egraph_simp.ir.statements import If, Let, Load


@pytest.fixture
def k():
    return kernels.Builder("trap")


def on_host(before, after, *cases):
    result = kernels.verify(before.build(grid=1, block=1), after, cases, backend="host")
    assert result.ok, result.mismatch


def test_a_division_leaves_its_loop_only_with_its_guard(k):
    d, out = k.parameter("d"), k.buffer("out", "int32")
    with k.loop("i", 4) as i, k.if_(d != 0):
        out[i] = 1000 // d + i
    cases = [{"d": d, "out": ints()} for d in (0, -7, 7)]
    after = optimized(k, *cases)
    assert depths(after, "div", "tdiv") == [0]
    on_host(k, after, *cases)


def test_a_division_in_two_guards_is_not_shared_above_them(k):
    d, e, out = k.parameter("d"), k.parameter("e"), k.buffer("out", "int32")
    for slot, other in enumerate((1, 2)):
        with k.if_((d != 0) & (e != other)):
            out[slot] = 1000 // d
    optimized(k, *({"d": d, "e": 0, "out": ints()} for d in (0, 3)))


def test_a_load_stays_behind_its_bound(k):
    j, size = k.parameter("j", "int32", 0), k.parameter("size", "int32", 0, 16)
    table, out = k.buffer("table", "int32"), k.buffer("out", "int32")
    total = k.mutable("total", "int32")
    with k.loop("i", 4):
        with k.if_(j < size):
            total.value += table[j]
        total.value += es.where(j + 1 < size, table[j + 1], 5)
    out[0] = total.value
    cases = [{"j": j, "size": 16, "table": ints(), "out": ints()} for j in (3, 15, 16, 2**30)]
    on_host(k, optimized(k, *cases), *cases)


def test_nothing_undefined_leaves_a_loop_that_may_not_run(k):
    n, table, out = k.parameter("n", "int32", 0, 9), k.buffer("t", "int32"), k.buffer("o", "int32")
    total = k.mutable("total", "int32")
    with k.loop("i", n) as i:
        total.value += (5000 // n + table[n - 1]) ^ i
    out[0] = total.value
    cases = [{"n": n, "t": ints(), "o": ints()} for n in (0, 1, 9)]
    after = optimized(k, *cases)
    assert depths(after, "div", "tdiv") == [0]
    on_host(k, after, *cases)


@pytest.mark.parametrize("leave", ["break_", "continue_", "return_"])
def test_a_jump_guards_what_follows_it(k, leave):
    d, out = k.parameter("d"), k.buffer("out", "int32")
    with k.loop("i", 4) as i:
        with k.if_(out[i] >= d):
            getattr(k, leave)()
        out[i] = 1000 // d
    optimized(k, *({"d": d, "out": ints()} for d in (0, 3)))


def test_a_loops_temporary_is_not_used_after_it(k):
    n, a, out = k.parameter("n", "int32", 0, 4), k.parameter("a"), k.buffer("out", "int32")
    with k.loop("i", n) as i:
        out[i] = k.let("inner", a * a + 3) ^ i
        out[i + 4] = i + a * 7 - i
    out[8], out[9] = a * a + 3, a * 7
    optimized(k, *({"n": n, "a": 5, "out": ints()} for n in (0, 2)), max_live=0)


def test_one_index_into_two_buffers_is_shared_but_the_loads_are_not(k):
    i, a, b = k.parameter("i", "int32", 0, 3), k.buffer("a", "int32"), k.buffer("b", "int32")
    a[0] = a[i * 4 + 1] - b[1 + 4 * i]
    after = optimized(k, {"i": 2, "a": ints(), "b": ints(start=50)})
    first, second = all_of(after, Load)
    assert first.index is second.index is all_of(after, Let)[0].var


def test_a_load_is_repeated_after_a_store_that_may_alias(k):
    a, b, out = (k.buffer(name, "int32") for name in ("a", "b", "out"))
    with k.loop("i", 3) as i:
        before = a[1]
        b[i] = before + 9
        out[i] = a[1] - before
    both = ints()
    after = optimized(k, {"a": both, "b": both, "out": ints()})
    assert [len(scope.loops) for s, scope in walk(after.body) if isinstance(s, Load)] == [1, 1]
    on_host(k, after, {"a": both, "b": both, "out": ints()})


def test_a_load_is_repeated_after_a_barrier(k):
    out, tile, t = k.buffer("out", "int32"), k.shared("tile", "int32", 2), k.threadIdx.x
    tile[t] = t
    k.barrier()
    before = tile[0]
    k.barrier()
    with k.if_(t == 1):
        tile[0] = 7
    k.barrier()
    out[t] = tile[0] - before
    after = optimized(k, {"out": ints()}, block=2)
    assert kernels.run(after, {"out": ints(2)}, backend="host")["out"].tolist() == [7, 7]


def test_a_branchs_fact_does_not_leak(k):
    x, out = k.parameter("x", "int32", 0, 99), k.buffer("out", "int32")
    with k.if_(x < 8):
        out[0] = x % 8
    with k.else_():
        out[1] = x % 8
    with k.loop("i", x - 90):
        out[2] = es.max(x, 91)
    with k.if_(x > 50):
        k.assume(x < 96)
    out[3], out[4] = x % 8, es.max(x, 91)
    after = optimized(k, *({"x": x, "out": ints()} for x in (3, 13, 95)))
    assert all_of(after, If)[0].then[0].value is x


def test_distributing_an_offset_does_not_overflow(k):
    out = k.buffer("out", "int32")
    for unroll in (False, True):
        with k.loop("i", 3_000_000, 3_000_004, unroll=unroll) as i:
            out[(i - 3_000_000) * 1024 + k.threadIdx.x + int(unroll)] = (i - 3_000_000) * 1024 // 3
    args = {"out": np.zeros(4096, np.int32)}
    before = k.build(grid=1, block=3)
    after = optimized(k, args, block=3)
    assert kernels.run(after, args, backend="host")["out"][3072] == 1024
    assert kernels.verify(before, after, args, backend="host").ok


def test_regrouping_does_not_destroy_sharing(k):
    a, b, c = (k.parameter(name, "int32", 0, 99) for name in "abc")
    out = k.buffer("out", "int32")
    with k.loop("i", 4) as i:
        common = (i * a + b) * c + i * i
        out[i] = common
        for slot in range(1, 4):
            with k.if_(a > slot):
                out[slot * 4 + i] = common + (a + slot)
    after = optimized(k, {"a": 3, "b": 5, "c": 7, "out": ints()})
    assert depths(after, "mul").count(1) <= 3
    assert depths(after, "add", "sub").count(1) <= 2 + 3 + 3


def test_a_guard_may_be_all_that_keeps_a_value_in_64_bits(k):
    n, out = k.parameter("n", "int32", 0), k.buffer("out", "int64")
    with k.loop("i", 4) as i, k.if_(n < 20):
        out[i] = ((1 << n) + n * n * n * n * n) // 7 ^ i
    cases = [{"n": n, "out": np.zeros(4, np.int64)} for n in (19, 2**31 - 1)]
    on_host(k, optimized(k, *cases), *cases)


def test_a_store_wraps_before_it_is_read_back(k):
    n, out = k.parameter("n"), k.buffer("out", "int32")
    small = k.mutable("small", "uint8", n)
    out[0] = small.value
    small.value = n + 1
    out[1] = small.value
    after = optimized(k, {"n": 511, "out": ints()})
    assert kernels.run(after, {"n": 511, "out": ints(2)}, backend="host")["out"].tolist() == [
        255,
        0,
    ]


def test_a_step_that_folds_to_a_negative_number_does_not_turn_the_loop(k):
    d, out = k.parameter("d"), k.buffer("out", "int32")
    with k.if_(d == -1), k.loop("i", out[3], 0, d) as i:
        out[i] = 9
    optimized(k, {"d": -1, "out": ints()})


def test_a_division_by_zero_that_never_runs_is_no_error(k):
    n, out = k.parameter("n"), k.buffer("out", "int32")
    with k.loop("i", 1) as i, k.if_(n > 5):
        out[0] = 100 // i
    on_host(k, optimized(k, {"n": 0, "out": ints()}), {"n": 0, "out": ints()})


def test_a_sort_key_sees_a_nans_payload_through_a_let(k):
    x, key = k.buffer("x", "float32"), k.buffer("key", "uint32")
    with k.loop("i", 3) as i:
        negated = k.let("negated", -x[i])
        key[i], x[i] = kernels.apply("bits", negated), negated * 2 + negated * x[3]
    nans = np.uint32([0x7FC00001, 0xFFC12345, 0x7F800001, 0])
    args = {"x": nans.view(np.float32), "key": nans * 0}
    after = optimized(k, args)
    assert "^ 0x80000000" in kernels.to_cuda(after)
    assert (kernels.run(after, args)["key"][:3] == nans[:3] ^ 0x80000000).all()


def test_facts_are_found_among_hundreds(k):
    n, m, out = k.parameter("n"), k.parameter("m"), k.buffer("out", "int32")
    k.assume((n >= 0) & (n < m) & (m <= 8))
    for slot in range(100):
        k.assume(out[slot % 16] != slot + 50)
    out[0] = n % 8
    after = optimized(k, {"n": 3, "m": 8, "out": ints()}, fuel=es.QUICK_FUEL)
    assert after.body[-1].value is n


def test_floats_keep_their_bits(k):
    x, out = k.buffer("x", "float32"), k.buffer("out", "float32")
    with k.loop("i", 4) as i:
        value, big = x[i], x[4]
        for slot, term in enumerate((value + 0.0, value * 0.0, value - value, big + value - big)):
            out[i * 4 + slot] = term
    args = {"x": np.float32([-0.0, np.inf, -1, np.nan, 1e20]), "out": np.zeros(16, np.float32)}
    on_host(k, optimized(k, args), args)


def test_a_stride_does_not_move_a_divisor_to_the_first_trip(k):
    out = k.buffer("out", "int32")
    with k.loop("i", 0, 16, 4) as i, k.if_(i > 0):
        out[i] = (100 // i * 4 + i) % 4 + out[1]
    optimized(k, {"out": ints()})


def test_a_load_after_a_jump_stays_in_its_loop(k):
    j, x, total = k.parameter("j", "int32", 0), k.buffer("x", "int32"), k.mutable("total", "int32")
    with k.loop("i", 4) as i, k.if_(j > 0):
        with k.if_(x[i] < j):
            k.break_()
        total.value += x[j]
    x[0] = total.value
    optimized(k, *({"j": j, "x": ints(start=5)} for j in (3, 99)))
