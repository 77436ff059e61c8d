"""`egraph-simp optimize` gives the kernels of CUDA files cheaper index arithmetic."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from egraph_simp import files
from egraph_simp.cli import destinations, options
from egraph_simp.cli.destinations import EditedFile
from egraph_simp.errors import Error

if TYPE_CHECKING:
    from egraph_simp.cuda_files import CudaReport

_MAX_JOBS = 256


class _Optimised(NamedTuple):
    file: EditedFile | None  # It is None after a mismatch.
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
        help="by default stdout; for several sources, a folder",
    )
    add("--in-place", action="store_true", help="overwrite the sources that change")
    add("--diff", action="store_true", help="write a unified diff in place of the sources")
    add("--check", action="store_true", help="write no file; exit 1 if a source would change")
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
    add(
        "--launches",
        metavar="FILE",
        help="JSON to verify or time with; by default IN.json, or else launches are made",
    )
    add("--time", action="store_true", help="time each kernel on a GPU, and keep only faster ones")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    """Nothing is written unless every file succeeds."""
    from egraph_simp.cli.workers import in_order
    from egraph_simp.cuda_files.kernel_names import check_names

    inputs = _inputs(args)
    _check(args, list(inputs))
    edited: list[EditedFile] = []
    kernels: list[str] = []
    work = partial(_optimised, args)
    with closing(in_order(work, inputs.items(), min(args.jobs, len(inputs)))) as results:
        for number, path in enumerate(inputs, 1):
            if len(inputs) > 1:
                print(f"[{number}/{len(inputs)}] {path}", file=sys.stderr, flush=True)
            result = next(results)
            print(result.report, file=sys.stderr, flush=True)
            if result.file is None:
                return 1
            edited.append(result.file)
            kernels += result.kernels
    check_names(args.kernels, kernels)
    return destinations.deliver(args, edited)


def _check(args: argparse.Namespace, paths: Sequence[str]) -> None:
    if not 1 <= args.jobs <= _MAX_JOBS:
        raise Error(f"--jobs must be from 1 to {_MAX_JOBS}, not {args.jobs}")
    destinations.check(args, paths)
    # With --time the launches may be meant for timing alone, and too large to verify on.
    args.verify |= args.launches is not None and not args.time
    args.verify = options.backend(args) is not None
    if args.time:
        from egraph_simp.cuda_files.timing import require_gpu

        if args.jobs > 1:
            raise Error("--time needs the GPU to itself, so it cannot go with --jobs")
        require_gpu()


def _inputs(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Returns the compiler's flags for each file. Those of the command line come last."""
    from egraph_simp.cuda_files.compile_commands import CompileCommands
    from egraph_simp.frontend.parsing.clang import BuildFlags

    commands, found = args.commands and CompileCommands(args.commands), {}
    seen: dict[str, str] = {}
    for path in args.inputs or (commands.sources if commands else ()):
        if args.output is None and seen.setdefault(os.path.realpath(path), path) != path:
            continue  # A file with two names is edited once.
        flags = commands.flags(path) if commands else BuildFlags()
        defined = {text.partition("=")[0] for text in args.define}
        found[path] = {
            "include": [*flags.include, *args.include],
            "define": [*flags.define, *args.define],
            "undefine": [*(name for name in flags.undefine if name not in defined), *args.undefine],
            "std": args.std or flags.std,
        }
    for own in found.values():
        own["other_files"] = [*found, *(commands.sources if commands else ())]
    if not found:
        raise Error("give a .cu file, or -p with compile commands for one")
    return found


def _optimised(args: argparse.Namespace, file: tuple[str, dict[str, Any]]) -> _Optimised:
    from egraph_simp.cuda_files import cuda_report
    from egraph_simp.cuda_files.kernel_names import UnknownKernel
    from egraph_simp.lowering.launch import nvrtc, sass

    path, flags = file
    source = options.read_bytes(path).decode(*destinations.CODEC)
    launch_file = _launch_file(args, path)
    launches = None if launch_file is None else _launches(launch_file)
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
    try:
        dropped = _tried(args, report, launches, lines)
    except Error as error:  # The user may not have named the file, nor know that it was read.
        if launch_file is None:
            raise
        raise Error(f"with the launches of {options.input_name(launch_file)}: {error}") from None
    if dropped is None:
        return _Optimised(None, "\n".join(lines))
    if dropped:
        rewritten = [kernel.name for kernel in report.kernels if kernel.is_rewritten]
        report = optimise(kernels=[name for name in rewritten if name not in dropped])
        lines.append(f"left as they were after all: {', '.join(dict.fromkeys(dropped))}")
    return _Optimised(EditedFile(path, source, report.source), "\n".join(lines), known)


def _tried(
    args: argparse.Namespace, report: CudaReport, launches: Any, lines: list[str]
) -> list[str] | None:
    """Returns the kernels that could not be checked or are no faster, or None for a mismatch."""
    dropped = []
    if args.verify:
        verdict = report.verify(launches, args.backend)
        if verdict.mismatch:
            lines.append(
                f"mismatch on {verdict.backend}, so nothing is written: {verdict.mismatch}"
            )
            return None
        lines.append(str(verdict))
        dropped += [kernel.name for kernel in verdict.kernels if not kernel.counted]
    if args.time:
        timings = report.time(launches)
        lines += map(str, timings)
        dropped += [timing.name for timing in timings if not timing.is_faster]
    return dropped


def _launch_file(args: argparse.Namespace, source: str) -> files.Name | None:
    """Returns None if nothing is launched, or if there is no file, so that launches are made."""
    if not (args.verify or args.time):
        return None
    if args.launches is not None:
        return str(args.launches)
    beside = Path(source).with_suffix(".json")
    return beside if source != "-" and beside.exists() else None


def _launches(path: files.Name) -> list[Any]:
    name = options.input_name(path)
    if not isinstance(launches := files.parsed_json(options.read_text(path), name), list):
        raise Error(f"{name}: the launches must be a list")
    return launches
