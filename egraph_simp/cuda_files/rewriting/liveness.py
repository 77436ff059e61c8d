"""Which variables the rewritten kernel still needs, and which values must be saved for later."""

from __future__ import annotations

from egraph_simp.frontend.program import Branch, Reading, Remark, Repeat, Text, Variable
from egraph_simp.ir.statements import Assume, Block, Let, Statement
from egraph_simp.ir.structure import defines, regions, statements, values, with_bodies
from egraph_simp.terms.expr import Expr, postorder, variables_of


def pruned(body: Block) -> Block:
    """Without the assignments, declarations and empty branches that nothing depends on."""
    live = _Live()
    while True:
        size = live.size()
        kept = live.block(body)
        if live.size() == size:
            return kept


class _Live:
    def __init__(self) -> None:
        self._terms: set[Expr] = set()
        self._declared: set[Variable] = set()
        self._assigned: set[Variable] = set()

    def size(self) -> int:
        return len(self._terms) + len(self._declared) + len(self._assigned)

    def block(self, body: Block) -> Block:
        kept = []
        for statement in reversed(body):
            inner = [self.block(region.body) for region in regions(statement)[::-1]][::-1]
            if self._is_needed(statement, inner):
                self._need(statement)
                kept.append(with_bodies(statement, inner))
        return tuple(kept[::-1])

    def _is_needed(self, statement: Statement, inner: list[Block]) -> bool:
        match statement, statement.origin:
            case Assume(fact=fact), _:
                return not self._terms.isdisjoint(variables_of([fact]))
            case (Let(), _) | (_, Reading()):
                return not self._terms.isdisjoint(defines(statement))
            case _, Branch(only_for=()):
                return any(
                    isinstance(s.origin, Text | Repeat | Remark) and not isinstance(s, Let)
                    for b in inner
                    for s in statements(b)
                )
            case _, Text(only_for=[variable], hides=hides):
                is_declaration = variable.name in hides
                return variable in (self._declared if is_declaration else self._assigned)
        return True

    def _need(self, statement: Statement) -> None:
        self._terms.update(postorder(values(statement), self._terms))
        match statement.origin:
            case Reading(variable=variable, is_first=is_first):
                self._declared.add(variable)
                self._assigned.update(() if is_first else (variable,))
            case Text(mentions=mentions) | Repeat(mentions=mentions):
                self._declared.update(mentions)
                self._assigned.update(mentions)


def overwritten(body: Block) -> set[Expr]:
    """The atoms that are used when their variable's name no longer gives their value."""
    found: set[Expr] = set()
    _check(body, {}, {}, found)
    return found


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
