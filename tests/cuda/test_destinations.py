"""`optimize` with --diff, --check and --in-place."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from cuda_checks import needs_clang

from egraph_simp import cuda_files
from egraph_simp.cli import main
from egraph_simp.errors import Error

pytestmark = needs_clang

FILES = {
    "plain.cu": b"a\nslow\nb\n",
    "same.cu": b"nothing to gain\n",
    "src/windows.cu": b"\xef\xbb\xbfslow\r\n// caf\xe9\r\n\x0c\r\n\r\nlone\rreturn\r\nslow",
    "src/with blank.cu": b"slow\n-- a\nlast",
    'src/odd"\tname é.cu': b"slow\n",
}
WANTED = {name: data.replace(b"slow", b"fast") for name, data in FILES.items()}


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def run(tmp_path, monkeypatch, capfdbinary):
    """A replacement of words stands in for the optimiser."""

    def report(source, *_, filename, **__):
        if "broken" in source:
            raise Error(f"{filename} is broken")
        return SimpleNamespace(source=source.replace("slow", "fast"))

    def run(*words):
        status = main(["optimize", *words])
        out, err = capfdbinary.readouterr()
        return status, out, err.decode(errors="replace")

    monkeypatch.setattr(cuda_files, "cuda_report", report)
    monkeypatch.chdir(tmp_path)
    os.mkdir("src")
    for name, data in FILES.items():
        Path(name).write_bytes(data)
    return run


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1"]])
def test_a_diff_applies(run, tool):
    if not shutil.which(tool[0]):
        pytest.skip(f"needs {tool[0]}")
    status, diff, report = run("--diff", *map(os.path.abspath, FILES))
    assert (status, contents()) == (0, FILES)
    assert "[2/5] " in report and report.endswith("4 of 5 files would change\n")
    subprocess.run(tool, input=diff, check=True, capture_output=True)
    assert contents() == WANTED


def test_a_diff_of_a_file_elsewhere_says_where_it_applies(run, monkeypatch, tmp_path):
    monkeypatch.chdir("src")
    _, diff, report = run("--diff", "../plain.cu")
    assert diff == b"--- a/plain.cu\n+++ b/plain.cu\n@@ -1,3 +1,3 @@\n a\n-slow\n+fast\n b\n"
    assert f"the diff applies in {tmp_path.resolve()}\n" in report


def test_a_check_writes_nothing_and_fails_if_there_is_a_gain(run):
    assert run("--check", "same.cu")[:2] == run("--check", "--diff", "same.cu")[:2] == (0, b"")
    assert run("--check", "same.cu", "plain.cu")[:2] == (1, b"")
    assert run("--check", "--diff", "plain.cu")[:2] == (1, run("--diff", "plain.cu")[1])
    assert contents() == FILES


def test_in_place_keeps_modes_links_and_unchanged_files(run):
    os.chmod("plain.cu", 0o750)
    os.symlink("plain.cu", "link.cu")
    names, old = ["link.cu", *FILES], os.stat("same.cu")
    commands = [{"directory": os.getcwd(), "file": n, "arguments": ["nvcc", n]} for n in names]
    Path("commands.json").write_text(json.dumps(commands))
    assert run("--in-place", "-p", "commands.json")[:2] == (0, b"")
    os.remove("commands.json")
    assert contents() == WANTED | {"link.cu": WANTED["plain.cu"]}
    assert os.path.islink("link.cu") and os.stat("plain.cu").st_mode & 0o777 == 0o750
    new = os.stat("same.cu")
    assert (new.st_ino, new.st_mtime_ns) == (old.st_ino, old.st_mtime_ns)


def test_in_place_writes_nothing_unless_every_file_succeeds(run, monkeypatch):
    Path("bad.cu").write_text("broken")
    assert run("--in-place", *FILES, "bad.cu")[0] == 2
    os.remove("bad.cu")
    calls = []

    def fsync(_):
        calls.append(1)
        if len(calls) == 3:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    status, _, report = run("--in-place", *FILES)
    assert (status, contents()) == (2, FILES)
    assert "cannot write src/with blank.cu: No space" in report


@pytest.mark.parametrize("words", ["--in-place", "-o ./plain.cu", "same.cu -o ."])
def test_an_edit_that_is_made_meanwhile_is_not_overwritten(run, monkeypatch, words):
    def report(source, *_, **__):
        Path("plain.cu").write_text("edited")
        return SimpleNamespace(source="fast")

    monkeypatch.setattr(cuda_files, "cuda_report", report)
    assert "plain.cu was edited in the meantime" in run("plain.cu", *words.split())[2]
    assert Path("plain.cu").read_text() == "edited"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("plain.cu --in-place -o out.cu", "cannot go with -o"),
        ("plain.cu --in-place --diff", "cannot go with --diff"),
        ("plain.cu --in-place --check", "cannot go with --check"),
        ("plain.cu --check -o out.cu", "--check writes no file"),
        ("- --in-place", "needs a file, not stdin"),
        ("plain.cu --diff -o ./plain.cu", "would overwrite the source"),
        ("plain.cu same.cu", "need -o FOLDER, --in-place, --diff or --check"),
        ("plain.cu same.cu --diff --launches a.json", "neither stdin nor --launches"),
        ("plain.cu --time --jobs 2", "cannot go with --jobs"),
    ],
)
def test_flags_that_make_no_sense_together_are_refused(run, words, message):
    status, written, report = run(*words.split())
    assert (status, written, contents()) == (2, b"", FILES)
    assert message in report
