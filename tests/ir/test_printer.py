"""Printed kernels, on the host, under NVRTC, and on a GPU if there is one."""

import re

import numpy as np
import pytest
from kernel_checks import ints

import egraph_simp as es
from egraph_simp import kernels
from egraph_simp.ir.arguments import dtype_of
from egraph_simp.ir.statements import SCALARS
from egraph_simp.lowering.launch import gpu, sass
from egraph_simp.lowering.launch.interface import Launch
from egraph_simp.lowering.launch.launcher import compiled

needs_sass = pytest.mark.skipif(not sass.available(), reason="NVRTC or nvdisasm is missing")
on_gpu = [pytest.mark.gpu, pytest.mark.skipif(bool(gpu.missing()), reason=gpu.missing() or "")]
BACKENDS = ["interpreter", "host", pytest.param("cuda", marks=on_gpu)]


def transpose():
    k = kernels.Builder("transpose")
    rows, columns = k.parameter("rows", "int32", 1, 999), k.parameter("columns", "int32", 1, 999)
    x, y, tile = k.buffer("x", "int32"), k.buffer("y", "int32"), k.shared("tile", "int32", 8 * 9)
    top, left, tx = k.blockIdx.y * 8, k.blockIdx.x * 8, k.threadIdx.x
    with k.loop("r", k.threadIdx.y, 8, k.blockDim.y) as r:
        inside = (top + r < rows) & (left + tx < columns)
        tile[r * 9 + tx] = es.where(inside, x[(top + r) * columns + left + tx], 0)
    k.barrier()
    with k.loop("r", k.threadIdx.y, 8, 2) as r, k.if_((left + r < columns) & (top + tx < rows)):
        y[(left + r) * rows + top + tx] = tile[tx * 9 + r]
    return k.build(grid=(es.ceildiv(columns, 8), es.ceildiv(rows, 8)), block=(8, 2))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_transpose_through_shared_memory(backend):
    x = ints(11 * 13).reshape(11, 13)
    args = {"rows": 11, "columns": 13, "x": x, "y": np.zeros((13, 11), np.int32)}
    found = kernels.run(kernels.optimize(transpose()), args, backend=backend)
    assert found["y"].tolist() == x.T.tolist()


def every_type():
    k = kernels.Builder("double")
    for name in SCALARS:
        given, x = k.parameter(f"given_{name}", name), k.buffer(name, name)
        pair = k.local("pair", name, 2, fill=given)
        x[0], x[1] = pair[k.threadIdx.x], k.local("zero", name, 2)[k.threadIdx.x]
    return k.build(grid=1, block=1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_type_is_passed_kept_and_stored(backend):
    args = {name: np.ones(2, dtype_of(scalar)) for name, scalar in SCALARS.items()}
    given = {name: scalar.bounds[0] or scalar.bounds[1] or -1.5 for name, scalar in SCALARS.items()}
    given["bool"] = True
    args |= {f"given_{name}": value for name, value in given.items()}
    found = kernels.run(every_type(), args, backend=backend)
    given |= {"bfloat16": 0xBFC0, "bfloat16x2": 0xBFC0BFC0}
    assert {name: a.tolist() for name, a in found.items()} == {n: [v, 0] for n, v in given.items()}


def test_names_that_cuda_reserves_and_calls_into_a_preamble():
    preamble = "__device__ int bump(int* cell, int by) { return atomicAdd(cell, by); }"
    k = kernels.Builder("main", preamble=preamble)
    step, cell = k.parameter("int"), k.buffer("λ", "int32")
    with k.loop("bump", 2) as i:
        cell[1] = k.call("bump", cell, k.let("threadIdx", step + i) % 100, returns="int32")
    before = k.build(block=2)
    args = {"int": 10, "λ": np.zeros(2, np.int32)}
    assert kernels.run(kernels.optimize(before), args, grid=3)["λ"][0] == 6 * 21
    with pytest.raises(es.Error, match="needs a grid"):
        kernels.run(before, args)


def test_a_loops_index_does_not_overflow_on_its_last_step():
    k = kernels.Builder("edge")
    n, wide, out = k.parameter("n"), k.parameter("wide", "int64"), k.buffer("out", "int32")
    with k.loop("up", n - 5, n, 4):
        out[0] += 1
    with k.loop("down", -n + 3, -n - 1, -3):
        out[k.let("beyond_64_bits", wide * n + 1)] += 1
    found = kernels.run(k.build(grid=1, block=1), {"n": 2**31 - 1, "wide": 0, "out": ints(2)})
    assert found["out"].tolist() == [2, 3]


def test_verify_finds_a_wrong_kernel_and_refuses_a_faulty_original():
    def shifted(by):
        k = kernels.Builder("shifted")
        k.buffer("out", "int32")[k.threadIdx.x + by] = 9
        return k.build(grid=1, block=4)

    result = kernels.verify(shifted(0), shifted(1), {"out": ints(5)}, backend="host")
    assert (result.ok, result.backend) == (False, "host")
    assert result.mismatch == "launch 1: out[0] is 0, not 9; 2 of 5 differ"
    with pytest.raises(es.Error, match="original kernel fails in launch 1: an access outside"):
        kernels.verify(shifted(1), shifted(0), {"out": ints(4)}, backend="host")


@needs_sass
def test_nvrtc_compiles_every_type_and_gives_unrolled_accesses_immediate_offsets():
    k = kernels.Builder("offsets")
    n, x, y = k.parameter("n", "int32", 0, 9999), k.buffer("x", "float32"), k.buffer("y", "float32")
    with k.loop("j", 4, unroll=True) as j:
        y[k.threadIdx.x + j * 32] = x[(j + n * k.threadIdx.x + k.opaque("z", 0) * 0) * 8]
    source = kernels.to_cuda(kernels.optimize(k.build(grid=1, block=32)))
    measured = sass.measure(source + kernels.to_cuda(every_type()))
    loads = [re.search(r"\[(R\d+)\.64(.*)\]", s) for s in measured["offsets"].code if "LDG" in s]
    assert len({load[1] for load in loads}) == 1
    assert sorted(load[2] for load in loads) == ["", "+0x20", "+0x40", "+0x60"]


def named(name):
    k = kernels.Builder(name)
    size, out = k.parameter("größe"), k.buffer("class", "int32")
    with k.loop("for", 2) as i:
        out[i + k.threadIdx.x] = k.let("数", es.max(size, i)) * k.let("rewrite", size - i)
    return k.build(grid=1, block=2)


@pytest.mark.parametrize("name", ["x", "ядро"])
def test_keywords_and_other_scripts_work_through_verify(name):
    assert kernels.verify(named(name), kernels.optimize(named(name)), {"größe": 1, "class": ints()})


@needs_sass
def test_a_kernel_may_be_named_like_a_function_of_cudas():
    names = ["exp", "sqrt", "norm", "printf", "dim3", "int", "softmax"]
    found = sass.measure("".join(kernels.to_cuda(named(name)) for name in names))
    assert set(found) == {*(f"{name}_kernel" for name in names[:5]), "int_", "softmax"}


@pytest.mark.parametrize(
    ("type", "index"), [("int32", "unsigned"), ("int64", "unsigned long long")]
)
def test_a_strided_index_is_no_wider_than_its_stop(type, index):
    k, most = kernels.Builder("strided"), SCALARS[type].integer.high
    n, out = k.parameter("n", type), k.buffer("out", "int32")
    with k.loop("i", k.threadIdx.x, n, most // 2):
        out[0] += 1
    kernel = k.build(grid=1, block=2)
    assert f"for ({index} i = " in kernels.to_cuda(kernel)
    assert kernels.run(kernel, {"n": most, "out": ints(1)}, backend="host")["out"] == 5
    assert kernels.run(kernel, {"n": -1, "out": ints(1)}, backend="host")["out"] == 0


def test_the_host_keeps_the_sign_of_a_zero_that_was_an_integer():
    k = kernels.Builder("zero")
    k.buffer("x", "float32")[k.threadIdx.x] = 0.0 - kernels.apply("float32", k.threadIdx.x)
    found = kernels.run(k.build(grid=1, block=2), {"x": np.ones(2, "f")}, backend="host")
    assert found["x"].view(np.uint32)[0] == 0


@needs_sass
def test_an_opaque_zero_survives_ptxas():
    k = kernels.Builder("hidden")
    k.buffer("out", "int32")[0] = k.opaque("zero", 0) * k.threadIdx.x
    source = kernels.to_cuda(kernels.optimize(k.build(grid=1, block=32)))
    assert any("SR_TID" in line for line in sass.measure(source)["hidden"].code)


@needs_sass
@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
def test_a_sort_key_passes_through_no_float_instruction(arch):
    k = kernels.Builder("keys")
    x, key, t = k.buffer("x", "float32"), k.buffer("key", "uint32"), k.threadIdx.x
    held = k.mutable("held", "float32", -x[t])
    with k.if_(key[t] > 0):
        held.value = abs(held.value)
    bits = kernels.apply("bits", held.value)
    key[t], x[t] = es.where(bits >> 31 != 0, ~bits, bits | 1 << 31), held.value
    kernel = k.build(grid=1, block=32)

    def float_instructions(*allow):
        source = kernels.to_cuda(kernels.optimize(kernel, allow=allow))
        code = sass.measure(source, arch=arch)["keys"].code
        return [line for line in code if re.search(r"\bF(ADD|MUL|FMA|SEL.*[-|]R)", line)]

    assert not float_instructions()
    assert float_instructions("ignore_nan_payload")


def test_optimising_keeps_the_type_in_which_an_argument_is_passed():
    k = kernels.Builder("cube", preamble="template <class T> __device__ T f(T x) { return x*x*x; }")
    n, out = k.parameter("n", "int32", 0, 5000), k.buffer("out", "int64")
    out[0] = k.call("f", k.mutable("wide", "int64", n).value, returns="int64")
    after = kernels.optimize(k.build(grid=1, block=1))
    assert kernels.run(after, {"n": 5000, "out": np.zeros(1, np.int64)})["out"] == 5000**3


def test_a_grid_of_more_than_2_to_the_32_threads_counts_them_exactly():
    k = kernels.Builder("far")
    n, out = k.parameter("n", "int64", 0, 2**40), k.buffer("out", "int64")
    first = k.let("first", k.blockIdx.x * k.blockDim.x + k.threadIdx.x)
    with k.loop("i", first, n, k.gridDim.x * k.blockDim.x) as i:
        out[0] = i // 768 * 768 + i % 768
    with compiled(kernels.to_cuda(kernels.optimize(k.build(block=4))), "far", "host") as run:
        launch = Launch([2**31 - 1], [4], [2**34, np.zeros(1, np.int64)], end_blocks_only=True)
        assert run(launch)[0] == 2**34 - 9
