"""Finds the facts that bear on a term, since the time for a query grows with each fact given."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from egraph_simp.terms import ops
from egraph_simp.terms.definedness import literals
from egraph_simp.terms.expr import Expr, make, postorder
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import INT

_FIRST_INDEXED, _LAST_INDEXED = 64, 192  # Of more facts than this, the middle ones are forgotten.
_MAX_CHOSEN = 32
_FIRST_COMPOUND, _LAST_COMPOUND = 4, 8
_MAX_EXTRA_VARIABLES = 8
_MAX_PLAIN_CHOICE_DEPTH = 3
_MIRRORED = ops.MIRROR | {ops.EQ: ops.EQ, ops.NE: ops.NE}
_OPPOSITE = {ops.LT: ops.GE, ops.GE: ops.LT, ops.LE: ops.GT, ops.GT: ops.LE}
_OPPOSITE |= {ops.EQ: ops.NE, ops.NE: ops.EQ}


class Shapes:
    """Remembers what each term is made of."""

    def __init__(self) -> None:
        self._variables: dict[Expr, frozenset[Expr]] = {}
        self._hard: set[Expr] = set()
        self._choices: set[Expr] = set()
        self.literals = functools.cache(_literals)

    def variables(self, term: Expr) -> frozenset[Expr]:
        known = self._variables
        for node in () if term in known else postorder([term], known):
            own = frozenset([node] if node.op is ops.VAR else [])
            known[node] = own.union(*[known[arg] for arg in node.args])
            is_division = node.op in ops.DIVISIONS and node.args[1].op is not ops.CONST
            is_choice = node.op is ops.WHERE and node.depth > _MAX_PLAIN_CHOICE_DEPTH
            if is_choice or not self._choices.isdisjoint(node.args):
                self._choices.add(node)
            if is_division or is_choice or not self._hard.isdisjoint(node.args):
                self._hard.add(node)
        return known[term]

    def has_deep_choice(self, term: Expr) -> bool:
        self.variables(term)
        return term in self._choices

    def is_hard(self, term: Expr) -> bool:
        """A deep `where` or a variable divisor makes a term hard: failing proofs take long."""
        self.variables(term)
        return term in self._hard


class FactIndex:
    """Every query gets the `given` facts, so `about` chooses only among the `added` ones."""

    def __init__(self, given: Sequence[Expr], added: Sequence[Expr], shapes: Shapes) -> None:
        if len(added) > _FIRST_INDEXED + _LAST_INDEXED:
            added = (*added[:_FIRST_INDEXED], *added[-_LAST_INDEXED:])
        self._given, self._added, self._shapes = given, added, shapes
        self._chosen: dict[tuple[frozenset[Expr], tuple[Expr, ...]], tuple[Expr, ...]] = {}

    def comparisons(self, term: Expr) -> Sequence[tuple[Op, Expr]]:
        """Returns each `(op, other)` for which `term op other` is a fact."""
        return self._comparisons.get(term, ())

    def about(self, terms: Sequence[Expr]) -> tuple[Expr, ...]:
        """Returns the facts that share variables with the terms, or if hard, a subterm."""
        if not self._added:
            return ()
        nodes = set(postorder(terms)) if self._hard else set()
        unused = tuple(fact for fact in self._hard if nodes.isdisjoint(_subjects(fact)))
        key = frozenset().union(*map(self._shapes.variables, terms)), unused
        if key not in self._chosen:
            self._chosen[key] = self._choose(*key)
        return self._chosen[key]

    @functools.cached_property
    def _literals(self) -> dict[Expr, frozenset[Expr]]:
        shapes = self._shapes
        return {p: shapes.variables(p) for fact in self._added for p in shapes.literals(fact)}

    @functools.cached_property
    def _hard(self) -> list[Expr]:
        return [fact for fact in self._literals if fact.depth > 2 and self._shapes.is_hard(fact)]

    @functools.cached_property
    def _comparisons(self) -> dict[Expr, list[tuple[Op, Expr]]]:
        found: dict[Expr, list[tuple[Op, Expr]]] = {}
        for fact in (*self._given, *self._added):
            for part in self._shapes.literals(fact):
                if part.op in _MIRRORED and part.args[0].type is INT:
                    left, right = part.args
                    found.setdefault(left, []).append((part.op, right))
                    found.setdefault(right, []).append((_MIRRORED[part.op], left))
        return found

    def _choose(self, variables: frozenset[Expr], unused: tuple[Expr, ...]) -> tuple[Expr, ...]:
        facts = {fact: own for fact, own in self._literals.items() if fact not in unused}
        is_crowded = len(facts) > _MAX_CHOSEN
        reached, limit = set(variables), len(variables) + _MAX_EXTRA_VARIABLES
        for _ in range(2):  # The second round follows chains such as i < n, n <= m.
            for own in reversed(facts.values()):
                if not reached.isdisjoint(own) and not (is_crowded and len(reached | own) > limit):
                    reached |= own
        near = [fact for fact, own in facts.items() if own <= reached]
        if len(near) <= _MAX_CHOSEN:
            return tuple(near)
        # Bounds on one variable are cheap, and widths rest on them. Each compound fact is read
        # under all the others, so their time grows as a square.
        simple = [fact for fact in near if fact.depth <= 1]
        bounds = [fact for fact in simple if len(facts[fact]) == 1]
        compound = [fact for fact in near if fact.depth > 1]
        chosen = {*bounds[: 2 * _MAX_CHOSEN], *simple[-_MAX_CHOSEN:]}
        chosen.update(compound[:_FIRST_COMPOUND], compound[-_LAST_COMPOUND:])
        return tuple(fact for fact in near if fact in chosen)


def _literals(fact: Expr) -> list[Expr]:
    """Splits a fact, and turns each denied comparison of integers into the opposite one."""
    found = list(literals(fact))
    for place, part in enumerate(found):
        denied = part.args[0] if part.op is ops.NOT else None
        if denied is not None and denied.op in _OPPOSITE and denied.args[0].type is INT:
            found[place] = make(_OPPOSITE[denied.op], *denied.args)
    return found


def _subjects(fact: Expr) -> list[Expr]:
    """Returns the terms that a comparison is about. For `x % n == 0`, they include `x`."""
    sides = [side for side in fact.args if side.args]
    return [*sides, *(s.args[0] for s in sides if s.op in ops.QUOTIENT and s.args[0].args)]
