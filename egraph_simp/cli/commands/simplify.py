"""`egraph-simp simplify`: expressions from the command line, simplified jointly."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from egraph_simp.cli import options
from egraph_simp.errors import Error

if TYPE_CHECKING:
    from egraph_simp.terms.expr import Expr

_COMMENT_WIDTH = 400


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "simplify",
        help="simplify expressions",
        description="Simplifies the expressions jointly, and prints one result a line.",
    )
    add = parser.add_argument
    add("exprs", nargs="+", metavar="EXPR", help="an expression, or - for one a line from stdin")
    options.add_facts(parser)
    options.add_settings(parser)
    options.add_syntax(parser)
    add(
        "--emit",
        choices=("text", "cuda", "c", "triton", "python"),
        help="cuda is one device function, the others are one expression a line;"
        " by default the syntax of the input",
    )
    options.add_verify(parser)
    add("--explain", action="store_true", help="print the steps that changed the cost on stderr")
    add("--explain-all", action="store_true", help="print every step from input to result")
    add("--draw", metavar="FILE", help="draw the e-graph in a .svg, .png, .pdf or .dot file")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from egraph_simp.cli import reading
    from egraph_simp.simplifier import Simplifier

    variables, settings = options.variables(args), options.settings(args)
    backend, rules, allow = options.backend(args), settings["rules"], settings["allow"]
    functions = None if rules is None else rules.functions
    given = reading.read(_texts(args.exprs), args.assume, variables, functions, args.syntax)
    report = Simplifier(variables, given.facts, **settings).report(given.exprs)
    known: dict[str, Any] = {"variables": variables, "assume": given.facts}
    print(_emit(args.emit or given.syntax, report.results, known, allow), flush=True)
    print(
        f"cost {report.cost_before:g} -> {report.cost_after:g}"
        f" (fuel spent {report.fuel_spent:g}, stopped by: {report.stop_reason})",
        file=sys.stderr,
    )
    if report.trusted_rules:
        print(f"rests on unproved rules: {', '.join(report.trusted_rules)}", file=sys.stderr)
    if args.explain or args.explain_all:
        print(report.explanation.full if args.explain_all else report.explanation, file=sys.stderr)
    if args.draw is not None:
        report.draw(args.draw)
    if backend is None:
        return 0
    from egraph_simp.lowering.launch.verify_expressions import verify

    verdict = verify(given.exprs, report.results, **known, allow=allow, backend=backend)
    print(verdict, file=sys.stderr)
    return 0 if verdict.ok else 1


def _texts(arguments: Sequence[str]) -> list[str]:
    texts: list[str] = []
    for text in arguments:
        texts += filter(str.strip, options.read_text(text).splitlines()) if text == "-" else [text]
    if not texts:
        raise Error("standard input holds no expression")
    return texts


def _emit(
    language: str, results: Sequence[Expr], known: dict[str, Any], allow: frozenset[str]
) -> str:
    if language == "text":
        return "\n".join(map(str, results))
    if language == "cuda":
        from egraph_simp.lowering.text.function import to_cuda
        from egraph_simp.terms.printer import excerpt

        comment = "".join(f"// {excerpt(result, _COMMENT_WIDTH)}\n" for result in results)
        return f"{comment}\n{to_cuda(results, **known, allow=allow).rstrip()}"
    from egraph_simp.interop.text.printers import to_c, to_python, to_triton

    if language == "python":
        return "\n".join(to_python(results, **known))
    return "\n".join((to_c if language == "c" else to_triton)(results, **known))
