"""The annealer on random graphs of classes, against trying every choice."""

import itertools
import random

import pytest

from egraph_simp.egraph.annealing import Annealer
from egraph_simp.egraph.choices import EClass, ENode


def random_graph(seed):
    """The first node of a class needs only earlier classes. The others may go round in circles."""
    rng, annealer = random.Random(seed), Annealer(1)
    classes = [EClass() for _ in range(6)]
    for i, eclass in enumerate(classes):
        annealer.add(ENode(eclass, rng.randint(1, 4), tuple(rng.sample(classes[:i], min(i, 2))), 0))
    for eclass in classes[-2:]:
        annealer.require(eclass)
    for label in range(1, 9):
        needs = tuple(rng.sample(classes, rng.randint(0, 2)))
        annealer.add(ENode(rng.choice(classes), rng.randint(1, 6), needs, label))
    return annealer, classes


def total(roots, choice):
    """The cost of a choice, or None if it has a cycle."""
    done = {}

    def visit(eclass, above):
        if eclass in above:
            return False
        done[eclass] = choice[eclass].weight
        return all(visit(need, above | {eclass}) for need in choice[eclass].needs)

    return sum(done.values()) if all(visit(root, frozenset()) for root in roots) else None


def optimum(annealer, classes):
    choices = (
        dict(zip(classes, c, strict=True)) for c in itertools.product(*(c.nodes for c in classes))
    )
    return min(cost for choice in choices if (cost := total(annealer.roots, choice)) is not None)


@pytest.mark.parametrize("seed", range(40))
def test_any_moves_keep_the_books_right_and_make_no_cycle(seed):
    annealer, classes = random_graph(seed)
    rng, nodes = random.Random(seed), [node for eclass in classes for node in eclass.nodes]
    for _ in range(60):
        annealer.move(rng.sample(nodes, rng.randint(1, 4)), rng.choice((0, 3, 99)), invests=True)
        assert annealer.cost == total(annealer.roots, {c: c.choice for c in classes})
        users = [*annealer.roots, *(n for c in annealer.in_use() for n in c.choice.needs)]
        assert [c.uses for c in classes] == [users.count(c) for c in classes]


def test_annealing_finds_optima_that_descent_misses():
    by_descent = by_annealing = 0
    for seed in range(150):
        annealer, classes = random_graph(seed)
        best = optimum(annealer, classes)
        annealer.descend()
        descended = annealer.cost
        annealer.anneal(200)
        assert best <= annealer.cost <= descended
        assert annealer.cost == total(annealer.roots, {c: c.choice for c in classes})
        by_descent += descended == best
        by_annealing += annealer.cost == best
    assert by_descent < by_annealing
    assert by_annealing >= 140
