"""`torch.compile` with our rewriting: results, options, caches and failures."""

import contextlib
import logging
import re
import runpy
import shutil
import tomllib
from unittest import mock

import pytest
from core_checks import ROOT

torch = pytest.importorskip("torch", reason="torch is not installed")
triton = pytest.importorskip("triton", reason="triton is not installed")

import sympy  # noqa: E402
import torch.nn.functional as F  # noqa: E402
from torch._dynamo.utils import counters  # noqa: E402
from torch._inductor.sizevars import SizeVarAllocator  # noqa: E402
from torch._inductor.utils import fresh_cache, run_and_get_code  # noqa: E402
from torch._inductor.virtualized import V  # noqa: E402
from triton_host import sampling, triton_on_host  # noqa: E402

import egraph_simp as es  # noqa: E402
from egraph_simp.interop import inductor  # noqa: E402
from egraph_simp.interop.inductor import triton_hook  # noqa: E402
from egraph_simp.interop.inductor.shapes import size_term  # noqa: E402

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")


def shuffle(x):
    b, c, n = x.shape
    return x.view(b, 3, c // 3, n).transpose(1, 2).reshape(b, c, n) * 2


def ramp(*shape):
    return torch.arange(torch.Size(shape).numel(), dtype=torch.float32).view(shape)


def gained(report):
    assert not [kernel.error for kernel in report if kernel.error]
    return [kernel.cost_after < kernel.cost_before for kernel in report]


def test_dynamic_shapes_need_one_graph_and_no_division():
    counters.clear()
    with triton_on_host() as kernels, inductor.enabled() as report:
        compiled = torch.compile(shuffle, dynamic=True)
        for x in (ramp(5, 12, 7), ramp(2, 300, 129), ramp(9, 6, 2)):
            assert torch.equal(compiled(x), shuffle(x))
    assert gained(report) == [True] and counters["stats"]["unique_graphs"] == 1
    assert "tl.umulhi" in kernels[0].source and not re.search(r"(//|%) \(?ks", kernels[0].source)
    assert re.fullmatch(r"triton_poi\w+ \(Triton\): cost [\d.]+ -> [\d.]+, \d+ ms", str(report))


def test_padding_gathering_and_a_hash_that_wraps():
    def function(x, rows):
        noise = torch.arange(x.numel(), dtype=torch.int32).view(x.shape) * 9_000_011
        padded = F.pad((x + noise.div(7, rounding_mode="trunc")).mT.flatten(1), (5, 3))
        return padded.view(len(x), -1, 4).mT[rows].contiguous()

    x, rows = ramp(6, 20, 9).int(), torch.tensor([5, -6, -1, 0, 3])
    with triton_on_host(), inductor.enabled() as report:
        assert torch.equal(torch.compile(function)(x, rows), function(x, rows))
    assert any(gained(report))


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_tensors_on_both_sides_of_two_billion_elements(is_dynamic):
    """The memory is never touched but by a few blocks, whose accesses must stay the same."""
    shapes, traces = [(7, 3003, 102_158), (7, 3003, 300_001)], []
    assert [torch.Size(shape).numel() >> 31 for shape in shapes] == [0, 2]
    for context in (contextlib.nullcontext(), inductor.enabled()):
        traces.append([])
        with triton_on_host(sampling(traces[-1])), context as report:
            compiled = torch.compile(shuffle, dynamic=is_dynamic)
            for shape in shapes:
                compiled(torch.empty(shape, dtype=torch.int8))
    assert traces[0] == traces[1] != [] and gained(report) == [True, True]


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_vector_loads_stay(is_dynamic):
    def function(x):
        x = x.view(len(x), -1, 96)
        return torch.cat([-x[..., 32:], x[..., :32]], -1).repeat_interleave(7, 0) * 2

    def accesses(kernel):
        meta, target = kernel.meta, triton.backends.compiler.GPUTarget("cuda", 90, 32)
        parts = meta["signature"], {"XBLOCK": 1024}, meta["configs"][0]
        code = triton.compile(triton.compiler.ASTSource(kernel.jit, *parts), target).asm["ptx"]
        return sorted(re.findall(r"\b(ld|st)\.global\S*?(\.v\d)?\.b\d+", code))

    x, found = ramp(5, 11, 96), []
    torch._dynamo.mark_static(x, 2)
    for context in (contextlib.nullcontext(), inductor.enabled()):
        # As one kernel with the `cat`, it would have no vectors to keep.
        apart = torch._inductor.config.patch(force_pointwise_cat=False)
        with triton_on_host() as kernels, apart, context as report:
            assert torch.equal(torch.compile(function, dynamic=is_dynamic)(x), function(x))
            found.append([accesses(kernel) for kernel in kernels])
    assert found[0] == found[1] and ("ld", ".v4") in found[1][-1] and gained(report)[-1]


def test_a_backward_graph_is_treated_as_its_forward_graph():
    x = ramp(5, 12, 7).requires_grad_()
    with triton_on_host():
        with inductor.enabled() as report:
            y = torch.compile(shuffle)(x)
        y.sum().backward()
        assert gained(report) == [True, True]
        torch._dynamo.reset()
        y = torch.compile(shuffle)(x)
        with inductor.enabled() as report:
            y.sum().backward()
        assert not report


def test_the_back_end_takes_our_options_and_inductors():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    entry = project["entry-points"]["torch_dynamo_backends"]["egraph_simp"]
    assert entry == f"{inductor.__name__}:{inductor.backend.__name__}"
    report, x = inductor.InductorReport(), ramp(5, 12, 7).requires_grad_()
    rules = es.parse_rules("twice: x + x => x * 2")
    options = {"fuel": 50, "rules": rules, "report": report, "triton.unique_kernel_names": False}
    with triton_on_host() as kernels:
        torch.compile(shuffle, backend=inductor.backend, options=options)(x).sum().backward()
    assert gained(report) == [True, True] and all("def triton_(" in k.source for k in kernels)


def test_enable_lasts_until_disable():
    with triton_on_host() as kernels:
        report = inductor.enable(fuel=es.QUICK_FUEL)
        try:
            torch.compile(shuffle)(ramp(5, 12, 7))
        finally:
            inductor.disable()
        torch.compile(shuffle, dynamic=False)(ramp(4, 12, 7))
    assert gained(report) == [True] and ["uint32" in k.source for k in kernels] == [True, False]


def test_blocks_can_end_in_any_order():
    first = contextlib.ExitStack()
    first.enter_context(inductor.enabled())
    with triton_on_host() as kernels:
        with inductor.enabled() as report:
            first.close()
            torch.compile(shuffle)(ramp(5, 12, 7))
        torch.compile(shuffle, dynamic=False)(ramp(4, 12, 7))
    assert gained(report) == [True] and ["uint32" in k.source for k in kernels] == [True, False]


def test_a_float_argument_keeps_its_name():
    def function(x, limit):
        return shuffle(x).clamp(max=limit.item())

    given = ramp(5, 12, 7), torch.tensor(90.5)
    with (
        torch._dynamo.config.patch(capture_scalar_outputs=True),
        triton_on_host(),
        inductor.enabled() as report,
    ):
        assert torch.equal(torch.compile(function, dynamic=True)(*given), function(*given))
    assert gained(report) == [True]


def test_a_size_may_be_zero_ahead_of_time():
    """An exported model is traced with positive symbols, and nothing guards them."""
    size = sympy.Symbol("s0", integer=True, positive=True)
    with V.set_graph_handler(mock.Mock(sizevars=SizeVarAllocator())):
        assert size_term(size).low == 1
        with V.set_aot_compilation(True):
            assert size_term(size).low == 0


def test_the_caches_work_and_keep_options_apart():
    def hits(context):
        counters.clear()
        torch._dynamo.reset()
        with context:
            torch.compile(shuffle)(ramp(5, 12, 7))
        return counters["inductor"]["fxgraph_cache_hit"], "uint32" in kernels[-1].source

    with (
        triton_on_host() as kernels,
        fresh_cache(),
        torch._inductor.config.patch(fx_graph_cache=True),
        torch._functorch.config.patch(enable_autograd_cache=True),
    ):
        assert hits(inductor.enabled()) == (0, True)
        assert hits(contextlib.nullcontext()) == (0, False)
        assert hits(inductor.enabled(fuel=1)) == (0, True)
        assert hits(inductor.enabled(rules=es.parse_rules("twice: x + x => x * 2")))[0] == 0
        assert hits(inductor.enabled())[0] == hits(contextlib.nullcontext())[0] == 1


def test_an_error_of_ours_is_logged_and_inductors_kernel_runs(caplog):
    x = ramp(5, 12, 7)
    with (
        mock.patch.object(triton_hook, "rewrite_triton", side_effect=KeyError("lost")),
        caplog.at_level(logging.WARNING, "egraph_simp.inductor"),
        triton_on_host(),
        inductor.enabled() as report,
    ):
        assert torch.equal(torch.compile(shuffle)(x), shuffle(x))
    assert "KeyError: 'lost'" in str(report) and "stays as Inductor wrote it" in caplog.text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (mock.patch("torch.__version__", "2.9.1"), "supports torch 2.11 to 2.14"),
        (mock.patch.object(triton_hook.TritonKernel, "_has_constant_mask", None), "has no"),
    ],
)
def test_another_torch_gets_one_warning_and_compiles_without_us(change, cause):
    inductor._fits_torch.cache_clear()
    try:
        with change, pytest.warns(UserWarning, match=cause) as warned, inductor.enabled():
            inductor.enable()
        with triton_on_host() as kernels:
            torch.compile(shuffle, backend=inductor.backend)(ramp(5, 12, 7))
    finally:
        inductor._fits_torch.cache_clear()
    assert len(warned) == 1 and "uint32" not in kernels[0].source


@pytest.mark.parametrize("options", [{"fuel": -1}, {"fuel": "quick"}, {"rules": "x => x"}])
def test_bad_options_fail_at_once(options):
    with pytest.raises(es.Error):
        inductor.enable(**options)


@needs_compiler
def test_the_example(capsys):
    torch._dynamo.reset()
    with torch._inductor.config.patch(fx_graph_cache=False):
        runpy.run_path(str(ROOT / "examples" / "torch_compile.py"), run_name="__main__")
    before, after = re.search(r"cost (\S+) -> (\S+),", capsys.readouterr().out).groups()
    assert float(after) < float(before)


@needs_compiler
def test_cpp_kernels_with_dynamic_shapes_vectors_and_a_reduction():
    def function(x):
        return shuffle(x), F.pad(x.mT.flatten(1), (2, 5)).sum(1)

    torch._dynamo.reset()
    with torch._inductor.config.patch(fx_graph_cache=False), inductor.enabled() as report:
        compiled = torch.compile(function, dynamic=True)
        _, (code,) = run_and_get_code(compiled, ramp(5, 12, 19))
        for x in (ramp(5, 12, 19), ramp(3, 30, 64)):
            torch.testing.assert_close(compiled(x), function(x))
    assert gained(report) == [True] and "at::vec" in code
