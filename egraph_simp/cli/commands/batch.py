"""`egraph-simp batch`: a JSON line in, a JSON line out."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, nullcontext
from typing import Any, BinaryIO

from egraph_simp import files
from egraph_simp.cli import options, streams
from egraph_simp.errors import Error

_SECONDS_PER_LOG_LINE = 3
_MAX_JOBS = 1024
_MAX_SKIPPED_BYTES = 4 * files.MAX_BYTES  # A device's line may never end.


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "batch",
        help="simplify a file of cases",
        description='Simplifies one case a line, such as {"id": "a", "vars": {"i": [0, 7]},'
        ' "assume": ["i < n"], "exprs": ["i % n"]}, and prints a JSON line for each, in order.',
    )
    parser.add_argument("file", metavar="FILE", help="JSON Lines, or - for standard input")
    options.add_settings(parser)
    options.add_verify(parser)
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes (default 1)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from egraph_simp.cli.cases import answers
    from egraph_simp.simplifier import Simplifier

    if not 1 <= args.jobs <= _MAX_JOBS:
        raise Error(f"--jobs must be from 1 to {_MAX_JOBS}, not {args.jobs}")
    settings, backend = options.settings(args), options.backend(args)
    Simplifier(**settings)  # A bad option is reported once, not on every line.
    rereadable = args.file != "-" and os.path.isfile(args.file)
    total = sum(1 for _ in _lines(args.file)) if rereadable else None
    counts: Counter[str] = Counter()
    # A terminal gets a bar, unless the results go there too. A log gets a line now and then.
    bar = tqdm(total=total, unit=" cases", leave=False, disable=sys.stdout.isatty() or None)
    name, logged = options.input_name(args.file), time.monotonic()
    with bar, closing(answers(_lines(args.file), settings, backend, args.jobs)) as stream:
        for number, answer in stream:
            print(json.dumps(answer), flush=True)
            counts.update(["cases", *(key for key, value in answer.items() if value)])
            if problem := answer.get("error") or answer.get("counterexample"):
                bar.write(f"{name}: line {number}: {problem}", file=sys.stderr)
            bar.update()
            if not sys.stderr.isatty() and time.monotonic() > logged + _SECONDS_PER_LOG_LINE:
                print(f"{counts['cases']} of {total or '?'} cases done", file=sys.stderr)
                logged = time.monotonic()
    summary = f"{counts['simplified']} of {counts['cases']} cases simplified"
    if backend:
        summary += f", {counts['verified']} verified (backend {backend})"
        summary += f", {counts['counterexample']} mismatched" * bool(counts["counterexample"])
    print(summary, file=sys.stderr)
    return 1 if counts["counterexample"] else 2 if counts["error"] else 0


def _lines(path: str) -> Iterator[tuple[int, bytes]]:
    """Yields the lines undecoded, so that a bad byte spoils only one.

    A line is cut just past the limit.
    """
    name = options.input_name(path)
    with (
        files.failing_as(f"read {name}"),
        nullcontext(streams.standard_input()) if path == "-" else open(path, "rb") as file,
    ):
        number = 0
        while piece := file.readline(files.MAX_BYTES + 1):
            is_cut = len(piece) > files.MAX_BYTES and not piece.endswith(b"\n")
            # A carriage return alone ends a line too, as in every other input.
            for line in [piece] if is_cut else piece.rstrip(b"\r\n").split(b"\r"):
                number += 1
                if is_cut or line.removeprefix(b"\xef\xbb\xbf").strip():
                    yield number, line
            if is_cut:
                _skip_line(file, f"{name}: line {number}")


def _skip_line(file: BinaryIO, place: str) -> None:
    length = files.MAX_BYTES
    while (piece := file.readline(1 << 20)) and not piece.endswith(b"\n"):
        if (length := length + len(piece)) > _MAX_SKIPPED_BYTES:
            raise Error(
                f"{place} is far over the limit of {files.MAX_BYTES >> 20} MiB,"
                " so the rest of the file is not read"
            )
