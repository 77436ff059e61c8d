"""The fuzzer's view from a machine: inputs and results at real sizes, through every printer.

    python bench/fuzz_machine.py --cases 200000 --jobs 2

A case is an index of a tensor with 2^20 to 2^31 elements, or a random term over such ranges.
Wherever the input runs right in 32 or 64 bits, so must the result: as pasted text, as C and CUDA
under UBSan, as Triton with wrapping tensors, and as Python. Some inputs are C, with casts.
"""

import contextlib
import math
import re
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field

import fuzz
import machines
from machines import Call, fits

import egraph_simp as es
from egraph_simp import interop
from egraph_simp.interop.text.c_reader import definedness_in_c
from egraph_simp.normal import interval
from egraph_simp.normal.interval import of_operation
from egraph_simp.terms import ops
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import postorder, variables_of
from egraph_simp.terms.types import BOOL, INT

FACTORS = (2, 2, 3, 4, 7, 8, 12, 14, 16, 28, 56, 64, 96, 128, 197, 320, 768)
INT_MAX = 2**31 - 1
POINTS = 24
_MAX_TEXT = 4000  # longer C takes g++ more time than the rest of a case
_REFUSALS = re.compile(r"more than (64|the 128) bits|has no 'gcd'|would take over")


class Generator(fuzz.Generator):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        rng = self.random
        self.shape = [rng.choice(FACTORS)]
        least = 2 ** rng.uniform(20, 30)
        while math.prod(self.shape) < least:
            room = 2**31 // math.prod(self.shape)
            self.shape.append(rng.choice([f for f in FACTORS if f <= room]))
        size = self.size = math.prod(self.shape)
        ranges = [(0, size - 1), (0, INT_MAX), (0, 255), (1, 4096), (0, None), (1, None)]
        ranges += [(None, None), (-size, size - 1), (size - 1000, size - 1), (0, 2**40)]
        if self.has_sizes:  # Two such counts add up to a shift that is too long.
            ranges += [(0, 31), (0, 20), (1, 12)] * 2
        names = "xyzn"[: rng.randint(1, 4)]
        self.variables = [es.var(name, *rng.choice(ranges)) for name in names]
        self.constants = [*rng.sample(fuzz.SMALL, 2), *rng.sample(FACTORS, 1), self.stride()]

    def stride(self) -> int:
        count = self.random.randint(1, max(len(self.shape) - 1, 1))
        return math.prod(self.random.sample(self.shape, count))

    def views(self) -> tuple[list[es.Expr], list[es.Expr]]:
        """The index of a chain of transposes, slices and paddings, and the facts about it."""
        rng, size, facts = self.random, self.size, []
        if rng.random() < 0.3:  # one size is known only at run time
            index, n = self.variables = [es.var("x", 0, None), es.var("n", 1, None)]
            facts.append(index < n * size)
        elif size % 256 == 0 and rng.random() < 0.5:
            b, t = self.variables = [es.var("x", 0, size // 256 - 1), es.var("y", 0, 255)]
            index, n = b * 256 + t, 1
        else:
            index, n = es.var("x", 0, size - 1), 1
            self.variables = [index]
        for _ in range(rng.randint(1, 3)):
            rows, roll = self.stride(), rng.random()
            columns = size // rows * n
            if roll < 0.6:
                index = index % rows * columns + index // rows
            elif roll < 0.7:
                index = index % columns * rows + index // columns
            elif roll < 0.8:
                index = index // rows * rows + (index % rows + rng.randrange(rows)) % rows
            elif roll < 0.9:
                first = rng.randrange(size // rows)
                row = index // rows
                index = es.where(row >= first, (row - first) * rows + index % rows, 0)
            else:
                index = es.ceildiv(index, rows) + (rows - 1 - index % rows) * columns
        return [index, index % self.stride() < 3][: rng.randint(1, 2)], facts

    def draw(self, variable: es.Expr) -> int:
        rng = self.random
        reach = rng.choice((8, 70_000, self.size - 1, INT_MAX, INT_MAX))
        low = -reach - 1 if variable.low is None else variable.low
        high = max(low, reach) if variable.high is None else variable.high
        near = rng.choice((low, high, high, rng.randint(low, high), rng.randint(low, high)))
        if rng.random() < 0.3:
            near -= near % self.stride() + rng.randint(0, 1)
        return min(max(near, low), high)

    def with_casts(self, text: str) -> str:
        """C in which some uses of a variable have another type."""
        casts = ["", "", "", "(unsigned)", "(long long)", "(size_t)"][: self.random.randint(3, 6)]
        return re.sub(r"\b[xyzn]\b", lambda name: self.random.choice(casts) + name[0], text)


@dataclass
class Trial:
    """One case's problems, and the C that is still to be run with the values that it must give."""

    title: str = ""
    problems: list[str] = field(default_factory=list)
    calls: list[tuple[str, Call, list[int]]] = field(default_factory=list)
    compared: int = 0

    def compare(self, what: str, points: list[dict], got: list, expected: list[int]) -> None:
        self.compared += len(points)
        for point, a, b in zip(points, got, expected, strict=True):
            if a != b:
                self.problems.append(f"{what} gives {a}, not {b}, at {point}")
                return

    @contextlib.contextmanager
    def unless_refused(self) -> Iterator[None]:
        try:
            yield
        except es.Error as error:
            if not _REFUSALS.search(str(error)):
                raise


def plain_intervals(term: es.Expr) -> dict[es.Expr, tuple[int, int]]:
    known = {}
    for node in postorder([term]):
        if node.type is not INT:
            known[node] = 0, 1
        elif node.op is ops.CONST:
            known[node] = node.value, node.value
        elif node.op is ops.VAR:
            known[node] = interval.from_optional(node.low, node.high)
        else:
            known[node] = of_operation(node.op, [known[a] for a in node.args], defined=True)
    return known


def width_of(term: es.Expr) -> int | None:
    ends = [end for bounds in plain_intervals(term).values() for end in bounds]
    finite = all(map(interval.is_finite, ends))
    return next((b for b in (32, 64) if finite and all(fits(end, b) for end in ends)), None)


def divides_naturals(term: es.Expr) -> bool:
    known = plain_intervals(term)
    return all(known[a][0] >= 0 for node in known if node.op in ops.DIVISIONS for a in node.args)


def where_it_runs(term: es.Expr, bits: int, points: list[dict]) -> tuple[list[dict], list[int]]:
    """The points at which the term and its variables fit this width, with its values there."""
    values = machines.as_pasted(es.to_text(term, lets=False), bits, False, points)
    names = [var.value for var in variables_of([term])]
    rows = [
        (point, value)
        for point, value in zip(points, values, strict=True)
        if value != machines.TRAP and all(fits(point[name], bits) for name in names)
    ]
    return [point for point, _ in rows], [value for _, value in rows]


def c_types(variables: list[es.Expr]) -> dict[str, str]:
    def name(var):
        is_long = not fits(var.high or 0, 32)
        return "bool" if var.type is BOOL else "long long" if is_long else "int"

    return {var.value: name(var) for var in variables}


def check_printers(trial: Trial, term: es.Expr, facts, variables, points, expected) -> None:
    types = c_types(variables)
    with trial.unless_refused():
        text = interop.to_python(term, assume=facts)
        trial.compare(f"Python {text}", points, machines.in_python(text, points), expected)
    widths = {name: {"bool": 1, "int": 32, "long long": 64}[kind] for name, kind in types.items()}
    for options in ({}, {"fast": True, "invariant": last_name(term)}):
        with trial.unless_refused():
            text = interop.to_triton(term, assume=facts, **options)
            got = machines.in_triton(text, widths, points)
            trial.compare(f"Triton {text}", points, got, expected)
        with trial.unless_refused():
            if len(text := interop.to_c(term, assume=facts, **options)) < _MAX_TEXT:
                trial.calls.append((f"C {text}", Call(text, types, points), expected))


def last_name(term: es.Expr) -> list[str]:
    """The variable to call invariant. The one that appears last is often a divisor."""
    return [var.value for var in variables_of([term])[-1:]]


def check_cuda(trial: Trial, name: str, term: es.Expr, facts, variables, points, expected) -> None:
    with trial.unless_refused():
        source = es.to_cuda(term, assume=facts, name=name, invariant=last_name(term))
        arguments = ", ".join(sorted(var.value for var in variables_of([term])))
        call = Call(f"{name}({arguments})", c_types(variables), points, source)
        trial.calls.append((f"CUDA {source}", call, expected))


def check_terms(trial: Trial, seed: int, roots, facts, variables, points, fuel, strict) -> None:
    results = es.simplify(roots, assume=facts, fuel=fuel, no_new_overflow=strict or None)
    for i, (root, result) in enumerate(zip(roots, results, strict=True)):
        text, shown = es.to_text(result, lets=False), width_of(root)
        for bits in {shown, 32 if strict else None} - {None}:
            inside, expected = where_it_runs(root, bits, points)
            got = machines.as_pasted(text, bits, divides_naturals(root), inside)
            trial.compare(f"{text} in {bits} bits", inside, got, expected)
        # A printer keeps what has no bound in an int, and so do these points.
        inside, expected = where_it_runs(root, shown or 32, points)
        for term in dict.fromkeys((root, result) if shown or strict else (root,)):
            check_printers(trial, term, facts, variables, inside, expected)
        check_cuda(trial, f"f{seed}_{i}", result, facts, variables, inside, expected)


def check_c(trial: Trial, text: str, facts, variables, points, fuel) -> None:
    ranges = {v.value: bool if v.type is BOOL else (v.low, v.high) for v in variables}
    term = interop.from_c(text, ranges)
    columns = {name: [point[name] for point in points] for name in ranges}
    judged = fuzz.values([term, definedness_in_c(text, ranges)[1]], columns)
    rows = zip(points, *judged, strict=True)
    rows = [(p, value) for p, value, ok in rows if ok and value is not None and fits(value, 64)]
    inside, expected = [point for point, _ in rows], [value for _, value in rows]
    trial.calls.append(("the input", Call(text, c_types(variables), inside), expected))
    facts = [es.parse(str(fact), ranges) for fact in facts]
    check_printers(
        trial, es.simplify(term, assume=facts, fuel=fuel), facts, variables, inside, expected
    )


def tried(seed: int) -> Trial:
    generator, trial = Generator(seed), Trial()
    rng = generator.random
    if rng.random() < 0.4:
        roots, facts = generator.views()
    else:
        roots = [(generator.fact if rng.random() < 0.2 else generator.number)(rng.randint(2, 3))]
        x = rng.choice(generator.variables)
        facts = [x <= rng.choice(generator.variables)] * (rng.random() < 0.2)
    variables = [*generator.variables, *generator.flags]
    points = [
        {v.value: rng.random() < 0.5 if v.type is BOOL else generator.draw(v) for v in variables}
        for _ in range(POINTS)
    ]
    points = [point for point in points if all(Evaluator(facts)(point))]
    fuel = rng.choice((es.QUICK_FUEL, es.QUICK_FUEL, 300, es.DEFAULT_FUEL))
    mode = rng.choice(("default", "default", "strict", "C"))
    ranges = {v.value: (v.low, v.high) for v in generator.variables}
    trial.title = f"case {seed}, {mode}, fuel {fuel}: {roots} {ranges} {facts}"
    if not any(None not in Evaluator(roots)(point) for point in points):
        return trial
    try:
        if mode != "C":
            check_terms(trial, seed, roots, facts, variables, points, fuel, mode == "strict")
        else:
            with trial.unless_refused():
                text = generator.with_casts(interop.to_c(roots[0], assume=facts))
                if len(text) < _MAX_TEXT:
                    trial.title += f" as {text}"
                    check_c(trial, text, facts, variables, points, fuel)
    except Exception:
        trial.problems.append(traceback.format_exc(limit=-4))
    return trial


def run(seeds: range) -> list[Trial]:
    trials = list(map(tried, seeds))
    waiting = [(trial, *row) for trial in trials for row in trial.calls]
    answers = machines.in_c([call for _, _, call, _ in waiting]) if waiting else []
    for (trial, what, call, expected), got in zip(waiting, answers, strict=True):
        trial.compare(what, call.points, got, expected)
    return trials


def check_all(seeds: range) -> list[str]:
    return [f"{trial.title}: {trial.problems[0]}" for trial in run(seeds) if trial.problems]


if __name__ == "__main__":
    sys.exit(fuzz.main(__doc__, check_all))
