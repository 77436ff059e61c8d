"""What callers hand in (text, terms, ranges and assumptions), checked and made into terms."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from egraph_simp.errors import Error
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const, make, postorder, variable
from egraph_simp.terms.parser import Functions, parse
from egraph_simp.terms.types import BOOL, INT, TYPES

Source: TypeAlias = Expr | str | float
Sources: TypeAlias = Source | Iterable[Source]
Declaration: TypeAlias = Sequence[int | None] | type[bool] | type[int] | str
Variables: TypeAlias = Mapping[str, Declaration]

_MAX_REMEMBERED = 100_000


def declare(name: str, declaration: Any) -> Expr:
    """The variable for `(low, high)`, `bool`, `int` or a type's name."""
    if declaration is bool or declaration is int:
        declaration = declaration.__name__
    if isinstance(declaration, str):
        if declaration not in TYPES:
            raise Error(f"{name} has the unknown type {declaration!r}; known: {', '.join(TYPES)}")
        return variable(name, TYPES[declaration])
    try:
        if isinstance(declaration, range | Mapping | set):
            raise TypeError
        low, high = (None if end is None else operator.index(end) for end in declaration)
    except (TypeError, ValueError):
        raise Error(
            f"{name} is declared as {declaration!r}; give (low, high) with integers or None,"
            " or a type"
        ) from None
    return variable(name, INT, low, high)


def is_single(sources: Sources) -> bool:
    return isinstance(sources, str | bytes) or not isinstance(sources, Iterable)


def as_list(sources: Any) -> list[Source]:
    return [sources] if is_single(sources) else list(sources)


class Reader:
    """Reads groups of sources in one namespace, in which a name means one variable."""

    def __init__(self, variables: Variables | None = None, functions: Functions | None = None):
        if not isinstance(variables, Mapping | None):
            raise Error("variables must map each name to (low, high) or a type")
        self.declared = {name: declare(name, d) for name, d in (variables or {}).items()}
        self._functions = functions
        # The variables of terms seen before, so that a growing term is not walked again.
        self._variables: dict[Expr, tuple[Expr, ...]] = {}

    def read(self, assume: Sources, *groups: Sources) -> list[list[Expr]]:
        """The assumptions, then each group.

        A variable in a term keeps its own bounds; what `variables` adds becomes an assumption.
        """
        lists = [as_list(group) for group in (assume, *groups)]
        own: dict[str, Expr] = {}
        for term in [s for sources in lists for s in sources if isinstance(s, Expr)]:
            for var in self._variables_of(term):
                if own.setdefault(var.value, var) is not var:
                    raise Error(
                        f"two variables are named {var.value}, with different ranges or types"
                    )
        names = self.declared | own if own else self.declared
        terms = [
            [parse(s, names, self._functions) if isinstance(s, str) else const(s) for s in sources]
            for sources in lists
        ]
        for fact in terms[0]:
            if fact.type is not BOOL:
                raise Error(f"the assumption {fact} is not a boolean")
        for name in sorted(own.keys() & self.declared.keys()):
            terms[0] += _narrowing(own[name], self.declared[name])
        return terms

    def _variables_of(self, term: Expr) -> tuple[Expr, ...]:
        if term not in self._variables:
            if len(self._variables) > _MAX_REMEMBERED:
                self._variables = {}
            known = self._variables
            found: dict[Expr, None] = {}
            for node in postorder([term], known):
                if node.op is ops.VAR:
                    found[node] = None
                for arg in node.args:
                    if arg in known:
                        found.update(dict.fromkeys(known[arg]))
            known[term] = tuple(found)
            return known[term]
        return self._variables[term]


def _narrowing(var: Expr, declared: Expr) -> list[Expr]:
    if var is declared:
        return []
    if var.type is not declared.type:
        raise Error(f"{var.value} is a {var.type} in a term, but is declared as {declared.type}")
    ends = ((ops.GE, declared.low), (ops.LE, declared.high))
    return [make(op, var, const(end)) for op, end in ends if end is not None]
