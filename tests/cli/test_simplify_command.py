import io
import re
import subprocess
import sys

import pytest

from egraph_simp.cli import main
from egraph_simp.lowering.launch import gpu, host_compiler
from egraph_simp.terms import expr

TILE = ["(bx*128 + tx) // 128", "(bx*128 + tx) % 128", "--var", "tx=0..127", "--var", "bx=0.."]


@pytest.fixture
def simplify(capsys):
    def run(*args):
        status = main(["simplify", *map(str, args)])
        return status, *capsys.readouterr()

    return run


def test_results_go_to_stdout_and_the_cost_to_stderr(simplify):
    status, out, err = simplify(*TILE)
    assert (status, out) == (0, "bx\ntx\n")
    assert err.startswith("cost 4 -> 0")


@pytest.mark.parametrize(
    ("args", "result"),
    [
        (["x - (-y)", "--fuel", "0"], "x - -y"),
        (["x - (-y)", "--fuel", "quick"], "x + y"),
        (["-h+h", "--fuel", "inf"], "0"),
        (["j % n", "--var", "j,n=0..2**20-1", "--assume", "j < n"], "j"),
        (["k*2", "--var", "k=21"], "42"),
        (["max(x, 0)", "--var", "x=..-1"], "0"),
        (["p or not p", "--var", "p=bool"], "True"),
        (["x + 0.0", "--var", "x=float32"], "x + 0.0"),
        (["x + 0.0", "--var", "x=float32", "--allow", "no_nans,no_signed_zeros"], "x"),
        (["(threadIdx.y*1024 + threadIdx.x) / 1024", "--syntax", "c"], "threadIdx.y"),
        (["i < n ? i % n : 0", "--syntax", "c", "--assume", "i >= 0 && i < n"], "i"),
        (["(threadIdx.y*1024 + threadIdx.x) / 1024"], "threadIdx.y"),
        (
            ["(threadIdx.y*1024 + threadIdx.x) // 1024", "--var", "threadIdx.x=0..1023"],
            "threadIdx.y",
        ),
        (["ceilDiv(T0.size[3], 4)*4 >= T0.size[3]", "--var", "T0.size[3]=1.."], "true"),
        (["i >= 0 && i < 8 ? i / 8 : 0; // the row"], "0"),
        (["(int)x % 3"], "x % 3"),
        (["(int)x % 3", "--emit", "text"], "tmod(x, 3)"),
        (["(long long)a * b / c"], "(long long)a * b / c"),
        (["x / 3", "--syntax", "c", "--emit", "triton"], "x // 3"),
        (["x / 3", "--syntax", "c", "--emit", "python", "--var", "x=0.."], "x // 3"),
        (["x // 3", "--var", "x=0..99", "--emit", "c"], "x / 3"),
    ],
)
def test_options(simplify, args, result):
    assert simplify(*args)[:2] == (0, f"{result}\n")


def test_expressions_from_stdin(simplify, monkeypatch):
    data = b"\xef\xbb\xbfx + 0\r\n\r\n\ty*1"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert simplify("-")[:2] == (0, "x\ny\n")


def test_cuda_output_compiles_and_verifies(simplify):
    status, out, err = simplify(*TILE, "--emit", "cuda", "--backend", "host")
    assert status == 0
    assert "out0 = bx;" in out
    assert "verified on the host" in err
    with host_compiler.program(out + "int main() {}") as path:
        assert path.exists()


def test_a_false_trusted_rule_is_named_and_refuted(simplify, false_rules):
    status, out, err = simplify("a // 7", "--var", "a=0..99", "--rules", false_rules, "--verify")
    assert (status, out) == (1, "a\n")
    assert "unproved rules: wishful" in err
    assert "at a = 1: expression 1 is 0, but the other form is 1" in err
    assert simplify("a // 7", "--rules", false_rules, "--without", "wishful")[1] == "a//7\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["x +* 2"], "1:4: expected an operand"),
        (["x / 2"], "tdiv"),
        (["x / 2"], "--syntax c"),
        (["a && b", "--syntax", "text"], "expected an operand"),
        (["x // 2", "--syntax", "c"], "1:3: the input is read as C, where // starts a comment"),
        (["p && x // 2"], "starts a comment"),
        (["i % n", "--syntax", "c", "--assume", "0 <= i < n"], "a < b && b < c"),
        (["int row = i / 8;"], "only the expression after the ="),
        (["x // 0"], "zero"),
        (["(x < 1) + 1"], "boolean is used as a number"),
        (["x", "--var", "x=5..1"], "range of x is empty"),
        (["x", "--var", "x"], "NAME=LOW..HIGH"),
        (["x", "--var", "x=0..n"], "--assume"),
        (["x", "--var", "x=float"], "float32"),
        (["x", "--var", "x=0..1", "--var", "x=0..2"], "declared twice"),
        (["x", "--var", "x=0..3", "--assume", "x > 5"], "contradicts"),
        (["x", "--fuel", "-1"], "fuel"),
        (["x", "--fuel", "nan"], "fuel"),
        (["x", "--fuel", "lots"], "quick, default, inf or a number"),
        (["x", "--rules", "missing.rules"], "missing.rules"),
        (["x", "--without", "nothing"], "nothing"),
        (["x", "--cost", "sm_1"], "sm_1"),
        (["x", "--allow", "anything"], "unknown permission"),
        (["x", "--backend", "cuda"], "cuda backend is not available"),
    ],
)
def test_bad_input_exits_2_with_its_own_message(simplify, monkeypatch, args, message):
    monkeypatch.setattr(gpu, "missing", lambda: "CuPy finds no GPU")
    status, out, err = simplify(*args)
    assert (status, out) == (2, "")
    assert message in err


def test_input_that_was_taken_for_c_says_so(simplify):
    assert "read as C" in simplify("a && b")[2]
    assert "read as C" not in simplify("a && b", "--syntax", "c")[2]


def test_explain_and_draw_leave_stdout_to_the_results(simplify, tmp_path):
    picture = tmp_path / "graph.dot"
    status, out, err = simplify("x % 8 % 4", "--explain", "--draw", picture)
    assert (status, out) == (0, "x%4\n")
    assert "x%8%4  =>  x%4" in err
    assert "digraph" in picture.read_text()


def test_keywords_and_other_alphabets_verify(simplify):
    status, out, err = simplify("größe*2//2 + class + 長さ", "--emit", "cuda", "--verify")
    assert status == 0
    assert "long long class_, long long grosse, long long u9577u3055" in out
    assert "verified" in err


def test_a_missing_compiler(simplify, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-c++")
    status, out, err = simplify("x", "--backend", "host")
    assert (status, out) == (2, "")
    assert "no-such-c++ is missing" in err


def test_version(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["--version"])
    core = "pure Python" if expr.__file__.endswith(".py") else "compiled core"
    assert stop.value.code == 0
    assert re.fullmatch(rf"egraph-simp [0-9.]+ \({core}\)\n", capsys.readouterr().out)


def test_python_dash_m():
    command = [sys.executable, "-m", "egraph_simp", "simplify", *TILE, "--fuel", "quick"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "bx\ntx\n"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [((), "x//a//b"), (("--no-new-overflow",), "x//a//b"), (("--allow-overflow",), "x//(a*b)")],
)
def test_only_plain_mathematics_multiplies_unbounded_divisors(simplify, flags, expected):
    assert simplify("x//a//b", "--var", "a,b=1..", *flags)[1] == f"{expected}\n"
