"""Forms of bits, and the circuits found for them, against plain evaluation at every point."""

import itertools
import random

import pytest
from core_checks import assert_equal_at, cost

import egraph_simp as es
from egraph_simp.forms.bit_search import BitSearch
from egraph_simp.normal import bit_reading, interval, truth_tables
from egraph_simp.normal.bitform import BitForm, count_runs, moved, runs
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.terms import ops


def test_known_bits_hold_of_every_member():
    for low, size, modulus in itertools.product(range(-20, 20, 3), (0, 3, 9), (1, 4, 6)):
        unknown, ones = interval.known_bits((low, low + size), (modulus, low % modulus))
        assert all(x & ~unknown == ones for x in range(low, low + size + 1, modulus))
    assert interval.known_bits((32, 47), (4, 1)) == (0b1100, 0b100001)


def test_runs_add_up_to_their_mask():
    for mask in range(-70, 70):
        assert sum(stop - start for start, stop in runs(mask)) == mask
        assert len(list(runs(mask))) == count_runs(mask)


def test_every_function_of_three_words_has_its_formula_and_its_sum():
    words = -45, 28, 102
    for table in range(1, truth_tables.ALWAYS):
        found = truth_tables.build(table, truth_tables.WORDS, lambda op, *args: op.apply(*args))
        assert found & truth_tables.ALWAYS == table
        total = 0
        for row, k in enumerate(truth_tables.coefficients(table)):
            product = -1
            for place, word in enumerate(words):
                product &= word if row >> place & 1 else -1
            total += k * product
        assert total == truth_tables.build(table, words, lambda op, *args: op.apply(*args))


def at(form, sources):
    total = form.const
    for monomial, mask in form.terms:
        for number, right in monomial:
            mask &= moved(sources[number], right)
        total ^= mask
    return total


def run(circuit, point):
    if circuit.operands:
        return circuit.op.apply(*[run(operand, point) for operand in circuit.operands])
    return point[circuit.value] if circuit.value.terms else circuit.value.const


@pytest.mark.parametrize("ends", [(0, 15), (-8, 7), (16, 31)])
def test_a_circuit_computes_its_form_on_the_bits_that_matter(ends):
    rng, normaliser = random.Random(0), Normaliser()
    values = normaliser.read([es.var("x", *ends), es.var("y", 0, 3)])
    words = [bit_reading.read(normaliser.scope, value) for value in values]
    for _ in range(60):
        form = BitForm((), rng.choice((0, 0, 6, -1)))
        for _ in range(rng.randint(1, 3)):
            part = rng.choice(words).shifted(rng.randint(-3, 2)).masked(rng.choice((-1, 7, 26, -4)))
            form = rng.choice((ops.XOR, ops.XOR, ops.BITOR, ops.BITAND)).apply(form, part)
        care = rng.choice((-1, -1, 12, -8))
        circuit = BitSearch(normaliser.scope).cheapest(form, care)
        for point in itertools.product(range(ends[0], ends[1] + 1), range(4)):
            found = run(circuit, dict(zip(values, point, strict=True)))
            assert found & care == at(form, point) & care, form


def test_a_random_linear_layout_costs_no_more_than_its_diagonals():
    rng, t = random.Random(3), es.var("t", 0, 255)
    for _ in range(12):
        columns = [1 << rng.randrange(4) ^ 16 << rng.randrange(4) for _ in range(3)]
        columns = [columns[bit // 3] << bit % 3 for bit in range(8)]
        layout = " ^ ".join(f"where(t & {1 << i} == 0, 0, {c})" for i, c in enumerate(columns))
        given = [es.parse(f"{register} ^ {layout}", {"t": (0, 255)}) for register in (1, 16, 72)]
        results = es.simplify(given)
        # There are six diagonals of two operations each, five xors, and one for each register.
        assert cost(results) <= 6 * 2 + 5 + 3
        assert_equal_at(given, results, [{t.value: x} for x in range(256)])
