"""Prints every result and report for the cases, so that two installations can be compared.

diff <(python3.11 bench/outputs.py) <(python3.12 bench/outputs.py)
"""

import harness

import egraph_simp as es


def main() -> None:
    parser = harness.case_parser(__doc__)
    parser.add_argument("--fuels", type=harness.fuels, default="quick,default")
    args = parser.parse_args()
    for case in harness.load(args):
        simplifier = es.Simplifier(case.variables, case.assume)
        for name, fuel in args.fuels.items():
            report = simplifier.report(case.exprs, fuel=fuel)
            print(f"{case.id} at fuel {name}", *report.results, report, "", sep="\n")


if __name__ == "__main__":
    main()
