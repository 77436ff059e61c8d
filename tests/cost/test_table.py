import json
import math
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from egraph_simp.cost.choose import cost_model
from egraph_simp.cost.model import KINDS, CostModel, Operand
from egraph_simp.errors import Error

X = Operand("int", None, 0, 1000)

# The format is released: this text must keep its meaning.
STORED = """{
\t"$base": "portable",

  "mul": {"constant": 3, "variable": 5.5},
  "mod": 30,
  "where": 0
}
"""


def constant(value):
    return Operand("int", value, value, value)


@pytest.mark.parametrize(
    ("op", "divisor", "weight"),
    [
        ("div", constant(8), 1),
        ("tmod", constant(12), 4),
        ("div", constant(-8), 4),
        ("mod", X, 20),
        ("ceildiv", constant(8), 2),
        ("ceildiv", X, 21),
        ("gcd", X, 40),
        ("mul", X, 1),
    ],
)
def test_the_portable_weights(op, divisor, weight):
    for model in (cost_model(), cost_model("portable"), cost_model({})):
        assert model.weight(op, (X, divisor)) == weight


def test_a_remainder_beside_its_quotient_costs_a_product_and_a_difference():
    assert cost_model().remainder_weight("mod", (X, X)) == 2
    assert cost_model().remainder_weight("mod", (X, constant(8))) == 1
    assert cost_model({"mul": 6}).remainder_weight("mod", (X, X)) == 7
    assert cost_model({"mul": 60}).remainder_weight("mod", (X, X)) == 20


@pytest.mark.parametrize(
    "text", [STORED, "\ufeff" + STORED, STORED.replace("\n", "\r\n"), STORED.strip()]
)
def test_a_stored_table(tmp_path, text):
    path = tmp_path / "weights.json"
    path.write_bytes(text.encode())
    for cost in (path, str(path), json.loads(STORED)):
        model = pickle.loads(pickle.dumps(cost_model(cost)))
        assert model.weight("mul", (X, X)) == 5.5
        assert model.weight("mul", (X, constant(3))) == model.weight("mul", (constant(3), X)) == 3
        assert model.weight("mul", (X, constant(4))) == 1
        assert model.weight("mod", (X, constant(4))) == 30
        assert model.weight("where", (Operand("bool"), X, X)) == 0
        assert model.weight("div", (X, X)) == 20


def test_a_table_is_copied():
    table = {"mul": {"variable": 3}}
    model = cost_model(table)
    table["mul"]["variable"] = -1
    assert model.weight("mul", (X, X)) == 3


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ({"mull": 1}, "unknown operator 'mull'; did you mean mul"),
        ({"%": 1}, "did you mean mod"),
        ({"base": "sm_90"}, r"did you mean \$base"),
        ({"var": 1}, "unknown operator 'var'"),
        ({3: 1}, "unknown operator 3; choose from add"),
        ({"mul": -1}, "weight of mul must be a number from 0 .* not -1"),
        ({"mul": math.nan}, "not nan"),
        ({"mul": math.inf}, "not inf"),
        ({"mul": 10**5000}, "not an integer of 16610 bits"),
        ({"mul": True}, "not True"),
        ({"mul": "3"}, "not '3'"),
        ({"mul": [3]}, "not a list"),
        ({"div": {"variable": -2}}, "weight of div by a variable"),
        ({"div": {"pow2": 1}}, "unknown kind 'pow2' under div; choose from power_of_two"),
        ({"abs": {"variable": 1}}, "abs takes one weight"),
        ({"$base": "sm_1"}, r"\$base is 'sm_1'; choose from portable, sm_80"),
        ("sm_91", "unknown cost model 'sm_91'; choose from portable, sm_80"),
        ("", "unknown cost model ''"),
        ("absent.json", "cannot read the cost table absent.json: No such file"),
        ("nul\0.json", "cannot read the cost table"),
        (".", "cannot read the cost table"),
        (CostModel, r"write CostModel\(\)"),
        (90, "not int"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_bad_costs(cost, message):
    with pytest.raises(Error, match=message):
        cost_model(cost)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"mul": 1,\n "div" 2}', r"t\.json:2:8: not JSON"),
        (b"", r"t\.json:1:1: not JSON"),
        (b'{"mul": NaN}', r"t\.json: the weight of mul .* not nan"),
        (b'{"mul": 1, "mul": 2}', "'mul' is given twice"),
        (b"[1]", "one JSON object"),
        (b"[" * 100_000, "nested too deeply"),
        ('{"mul": 1}'.encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "t.json").write_bytes(content)
    with pytest.raises(Error, match=message):
        cost_model(tmp_path / "t.json")


KEYS = st.sampled_from(["mul", "mod", "abs", "$base", *KINDS]) | st.text(max_size=3)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=150)
@given(st.dictionaries(KEYS, VALUES, max_size=2), st.none() | st.integers(0, 30))
def test_any_file_gives_sound_weights_or_an_error(tmp_path, table, cut):
    (tmp_path / "t.json").write_text(json.dumps(table)[:cut])
    try:
        model = cost_model(tmp_path / "t.json")
    except Error:
        return
    assert 0 <= model.weight("mul", (X, X)) < math.inf
    assert 0 <= model.remainder_weight("mod", (X, X)) <= model.weight("mod", (X, X))
