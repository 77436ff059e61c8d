"""`egraph-simp map`: simplifies XLA indexing maps and MLIR affine maps."""

from __future__ import annotations

import argparse
import functools
import sys
from typing import Any

from egraph_simp.cli import options
from egraph_simp.errors import Error, ParseError
from egraph_simp.fuel import checked


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "map",
        help="simplify XLA indexing maps or MLIR affine maps",
        description="Prints each map of FILE, simplified, in the dialect that it came in.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="one or more maps; - is standard input")
    options.add_fuel(parser)
    add("--compose", action="store_true", help="print one map: the first, then each of the others")
    add("--remove-unused", action="store_true", help="drop unused symbols and runtime variables")
    options.add_overflow(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from egraph_simp.interop.maps.indexing_map import IndexingMap
    from egraph_simp.interop.maps.reader import read_maps

    fuel = checked(options.fuel(args.fuel))
    text, name = options.read_text(args.file), options.input_name(args.file)

    def simplified(given: IndexingMap) -> IndexingMap:
        return given.simplify(fuel, no_new_overflow=args.no_new_overflow)

    def answer(given: IndexingMap) -> str:
        simple = simplified(given)
        return str(simple.remove_unused() if args.remove_unused else simple)

    if args.compose:  # Without one of the maps, the composition would be another map.
        maps = IndexingMap.parse_all(text, name)
        print(answer(functools.reduce(lambda a, b: simplified(a).compose(b), maps)))
        return 0
    answers, failures = [], 0
    for start, found in read_maps(text, name):
        if not isinstance(found, ParseError):
            try:
                answers.append(answer(IndexingMap(found)))
                continue
            except Error as error:
                found = ParseError(str(error), text, start, name)
        print(f"egraph-simp: {found}", file=sys.stderr)
        failures += 1
    if answers:
        print(("\n\n" if any("\n" in each for each in answers) else "\n").join(answers))
    if answers and failures:
        print(f"{len(answers)} of {len(answers) + failures} maps simplified", file=sys.stderr)
    return 2 if failures else 0
