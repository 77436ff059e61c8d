"""`egraph-simp simplify`: expressions from the command line, simplified jointly."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING, Any

from egraph_simp.cli import options
from egraph_simp.errors import Error

if TYPE_CHECKING:
    from egraph_simp.terms.expr import Expr


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "simplify",
        help="simplify expressions",
        description="Simplifies the expressions jointly, and prints one result a line.",
    )
    add = parser.add_argument
    add("exprs", nargs="+", metavar="EXPR", help="an expression, or - for one a line from stdin")
    options.add_facts(parser)
    options.add_search(parser)
    add(
        "--syntax",
        choices=("text", "c"),
        default="text",
        help="of expressions and facts: in text // and %% round down, in c / and %% truncate",
    )
    add(
        "--emit",
        choices=("text", "cuda", "c", "triton", "python"),
        default="text",
        help="cuda is one device function; the others are one expression a line",
    )
    options.add_verify(parser)
    add("--explain", action="store_true", help="print the steps from input to result on stderr")
    add("--draw", metavar="FILE", help="draw the e-graph in FILE")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from egraph_simp.simplifier import Simplifier

    variables, settings = options.variables(args), options.settings(args)
    backend = options.backend(args)
    facts, exprs = _read(args, variables, settings["rules"])
    simplifier = Simplifier(variables, facts, **settings)
    report = simplifier.report(exprs)
    known: dict[str, Any] = {"variables": variables, "assume": facts}
    output = _emit(args.emit, list(report.results), known, settings["allow"])
    if args.explain:
        print(report.explanation, file=sys.stderr)
    if args.draw is not None:
        report.draw(args.draw)
    print(output, flush=True)
    print(
        f"cost {report.cost_before:g} -> {report.cost_after:g}"
        f" (fuel spent {report.fuel_spent:g}, {report.stop_reason})",
        file=sys.stderr,
    )
    if report.trusted_rules:
        print(f"rests on unproved rules: {', '.join(report.trusted_rules)}", file=sys.stderr)
    if backend is None:
        return 0
    from egraph_simp.lowering.verification import verify

    verdict = verify(exprs, report.results, **known, allow=settings["allow"], backend=backend)
    print(verdict, file=sys.stderr)
    return 0 if verdict.ok else 1


def _read(args: argparse.Namespace, variables: Any, rules: Any) -> list[list[Expr]]:
    from egraph_simp.terms.inputs import Reader

    exprs: list[Any] = []
    for text in args.exprs:
        exprs += filter(str.strip, options.read_text(text).splitlines()) if text == "-" else [text]
    if not exprs:
        raise Error("standard input holds no expression")
    facts = args.assume
    if args.syntax == "c":
        from egraph_simp.interop import from_c

        facts, exprs = ([from_c(text, variables) for text in texts] for texts in (facts, exprs))
    return Reader(variables, None if rules is None else rules.functions).read(facts, exprs)


def _emit(language: str, results: list[Expr], known: dict[str, Any], allow: frozenset[str]) -> str:
    if language == "text":
        return "\n".join(map(str, results))
    if language == "cuda":
        from egraph_simp.lowering.function import to_cuda

        comment = "".join(f"// {result}\n" for result in results)
        return f"{comment}\n{to_cuda(results, **known, allow=allow).rstrip()}"
    from egraph_simp import interop

    return "\n".join(getattr(interop, f"to_{language}")(result, **known) for result in results)
