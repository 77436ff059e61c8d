"""The float rules in the simplifier."""

import pytest

import egraph_simp as es
from egraph_simp.rules.instances import instances
from egraph_simp.rules.sets import builtin
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.floats import PERMISSIONS

(FLOAT_RULES,) = (group.by_name() for group in builtin() if group.name == "floats")
XYZ = dict.fromkeys("xyz", "float32")


@pytest.mark.parametrize("name", FLOAT_RULES)
def test_rule_fires(name):
    variants = FLOAT_RULES[name]
    for rule in dict.fromkeys([variants[0], variants[-1]]):
        case = instances(rule)[0]
        assert name in es.Simplifier(allow=rule.permissions).report(case.lhs).rules_fired


@pytest.mark.parametrize(
    ("before", "after", "allow"),
    [
        ("x + 0.0", "x", ["no_signed_zeros"]),
        ("x * 0.0", "float32(0.0)", ["no_nans", "no_infs", "no_signed_zeros"]),
        ("x - x", "float32(0.0)", ["no_nans", "no_infs"]),
        ("x != x", "False", ["no_nans"]),
        ("abs(x) == math.inf", "False", ["no_infs"]),
        ("x + 1.0 + y + 2.0", "x + y + 3.0", ["reassociate"]),
        ("x / 3.0", "x*0.33333334", ["reciprocal"]),
        ("x*y + z", "fma(x, y, z)", ["contract"]),
        ("as_float32(bits(x) ^ 2**31)", "-x", ["ignore_nan_payload"]),
        ("as_float32(bits(x) & 2**31 - 1)", "abs(x)", ["ignore_nan_payload"]),
        ("bits(x * 1.0)", "bits(x)", ["ignore_nan_payload"]),
    ],
)
def test_a_rewrite_needs_exactly_its_permissions(before, after, allow):
    assert str(es.simplify(before, XYZ, allow=allow, cost="sm_90")) == after
    for missing in allow:
        others = [name for name in PERMISSIONS if name != missing]
        assert str(es.simplify(before, XYZ, allow=others, cost="sm_90")) != after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x + -0.0", "x"),
        ("1.0 * x", "x"),
        ("x / 256.0", "x*0.00390625"),
        ("x / 3.0", "x/3.0"),
        ("-x * -y", "x*y"),
        ("bits(--x)", "bits(x)"),
        ("-(x - y)", "-(x - y)"),
    ],
)
def test_bit_exact_results(before, after):
    assert str(es.simplify(before, XYZ)) == after


@pytest.mark.parametrize(
    ("text", "cost"), [("-x * y", 1), ("abs(x) * abs(y)", 1), ("-(x*y) + z", 2)]
)
def test_a_target_takes_signs_as_free_operands(text, cost):
    assert es.Simplifier(XYZ, cost="sm_90").report(text).cost_after == cost


@pytest.mark.parametrize("cost", [None, "sm_90", {"fneg": 9, "fabs": 9}])
@pytest.mark.parametrize(
    ("kind", "computed", "copied"),
    [
        ("float64", "-0.0 - x", "-x"),
        ("float16", "abs(x)/1.0", "abs(x)"),
        ("bfloat16x2", "abs(x)*-1.0", "-abs(x)"),
        ("bfloat16", "bfloat16(float32(-x))", "where(p, -x, y*y)"),
        ("float32", "where(p, x, y)*-1.0", "where(p, -x, -y)"),
        ("float32", "as_float32(n) + -0.0", "as_float32(n)"),
    ],
)
def test_arithmetic_never_stands_for_a_copy_of_a_nan(kind, computed, copied, cost):
    variables = {"x": kind, "y": kind, "p": bool}
    roots = [es.parse(text, variables) for text in (computed, copied)]
    nan = (1 << roots[0].type.bits) - 3
    point = {"x": nan, "y": nan, "n": nan, "p": True}
    found, wanted = Evaluator([es.simplify(roots, cost=cost)[1], roots[1]])(point)
    assert found == wanted


def test_a_copy_may_stand_for_arithmetic_and_a_users_operator_for_a_copy():
    assert list(map(str, es.simplify(["y/-1.0", "-y"], XYZ))) == ["-y", "-y"]
    rules = es.parse_rules("operator below(a: float32) = -abs(a) cost 1")
    assert str(es.simplify("abs(x)*-1.0", XYZ, rules=rules)) == "below(x)"


@pytest.mark.parametrize(
    ("text", "folded", "beyond"),
    [
        ("h/{}", "0.003", "0.00001"),
        ("h*{0}*{0}", "200.0", "300.0"),
        ("h*{0}*{0}", "0.01", "0.0001"),
        ("h + {0} + {0}", "30000.0", "40000.0"),
    ],
)
def test_constants_are_not_folded_beyond_the_normal_numbers(text, folded, beyond):
    simplifier = es.Simplifier({"h": "float16"}, allow=["reassociate", "reciprocal"])
    near, far = (simplifier.report(text.format(number)) for number in (folded, beyond))
    assert near.cost_after == 1 < near.cost_before
    assert far.cost_after == far.cost_before
