import itertools
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from bridge_cases import model_cases
from hypothesis import given
from hypothesis import strategies as st

import egraph_simp as es
from egraph_simp.cli import main
from egraph_simp.interop import IndexingMap
from egraph_simp.interop.maps.dialect import MapDialect
from egraph_simp.interop.maps.printer import term_text
from egraph_simp.terms import ops
from egraph_simp.terms.expr import postorder
from egraph_simp.terms.types import INT

FILES = sorted((Path(__file__).parent / "maps").glob("*.txt"))
parse = IndexingMap.parse


def xla(text):
    return parse(f'#xla.indexing_map<"{text}">')


def body(indexing_map):
    return str(indexing_map).split('"')[1]


def assert_same_function(before, after, seed=0):
    """At every point of a small box, or at random ones of a large box, and just outside it."""
    rng = random.Random(seed)
    variables = [*before.dims, *before.symbols, *before.runtime]
    axes = [range(1, 30) if v.low is None else range(v.low, v.high + 1) for v in variables]
    points = list(itertools.islice(itertools.product(*axes), 300))
    points += [[rng.choice(axis) for axis in axes] for _ in range(100 * (len(points) == 300))]
    a, b = len(before.dims), len(before.dims) + len(before.symbols)
    for point in points:
        parts = point[:a], point[a:b], point[b:]
        assert after.evaluate(*parts) == before.evaluate(*parts), (before, after, point)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_spelling_is_read_simplified_and_read_again(path):
    for original in IndexingMap.parse_all(path.read_text()):
        assert parse(str(original)) == original
        text = str(original.simplify())
        assert_same_function(original, parse(text))
        assert str(parse(text)) == text


@pytest.mark.parametrize(
    "text",
    [
        "(d0)[s0] -> (d0 floordiv 6)\ndomain:\nd0 in [0, 7)\ns0 in [-1, 5)",
        "(d0) -> (d0 ceildiv 6),\ndomain:\nd0 in [0, 7],\nis_simplified: false",
        "(x){rt0} -> (min(x / 6, rt0) * 2),\ndomain:\nx in [0, 7],\nrt0 in [0, 1]",
        '#m = #xla.indexing_map<"(d0) -> (-(d0 mod 2)), domain: d0 in [0, 7]">',
        "#xla_gpu.indexing_map<(d0) -> (d0), domain: d0 in [0, 7], is_simplified: true>",
        '#xla.indexing_map<"KNOWN EMPTY">',
        "UNDEFINED",
        "() -> (3)",
        "(d0)[s0] -> (d0 mod s0)",
        "#map3 = affine_map<(i, min)[N] -> (i - (min - N), (i * N) floordiv 2)>",
    ],
)
def test_a_map_is_printed_in_its_own_dialect(text):
    assert str(parse(text)) == text


def test_a_file_holds_several_maps_however_it_was_saved():
    clean = "\n".join(path.read_text() for path in FILES)
    expected = [str(m) for path in FILES for m in IndexingMap.parse_all(path.read_text())]
    saved = "\ufeff// maps\n" + clean.replace(" ", "\t").replace("\n", "\r\n\r\n").rstrip()
    for text in (clean, saved):
        assert list(map(str, IndexingMap.parse_all(text))) == expected


def test_minus_binds_tightest_and_mod_is_never_negative():
    m = xla("(a, b) -> (-a mod 4, -a / 4, a mod -4, a mod b), domain: a in [0, 9], b in [-4, 4]")
    assert m.evaluate([1, -3]) == m.simplify().evaluate([1, -3]) == (3, -1, 1, 1)
    assert m.evaluate([10, 1]) is None
    with pytest.raises(es.Error, match="division by zero"):
        m.evaluate([1, 0])
    with pytest.raises(es.Error, match="dimensions take 2 integers"):
        m.evaluate([1])


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        ("d0 * 2 + 3 in [8, 21]", "d0 in [3, 9], d1 in [0, 9]"),
        ("d0 * -3 in [-10, 5]", "d0 in [0, 3], d1 in [0, 9]"),
        ("d0 floordiv 8 in [1, 2]", "d0 in [8, 23], d1 in [0, 9]"),
        ("d0 + d1 in [0, 500]", "d0 in [0, 99], d1 in [0, 9]"),
        ("d0 mod 8 in [5, 5]", "d0 in [5, 93], d1 in [0, 9], d0 mod 8 in [5, 5]"),
        ("d0 * 10 + d1 in [0, 249]", "d0 in [0, 24], d1 in [0, 9]"),
        (
            "d1 + d0 in [5, 70], d0 + d1 + 1 in [0, 51]",
            "d0 in [0, 50], d1 in [0, 9], d0 + d1 in [5, 50]",
        ),
    ],
)
def test_constraints_simplify_and_tighten_bounds(constraints, expected):
    m = xla(f"(d0, d1) -> (d1), domain: d0 in [0, 99], d1 in [0, 9], {constraints}")
    assert body(m.simplify()) == f"(d0, d1) -> (d1), domain: {expected}"


@pytest.mark.parametrize(
    ("constraints", "empty"),
    [
        ("d0 + d1 in [200, 300]", True),
        ("d0 * 2 + d1 * 4 in [7, 7]", True),
        ("d0 mod 2 in [0, 0], d0 mod 4 in [1, 1]", True),
        ("d0 * 7 + d1 * 11 in [59, 59]", True),
        ("d0 * 7 + d1 * 11 in [60, 60]", False),
        ("d0 in [4, 3]", True),
    ],
)
def test_an_empty_domain_is_found(constraints, empty):
    m = xla(f"(d0, d1) -> (d1), domain: d0 in [0, 99], d1 in [0, 9], {constraints}")
    assert m.is_empty() == (body(m.simplify()) == "KNOWN EMPTY") == empty


def test_constraints_on_one_sum_merge_whatever_its_sign_offset_and_factor():
    head = "(a, b) -> (a), domain: a in [0, 99], b in [0, 99]"
    spellings = ["5 - a + b in [0, 12]", "b * 2 - a * 2 + 1 in [-9, 16]", "a - b in [-7, 5]"]
    for constraints in [*spellings, "b - a in [-5, 50], (a - b) ceildiv 2 + a - a in [-3, 40]"]:
        assert body(xla(f"{head}, {constraints}").simplify()) == f"{head}, a - b in [-7, 5]"


def test_no_negative_divisor_or_constant_beyond_64_bits_is_brought_in():
    m = xla("(a, b) -> (b + a ceildiv 3), domain: a in [-6, 6], b in [0, 9]")
    assert not re.search("div -", str(m.simplify()))
    m = parse(f"affine_map<(d0) -> ((d0 floordiv {2**40}) floordiv {2**40})>")
    assert max(map(int, re.findall("[0-9]+", str(m.simplify())))) < 2**63


def test_the_maps_of_a_whole_module_are_found():
    maps = [
        "#map = affine_map<(d0) -> (d0 + 1)>",
        '#xla.indexing_map<"(d0) -> (d0 / 2), domain: d0 in [0, 5]">',
    ]
    module = f"""// -----// IR Dump //----- //
        #set = affine_set<(d0) : (d0 >= 0)>
        {maps[0]}
        module @m attributes {{note = "affine_map"}} {{
          %1 = xla.apply_indexing {maps[1]}(%0)
          %2 = affine.apply #map(%1)
        }}"""
    assert list(map(str, IndexingMap.parse_all(module))) == maps
    with pytest.raises(es.Error, match="holds no affine_map"):
        parse("module {\n}")


def test_symbols_compose_in_mlirs_order():
    inner = parse("affine_map<(d0)[s0] -> (d0 + s0, d0 - s0)>")
    outer = parse("affine_map<(d0, d1)[s0, s1] -> (d0 + s1, d1 - s0)>")
    assert (
        str(inner.compose(outer)) == "affine_map<(d0)[s0, s1, s2] -> (d0 + s2 + s1, d0 - s2 - s0)>"
    )


def test_results_use_the_constraints():
    m = xla("(d0) -> (d0 mod 2), domain: d0 in [0, 99], d0 mod 4 in [1, 1]")
    assert body(m.simplify()).startswith("(d0) -> (1),")


def test_the_order_of_operands_and_constraints_does_not_show():
    head = "(a, b) -> ({}), domain: a in [0, 9], b in [0, 9], {}, {}"
    first = xla(head.format("a * 3 + b", "a + b in [1, 12]", "a mod 3 in [0, 1]"))
    second = xla(head.format("b + 3 * a", "a mod 3 in [0, 1]", "b + a in [1, 12]"))
    assert str(first.simplify()) == str(second.simplify())


def test_a_reshape_and_its_inverse_compose_to_the_identity():
    split = xla("(d0) -> (d0 floordiv 6, d0 mod 6), domain: d0 in [0, 23]")
    merge = xla("(d0, d1) -> (d0 * 6 + d1), domain: d0 in [0, 2], d1 in [0, 5]")
    assert body(split.compose(merge).simplify()) == "(d0) -> (d0), domain: d0 in [0, 17]"
    assert body(split.compose(xla("KNOWN EMPTY"))) == "KNOWN EMPTY"
    assert parse("UNDEFINED").compose(split).is_undefined()
    with pytest.raises(es.Error, match="2 results, but the second has 1"):
        split.compose(split)


def test_composition_keeps_symbols_apart():
    m = xla(
        "(d0)[s0]{rt0} -> (d0 + s0 * 2 - rt0), domain: d0 in [0, 9], s0 in [0, 2], rt0 in [0, 1]"
    )
    twice = parse(str(m.compose(m)))
    assert body(twice).startswith("(d0)[s0, s1]{rt0, rt1} ->")
    for d, s0, s1, r0, r1 in itertools.product(range(10), range(3), range(3), (0, 1), (0, 1)):
        assert twice.evaluate([d], [s1, s0], [r1, r0]) == m.evaluate(
            m.evaluate([d], [s0], [r0]), [s1], [r1]
        )


def test_unused_variables_go_unless_a_constraint_ties_them():
    ranges = ", ".join(f"{name} in [0, 9]" for name in ("d0", "d1", "s0", "s1", "s2", "rt0"))
    head = f"(d0, d1)[s0, s1, s2]{{rt0}} -> (d1 + s2), domain: {ranges}, s1 + s2 in [3, 4]"
    assert body(xla(f"{head}, s0 + rt0 in [0, 1]").remove_unused(dims=True)) == (
        "(d0)[s0, s1] -> (d0 + s1), domain: d0 in [0, 9], s0 in [0, 9], s1 in [0, 9],"
        " s0 + s1 in [3, 4]"
    )
    assert len(xla(head).remove_unused().dims) == 2
    assert list(map(str, xla(head).unused(dims=True))) == ["d0", "s0", "rt0"]
    assert xla(f"{head}, s0 + rt0 in [20, 30]").remove_unused().is_empty()


def random_affine(rng, depth, divisors=("2", "3", "4", "8")):
    if depth == 0:
        return rng.choice(["d0", "d1", "s0", "d0", str(rng.randint(-5, 9))])
    a, b = (random_affine(rng, rng.randrange(depth), divisors) for _ in range(2))
    sign = rng.choice(["floordiv", "ceildiv", "mod", "*"])
    return rng.choice([f"({a} {rng.choice('+-')} {b})", f"({a} {sign} {rng.choice(divisors)})"])


def test_random_maps_keep_their_domain_and_values():
    for seed in range(60):
        rng = random.Random(seed)
        results = ", ".join(random_affine(rng, 4) for _ in range(2))
        constraints = [
            f"{random_affine(rng, 3)} in [{(low := rng.randint(-6, 3))}, {low + rng.randrange(9)}]"
            for _ in range(rng.randrange(3))
        ]
        domain = ", ".join(["d0 in [-4, 9], d1 in [0, 5], s0 in [0, 1]", *constraints])
        m = xla(f"(d0, d1)[s0] -> ({results}), domain: {domain}")
        text = str(m.simplify())
        assert "min" not in text and "max" not in text
        assert_same_function(m, parse(text))


def simplified_mlir_maps():
    for seed in range(60):
        rng = random.Random(seed)
        results = ", ".join(random_affine(rng, 5, ("2", "6", "s0")) for _ in range(2))
        m = parse(f"affine_map<(d0, d1)[s0] -> ({results})>")
        yield m, str(m.simplify())


def test_mlir_maps_stay_affine():
    for m, text in simplified_mlir_maps():
        assert_same_function(m, parse(text))


@pytest.mark.skipif(not shutil.which("mlir-opt"), reason="mlir-opt is not installed")
def test_mlir_itself_reads_the_output_and_folds_it_to_the_same_values():
    for point in ([7, -12, 5], [-31, 8, 3]):
        lines, expected = [], []
        for k, (m, text) in enumerate(simplified_mlir_maps()):
            constants = [f"%c{i} = arith.constant {v} : index" for i, v in enumerate(point)]
            lines += [f"func.func @f{k}() -> index {{", *constants]
            lines += [f"%r = affine.min {text}(%c0, %c1)[%c2]", "return %r : index }"]
            expected.append(min(m.evaluate(point[:2], point[2:])))
        folded = subprocess.check_output(
            ["mlir-opt", "--canonicalize"], input="\n".join(lines), text=True
        )
        assert [int(p.split()[0]) for p in folded.split("arith.constant")[1:]] == expected


def test_the_models_go_through_xlas_text():
    foreign = {ops.BITAND, ops.BITOR, ops.XOR, ops.INVERT, ops.SHL, ops.SHR}
    foreign |= {ops.TDIV, ops.TMOD, ops.WHERE, ops.ABS}
    for case in model_cases():
        kept = [
            t for t in case.terms if t.type is INT and not foreign & {n.op for n in postorder([t])}
        ]
        results = ", ".join(term_text(term, MapDialect(division="/")) for term in kept)
        ranges = ", ".join(f"{v} in [{v.low}, {v.high or 2**31}]" for v in case.variables)
        m = xla(f"({', '.join(map(str, case.variables))}) -> ({results}), domain: {ranges}")
        for point in case.points:
            values = tuple(es.evaluate(term, point) for term in kept)
            assert parse(str(m)).evaluate([point[v.value] for v in case.variables]) == values


def test_depth_is_no_obstacle():
    text = f"affine_map<(d0) -> ({'(' * 5000}d0{' + 1)' * 5000})>"
    assert str(parse(text).simplify()) == "affine_map<(d0) -> (d0 + 5000)>"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1:1: expected a map"),
        ("(d0) -> (d1), domain: d0 in [0, 1]", "1:10: d1 is not a variable"),
        ("(d0, d0) -> ()", "1:6: d0 is declared twice"),
        ("(d0, d1) -> (d0),\ndomain: d0 in [0, 1]", "no range for d1"),
        ("(d0) -> (d0),\ndomain: d0 in [0 1]", "2:18: expected ','"),
        ("affine_map<(d0) -> (d0 mod 0)>", "1:24: division by zero"),
        ("affine_map<(d0) -> (d0 * d0)>", r"d0\*d0 is not affine"),
        ("affine_map<(d0) -> (min(d0, 1))>", "MLIR has no 'min'"),
        ("affine_map<(d0) -> (d0)", "expected '>', found the end"),
        (
            "()[s0] -> (s0)\ndomain:\ns0 in [0, 1]\n hlo: %p",
            "4:2: the source of a runtime variable",
        ),
        ("UNDEFINED UNDEFINED", "holds 2 maps"),
    ],
)
def test_refuses(text, message):
    with pytest.raises(es.Error, match=message):
        parse(text)


@given(
    st.sampled_from(FILES),
    st.integers(0, 400),
    st.integers(0, 6),
    st.text('d0s,()[]-"# ٣*', max_size=3),
)
def test_a_damaged_file_gives_maps_or_an_error(path, at, cut, insert):
    text = path.read_text()
    at %= len(text)
    try:
        maps = IndexingMap.parse_all(text[:at] + insert + text[at + cut :])
    except es.Error as error:
        assert str(error)
    else:
        assert [str(parse(str(m))) for m in maps] == list(map(str, maps))
        assert all(parse(str(m.simplify(es.QUICK_FUEL).remove_unused())) for m in maps)


def test_the_command(tmp_path, capsys):
    path = tmp_path / "maps.txt"
    path.write_text(
        "affine_map<(d0)[s0] -> (d0 floordiv 4, d0 mod 8 mod 4)>\n"
        "affine_map<(d0, d1) -> (d0 * 4 + d1)>"
    )
    assert main(["map", str(path)]) == 0
    assert capsys.readouterr().out == (
        "affine_map<(d0)[s0] -> (d0 floordiv 4, d0 mod 4)>\naffine_map<(d0, d1) -> (d0 * 4 + d1)>\n"
    )
    assert main(["map", str(path), "--compose", "--remove-unused"]) == 0
    assert capsys.readouterr().out == "affine_map<(d0) -> (d0)>\n"
    path.write_text("UNDEFINED\n(d0) -> (")
    assert main(["map", str(path)]) == 2
    out, err = capsys.readouterr()
    assert out == "UNDEFINED\n" and "maps.txt:2:10: expected an operand" in err


def test_the_constructor_points_to_parse():
    with pytest.raises(es.Error, match=r"IndexingMap\.parse"):
        IndexingMap("(d0) -> (d0), domain: d0 in [0, 3]")


def test_a_map_gains_no_negative_dividend_unless_overflow_is_allowed():
    given = IndexingMap.parse(
        "(d0, d1) -> ((d0 * 7 + d1) mod 8), domain: d0 in [0, 9], d1 in [0, 9]"
    )
    assert "d0 * 7 + d1" in str(given.simplify())
    assert "d1 - d0" in str(given.simplify(no_new_overflow=False))


def test_a_constraint_is_not_multiplied_out_beyond_32_bits():
    domain = "d0 in [4000000, 4000100], d1 in [0, 999], (d0 - 4000000) * 1000 + d1 in [5, 70500]"
    simple = IndexingMap.parse(f"(d0, d1) -> (d0, d1), domain: {domain}").simplify()
    assert [(low, high) for _, low, high in simple.constraints] == [(5, 70500)]
