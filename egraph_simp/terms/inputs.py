"""Checks the text, terms, ranges and assumptions that callers pass, and makes terms of them."""

from __future__ import annotations

import operator
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from egraph_simp.errors import Error
from egraph_simp.terms import ops
from egraph_simp.terms.expr import (
    NAME,
    Expr,
    const,
    leaf,
    make,
    postorder,
    substitute,
    variable,
    variables_of,
)
from egraph_simp.terms.parser import Functions, Parser
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.size import check_texts
from egraph_simp.terms.types import BOOL, INT, TYPES
from egraph_simp.terms.widths import Machine

Source: TypeAlias = Expr | str | float
Sources: TypeAlias = Source | Iterable[Source]
Declaration: TypeAlias = Sequence[int | None] | type[bool] | type[int] | str
Variables: TypeAlias = Mapping[str, Declaration]

# The functions here take whatever a caller passed as `object`, so that compiled code, which
# checks types, leaves the error to them.
_MIN_INDEX_SIZE = 4096


def declare(name: Any, declaration: Any) -> Expr:
    """Returns the variable for `(low, high)`, `bool`, `int` or a type's name."""
    if type(declaration) is tuple and len(declaration) == 2:
        low, high = declaration
        if type(low) is int and type(high) is int:
            return variable(name, INT, low, high)
    if declaration is bool or declaration is int:
        declaration = declaration.__name__
    if isinstance(declaration, str):
        if declaration not in TYPES:
            raise Error(f"{name} has the unknown type {declaration!r}; known: {', '.join(TYPES)}")
        return variable(name, TYPES[declaration])
    try:
        if type(declaration) is not tuple and isinstance(declaration, range | Mapping | set):
            raise TypeError
        low, high = declaration
        low = None if low is None else operator.index(low)
        high = None if high is None else operator.index(high)
    except (TypeError, ValueError):
        raise Error(
            f"{name} is declared as {declaration!r}; give (low, high) with integers or None,"
            " or a type"
        ) from None
    return variable(name, INT, low, high)


def is_single(sources: object) -> bool:
    if type(sources) is list or type(sources) is tuple:
        return False
    return isinstance(sources, str | bytes) or not isinstance(sources, Iterable)


def as_list(sources: Any) -> list[Any]:
    return [sources] if is_single(sources) else [*sources]


class Reader:
    """Reads groups of sources in one namespace, in which a name means one variable."""

    def __init__(self, variables: Any = None, functions: Functions | None = None):
        if variables is not None and not isinstance(variables, (dict, Mapping)):
            raise Error("variables must map each name to (low, high) or a type")
        self.declared = {name: declare(name, d) for name, d in (variables or {}).items()}
        self._functions = functions or {}
        self._index: _VariableIndex | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return Reader, (None, self._functions), self.declared

    def __setstate__(self, declared: dict[str, Expr]) -> None:
        self.declared = declared

    def read(self, assume: object, *groups: object, reorder: bool = False) -> list[list[Expr]]:
        """Returns the terms of the assumptions, and then of each group. `reorder` goes to `Parser`.

        A variable in a term keeps its own bounds; what `variables` adds becomes an assumption.
        """
        lists = [as_list(group) for group in (assume, *groups)]
        sources = [source for group in lists for source in group]
        check_texts(texts := [source for source in sources if isinstance(source, str)])
        if (own := {} if len(texts) == len(sources) else self._own(sources)) is None:
            return self.read(*_with_shared_types(lists), reorder=reorder)
        names = self.declared | own if own else self.declared
        parser = Parser(names, self._functions, reorder=reorder)
        terms = [
            [parser.read(s) if isinstance(s, str) else const(s) for s in group] for group in lists
        ]
        for fact in terms[0]:
            if fact.type is not BOOL:
                raise Error(f"the assumption {excerpt(fact)} is not a boolean")
        for name in sorted([name for name in own if name in self.declared]):
            terms[0] += _narrowing(own[name], self.declared[name])
        return terms

    def _own(self, sources: Sequence[object]) -> dict[str, Expr] | None:
        """Returns the variables in the terms whose names may also mean something else.

        It returns None if two variables of one name differ only in the arithmetic that they came
        from.
        """
        own: dict[str, Expr] = {}
        if terms := [s for s in sources if isinstance(s, Expr)]:
            named = [name for s in sources if isinstance(s, str) for name in NAME.findall(s)]
            with self._lock:  # An interrupted call leaves nothing half done for the next one.
                index, self._index = self._index or _VariableIndex(self.declared), None
                found = index.variables(terms, named)
                self._index = None if index.is_stale else index
            for var in found:
                if (other := own.setdefault(var.value, var)) is not var:
                    if _with_machine(var, other.machine) is other:
                        return None
                    raise Error(
                        f"two variables are named {var.value}, with different ranges or types"
                    )
        return own


class _VariableIndex:
    """Finds the variables of some names in terms, and does not walk a growing term again.

    A name is watched once a text has used it, or it has stood for two variables.
    """

    def __init__(self, declared: Mapping[str, Expr]) -> None:
        self.below: dict[Expr, tuple[Expr, ...]] = {}
        self._first = dict(declared)
        self._watched: set[str] = set()
        self._limit = 0

    @property
    def is_stale(self) -> bool:
        """Says whether the index has doubled since its first walk, so that a rebuild pays off."""
        return len(self.below) + len(self._watched) > self._limit

    def variables(self, terms: Sequence[Expr], names: Sequence[str]) -> list[Expr]:
        nodes, first = postorder(terms, self.below), self._first
        news = {name for name in names if name in first}
        news |= {
            n.value for n in nodes if n.op is ops.VAR and first.setdefault(n.value, n) is not n
        }
        if not news <= self._watched:
            self.below, nodes = {}, postorder(terms)
        self._watched.update(names, news)
        self._limit = self._limit or _MIN_INDEX_SIZE + 2 * (len(nodes) + len(names))
        below, watched = self.below, self._watched
        for node in nodes:
            found: tuple[Expr, ...] = (
                (node,) if node.op is ops.VAR and node.value in watched else ()
            )
            for arg in node.args:
                if (more := below[arg]) and more is not found:
                    found = tuple(dict.fromkeys(found + more)) if found else more
            below[node] = found
        return [var for term in terms for var in below[term]]


def _with_machine(var: Expr, machine: Machine | None) -> Expr:
    return leaf(ops.VAR, var.type, var.value, var.low, var.high, var.origin, machine)


def _with_shared_types(groups: Sequence[Sequence[object]]) -> list[list[Any]]:
    """Makes one variable of the `x` from several conversions, with the widest of their types.

    The first group is the assumptions, which are never computed and so widen nothing.
    """
    terms = [[source for source in group if isinstance(source, Expr)] for group in groups]
    computed = dict.fromkeys(variables_of([term for group in terms[1:] for term in group]))
    everywhere = [*computed, *variables_of(terms[0])]
    machines: dict[str, list[Machine]] = {var.value: [] for var in everywhere}
    for var in everywhere:
        if var.machine and (var in computed or not machines[var.value]):
            machines[var.value].append(var.machine)
    image = {var: _with_machine(var, Machine.widest(machines[var.value])) for var in everywhere}
    return [
        [substitute([s], image)[0] if isinstance(s, Expr) else s for s in group] for group in groups
    ]


def _narrowing(var: Expr, declared: Expr) -> list[Expr]:
    if _with_machine(var, None) is declared:
        return []
    if var.type is not declared.type:
        raise Error(f"{var.value} is a {var.type} in a term, but is declared as {declared.type}")
    ends = ((ops.GE, declared.low), (ops.LE, declared.high))
    return [make(op, var, const(end)) for op, end in ends if end is not None]
