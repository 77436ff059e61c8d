"""`egraph-simp optimize`: a file of CUDA, with cheaper index arithmetic in its kernels."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from egraph_simp import files
from egraph_simp.cli import options
from egraph_simp.errors import Error

# Bytes that are not UTF-8, such as those of an old comment, come back as they were.
_CODEC = ("utf-8", "surrogateescape")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "optimize",
        help="rewrite the kernels of a .cu file",
        description="Rewrites the index arithmetic of each kernel, and reports on stderr.",
    )
    add = parser.add_argument
    add("input", metavar="IN.cu", help="the source, or - for stdin")
    add("-o", "--output", metavar="OUT.cu", default="-", help="by default stdout")
    options.add_facts(parser)
    options.add_fuel(parser)
    options.add_rules(parser)
    add("--arch", default="sm_90", help="what to compile the candidates for (default: sm_90)")
    add("--no-measure", action="store_true", help="compile nothing; take the likeliest candidate")
    add(
        "--host-multipliers",
        action="store_true",
        help="let kernels gain parameters for division, with a helper that computes them",
    )
    options.add_verify(parser)
    add("--launches", metavar="FILE", help="JSON to verify with; by default IN.json")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from egraph_simp.cuda_files import cuda_report
    from egraph_simp.lowering.launch import nvrtc, sass

    args.verify |= args.launches is not None
    source, backend = options.read_bytes(args.input).decode(*_CODEC), options.backend(args)
    launches = _launches(args) if backend else []
    report = cuda_report(
        source,
        options.variables(args),
        args.assume,
        fuel=options.fuel(args.fuel),
        rules=options.rules(args),
        arch=args.arch,
        measure=False if args.no_measure else None,
        host_multipliers=args.host_multipliers,
        filename=options.input_name(args.input),
    )
    print(report, file=sys.stderr)
    if not args.no_measure and not sass.available():
        print(f"nothing was measured without the cuda extra; {nvrtc.INSTALL}", file=sys.stderr)
    if backend:
        verdict = report.verify(launches, backend)
        if not verdict.ok:
            print(
                f"mismatch on {backend}, so nothing is written: {verdict.mismatch}", file=sys.stderr
            )
            return 1
        done = f"verified on {backend}: {verdict.launches} launch{'es' * (verdict.launches > 1)}"
        print(
            done if verdict.launches else "no kernel changed, so none was launched", file=sys.stderr
        )
    if args.output == "-":
        sys.stdout.write(report.source)
    else:
        files.write_whole(args.output, report.source.encode(*_CODEC))
    return 0


def _launches(args: argparse.Namespace) -> Any:
    path = args.launches or Path(args.input).with_suffix(".json")
    if args.launches is None and not Path(path).exists():
        raise Error(f"--verify needs launches: write them in {path}, or give --launches FILE")
    try:
        return json.loads(options.read_text(path))
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not JSON: {error}") from None
