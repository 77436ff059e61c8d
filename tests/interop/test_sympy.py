import pytest
from bridge_cases import model_cases, random_cases, sampled

import egraph_simp as es
from egraph_simp import interop
from egraph_simp.terms import ops
from egraph_simp.terms.expr import variables_of

sympy = pytest.importorskip("sympy")
from_sympy, to_sympy = interop.from_sympy, interop.to_sympy

BITS = (ops.BITAND, ops.BITOR, ops.XOR)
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
        (i, {"i": (0, 2)}, "keys of ranges are symbols"),
    ],
)
def test_refuses(expr, ranges, message):
    with pytest.raises(es.Error, match=message):
        from_sympy(expr, ranges)


def test_names_what_sympy_lacks():
    with pytest.raises(es.Error, match=r"SymPy has no '\^': a \^ b"):
        to_sympy("(a ^ b) + 1")


def test_plain_sympy_gives_the_same_values():
    for case in [*model_cases(), *random_cases(60, [*BITS, ops.GCD], ends=(-9, -1, 0, 1, 7, 30))]:
        if not case.uses(*BITS):
            check_values(case, exprs := to_sympy(case.terms, case.facts))
            case.check_terms(from_sympy(exprs))


def test_inductors_functions_give_the_same_values(fn):
    for case in [*model_cases(), *random_cases(60, [ops.GCD], ends=(-9, -1, 0, 1, 7, 30))]:
        exprs = to_sympy(case.terms, case.facts, inductor=True)
        check_values(case, exprs)
        ranges = {var.value: (var.low, var.high) for var in case.variables if var.low is not None}
        symbols = {s for expr in exprs for s in expr.free_symbols if s.name in ranges}
        terms = from_sympy(exprs, {s: ranges[s.name] for s in symbols})
        if any(var.origin.opaque for var in variables_of(terms)):  # a sign rests on the facts
            check_values(case, to_sympy(terms, inductor=True))
        else:
            case.check_terms(terms)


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
