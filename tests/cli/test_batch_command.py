import itertools
import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from egraph_simp.cli import cases, main
from egraph_simp.terms.inputs import Reader

MODELS = Path(__file__).parents[2] / "bench/data/models.jsonl"
GOOD = b'{"id": "good", "vars": {"i": [0, null]}, "assume": ["i < n"], "exprs": ["i % n"]}'
ANSWER = {"id": "good", "simplified": ["i"]}


@pytest.fixture
def batch(capsys, tmp_path):
    def run(data, *args):
        path = tmp_path / "cases.jsonl"
        path.write_bytes(data)
        status = main(["batch", str(path), *map(str, args)])
        out, err = capsys.readouterr()
        return status, [json.loads(line) for line in out.splitlines()], err

    return run


def test_a_bom_crlf_tabs_and_blank_lines(batch):
    status, answers, _ = batch(b"\xef\xbb\xbf\r\n" + GOOD + b"\r\n \r\n\t" + GOOD)
    assert (status, answers) == (0, [ANSWER, ANSWER])


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_each_kind_of_line_end_counts_once(batch, end):
    status, answers, _ = batch(end.join([GOOD, b"", b'{"exprs": ["x"]}', b""]))
    assert (status, answers) == (0, [ANSWER, {"id": 3, "simplified": ["x"]}])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"exprs": ["x"', "not JSON"),
        (b'{"exprs": ["\xff"]}', "byte 13 is invalid; save it as UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b'["x"]', "JSON object"),
        (b'{"expr": "x"}', 'needs "exprs"'),
        (b'{"exprs": ["x"], "variables": {}}', 'is "vars"'),
        (b'{"exprs": "x"}', "list of strings"),
        (b'{"exprs": ["x"], "assume": [{}]}', "list of strings"),
        (b'{"exprs": ["x"], "vars": [0, 1]}', "must map each name"),
        (b'{"exprs": ["x"], "vars": {"x": [2, 1]}}', "empty"),
        (b'{"exprs": ["x"], "id": NaN}', '"id"'),
        (b'{"exprs": ["x + \\u0000"]}', "expected an operand"),
        (b'{"exprs": ["x"], "assume": ["x < 0", "x > 0"]}', "contradicts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_reported_and_the_others_are_done(batch, line, message):
    status, (first, bad, last), err = batch(b"\n".join([GOOD, b"", line, GOOD]), "--fuel", "quick")
    assert (status, first, last) == (2, ANSWER, ANSWER)
    assert message in bad["error"]
    assert bad["line"] == 3
    assert "simplified" not in bad
    assert "line 3: " in err


def test_a_log_gets_progress_lines(batch, monkeypatch):
    monkeypatch.setattr("egraph_simp.cli.commands.batch._SECONDS_PER_LOG_LINE", -1)
    assert batch(GOOD + b"\n" + GOOD)[2].splitlines() == [
        "1 of 2 cases done",
        "2 of 2 cases done",
        "2 of 2 cases simplified",
    ]


def test_real_kernels_verify(batch):
    lines = MODELS.read_bytes().splitlines()[::25]
    status, answers, err = batch(b"\n".join(lines), "--backend", "host")
    assert status == 0
    assert [(a["verified"], a["backend"]) for a in answers] == [(True, "host")] * 10
    assert "10 of 10 cases simplified, 10 verified" in err


def test_a_mismatch_exits_1_and_spares_its_neighbours(batch, false_rules):
    too_wide = b'{"exprs": ["x + 2**200"], "vars": {"x": [0, 1]}}'
    data = b"\n".join([b'{"exprs": ["a // 7"]}', too_wide, GOOD])
    status, answers, _ = batch(data, "--verify", "--rules", false_rules)
    assert status == 1
    assert [a["verified"] for a in answers] == [False, False, True]
    assert "a = " in answers[0]["counterexample"]
    assert "128 bits" in answers[1]["error"]


def test_jobs_keep_the_order_and_the_answers(batch, tmp_path):
    rules = tmp_path / "own.rules"
    rules.write_text("operator twice(a) = a + a\n    cost 1\n")
    lines = [{"id": i, "exprs": [f"twice(x)*{i} // 4"]} for i in range(60)]
    data = "\n".join(map(json.dumps, lines)).encode() + b"\nbad"
    alone = batch(data, "--fuel", "quick", "--rules", rules)
    assert [a["id"] for a in alone[1]] == [*range(60), None]
    assert batch(data, "--fuel", "quick", "--rules", rules, "--jobs", 2)[:2] == alone[:2]


def test_each_answer_comes_before_the_next_line_is_needed():
    command = [sys.executable, "-m", "egraph_simp", "batch", "-", "--fuel", "quick"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for _ in range(2):
            process.stdin.write(GOOD + b"\n")
            process.stdin.flush()
            assert json.loads(process.stdout.readline()) == ANSWER
    assert process.returncode == 0


def test_an_endless_input_is_read_only_a_little_ahead():
    lines = ((number, GOOD) for number in itertools.count(1))
    with closing(cases.answers(lines, {"fuel": 1, "rules": None}, None, jobs=2)) as stream:
        assert list(itertools.islice(stream, 100)) == [(n, ANSWER) for n in range(1, 101)]
    assert next(lines)[0] < 200


def test_a_crash_on_one_line_spares_the_others(batch, monkeypatch):
    monkeypatch.setattr(cases, "Reader", lambda names, _: Reader(names) if names else 1 / 0)
    status, (bad, good), _ = batch(b'{"exprs": ["x"]}\n' + GOOD, "--fuel", "quick")
    assert (status, good) == (2, ANSWER)
    assert bad["error"].startswith("internal error, ZeroDivisionError")


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_ends_quietly_with_whole_lines_and_no_litter(tmp_path, jobs):
    path, scratch = tmp_path / "cases.jsonl", tmp_path / "scratch"
    path.write_bytes((GOOD + b"\n") * 10_000)  # more answers than a pipe holds
    scratch.mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "egraph_simp", "batch", path, "--fuel", "quick", "--jobs", jobs],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        bufsize=0,
    ) as process:
        first = process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        out, err = process.communicate()
    assert process.returncode == 130
    assert b"Traceback" not in err
    assert all(json.loads(line) == ANSWER for line in (first + out).splitlines())
    assert not list(scratch.iterdir())


def test_bad_options_and_a_missing_file(batch, capsys):
    assert batch(GOOD, "--jobs", 0)[:2] == batch(GOOD, "--fuel", -1)[:2] == (2, [])
    assert batch(GOOD, "--jobs", 2**40)[:2] == (2, [])
    assert main(["batch", "missing.jsonl"]) == 2
    assert "cannot read missing.jsonl" in capsys.readouterr().err
