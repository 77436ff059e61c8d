"""Prints every result and report for the cases, so that two installations can be compared.

diff <(python3.11 bench/outputs.py) <(python3.12 bench/outputs.py)
"""

import fuzz
import harness

import egraph_simp as es
from egraph_simp.terms.types import BOOL

_COSTS = None, "sm_90", {"mul": 3.5, "div": {"constant": 2.25}}


def print_random(seed: int) -> None:
    """The fuzzer's cases have missing bounds, huge constants and every operator."""
    case = fuzz.Generator(seed).case()
    cost, overflow = _COSTS[seed % 3], (None, None, True, False)[seed % 4]
    simplifier = es.Simplifier(
        assume=case.assume, fuel=min(case.fuel, 2000), cost=cost, no_new_overflow=overflow
    )
    try:
        report, first = simplifier.report(case.roots), case.roots[0]
        answer = (simplifier.prove if first.type is BOOL else simplifier.bounds)(first)
        print(seed, *report.results, report, repr(report.fuel_spent), answer, sep="\n")
    except es.Error as error:
        print(seed, error)


def main() -> None:
    parser = harness.case_parser(__doc__)
    parser.add_argument("--fuels", type=harness.fuels, default="quick,default")
    parser.add_argument("--random", type=int, default=500, help="add this many random cases")
    args = parser.parse_args()
    for case in harness.load(args):
        simplifier = es.Simplifier(case.variables, case.assume)
        for name, fuel in args.fuels.items():
            report = simplifier.report(case.exprs, fuel=fuel)
            print(f"{case.id} at fuel {name}", *report.results, report, "", sep="\n")
    for seed in range(args.random):
        print_random(seed)


if __name__ == "__main__":
    main()
