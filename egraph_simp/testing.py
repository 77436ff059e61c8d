"""Assertions about rules, for your own pytest suite.

@pytest.mark.parametrize("name", rule_names("my.rules"))
def test_rule(name):
    assert_proved("my.rules", name)
"""

from __future__ import annotations

import os
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.rules.loading import read_file
from egraph_simp.rules.proving import judge
from egraph_simp.rules.sets import RuleSet
from egraph_simp.rules.syntax import unknown
from egraph_simp.simplifier import Simplifier
from egraph_simp.terms.inputs import Source

__all__ = ["assert_fires", "assert_proved", "rule_names"]


def rule_names(path: str | os.PathLike[str], *, using: RuleSet | None = None) -> list[str]:
    """Returns the rules of a file.

    Nothing is proved yet, so a false rule fails only its own test.
    """
    return list(read_file(path, using).by_name())


def assert_proved(
    rules: RuleSet | str | os.PathLike[str],
    name: str | None = None,
    *,
    using: RuleSet | None = None,
) -> None:
    """Fails unless the named rule, or all of the set or file, is proved. Trust is no proof."""
    __tracebackhide__ = True
    written = (rules if isinstance(rules, RuleSet) else read_file(rules, using)).by_name()
    if not written:
        raise Error(f"{rules} holds no rule, so nothing is proved")
    if name is not None and name not in written:
        raise Error(unknown("rule", name, list(written)))
    judgements = [judge(variants) for n, variants in written.items() if name in (None, n)]
    if failures := [f"{j.place}: {j}" for j in judgements if j.status != "proved"]:
        raise AssertionError("\n".join(failures))


def assert_fires(rules: RuleSet, name: str, expr: Source, **settings: Any) -> None:
    """Fails unless simplifying `expr` applies the named rule. `settings` go to `Simplifier`.

    It passes even if the normal form knew the equality, as a later version's may.
    """
    __tracebackhide__ = True
    if name not in rules:
        raise Error(unknown("rule", name, list(rules.by_name())))
    report = Simplifier(rules=rules, **settings).report(expr)
    if name not in report._applied:
        fired = ", ".join(report.rules_fired) or "none"
        raise AssertionError(
            f"{name} did not fire on {expr}, which became {report.results[0]}; fired: {fired}"
        )
