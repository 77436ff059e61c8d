"""A file is written whole or not at all, and read only as far as its limit."""

import errno
import io
import os
import stat

import pytest
from cuda_checks import needs_clang

import egraph_simp as es
from egraph_simp import files
from egraph_simp.cli import main

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it uses links, modes and devices")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("existing", [{}, {"out.dot": "before"}], ids=["new", "existing"])
@pytest.mark.parametrize(
    "command",
    [
        ["simplify", "k % 6 % 3", "--draw"],
        pytest.param(["optimize", "/dev/null", "--no-measure", "-o"], marks=needs_clang),
    ],
    ids=lambda command: command[0],
)
def test_a_full_disk_changes_nothing(command, existing, tmp_path, monkeypatch, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, "the disk is full")

    for name, text in existing.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(os, "fsync", full)
    assert main([*command, "out.dot"]) == 2
    assert "cannot write out.dot: the disk is full" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == existing


def test_a_link_and_a_mode_survive_and_the_name_may_be_long(tmp_path):
    target = tmp_path / ("n" * 255)
    target.touch(0o600)
    os.symlink(target, "link")
    files.write_whole("link", b"new")
    assert os.path.islink("link")
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        files.write_whole("pipe", b"through")
        assert reader.read() == b"through"


@pytest.mark.parametrize("name", ["loop", ".", "no/folder", "nul\0"])
def test_a_name_that_is_no_file_is_an_error(name):
    os.symlink("loop", "loop")
    with pytest.raises(es.Error, match="cannot write"):
        files.write_whole(name, b"")
    with pytest.raises(es.Error, match="cannot read"):
        files.read_bytes(name)


def test_the_limit_is_exact(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", limit := 2 << 20)
    assert len(files.read_stream(io.BytesIO(bytes(limit)), "data")) == limit
    with pytest.raises(es.Error, match="data is over the limit of 2 MiB"):
        files.read_stream(io.BytesIO(bytes(limit + 1)), "data")


@pytest.mark.parametrize(
    "command",
    [
        "map /dev/zero",
        "batch /dev/zero",
        "optimize /dev/zero",
        "optimize /dev/null --backend host --launches /dev/zero",
        "simplify k --cost /dev/zero",
    ],
)
def test_a_file_with_no_end_is_refused(command, capsys):
    assert main(command.split()) == 2
    assert "over the limit of" in capsys.readouterr().err


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_bad_byte_is_named_by_its_line(end):
    assert files.decoded(b"\xef\xbb\xbfa\r\nb\rc", "text") == "a\nb\nc"
    with pytest.raises(es.Error, match=r"text is not UTF-8 text: line 3 .* save it as UTF-8"):
        files.decoded(b"\xef\xbb\xbfa" + 2 * end + b"\xe9", "text")


def test_an_error_shows_where_an_invisible_character_stands():
    with pytest.raises(es.Error) as caught:
        files.parsed_json("[1,\t\x1b[0m\0]", "data")
    assert str(caught.value).splitlines()[1:] == ["  [1, \ufffd[0m\ufffd]", "      ^"]
