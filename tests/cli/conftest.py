import pytest

from egraph_simp.rules import loading
from egraph_simp.rules.sets import read_unproved


@pytest.fixture
def false_rules(monkeypatch):
    """The name of a file whose trusted rule is false, and got past the prover."""
    rules = read_unproved("wishful: x // 7 => x\n    trusted\n", "false", "false.rules")
    monkeypatch.setattr(loading, "load_rules", lambda *_, **__: rules)
    return "false.rules"
