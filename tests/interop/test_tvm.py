import operator
import random

import numpy as np
import pytest
from bridge_cases import model_cases, random_cases

import egraph_simp as es
from egraph_simp import interop
from egraph_simp.terms import ops
from egraph_simp.terms.expr import postorder
from egraph_simp.terms.types import BOOL

tvm = pytest.importorskip("tvm", reason="apache-tvm is not installed")
ir, tirx = tvm.ir, pytest.importorskip("tvm.tirx")
structural_map = pytest.importorskip("tvm_ffi").structural_map
from_tvm, to_tvm = interop.from_tvm, interop.to_tvm

i, j, n = (tirx.Var(name, "int32") for name in "ijn")
wide, u = tirx.Var("wide", "int64"), tirx.Var("u", "uint32")
load = tirx.decl_buffer((8,), "int32")[i]


BITS = {tirx.BitwiseAnd: operator.and_, tirx.BitwiseOr: operator.or_, tirx.BitwiseXor: operator.xor}
BITS |= {tirx.LShift: operator.lshift, tirx.RShift: operator.rshift}


def simplified(exprs, ranges=None):
    terms = from_tvm(exprs, ranges)
    facts = interop.range_facts(terms)
    return to_tvm(es.simplify(terms, assume=facts), facts, like=exprs)


def folded(expr, point):
    def constant(var):
        return tirx.const(point[var.name], var.ty.dtype)

    def bits(node):  # which the analyzer leaves alone, and Python's operators fold
        simplify = analyzer.simplify
        if isinstance(node, tirx.BitwiseNot):
            return -1 - simplify(node.a)
        return BITS[type(node)](simplify(node.a), simplify(node.b))

    analyzer = tvm.sym.Analyzer()
    steps = [(tirx.Var, constant), *((cls, bits) for cls in (*BITS, tirx.BitwiseNot))]
    return analyzer.simplify(structural_map(expr, steps)).value


def symbols_of(case):
    return {
        v.value: tirx.Var(v.value, "bool" if v.type is BOOL else "int32") for v in case.variables
    }


def test_tvm_folds_to_the_same_values_and_the_terms_come_back():
    for case in model_cases():
        symbols = symbols_of(case)
        exprs = to_tvm(case.terms, case.facts, symbols=symbols)

        case.check(lambda k, point, exprs=exprs: folded(exprs[k], point))
        ranges = {symbols[var.value]: (var.low, var.high) for var in case.variables}
        # That a result fits its type may rest on the assumptions, which the reader does not see.
        uncast = [expr.value if isinstance(expr, tirx.Cast) else expr for expr in exprs]
        case.check_terms(from_tvm(uncast, ranges))


RANGES = {
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int32": (-300, 300),
    "uint32": (0, 2**32 - 1),
    "int64": (-(2**33), 2**33),
    "uint64": (0, 2**64 - 1),
}


def random_expr(rng, variables, dtype, depth):
    """Nothing in it is undefined: TVM lets LLVM assume that even unsigned words never overflow."""
    if depth == 0:
        return variables[dtype] if rng.random() < 0.8 else tirx.const(rng.randrange(1, 9), dtype)
    a, b = (random_expr(rng, variables, dtype, rng.randrange(depth)) for _ in range(2))
    other = random_expr(rng, variables, rng.choice(list(RANGES)), depth - 1)
    small, bits = tirx.const(rng.choice([2, 3, 4, 7]), dtype), tvm.DataType(dtype).bits
    if dtype.startswith("u"):  # TVM's bounds for a cast ignore that a negative value wraps
        other = tirx.Max(other, tirx.const(0, other.ty.dtype))
    if dtype != "uint8":
        x, y = (tirx.Mod(node, tirx.const(1000 if bits > 8 else 11, dtype)) for node in (a, b))
    else:
        x, y = a, b
    return rng.choice(
        [
            tirx.Cast(dtype, other),
            rng.choice([tirx.Add, tirx.Mul])(x, y),
            tirx.Sub(x + 1000 if dtype in ("uint32", "uint64") else x, y),
            tirx.FloorDiv(tirx.Add(tirx.Mul(x, small), y), small),
            rng.choice([tirx.Div, tirx.Mod, tirx.FloorDiv, tirx.FloorMod, tirx.RShift])(a, small),
            rng.choice([tirx.Min, tirx.Max, tirx.BitwiseAnd, tirx.BitwiseOr, tirx.BitwiseXor])(
                a, b
            ),
            tirx.BitwiseNot(a),
            tirx.RShift(tirx.LShift(a, count := tirx.const(bits - 4, dtype)), count),
            tirx.Select(tirx.LT(other, tirx.const(5, other.ty.dtype)), a, b),
        ]
    )


def compiled(exprs, variables):
    """A function from the variables' values to the expressions', by TVM's LLVM back end."""
    out = tirx.decl_buffer((len(exprs),), "int64")
    stores = [tirx.BufferStore(out, tirx.Cast("int64", e), [k]) for k, e in enumerate(exprs)]
    function = tirx.PrimFunc([out, *variables], tirx.SeqStmt(stores))
    # That pass computes a repeated division ahead of its guards, whoever wrote it, and traps.
    with tvm.transform.PassContext(disabled_pass=[tirx.transform.CommonSubexprElim().info.name]):
        module = tirx.build(function.with_attr("global_symbol", "main"), target="llvm")

    def run(values):
        module(results := tvm.runtime.tensor(np.zeros(len(exprs), np.int64)), *values)
        return results.numpy().tolist()

    return run


needs_llvm = pytest.mark.skipif(not tvm.runtime.enabled("llvm"), reason="this TVM has no LLVM")


@needs_llvm
def test_every_operator_compiles_to_the_same_values():
    exprs, variables, inputs, outputs = [], [], [[], [], []], [[], [], []]
    for case in random_cases(120, without=[ops.GCD]):
        defined = [
            (p, row) for p, row in zip(case.points, case.values, strict=True) if None not in row
        ]
        if len(defined) >= len(inputs):
            symbols = symbols_of(case)
            exprs += to_tvm(case.terms, symbols=symbols)
            variables += symbols.values()
            for given, expected, (point, row) in zip(inputs, outputs, defined, strict=False):
                given += [point[name] for name in symbols]
                expected += row
    assert len(exprs) > 150
    assert list(map(compiled(exprs, variables), inputs)) == outputs


@needs_llvm
def test_compiled_values_and_types_stay_the_same_in_every_integer_type():
    rng = random.Random(0)
    variables = {dtype: tirx.Var(f"v_{dtype}", dtype) for dtype in RANGES}
    ranges = {variables[dtype]: ends for dtype, ends in RANGES.items()}
    before, after = [], []
    for dtype in [*RANGES] * 25:
        expr = random_expr(rng, variables, dtype, 3)
        try:
            tvm.sym.Analyzer().simplify(expr)
        except tvm.error.InternalError:  # it turns some unsigned `a - a < 5` into `0 - 5`
            continue
        try:
            after.append(simplified(expr, ranges))
            before.append(expr)
        except es.Error as error:
            assert "64 bits" in str(error)
    assert len(before) > 120
    assert [e.ty.dtype for e in after] == [e.ty.dtype for e in before]
    run = compiled(before + after, variables.values())
    for _ in range(30):
        point = [rng.choice([*ends, 1, rng.randint(*ends)]) for ends in RANGES.values()]
        values = run([value - (value >> 63 == 1) * 2**64 for value in point])
        for k, expr in enumerate(before):
            assert values[k] == values[len(before) + k], (expr, after[k], point)


def test_equal_loads_are_one_value_and_equal_calls_are_not():
    first, second, other = (load.source[index] for index in (i + 1, i + 1, j + 1))
    assert simplified(first // 4 * 4 + second % 4).same_as(first)
    assert isinstance(simplified(first - other), tirx.Sub)
    twin = tirx.decl_buffer((8,), "int32")[i + 1]
    assert isinstance(simplified(first - twin), tirx.Sub)
    assert isinstance(simplified(first - load.source[tirx.Var("i", "int32") + 1]), tirx.Sub)
    calls = [tirx.call_extern("int32", "next") for _ in range(2)]
    assert isinstance(simplified(calls[0] - calls[1]), tirx.Sub)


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
        i << 28,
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
        (lambda: from_tvm(tirx.Var("f", "float32")), "f is not an integer or a boolean"),
        (lambda: to_tvm(from_tvm(tirx.Ramp(i, 1, 4)), like=i), "4 lanes stands where 1"),
        (lambda: from_tvm("i + 1"), "is a str, not a TVM expression"),
        (lambda: from_tvm(i, {i: 8}), "the range of i is 8"),
        (lambda: to_tvm("gcd(a, b)"), r"TVM has no 'gcd': gcd\(a, b\)"),
        (lambda: to_tvm("a + 2**70"), "more than 64 bits"),
        (lambda: to_tvm("a < 1", like=i), "`like` must hold"),
    ],
)
def test_refuses(convert, message):
    with pytest.raises(es.Error, match=message):
        convert()


def test_an_opaque_node_goes_to_no_other_compiler():
    pytest.importorskip("sympy")
    with pytest.raises(es.Error, match=r"\[i\] is known only to TVM"):
        interop.to_sympy(from_tvm(load + 1))


def test_a_range_may_be_given_by_name():
    assert simplified(i % 8, {"i": (0, 7)}).same_as(i)


def lane(vector, number, point):
    """The value of one lane, where `i` and `j` have the values of `point`."""
    term = from_tvm(vector)
    numbers = {v.value: number for v in postorder([term]) if str(v.value).startswith("lane")}
    return es.evaluate(term, point | numbers)


@pytest.mark.parametrize(
    ("vector", "expected"),
    [
        (tirx.Ramp(i // 8 * 8 + i % 8, 2, 4), "T.Ramp(i, 2, 4)"),
        (tirx.Ramp(i * 4, 1, 4) // tirx.Broadcast(4, 4), "T.Broadcast(i, 4)"),
        (tirx.Ramp(i * 8, 1, 8) % tirx.Broadcast(8, 8), "T.Ramp(0, 1, 8)"),
        (tirx.Ramp(i, 3, 4) - tirx.Ramp(j, 1, 4) + tirx.Broadcast(j, 4), "T.Ramp(i, 2, 4)"),
        (tirx.Broadcast(i + j - j, 2), "T.Broadcast(i, 2)"),
        (tirx.Ramp(i, 1, 4).astype("int64x4"), 'T.Ramp(T.Cast("int64", i), T.int64(1), 4)'),
        (tirx.Ramp(i * 4, 1, 4) < tirx.Broadcast(j * 4, 4), "T.Broadcast(i < j, 4)"),
    ],
    ids=str,
)
def test_a_vector_comes_back_in_the_form_that_tvm_vectorises(vector, expected):
    assert str(simplified(vector)) == expected


def test_a_ramp_that_may_wrap_is_widened_lane_by_lane():
    ramp = tirx.Ramp(u, tirx.const(1, "uint32"), 4)
    result = simplified(tirx.Cast("int64x4", ramp))
    assert isinstance(result, tirx.Cast) and result.value.same_as(ramp)


def test_a_vector_that_is_no_ramp_is_computed_lane_by_lane():
    result = simplified(tirx.Ramp(i + j - j, 1, 4) // tirx.Broadcast(3, 4))
    assert str(result.ty.dtype) == "int32x4"
    assert [lane(result, number, {"i": 7}) for number in range(4)] == [2, 2, 3, 3]


def test_int32_arithmetic_without_ranges_gains_no_overflow():
    midpoint, chain = i + (j - i) // 2, i // j // n
    assert "i + j" not in str(simplified(midpoint))
    ranges = {j: (1, None), n: (1, None)}
    assert "*" not in str(simplified(chain, ranges))
    assert "*" in str(simplified(chain, {j: (1, 1000), n: (1, 1000)}))
