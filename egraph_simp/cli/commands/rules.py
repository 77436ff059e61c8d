"""`egraph-simp rules`: lists rules."""

from __future__ import annotations

import argparse
from typing import Any

from egraph_simp.cli import options


def register(subparsers: Any) -> None:
    summary = "list the rules, by set"
    parser = subparsers.add_parser("rules", help=summary, description=summary)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these sets or rules")
    options.add_rules(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from egraph_simp.rules.sets import select
    from egraph_simp.terms.floats import PERMISSIONS

    user, allow = options.rules(args), frozenset(PERMISSIONS)
    others = set(select(user, args.names, allow)) if args.names else set()
    texts: dict[str, dict[str, None]] = {}
    for rule in select(user, (), allow):
        if rule not in others:
            texts.setdefault(rule.group, {})[rule.text] = None
    for group, rules in texts.items():
        print(f"# {group}", *rules, "", sep="\n")
    return 0
