"""What only a lazy operand uses is read or divided only where that operand is evaluated."""

import random

import numpy as np
import pytest
from kernel_checks import ints

import egraph_simp as es
from egraph_simp import kernels
from egraph_simp.errors import Undefined


def results(write, backend="interpreter"):
    """What four threads store. Only the first two may read `x`, and `mask` says so too."""
    k = kernels.Builder("lazy")
    x, mask, out = (k.buffer(name, "int32") for name in ("x", "mask", "out"))
    out[k.threadIdx.x] = write(k, k.threadIdx.x, x, mask)
    kernel = k.build(grid=1, block=4)
    args = {"x": np.int32([7, 8]), "mask": np.int32([1, 1, 0, 0]), "out": ints(4)}
    found = [
        kernels.run(each, args, backend=backend) for each in (kernel, kernels.optimize(kernel))
    ]
    assert found[0]["out"].tolist() == found[1]["out"].tolist()
    return found[0]["out"].tolist()


def a_chain_of_names(k, t, x, mask):
    twice = k.let("twice", k.let("cell", x[t]) * 2)
    return es.where(k.let("outside", k.let("next", t + 1) > 2), -1, twice // 2)


def a_named_operand_of_and(k, t, x, mask):
    odd = k.let("odd", x[t] % 2 == 1)
    return es.where(k.let("low", t < 2) & odd, 7, es.where(t < 2, 8, -1))


def a_named_operand_of_or(k, t, x, mask):
    even = k.let("even", x[t] % 2 == 0)
    return es.where(k.let("high", t > 1) | even, es.where(t > 1, -1, 8), 7)


def a_condition_that_is_loaded_later(k, t, x, mask):
    cell = k.let("cell", x[t])
    k.mutable("unrelated", "int32").value = 1
    return es.where(mask[t] != 0, cell, -1)


def a_condition_in_a_mutable(k, t, x, mask):
    cell = x[t]
    return es.where(k.mutable("wanted", "bool", t < 2).value, cell, -1)


def a_name_within_a_branch(k, t, x, mask):
    cell, result = x[t], k.mutable("result", "int32")
    with k.if_(t >= 0):
        result.value = es.where(k.let("low", t < 2), cell, -1)
    return result.value


def a_named_division_by_the_load(k, t, x, mask):
    return es.where(t < 2, k.let("quotient", 56 // x[1 - t]), -1)


def a_condition_that_is_half_known(k, t, x, mask):
    cell = x[t]
    mask[t] = 0
    return es.where(k.let("skip", (mask[t] > 0) | (t > 1)), -1, cell)


@pytest.mark.parametrize(
    "write",
    [
        a_chain_of_names,
        a_named_operand_of_and,
        a_named_operand_of_or,
        a_condition_that_is_loaded_later,
        a_condition_in_a_mutable,
        a_name_within_a_branch,
        a_named_division_by_the_load,
        a_condition_that_is_half_known,
    ],
)
def test_the_guard_is_found(write):
    assert results(write) == [7, 8, -1, -1]


def test_the_printed_kernel_keeps_the_guard():
    assert results(a_condition_that_is_loaded_later, "host") == [7, 8, -1, -1]


def test_a_load_never_moves_past_a_store_that_may_change_it():
    def write(k, t, x, mask):
        old = mask[t]
        mask[t] = 5
        return es.where(mask[t] == 5, old, -1)

    assert results(write) == [1, 1, 0, 0]


def test_an_assumption_sees_the_real_value():
    def write(k, t, x, mask):
        cell = x[t % 2]
        k.assume(cell >= 7)
        return es.where(t == 1, cell, -1)

    assert results(write) == [-1, 8, -1, -1]


def test_one_eager_use_keeps_the_load_eager():
    with pytest.raises(Undefined, match=r"x\[2\] is outside"):
        results(lambda k, t, x, mask: es.where(t < 2, cell := k.let("cell", x[t]), 0) + cell)


def tangle(rng):
    k = kernels.Builder("tangle")
    x, out, held = k.buffer("x", "int32"), k.buffer("out", "int32"), k.mutable("held", "int32", 1)
    terms = [k.threadIdx.x + 1]
    for _ in range(12):
        a, b, c = (rng.choice(terms[-5:]) for _ in range(3))
        step = rng.choice(
            [
                lambda a, b, c: x[(a - 1) % 8],
                lambda a, b, c: x[abs(b) % 8 - es.where(b == 0, 1, 0)],
                lambda a, b, c: k.let("named", a + 1),
                lambda a, b, c: k.let("quotient", 90 // b),
                lambda a, b, c: k.let("chosen", es.where(c % 2 == 0, a, b)),
                lambda a, b, c: es.where((c % 2 == 0) & (b % 3 > 0), a, 1),
                lambda a, b, c: es.where(k.let("test", (c % 2 == 0) | (a % 3 > 0)), 2, b),
                lambda a, b, c: held.value,
            ]
        )
        terms.append(step(a, b, c))
        if rng.random() < 0.1:
            x[c % 8] = 3
        elif rng.random() < 0.1:
            held.value = c
    out[k.threadIdx.x] = es.where(terms[-1] % 2 == 0, terms[-4], terms[-3])
    return k


def test_guards_change_no_kernel_that_is_defined_without_them(monkeypatch):
    compared = 0
    for seed in range(150):
        rng = random.Random(seed)
        k, args = tangle(rng), {"x": np.int32(rng.sample(range(1, 30), 8)), "out": ints(3)}
        with monkeypatch.context() as patch:
            patch.setattr("egraph_simp.ir.builder.guard_loads", lambda body: body)
            eager = k.build(grid=1, block=3)
        try:
            expected = kernels.run(eager, args, backend="interpreter")
        except Undefined:
            continue
        found = kernels.run(k.build(grid=1, block=3), args, backend="interpreter")
        assert all(found[name].tolist() == expected[name].tolist() for name in args), seed
        compared += 1
    assert compared > 100
