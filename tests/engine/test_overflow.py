"""A result keeps to its input's width, and divides no negative number that the input did not."""

import itertools
import pickle

import pytest
from core_checks import FUELS, assert_proved_equal, corpus, cost, sampled_points, simplifier

import egraph_simp as es
from egraph_simp.interop import from_c
from egraph_simp.terms import ops
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import variables_of
from egraph_simp.terms.laziness import operand_paths

INT_MAX = 2**31 - 1
INT32 = (-INT_MAX - 1, INT_MAX)
VALUES = [INT32[0], -(2**30), -70_000, -1, 0, 1, 48, 70_000, 2**24, 2**30, INT_MAX - 20, INT_MAX]
each_fuel = pytest.mark.parametrize("fuel", FUELS.values(), ids=FUELS)


def evaluated(term, point):
    """The subterms that a lazy evaluation reaches, with their values."""
    nodes = Evaluator([term]).nodes
    values = dict(zip(nodes, Evaluator(nodes)(point), strict=True))
    reached, stack = {}, [term]
    while stack:
        if (node := stack.pop()) not in reached:
            reached[node] = values[node]
            operands = operand_paths(node, ())
            stack += [a for a, path in operands if all(values[c] == want for c, want in path)]
    return reached


def fits(term, point, bits=32):
    limit = 2 ** (bits - 1)
    return all(v is not None and -limit <= v < limit for v in evaluated(term, point).values())


def divides_a_negative(term, point):
    values = evaluated(term, point)
    return any(values[a] < 0 for node in values if node.op in ops.DIVISIONS for a in node.args)


def grid(term):
    """Points with each variable at the ends of its range, or at a telling value within it."""
    columns = {}
    for var in variables_of([term]):
        low = INT32[0] if var.low is None else var.low
        high = INT_MAX if var.high is None else var.high
        columns[var.value] = {low, high, *(value for value in VALUES if low <= value <= high)}
    return [dict(zip(columns, row, strict=True)) for row in itertools.product(*columns.values())]


def new_faults(before, after, bits=32):
    points = [point for point in grid(before) if fits(before, point, bits)]
    assert points
    is_natural = not any(divides_a_negative(before, point) for point in points)
    return [
        point
        for point in points
        if not fits(after, point, bits) or (is_natural and divides_a_negative(after, point))
    ]


def transposed(size, rows):
    index = es.var("x", 0, size - 1)
    for count in rows:
        index = index % count * (size // count) + index // count
    return index


TEMPTING = {
    "a wide coefficient": es.parse("x//1024*24 + x%1024*16", {"x": (0, INT_MAX)}),
    "an offset": es.parse("(r - 5000000)*900 + c + 7", {"r": (5 * 10**6, 5001000), "c": (0, 899)}),
    "a midpoint": es.parse("a + (b - a)//2", {"a": (0, 2**30), "b": (2**30, INT_MAX)}),
    "two divisors": es.parse("x//a//b", {"x": (0, 99), "a": (1, 70_000), "b": (1, 70_000)}),
    "a comparison": es.parse("x//6 < y", {"x": (0, INT_MAX), "y": (0, INT_MAX)}),
    "transposes": transposed(64 * 96 * 28 * 28, (784, 21, 6144)),
    "a smaller residue": es.parse("(i + 6*y) % 7", {"i": (0, 40), "y": (0, 15)}),
    "a carry": es.parse("(i + 55*y)//60 - y", {"i": (0, 39), "y": (0, 15)}),
    "a guard": es.parse("where(x < 900, x//7*24 + x%7*6000000//3, 0)", {"x": (0, 2**24)}),
}


@each_fuel
@pytest.mark.parametrize("name", TEMPTING)
def test_a_result_is_as_safe_as_its_input(name, fuel):
    term = TEMPTING[name]
    result = es.simplify(term, fuel=fuel)
    assert not new_faults(term, result), result
    assert [es.evaluate(result, p) for p in grid(term)] == [
        es.evaluate(term, p) for p in grid(term)
    ]


@pytest.mark.parametrize("name", list(TEMPTING)[:-1])
def test_plain_mathematics_takes_the_cheaper_form(name):
    term = TEMPTING[name]
    assert new_faults(term, es.simplify(term, no_new_overflow=False))


@each_fuel
def test_an_input_of_64_bits_keeps_to_them(fuel):
    ranges = {"x": (0, 2**62), "a": (1, 2**40), "b": (1, 2**40)}
    assert str(es.simplify("x//a//b", ranges, fuel=fuel)) == "x//a//b"
    assert str(es.simplify("x//a//b", ranges | {"b": (1, 2**20)}, fuel=fuel)) == "x//(a*b)"


def test_each_expression_of_a_list_has_its_own_width():
    narrow = TEMPTING["a wide coefficient"]
    result, _ = es.simplify([narrow, variables_of([narrow])[0] * 16])
    assert not new_faults(narrow, result)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x//n//m", "x//n//m"),
        ("x//n*(n*m) + x%n*m", "m*x"),
        ("x + (n - x) + m", "m + n"),
        ("x//1024*24 + x%1024*16", "x%1024*16 + x//1024*24"),
        ("x//197*151296 + x%197*64", "x//197*138688 + x*64"),
    ],
)
def test_without_bounds_sums_are_regrouped_and_no_product_grows(text, expected):
    assert str(es.simplify(text, {"x": (0, None), "n": (1, None), "m": (1, None)})) == expected


@pytest.mark.parametrize(
    "text",
    [
        "(x // 3 + 500) // 7",
        "x//49*50 + x%49*32",
        "x // 70000 // 70000",
        "x*n + y*n",
        "min(x + 9, y + 9) - z + z",
        "where(x < 100, (x + 1)*8 + x*8, 0)",
        "x // 6 < y",
        "0 < x < 1000 and x*x*x + 0 > y",
        "x < -999 or x > 999 or x*x*x + 0 > y",
    ],
)
def test_the_option_holds_any_input_to_32_bits(text):
    term = es.parse(text, dict.fromkeys("xyzn", INT32))
    for fuel in FUELS.values():
        result = es.simplify(term, fuel=fuel, no_new_overflow=True)
        assert not new_faults(term, result), result
        assert_proved_equal([term], [result])


@each_fuel
@pytest.mark.parametrize(
    "text", ["a + (b - a) / 2", "x / a / b", "a*x + b*x", "x > 0 && x < 99 && x*x*x + 0 > a"]
)
def test_a_term_from_c_keeps_to_an_int(text, fuel):
    term = pickle.loads(pickle.dumps(from_c(text, dict.fromkeys("xab", (0, None)))))
    assert not new_faults(term, es.simplify(term, fuel=fuel))


def test_a_term_from_c_with_64_bits_may_use_them():
    assert cost(es.simplify(from_c("(long long)a*x + (long long)b*x"))) == 2


def test_a_variable_from_c_is_the_same_as_one_of_its_name():
    i, n = es.var("i", 0, None), es.var("n")
    assert str(es.simplify(from_c("i % n", {"i": (0, None)}), assume=i < n)) == "i"
    assert str(es.simplify([from_c("n - n"), from_c("(long long)n * 1") + n - n])) == "[0, n]"


@each_fuel
def test_the_safe_part_of_a_gain_is_kept(fuel):
    ranges = {"x": (0, INT_MAX), "z": (0, 5000)}
    term = es.parse("x//1024*24 + x%1024*16 + z//3//5 + z//9*9 + z%9", ranges)
    result = es.simplify(term, fuel=fuel)
    assert not new_faults(term, result)
    assert cost(result) <= cost(es.parse("x//1024*24 + x%1024*16 + z//15 + z", ranges))


def test_a_mask_keeps_a_gain_that_a_remainder_could_not():
    assert str(es.simplify("(i + 7*y) % 8", {"i": (0, 39), "y": (0, 15)})) == "(i - y) & 7"


def test_a_guard_that_gives_a_sign_stays_in_front():
    for text in ("h >= 1 and (h - 1 + 0) % 3 == 0", "(h - 1 + 0) % 3 == 0 and h >= 1"):
        result = es.simplify(text, {"h": (0, 99)})
        assert not any(divides_a_negative(result, {"h": h}) for h in range(100)), result


def test_a_definition_without_bounds_counts_as_part_of_the_result():
    rules = es.parse_rules("operator halve(a, b) = (a + b)//2\n  cost 1\n")
    term = es.parse("a + (b - a)//2", {"a": (0, None), "b": (0, None)})
    rules += es.parse_rules("midpoint: a + (b - a)//2 => halve(a, b)", using=rules)
    assert "halve" in str(es.simplify(term, rules=rules))
    assert "halve" not in str(es.simplify(term, rules=rules, no_new_overflow=True))


@pytest.mark.parametrize("fuel", [es.QUICK_FUEL, 100])
def test_a_growing_term_stays_safe_across_windows(fuel):
    size, shared = 2_882_880, es.Simplifier(fuel=fuel)
    term = transposed(size, ())
    for step, rows in enumerate([720, 560, 143, 1287] * 6):
        term = term % rows * (size // rows) + term // rows
        result = shared.simplify(term) if fuel == es.QUICK_FUEL or step == 23 else term
    assert term.depth > 48 and result is es.simplify(term, fuel=fuel)
    assert not new_faults(term, result)


def test_the_same_form_is_taken_where_ranges_show_that_it_fits():
    result = es.simplify("(x // 3 + 500) // 7", {"x": (0, 10**9)}, no_new_overflow=True)
    assert cost(result) == 5


def test_what_the_input_computes_is_taken_to_fit():
    assert str(es.simplify("(x + y + 0)*1", no_new_overflow=True)) == "x + y"


def test_questions_are_answered_in_plain_mathematics():
    assert es.prove("x//a//b == x//(a*b)", {"a": (1, None), "b": (1, None)})


def test_the_option_is_a_truth_value_or_none():
    with pytest.raises(es.Error, match="True, False or None"):
        es.simplify("x", no_new_overflow="yes")


def test_indices_of_large_tensors_are_safe_and_get_cheaper():
    before = after = 0
    for case in corpus("large")[::3]:
        report = simplifier(case).report(case["exprs"])
        before, after = before + report.cost_before, after + report.cost_after
        for term, result in zip(report.inputs, report.results, strict=True):
            for point in [*grid(term)[:12], *sampled_points([term])]:
                assert fits(result, point) and not divides_a_negative(result, point), case["id"]
    assert after < 0.9 * before


def test_real_kernels_still_get_cheaper():
    reports = [
        simplifier(case, no_new_overflow=True).report(case["exprs"])
        for case in corpus("models")[::25]
    ]
    assert sum(r.cost_after for r in reports) < 0.9 * sum(r.cost_before for r in reports)


@each_fuel
@pytest.mark.parametrize("text", ["x%720*4004 + x//720 + b*2882880", "b%7*8 + b//7 + x"])
def test_a_size_without_a_bound_leaves_the_rest_of_an_index_in_32_bits(text, fuel):
    term = es.parse(text, {"x": (0, 2_882_879), "b": (0, None)})
    assert not new_faults(term, es.simplify(term, fuel=fuel))


@pytest.mark.parametrize(
    ("text", "facts", "point"),
    [
        ("x < 900 and x + y > 5000", ["0 <= x < 2**31", "0 <= y < 9000"], {"x": INT_MAX, "y": 9}),
        ("x%2 == 1 and (x - 1)//3 == y", ["0 <= x < 900"], {"x": 0, "y": 0}),
        ("(x - y)%4 != 0 and (x - y - 1)//3 == 7", ["0 <= y <= x < 900"], {"x": 5, "y": 5}),
    ],
)
def test_a_guard_stays_in_front_where_the_ranges_are_assumptions(text, facts, point):
    result = es.simplify(text, assume=facts)
    assert fits(result, point) and not divides_a_negative(result, point), result


def test_a_deep_term_keeps_the_width_that_its_guard_gives_it():
    block, thread = es.var("b", 0, INT_MAX), es.var("t", 0, 255)
    index = block * 256 + thread
    index = index % 2_007_040 * 96 + index // 2_007_040
    for step in range(30):
        index ^= index >> step % 3 + 1
    term = es.where(block < 752_640, index, 0)
    point = {"b": 752_639, "t": 255}
    assert fits(term, point) and fits(es.simplify(term, fuel=es.QUICK_FUEL), point)


def test_an_operator_does_not_hide_a_negative_dividend():
    rules = es.parse_rules(
        "operator back(a, b) = (a - b)%7\n  cost 1\nturn: (a + b*6)%7 => back(a, b)"
    )
    simplifier = es.Simplifier(dict.fromkeys("ab", (0, 99)), rules=rules)
    assert "back" not in str(simplifier.simplify("(a + b*6)%7"))
    assert "back" in str(simplifier.simplify("(a + b*6)%7", assume="b <= a"))
