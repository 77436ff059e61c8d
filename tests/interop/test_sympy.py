import pickle
import shutil
import subprocess

import pytest
from bridge_cases import model_cases, random_cases, sampled

import egraph_simp as es
from egraph_simp import interop
from egraph_simp.terms import ops
from egraph_simp.terms.expr import variables_of

sympy = pytest.importorskip("sympy")
from_sympy, to_sympy = interop.from_sympy, interop.to_sympy

x, y = sympy.symbols("x y", integer=True)
i, j = sympy.symbols("i j", integer=True, nonnegative=True)
n = sympy.Symbol("n", integer=True, positive=True)


@pytest.fixture
def fn():
    return pytest.importorskip("torch.utils._sympy.functions", reason="torch is not installed")


def simplified(expr, ranges=None, **keywords):
    term = from_sympy(expr, ranges)
    facts = interop.range_facts(term)
    return to_sympy(es.simplify(term, assume=facts), facts, **keywords)


def small_cases():
    for case in random_cases(60, [ops.GCD], ends=(-9, -1, 0, 1, 7, 30)):
        number, truth = case.terms
        # Only its use shows that a SymPy symbol is a boolean.
        yield sampled([number, es.where(truth, number, 99)], count=6)


def check_values(case, exprs):
    def value_of(k, point):
        symbols = exprs[k].free_symbols
        return exprs[k].xreplace({s: sympy.sympify(point[s.name]) for s in symbols})

    case.check(value_of)


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (x - 3 * y - 1, "x - y*3 - 1"),
        (sympy.floor((x + 1) / 4), "(x + 1)//4"),
        (sympy.floor(x / n + y / (2 * n)), "(x*2 + y)//(n*2)"),
        (sympy.ceiling(x / n**2), "ceildiv(x, n*n)"),
        (sympy.Mod(x, 3) + sympy.Max(x, y), "max(x, y) + x%3"),
        (sympy.Piecewise((1, x < 0), (y, x < 5), (0, True)), "where(x < 0, 1, where(x < 5, y, 0))"),
        (x / 2 < y, "x < y*2"),
        (2**i, "1 << i"),
        (sympy.Implies(sympy.Symbol("p"), x > 0), "not p or x > 0"),
    ],
    ids=str,
)
def test_reads(expr, expected):
    assert str(from_sympy(expr)) == expected


def test_signs_become_bounds():
    negative = sympy.Symbol("m", integer=True, negative=True)
    bounds = [es.bounds(term) for term in from_sympy([x, i, n, negative])]
    assert bounds == [(None, None), (0, None), (1, None), (None, -1)]


def test_the_users_own_symbols_come_back():
    twin, dummy = sympy.Symbol("x", integer=True, positive=True), sympy.Dummy("x", integer=True)
    odd_name = sympy.Symbol(r"\alpha'", integer=True)
    total = x + 2 * twin + 3 * dummy + odd_name
    assert simplified(8 * sympy.floor(x / 8) + sympy.Mod(x, 8) - x + total) == total


def test_symbolic_ranges_become_facts():
    exprs = [sympy.floor((i * n + j) / n), sympy.Mod(i * n + j, n)]
    assert simplified(exprs, {j: n}) == simplified(exprs, {j: (0, n - 1)}) == [i, j]
    assert simplified(exprs, {j: (0, n)}) != [i, j]


@pytest.mark.parametrize(
    "node",
    [sympy.Function("Mod", integer=True)(x, 2), sympy.floor(sympy.sqrt(i)), sympy.factorial(i)],
)
def test_an_unknown_integer_comes_back_unchanged(node):
    assert simplified(sympy.Mod(4 * node + 1, 4, evaluate=False) + node) == node + 1


@pytest.mark.parametrize(
    ("expr", "ranges", "message"),
    [
        (x + sympy.sin(y), None, r"sin\(y\) is not known to be an integer"),
        (x / 2, None, "x/2 is not known"),
        (2**x, None, r"2\*\*x is not known"),
        (sympy.floor(sympy.Symbol("t")), None, "symbol t may not be an integer"),
        ("x + 1", None, "is a str"),
        (i, {i: j, j: i}, "depends on itself"),
        (i, {i: (5, 2)}, "range of i is empty"),
        (i, {i + 1: (0, 2)}, "keys of ranges are symbols"),
    ],
)
def test_refuses(expr, ranges, message):
    with pytest.raises(es.Error, match=message):
        from_sympy(expr, ranges)


def test_names_what_sympy_lacks():
    with pytest.raises(es.Error, match=r"SymPy has no 'gcd': gcd\(a, b\)"):
        to_sympy("gcd(a, b) + 1")


def test_bit_operators_evaluate():
    a, b = from_sympy([x, y])
    expr = to_sympy((a ^ b) + (a | 3) + (b & 6) + (a & 7))
    assert expr.has(sympy.Mod)
    assert expr.subs({x: -5, y: 12}) == sympy.lambdify([x, y], expr, "math")(-5, 12) == -7


def test_a_remainder_around_another_survives_being_rebuilt():
    a, b = from_sympy([x, y])
    expr = to_sympy((a % 3 * 2 + b) % 5)
    assert pickle.loads(pickle.dumps(expr)).subs(y, 0).subs(x, 2) == 4
    assert sympy.lambdify([x, y], expr, "math")(2, 0) == 4


def test_a_node_whose_symbols_cancel_becomes_a_number():
    assert to_sympy(["ceildiv(a, a)", "a - a > -4", "where(a - a == 0, 2, a)"]) == [1, True, 2]


def test_a_third_of_an_even_number_is_not_taken_for_an_integer():
    even = sympy.Symbol("e", even=True)
    assert str(from_sympy(even / 2)) == "e//2"
    assert es.evaluate(from_sympy(sympy.floor(even / 6 + x / 6, evaluate=False)), {"e": 4, "x": 2})
    with pytest.raises(es.Error, match="e/6 is not known"):
        from_sympy(even / 6)


def test_a_long_sum_converts_and_a_deep_term_is_refused():
    total = to_sympy(" + ".join(f"a{k}//2" for k in range(1000)))
    assert len(total.args) == len(variables_of([from_sympy(total)])) == 1000
    deep = es.var("a")
    for _ in range(2000):
        deep = (deep * 3 + 1) // es.var("b", 1)
    with pytest.raises(es.Error, match="too deeply for SymPy"):
        from_sympy(to_sympy(deep) + sympy.sin(x))


def test_plain_sympy_gives_the_same_values():
    for case in [*model_cases(), *small_cases()]:
        check_values(case, exprs := to_sympy(case.terms, case.facts))
        if not case.uses(ops.SHL, ops.SHR):  # 2**n is a fraction, for all that SymPy knows of n
            case.check_terms(from_sympy(exprs))


def test_inductors_functions_give_the_same_values(fn):
    for case in [*model_cases(), *small_cases()]:
        exprs = to_sympy(case.terms, case.facts, inductor=True)
        check_values(case, exprs)
        ranges = {var.value: (var.low, var.high) for var in case.variables if var.low is not None}
        symbols = {s for expr in exprs for s in expr.free_symbols if s.name in ranges}
        terms = from_sympy(exprs, {s: ranges[s.name] for s in symbols})
        if any(var.origin.opaque for var in variables_of(terms)):  # a sign rests on the facts
            check_values(case, to_sympy(terms, inductor=True))
        else:
            case.check_terms(terms)


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_inductors_cpp_gives_the_same_values(fn, tmp_path):
    from torch.utils._sympy.printers import CppPrinter
    from torch.utils.cpp_extension import include_paths

    blocks, expected = [], []
    for case in random_cases(120, [ops.GCD, ops.SHR]):  # torch prints 2**n as an `int`
        if all(None in row for row in case.values):
            continue
        exprs = to_sympy(case.terms, inductor=True)
        for point, row in zip(case.points[:2], case.values, strict=False):
            names = "".join(f"int64_t {name} = {int(value)};" for name, value in point.items())
            for expr, value in zip(exprs, row, strict=True):
                if value is not None:
                    code = CppPrinter().doprint(expr)
                    blocks.append(f'{{ {names} printf("%ld ", (long)({code})); }}')
                    expected.append(value)
    headers = ["algorithm", "cstdint", "cstdio", "c10/util/generic_math.h"]
    lines = [*(f"#include <{name}>" for name in headers), "int main() {", *blocks, "}"]
    (tmp_path / "a.cpp").write_text("\n".join(lines))
    flags = ["-w", "-std=c++20", f"-I{include_paths()[0]}"]
    subprocess.run(["g++", *flags, "a.cpp"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"]).split()
    for block, value, found in zip(blocks, expected, printed, strict=True):
        assert int(found) == value, block


def test_a_shape_environments_ranges_are_read(fn):
    from torch.utils._sympy.numbers import int_oo
    from torch.utils._sympy.value_ranges import ValueRanges

    scale = sympy.Symbol("scale", real=True)
    ranges = {n: ValueRanges(2, int_oo), scale: ValueRanges(0.0, 0.5)}
    assert es.bounds(from_sympy(n, ranges)) == (2, None)
    with pytest.raises(es.Error, match="scale may not be an integer"):
        from_sympy(sympy.floor(4 * scale), ranges)


def test_inductors_functions_simplify(fn):
    index = fn.ModularIndexing(i, 1, 8) + 8 * fn.ModularIndexing(i, 8, 4) + 32 * fn.FloorDiv(i, 32)
    assert simplified(index, inductor=True) == i
    assert simplified(fn.ModularIndexing(n - 1 - j, 1, n), {j: n}, inductor=True) == n - 1 - j
    assert simplified(fn.Where(j < 9, j, 0), {j: 8}, inductor=True) == j
    assert simplified(fn.CeilDiv(j, 8), {j: (1, 8)}, inductor=True) == 1
    assert to_sympy(from_sympy(i) // 3 % 5, inductor=True) == fn.ModularIndexing(i, 3, 5)


def test_a_remainder_that_may_be_negative_keeps_its_meaning(fn):
    assert to_sympy(from_sympy(x) % 5, inductor=True) == fn.PythonMod(x, 5)
    for node in (fn.ModularIndexing(x, 1, 5), fn.Mod(x, 5)):
        assert simplified(node, inductor=True) == node
        assert not es.prove(from_sympy(node) >= 0)


def test_a_guarded_division_can_be_evaluated_where_it_is_skipped():
    case = sampled([es.parse("b != 0 and a % b == 1", {"b": (0, 0)})])
    check_values(case, to_sympy(case.terms))


def test_a_range_may_be_given_by_name():
    plain = sympy.Symbol("plain")
    assert simplified((i * 4 + j) // 4, {"j": (0, 3)}) == i
    assert simplified(sympy.Mod(plain, 8), {"plain": 8}) == plain


@pytest.mark.parametrize(
    "expr",
    [
        sympy.Min(i, j, n),
        sympy.Max(x, y, i, 3),
        sympy.Piecewise((i, x > 0), (j, y < -3), (n, True)),
    ],
)
def test_what_has_many_operands_comes_back_flat(expr):
    assert to_sympy(from_sympy(expr)) == expr


def test_a_result_is_safe_even_after_sympy_multiplies_it_out():
    a, b = sympy.symbols("a b", integer=True)
    ranges = {a: (2**21, 2**21 + 50), b: (2**21, 2**21 + 50)}
    apart = sympy.Abs(a - b) * 4096 + sympy.Max(a - b, 0) * 4096
    result = sympy.expand(simplified(sympy.Max(a - b, -60) * 4096 + apart, ranges))
    parts = [part for part in sympy.preorder_traversal(result) if isinstance(part, sympy.Expr)]
    assert all(abs(part.subs({a: 2**21 + 50, b: 2**21})) < 2**31 for part in parts), result


@pytest.mark.parametrize("count", [0, 30, 31, 45, 61])
def test_inductor_gets_no_power_of_two_beyond_an_int(fn, count):
    results = to_sympy(["3 << s", "(2**62 + 5) >> s"], "0 <= s <= 61", inductor=True)
    (symbol,) = results[0].free_symbols
    assert [r.subs(symbol, count) for r in results] == [3 << count, (2**62 + 5) >> count]
    powers = {power for result in results for power in result.atoms(fn.PowByNatural)}
    assert powers and all(power.subs(symbol, count) < 2**31 for power in powers)


@pytest.mark.parametrize("text", ["(i - 32*y) >> 7", "(i - y) & 7"])
def test_a_shift_reaches_inductor_without_a_negative_dividend(fn, text):
    term = es.parse(text, {"i": (0, 95), "y": (0, 63)})
    result = to_sympy(term, inductor=True)
    point = {symbol: {"i": 3, "y": 63}[symbol.name] for symbol in result.free_symbols}
    assert result.subs(point) == es.evaluate(term, {"i": 3, "y": 63})
    (division,) = result.atoms(fn.FloorDiv, fn.ModularIndexing, fn.PythonMod)
    assert division.args[0].subs(point) >= 0
