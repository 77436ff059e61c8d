"""Instruction selection, judged by evaluating the machine terms that it gives."""

import contextlib
import itertools
import random
from dataclasses import replace

import pytest
from term_strategies import random_terms

from egraph_simp.interop.rewriting import restricted
from egraph_simp.lowering.machine import rules, selection, targets
from egraph_simp.lowering.machine.builder import ON_HOST, MachineBuilder
from egraph_simp.lowering.machine.environment import Environment, Unfit
from egraph_simp.lowering.machine.instructions import GROWING, SHIFTS, may_trap, meaning_of
from egraph_simp.lowering.text import dialects
from egraph_simp.lowering.text.code import Code
from egraph_simp.lowering.text.expression import spell
from egraph_simp.lowering.text.inline import PYTHON, inline
from egraph_simp.normal.ranges import Ranges
from egraph_simp.rules import sets
from egraph_simp.rules.proving import judge
from egraph_simp.terms import c_types, ops
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import postorder, substitute, variable, variables_of
from egraph_simp.terms.inputs import Reader
from egraph_simp.terms.types import INT

GPU = replace(targets.CUDA.with_rules("constant"), leaves_constants=False)
RULES = sets.machine().by_name()
I32, U32, U64 = (-(2**31), 2**31 - 1), (0, 2**32 - 1), (0, 2**64 - 1)
ANY = (None, None)


def declared(term, target=GPU, runs=None):
    """Returns a builder in which `x` changes 16 times as often as the other variables."""
    builder = MachineBuilder(target)
    for var in variables_of([term]):
        kinds = [kind for kind in target.types if kind.holds((var.low, var.high))]
        kind = kinds[0] if var.type is INT else None
        builder.declare(var, kind, runs=({"x": 16} | (runs or {})).get(var.value, 1))
    return builder


def select(term, builder):
    return selection.Selector(builder, Environment(Ranges()), [term]).exact(term)


def read(text, x, n=(1, 1)):
    return Reader({"x": x, "n": n}).read([], text)[1][0]


def run(term, point):
    """Evaluates a machine term lazily, and fails wherever C would be undefined."""
    if not term.args:
        return point[term.value] if term.op is ops.VAR else term.value
    if term.op is ops.WHERE:
        return run(term.args[1 if run(term.args[0], point) else 2], point)
    args, op = [run(arg, point) for arg in term.args], meaning_of(term)
    if op is not term.op:
        kind = term.op.type
        typed = [kind.wrap(arg) for arg in args]
        if op in SHIFTS:
            assert 0 <= args[1] < kind.bits
        elif op in ops.DIVISIONS:
            assert typed[1] != 0
            assert kind.holds((ops.TDIV.apply(*typed),) * 2)
        elif op in GROWING and kind.is_signed:
            assert kind.holds((op.apply(*typed),) * 2)
    return term.op.apply(*args)


def hardest_points(x, n):
    """A multiplier errs most just below the last multiple of the divisor."""
    (low, high), (least, most) = (ends if ends != ANY else (-99, 99) for ends in (x, n))
    for d in {least, -1, 1, 3, 7, most // 2 + 1, most // 2 + 2, most - 1, most} - {0}:
        last = high // d * d
        for value in (low, low + 1, -d, -1, 0, d - 1, d, last - 1, last, high):
            if low <= value <= high and least <= d <= most:
                yield {"x": value, "n": d}


@pytest.mark.parametrize("name", RULES)
def test_rule_is_proved(name):
    judgement = judge(RULES[name])
    assert judgement.status == "proved", judgement


# Each rule, with an operation for which it is the cheapest.
WINNERS = {
    "natural_tdiv": ("tdiv(x, 8)", U32),
    "natural_tmod": ("tmod(x, 8)", U32),
    "natural_abs": ("abs(x)", (0, 9)),
    "shift_quotient": ("x // 8", I32),
    "shift_remainder": ("x % 8", I32),
    "shift_product": ("x << 3", (-9, 9)),
    "small_quotient": ("x // n", (0, 99), (50, 60)),
    "small_remainder32": ("x % n", (0, 99), (50, 60)),
    "small_remainder": ("x % n", (0, 2**40), (2**39 + 1, 2**40)),
    "constant_mulhi32": ("x // 7", (0, 9999)),
    "constant_mulhi32_shift": ("x // 7", (0, 2**31)),
    "constant_mulhi64": ("x // 7", (0, 2**40)),
    "constant_mulhi64_shift": ("x // 7", (0, 2**63)),
    "invariant_mulhi32": ("x // n", (0, 65537), (2, 65536)),
    "invariant_mulhi32_from_one": ("x // n", (0, 65534), (0, 65537)),
    "invariant_mulhi32_shift": ("x // n", (0, 2**31 - 1), (0, 2**31)),
    "invariant_product_shift": ("x // n", (0, 2**31), (0, 2**31)),
    "invariant_mulhi64": ("x // n", U32, (2, 2**32)),
    "invariant_mulhi64_from_one": ("x // n", U32, U32),
    "invariant_estimate": ("x // n", U64, U64),
    "remainder_floored": ("x % n", (0, 9999), (1, 99)),
    "remainder_truncated": ("tmod(x, n)", I32, (1, 99)),
    "remainder_by_choice": ("x % 7", I32, (1, 1), targets.CUDA),
    "sign_complement": ("x // n", I32, (1, 99)),
    "sign_magnitude": ("tdiv(x, n)", I32, (1, 99)),
    "sign_magnitudes": ("tdiv(x, n)", I32, I32),
    "floor_quotient": ("x // n", ANY, (1, 99), targets.C),
    "floor_quotient_any_sign": ("x // n", I32, I32),
    "floor_remainder_twice": ("x % n", ANY, (1, 99), targets.C),
    "floor_remainder": ("x % n", ANY, (1, 2**31 - 1), targets.C),
    "floor_remainder_any_sign": ("x % n", I32, I32, targets.C),
    "ceiling_by_addition": ("ceildiv(x, n)", (0, 999), (1, 99)),
    "ceiling_by_subtraction": ("ceildiv(x, n)", (1, 2**31 - 1), (1, 99), targets.C),
    "roundup_quotient": ("ceildiv(x, n)", I32, (1, 99), targets.C),
    "roundup_quotient_any_sign": ("ceildiv(x, n)", I32, I32),
    "exact_ceiling": ("ceildiv(x, n)", ANY, ANY, targets.PYTHON),
    "exact_tdiv": ("tdiv(x, n)", ANY, (1, 9), targets.PYTHON),
    "exact_tdiv_any_sign": ("tdiv(x, n)", ANY, ANY, targets.PYTHON),
    "exact_tmod": ("tmod(x, n)", ANY, (1, 9), targets.PYTHON),
    "exact_tmod_any_sign": ("tmod(x, n)", ANY, ANY, targets.PYTHON),
    "magnitude_by_choice": ("abs(x)", I32),
    "magnitude_in_gcd": ("gcd(x, n)", I32, I32),
    "unfold_unsigned_part": ("x // n", I32, (1, 99)),
    "unfold_mulhi32": ("x // n", (0, 999), (1, 99), targets.tuned_for_gpu(targets.C)),
}

FOR_PEERS = {
    "peer_ceiling": ("ceildiv(x, n)", I32, I32),
    "peer_tdiv": ("tdiv(x, n)", I32, (1, 9)),
    "peer_tdiv_any_sign": ("tdiv(x, n)", I32, I32),
    "peer_tmod": ("tmod(x, n)", I32, (1, 9)),
    "peer_tmod_any_sign": ("tmod(x, n)", I32, I32),
    "peer_abs": ("abs(x)", I32),
    "peer_invert": ("~x", I32),
    "peer_left_shift": ("x << 3", I32),
    "peer_right_shift": ("x >> 3", I32),
}


@pytest.mark.parametrize("name", FOR_PEERS)
def test_rule_restates_an_operator_that_a_peer_lacks(name):
    term, (rule,) = read(*FOR_PEERS[name]), RULES[name]
    (restated,) = restricted([term], Ranges(), set(ops.OPERATORS.values()) - {term.op}, "it")
    (expected,) = substitute([rule.rhs], dict(zip(rule.lhs.args, term.args, strict=True)))
    assert str(restated) == str(expected).replace("(1 << 3)", "8")


def test_each_rule_that_selection_can_apply_has_a_case():
    # An operator's declaration makes both directions. The others are not applied to one operation.
    others = [name for name in RULES if name.startswith(("fold_", "narrow_", "step_"))]
    assert {*WINNERS, *FOR_PEERS, *others, "unfold_mulhi64"} == set(RULES)
    assert len(rules.modular_operators()) == sum(name.startswith("narrow_") for name in RULES)


@pytest.mark.parametrize("name", WINNERS)
def test_rule_wins_somewhere_and_is_right_there(name, monkeypatch):
    text, x, n, target = (*WINNERS[name], *((1, 1), GPU)[len(WINNERS[name]) - 2 :])
    term = read(text, x, n)
    value = select(term, declared(term, target))
    for point in hardest_points(x, n):
        assert run(value, point) == Evaluator([term])(point)[0], point

    def others(op, groups):
        return [rule for rule in rules.rules_for(op, groups) if rule.rule.name != name]

    monkeypatch.setattr(selection, "rules_for", others)
    with contextlib.suppress(Unfit):
        assert select(term, declared(term, target)) is not value


@pytest.mark.parametrize("top", [1, 65535, 65536, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**64 - 1])
def test_multipliers_are_exact_at_the_ends_of_each_range(top):
    constants = [(d, d) for d in (3, 7, 96, 641, 301056, 2**31 - 1, 2**32 - 1)]
    variables = itertools.product((0, 2), (255, 65536, 2**31, 2**31 + 1, 2**32 - 1, 2**64 - 1))
    for n in (*constants, *variables):
        term = read(f"x // {n[0]}" if n in constants else "x // n", (0, top), n)
        value = select(term, declared(term))
        assert all(run(value, p) == p["x"] // p["n"] for p in hardest_points((0, top), n))


@pytest.mark.parametrize(("trips", "has_setup"), [(1, False), (2, False), (16, True)])
def test_a_multiplier_wins_exactly_when_its_divisor_changes_rarely(trips, has_setup):
    term = read("x // n", (0, 9999), (1, 99))
    builder = declared(term, runs={"x": trips})
    assert any(node in builder.setups for node in postorder([select(term, builder)])) == has_setup


@pytest.mark.parametrize("name", [name for name in WINNERS if name.startswith(("inv", "sign"))])
def test_a_setup_is_defined_for_every_argument(name):
    """The divisor is itself a quotient, and a guard is all that keeps it in its range."""
    text, x, (least, most) = WINNERS[name]
    division = text.replace(", n", ", d").replace("/ n", "/ d")
    ranges = {"x": x, "n": (-(2**64), 2**64), "m": (0, 9)}
    (term,) = Reader(ranges).read([], f"d = n // m; where({least} <= d <= {most}, {division}, 0)")[
        1
    ]
    builder, found = declared(term), []
    builder.with_setups_replaced([select(term, builder)], lambda v, _: found.append(v) or v)
    assert found
    for setup, n, m in itertools.product(found, (-(2**64), -1, 0, 1, 2**31 + 1, 2**64), (0, 1)):
        assert not any(map(may_trap, postorder([setup])))
        run(setup, {"n": n, "m": m})


def test_the_host_can_compute_the_multipliers_of_triton_code():
    """The kernel gets them as arguments, and Python text in the wrapper computes them."""
    term = read("x // n", (0, 2**31 - 1), (1, 2**31 - 1))
    builder = declared(term, targets.tuned_for_gpu(targets.TRITON), {"n": ON_HOST})
    leaves, wrapper = {term.args[0]: Code("x", c_types.INT)}, {}

    def argument(value, setup):
        var = variable(setup.role)
        builder.declare(var, c_types.UNSIGNED, builder.span(value), ON_HOST)
        leaves[var] = Code(setup.role, c_types.UNSIGNED)
        wrapper[setup.role] = inline(setup.term, Ranges(), PYTHON)
        return var

    value = select(term, builder)
    value = builder.with_setups_replaced([value], argument)[value]
    text = spell(value, leaves, dialects.TRITON).text
    assert text == "tl.umulhi(tl.cast(x, tl.uint32) * 2, inverse) >> shift"
    for point in hardest_points((0, 2**31 - 1), (1, 2**31 - 1)):
        arguments = {name: eval(source, {}, point) for name, source in wrapper.items()}
        assert run(value, point | arguments) == point["x"] // point["n"]


@pytest.mark.parametrize("target", [GPU, replace(GPU, prefers_signed=True)], ids=["any", "signed"])
def test_random_terms_keep_their_values_and_stay_within_their_spans(target):
    compared = 0
    for seed in range(400):
        rng = random.Random(seed)
        term = random_terms(rng, 2 + seed % 7)[-1]
        variables = variables_of([term])
        if any(var.type is INT and var.high is None for var in variables):
            continue
        builder = declared(term, target)
        try:
            value = select(term, builder)
        except Unfit:  # It needs more than 128 bits.
            continue
        total = builder.speculated([value])
        for _ in range(12):
            ends = {v.value: (v.low, v.high) if v.type is INT else (0, 1) for v in variables}
            point = {
                name: min(max(rng.choice((low, high, -1, 0, rng.randint(low, high))), low), high)
                for name, (low, high) in ends.items()
            }
            for node in (node for node in total.values() if node.type is INT):
                low, high = builder.span(node)
                assert low <= run(node, point) <= high, (seed, point)
            if (expected := Evaluator([term])(point)[0]) is not None:
                assert run(value, point) == run(total[value], point) == expected, (seed, point)
                compared += 1
    assert compared > 2000


@pytest.mark.parametrize(
    "text", ["where(x < 0, x - -2**31, 0)", "where(-9 < x < 9, abs(x) + 1, 0)"]
)
def test_signed_arithmetic_that_a_guard_allows_is_right_within_it_and_can_be_made_total(text):
    term = read(text, I32)
    builder = declared(term, targets.with_casts(targets.C))
    value = select(term, builder)
    total = builder.speculated([value])
    for x in (*I32, -8, -1, 0):
        assert run(value, {"x": x}) == run(total[value], {"x": x}) == Evaluator([term])({"x": x})[0]
        run(total[value.args[1]], {"x": x})
