"""`egraph-simp map`: simplifies XLA indexing maps and MLIR affine maps."""

from __future__ import annotations

import argparse
import functools
from typing import Any

from egraph_simp.cli import options


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "map",
        help="simplify XLA indexing maps or MLIR affine maps",
        description="Prints each map of FILE, simplified, in the dialect that it came in.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="one or more maps; - is standard input")
    add("--fuel", default="default", metavar="F", help="quick, default, inf or a number")
    add("--compose", action="store_true", help="print one map: the first, then each of the others")
    add("--remove-unused", action="store_true", help="drop unused symbols and runtime variables")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from egraph_simp.interop.maps.indexing_map import IndexingMap

    fuel = options.fuel(args.fuel)
    maps = IndexingMap.parse_all(options.read_text(args.file), args.file)
    if args.compose:
        maps = [functools.reduce(lambda a, b: a.simplify(fuel).compose(b), maps)]
    maps = [each.simplify(fuel) for each in maps]
    texts = [str(each.remove_unused() if args.remove_unused else each) for each in maps]
    print(("\n\n" if any("\n" in text for text in texts) else "\n").join(texts))
    return 0
