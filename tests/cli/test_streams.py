"""Standard streams that are full, closed or in another encoding, and failures of the system."""

import errno
import io
import os
import subprocess
import sys

import pytest
from cuda_checks import needs_clang

from egraph_simp.cli import main

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs /dev/full")

COMMANDS = [
    "--help",
    "--version",
    "map --help",
    "simplify k*1 --fuel quick",
    "batch cases.jsonl --fuel quick",
    "map maps.txt --fuel quick",
    pytest.param("optimize empty.cu --no-measure", marks=needs_clang),
    "equal k k",
    "prove own.rules",
    "rules division",
]
each_command = pytest.mark.parametrize("command", COMMANDS)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases.jsonl").write_text('{"exprs": ["k*1"]}')
    (tmp_path / "maps.txt").write_text("() -> (1)")
    (tmp_path / "empty.cu").write_text("// There is no kernel here.\n" * 200)
    (tmp_path / "own.rules").write_text("twice: a + a => a * 2")


def shell(line, **environment):
    script = line.replace("egraph-simp", '"$0" -B -m egraph_simp')
    environment = os.environ | {"PYTHONUNBUFFERED": ""} | environment
    done = subprocess.run(
        ["sh", "-c", script, sys.executable], capture_output=True, env=environment
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


@each_command
@pytest.mark.parametrize("buffering", [0, -1], ids=["unbuffered", "buffered"])
def test_a_full_stdout_is_named(command, buffering, capsys, monkeypatch):
    with open("/dev/full", "wb", buffering) as full:
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(full, write_through=True))
        assert main(command.split()) == 2
    assert capsys.readouterr().err.count("cannot write to standard output: No space") == 1


@each_command
def test_a_closed_stdout_is_named(command, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert main(command.split()) == 2
    assert "cannot write to standard output: it is closed" in capsys.readouterr().err


@needs_clang
def test_a_command_that_prints_no_result_needs_no_stdout(monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert main(["optimize", "empty.cu", "--no-measure", "-o", "out.cu"]) == 0


@pytest.mark.parametrize("command", ["simplify", "batch", "map", "optimize", "prove"])
def test_a_closed_stdin_is_named(command, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert main([command, "-"]) == 2
    assert "cannot read standard input: it is closed" in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS[3:5])
def test_reports_never_go_to_stdout_when_stderr_is_closed(command, capsys, monkeypatch):
    assert main(command.split()) == 0
    expected = capsys.readouterr().out
    monkeypatch.setattr(sys, "stderr", None)
    assert main(command.split()) == 0
    assert capsys.readouterr().out == expected


def test_python_has_nothing_left_to_complain_of_at_exit():
    message = "egraph-simp: cannot write to standard output: No space left on device\n"
    assert shell("egraph-simp --version >/dev/full") == (2, "", message)


@needs_clang
def test_a_full_stderr_fails_the_command_but_not_its_results():
    status, out, _ = shell("egraph-simp optimize empty.cu --no-measure 2>/dev/full")
    assert (status, out.count("\n")) == (2, 200)


@needs_clang
def test_a_short_write_is_noticed_without_buffering():
    line = "ulimit -f 1; egraph-simp optimize empty.cu --no-measure >out.cu"
    status, _, err = shell(line, PYTHONUNBUFFERED="1")
    assert status == 2
    assert "cannot write to standard output" in err


def test_a_closed_pipe_ends_the_command_quietly(capsys, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(["--help"]) == 141
    assert not capsys.readouterr().err


def test_results_are_utf_8_in_any_locale(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(data := io.BytesIO(), "ascii"))
    assert main(["simplify", "höhe*1", "--fuel", "quick"]) == 0
    assert data.getvalue() == "höhe\n".encode()


@needs_clang
def test_source_on_stdout_keeps_its_bytes(tmp_path, capsysbinary):
    (tmp_path / "old.cu").write_bytes(source := b"// na\xefve\r\n")
    assert main(["optimize", "old.cu", "--no-measure"]) == 0
    assert capsysbinary.readouterr().out == source


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (MemoryError(), "out of memory"),
        (OSError(errno.EMFILE, "Too many open files"), "Too many open files"),
        (ImportError("libz3.so: failed to map segment"), "libz3.so"),
    ],
)
def test_a_failure_of_the_system_is_not_a_refutation(failure, message, capsys, monkeypatch):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr("egraph_simp.cli.options.variables", fail)
    assert main(["equal", "k", "k"]) == 2
    assert message in capsys.readouterr().err


def test_a_fault_of_ours_does_not_pass_for_a_refutation(monkeypatch, capsys):
    monkeypatch.setattr("egraph_simp.cli.commands.equal.run", lambda _: [][0])
    assert main(["equal", "k", "k"]) == 2
    report = capsys.readouterr().err
    assert report.startswith("egraph-simp: internal error")
    assert "IndexError" in report
