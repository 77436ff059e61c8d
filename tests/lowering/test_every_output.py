"""Each output gains narrowing, multipliers and the facts of guards from the one back end."""

import importlib
import itertools
import re
import shutil

import numpy as np
import pytest
from core_checks import ROOT
from cuda_checks import unmeasured

import egraph_simp as es
from egraph_simp import kernels
from egraph_simp.interop import to_c, to_python, to_triton
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.parser import parse

needs_host = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")


def function(text, x, n):
    return es.to_cuda(text, {"x": x, "n": n}, invariant=["n"]).rpartition(") {\n")[2]


def built_kernel(text, x, n):
    """Stores the value for each of the last 64 values of `x`."""
    k = kernels.Builder("last")
    size, out = k.parameter("n", "int64", *n), k.buffer("out", "int64")
    first = k.parameter("first", "int64", x[0], x[1] - 63)
    with k.loop("i", 64) as i:
        out[i] = parse(text, {"x": k.let("x", first + i), "n": size})
    return k.build(grid=1, block=1)


def built(text, x, n):
    return kernels.to_cuda(built_kernel(text, x, n)).partition("x = ")[2].partition("\n")[2]


def file(text, x, n):
    code = re.sub(r"where\((.*), (.*), (.*)\)", r"\1 ? \2 : \3", text).replace("//", "/")
    source = f"""__global__ void k(const long long* in, long long* out, long long n) {{
        for (int i = 0; i < 64; ++i) {{
            const long long x = in[i];
            __builtin_assume(x >= {x[0]} && x <= {x[1]});
            out[i] = {code};
        }}
    }}"""
    result = unmeasured(source, {"n": n}).source
    new = result.partition("return;")[0]  # The original follows, for other values of `n`.
    return re.sub(r"//.*|__builtin_assume.*", "", new.partition("in[i];")[2])


def triton(text, x, n):
    return to_triton(text, {"x": x, "n": n}, invariant=["n"])


def c(text, x, n):
    return to_c(text, {"x": x, "n": n}, invariant=["n"])


OUTPUTS = [function, built, file, triton, c]
WIDE = re.compile(r"long long|int64|\dull?\b|\dU?LL\b|64hi", re.IGNORECASE)


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_wide_product_is_narrowed_to_the_bits_that_are_used(output):
    code = output("x * x % 1024", (0, 2**31 - 1), (1, 9))
    assert "& 1023" in code
    assert not WIDE.search(code.replace("out[i] = (long long)(", "("))


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_division_by_an_invariant_becomes_a_multiplication(output):
    code = output("x // n", (0, 9999), (1, 99))
    assert "mulhi" in code or ">> 32" in code
    assert not re.search(r"\bx\)* //? ", code)


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_guard_spares_a_remainder_its_division(output):
    def divides(guard):
        code = output(f"where({guard}, x % n, 0)", (0, 2**40), (1, 999))
        return bool(re.search(r"[/%]|mulhi|64hi", code.replace("//", "/")))

    assert not divides("x < 2 * n")
    assert divides("x < 9 * n")


@pytest.mark.parametrize("printer", [to_c, to_triton, to_python])
def test_plain_text_uses_a_guard_to_drop_a_correction(printer):
    division = "tdiv(x, 3)" if printer is to_python else "x // 3"
    plain = printer(division, {"x": (0, 9)})
    assert plain != printer(division)
    assert printer(f"where(x >= 0, {division}, y)").count("3") == 1
    assert plain in printer(f"where(x >= 0, {division}, y)")


def test_multipliers_come_only_on_request_where_no_loop_is_known():
    ranges = {"x": (0, 9999), "n": (1, 99)}
    assert "x / n" in es.to_cuda("x // n", ranges)
    assert to_triton("x // n + x // 7", ranges) == "x // n + x // 7"
    assert to_triton("x // n + x // 7", ranges, fast=True).count("umulhi") == 1
    assert to_triton("x // n + x // 7", ranges, invariant="n").count("umulhi") == 2


@pytest.mark.parametrize("printer", [es.to_cuda, to_c, to_triton])
@pytest.mark.parametrize(("invariant", "message"), [(["m"], "names 'm'"), (3, "not a int")])
def test_a_bad_invariant_is_refused(printer, invariant, message):
    with pytest.raises(es.Error, match=message):
        printer("x // n", invariant=invariant)


@needs_host
@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("x // n + x % n", (0, 2**62)),
        ("where(n != 0, tdiv(x, n) + x // abs(n), 7)", (-(2**31), 2**31 - 1)),
    ],
)
def test_a_built_kernel_with_multipliers_gives_exact_values(text, x):
    guarded = text.startswith("where")
    kernel = built_kernel(text, x, (-999 * guarded, 999))
    assert "_inverse" in kernels.to_cuda(kernel)
    sizes = (0, -1) if guarded else (1, 999)
    evaluate = Evaluator([parse(text)])
    for n, first in itertools.product(sizes, (x[0], x[1] - 63)):
        args = {"n": n, "first": first, "out": np.zeros(64, np.int64)}
        expected = [evaluate({"x": first + i, "n": n})[0] for i in range(64)]
        assert kernels.run(kernel, args, backend="host")["out"].tolist() == expected


@needs_host
def test_a_setup_stands_before_the_loops_that_keep_its_divisor_and_survives_an_empty_one():
    k = kernels.Builder("nest")
    n, m = k.parameter("n", "int32", 0, 99), k.parameter("m", "int32", 0, 99)
    out = k.buffer("out", "int32")
    with k.loop("i", n) as i, k.loop("j", m) as j:
        out[0] += (i * 99 + j) // (n // m + 1) + j // (i + 1) + j // n
    kernel = k.build(grid=1, block=1)
    top, middle, inner = kernels.to_cuda(kernel).split("for (")
    assert (top.count("0xffffffffu /"), middle.count("0xffffffffu /")) == (2, 1)
    assert " / " not in inner
    for sizes in ((0, 0), (5, 0), (0, 5), (7, 3)):
        args = dict(zip("nm", sizes, strict=True)) | {"out": np.zeros(1, np.int32)}
        found, expected = (kernels.run(kernel, args, backend=b) for b in ("host", "interpreter"))
        assert found["out"] == expected["out"]


def test_fast_triton_text_has_no_operands_that_triton_refuses(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    machines = importlib.import_module("machines")
    ranges = {"x": (-(2**31), 2**31 - 1), "n": (1, 2**31 - 1)}
    text = to_triton("x // n + x % 7", ranges, invariant=["n"])
    points = [{"x": x, "n": n} for x in (*ranges["x"], -1, 0) for n in (*ranges["n"], 7)]
    found = machines.in_triton(text, {"x": 32, "n": 32}, points)
    assert found == [p["x"] // p["n"] + p["x"] % 7 for p in points]
