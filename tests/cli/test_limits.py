"""Each way in refuses input beyond a limit before it builds anything."""

import io
import json
import sys

import pytest

import egraph_simp as es
from egraph_simp import files
from egraph_simp.cli import main
from egraph_simp.interop import from_c
from egraph_simp.terms import size

# The mistake at the front would be named first if the texts were read before they were counted.
TEXTS = ["@", *(f"k * {n}" for n in range(60))]
SUM = " + ".join(TEXTS)


@pytest.mark.parametrize("read", [es.simplify, from_c])
@pytest.mark.parametrize("texts", [SUM, TEXTS], ids=["one", "together"])
def test_subterms_are_counted_first(read, texts, monkeypatch):
    monkeypatch.setattr(size, "MAX_TERMS", 100)
    with pytest.raises(es.Error, match="more than 100 distinct subterms"):
        read(texts)


@pytest.mark.parametrize(
    ("command", "given"),
    [
        (["simplify", "-", "--fuel", "0"], "\n".join(TEXTS)),
        (["simplify", "-", "--syntax", "c"], "\n".join(TEXTS)),
        (["equal", SUM, "k"], ""),
        (["batch", "-"], json.dumps({"exprs": TEXTS})),
        (["map", "-"], f"affine_map<(k) -> ({SUM})>"),
        (["prove", "-"], f"long: {SUM} => k"),
    ],
    ids=["text", "c", "equal", "batch", "map", "prove"],
)
def test_each_command_counts_first(command, given, monkeypatch, capsys):
    monkeypatch.setattr(size, "MAX_TERMS", 100)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
    assert main(command) == 2
    assert "more than 100 distinct subterms" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["prove -", "prove big.rules", "rules --rules big.rules"])
def test_a_rule_file_has_a_limit(command, tmp_path, monkeypatch, capsys):
    data = b"#" * (files.MAX_BYTES + 1)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "big.rules").write_bytes(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert main(command.split()) == 2
    assert "is over the limit of 64 MiB" in capsys.readouterr().err


def test_too_long_a_line_of_a_batch_spares_the_next(tmp_path, capsys):
    with open(path := tmp_path / "cases.jsonl", "wb") as file:
        file.seek(files.MAX_BYTES + (3 << 20))
        file.write(b'\n{"exprs": ["k*1"]}')
    assert main(["batch", str(path), "--fuel", "quick"]) == 2
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert first["error"] == "the line is over the limit of 64 MiB"
    assert second == {"id": 2, "simplified": ["k"]}
