"""`egraph-simp equal`: checks two expressions with Z3."""

from __future__ import annotations

import argparse
from typing import Any

from egraph_simp.cli import options
from egraph_simp.errors import Contradiction


def register(subparsers: Any) -> None:
    summary = "prove that the second expression equals the first wherever that is defined"
    parser = subparsers.add_parser("equal", help=summary, description=summary)
    parser.add_argument("first", metavar="EXPR")
    parser.add_argument("second", metavar="EXPR")
    options.add_facts(parser)
    options.add_syntax(parser)
    options.add_rules(parser, "for the operators in it")
    add = parser.add_argument
    add("--allow", action="append", default=[], metavar="PERMISSION", help="as for simplify")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from egraph_simp.cli import reading
    from egraph_simp.smt.check import check_equal, check_fact, check_possible
    from egraph_simp.smt.verdict import describe
    from egraph_simp.terms.custom import expand
    from egraph_simp.terms.definedness import definedness
    from egraph_simp.terms.evaluate import Evaluator
    from egraph_simp.terms.expr import TRUE, variables_of
    from egraph_simp.terms.inputs import Reader
    from egraph_simp.terms.parser import parse

    rules = options.rules(args)
    functions = rules.functions if rules else None
    variables, allow = options.variables(args), options.allow(args)
    given = reading.read([args.first, args.second], args.assume, variables, functions, args.syntax)
    assume, (first, second) = given.facts, given.exprs
    if first.type.is_float:  # So that a bare literal takes the same type.
        second = parse(args.second, Reader(variables).declared, functions, first.type)
    second_runs = TRUE
    if given.syntax == "c":  # A signed overflow is as undefined as a division by zero.
        (first_runs, *some), (second_runs, *others) = (
            reading.definedness_in_c(text, variables, [*given.exprs, *assume])
            for text in (args.first, args.second)
        )
        assume = [*dict.fromkeys([*some, *others]), *assume, first_runs]
    verdict = check_equal(first, second, assume, allow=allow)
    if verdict.status == "refuted":
        values = Evaluator(expand([first, second]))(verdict.point)
        print(f"different: {describe([first, second], values, verdict.point, assume)}")
        return 1
    if second_runs is not TRUE:
        runs = check_fact(second_runs, [*assume, definedness(first)])
        if runs.status == "refuted":
            names = variables_of([first, second, *given.facts])
            point = ", ".join(f"{var.value} = {runs.point[var.value]}" for var in names)
            place = f"at {point}, " if point else ""
            print(f"different: {place}only the right side overflows or is undefined")
            return 1
        if verdict.proved and not runs.proved:
            print("unknown: the values are equal, but the right side may overflow or be undefined")
            return 1
    possible = check_possible(first, assume, allow=allow)
    if possible is False:
        promises = " and ".join(sorted(allow & {"no_nans", "no_infs"}))
        raise Contradiction(
            "at no point do the ranges and assumptions hold with the first expression defined"
            + f" under {promises}" * bool(promises)
        )
    if verdict.proved and possible:
        print(f"equal: proved {verdict.method}")
        return 0
    doubt = "no point was found at which the first expression has a value to compare"
    print(f"unknown: {doubt if verdict.proved else verdict.method}")
    return 1
