"""Finds the values that must be saved before their C variable changes, and idle variables."""

from __future__ import annotations

import re

from egraph_simp.frontend.program import Reading, Repeat, Text, Variable
from egraph_simp.ir.statements import Block, Let
from egraph_simp.ir.structure import defines, regions, rewritten, statements, values, with_bodies
from egraph_simp.ir.variables import Substitution
from egraph_simp.terms.expr import Expr, variables_of

_OPTIONAL = re.compile(r"#\s*if|\bassert\b")
_ASSIGNMENT = re.compile(r"(\w+)(\[[^]]*\])*(?:\.\w+)*\s*=(?!=)(?!.*\b\1\b)", re.DOTALL)


def overwritten(body: Block) -> set[Expr]:
    """Returns the atoms that are used when their variable's name no longer gives their value."""
    found: set[Expr] = set()
    _check(_as_printed(body), {}, {}, found)
    return found


def maybe_unused(body: Block) -> set[Variable]:
    """Returns the variables that are only set, or read by code that a build may skip."""
    declared, certain = set[Variable](), set[Variable]()
    for statement in statements(body):
        origin, parts = statement.origin, getattr(statement, "parts", ())
        if isinstance(origin, Reading):
            certain.add(origin.variable)
        elif isinstance(origin, Repeat):
            certain.update(origin.mentions)
        elif isinstance(origin, Text):
            declared.update(origin.declares)
            holes = (f"{hole.base}[0]" if hole.base else "0" for hole in origin.holes)
            text = "".join(p if isinstance(p, str) else next(holes, "") for p in parts)
            if not _OPTIONAL.search(text):
                certain.update(own for own in origin.mentions if not _only_sets(text, own))
    return declared - certain


def _only_sets(text: str, variable: Variable) -> bool:
    found = _ASSIGNMENT.match(text)
    return found is not None and found[1] == variable.name and (variable.is_array or not found[2])


def is_written_out(let: Let, has_room: bool) -> bool:
    """Whether the let's value is printed at each of its uses. A loop's head has no room for it."""
    return not (has_room and let.value.args) or let.value.op.symbol == "offset"


def _as_printed(body: Block) -> Block:
    """A let that is written out reads its variables at its uses, and they may have changed."""
    expand = Substitution()

    def block(own: Block, has_room: bool) -> Block:
        result = []
        for old in own:
            new = rewritten(old, expand)
            if isinstance(new, Let) and is_written_out(new, has_room):
                expand[new.var] = new.value
            is_loop = isinstance(new.origin, Repeat)
            inner = [block(r.body, not is_loop or n == 1) for n, r in enumerate(regions(new))]
            result.append(with_bodies(new, inner))
        return tuple(result)

    return block(body, has_room=True)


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
