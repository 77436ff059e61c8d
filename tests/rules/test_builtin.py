"""Every shipped rule is proved, and its guard is satisfiable."""

import subprocess
import sys

import pytest

from egraph_simp.rules.proving import judge
from egraph_simp.rules.sets import builtin

WRITTEN = {
    f"{group.name}.{name}": variants
    for group in builtin()
    for name, variants in group.by_name().items()
}


@pytest.mark.parametrize("name", WRITTEN)
def test_rule_is_proved(name):
    judgement = judge(WRITTEN[name])
    assert judgement.status == "proved", judgement
    assert not any(rule.trusted for rule in WRITTEN[name])


def test_names_are_unique_across_sets():
    names = [name for group in builtin() for name in (group.name, *group.by_name())]
    assert sorted(names) == sorted(set(names))


def test_reading_the_shipped_rules_needs_no_solver():
    code = (
        "import sys; from egraph_simp.rules import loading, sets; assert sets.select();"
        "assert not {'z3', 'egglog'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
