"""The command line. Each module of `commands` is one command."""

from __future__ import annotations

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from egraph_simp.cli import commands, streams
from egraph_simp.errors import Error
from egraph_simp.terms.expr import IS_COMPILED

_INTERRUPTED, _BROKEN_PIPE = 130, 141  # A shell reports those signals by these statuses.


class _CommandParser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # A script that wrote `--f` would break on the day that a second option starts so.
        super().__init__(**{**keywords, "allow_abbrev": False})

    def _parse_optional(self, arg_string: str):  # type: ignore[no-untyped-def]
        # `-x//2` is an expression and `-h*w` is no call for help: short options stand alone.
        # A compiler's flags, such as `-DSIZE=4`, are the exception.
        option = arg_string[:2] if arg_string.startswith(("-I", "-D", "-U")) else arg_string
        if arg_string.startswith("--") or option in self._option_string_actions:
            return super()._parse_optional(arg_string)
        return None


class _Version(argparse.Action):
    """Reads the package's metadata only when asked, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib import metadata

        core = "compiled core" if IS_COMPILED else "pure Python"
        print(f"{parser.prog} {metadata.version('egraph-simp')} ({core})")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _CommandParser(
        prog="egraph-simp",
        description="Simplifies the index and loop arithmetic of GPU kernels.",
        epilog="Exit status: 0 done, 1 refuted or mismatched, 2 bad input.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    reports = streams.ErrorStream(sys.stderr)
    with redirect_stdout(streams.OutputStream(sys.stdout)), redirect_stderr(reports):
        status = _status(argv)
        reports.flush()
    if status == 0 and reports.failure:
        return _BROKEN_PIPE if isinstance(reports.failure, BrokenPipeError) else 2
    return status


def _status(argv: Sequence[str] | None) -> int:
    """Runs a command. It lets no exception out, whose status 1 scripts read as a refutation."""
    try:
        try:
            args = _parser().parse_args(argv)
            return int(args.run(args))
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except streams.ClosedPipe:
        return _BROKEN_PIPE
    except MemoryError:
        message = "out of memory"
    except (Error, OSError, ImportError) as error:
        message = str(error)
    except Exception:
        import traceback

        message = f"internal error; please report it\n{traceback.format_exc().rstrip()}"
    # Only here is the traceback gone, and with it the memory that its frames held.
    print(f"egraph-simp: {message}", file=sys.stderr)
    return 2
