"""Variables that stand for another compiler's objects, so that those objects can come back."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from egraph_simp.errors import Error
from egraph_simp.interop.rewriting import shortened
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.expr import NAME, Expr, variable, variables_of
from egraph_simp.terms.inputs import as_list
from egraph_simp.terms.types import Type
from egraph_simp.terms.widths import Bounds, IntType, Machine

Span = tuple[Expr | None, Expr | None]
"""A span has inclusive ends, which may be symbolic."""


@dataclass(frozen=True)
class Origin:
    """A variable's foreign object.

    It is part of its identity, so equal names may be two variables.
    """

    bridge: str
    key: Hashable
    node: Any = field(compare=False)
    opaque: bool = False
    span: Span = (None, None)
    multiple: int = 1
    # These are the widest type that the converted input computed in, and that of its results.
    widths: tuple[IntType, IntType] | None = None


def range_facts(terms: Expr | Iterable[Expr]) -> list[Expr]:
    """Returns what the converted variables' ranges say beyond constant bounds, such as `i < n`.

    Assume these only for terms that are all evaluated inside those loops.
    """
    facts = []
    found = variables_of([term for term in as_list(terms) if isinstance(term, Expr)])
    seen = set(found)
    for var in found:
        if isinstance(origin := var.origin, Origin):
            low, high = origin.span
            if low is not None and low.op is not ops.CONST:
                facts.append(var >= low)
            if high is not None and high.op is not ops.CONST:
                is_last = high.op is ops.SUB and high.args[1].value == 1
                facts.append(var < high.args[0] if is_last else var <= high)
            if origin.multiple > 1:
                facts.append(var % origin.multiple == 0)
            ends = [end for end in origin.span if end is not None]
            found += (more := [v for v in variables_of(ends) if v not in seen])
            seen.update(more)
    return facts


def foreign_object(var: Expr, bridge: str) -> Any:
    """Returns the object of `bridge` that the variable stands for, or None if there is none yet."""
    origin = var.origin
    if not isinstance(origin, Origin):
        return None
    if origin.bridge != bridge and origin.opaque:
        raise Error(f"{shortened(origin.node)} is known only to {origin.bridge}, not to {bridge}")
    return origin.node if origin.bridge == bridge else None


class Leaves:
    """Makes the variables of one conversion, each with a name of its own."""

    def __init__(self) -> None:
        self.ranges = Ranges()
        self._names = {"and", "or", "not", "True", "False"}
        self._suffixes: dict[str, Iterator[int]] = {}

    def new(
        self, hint: str, kind: Type, bounds: Bounds, origin: Origin, machine: Machine | None = None
    ) -> Expr:
        name = stem = hint if NAME.fullmatch(hint) else "_" + re.sub(r"\W", "_", hint)
        while name in self._names:
            suffix = next(self._suffixes.setdefault(stem, itertools.count(1)))
            name = f"{stem}[{suffix}]" if stem.endswith("]") else f"{stem}_{suffix}"
        self._names.add(name)
        ends = list(bounds)
        for side, (end, tighter) in enumerate(zip(origin.span, (max, min), strict=True)):
            if end is not None:
                known = end.value if end.op is ops.CONST else self.ranges.bounds(end)[side]
                ends[side] = tighter(
                    (e for e in (known, ends[side]) if e is not None), default=None
                )
        return variable(name, kind, ends[0], ends[1], origin, machine)


class _HasOperands(Protocol):
    @property
    def operands(self) -> Sequence[Any]: ...


_Description = TypeVar("_Description", bound=_HasOperands)


def describe_graph(
    roots: Sequence[Any], key: Callable[[Any], Hashable], describe: Callable[[Any], _Description]
) -> dict[Hashable, _Description]:
    """Describes each distinct node, operands first. The ends of a range count as operands."""
    done: dict[Hashable, _Description] = {}
    entered: dict[Hashable, _Description] = {}
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, leaving = stack.pop()
        if (known := key(node)) in done:
            continue
        if leaving:
            done[known] = entered.pop(known)
        elif known in entered:
            raise Error(f"the range of {shortened(node)} depends on itself")
        else:
            entered[known] = describe(node)
            stack.append((node, True))
            stack += [(operand, False) for operand in reversed(entered[known].operands)]
    return done


@contextlib.contextmanager
def within_depth_of(peer: str) -> Iterator[None]:
    """Turns a peer's `RecursionError` into an `Error`. SymPy and tinygrad walk by recursion."""
    try:
        yield
    except RecursionError:
        raise Error(f"the expression is nested too deeply for {peer}") from None


def as_node_list(nodes: Any) -> tuple[list[Any], bool]:
    """Returns a list of nodes, and whether a lone node was given. Some nodes pass for iterables."""
    several = isinstance(nodes, Sequence | Iterator) and not isinstance(nodes, str | bytes)
    return (list(nodes), False) if several else ([nodes], True)
