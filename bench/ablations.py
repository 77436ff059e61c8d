"""What each part of the simplifier earns, and what each rule does.

    python bench/ablations.py [--fuel inf] [FILE.jsonl ...]

All the files count as one list of cases.
"""

import math
from collections.abc import Sequence

import harness
from harness import Case, Tool

import egraph_simp as es
from egraph_simp.egraph.annealing import Annealer
from egraph_simp.engine.settings import Settings
from egraph_simp.engine.solver import Solver
from egraph_simp.engine.strategy import Strategy
from egraph_simp.rules.sets import builtin
from egraph_simp.terms.inputs import Reader
from egraph_simp.terms.order import canonical

SETS = builtin(floats=False)


class TreeChooser(Annealer):
    """Gives each class its cheapest tree, as if nothing were shared."""

    def __init__(self, *args):
        super().__init__(*args)
        self._nodes = []

    def add(self, node):
        super().add(node)
        self._nodes.append(node)

    def descend(self):
        costs, best, changed = {}, {}, True
        while changed:
            changed = False
            for node in self._nodes:
                cost = node.weight + sum(costs.get(need, math.inf) for need in node.needs)
                if cost < costs.get(node.owner, math.inf):
                    costs[node.owner], best[node.owner], changed = cost, node, True
        super().move(sorted(best.values(), key=lambda node: costs[node.owner]), math.inf)

    def move(self, *_, **__):
        return None

    def anneal(self, moves):
        pass


class Descender(Annealer):
    """Never takes a move that raises the cost."""

    def anneal(self, moves):
        pass


def ablated(fuel: float, strategy: Strategy | None = None, without: Sequence[str] = ()) -> Tool:
    """`Simplifier` offers no way to switch a part off, so this calls the solver behind it."""
    settings = Settings(without=tuple(without), strategy=strategy)

    def simplify(case: Case) -> Sequence[es.Expr]:
        facts, roots = Reader(case.variables).read(case.assume, case.exprs)
        assume = tuple(sorted(set(canonical(facts)), key=lambda fact: fact.key))
        return Solver(settings._replace(assume=assume)).solve(roots, fuel).results

    return Tool(lambda case: lambda: simplify(case))


def parts(cases: Sequence[Case], fuel: float) -> None:
    tools = {
        "everything": ablated(fuel),
        "no rules": ablated(fuel, without=[group.name for group in SETS]),
        "no annealing, only descent": ablated(fuel, Strategy(annealer=Descender)),
        "cheapest trees, not joint extraction": ablated(fuel, Strategy(annealer=TreeChooser)),
        "no generator but the greedy plan": ablated(fuel, Strategy(improving=(), exploring=())),
        "no generators": ablated(fuel, Strategy((), (), ())),
        "the draft alone": ablated(es.QUICK_FUEL),
    }
    scores = harness.measure(tools, cases)
    rows = [{"Variant": name, **score.cells()} for name, score in scores.items()]
    harness.print_table("ablations", rows)


def rules(cases: Sequence[Case], fuel: float) -> None:
    """Only the cases in which a rule fired are run again without it."""

    def report(case: Case, *without: str) -> es.Report:
        settings = {"fuel": fuel, "without": without}
        return es.Simplifier(case.variables, case.assume, **settings).report(case.exprs)

    reports = [(case, report(case)) for case in harness.progress(cases, "with all rules")]

    def earnings(name: str, members: Sequence[str]) -> dict[str, float]:
        used = [(case, full) for case, full in reports if full.rules_fired.keys() & members]
        losses = [report(case, name).cost_after - full.cost_after for case, full in used]
        return {
            "Firings": sum(full.rules_fired.get(rule, 0) for _, full in used for rule in members),
            "Cases": len(used),
            "Cases costlier without": sum(loss > 0 for loss in losses),
            "Cost lost without": sum(losses),
        }

    by_set, by_rule, silent = [], [], []
    for group in harness.progress(SETS, "without each"):
        names = list(group.by_name())
        by_set.append({"Set": group.name, "Rules": len(names), **earnings(group.name, names)})
        for name in names:
            if (row := earnings(name, [name]))["Cases"]:
                by_rule.append({"Rule": f"`{name}`", "Set": group.name, **row})
            else:
                silent.append(f"`{name}`")
    harness.print_table("rule-sets", by_set)
    if by_rule:
        harness.print_table("rules", sorted(by_rule, key=lambda row: -row["Cost lost without"]))
    print(f"Never fired: {', '.join(silent) or 'none'}.")


def main() -> None:
    parser = harness.case_parser(__doc__)
    parser.add_argument("--fuel", type=harness.fuel, default="default")
    parser.add_argument("--only", choices=("parts", "rules"))
    args = parser.parse_args()
    cases = harness.load(args)
    harness.print_machine()
    for section in (parts, rules):
        if args.only in (None, section.__name__):
            section(cases, args.fuel)


if __name__ == "__main__":
    main()
