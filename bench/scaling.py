"""How time and memory grow with the input, with the fuel and with the age of a process.

    python bench/scaling.py [--only sizes fuel] [--limit 25]

Each measurement has a fresh process, and times are CPU times unless they say otherwise. With
`--limit`, sizes are a tenth of the full ones too.
"""

import argparse
import contextlib
import io
import itertools
import json
import math
import multiprocessing
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import harness
import shapes
from harness import FUELS, Case

import egraph_simp as es
from egraph_simp import cli

T = TypeVar("T")
Rows = list[dict[str, object]]


def fresh(function: Callable[..., T], *args: Any) -> T:
    """Calls it in a new process, which has imported egglog and loaded the rules."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _warm_up) as pool:
        return pool.submit(function, *args).result()


def _warm_up() -> None:
    harness.product(es.DEFAULT_FUEL).prepare(harness.WARM_UP)()


def seconds(call: Callable[..., object], *args: Any, **keywords: Any) -> float:
    start = time.process_time()
    call(*args, **keywords)
    return time.process_time() - start


def peak_mb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def scaled(size: int, args: argparse.Namespace) -> int:
    return size // 10 if args.limit else size


def _build_incrementally(nodes: int, keep_results: bool) -> None:
    simplifier, term = es.Simplifier(fuel=es.QUICK_FUEL), shapes.X
    for step in range(nodes):
        result = simplifier.simplify(term := shapes.grow(term, step))
        term = result if keep_results else term


def incremental(args: argparse.Namespace) -> Rows:
    rows: Rows = []
    sizes = scaled(1000, args), scaled(10_000, args)
    for keep, label in ((True, "the simplified operand"), (False, "the operand as written")):
        small, large = (fresh(seconds, _build_incrementally, size, keep) for size in sizes)
        cells = {f"{n:,} nodes, s": f"{t:.2f}" for n, t in zip(sizes, (small, large), strict=True)}
        rows.append({"Each node is built on": label, **cells, "Ratio": f"{large / small:.1f}"})
    return rows


def _queries(count: int, fuel: float) -> list[tuple[float, float]]:
    """Queries of one shape, no two of which share a name. Each one's time, and the peak so far."""
    simplifier, found = es.Simplifier(fuel=fuel), []
    for i in range(count):
        x, t = es.var(f"x{i}", 0, 4095), es.var(f"t{i}", 0, 31)
        index = x * 32 + t
        roots = [index // 32, es.min(x, t) + es.max(x, t)]
        found.append((seconds(simplifier.simplify, roots), peak_mb()))
    return found


def age(args: argparse.Namespace) -> Rows:
    count, rows = scaled(10_000, args), []
    for name in ("quick", "default"):
        found = fresh(_queries, count, FUELS[name])
        for end in sorted({100, count // 10, count // 2, count}):
            median = statistics.median(spent for spent, _ in found[end - 50 : end])
            cells = {"Median ms": f"{1000 * median:.2f}", "Peak MB": f"{found[end - 1][1]:.0f}"}
            rows.append({"Fuel": name, "The 50 queries up to": f"{end:,}", **cells})
    return rows


def _spending(cases: Sequence[Case], fuel: float) -> tuple[list[float], list[float], float]:
    times, spent = [], []
    for case in cases:
        simplifier = es.Simplifier(case.variables, case.assume, fuel=fuel)
        times.append(seconds(simplifier.report, case.exprs))
        spent.append(simplifier.report(case.exprs).fuel_spent)
    return times, spent, peak_mb()


def fuel(args: argparse.Namespace) -> Rows:
    cases, rows = harness.load(args), []
    for amount in (*(es.DEFAULT_FUEL * k for k in (0.1, 0.3, 1, 3, 10)), math.inf):
        times, spent, peak = fresh(_spending, cases, amount)
        rows.append(
            {
                "Fuel": f"{amount:,.0f}",
                "Mean spent": f"{statistics.mean(spent):,.0f}",
                "Mean ms": f"{1000 * statistics.mean(times):.1f}",
                "µs a unit spent": f"{1e6 * sum(times) / sum(spent):.0f}",
                "Slowest case, ms": f"{1000 * max(times):.0f}",
                "Peak MB": f"{peak:.0f}",
            }
        )
    return rows


def _simplify(build: Callable[[int], Any], size: int, fuel: str) -> tuple[float, float]:
    source, before = build(size), peak_mb()
    return seconds(es.simplify, source, fuel=harness.fuel(fuel)), peak_mb() - before


def _command(write: Callable[[Path, int], list[str]], size: int, fuel: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as nowhere:
        command, before, log = write(Path(folder), size), peak_mb(), io.StringIO()
        with contextlib.redirect_stdout(nowhere), contextlib.redirect_stderr(log):
            start = time.process_time()
            if cli.main([*command, "--fuel", fuel]):
                raise RuntimeError(log.getvalue())
        return time.process_time() - start, peak_mb() - before


def _batch(folder: Path, lines: int) -> list[str]:
    with open(path := folder / "cases.jsonl", "w", encoding="utf-8") as file:
        for i in range(lines):
            case = {"vars": {"t": [0, 31]}, "exprs": [f"(b*32 + t)//32 + (b*32 + t)%32 + {i}"]}
            print(json.dumps(case), file=file)
    return ["batch", str(path)]


def _cuda_file(folder: Path, lines: int) -> list[str]:
    (path := folder / "kernels.cu").write_text(shapes.cuda_file(lines), "utf-8")
    return ["optimize", str(path), "--no-measure"]


def sizes(args: argparse.Namespace) -> Rows:
    inputs = {
        "a text sum of {} terms": (_simplify, shapes.text_sum, 1000),
        "a term {} deep": (_simplify, shapes.deep, 10_000),
        "2^{} paths": (_simplify, shapes.shared, 60),
        "{} expressions in one call": (_simplify, shapes.many, 1000),
        "a batch of {} lines": (_command, _batch, 10_000),
        "a `.cu` file of {} lines": (_command, _cuda_file, 5000),
    }
    rows: Rows = []
    for (label, (run, build, full)), name in itertools.product(inputs.items(), FUELS):
        size = max(10, scaled(full, args))
        (small, less), (large, more) = (fresh(run, build, n, name) for n in (size // 10, size))
        rows.append(
            {
                "Input": label.format(f"{size:,}"),
                "Fuel": name,
                "A tenth, s": f"{small:.3f}",
                "In full, s": f"{large:.3f}",
                "Ratio": f"{large / small:.0f}",
                "Added MB": f"{less:.0f}, {more:.0f}",
            }
        )
    return rows


def explosive(args: argparse.Namespace) -> Rows:
    rows: Rows = []
    names = ("quick", "default") if args.limit else ("quick", "default", "10000", "inf")
    for label, (build, size) in shapes.EXPLOSIVE.items():
        found = {name: fresh(_simplify, build, size, name) for name in names}
        cells = {f"Fuel {name}, s": f"{spent:.3f}" for name, (spent, _) in found.items()}
        most = max(memory for _, memory in found.values())
        rows.append({"Input": label, **cells, "Most added MB": f"{most:.0f}"})
    return rows


def _interrupt(delay: float) -> float:
    """The wall time from Ctrl-C to the caller's handler."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    terms = [build(size) for build, size in shapes.EXPLOSIVE.values()]
    due = time.perf_counter() + delay  # the timer cannot run while egglog holds the interpreter
    threading.Timer(delay, signal.raise_signal, [signal.SIGINT]).start()
    with contextlib.suppress(KeyboardInterrupt):
        for term in itertools.cycle(terms):
            es.simplify(term, fuel=math.inf)
    return time.perf_counter() - due


def latency(args: argparse.Namespace) -> Rows:
    steps = {
        "`import egraph_simp`": "import egraph_simp as es",
        "then the first call at quick fuel": "es.simplify('x//3*3 + x%3', fuel=es.QUICK_FUEL)",
        "then the first at default fuel": "es.simplify('x // 3 * 7 + x % 3')",
        "then the first that a rule matches": "es.simplify('min(x // 7, y // 7)')",
    }
    timed = "t = time.perf_counter(); {}; print(time.perf_counter() - t)"
    script = "\n".join(["import time", *map(timed.format, steps.values())])
    repeats = 3 if args.limit else 9
    with tempfile.TemporaryDirectory() as cache:  # the first run compiles, as installing does
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        command = [sys.executable, "-c", script]
        _, *runs = (subprocess.check_output(command, env=environment) for _ in range(repeats + 1))
    found = {step: [float(run.split()[i]) for run in runs] for i, step in enumerate(steps)}
    found["Ctrl-C on explosive input"] = [fresh(_interrupt, 0.3 * i + 0.1) for i in range(repeats)]
    return [
        {
            "Wall time of": name,
            "Median ms": f"{1000 * statistics.median(times):.1f}",
            "Most ms": f"{1000 * max(times):.1f}",
        }
        for name, times in found.items()
    ]


def main() -> None:
    sections = {f.__name__: f for f in (fuel, explosive, sizes, incremental, age, latency)}
    parser = harness.case_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    args = parser.parse_args()
    harness.print_machine()
    for name in args.only:
        harness.print_table(name, sections[name](args))


if __name__ == "__main__":
    main()
