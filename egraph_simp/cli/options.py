"""The options that several commands share, and their values."""

from __future__ import annotations

import argparse
import functools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from egraph_simp import files
from egraph_simp.cli import streams
from egraph_simp.errors import Error
from egraph_simp.terms import floats, ops
from egraph_simp.terms.inputs import Declaration, declare
from egraph_simp.terms.types import INT, TYPES

if TYPE_CHECKING:
    from egraph_simp.rules.sets import RuleSet


def add_facts(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--var",
        action="append",
        default=[],
        metavar="NAME=RANGE",
        help="inclusive bounds (tx=0..127, n=1.., i,j=0..2**20-1) or a type (p=bool, x=float32)",
    )
    parser.add_argument(
        "--assume", action="append", default=[], metavar="FACT", help="such as 'n %% 8 == 0'"
    )


def add_syntax(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--syntax",
        choices=("text", "c"),
        help="of expressions and facts: in text // and %% round down, in c / and %% truncate;"
        " by default text, unless the input can only be C",
    )


def add_fuel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fuel", default="default", metavar="F", help="quick, default, inf or a number"
    )


def add_rules(parser: argparse.ArgumentParser, purpose: str = "more rules, proved on load") -> None:
    parser.add_argument("--rules", action="append", default=[], metavar="FILE", help=purpose)


def add_settings(parser: argparse.ArgumentParser) -> None:
    add_fuel(parser)
    add_rules(parser)
    add = parser.add_argument
    add("--without", action="append", default=[], metavar="NAME", help="a rule or set to leave out")
    add("--cost", metavar="MODEL", help="a target such as sm_90, or a JSON table of weights")
    add(
        "--allow",
        action="append",
        default=[],
        metavar="PERMISSION",
        help=f"for floats, any of: {', '.join(floats.PERMISSIONS)}",
    )
    add_overflow(parser)


def add_overflow(parser: argparse.ArgumentParser) -> None:
    add = functools.partial(
        parser.add_mutually_exclusive_group().add_argument,
        action="store_const",
        dest="no_new_overflow",
    )
    add("--no-new-overflow", const=True, help="hold even an input without ranges to 32 bits")
    add("--allow-overflow", const=False, help="plain mathematics: ignore widths and signs")


def add_verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--verify", action="store_true", help="launch input and result, and check their values"
    )
    parser.add_argument(
        "--backend",
        choices=("cuda", "host"),
        help="where to verify; by default on a GPU if there is one",
    )


def variables(args: argparse.Namespace) -> dict[str, Declaration]:
    declared: dict[str, Declaration] = {}
    for text in args.var:
        names, _, value = text.partition("=")
        try:
            declaration = _declaration(value.strip())
            for name in _items([names]) or [""]:
                declare(name, declaration)
                if declared.setdefault(name, declaration) != declaration:
                    raise Error(f"{name} is declared twice")
        except Error as error:
            raise Error(f"--var {text}: {error}") from None
    return declared


def _declaration(text: str) -> Declaration:
    if text in TYPES:
        return text
    low, dots, high = text.partition("..")
    if not text:
        raise Error(f"write NAME=LOW..HIGH, or NAME=TYPE with one of {', '.join(TYPES)}")
    return _bound(low), _bound(high if dots else low)


def _bound(text: str) -> int | None:
    from egraph_simp.terms.evaluate import evaluate
    from egraph_simp.terms.expr import postorder
    from egraph_simp.terms.parser import parse

    if not text.strip():
        return None
    term = parse(text)
    if term.type is not INT or any(node.op is ops.VAR for node in postorder([term])):
        raise Error(
            f"'{text}' is neither an integer nor one of {', '.join(TYPES)};"
            " relate two variables with --assume"
        )
    return int(evaluate(term, {}))


def fuel(text: str) -> float:
    from egraph_simp.simplifier import DEFAULT_FUEL, QUICK_FUEL

    named = {"quick": QUICK_FUEL, "default": DEFAULT_FUEL}
    try:
        amount = named[text] if text in named else float(text)
    except ValueError:
        raise Error(f"--fuel is quick, default, inf or a number, not '{text}'") from None
    return amount if not math.isfinite(amount) or amount % 1 else int(amount)


def rules(args: argparse.Namespace) -> RuleSet | None:
    if not args.rules:
        return None
    from egraph_simp.rules.loading import load_all

    return load_all(args.rules)


def settings(args: argparse.Namespace) -> dict[str, Any]:
    """Returns the options of `add_settings`, as keywords for `Simplifier`."""
    return {
        "fuel": fuel(args.fuel),
        "rules": rules(args),
        "without": _items(args.without),
        "cost": args.cost,
        "allow": allow(args),
        "no_new_overflow": args.no_new_overflow,
    }


def allow(args: argparse.Namespace) -> frozenset[str]:
    return floats.permissions(_items(args.allow))


def backend(args: argparse.Namespace) -> str | None:
    """Returns where to verify, or None for nowhere. Naming a backend implies --verify."""
    if not (args.verify or args.backend):
        return None
    from egraph_simp.lowering.launch.launcher import choose_backend

    return choose_backend(args.backend)


def _items(values: Iterable[str]) -> list[str]:
    """Splits an option that may be repeated, or hold several items between commas."""
    return [item.strip() for value in values for item in value.split(",") if item.strip()]


def read_bytes(path: files.Name) -> bytes:
    """Returns a file's contents, or for "-" those of standard input."""
    if path == "-":
        return files.read_stream(streams.standard_input(), input_name(path))
    return files.read_bytes(path)


def read_text(path: files.Name) -> str:
    return files.decoded(read_bytes(path), input_name(path))


def input_name(path: files.Name) -> str:
    return "<stdin>" if path == "-" else str(path)
