"""Loads users' rules, and proves them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from egraph_simp import files
from egraph_simp.errors import Error
from egraph_simp.rules.proving import judge
from egraph_simp.rules.sets import RuleSet, read_unproved


def parse_rules(text: str, *, name: str = "user", using: RuleSet | None = None) -> RuleSet:
    """Reads and proves rules; a false or unproved one is an `Error`.

    `name` is what `without=` calls the set. The text may call the operators of `using`, which the
    result includes.

    >>> parse_rules("swap: min(x, y) ^ max(x, y) => x ^ y")
    <RuleSet user: 1 rule>
    """
    if not isinstance(text, str):
        raise Error(f"parse_rules takes text, not a {type(text).__name__}; load_rules takes a path")
    if text.endswith(".rules") and "\n" not in text and "=" not in text:
        raise Error(f"parse_rules takes the rules' text; read {text} with load_rules")
    if not isinstance(name, str) or not name:
        raise Error(f"a set's name is a word, not {name!r}")
    return _proved(read_unproved(text, name, f"<{name}>", using), using)


def load_rules(path: str | os.PathLike[str], *, using: RuleSet | None = None) -> RuleSet:
    """Reads and proves a file as `parse_rules` does. The set is named after the file's stem."""
    return _proved(read_file(path, using), using)


def load_all(paths: Iterable[str | os.PathLike[str]]) -> RuleSet | None:
    """Loads several files as one set. Each may call the operators of those before it."""
    rules = None
    for path in paths:
        rules = load_rules(path, using=rules)
    return rules


def read_file(path: str | os.PathLike[str], using: RuleSet | None = None) -> RuleSet:
    """Reads the file's rules without proving them."""
    if not isinstance(path, str | os.PathLike):
        raise Error(f"a rule file is given by its path, not by a {type(path).__name__}")
    text = files.read_text(path)
    return read_unproved(text, Path(path).stem, str(path), using)


def _proved(written: RuleSet, using: RuleSet | None) -> RuleSet:
    judgements = {name: judge(variants) for name, variants in written.by_name().items()}
    if refusals := [f"{j.place}: {j}" for j in judgements.values() if not j.accepted]:
        raise Error("\n".join(refusals))
    # A rule that turns out to have a proof needs no trust, and reports need not mention it.
    rules = [replace(r, trusted=judgements[r.name].status == "trusted") for r in written.rules]
    proved = replace(written, rules=tuple(rules))
    return using + proved if using else proved
