import importlib.util
import math
import runpy
import shutil
import subprocess

import pytest
from bridge_cases import model_cases, random_cases

import egraph_simp as es
from egraph_simp.interop import from_c, to_c, to_python, to_triton
from egraph_simp.terms import ops
from egraph_simp.terms.types import BOOL

RANGES = {"i": (0, 99), "n": (1, 99), "big": (0, 2**30), "threadIdx.x": (0, 127)}


@pytest.mark.parametrize(
    ("printer", "text", "expected"),
    [
        (to_c, "i // n + i % 3", "i / n + i % 3"),
        (to_c, "x // 8 + x % 8", "(x >> 3) + (x & 7)"),
        (to_c, "x // n", "x / n - (x % n < 0 ? 1 : 0)"),
        (to_c, "-(-x) - -3", "-(-x) - -3"),
        (to_c, "i & 3 == 1", "(i & 3) == 1"),
        (to_c, "big*8 + i", "(long long)big * 8 + i"),
        (to_c, "threadIdx.x // 32", "threadIdx.x / 32"),
        (to_c, "threadIdx.x - 1 < i", "(int)threadIdx.x - 1 < i"),
        (to_c, "ceildiv(i, 4)", "(i + 3) / 4"),
        (to_c, "ceildiv(x, 4)", "x / 4 + (x % 4 > 0 ? 1 : 0)"),
        (to_c, "min(x*4, 4)*12", "((x * 4 < 4) * 2 ? x * 4 : 4) * 12"),  # g++ 12 would misfold it
        (to_c, "max(x + x, 9)*2", "((x + x > 9) * 2 ? x + x : 9) * 2"),
        (to_c, "min(i*4, 4)*12", "(i * 4 < 4 ? i * 4 : 4) * 12"),
        (to_c, "x % 3", "(x % 3 + 3) % 3"),
        (to_c, "x % (big + 1)", "x % (big + 1) + (x % (big + 1) < 0 ? big + 1 : 0)"),
        (to_triton, "x // 3", "x // 3 - tl.where(x % 3 < 0, 1, 0)"),
        (to_triton, "tdiv(x, 6)", "(-1 - ~x) // 6"),  # Triton would share it between lanes.
        (to_triton, "tdiv(-7, 2) + i", "-3 + i"),
        (to_triton, "big*8", "tl.cast(big, tl.int64) * 8"),
        (to_triton, "i > 0 and n % i < 2", "(i > 0) & (n % tl.maximum(i, 1) < 2)"),
        (
            to_triton,
            "where(x != 0, tdiv(i, x), 0)",
            "tl.where(x != 0, i // tl.where(x == 0, 1, x), 0)",
        ),
        (to_triton, "not n > 3 or i < 2", "((n > 3) == 0) | (i < 2)"),
        (to_c, "x > -2**63", "x > (-9223372036854775807LL - 1)"),
        (to_c, "(i - i) << n", "(int)(n <= 31 ? (unsigned)(i - i) << (unsigned)n : 0u)"),
        (to_python, "tdiv(i, n) + x // 3", "i // n + x // 3"),
        (to_python, "(x < y) == (not y < z)", "(x < y) == (not y < z)"),
    ],
)
def test_prints(printer, text, expected):
    assert printer(text, RANGES) == expected


def test_assumptions_choose_the_plain_division():
    assert to_c("(a - b) // 3", assume=["a >= b"]) == "(a - b) / 3"


@pytest.mark.parametrize(
    ("printer", "text", "message"),
    [
        (to_c, "1 + gcd(x, 6)", r"C has no 'gcd': gcd\(x, 6\)"),
        (to_c, "big*big*big", r"big\*big\*big may need more than 64 bits"),
        (to_c, "float32(x) < 1.5", "is a float32"),
        (to_triton, "tl + 1", "the name tl"),
        (to_python, "lambda + 1", "the name lambda"),
        (to_python, "min(min, 1)", "the name min"),
    ],
)
def test_refuses(printer, text, message):
    with pytest.raises(es.Error, match=message):
        printer(text, RANGES)


@pytest.mark.parametrize("printer", [to_c, to_triton, to_python])
def test_deep_terms_print_and_exponential_ones_are_refused(printer):
    deep = shared = x = es.var("x")
    for _ in range(3000):
        deep = x - deep
    assert printer(deep).count("-") == 3000
    for _ in range(60):
        shared ^= shared + 1
    with pytest.raises(es.Error, match="repeats its shared terms"):
        printer(shared)


def test_python_evaluates_to_the_same_values():
    for case in [*model_cases(), *random_cases(200)]:
        texts = to_python(case.terms, assume=case.facts)
        case.check(lambda i, point, texts=texts: eval(texts[i], {"math": math}, point))


def test_the_models_go_to_c_and_back():
    for case in model_cases():
        ranges = {var.value: (var.low, var.high) for var in case.variables}
        case.check_terms(from_c(to_c(case.terms, assume=case.facts), ranges))


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_c_compiles_to_the_same_values_with_nothing_undefined(tmp_path):
    lines, expected = ["#include <cstdio>"], []
    calls = []
    for case in [*model_cases()[::5], *random_cases(200, without=[ops.GCD])]:
        parameters = ", ".join(f"{'bool' if v.type is BOOL else 'int'} {v}" for v in case.variables)
        for i, term in enumerate(case.terms):
            name = f"f{len(lines)}"
            lines.append(f"long {name}({parameters}) {{ return {to_c(term, assume=case.facts)}; }}")
            for point, row in zip(case.points, case.values, strict=True):
                if row[i] is not None:
                    arguments = ", ".join(str(int(point[v.value])) for v in case.variables)
                    calls.append(f'printf("%ld ", {name}({arguments}));')
                    expected.append((lines[-1], point, row[i]))
    (tmp_path / "a.cpp").write_text("\n".join([*lines, "int main() {", *calls, "}"]))
    flags = ["-w", "-fsanitize=undefined", "-fno-sanitize-recover"]
    subprocess.run(["g++", *flags, "a.cpp"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"]).split()
    for (line, point, value), found in zip(expected, printed, strict=True):
        assert int(found) == value, (line, point)


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="triton is not installed")
def test_tritons_interpreter_gives_the_same_values(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    torch = pytest.importorskip("torch")
    for n, case in enumerate([*model_cases()[::5], *random_cases(150, without=[ops.GCD])]):
        body = [
            f"{var} = tl.load(source + {i})" + " != 0" * (var.type is BOOL)
            for i, var in enumerate(case.variables)
        ]
        # Every other case gets unsigned arithmetic and multipliers.
        options = (
            {"fast": True, "invariant": [v.value for v in case.variables[-1:]]} if n % 2 else {}
        )
        for i, text in enumerate(to_triton(case.terms, assume=case.facts, **options)):
            body.append(f"tl.store(target + {i}, {text})")
        head = "import triton\nimport triton.language as tl\n@triton.jit\ndef f(source, target):"
        (path := tmp_path / f"kernel{n}.py").write_text("\n    ".join([head, *body]))
        kernel = runpy.run_path(str(path))["f"]
        for point, row in zip(case.points, case.values, strict=True):
            if None not in row:
                source = torch.tensor([point[v.value] for v in case.variables], dtype=torch.int32)
                target = torch.zeros(len(row), dtype=torch.int64)
                kernel[(1,)](source, target)
                assert target.tolist() == row, (body, point)


@pytest.mark.parametrize("text", ["tdiv(x, n)", "ceildiv(x, n)"])
def test_tritons_compiler_divides_in_each_lane_of_a_negative_run(text, tmp_path, monkeypatch):
    """It gives four aligned lanes one `x // n`, even below zero. Its interpreter does not."""
    triton = pytest.importorskip("triton", reason="triton is not installed")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    head = "import triton\nimport triton.language as tl\n@triton.jit\ndef f(target, first, n):"
    value = to_triton(text, {"n": (1, None)})
    body = "x = first + tl.arange(0, 128)", f"tl.store(target + x, {value})"
    (path := tmp_path / "kernel.py").write_text("\n    ".join([head, *body]))
    aligned = {(place,): [["tt.divisibility", 16]] for place in range(3)}
    types, names = {"target": "*i32", "first": "i32", "n": "i32"}, runpy.run_path(str(path))
    names["f"].fn.__globals__.update(names)
    source = triton.compiler.ASTSource(names["f"], types, {}, aligned)
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    code = triton.compile(source, target, {"num_warps": 1}).asm["llir"]
    assert code.count(" sdiv i32") == 4


@pytest.mark.parametrize("text", ["x*2**64 % 1000003", "((x << 64) + 1) // 7", "x*2**70 // 3"])
@pytest.mark.parametrize("printer", [to_c, to_triton])
def test_a_constant_beyond_64_bits_is_refused_and_never_wrapped(printer, text):
    with pytest.raises(es.Error, match="more than 64 bits"):
        printer(text, {"x": (0, None)})
