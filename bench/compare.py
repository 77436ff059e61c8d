"""Compares the simplifier with the installed peers, side by side in one run.

    python bench/compare.py --plot docs/cost-vs-time.png

It exits 1 if the simplifier fails, or gives an answer that is wrong or costlier than its input.
"""

import itertools
import sys
from collections.abc import Mapping
from pathlib import Path

import harness
import peers

import egraph_simp as es

_CURVE = {str(round(es.DEFAULT_FUEL * k)): es.DEFAULT_FUEL * k for k in (0.3, 3, 10)}


def plot(
    path: Path, ours: Mapping[str, harness.Score], theirs: Mapping[str, harness.Score]
) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter

    figure = Figure(figsize=(7, 4), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.axhline(1, color="0.5", linestyle=":", label="reference")
    for scores, style, colour, label, offset in (
        (theirs, "s", "tab:orange", "peers", (0, 7)),
        (ours, "o-", "tab:blue", "egraph-simp, by fuel", (-8, -15)),
    ):
        points = {name: (score.median_ms, score.ratio) for name, score in scores.items()}
        axes.plot(*zip(*points.values(), strict=True), style, color=colour, label=label)
        for name, point in points.items():
            place = {"xytext": offset, "textcoords": "offset points", "ha": "center"}
            axes.annotate(name, point, color=colour, fontsize=9, **place)
    axes.set(xscale="log", xlabel="median time for a case, ms", ylabel="total cost / reference")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.margins(0.1, 0.12)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path)


def main() -> int:
    parser = harness.case_parser(__doc__)
    parser.add_argument("--fuels", type=harness.fuels, default="quick,default,inf")
    parser.add_argument("--peers", nargs="*", choices=peers.installed(), default=peers.installed())
    parser.add_argument("--plot", type=Path, help="draw cost against time, with more fuels")
    args = parser.parse_args()
    if args.plot and len(args.files) > 1:
        parser.error("--plot draws one file")
    fuels = dict(sorted((args.fuels | (_CURVE if args.plot else {})).items(), key=lambda f: f[1]))
    tools = {name: harness.product(fuel) for name, fuel in fuels.items()}
    tools |= {name: peers.PEERS[name][2] for name in args.peers}
    harness.print_machine(*(peers.PEERS[name][0] for name in args.peers))
    faults = 0
    for file, cases in itertools.groupby(harness.load(args), lambda case: case.file):
        scores = harness.measure(tools, list(cases))
        ours = {name: scores.pop(name) for name in fuels}
        labelled = {f"egraph-simp, fuel {name}": ours[name] for name in args.fuels} | scores
        rows = [{"Simplifier": name, **score.cells()} for name, score in labelled.items()]
        harness.print_table(f"peers-{file}", rows)
        faults += sum(score.wrong + score.failed + score.worse for score in ours.values())
        if args.plot:
            plot(args.plot, ours, scores)
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
