"""`egraph-simp prove`: a verdict for each rule."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from dataclasses import replace
from typing import Any

from egraph_simp.cli import options
from egraph_simp.errors import Error


def register(subparsers: Any) -> None:
    summary = "prove or refute each rule of a file, or the built-in rules"
    parser = subparsers.add_parser("prove", help=summary, description=summary)
    parser.add_argument(
        "files", nargs="*", metavar="FILE.rules", help="each may call the operators of those before"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from egraph_simp.redundancy import derived_rules
    from egraph_simp.rules.loading import read_file
    from egraph_simp.rules.proving import judge
    from egraph_simp.rules.sets import builtin, machine, read_unproved

    written = None
    for path in args.files:
        if path == "-":
            text = options.read_text(path)
            more = read_unproved(text, "stdin", "<stdin>", written)
        else:
            more = read_file(path, written)
        written = written + more if written else more
    if written is not None and not written.rules:
        raise Error(f"there is no rule in {', '.join(args.files)}, so nothing is proved")
    counts: Counter[str] = Counter()
    refused = set()
    order: dict[str, int] = {}
    for group in [written] if written else [*builtin(), machine()]:
        for name, variants in group.by_name().items():
            judgement = judge(variants)
            counts[judgement.status] += 1
            order[judgement.place] = len(order)
            if not judgement.accepted:
                refused.add(name)
            print(
                judgement if judgement.accepted else f"{judgement.place}: {judgement}", flush=True
            )
    if written:
        written = replace(written, rules=tuple(r for r in written.rules if r.name not in refused))
    if written or not refused:  # A false rule would derive anything.
        for rule, warning in sorted(derived_rules(written), key=lambda pair: order[pair[0].place]):
            print(f"{rule.place}: warning: {rule.name}: {warning}", file=sys.stderr)
    print(", ".join(f"{count} {status}" for status, count in counts.items()), file=sys.stderr)
    return 1 if refused else 0
