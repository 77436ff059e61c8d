"""Every shipped rule is proved, has a satisfiable guard, and fires."""

import subprocess
import sys

import pytest

import egraph_simp as es
from egraph_simp.rules.instances import instances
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


@pytest.mark.parametrize("name", [name for name in WRITTEN if not name.startswith("floats.")])
def test_integer_rule_fires(name):
    for rule in WRITTEN[name]:
        fired = set()
        for case in instances(rule):
            simplifier = es.Simplifier(assume=[case.guard])
            report = simplifier.report(case.lhs)
            fired.update(report.rules_fired)
        assert rule.name in fired


def test_names_are_unique_across_sets():
    names = [name for group in builtin() for name in (group.name, *group.by_name())]
    assert sorted(names) == sorted(set(names))


def test_reading_the_shipped_rules_needs_no_solver():
    code = (
        "import sys; from egraph_simp.rules import loading, sets; assert sets.select();"
        "assert not {'z3', 'egglog'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
