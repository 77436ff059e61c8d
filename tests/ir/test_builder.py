"""A malformed kernel is refused where it is written, and so are arguments that do not fit."""

import numpy as np
import pytest
from kernel_checks import ints

import egraph_simp as es
from egraph_simp import kernels
from egraph_simp.errors import Undefined


@pytest.fixture
def k():
    return kernels.Builder("bad")


def test_what_a_block_binds_ends_with_it(k):
    x = k.buffer("x", "int32")
    with k.loop("i", 4) as i:
        named, loaded, cell = k.let("named", i + 1), x[i], k.mutable("cell", "int32")
    with k.loop("i", 4):
        for value, name in ((i, "i"), (named, "named"), (loaded + 1, "a value from x")):
            with pytest.raises(es.Error, match=f"stored in x uses {name}, which is out of scope"):
                x[0] = value
    with pytest.raises(es.Error, match="cell is out of scope"):
        cell.value = 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda k, n, x: x[es.var("stray")], "stray, which does not belong to the kernel bad"),
        (lambda k, n, x: x.__setitem__(0, n), "must be of type float32, but n is of type int"),
        (lambda k, n, x: x[x[0]], "an index into x must be of type int"),
        (lambda k, n, x: x[1, 2], "an index into x: a tuple is not a term"),
        (lambda k, n, x: x[-1], "the index -1 is outside x"),
        (lambda k, n, x: k.local("a", "int32", 4)[4], "the index 4 is outside a"),
        (lambda k, n, x: list(x), "cannot be iterated"),
        (lambda k, n, x: k.if_(n).__enter__(), "a condition must be of type bool"),
        (lambda k, n, x: k.else_().__enter__(), "straight after"),
        (lambda k, n, x: k.loop("i").__enter__(), "takes stop"),
        (lambda k, n, x: k.loop(n, 4).__enter__(), "n is not a valid name"),
        (lambda k, n, x: k.loop("i", 0, n, 0).__enter__(), "step .* is zero"),
        (lambda k, n, x: k.loop("i", n, 0, k.let("s", -1)).__enter__(), "neither positive"),
        (lambda k, n, x: k.loop("i", 1.5).__enter__(), "must be of type int"),
        (lambda k, n, x: k.break_(), "outside any loop"),
        (lambda k, n, x: k.let("a", k.mutable("m", "int32")), r"read it with m\.value"),
        (lambda k, n, x: x[0] * k.mutable("m", "float32"), r"write it as m\.value"),
        (lambda k, n, x: k.mutable("m", "int32") + n, r"write it as m\.value"),
        (lambda k, n, x: list(k.loop("i", 4)), "in a `with`, not in a `for`"),
        (lambda k, n, x: [(b := k.if_(n > 0)).__enter__(), b.__enter__()], "serves one `with`"),
        (lambda k, n, x: k.let("a b", 1), "not a valid name"),
        (lambda k, n, x: k.parameter("n"), "already taken"),
        (lambda k, n, x: k.parameter("m", "int"), "unknown type 'int'"),
        (lambda k, n, x: k.parameter("m", "int8", 0, 200), "not an int8"),
        (lambda k, n, x: k.parameter("m", "int8", 5, 2), "empty"),
        (lambda k, n, x: k.parameter("m", "float32", 0), "only an integer has bounds"),
        (lambda k, n, x: k.shared("s", "int32", n), "positive Python integer"),
        (lambda k, n, x: [k.shared("s", "int64", 4000) for _ in "ab"], "64000 bytes; CUDA allows"),
        (lambda k, n, x: k.local("a", "bool", 10**6), "local memory to 1000000 bytes"),
        (lambda k, n, x: k.loop("i", 8, unroll=4).__enter__(), "True or False, not 4"),
        (lambda k, n, x: bool(k.mutable("m", "bool")), "no truth value"),
        (lambda k, n, x: k.buffer("a·b", "int32"), "not a valid name"),
        (lambda k, n, x: kernels.optimize(k), "a Builder is not a kernel"),
        (lambda k, n, x: kernels.to_cuda(k), "a Builder is not a kernel"),
        (lambda k, n, x: kernels.verify(k, k, {}), "a Builder is not a kernel"),
        (lambda k, n, x: kernels.apply(["float32"], n), "given by its name"),
        (lambda k, n, x: k.local("a", "int32", np.ones(2, int)), "positive Python integer"),
        (lambda k, n, x: k.call("f(); g"), "not a C identifier"),
        (lambda k, n, x: k.build(block=(64, 32)), "2048 threads"),
        (lambda k, n, x: k.build(block=1, grid=0), "gridDim.x is 0"),
        (lambda k, n, x: k.build(block=k.let("b", n)), "only on parameters"),
        (lambda k, n, x: k.assume(n > 9) or k.build(block=1), "clash"),
    ],
)
def test_a_mistake_is_named(k, mistake, message):
    n, x = k.parameter("n", "int32", 0, 9), k.buffer("x", "float32")
    with pytest.raises(es.Error, match=message):
        mistake(k, n, x)


def test_a_block_that_is_never_entered_is_a_mistake(k):
    k.if_(k.threadIdx.x == 0)
    with pytest.raises(es.Error, match="if_ was called without `with`"):
        k.build(block=32)


def test_a_load_under_lazy_operands_is_done_only_where_it_is_needed(k):
    n, at, x = k.parameter("n"), k.buffer("at", "int32"), k.buffer("x", "int32")
    x[0] = es.where((n < 2) & (at[n] < 4), x[at[n]], -1) + es.where((n > 1) | (at[n] > 0), 0, 100)
    kernel = k.build(grid=1, block=1)
    args = {"at": np.int32([3, 99]), "x": ints(4, start=10)}
    found = [kernels.run(kernel, {**args, "n": n}, backend="interpreter") for n in (0, 1, 50)]
    assert [result["x"][0] for result in found] == [13, -1, -1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 10}, "outside its range"),
        ({"n": 1.5}, "n is of type int"),
        ({"n": 3}, "break the assumption"),
        ({"m": 1}, "no parameter m"),
        ({"x": [1]}, "NumPy array of int32, not list"),
        ({"x": np.zeros(4)}, "not an array of float64"),
    ],
)
def test_arguments_must_fit(k, change, message):
    n, _ = k.parameter("n", "int32", 0, 9), k.buffer("x", "int32")
    k.assume(n % 2 == 0)
    with pytest.raises(es.Error, match=message):
        kernels.run(k.build(grid=1, block=1), {"n": 2, "x": ints(), **change})


@pytest.mark.parametrize(
    ("n", "message"),
    [(0, "divides by zero"), (1, r"x\[8\] is outside"), (8, "before it is written")],
)
def test_the_interpreter_reports_what_is_undefined(k, n, message):
    x = k.buffer("x", "int32")
    x[0] = k.shared("tile", "int32", 4)[x[8 // k.parameter("n")]]
    with pytest.raises(Undefined, match=message):
        kernels.run(k.build(block=1), {"x": ints(4), "n": n}, grid=1, backend="interpreter")


@pytest.mark.parametrize("is_store", [False, True])
@pytest.mark.parametrize("space", ["buffer", "shared", "local"])
def test_the_interpreter_names_an_index_below_zero(k, space, is_store):
    n, out = k.parameter("n"), k.buffer("out", "int32")
    a = out if space == "buffer" else getattr(k, space)("a", "int32", 4)
    if is_store:
        a[n] = 1
    else:
        out[0] = a[n]
    with pytest.raises(Undefined, match=r"\[-3\] is outside its 4 elements"):
        kernels.run(k.build(grid=1, block=1), {"n": -3, "out": ints(4)}, backend="interpreter")
