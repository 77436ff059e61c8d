"""Pictures of the e-graph, and notebook displays."""

import math
import re
import shutil
from xml.etree import ElementTree

import pytest

import egraph_simp as es
from egraph_simp.cli import main
from egraph_simp.terms import ops
from egraph_simp.terms.expr import leaf
from egraph_simp.terms.types import INT

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot")
ORANGE, BLUE = "#ffd166", "#cfe3f7"
TAGS = {"p", "div", "table", "tr", "th", "td", "code", "br"}
HOSTILE = '<b onclick="x">&\\N"]; evil [label="</b>'


@pytest.fixture(scope="module")
def report():
    rules = es.parse_rules("swap: min(x, y) ^ max(x, y) => x ^ y")
    return es.Simplifier({"tx": (0, 127)}, rules=rules).report(
        ["(min(a, b) ^ max(a, b)) * c", "(bx*128 + tx) // 128 < c"]
    )


def source(report, tmp_path):
    report.draw(tmp_path / "graph.dot")
    return (tmp_path / "graph.dot").read_text(encoding="utf-8")


def labels(text, colour):
    nodes = re.findall(rf'label=("[^"]*"|\w+)[^\]]*fillcolor="{colour}"', text)
    return {label.strip('"') for label in nodes}


def text_of(markup):
    """Fails unless the markup is well formed."""
    tree = ElementTree.fromstring(f"<p>{markup.replace('<br>', '<br/>')}</p>")
    assert {node.tag for node in tree.iter()} <= TAGS
    return " ".join(tree.itertext())


def test_the_result_is_highlighted_beside_what_it_replaced(report, tmp_path):
    text = source(report, tmp_path)
    assert {"a ^ b\nby swap", "bx", "•*c"} <= labels(text, ORANGE)
    assert {"min(a, b)", "max(a, b)", "•//128"} <= labels(text, BLUE)
    (box,) = (box for box in text.split("subgraph") if "•//128" in box)
    assert "label=bx" in box


@pytest.mark.parametrize("fuel", [0, es.QUICK_FUEL, 25, 120, es.DEFAULT_FUEL, math.inf])
def test_there_is_a_picture_at_every_fuel(fuel, tmp_path):
    text = source(es.Simplifier(fuel=fuel).report("x*8 // 4 - y*y"), tmp_path)
    assert ("•//4" in labels(text, BLUE if fuel else ORANGE)) and "y*y" in labels(text, ORANGE)


def test_a_large_graph_is_cut_and_says_so(tmp_path):
    rules = es.parse_rules("turn: (x ^ y) ^ z <=> x ^ (y ^ z)")
    report = es.Simplifier(rules=rules, fuel=20_000).report(" ^ ".join("abcdefgh"))
    assert re.search(r"e-nodes: 1\d\d of \d+", source(report, tmp_path))


@pytest.mark.parametrize("fuel", [es.QUICK_FUEL, es.DEFAULT_FUEL])
def test_a_deep_term_is_drawn_from_the_top(fuel, tmp_path):
    term = es.var("x")
    for i in range(1200):
        term = term * term ^ i
    assert "• ^ 1199" in labels(source(es.Simplifier(fuel=fuel).report(term), tmp_path), ORANGE)


@needs_dot
@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF")])
def test_images(report, tmp_path, suffix, start):
    report.draw(str(path := tmp_path / f"graph.{suffix}"))
    assert path.read_bytes().startswith(start) and list(tmp_path.iterdir()) == [path]


@needs_dot
def test_no_name_is_read_as_markup(tmp_path):
    names = [leaf(ops.VAR, INT, name) for name in ("<b>x</b>", 'a\\N"];b["')]
    es.Simplifier().report(names).draw(path := tmp_path / "graph.svg")
    texts = [node.text for node in ElementTree.parse(path).iter() if node.tag.endswith("}text")]
    assert all(texts.count(name.value) == 2 for name in names)


def test_without_dot(report, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(es.Error, match=r"`dot` is not on the PATH.*\.dot file"):
        report.draw(tmp_path / "graph.svg")
    assert not list(tmp_path.iterdir())
    assert source(report, tmp_path).startswith("digraph")


@pytest.mark.parametrize(
    ("path", "cause"),
    [("graph", "must end in .svg"), ("no/graph.dot", "cannot write"), (None, "takes a path")],
)
def test_bad_paths(report, path, cause, tmp_path):
    with pytest.raises(es.Error, match=cause):
        report.draw(path and tmp_path / path)


def test_the_command_line(tmp_path, capsys):
    path = tmp_path / "graph.dot"
    assert main(["simplify", "x % 8 % 4", "--explain", "--draw", str(path)]) == 0
    out, err = capsys.readouterr()
    assert out == "x%4\n" and "drop inner remainder" in err and path.exists()


LONG_CHAIN = [f"(a{i}*8 + t) // 8 + 3*b{i}" for i in range(6)] + [
    "(x*n + t) // n",
    "min(p, q) ^ max(p, q)",
]


@pytest.fixture(scope="module")
def long_explanation():
    rules = es.parse_rules("swap: min(x, y) ^ max(x, y) => x ^ y")
    return es.Simplifier({"t": (0, 7), "n": (8, 99)}, rules=rules).report(LONG_CHAIN).explanation


@pytest.mark.parametrize("display", [str, repr, lambda e: text_of(e._repr_html_())])
def test_a_long_chain_shows_its_rules_and_its_largest_savings(long_explanation, display):
    explanation, costs = long_explanation, long_explanation.costs
    shown = re.findall(r"(\d+)\. ([a-z ]*[a-z])[^[]*\[cost (-\d+)]", text := display(explanation))
    assert len(shown) == 5 and f"5 of {len(explanation)} steps shown" in text
    assert {("rule swap", "-2"), ("divide out", "-22")} <= {row[1:] for row in shown}
    for number, name, change in shown:
        assert name.endswith(explanation[int(number) - 1].name)
        assert int(change) == costs[int(number)] - costs[int(number) - 1]
    whole = display(explanation.full)
    assert re.findall(r"(\d+)\. ", whole) == [str(n + 1) for n in range(len(explanation))]
    assert "steps shown" not in whole and list(explanation.full) == list(explanation)


def test_many_inputs_are_listed_only_in_full(long_explanation):
    assert "input:  and 4 more" in str(long_explanation)
    assert str(long_explanation.full).count("input: ") == len(LONG_CHAIN)


def test_the_command_line_prints_every_step_on_request(capsys):
    for flag, is_short in (("--explain", True), ("--explain-all", False)):
        assert main(["simplify", *LONG_CHAIN[:6], "--var", "t=0..7", flag]) == 0
        text = capsys.readouterr().err
        assert ("steps shown" in text, text.count("divide out")) == (is_short, 6 - is_short)


def test_notebook_displays(report):
    assert text_of(report.inputs[1]._repr_html_()) == "(bx*128 + tx)//128 < c 0 <= tx <= 127"
    summary = text_of(report._repr_html_())
    assert all(str(term) in summary for term in (*report.inputs, *report.results))
    assert "rules fired: swap" in summary
    steps = text_of(report.explanation._repr_html_())
    assert "rule swap" in steps and "since 0 <= tx < 128" in steps


def test_notebook_displays_escape_everything():
    name = leaf(ops.VAR, INT, HOSTILE, 0, 7)
    report = es.Simplifier().report(name % 8)
    for shown in (name, report, report.explanation):
        assert HOSTILE in text_of(shown._repr_html_())
