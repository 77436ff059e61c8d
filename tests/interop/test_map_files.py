"""Finding maps in whole files, carrying on past a bad one, and domains of many constraints."""

import random

import pytest

import egraph_simp as es
from egraph_simp.cli import main
from egraph_simp.interop import IndexingMap
from egraph_simp.interop.maps import domain

TILE = "#tile-0 = affine_map<(i) -> (i mod 3)>"
LANE = '#xla.indexing_map<"(t) -> (t floordiv 32), domain: t in [0, 95]">'
BARE = "(t) -> (t),\ndomain:\nt in [0, 5]"


def found(text):
    return list(map(str, IndexingMap.parse_all(text)))


@pytest.mark.parametrize(
    "other",
    [
        "#even = affine_set<(i) : (i mod 2 == 0)>",
        '#at = loc("a//b.py":3:4)',
        "#kind = #gpu.address_space<workgroup>",
        "!call = (index) -> (index)",
        '"test.op"() {note = "\\" affine_map<(i) -> (j)>"} :\n  (index) -> (index)',
        '"test.op"() {doc = "(t) -> (t), domain: none"} : () -> ()',
        "llvm.func @affine_map(%domain: i64)",
        "module @outer\n{\n}",
        "func.func private @f\n(index) -> (index)",
        "%0 = arith.constant 1 : index // affine_map<(i) -> (",
        "{-#\n  dialect_resources: {}\n#-}",
    ],
)
def test_any_other_mlir_is_passed_over(other):
    assert found(f"{other}\n{TILE}") == found(f"{TILE}\n{other}") == [TILE]


@pytest.mark.parametrize(
    "line",
    [
        "%1 = affine.apply {}(%0)",
        "memref.dealloc %b : memref<4xf32, {}, 3>",
        "indexing_maps = [{}]",
        "!tile = memref<4xf32, {}>",
    ],
)
def test_a_map_is_found_inside_a_line(line):
    inline = TILE.partition("= ")[2]
    assert found(line.format(inline)) == [inline]


def test_a_bare_map_among_mlir_is_not_lost_in_silence():
    with pytest.raises(es.Error, match="5:1: expected"):
        found(f"{TILE}\n{BARE}\n#at = loc(unknown)")


@pytest.mark.parametrize(
    "strings",
    [
        '\n  "(t) -> (t floordiv 32),"\r\n  "domain:" // It has "one" range>\n  "t in [0, 95],"\n',
        '"(t) -> (t floor" "div 3""2), domain: t in [0, 95]" ""',
        r'"(t) -> (t floordiv 32),\0Adomain:\nt in [0, 95]"',
    ],
)
def test_adjacent_strings_are_joined(strings):
    assert found(f"%1 = xla.apply_indexing #xla.indexing_map<{strings}>(%0)") == [LANE]


def test_a_mistake_in_a_later_string_is_placed_in_the_file():
    with pytest.raises(es.Error, match=r"2:14: u is not a variable"):
        found('#xla.indexing_map<"(t) -> (t),"\n    "domain: u in [0, 1]">')


@pytest.fixture
def command(tmp_path, capsys):
    def run(text, *options):
        (path := tmp_path / "maps.txt").write_text(text)
        return main(["map", str(path), "--fuel", "quick", *options]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("affine_map<(i) -> (i floordiv 0)>", "division by zero"),
        ("affine_map<(i, j) -> (i * j)>", "not affine"),
        ("#open = affine_map<(i) -> (i", "found the end"),
        ("#none = affine_map(i)", "expected '<'"),
        ('#xla.indexing_map<"(t) -> (t), domain: t in [0, 1]>', "expected"),
        ('#xla.indexing_map<"(t) -> (t // 2), domain: t in [0, 1]">', "expected an operand"),
        ("(t) -> (t % 2), domain: t in [0, 1]", "found '%'"),
        ("(t) -> (t) doman: t in [0, 1]", "expected the end of the map"),
        ("(t) -> (t), domain: t in [0, 1]\nt = 1", "expected an operator or 'in'"),
        ("()[r] -> (r)\ndomain: r in [0, 1]\n hlo: %p = s32[] parameter(0)\n () -> ()", "source"),
    ],
)
def test_a_bad_map_is_named_and_the_others_are_printed(command, bad, message):
    status, out, err = command(f"{TILE}\n{bad}\n{LANE}\n{BARE}")
    assert (status, out) == (2, f"{TILE}\n\n{LANE}\n\n{BARE}\n")
    assert message in err
    assert err.endswith("3 of 4 maps simplified\n")


def test_a_map_that_is_read_but_not_simplified_is_placed(command, monkeypatch):
    def simplify(self, fuel, no_new_overflow):
        if self.dims[0].value == "t":
            raise es.Error("it is too hard")
        return self

    monkeypatch.setattr(IndexingMap, "simplify", simplify)
    status, out, err = command(f"\n  {LANE}\n{TILE}")
    assert (status, out) == (2, f"{TILE}\n")
    assert "maps.txt:2:3: it is too hard" in err


def test_nothing_is_composed_without_one_of_the_maps(command):
    assert command(f"{TILE}\naffine_map<(i) -> (j)>\n{TILE}", "--compose")[:2] == (2, "")


def crowded(count, *more):
    ranges = [f"{name} in [0, 499]" for name in "abcde"]
    many = [f"(a * {n + 3} + {'bc'[n % 2]}) mod {n + 31} in [1, {n + 30}]" for n in range(count)]
    entries = ", ".join([*ranges, *many, *more])
    return IndexingMap.parse(f"(a, b, c, d, e) -> (a + d mod 2), domain: {entries}")


def test_among_many_constraints_the_useful_ones_are_still_found():
    extra = "d + e in [0, 300]", "d * 2 + e * 3 in [0, 900]", "d mod 4 in [1, 1]"
    before = crowded(30, *extra)
    after = before.simplify(es.QUICK_FUEL)
    assert (len(after.constraints), str(after.results[0])) == (32, "a + 1")
    rng = random.Random(0)
    points = [[rng.randrange(200) for _ in range(5)] for _ in range(200)]
    values = list(map(before.evaluate, points))
    assert any(values) and not all(values)
    assert list(map(after.evaluate, points)) == values
    assert str(crowded(30, "d * 7 + e * 11 in [59, 59]").simplify(es.QUICK_FUEL)) == "KNOWN EMPTY"


def test_the_proofs_read_no_more_constraints_when_there_are_more(monkeypatch):
    def premises_read(count):
        sizes.clear()
        narrow = [f"(d * {n + 2} + e) mod {n + 41} in [0, 0]" for n in range(count)]
        crowded(0, *narrow).simplify(es.QUICK_FUEL)
        return sum(sizes)

    sizes, real = [], domain.Analysis
    monkeypatch.setattr(domain, "Analysis", lambda assume=(): sizes.append(len(assume)) or real())
    assert 0 < premises_read(12) == premises_read(36)
