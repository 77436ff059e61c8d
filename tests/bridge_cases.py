"""Terms with points inside their ranges, and their exact values there, for every bridge."""

import functools
import json
import random
from pathlib import Path
from typing import NamedTuple

from term_strategies import INTEGER_OPS

from egraph_simp.terms import ops
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import Expr, const, make, postorder, variable, variables_of
from egraph_simp.terms.inputs import Reader
from egraph_simp.terms.types import BOOL, INT

MODELS = Path(__file__).parents[1] / "bench" / "data" / "models.jsonl"


class Case(NamedTuple):
    terms: list[Expr]
    facts: list[Expr]
    points: list[dict]
    values: list[list]  # a row for each point; None where a term is undefined

    @property
    def variables(self):
        return variables_of([*self.terms, *self.facts])

    def uses(self, *operators):
        return any(node.op in operators for node in postorder(self.terms))

    def check(self, value_of):
        """`value_of(i, point)` is the peer's value of term `i`."""
        for point, row in zip(self.points, self.values, strict=True):
            for i, value in enumerate(row):
                assert value is None or value_of(i, point) == value, (self.terms[i], point)

    def check_terms(self, terms):
        evaluator = Evaluator(terms)
        self.check(lambda i, point: evaluator(point)[i])


def _value(rng, var):
    if var.type is BOOL:
        return rng.random() < 0.5
    low = (var.high or 0) - 50 if var.low is None else var.low
    high = low + 100 if var.high is None else var.high
    near = min(high, low + rng.randrange(1 << rng.randrange(8)))
    return rng.choice([low, high, near, near, rng.randint(low, high), max(low, min(high, 0))])


def sampled(terms, facts=(), count=3, seed=0):
    rng, holds = random.Random(seed), Evaluator(facts)
    variables, points = variables_of([*terms, *facts]), []
    while len(points) < count:
        point = {var.value: _value(rng, var) for var in variables}
        if all(holds(point)):
            points.append(point)
    return Case(list(terms), list(facts), points, list(map(Evaluator(terms), points)))


@functools.cache
def model_cases():
    cases = []
    for line in MODELS.read_text().splitlines():
        row = json.loads(line)
        facts, terms = Reader(row["vars"]).read(row.get("assume", []), row["exprs"])
        cases.append(sampled(terms, facts, count=2))
    return cases


def random_cases(count, without=(), ends=(-9, -1, 0, 1, 7, 100, 70000)):
    """Mixed signs, zero divisors behind guards, and products beyond 32 bits but within 64."""
    signatures = [(op, kinds) for op, kinds in INTEGER_OPS if op not in without]
    for seed in range(count):
        rng = random.Random(seed)
        pool = {INT: [variable(n, INT, *sorted(rng.sample(ends, 2))) for n in "xyz"]}
        pool[BOOL] = [variable("p", BOOL), pool[INT][0] < pool[INT][1]]
        growth = 0
        for _ in range(7):
            op, kinds = rng.choice(signatures)
            args = [rng.choice(pool[kind][-4:]) for kind in kinds]
            if kinds[-1] is INT and rng.random() < 0.3:
                args[-1] = const(rng.choice([-4, -3, 1, 3, 8]))
            if op in (ops.MUL, ops.SHL):
                if (growth := growth + 1) > 2:
                    continue
                args[1] = rng.choice(pool[INT][:3])
                args[1] = args[1] if op is ops.MUL else args[1] % 9 - 1
            term = make(op, *args)
            if op.defined and rng.random() < 0.5:
                term = make(ops.WHERE, args[1] > 0, term, args[0])
            pool[term.type].append(term)
        yield sampled([pool[INT][-1], pool[BOOL][-1]], count=8, seed=seed)
