"""Finds the values that must be saved before their C variable changes, and idle variables."""

from __future__ import annotations

import re

from egraph_simp.frontend.program import Reading, Repeat, Text, Variable
from egraph_simp.ir.statements import Block
from egraph_simp.ir.structure import defines, regions, statements, values
from egraph_simp.terms.expr import Expr, variables_of

_OPTIONAL = re.compile(r"#\s*if|\bassert\b")


def overwritten(body: Block) -> set[Expr]:
    """Returns the atoms that are used when their variable's name no longer gives their value."""
    found: set[Expr] = set()
    _check(body, {}, {}, found)
    return found


def read_only_under_if(body: Block) -> set[Variable]:
    """Returns the variables that nothing names but code that a build may skip, as `assert`."""
    doubtful, certain = set[Variable](), set[Variable]()
    for statement in statements(body):
        origin, parts = statement.origin, getattr(statement, "parts", ())
        if isinstance(origin, Reading):
            certain.add(origin.variable)
        elif isinstance(origin, Text | Repeat):
            has_if = any(isinstance(part, str) and _OPTIONAL.search(part) for part in parts)
            (doubtful if has_if else certain).update(origin.mentions)
    return doubtful - certain


def _check(
    body: Block, current: dict[str, set[Expr]], owners: dict[Expr, str], found: set[Expr]
) -> None:
    for statement in body:
        origin = statement.origin
        if isinstance(origin, Reading):
            (atom,) = defines(statement)
            # The members of a record go by its name, and are lost together.
            name, _, member = origin.variable.name.partition(".")
            current[name], owners[atom] = {atom, *(current.get(name, ()) if member else ())}, name
        _forget(current, origin.hides if isinstance(origin, Text) else ())
        for leaf in variables_of(values(statement)):
            if leaf in owners and leaf not in current.get(owners[leaf], ()):
                found.add(leaf)
        _forget(current, origin.writes if isinstance(origin, Text) else ())
        if inner := regions(statement):
            texts = [s.origin for s in statements((statement,)) if isinstance(s.origin, Text)]
            changed = tuple(name for text in texts for name in text.writes)
            _forget(current, changed if isinstance(origin, Repeat) else ())
            for region in inner:
                _check(region.body, dict(current), owners, found)
            _forget(current, changed)


def _forget(current: dict[str, set[Expr]], names: tuple[str, ...]) -> None:
    for name in names:
        current.pop(name, None)
