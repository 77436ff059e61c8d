import json

import pytest
from cuda_checks import needs_clang, spoil_multipliers

from egraph_simp.cli import main
from egraph_simp.cuda_files import verification

pytestmark = needs_clang

SOURCE = b"""// caf\xe9\r
extern "C" __global__ void k(const float* in, float* out, int n, int w) {\r
    for (int i = 0; i < n + 70; ++i) out[i] = in[(i ^ 1) % w];\r
}\r
"""
LAUNCH = {"grid": [1], "block": [1], "args": [{"float": 90}, {"float": 90}, 20, 7]}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.cu").write_bytes(SOURCE)
    (tmp_path / "out.cu").write_text("old")

    def run(*options, launches=None):
        if launches is not None:
            (tmp_path / "in.json").write_text(json.dumps(launches))
        common = ["--no-measure", "--fuel", "quick", "--var", "n,w=1..90"]
        status = main(["optimize", "in.cu", "-o", "out.cu", *common, *options])
        return status, (tmp_path / "out.cu").read_bytes(), capsys.readouterr().err

    return run


def test_it_verifies_and_writes(run, tmp_path):
    status, written, report = run("--backend", "host", launches=[LAUNCH])
    assert status == 0
    assert written.startswith(SOURCE[: SOURCE.index(b"{")])
    assert b"__umulhi" in written
    assert written.count(b"\n") == written.count(b"\r\n")
    assert report.startswith("k: rewritten, not measured\n  the new code runs behind a test of")
    assert "\nverified on host: 1 launch" in report
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.cu", "in.json", "out.cu"]


def test_without_launches_some_are_made_and_what_they_cannot_check_is_left(
    run, tmp_path, monkeypatch
):
    monkeypatch.setattr(verification, "EFFORT", 32)
    ptx = SOURCE.replace(b"void k", b"void ptx").replace(b"\n}", b'\n    asm("membar.gl;");}')
    (tmp_path / "in.cu").write_bytes(SOURCE + ptx)
    status, written, report = run("--verify")
    assert status == 0 and b"__umulhi" in written and written.endswith(ptx)
    assert "made launches counted" in report and "ptx: not checked, as the host cannot" in report


def test_a_mismatch_leaves_the_output_alone(run, monkeypatch):
    spoil_multipliers(monkeypatch)
    status, written, report = run("--backend", "host", launches=[LAUNCH])
    assert (status, written) == (1, b"old")
    assert "k, launch 1: out[6] is" in report


def test_a_file_that_does_not_parse_leaves_the_output_alone(run, tmp_path):
    (tmp_path / "in.cu").write_bytes(SOURCE.replace(b"w];", b"w;"))
    status, written, report = run()
    assert (status, written) == (2, b"old")
    assert "in.cu:" in report


def launch(**changes):
    return [{**LAUNCH, **changes}]


def arguments(first=None, n=20):
    return launch(args=[first or {"float": 90}, {"float": 90}, n, 7])


@pytest.mark.parametrize(
    ("launches", "message"),
    [
        ([], "no launch is given for k"),
        (LAUNCH, "in.json: the launches must be a list"),
        ([3], "with the launches of in.json: launch 1 must be an object"),
        (launch(kernel="other"), "the file has: k"),
        (launch(grids=[1]), "launch 1: unknown key 'grids'"),
        (launch(block=32), "'block' must be a list"),
        (launch(args=[1]), "takes 4 arguments, not 1"),
        (arguments(n=1.5), "n: 1.5 is no int"),
        (arguments(4), "in: a pointer takes a buffer"),
        (arguments({"real": 4}), "unknown element type 'real'"),
        (arguments({"float": -4}), "its size must be"),
        (arguments({"int": 4, "range": [2]}), "cannot make the buffer"),
    ],
)
def test_bad_launches_are_refused(run, launches, message):
    status, written, report = run("--verify", launches=launches)
    assert (status, written) == (2, b"old")
    assert message in report


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'\xef\xbb\xbf[\r\n{"grid": [1],}]', "in.json:2:1"),
        ("[]".encode("utf-16"), "in.json is not UTF-8 text: line 1"),
        (b"[" * 100_000, "in.json is nested too deeply"),
    ],
    ids=["comma", "utf-16", "deep"],
)
def test_a_launch_file_that_is_not_json_is_named_with_the_place(run, tmp_path, data, message):
    (tmp_path / "in.json").write_bytes(data)
    status, written, report = run("--verify")
    assert (status, written) == (2, b"old")
    assert message in report


def test_an_unknown_kernel_is_refused_with_the_known_ones(run):
    status, written, report = run("--kernel", "k", "--kernel", "other")
    assert (status, written) == (2, b"old")
    assert "no kernel is called other; known: k" in report


def test_missing_files_and_folders_are_named(run, tmp_path):
    assert "cannot write no/out.cu" in run("-o", "no/out.cu")[2]
    (tmp_path / "in.cu").unlink()
    assert "cannot read in.cu" in run()[2]
