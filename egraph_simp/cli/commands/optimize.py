"""`egraph-simp optimize` gives the kernels of CUDA files cheaper index arithmetic."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from egraph_simp import files
from egraph_simp.cli import options
from egraph_simp.errors import Error

# Bytes that are not UTF-8, such as those of an old comment, come back as they were.
_CODEC = ("utf-8", "surrogateescape")
_MAX_JOBS = 256


class _Optimised(NamedTuple):
    source: str | None  # It is None after a mismatch.
    report: str
    kernels: Sequence[str] = ()  # The file has at least these.


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "optimize",
        help="rewrite the kernels of .cu files",
        description="Rewrites the index arithmetic of each kernel, and reports on stderr.",
    )
    add = parser.add_argument
    add("inputs", metavar="IN.cu", nargs="*", help="the sources, or - for stdin")
    add(
        "-o",
        "--output",
        metavar="OUT.cu",
        default="-",
        help="by default stdout; for several sources, a folder",
    )
    add("-p", dest="commands", metavar="JSON", help="take flags from a compile_commands.json")
    add("--jobs", type=int, default=1, metavar="N", help="processes (default 1)")
    many: dict[str, Any] = {"action": "append", "default": []}
    add("-I", dest="include", metavar="FOLDER", help="look for headers here too", **many)
    add("-D", dest="define", metavar="NAME[=VALUE]", help="define a macro", **many)
    add("-U", dest="undefine", metavar="NAME", help="undefine a macro", **many)
    add("--std", help="the C++ standard (default: c++17)")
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
    add(
        "--edit-launches",
        action="store_true",
        help="compute multipliers on the host, and edit each launch and prototype to pass them",
    )
    add("--kernel", dest="kernels", metavar="NAME", help="rewrite only these kernels", **many)
    options.add_verify(parser)
    add("--launches", metavar="FILE", help="JSON to verify with; by default IN.json")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    """Nothing is written unless every file succeeds."""
    from egraph_simp.cli.workers import in_order
    from egraph_simp.cuda_files.kernel_names import check_names

    if not 1 <= args.jobs <= _MAX_JOBS:
        raise Error(f"--jobs must be from 1 to {_MAX_JOBS}, not {args.jobs}")
    args.verify |= args.launches is not None
    inputs = _inputs(args)
    outputs, sources = _outputs(args, list(inputs)), []
    kernels: list[str] = []
    work = partial(_optimised, args)
    with closing(in_order(work, inputs.items(), min(args.jobs, len(inputs)))) as results:
        for number, (path, result) in enumerate(zip(inputs, results, strict=True), 1):
            source, report, own = result
            kernels += own
            heading = f"[{number}/{len(inputs)}] {path}\n" if len(inputs) > 1 else ""
            print(heading + report, file=sys.stderr)
            if source is None:
                return 1
            sources.append(source)
    check_names(args.kernels, kernels)
    for output, source in zip(outputs, sources, strict=True):
        if output == "-":
            sys.stdout.write(source)
            continue
        if output != args.output:
            with files.failing_as(f"write {output}"):
                os.makedirs(os.path.dirname(output), exist_ok=True)
        files.write_whole(output, source.encode(*_CODEC))
    return 0


def _inputs(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Returns the compiler's flags for each file. Those of the command line come last."""
    from egraph_simp.cuda_files.compile_commands import CompileCommands
    from egraph_simp.frontend.parsing.clang import BuildFlags

    commands, found = args.commands and CompileCommands(args.commands), {}
    for path in args.inputs or (commands.sources if commands else ()):
        flags = commands.flags(path) if commands else BuildFlags()
        defined = {text.partition("=")[0] for text in args.define}
        found[path] = {
            "include": [*flags.include, *args.include],
            "define": [*flags.define, *args.define],
            "undefine": [*(name for name in flags.undefine if name not in defined), *args.undefine],
            "std": args.std or flags.std,
        }
    if not found:
        raise Error("give a .cu file, or -p with compile commands for one")
    return found


def _outputs(args: argparse.Namespace, paths: list[str]) -> list[str]:
    """Several files keep their paths below the folder that they share."""
    if len(args.inputs) == 1:
        return [args.output]
    if args.output == "-" or "-" in paths or args.launches:
        raise Error("several files need -o FOLDER, and take neither stdin nor --launches")
    shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    return [os.path.join(args.output, os.path.relpath(path, shared)) for path in paths]


def _optimised(args: argparse.Namespace, file: tuple[str, dict[str, Any]]) -> _Optimised:
    from egraph_simp.cuda_files import cuda_report
    from egraph_simp.cuda_files.kernel_names import UnknownKernel
    from egraph_simp.lowering.launch import nvrtc, sass

    path, flags = file
    source, backend = options.read_bytes(path).decode(*_CODEC), options.backend(args)
    launches = _launches(args, path) if backend else []
    optimise = partial(
        cuda_report,
        source,
        options.variables(args),
        args.assume,
        fuel=options.fuel(args.fuel),
        rules=options.rules(args),
        arch=args.arch,
        measure=False if args.no_measure else None,
        host_multipliers=args.host_multipliers,
        edit_launches=args.edit_launches,
        filename=options.input_name(path),
        **flags,
    )
    known: Sequence[str] = args.kernels
    try:
        report = optimise(kernels=args.kernels or None)
    except UnknownKernel as error:
        if len(args.inputs) == 1:
            raise
        known = error.known  # Another file may have the kernel.
        report = optimise(kernels=[name for name in args.kernels if name in known])
    lines = [str(report)]
    if not args.no_measure and not sass.available():
        lines.append(f"nothing was measured without the cuda extra; {nvrtc.INSTALL}")
    if backend:
        verdict = report.verify(launches, backend)
        if not verdict.ok:
            lines.append(f"mismatch on {backend}, so nothing is written: {verdict.mismatch}")
            return _Optimised(None, "\n".join(lines))
        done = f"verified on {backend}: {verdict.launches} launch{'es' * (verdict.launches > 1)}"
        lines.append(done if verdict.launches else "no kernel changed, so none was launched")
    return _Optimised(report.source, "\n".join(lines), known)


def _launches(args: argparse.Namespace, source: str) -> Any:
    path = args.launches or Path(source).with_suffix(".json")
    if args.launches is None and not Path(path).exists():
        raise Error(f"--verify needs launches: write them in {path}, or give --launches FILE")
    try:
        return json.loads(options.read_text(path))
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not JSON: {error}") from None
