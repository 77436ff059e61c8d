import importlib
import json
import pickle
from importlib import resources
from pathlib import Path

import pytest

import egraph_simp as es
from egraph_simp.cost.choose import cost_model
from egraph_simp.cost.model import FAMILIES, Operand
from egraph_simp.cost.targets import TARGETS, form_of
from egraph_simp.cost.total import total_cost
from egraph_simp.lowering.launch import sass
from egraph_simp.normal.analysis import Analysis

VARIABLES = {
    **dict.fromkeys("xyzw", (1, 1000)),
    **dict.fromkeys("abc", "float32"),
    "s": (-1000, 1000),
    "big": (0, 2**40),
}
needs_sass = pytest.mark.skipif(not sass.available(), reason="needs the cuda extra")


def cost(model, *texts):
    roots = [es.parse(text, VARIABLES) for text in texts]
    return total_cost(roots, cost_model(model), Analysis().bounds)


def stored(arch):
    return json.loads(resources.files("egraph_simp.cost").joinpath(f"{arch}.json").read_text())


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    return importlib.import_module


@pytest.mark.parametrize(
    ("op", "operands", "form"),
    [
        ("div", [(0, 2**32 - 1), 8], "u32 power_of_two"),
        ("div", [(0, 2**32), 12], "u64 constant"),
        ("div", [(0, 99), 7], "u32 long_constant"),
        ("div", [(0, 99), 3], "u32 constant"),
        ("div", [(0, 99), 0], "u32 constant"),
        ("div", [(0, 99), -8], "i32 constant"),
        ("div", [8, (1, 99)], "u32"),
        ("mod", [(-(2**31), 5), (1, 9)], "i32"),
        ("mod", [(-1, 2**31), (1, 9)], "i64"),
        ("add", [(0, 2**31), (0, 2**31)], "u64"),
        ("add", [(0, None), (None, 0)], "i64"),
        ("mul", [4, (0, 99)], "u32 power_of_two"),
        ("mul", [(0, 2**20), (0, 2**20)], "wide"),
        ("shl", [(0, 1), (0, 10**12)], "u64"),
    ],
)
def test_operands_choose_a_column(op, operands, form):
    described = [
        Operand("int", o) if isinstance(o, int) else Operand("int", None, *o) for o in operands
    ]
    assert form_of(op, described) == form


@pytest.mark.parametrize("arch", TARGETS)
def test_every_operator_is_measured(arch):
    assert FAMILIES.keys() - stored(arch)["weights"].keys() == {"gcd"}, "run bench/cost_tables.py"
    assert cost(arch, "gcd(x, y)") == 40


@pytest.mark.parametrize("arch", TARGETS)
def test_division_by_width_sign_and_divisor(arch):
    rising = ["x // 8", "x // 12", "x // 7", "big // 12", "x // y", "s // y", "tdiv(s, y)"]
    costs = [cost(arch, text) for text in rising]
    assert costs == sorted(set(costs))
    assert cost(arch, "x // y", "x % y") == cost(arch, "x // y") + 2


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize(
    ("texts", "instructions"),
    [
        (["x*y + z"], 1),
        (["x + y + z"], 1),
        (["x & y ^ z"], 1),
        (["x + y + z + w"], 2),
        (["x*y + z*w"], 2),
        (["x*y + z", "x*y"], 2),
        (["fma(-a, abs(b), c)"], 1),
        (["a*b + c"], 2),  # fusing these would change the rounding
        (["-a"], 1),
    ],
)
def test_what_fits_one_instruction(arch, texts, instructions):
    assert cost(arch, *texts) == instructions


def test_a_free_operation_still_loses_a_tie():
    assert 0 < cost("sm_90", "abs(x)") < 1


def test_a_table_over_a_target():
    model = pickle.loads(pickle.dumps(cost_model({"$base": "sm_90", "mul": {"variable": 5}})))
    assert cost(model, "x*y + z") == 6
    assert cost(model, "x*3 + z") == 1
    assert cost(model, "big // 12") == cost("sm_90", "big // 12")
    assert cost(model, "x // y", "x % y") == cost("sm_90", "x // y") + 6


@needs_sass
def test_the_stored_table_is_what_the_script_measures(bench):
    tables = bench("cost_tables")
    terms = [t for t in tables.samples() if t.op.family == "tmod" and t.args[0].high]
    measured = tables.measure(list(tables.experiments(terms)), "sm_90")
    if measured["nvrtc"] != stored("sm_90")["nvrtc"]:
        pytest.skip("the tables were measured with another NVRTC")
    for table in ("weights", "remainders"):
        assert len(measured[table]["tmod"]) > 4
        assert measured[table]["tmod"].items() <= stored("sm_90")[table]["tmod"].items()


@needs_sass
def test_a_probe_counts_only_arithmetic(bench):
    probes = bench("sass_probe")
    expected = {"x": 0, "x*y + z": 1, "a*b + c": 2, "where(x < y, z, w)": 2, "big + x": 2}
    texts = [probes.probe([es.parse(text, VARIABLES)]) for text in expected]
    counts = probes.count(texts, "sm_90")
    assert [counts[text] for text in texts] == list(expected.values())


def test_rank_correlation_shares_tied_ranks(bench):
    correlation = bench("cost_accuracy").rank_correlation
    assert correlation([1, 5, 900], [3, 2, 1]) == pytest.approx(-1)
    assert correlation([1, 2, 2, 3], [1, 2, 3, 4]) == pytest.approx(0.9**0.5)
