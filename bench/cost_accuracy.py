"""How well the cost models predict SASS instruction counts on bench/data/models.jsonl.

    python bench/cost_accuracy.py [sm_90 ...] [--results]

Needs the cuda extra, and no GPU. Each case is compiled in two forms, its input and its reference.
The tables are measured on single operations, and none of these cases goes into them.
With --results, what `simplify` returns under each model is compiled instead.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sass_probe import count, probe

from egraph_simp.cost.choose import cost_model
from egraph_simp.cost.targets import TARGETS
from egraph_simp.cost.total import total_cost
from egraph_simp.errors import Error
from egraph_simp.normal.analysis import Analysis
from egraph_simp.simplifier import simplify
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.inputs import Reader

CASES = Path(__file__).with_name("data") / "models.jsonl"


class Form(NamedTuple):
    roots: Sequence[Expr]
    facts: Sequence[Expr]
    analysis: Analysis
    probe: str


def read_forms(path: Path) -> list[Form]:
    """Each case's input, followed by its reference."""
    forms = []
    for line in path.read_text("utf-8").splitlines():
        case = json.loads(line)
        reader = Reader(case["vars"])
        facts, *pair = reader.read(case.get("assume", ()), case["exprs"], case["reference"])
        analysis = Analysis(facts)
        forms += [Form(roots, facts, analysis, probe(roots, facts)) for roots in pair]
    return forms


def rank_correlation(xs: ArrayLike, ys: ArrayLike) -> float:
    """Spearman's, where ties share their mean rank."""

    def ranks(values: ArrayLike) -> np.ndarray:
        _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
        return (np.cumsum(sizes) - (sizes - 1) / 2)[group]

    return float(np.corrcoef(ranks(xs), ranks(ys))[0, 1])


def report_predictions(forms: Sequence[Form], arch: str) -> None:
    counts = count((form.probe for form in forms), arch)
    actual = np.array([counts[form.probe] for form in forms])
    # Large cases outrank small ones under any model. Extraction compares forms of one case.
    saving = actual[::2] - actual[1::2]
    for name in (arch, "portable"):
        model = cost_model(name)
        predicted = np.array([total_cost(f.roots, model, f.analysis.bounds) for f in forms])
        choice = np.sign(predicted[::2] - predicted[1::2])
        right = np.count_nonzero(choice * saving > 0)
        wrong = np.count_nonzero(choice * saving < 0)
        tied = np.count_nonzero(saving) - right - wrong
        error = np.median(abs(predicted - actual) / np.maximum(actual, 1))
        print(
            f"| {arch} | {name} | {rank_correlation(predicted, actual):.3f} | {error:.0%}"
            f" | {right} / {tied} / {wrong} |"
        )


def report_results(forms: Sequence[Form], arch: str) -> None:
    inputs = forms[::2]
    columns = [[form.probe for form in inputs]]
    for name in ("portable", arch):
        results = [simplify(form.roots, assume=form.facts, cost=name) for form in inputs]
        columns.append([probe(r, form.facts) for r, form in zip(results, inputs, strict=True)])
    counts = count((text for column in columns for text in column), arch)
    before, portable, target = (np.array([counts[text] for text in column]) for column in columns)
    print(
        f"| {arch} | {before.sum()} | {portable.sum()} | {target.sum()}"
        f" | {sum(target < portable)} / {sum(target == portable)} / {sum(target > portable)} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the cost models with SASS counts.")
    parser.add_argument("targets", nargs="*", default=TARGETS, help="default: all")
    parser.add_argument("--results", action="store_true", help="count simplified forms")
    args = parser.parse_args()
    forms = read_forms(CASES)
    print(f"{len(forms) // 2} cases\n")
    if args.results:
        print("| SASS for | Inputs | Portable | Target | Fewer / same / more than portable |")
    else:
        print("| SASS for | Model | Rank correlation | Median error | Right / tied / wrong |")
    print("|---|---|---|---|---|")
    try:
        for arch in args.targets:
            (report_results if args.results else report_predictions)(forms, arch)
    except Error as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
