"""What converting to and from each peer adds to a default-fuel call, on the model corpus.

    python bench/bridges.py

It needs the peers; those that are missing are left out. It fails if a bridge adds over half.
"""

import argparse
import gc
import importlib.util
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import egraph_simp as es
from egraph_simp import interop
from egraph_simp.terms.expr import variables_of
from egraph_simp.terms.inputs import Reader

MODELS = Path(__file__).parent / "data" / "models.jsonl"
TARGET = 0.5
T = TypeVar("T")
Terms = list[es.Expr]


class Bridge(NamedTuple):
    package: str
    # Puts a case into the peer's hands, untimed, and returns the call that converts it from there.
    hand_over: Callable[[Terms], Callable[[], Terms]]
    write: Callable[[Terms, Terms], Any]


def ranges_of(terms: Terms) -> dict[str, tuple[int | None, int | None]]:
    return {var.value: (var.low, var.high) for var in variables_of(terms)}


def in_sympy(terms: Terms, inductor: bool = False) -> Callable[[], Terms]:
    exprs, bounds = interop.to_sympy(terms, inductor=inductor), ranges_of(terms)
    ranges = {symbol: bounds[symbol.name] for expr in exprs for symbol in expr.free_symbols}
    return lambda: interop.from_sympy(exprs, ranges)


def in_tvm(terms: Terms) -> Callable[[], Terms]:
    from tvm import tirx

    bounds = ranges_of(terms)
    symbols = {name: tirx.Var(name, "int32") for name in bounds}
    exprs = interop.to_tvm(terms, symbols=symbols)
    ranges = {symbols[name]: ends for name, ends in bounds.items()}
    return lambda: interop.from_tvm(exprs, ranges)


def in_tinygrad(terms: Terms) -> Callable[[], Terms]:
    uops = interop.to_tinygrad(terms)
    return lambda: interop.from_tinygrad(uops)


def in_c(terms: Terms) -> Callable[[], Terms]:
    texts, bounds = interop.to_c(terms), ranges_of(terms)
    return lambda: interop.from_c(texts, bounds)


BRIDGES = {
    "SymPy": Bridge("sympy", in_sympy, lambda terms, facts: interop.to_sympy(terms, facts)),
    "Inductor": Bridge(
        "torch",
        lambda terms: in_sympy(terms, inductor=True),
        lambda terms, facts: interop.to_sympy(terms, facts, inductor=True),
    ),
    "TVM": Bridge("tvm", in_tvm, lambda terms, facts: interop.to_tvm(terms, facts)),
    "tinygrad": Bridge("tinygrad", in_tinygrad, lambda t, facts: interop.to_tinygrad(t, facts)),
    "C": Bridge("math", in_c, lambda terms, facts: interop.to_c(terms, None, facts)),
}


def timed(function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    start = time.process_time()
    return function(*arguments), 1000 * (time.process_time() - start)


def measure(bridge: Bridge, row: dict[str, Any]) -> tuple[float, float, float]:
    """Milliseconds to convert a case, to simplify it, and to convert the results back."""
    facts, given = Reader(row["vars"]).read(row.get("assume", []), row["exprs"])
    terms, reading = timed(bridge.hand_over(given + facts))
    terms, facts = terms[: len(given)], terms[len(given) :]
    results, simplifying = timed(es.simplify, terms, None, facts)
    return reading, simplifying, timed(bridge.write, results, facts)[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--every", type=int, default=1, help="take every Nth case")
    rows = list(map(json.loads, MODELS.read_text().splitlines()))[:: parser.parse_args().every]
    print("| Bridge | Cases | In, ms | Simplify, ms | Out, ms | Added | Median case |")
    print("|---|---|---|---|---|---|---|")
    worst = 0.0
    for name, bridge in BRIDGES.items():
        if not importlib.util.find_spec(bridge.package):
            continue
        measure(bridge, rows[-1])  # imports the peer and loads the rules
        gc.freeze()  # or one pass over torch's modules lands on whichever step is running
        times = [measure(bridge, row) for row in rows]
        reading, simplifying, writing = map(statistics.mean, zip(*times, strict=True))
        added = (reading + writing) / simplifying
        median = statistics.median((a + c) / b for a, b, c in times)
        worst = max(worst, added)
        print(
            f"| {name} | {len(times)} | {reading:.2f} | {simplifying:.2f} | {writing:.2f}"
            f" | {added:.0%} | {median:.0%} |"
        )
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
