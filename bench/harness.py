"""What the benchmarks of the simplifier share: cases, timing, scoring and Markdown tables."""

import argparse
import gc
import importlib.metadata
import json
import math
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

import egraph_simp as es
from egraph_simp.lowering.launch.sampling import sample
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import IS_COMPILED, variables_of

MODELS = Path(__file__).parent / "data" / "models.jsonl"
FUELS = {"quick": es.QUICK_FUEL, "default": es.DEFAULT_FUEL, "inf": math.inf}
_POINTS = 200


@dataclass(frozen=True)
class Case:
    """It holds text alone: terms that stayed alive would spare a timed call from making them."""

    id: str
    variables: Mapping[str, Any]
    exprs: Sequence[str]
    assume: Sequence[str] = ()
    reference: Sequence[str] = ()
    file: str = ""

    def parse(self, texts: Iterable[str]) -> list[es.Expr]:
        return [es.parse(text, self.variables) for text in texts]

    def cost(self, texts: Iterable[str]) -> float:
        return es.Simplifier(self.variables, fuel=0).report(texts).cost_before


WARM_UP = Case("warm-up", {"u": (0, 4999)}, ["max(u//29 + u%29*5, u*3%31)", "min(u//5, u*u//5)"])


def case_parser(description: str | None) -> argparse.ArgumentParser:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=description, formatter_class=formatter)
    parser.add_argument("files", nargs="*", type=Path, default=[MODELS], help="cases, a line each")
    parser.add_argument("--limit", type=int, help="at most so many cases a file, evenly spread")
    return parser


def fuel(name: str) -> float:
    return FUELS[name] if name in FUELS else float(name)


def fuels(text: str) -> dict[str, float]:
    return {name: fuel(name) for name in text.split(",")}


def load(args: argparse.Namespace) -> list[Case]:
    cases = []
    for path in args.files:
        lines = [line for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
        for line in lines[:: max(1, len(lines) // (args.limit or len(lines)))][: args.limit]:
            row = json.loads(line)
            exprs, assume = row["exprs"], row.get("assume", ())
            reference = row.get("reference", exprs)
            cases.append(Case(row["id"], row.get("vars", {}), exprs, assume, reference, path.stem))
    return cases


@dataclass(frozen=True)
class Tool:
    """Only the function that `prepare` returns is timed. `read` makes text of what it gives."""

    prepare: Callable[[Case], Callable[[], Any]]
    read: Callable[[Any], Iterable[object]] = iter


def product(fuel: float, **settings: Any) -> Tool:
    """A cold call: the time includes parsing, and nothing is cached."""
    return Tool(
        lambda c: lambda: es.simplify(c.exprs, c.variables, c.assume, fuel=fuel, **settings)
    )


@dataclass
class Score:
    """One tool on some cases. A case without a right answer costs what its input does."""

    seconds: list[float] = field(default_factory=list)
    cost: float = 0
    reference: float = 0
    improvable: int = 0
    matched: int = 0  # Of those whose reference beats the input, these cost no more than it.
    worse: int = 0
    wrong: int = 0
    failed: int = 0

    @property
    def ratio(self) -> float:
        return self.cost / self.reference if self.reference else math.nan

    @property
    def median_ms(self) -> float:
        return 1000 * statistics.median(self.seconds or [math.nan])

    @property
    def p95_ms(self) -> float:
        return 1000 * sorted(self.seconds or [math.nan])[len(self.seconds) * 95 // 100]

    def add(self, given: float, reference: float, cost: float) -> None:
        self.cost += cost
        self.reference += min(reference, given)
        self.improvable += reference < given
        self.matched += cost <= reference < given
        self.worse += cost > given

    def cells(self) -> dict[str, object]:
        return {
            "Cost / reference": f"{self.ratio:.3f}",
            "Matched": f"{self.matched} of {self.improvable}",
            "Costlier than input": self.worse,
            "Wrong": self.wrong,
            "No answer": self.failed,
            "Median ms": f"{self.median_ms:.2f}",
            "p95 ms": f"{self.p95_ms:.1f}",
        }


def progress(items: Iterable[Any], label: str) -> Iterable[Any]:
    return tqdm(items, label, leave=False, disable=None)  # type: ignore[no-any-return]


def measure(tools: Mapping[str, Tool], cases: Sequence[Case]) -> dict[str, Score]:
    """The tools take turns, so that the machine's drift reaches them alike.

    Each starts at another place in the list, so that none finds a case's terms freshly made.
    """
    for tool in tools.values():
        tool.prepare(WARM_UP)()
    gc.collect()
    gc.freeze()
    scores = {name: Score() for name in tools}
    answers: list[dict[str, list[str]]] = [{} for _ in cases]
    for turn in progress(range(len(cases)), "timing"):
        for place, (name, tool) in enumerate(tools.items()):
            index = (turn + place * len(cases) // len(tools)) % len(cases)
            try:
                call = tool.prepare(cases[index])
                start = time.perf_counter()
                result = call()
                scores[name].seconds.append(time.perf_counter() - start)
                answers[index][name] = [str(term) for term in tool.read(result)]
            except Exception as error:  # each peer has its own ways to refuse
                scores[name].failed += 1
                tqdm.write(f"{name}, {cases[index].id}: {error!r:.150}", file=sys.stderr)
    for case, found in zip(progress(cases, "checking"), answers, strict=True):
        given, reference, values = case.cost(case.exprs), case.cost(case.reference), _sampler(case)
        expected = values(case.exprs)
        for name, score in scores.items():
            texts = found.get(name, case.exprs)
            if any(a is not None and a != b for a, b in zip(expected, values(texts), strict=True)):
                tqdm.write(f"{name}, {case.id}: wrong: {texts}", file=sys.stderr)
                score.wrong += 1
                texts = case.exprs
            score.add(given, reference, case.cost(texts))
    return scores


def _sampler(case: Case) -> Callable[[Sequence[str]], list[int | None]]:
    """Evaluates at fixed points. They stay within 32 bits if they can, as some peers must."""
    roots, facts = case.parse(case.exprs), case.parse(case.assume)
    variables = variables_of([*roots, *facts, *case.parse(case.variables)])
    rows = sample(variables, facts, roots)[0]
    rows = [row for row in rows if all(abs(value) < 2**31 for value in row)] or rows
    rows = rows[:: max(1, len(rows) // _POINTS)]
    points = {var.value: [row[i] for row in rows] for i, var in enumerate(variables)}

    def values(texts: Sequence[str]) -> list[int | None]:
        terms = case.parse(texts)
        columns = Evaluator(terms).columns(points, len(rows))
        return [value for term in terms for value in columns[term]]

    return values


def print_table(name: str, rows: Sequence[Mapping[str, object]]) -> None:
    """Prints the rows in Markdown, under a comment with the table's name."""
    lines = [rows[0], dict.fromkeys(rows[0], "---").values(), *(row.values() for row in rows)]
    print(f"<!-- table: {name} -->")
    print(*(f"| {' | '.join(map(str, line))} |" for line in lines), "", sep="\n", flush=True)


def print_machine(*packages: str) -> None:
    info = Path("/proc/cpuinfo")
    lines = info.read_text("utf-8").splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    versions = [f"{name} {importlib.metadata.version(name)}" for name in ("egglog", *packages)]
    versions.append("compiled core" if IS_COMPILED else "pure Python")
    processor = f"{names[0] if names else platform.machine()} ({os.cpu_count()} cores)"
    print("<!-- table: machine -->")
    print(f"{processor}, Python {platform.python_version()}, {', '.join(versions)}.\n")
