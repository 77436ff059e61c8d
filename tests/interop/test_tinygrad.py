import random

import pytest
from bridge_cases import model_cases, random_cases

import egraph_simp as es
from egraph_simp import interop
from egraph_simp.terms import ops

dtypes = pytest.importorskip("tinygrad").dtypes
truncate = pytest.importorskip("tinygrad.dtype").truncate
uop = pytest.importorskip("tinygrad.uop.ops")
UOp, Ops = uop.UOp, uop.Ops
from_tinygrad, to_tinygrad = interop.from_tinygrad, interop.to_tinygrad

x, n = UOp.variable("x", -50, 50), UOp.variable("n", 1, 64)
row, thread = UOp.range(16, 0), UOp.special(32, "lidx0")


def simplified(uops):
    terms = from_tinygrad(uops)
    facts = interop.range_facts(terms)
    return to_tinygrad(es.simplify(terms, assume=facts), facts, like=uops)


def executed(root, point):
    """By tinygrad's own arithmetic, without its simplifier."""
    values = {}
    for node in root.toposort(lambda u: u.op is not Ops.STACK):
        if node.is_variable:
            values[node] = point[node.expr]
        elif node.op is Ops.CONST:
            values[node] = node.val
        elif node.op is Ops.CAST:
            value = int(values[node.src[0]])
            values[node] = truncate.get(node.dtype, int)(value)
        else:
            values[node] = uop.exec_alu(node.op, node.dtype, [values[s] for s in node.src])
    return values[root]


def test_tinygrad_gives_the_same_values_and_the_terms_come_back():
    for case in [*model_cases(), *random_cases(200, without=[ops.GCD])]:
        uops = to_tinygrad(case.terms, case.facts)
        case.check(lambda k, point, uops=uops: executed(uops[k], point))
        case.check_terms(from_tinygrad(uops))


def random_uop(rng, variables, dtype, depth):
    if depth == 0:
        return variables[dtype] if rng.random() < 0.8 else UOp.const(rng.randrange(1, 9), dtype)
    a, b = (random_uop(rng, variables, dtype, rng.randrange(depth)) for _ in range(2))
    other = random_uop(rng, variables, rng.choice(list(variables)), depth - 1)
    small = rng.choice([2, 3, 4, 7])
    division = rng.choice([Ops.CDIV, Ops.CMOD, Ops.FLOORDIV, Ops.FLOORMOD, Ops.SHR, Ops.SHL])
    return rng.choice(
        [
            other.cast(dtype),
            rng.choice([a + b, a - b, a * b, (a * small + b) // small]),
            a.alu(division, UOp.const(small, dtype)),
            rng.choice([a.minimum(b), a.maximum(b), a & b, a | b, a ^ b, ~a, -a]),
            rng.choice([other < 5, other >= 3, other.eq(1), (a < b) < (other < 2)]).where(a, b),
            (a <= b).cast(dtype),
        ]
    )


def test_values_and_types_stay_the_same_in_every_integer_type():
    rng = random.Random(0)
    ranges = {dtype: (dtype.min, dtype.max) for dtype in (dtypes.char, dtypes.uchar, dtypes.ulong)}
    ranges |= {dtypes.int: (-70000, 70000), dtypes.uint: (0, 2**31 + 9), dtypes.long: (-9, 2**40)}
    variables = {d: UOp.variable(f"v{k}", *ranges[d], d) for k, d in enumerate(ranges)}
    refused = 0
    for dtype in [*ranges] * 30:
        before = random_uop(rng, variables, dtype, 3)
        try:
            after = simplified(before)
        except es.Error as error:
            assert "64 bits" in str(error)
            refused += 1
            continue
        assert after.dtype == before.dtype
        for _ in range(10):
            ends = {variables[d].expr: pair for d, pair in ranges.items()}
            point = {name: rng.choice([*e, 1, rng.randint(*e)]) for name, e in ends.items()}
            assert executed(after, point) == executed(before, point), (from_tinygrad(before), point)
    assert refused < 20


def test_depth_gives_a_term_or_an_error():
    deep = es.var("x", 0, 9)
    for k in range(3000):
        deep = (deep + k) % 1009
    try:
        assert from_tinygrad(to_tinygrad(deep)).depth == deep.depth
    except es.Error as error:
        assert "too deeply for tinygrad" in str(error)


def test_ranges_and_specials_come_back():
    flat = row * 32 + thread
    assert simplified([flat // 32, flat % 32]) == [row, thread]


def test_a_symbolic_range_and_a_known_multiple_become_facts():
    column = UOp.range(n, 1)
    assert simplified((row * n + column) % n) is column
    assert simplified(UOp.variable("m", 0, 64, multiple_of=8) % 4) is UOp.const(0)


def test_a_bound_variable_stays_bound():
    assert simplified(n.bind(3) * 2 // 2) is n.bind(3)


def test_truncation_is_not_flooring():
    assert str(from_tinygrad(x.alu(Ops.CDIV, n) + x // n)) == "tdiv(x, n) + x//n"


def test_a_fused_multiply_and_add_is_read():
    assert simplified(row.alu(Ops.MULACC, UOp.const(32), thread) // 32) is row


def test_an_index_keeps_its_gate():
    gate = x < 7
    assert simplified(((row * 32 + thread) % 32).valid(gate)) is thread.valid(gate)
    negated = simplified(row.valid(x.ne(3).logical_not().logical_not() & (x >= 0)))
    assert negated.get_idx() is row
    gate_term, index, invalid = from_tinygrad(row.valid(gate)).args
    assert to_tinygrad(es.where(~gate_term, invalid, index)).get_idx() is row
    spread = (row.valid(gate) + 1) % 1
    assert simplified(spread) is spread


@pytest.mark.parametrize(
    "node",
    [
        x.cast(dtypes.float).sqrt().cast(dtypes.int),
        x.cast(dtypes.uchar),
        n.cast(dtypes.int) * 2**30,
        n.cast(dtypes.uint) - 2,
        n.cast(dtypes.float).bitcast(dtypes.int),
    ],
    ids=["float", "narrowing", "overflow", "unsigned", "bitcast"],
)
def test_what_is_unknown_or_may_wrap_comes_back_unchanged(node):
    assert simplified(node.maximum(node)) is node


def test_types_come_back():
    small = UOp.variable("small", 0, 99, dtypes.int)
    assert to_tinygrad(es.simplify(from_tinygrad(small % 8 % 4))).dtype == dtypes.int
    assert simplified(small // 100) is UOp.const(0, dtypes.int)
    assert (to_tinygrad(from_tinygrad(small) * 2**30)).dtype == dtypes.long


def test_refuses_by_name():
    with pytest.raises(es.Error, match=r"CAST.* is not an integer"):
        from_tinygrad(x.cast(dtypes.float))
    with pytest.raises(es.Error, match="is a str, not a UOp"):
        from_tinygrad("x")


def test_a_gate_does_not_change_the_type_of_the_arithmetic():
    k = UOp.variable("k", 0, 63, dtypes.int32)
    results = simplified([(k * 6 + k).valid(k < 40), k * 8 // 4])
    assert results[0].get_idx().dtype == results[1].dtype == dtypes.int32
    assert all(node.op is not Ops.CAST for node in UOp.sink(*results).toposort())
