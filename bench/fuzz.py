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
SIZES = ((0, 5), (1, 4), (1, 8), (2, 16), (1, 64), (0, 31), (0, 255), (0, 4095), (32, 63))
PALETTES = (
    "+ + + - * * * // // % % digits index",
    "+ + - * * // % min max min max abs neg where",
    "+ - * * product product // % tdiv tmod ceildiv guarded digits index",
    "+ * // % & | ^ ^ ~ << >> index",
    "+ - * where where where min max // %",
    "+ * product guarded guarded guarded where min",
    "+ - * neg product // % tdiv tmod ceildiv min max abs gcd & | ^ ~ << >> where guarded digits",
    "+ - & & | ^ ^ ^ ~ << >> field field swizzle swizzle layout where",
    "+ + - - & & | | ^ ^ ~ neg sign * >>",
    "+ - & | ^ power power by_power by_power by_power by_power min max where",
    "+ - product size size by_size by_size by_size min max where gcd",
)
MASKS = (1, 2, 3, 4, 7, 8, 12, 15, 24, 56, 0x55, 0xF0F, 0x55555555, -2, -8, -57)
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
        self.has_sizes = "power" in self.palette or "size" in self.palette
        if self.has_sizes or "field" in self.palette:
            self.variables = [
                es.var(v.value, *rng.choice(SIZES)) if rng.random() < 0.7 else v
                for v in self.variables
            ]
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
            case "field" | "swizzle" | "layout" | "sign":
                return self._bits(name, a, depth)
            case "power" | "size":
                return self.tile() * rng.choice((1, a)) + rng.choice((0, 0, -1, self.number(0)))
            case "by_power" | "by_size":
                return self._by_size(a, name == "by_power")
        return call(name, a, self.constant() if rng.random() < 0.3 else self.number(depth))

    def _bits(self, name: str, a: es.Expr, depth: int) -> es.Expr:
        rng = self.random
        field = call("&", a >> rng.randrange(5), rng.choice(MASKS))
        match name:
            case "field":
                return field << rng.randrange(4)
            case "swizzle":
                return call(rng.choice("^^^|+"), a, field)
            case "sign":
                return call(rng.choice("&|^"), self.number(depth), a >> rng.choice((3, 6, 31)))
        total = const(rng.choice((0, 0, 5)))
        for place in rng.sample(range(5), 3):
            bit, column = call("&", a >> place, 1), rng.choice((*MASKS[:10], 9, 72))
            ways = (bit * column, es.where(bit == 0, 0, column), call("&", -bit, column))
            total = call("^", total, rng.choice(ways))
        return total

    def count(self) -> es.Expr:
        """A shift count. It may be negative, but no shift by it is too long to evaluate."""
        rng = self.random
        small = [v if 0 < (v.high or 0) < 64 else v % 7 - 1 for v in self.variables]
        a, b = rng.choice(small), rng.choice(small)
        return rng.choice((a, a, a, a + 1, a - 1, a + b, a - b, 5 - a, a * 2))

    def tile(self) -> es.Expr:
        """A divisor of the kind that the case's facts may be about."""
        rng = self.random
        a, b = rng.choice(self.variables), rng.choice(self.variables)
        if rng.random() < 0.1:
            pair = self.tile(), self.tile()
            return rng.choice((es.min(*pair), es.max(*pair), es.where(self.flags[0], *pair)))
        if "power" in self.palette and rng.random() < 0.7:
            base = const(rng.choice((1, 1, 1, 2, 3, -1, 32)))
            return base >> self.count() if base.value == 32 else base << self.count()
        return rng.choice((a, a, a, a, a * b, a // b, a * 2, a + 1, const(4)))

    def _by_size(self, a: es.Expr, has_bits: bool) -> es.Expr:
        rng, size = self.random, self.tile()
        if has_bits and rng.random() < 0.6:
            mask = rng.choice((size, size - 1, -size, (size - 1) * self.tile(), size - self.tile()))
            shifted = call(rng.choice(("<<", ">>")), a, self.count())
            return rng.choice((shifted, call(rng.choice("&&&|^"), a, mask)))
        part = call(rng.choice(("//", "//", "%", "%", "ceildiv", "tdiv", "tmod")), a, size)
        return part * size if rng.random() < 0.2 else part

    def fact_of_sizes(self) -> es.Expr:
        rng = self.random
        a, b, c = (rng.choice(self.variables) for _ in range(3))
        options = [a % b == 0, a % b == 0, a % self.tile() == 0, a < self.tile(), a <= b]
        options += [a % 4 == 2, a % c == b % c, (a + b) % c == 0, a % b == 1]
        if "power" in self.palette:
            is_power = call("&", a, a - 1) == 0
            options += [*[is_power] * 6, call("&", a, -a) == a, a == 1 << self.count(), 64 % a == 0]
        return rng.choice(options)

    def fact(self, depth: int) -> es.Expr:
        rng, roll = self.random, self.random.random()
        if self.facts and roll < 0.15:
            return rng.choice(self.facts)
        if roll < 0.2:
            return rng.choice(self.flags)
        if self.has_sizes and roll < 0.35:  # In a condition, such a fact holds in one branch only.
            return self.fact_of_sizes()
        if depth > 0 and roll < 0.5:
            a, b = self.fact(depth - 1), self.fact(depth - 1)
            fact = rng.choice((a & b, a & b, a | b, ~a, a == b, es.where(self.fact(0), a, b)))
        else:
            other = self.constant() if rng.random() < 0.5 else self.number(depth - 1)
            signs = ("==", "!=", *COMPARISONS) if "^" in self.palette else COMPARISONS
            fact = call(rng.choice(signs), self.number(depth), other)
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
        count = POINTS * (8 if self.has_sizes else 1)  # Few points satisfy a fact about sizes.
        points = {v.value: [self.draw(v) for _ in range(count)] for v in self.variables}
        points |= {v.value: [rng.random() < 0.5 for _ in range(count)] for v in self.flags}
        assume = []
        for _ in range(rng.choice((1, 2, 3) if self.has_sizes else (0, 0, 1, 2))):
            x = rng.choice(self.variables)
            fact = rng.choice((self.fact(1), x < self.number(1), x % self.divisor(0) == 0))
            fact = self.fact_of_sizes() if self.has_sizes else fact
            (holds,) = values([fact], points)
            if sum(map(bool, holds)) >= 4:
                assume.append(fact)
                points = {
                    n: [v for v, ok in zip(c, holds, strict=True) if ok] for n, c in points.items()
                }
        roll = rng.random()
        fuel = es.QUICK_FUEL if roll < 0.7 else 300 if roll < 0.9 else es.DEFAULT_FUEL
        points = {name: drawn[: 2 * POINTS] for name, drawn in points.items()}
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
