import pytest
from bridge_cases import model_cases, random_cases

import egraph_simp as es
from egraph_simp import interop
from egraph_simp.terms import ops
from egraph_simp.terms.types import BOOL

tvm = pytest.importorskip("tvm", reason="apache-tvm is not installed")
ir, tirx = tvm.ir, pytest.importorskip("tvm.tirx")
structural_map = pytest.importorskip("tvm_ffi").structural_map
from_tvm, to_tvm = interop.from_tvm, interop.to_tvm

i, j, n = (tirx.Var(name, "int32") for name in "ijn")
wide, u = tirx.Var("wide", "int64"), tirx.Var("u", "uint32")
load = tirx.decl_buffer((8,), "int32")[i]


def simplified(exprs, ranges=None):
    terms = from_tvm(exprs, ranges)
    facts = interop.range_facts(terms)
    return to_tvm(es.simplify(terms, assume=facts), facts, like=exprs)


def folded(expr, point):
    def constant(var):
        return tirx.const(point[var.name], var.ty.dtype)

    return tvm.sym.Analyzer().simplify(structural_map(expr, (tirx.Var, constant))).value


def test_tvm_folds_to_the_same_values_and_the_terms_come_back():
    for case in [*model_cases(), *random_cases(100, without=[ops.GCD])]:
        symbols = {
            var.value: tirx.Var(var.value, "bool" if var.type is BOOL else "int32")
            for var in case.variables
        }
        exprs = to_tvm(case.terms, case.facts, symbols=symbols)

        case.check(lambda k, point, exprs=exprs: folded(exprs[k], point))
        ranges = {symbols[var.value]: (var.low, var.high) for var in case.variables}
        case.check_terms(from_tvm(exprs, ranges))


def test_the_users_variables_come_back_with_symbolic_ranges():
    results = simplified([(i * n + j) // n, (i * n + j) % n], {j: ir.Range(0, n)})
    assert results[0].same_as(i) and results[1].same_as(j)


def test_a_range_starts_at_its_minimum():
    assert es.bounds(from_tvm(i, {i: ir.Range.from_min_extent(3, 4)})) == (3, 6)


def test_two_variables_of_one_name_stay_two():
    twin = tirx.Var("i", "int32")
    ir.assert_structural_equal(simplified(i - twin), i - twin)


def test_truncation_is_not_flooring():
    assert str(from_tvm(tirx.truncdiv(i, 3) + i // 3 + tirx.truncmod(i, 3))) == (
        "tdiv(i, 3) + i//3 + tmod(i, 3)"
    )


@pytest.mark.parametrize(
    "node",
    [
        load,
        tirx.call_pure_extern("int32", "f", i),
        tirx.Cast("int32", tirx.Var("f", "float32")),
        tirx.Cast("int32", wide),
        tirx.Cast("int32", u - 1),
        tirx.if_then_else(i < 8, load, 0),
    ],
    ids=str,
)
def test_what_is_unknown_or_may_wrap_or_guards_a_load_comes_back_unchanged(node):
    assert simplified((node * 4 + 3) // 4).same_as(node)


def test_casts_and_unsigned_arithmetic_are_read_where_they_change_nothing():
    assert str(from_tvm(tirx.Cast("int32", wide) + 1, {wide: (0, 9)})) == "wide + 1"
    assert str(from_tvm(u - 1, {u: (1, 9)})) == "u - 1"


def test_types_come_back():
    exprs = [wide % 1 + 2, tirx.Cast("int64", i) * j, u % 8 % 4, i == j]
    assert [e.ty.dtype for e in simplified(exprs)] == ["int64", "int64", "uint32", "bool"]
    product = to_tvm(from_tvm(exprs[1]))
    assert isinstance(product, tirx.Mul) and product.ty.dtype == "int64"


def test_a_value_beyond_32_bits_widens_the_arithmetic():
    result = to_tvm(from_tvm(i, {i: (0, 2**30)}) * 12 // 13)
    assert (result.ty.dtype, result.value.ty.dtype) == ("int32", "int64")


def test_a_guarded_division_stays_lazy():
    assert "if_then_else" in str(to_tvm("n != 0 and i // n > 1"))
    assert "Select" in str(to_tvm("where(n != 0, i // 2, 0)"))


def test_depth_is_no_obstacle():
    deep = i
    for _ in range(3000):
        deep = tirx.Sub(j, deep)
    assert from_tvm(to_tvm(from_tvm(deep))).depth == 3000


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda: from_tvm(tirx.Broadcast(i, 4)), r"Broadcast\(i, 4\) is not a scalar integer"),
        (lambda: from_tvm("i + 1"), "is a str, not a TVM expression"),
        (lambda: from_tvm(i, {i: 8}), "the range of i is 8"),
        (lambda: to_tvm("gcd(a, b)"), r"TVM has no 'gcd': gcd\(a, b\)"),
        (lambda: to_tvm("a + 2**70"), "more than 64 bits"),
        (lambda: to_tvm("a < 1", like=i), "`like` must hold"),
        (lambda: interop.to_python(from_tvm([i])), "one expression"),
    ],
)
def test_refuses(convert, message):
    with pytest.raises(es.Error, match=message):
        convert()


def test_an_opaque_node_goes_to_no_other_compiler():
    pytest.importorskip("sympy")
    with pytest.raises(es.Error, match=r"\[i\] is known only to TVM"):
        interop.to_sympy(from_tvm(load + 1))
