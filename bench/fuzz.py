"""A differential fuzzer of whole simplifications. Case N is the same in every run.

    python bench/fuzz.py --cases 1000000 --jobs 2

Each result is compared with its input by the exact evaluator, and must not cost more. Some cases
are simplified again with their operands commuted, which must give the same text.
"""

import argparse
import math
import multiprocessing
import random
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from tqdm import tqdm

import egraph_simp as es
from egraph_simp.terms import ops
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import call, const, make, postorder

SMALL = (1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 8, 12, 16, 24, 32, 64, 96, 128, 0, -1, -2, -3, -4, -8)
HUGE = (2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1, 2**63, 2**63 + 1, 2**64, -(2**63), 1 - 2**63)
RANGES = (
    *((0, n) for n in (1, 2, 3, 7, 7, 11, 31, 127, 1000, 2**63, None, None)),
    *((1, n) for n in (2, 8, 64, None)),
    *((-n, n) for n in (1, 5, 40)),
    (None, None), (None, None), (None, -1), (-9, 0), (3, 3), (5, 9),
)  # fmt: skip
PALETTES = (
    "+ + + - * * * // // % % digits index",
    "+ + - * * // % min max min max abs neg where",
    "+ - * * product product // % tdiv tmod ceildiv guarded digits index",
    "+ * // % & | ^ ^ ~ << >> index",
    "+ - * where where where min max // %",
    "+ * product guarded guarded guarded where min",
    "+ - * neg product // % tdiv tmod ceildiv min max abs gcd & | ^ ~ << >> where guarded digits",
)
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
POINTS = 48
CHUNK = 250


@dataclass
class Case:
    roots: list[es.Expr]
    assume: list[es.Expr]
    points: dict[str, list[int]]
    fuel: float


def values(terms: list[es.Expr], points: dict[str, list[int]]) -> list[list[int | None]]:
    table = Evaluator(terms).columns(points, len(points["p"]))
    return [table[term] for term in terms]


class Generator:
    """Terms are reused often, since it takes related terms to set off a simplification."""

    def __init__(self, seed: int) -> None:
        self.random = rng = random.Random(seed)
        self.palette = rng.choice(PALETTES).split()
        self.variables = [es.var(name, *rng.choice(RANGES)) for name in "xyzn"[: rng.randint(1, 4)]]
        self.flags = [es.var(name, bool) for name in "pq"]
        self.constants = rng.sample(SMALL, 4) + ([rng.choice(HUGE)] if rng.random() < 0.1 else [])
        self.numbers, self.facts = [], []

    def constant(self) -> es.Expr:
        rng = self.random
        value = rng.choice(self.constants)
        return const(value * rng.choice(self.constants) if rng.random() < 0.25 else value)

    def divisor(self, depth: int) -> es.Expr:
        term = self.constant() if self.random.random() < 0.7 else self.number(min(depth, 1))
        return const(3) if term.op is ops.CONST and not term.value else term

    def number(self, depth: int) -> es.Expr:
        rng = self.random
        if depth <= 0 or rng.random() < 0.08:
            return rng.choice(self.variables) if rng.random() < 0.8 else self.constant()
        if self.numbers and rng.random() < 0.2:
            return rng.choice(self.numbers)
        self.numbers.append(self._operation(rng.choice(self.palette), depth - 1))
        return self.numbers[-1]

    def _operation(self, name: str, depth: int) -> es.Expr:
        rng, a = self.random, self.number(depth)
        match name:
            case "*":
                return a * self.constant()
            case "product":
                return a * self.number(min(depth, 1))
            case "neg" | "~" | "abs":
                return call("-" if name == "neg" else name, a)
            case "//" | "%" | "tdiv" | "tmod" | "ceildiv":
                return call(name, a, self.divisor(depth))
            case "<<" | ">>":
                return call(name, a, rng.choice((0, 1, 3, 5, 63, self.number(0) % 7 - 1)))
            case "where":
                return es.where(self.fact(depth), a, self.number(depth))
            case "guarded":
                by = self.number(min(depth, 1))
                guard = rng.choice((by != 0, by > 0, self.fact(1)))
                division = call(rng.choice(("//", "%", "tdiv", "tmod", "ceildiv")), a, by)
                rest = self.number(depth)  # with division total, the guard may look needless
                other = rng.choice((self.number(depth), rest, rest + a))
                return es.where(guard, division + rest, other)
            case "digits":
                by = self.divisor(depth)
                return a // by * rng.choice((by, by, self.constant())) + a % by
            case "index":
                return a * self.divisor(depth) + self.number(0)
        return call(name, a, self.constant() if rng.random() < 0.3 else self.number(depth))

    def fact(self, depth: int) -> es.Expr:
        rng, roll = self.random, self.random.random()
        if self.facts and roll < 0.15:
            return rng.choice(self.facts)
        if roll < 0.2:
            return rng.choice(self.flags)
        if depth > 0 and roll < 0.5:
            a, b = self.fact(depth - 1), self.fact(depth - 1)
            fact = rng.choice((a & b, a & b, a | b, ~a, a == b, es.where(self.fact(0), a, b)))
        else:
            other = self.constant() if rng.random() < 0.5 else self.number(depth - 1)
            fact = call(rng.choice(COMPARISONS), self.number(depth), other)
        self.facts.append(fact)
        return fact

    def draw(self, variable: es.Expr) -> int:
        rng = self.random
        reach = rng.choice((2, 6, 6, 40, 40, 3000, 2**65))
        low = variable.low if variable.low is not None else min(variable.high or 0, 0) - reach
        high = variable.high if variable.high is not None else max(low, 0) + reach
        centre = rng.choice((low, high, 0, 0, rng.choice(self.constants)))
        centre = min(max(centre, low), high)
        return rng.randint(max(low, centre - reach), min(high, centre + reach))

    def case(self) -> Case:
        rng = self.random
        roots = [
            (self.fact if rng.random() < 0.3 else self.number)(rng.randint(2, 4))
            for _ in range(rng.choice((1, 1, 1, 2, 3)))
        ]
        points = {v.value: [self.draw(v) for _ in range(POINTS)] for v in self.variables}
        points |= {v.value: [rng.random() < 0.5 for _ in range(POINTS)] for v in self.flags}
        assume = []
        for _ in range(rng.choice((0, 0, 1, 2))):
            x = rng.choice(self.variables)
            fact = rng.choice((self.fact(1), x < self.number(1), x % self.divisor(0) == 0))
            (holds,) = values([fact], points)
            if sum(map(bool, holds)) >= 4:
                assume.append(fact)
                points = {
                    n: [v for v, ok in zip(c, holds, strict=True) if ok] for n, c in points.items()
                }
        roll = rng.random()
        fuel = es.QUICK_FUEL if roll < 0.7 else 300 if roll < 0.9 else es.DEFAULT_FUEL
        return Case(roots, assume, points, math.inf if roll > 0.9995 else fuel)


def commuted(roots: list[es.Expr], rng: random.Random) -> list[es.Expr]:
    image = {}
    for node in postorder(roots):
        op, args = node.op, [image[a] for a in node.args]
        if (op.commutative or op in ops.MIRROR) and rng.random() < 0.5:
            op, args = ops.MIRROR.get(op, op), args[::-1]
        image[node] = make(op, *args) if args else node
    return [image[root] for root in roots]


def fault(case: Case, seed: int) -> str | None:
    expected = values(case.roots, case.points)
    try:
        report = es.Simplifier(assume=case.assume, fuel=case.fuel).report(case.roots)
    except es.Error as error:
        is_void = any(all(value is None for value in column) for column in expected)
        return None if is_void else f"refused: {error}"
    results = list(report.results)
    for column, got in zip(expected, values(results, case.points), strict=True):
        for i, value in enumerate(column):
            if value is not None and value != got[i]:
                point = {name: drawn[i] for name, drawn in case.points.items()}
                return f"{results} gives {got[i]}, not {value}, at {point}"
    if [r.type for r in results] != [r.type for r in case.roots]:
        return f"{results} have other types"
    if report.cost_after > report.cost_before:
        return f"{results} cost more"
    if seed % 16 == 0:
        twins = commuted(case.roots, random.Random(seed))
        again = es.simplify(twins, assume=case.assume, fuel=case.fuel)
        if str(again) != str(results):
            return f"{results}, but {again} with the operands commuted"
    return None


def check(seed: int) -> str | None:
    """What is wrong with case `seed`, if anything."""
    generator = Generator(seed)
    case = generator.case()
    try:
        problem = fault(case, seed)
    except Exception:
        problem = traceback.format_exc(limit=-4)
    ranges = {v.value: (v.low, v.high) for v in generator.variables}
    return (
        problem and f"case {seed}: {case.roots} {ranges} {case.assume} fuel {case.fuel}: {problem}"
    )


def check_all(seeds: range) -> list[str]:
    return list(filter(None, map(check, seeds)))


def main(description: str, work: Callable[[range], list[str]]) -> int:
    """`work` says what is wrong with some cases."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    seeds, faults = range(args.start, args.start + args.cases), 0
    chunks = [seeds[i : i + CHUNK] for i in range(0, len(seeds), CHUNK)]
    with multiprocessing.get_context("spawn").Pool(args.jobs) as pool:
        for problems in tqdm(pool.imap(work, chunks), total=len(chunks), mininterval=10):
            faults += len(problems)
            for problem in problems:
                print(problem, flush=True)
    print(f"{args.cases} cases, {faults} faults")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main(__doc__, check_all))
