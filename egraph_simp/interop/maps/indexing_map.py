"""The public class for XLA indexing maps and MLIR affine maps."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

from egraph_simp.errors import Contradiction, Error, Undefined
from egraph_simp.fuel import DEFAULT_FUEL, QUICK_FUEL, checked
from egraph_simp.interop.maps import domain
from egraph_simp.interop.maps.dialect import Constraint, DialectCost
from egraph_simp.interop.maps.parts import EMPTY, UNDEFINED, MapParts
from egraph_simp.interop.maps.printer import map_text
from egraph_simp.interop.maps.reader import read_maps
from egraph_simp.normal.ranges import Ranges
from egraph_simp.simplifier import simplify
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import Expr, substitute, variable, variables_of
from egraph_simp.terms.types import INT


@dataclass(frozen=True, repr=False)
class IndexingMap:
    """An immutable map. Make one with `parse`; `str` gives it back in the same dialect.

    >>> print(IndexingMap.parse("affine_map<(d0, d1) -> ((d0 * 8 + d1) mod 4)>").simplify())
    affine_map<(d0, d1) -> (d1 mod 4)>
    """

    _parts: MapParts

    def __post_init__(self) -> None:
        if not isinstance(self._parts, MapParts):
            raise Error("make a map with IndexingMap.parse(text)")

    @classmethod
    def parse(cls, text: str) -> IndexingMap:
        first, *others = cls.parse_all(text)
        if others:
            raise Error(f"the text holds {len(others) + 1} maps; read them with parse_all")
        return first

    @classmethod
    def parse_all(cls, text: str, source: str = "") -> list[IndexingMap]:
        """Returns every map of a file's text. `source` names the file in messages."""
        if not isinstance(text, str):
            raise Error(f"a map is read from text, not from a {type(text).__name__}")
        maps = []
        for _, found in read_maps(text, source):
            if isinstance(found, Error):
                raise found
            maps.append(cls(found))
        return maps

    def __str__(self) -> str:
        return map_text(self._parts)

    __repr__ = __str__

    @property
    def dims(self) -> tuple[Expr, ...]:
        return self._parts.dims

    @property
    def symbols(self) -> tuple[Expr, ...]:
        """MLIR's symbols, or XLA's range variables."""
        return self._parts.symbols

    @property
    def runtime(self) -> tuple[Expr, ...]:
        return self._parts.runtime

    @property
    def results(self) -> tuple[Expr, ...]:
        return self._parts.results

    @property
    def constraints(self) -> tuple[tuple[Expr, int, int], ...]:
        """Each is `(expr, low, high)`, with both ends included."""
        return self._parts.constraints

    def is_undefined(self) -> bool:
        return self._parts.state == UNDEFINED

    def is_empty(self) -> bool:
        """Returns whether the domain is proved to hold no point."""
        return domain.is_empty(self._parts)

    def simplify(
        self, fuel: float = DEFAULT_FUEL, *, no_new_overflow: bool | None = None
    ) -> IndexingMap:
        """Returns an equal map with cheaper results, and the simplest domain that is found."""
        parts = self._parts
        if checked(fuel) == 0 or parts.state:
            return self
        cheapest = functools.partial(_cheapest, no_new_overflow=no_new_overflow)
        parts = domain.simplified(parts, lambda e, f: cheapest(self._parts, [e], [], f)[0], fuel)
        if not parts.state:
            facts = domain.facts_for_results(parts)
            try:
                parts = replace(parts, results=cheapest(parts, parts.results, facts, fuel))
            except Contradiction:
                parts = parts.emptied()
        if parts.dialect.is_simplified is not None:
            parts = replace(parts, dialect=replace(parts.dialect, is_simplified=True))
        return IndexingMap(parts)

    def compose(self, second: IndexingMap) -> IndexingMap:
        """Returns this map followed by `second`, in whose domain the results must lie.

        The symbols and runtime variables of `second` come first, as in MLIR's `compose`, and
        names such as `s1` are renumbered. Nothing is simplified.
        """
        if not isinstance(second, IndexingMap):
            raise Error(f"a map composes with a map, not with a {type(second).__name__}")
        a, b = self._parts, second._parts
        for state in (UNDEFINED, EMPTY):
            if state in (a.state, b.state):
                return IndexingMap(MapParts(state=state, dialect=(a if a.state else b).dialect))
        if a.dialect.mlir != b.dialect.mlir:
            raise Error("an MLIR map has no domain, so it does not compose with an XLA map")
        if len(a.results) != len(b.dims):
            raise Error(
                f"the first map has {len(a.results)} results,"
                f" but the second has {len(b.dims)} dimensions"
            )
        entering = [
            Constraint(result, dim.low, dim.high)
            for result, dim in zip(a.results, b.dims, strict=True)
            if dim.low is not None and dim.high is not None
        ]
        b = b.substituted(dict(zip(b.dims, a.results, strict=True)) | _kept_apart(a, b))
        constraints = (*a.constraints, *entering, *b.constraints)
        division = "/" if b.dialect.division == "/" else a.dialect.division
        stale = None if a.dialect.is_simplified is None else False
        dialect = replace(a.dialect, division=division, is_simplified=stale)
        symbols, runtime = b.symbols + a.symbols, b.runtime + a.runtime
        parts = MapParts(a.dims, symbols, runtime, b.results, constraints, "", dialect)
        return IndexingMap(_renumbered(parts))

    def unused(self, *, dims: bool = False) -> tuple[Expr, ...]:
        """Returns the symbols and runtime variables on which no result depends.

        With `dims` it includes such dimensions. A constraint ties its variables together.
        """
        parts = self._parts
        used = {*variables_of(parts.results), *(() if dims else parts.dims)}
        loose = {c: set(variables_of([c.expr])) for c in parts.constraints}
        while tied := [c for c, variables in loose.items() if variables & used]:
            used.update(*[loose.pop(c) for c in tied])
        if not domain.has_point(list(loose)):  # These constraints may be what empties the domain.
            used.update(*loose.values())
        return () if parts.state else tuple(var for var in parts.variables if var not in used)

    def remove_unused(self, *, dims: bool = False) -> IndexingMap:
        """Drops the `unused` variables and their constraints, and renumbers names such as `s1`."""
        parts = self._parts
        if parts.state:
            return self
        gone = set(self.unused(dims=dims))
        kept = [
            tuple(var for var in group if var not in gone)
            for group in (parts.dims, parts.symbols, parts.runtime)
        ]
        constraints = tuple(c for c in parts.constraints if gone.isdisjoint(variables_of([c.expr])))
        parts = MapParts(kept[0], kept[1], kept[2], parts.results, constraints, "", parts.dialect)
        return IndexingMap(_renumbered(parts))

    def evaluate(
        self, dims: Sequence[int], symbols: Sequence[int] = (), runtime: Sequence[int] = ()
    ) -> tuple[int, ...] | None:
        """Returns the results at a point, or None if the point is outside the domain."""
        parts = self._parts
        if parts.state == UNDEFINED:
            raise Error("an UNDEFINED map has no values")
        if parts.state == EMPTY:
            return None
        point = _point("dimensions", parts.dims, dims) | _point("symbols", parts.symbols, symbols)
        point |= _point("runtime variables", parts.runtime, runtime)
        for var in parts.variables:
            if var.low is not None and not var.low <= point[var.value] <= var.high:  # type: ignore[operator]
                return None
        inside = Evaluator([constraint.fact for constraint in parts.constraints])(point)
        if False in inside:
            return None
        values = Evaluator(parts.results)(point)
        if None in inside or None in values:
            raise Undefined(f"a division by zero at {point}")
        return tuple(values)


def _cheapest(
    parts: MapParts,
    terms: Sequence[Expr],
    facts: list[Expr],
    fuel: float,
    no_new_overflow: bool | None,
) -> tuple[Expr, ...]:
    """Simplifies terms, and retries with less fuel where the dialect cannot write a result."""
    cost = DialectCost(parts.dialect, parts.dims, parts.terms)
    ranges = Ranges(assume=facts)
    found: dict[Expr, Expr] = {}
    for amount in dict.fromkeys((fuel, min(fuel, QUICK_FUEL))):
        if missing := [term for term in terms if term not in found]:
            results = simplify(
                missing, assume=facts, fuel=amount, cost=cost, no_new_overflow=no_new_overflow
            )
            for term, result in zip(missing, results, strict=True):
                if (written := cost.restated(result, ranges)) is not None:
                    found[term] = written
    return tuple(found.get(term, term) for term in terms)


def _point(kind: str, variables: Sequence[Expr], values: Sequence[int]) -> dict[str, int]:
    try:
        return {v.value: operator.index(x) for v, x in zip(variables, values, strict=True)}
    except (TypeError, ValueError):
        raise Error(f"the {kind} take {len(variables)} integers, not {values!r}") from None


def _renamed(var: Expr, name: str) -> Expr:
    return variable(name, INT, var.low, var.high)


def _kept_apart(first: MapParts, second: MapParts) -> dict[Expr, Expr]:
    """Renames the symbols and runtime variables of `second` whose names `first` uses."""
    taken = {var.value for var in first.variables}
    image = {}
    for var in (*second.symbols, *second.runtime):
        numbered = (f"{var.value.rstrip('0123456789')}{i}" for i in itertools.count())
        name = next(n for n in itertools.chain([var.value], numbered) if n not in taken)
        taken.add(name)
        image[var] = _renamed(var, name)
    return image


def _renumbered(parts: MapParts) -> MapParts:
    """Renumbers names such as `d1`, `s1` and `rt1`, which XLA reads as positions."""
    image = {
        var: _renamed(var, f"{stem}{i}")
        for stem, group in (("d", parts.dims), ("s", parts.symbols), ("rt", parts.runtime))
        for i, var in enumerate(group)
        if var.value.rstrip("0123456789") == stem != var.value
    }
    names = {var.value for var in substitute(parts.variables, image)}
    return parts.substituted(image) if len(names) == len(parts.variables) else parts
