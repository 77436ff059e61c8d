"""The command line. Each module of `commands` is one command."""

from __future__ import annotations

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any

from egraph_simp.cli import commands
from egraph_simp.errors import Error

_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports these signals


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # A script that wrote `--f` would break on the day that a second option starts so.
        super().__init__(**{**keywords, "allow_abbrev": False})

    def _parse_optional(self, arg_string: str):  # type: ignore[no-untyped-def]
        # `-x//2` is an expression and `-h*w` is no call for help: short options stand alone.
        if arg_string.startswith("--") or arg_string in self._option_string_actions:
            return super()._parse_optional(arg_string)
        return None


class _Version(argparse.Action):
    """Reads the package's metadata only when asked, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib import metadata

        print(f"{parser.prog} {metadata.version('egraph-simp')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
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
    try:
        args = _parser().parse_args(argv)
        status: int = args.run(args)
        sys.stdout.flush()
    except Error as error:
        print(f"egraph-simp: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return _BROKEN_PIPE
    return status
