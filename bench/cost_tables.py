"""Measures the targets' cost tables, egraph_simp/cost/sm_*.json, by counting SASS.

    python bench/cost_tables.py [sm_90 ...] [--check]

Needs the cuda extra, and no GPU. Each entry is a mean over sample operands, of the instructions
that an operation adds to a kernel which already holds and stores those operands.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from sass_probe import count, probe

from egraph_simp.cost.model import DIVISIONS, Operand
from egraph_simp.cost.targets import TARGETS, form_of
from egraph_simp.errors import Error
from egraph_simp.files import write_whole
from egraph_simp.normal.analysis import Analysis
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const, make, variable, variables_of
from egraph_simp.terms.types import INT, TYPES

FOLDER = Path(__file__).resolve().parents[1] / "egraph_simp" / "cost"

# One range for each of u32, i32, u64 and i64. Products of the first two still fit 32 bits.
RANGES = ((1, 2**14), (-(2**14), 2**14), (1, None), (None, None))
FULL_WORD = (1, 2**31)
SHIFT_COUNT = (0, 15)
CONSTANTS = (8, 12)
DIVISORS = (8, 1024, 3, 7, 12, 21, 197, 3136)

ARITHMETIC = ("add", "sub", "neg", "mul", "shl", "shr", "div")
LOGIC = ("bitand", "bitor", "xor")
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
FLOAT_COMPARISONS = tuple(f"f{name}" for name in COMPARISONS)
CANDIDATE_FUSIONS = (  # users, and what they might absorb
    (("add", "sub"), ARITHMETIC),
    (LOGIC, (*LOGIC, "invert", "mod")),
    (("min", "max"), ("min", "max", "add")),
    (("and", "or"), (*COMPARISONS, *FLOAT_COMPARISONS)),
    (("and", "or", "where"), ("not",)),
    (("fadd", "fsub"), ("fmul",)),
    (("fadd", "fsub", "fmul", "fdiv", "fma", *FLOAT_COMPARISONS), ("fneg", "fabs")),
)


class Experiment(NamedTuple):
    """The instructions of the probes in `plus`, less those in `minus`, go towards one entry."""

    entry: tuple[str, ...]
    plus: tuple[str, ...]
    minus: tuple[str, ...]


def samples() -> Iterator[Expr]:
    """Each operator, on operands of each type, width and kind that it takes."""
    for op in ops.OPERATORS.values():
        if not op.arity or op is ops.GCD:  # a loop's length says little about its time
            continue
        for kinds in itertools.product(TYPES.values(), repeat=op.arity):
            if not op.typing(*kinds):
                continue
            for bounds in RANGES if INT in kinds else [()]:
                args = [
                    variable(name, kind, *(bounds if kind is INT else ()))
                    for name, kind in zip("abc", kinds, strict=False)
                ]
                if kinds == (INT, INT):
                    yield from (make(op, args[0], b) for b in second_operands(op, bounds))
                else:
                    yield make(op, *args)
    for b in (variable("b", INT, *FULL_WORD), *map(const, CONSTANTS)):
        yield make(ops.MUL, variable("a", INT, *FULL_WORD), b)


def second_operands(op: ops.Op, bounds: tuple[int | None, int | None]) -> list[Expr]:
    if op in (ops.SHL, ops.SHR):
        ranges = [SHIFT_COUNT]
    else:  # a size beside a 64-bit index is often narrow
        ranges = [(1, bounds[1]) if op in ops.DIVISIONS else bounds, RANGES[0]]
    constants = DIVISORS if op in ops.DIVISIONS else CONSTANTS
    return [*(variable("b", INT, *r) for r in dict.fromkeys(ranges)), *map(const, constants)]


def form(term: Expr) -> str:
    operands = [
        Operand(a.type.name, a.value if a.op is ops.CONST else None, a.low, a.high)
        for a in term.args
    ]
    return form_of(term.op.family, operands)


@functools.cache
def beside_operands(term: Expr, *others: Expr) -> tuple[str, str]:
    """Probes with and without the term."""
    held = [*variables_of([term]), *others]
    return probe([*held, term]), probe(held)


def uses(user: str, inner: Expr) -> Iterator[tuple[Expr, Expr]]:
    """`user` with `inner` in each place, and then with a variable in its stead."""
    bounds = Analysis().bounds(inner)
    stand_in, other = (variable(name, inner.type, *bounds) for name in "xy")
    for op in ops.OPERATORS.values():
        if op.family != user:
            continue
        if op is ops.WHERE:
            branches = [variable(name, INT, *RANGES[0]) for name in "yz"]
            yield make(op, inner, *branches), make(op, stand_in, *branches)
        elif op.typing(*[inner.type] * op.arity):
            rest = [other, variable("z", inner.type)][: op.arity - 1]
            for place in range(1 if op.commutative else op.arity):
                before, after = rest[:place], rest[place:]
                yield make(op, *before, inner, *after), make(op, *before, stand_in, *after)


def experiments(terms: Iterable[Expr]) -> Iterator[Experiment]:
    for term in terms:
        name, column = term.op.family, form(term)
        present, absent = beside_operands(term)
        yield Experiment(("weights", name, column), (present,), (absent,))
        if term.op in ops.QUOTIENT:
            present, absent = beside_operands(term, make(ops.QUOTIENT[term.op], *term.args))
            yield Experiment(("remainders", name, column), (present,), (absent,))
        if name in DIVISIONS and not column.endswith("power_of_two"):
            continue
        for user in (u for users, inner in CANDIDATE_FUSIONS if name in inner for u in users):
            for fused, plain in uses(user, term):
                (a, b), (c, d) = beside_operands(fused), beside_operands(plain)
                yield Experiment(("absorbs", user, name, column), (a, d), (b, c))


def measure(trials: Sequence[Experiment], arch: str) -> dict[str, Any]:
    counts = count((text for trial in trials for text in (*trial.plus, *trial.minus)), arch)
    results = defaultdict(list)
    for entry, plus, minus in trials:
        results[entry].append(sum(counts[p] for p in plus) - sum(counts[p] for p in minus))
    tables: dict[str, Any] = {"weights": {}, "remainders": {}, "absorbs": {}}
    for (table, name, *key), values in results.items():
        mean, row = max(statistics.mean(values), 0), tables[table]
        if table != "absorbs":
            row.setdefault(name, {})[key[0]] = round(mean, 1)
        elif mean < 0.5:
            row.setdefault(name, {}).setdefault(key[0], []).append(key[1])
    for table in ("weights", "remainders"):
        tables[table] = {name: without_repeats(row) for name, row in tables[table].items()}
    return {"arch": arch, "nvrtc": metadata.version("nvidia-cuda-nvrtc"), **tables}


def without_repeats(row: Mapping[str, float]) -> dict[str, float]:
    """A kind of operand is left out where it costs what a variable costs."""
    return {k: n for k, n in row.items() if " " not in k or n != row[k.partition(" ")[0]]}


def as_text(tables: Mapping[str, Any]) -> str:
    """JSON with a line for each operator, so that a new compiler gives a readable diff."""

    def block(value: object, indent: str, levels: int) -> str:
        if not levels or not isinstance(value, Mapping):
            return json.dumps(value)
        inner = indent + "  "
        rows = [f'{inner}"{k}": {block(v, inner, levels - 1)}' for k, v in value.items()]
        return "{\n" + ",\n".join(rows) + f"\n{indent}}}"

    parts = [f'  "{k}": {block(v, "  ", 1 + (k == "absorbs"))}' for k, v in tables.items()]
    return "{\n" + ",\n".join(parts) + "\n}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure the targets' cost tables.")
    parser.add_argument("targets", nargs="*", default=TARGETS, help="default: all")
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if one differs")
    args = parser.parse_args()
    trials, stale = list(experiments(samples())), False
    for arch in args.targets:
        try:
            text = as_text(measure(trials, arch))
        except Error as error:
            parser.exit(2, f"{error}\n")
        path = FOLDER / f"{arch}.json"
        same = path.exists() and path.read_text("utf-8") == text
        if not (same or args.check):
            write_whole(path, text.encode())
        stale |= args.check and not same
        print(f"{path.name}: {'unchanged' if same else 'differs' if args.check else 'written'}")
    return int(stale)


if __name__ == "__main__":
    sys.exit(main())
