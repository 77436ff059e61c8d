"""The pass for TVM, on kernels that TVM compiles for this CPU and runs."""

import numpy as np
import pytest

tvm = pytest.importorskip("tvm", reason="apache-tvm is not installed")
if not tvm.runtime.enabled("llvm"):
    pytest.skip("this TVM has no LLVM", allow_module_level=True)

from tvm import s_tir, te, tirx, topi  # noqa: E402
from tvm_ffi import structural_walk  # noqa: E402

import egraph_simp as es  # noqa: E402
from egraph_simp.interop.passes.tvm import SimplifyIndices, pipeline  # noqa: E402

DIVISIONS = (tirx.FloorDiv, tirx.FloorMod, tirx.Div, tirx.Mod)


def found(root, kinds):
    nodes = []
    structural_walk(root, (kinds, nodes.append))
    return nodes


def divisions(root):
    return len({str(node) for node in found(root, DIVISIONS)})


def scheduled(x, y, lanes):
    """Fuses all loops, as a GPU's schedule does, and splits a vector off."""
    schedule = s_tir.Schedule(te.create_prim_func([x, y]))
    *inner, last = schedule.get_child_blocks(schedule.get_sblock("root"))
    for block in inner:
        schedule.compute_inline(block)
    loop = schedule.fuse(*schedule.get_loops(last))
    if lanes > 1:
        schedule.vectorize(schedule.split(loop, [None, lanes])[1])
    return schedule.mod


def windows(x, lib):
    y = lib.transpose(lib.reshape(x, (2, 8, 7, 8, 7, 96)), (0, 1, 3, 2, 4, 5))
    return lib.reshape(y, (128, 49, 96))


def chain(x, lib):
    y = lib.reshape(lib.transpose(x, (0, 3, 1, 2)), (2, 3, 32, 3136))
    return lib.reshape(lib.transpose(y, (0, 2, 1, 3)), (37632, 16))


def run(module, x, shape, name="default"):
    y = tvm.runtime.tensor(np.zeros(shape, x.dtype))
    tirx.build(module, target="llvm", pipeline=name)(tvm.runtime.tensor(x), y)
    return y.numpy()


def lowered(module, name):
    module = tirx.transform.BindTarget(tvm.target.Target("llvm", host="llvm"))(module)
    return tirx.get_tir_pipeline(name)[0](module)["main"].body


@pytest.mark.parametrize(("layout", "lanes"), [(windows, 1), (windows, 4), (chain, 1), (chain, 4)])
def test_a_real_kernel_is_right_and_divides_less(layout, lanes):
    x = np.arange(2 * 56 * 56 * 96, dtype="float32").reshape(2, 56, 56, 96)
    source, wanted = te.placeholder(x.shape, "float32"), layout(x, np)
    module, ours = scheduled(source, layout(source, topi), lanes), pipeline()
    np.testing.assert_array_equal(run(module, x, wanted.shape, ours), wanted)
    before, after = (lowered(module, name) for name in ("default", ours))
    assert divisions(after) < divisions(before)
    ramps = [[type(n.indices[0]) for n in found(b, tvm.ir.TensorLoad)] for b in (before, after)]
    assert ramps[1].count(tirx.Ramp) >= ramps[0].count(tirx.Ramp)


def test_symbolic_sizes_and_padding():
    rows, columns = te.var("rows"), te.var("columns")
    source = te.placeholder((rows, columns), "float32")
    padded = topi.nn.pad(topi.transpose(source), (1, 2))
    module = scheduled(source, te.compute(padded.shape, lambda i, j: padded[i, j] * 2), 1)
    for shape in ((5, 7), (1, 300)):
        x = np.arange(np.prod(shape), dtype="float32").reshape(shape)
        wanted = np.pad(x.T, ((1, 1), (2, 2))) * 2
        np.testing.assert_array_equal(run(module, x, wanted.shape, pipeline()), wanted)


def loop(var, count, body):
    return tirx.For(var, 0, count, tirx.ForKind.SERIAL, body)


def transformed(parameters, body):
    function = tirx.PrimFunc(parameters, body).with_attr("global_symbol", "main")
    return SimplifyIndices()(tvm.IRModule({"main": function}))


def values(module, count, *arguments):
    out = tvm.runtime.tensor(np.zeros(count, "int32"))
    tirx.build(module, target="llvm")(out, *arguments)
    return out.numpy().tolist()


def test_a_loop_that_may_not_run_says_nothing_of_its_end_elsewhere():
    out, (i, n) = tirx.decl_buffer((9,), "int32"), (tirx.Var(name, "int32") for name in "in")
    inside = loop(i, n, tirx.BufferStore(out, i % n + i // n, [i]))
    outside = tirx.BufferStore(out, tirx.Select(n > 0, 5, 7) + (n * 6 + 1) % 3, [8])
    module = transformed([out, n], tirx.SeqStmt([inside, outside]))
    assert divisions(module["main"].body) == 0
    assert values(module, 9, 0) == [0] * 8 + [8] and values(module, 9, 3)[:4] == [0, 1, 2, 0]


def test_a_variable_of_two_loops_has_the_range_of_neither():
    out, i = tirx.decl_buffer((12,), "int32"), tirx.Var("i", "int32")
    store = tirx.BufferStore(out, i % 5 + (i * 6) % 3, [i])
    body = transformed([out], tirx.SeqStmt([loop(i, 12, store), loop(i, 5, store)]))["main"].body
    assert [str(node) for node in found(body, DIVISIONS)] == [str(i % 5)] * 2


def test_a_vector_of_quotients_becomes_one_quotient():
    out, i = tirx.decl_buffer((400,), "int32"), tirx.Var("i", "int32")
    lanes = tirx.Ramp(i * 4, 1, 4)
    store = tirx.BufferStore(out, tirx.FloorDiv(lanes, tirx.Broadcast(12, 4)), [lanes])
    module = transformed([out], loop(i, 100, store))
    assert isinstance(module["main"].body.body.value, tirx.Broadcast)
    assert values(module, 400) == [n // 12 for n in range(400)]


def test_the_shapes_of_buffers_and_their_variables_stay():
    i, n, size = (tirx.Var(name, "int32") for name in ("i", "n", "size"))
    out, spare = tirx.decl_buffer((n * 6 // 3,), "int32"), tirx.decl_buffer((size,), "int32")
    stores = [tirx.BufferStore(spare, i * 6 // 3, [0]), tirx.BufferStore(out, spare[0], [i])]
    parts = [tirx.Bind(size, n + 1), tirx.AllocBuffer(spare), loop(i, 4, tirx.SeqStmt(stores))]
    module = transformed([out, n], tirx.SeqStmt(parts))
    assert not found(module["main"].body.seq[-1].body.seq[0].value, DIVISIONS)
    assert values(module, 4, 2) == [0, 2, 4, 6]


def test_a_function_with_nothing_to_gain_stays_the_same():
    out, i = tirx.decl_buffer((99,), "int32"), tirx.Var("i", "int32")
    body = loop(i, 99, tirx.BufferStore(out, i // 7, [i]))
    assert transformed([out], body)["main"].body.same_as(body)


def test_bad_options_fail_at_once():
    with pytest.raises(es.Error, match="fuel"):
        pipeline(fuel=-1)
