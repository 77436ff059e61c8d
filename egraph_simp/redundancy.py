"""Finds rules that add nothing, by running the simplifier without them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from egraph_simp.errors import Error
from egraph_simp.normal.analysis import Analysis
from egraph_simp.rules.instances import instances
from egraph_simp.rules.rule import Rule
from egraph_simp.rules.sets import RuleSet, builtin
from egraph_simp.simplifier import QUICK_FUEL, Simplifier
from egraph_simp.terms.order import canonical


def derived_rules(written: RuleSet | None) -> Iterator[tuple[Rule, str]]:
    """Yields each rule of a true set that the others derive, with a warning.

    None stands for the built-in sets. Later rules are tried first, and a derived one is then left
    out, so that one of two equivalent rules remains.
    """
    shipped = {group.name for group in builtin()}
    if written is None:
        for group in builtin():
            without: list[str] = []
            for name, variants in reversed(group.by_name().items()):
                trial = [*without, f"{group.name}.{name}"]
                # A shipped rule may repeat the normal form, which cannot look into e-classes.
                if means := _derivation(variants, None, trial):
                    without = trial
                    yield variants[0], _warning(means)
        return
    # An edited copy of a shipped file stands in for it.
    without = sorted(shipped.intersection(written.name.split("+")))
    kept = [replace(rule, group="") for rule in written.rules]
    own = {f"{verb}_{op.name}" for op in written.operators for verb in ("fold", "unfold")}
    for name, variants in reversed(written.by_name().items()):
        others = [rule for rule in kept if rule.name != name]
        rest = RuleSet("", tuple(others), written.operators)
        if name not in own and (means := _derivation(variants, rest, without)) is not None:
            kept = others
            own_names = {rule.name for rule in others}
            yield variants[0], _warning([n if n in own_names else f"built-in {n}" for n in means])


def _warning(means: Sequence[str]) -> str:
    if not means:
        return "it is redundant: the normal form already derives it"
    return f"it is redundant: other rules already derive it ({', '.join(means)})"


def _derivation(
    variants: Sequence[Rule], rules: RuleSet | None, without: Sequence[str]
) -> list[str] | None:
    """Returns the rules that bring both sides of each instance to one result, if they do."""
    fired: set[str] = set()
    for rule in variants:
        if not (cases := instances(rule)):
            return None
        for case in cases:
            assert case.guard is not None
            try:
                simplifier = Simplifier(
                    assume=[case.guard],
                    rules=rules,
                    without=without,
                    allow=rule.permissions,
                    no_new_overflow=False,
                )
                report, goal = simplifier.report(case.lhs), simplifier.report(case.rhs)
                (result,), key = report.results, Analysis([case.guard]).key
                # A rule that only reshapes a term may be the first step of another.
                if result is canonical([case.lhs])[0] or report.cost_after > goal.cost_after:
                    return None
                if key(result) != key(goal.results[0]):
                    return None
                if result is not simplifier.simplify(case.lhs, fuel=QUICK_FUEL):
                    fired.update(report.rules_fired)
            except Error:  # An instance beyond the limits, such as a huge shift, shows nothing.
                return None
    return sorted(fired)
