"""The contents of a map."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from egraph_simp.interop.maps.dialect import Constraint, MapDialect
from egraph_simp.terms.expr import Expr, substitute

EMPTY, UNDEFINED = "KNOWN EMPTY", "UNDEFINED"


@dataclass(frozen=True)
class MapParts:
    """A map's variables, results and domain.

    A variable has both bounds in XLA, and none in MLIR.
    """

    dims: tuple[Expr, ...] = ()
    symbols: tuple[Expr, ...] = ()  # XLA calls these range variables.
    runtime: tuple[Expr, ...] = ()
    results: tuple[Expr, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    state: str = ""  # It is EMPTY or UNDEFINED for those special maps.
    dialect: MapDialect = field(default=MapDialect(), compare=False)

    @property
    def variables(self) -> tuple[Expr, ...]:
        return (*self.dims, *self.symbols, *self.runtime)

    @property
    def terms(self) -> list[Expr]:
        return [*self.results, *(constraint.expr for constraint in self.constraints)]

    def substituted(self, image: Mapping[Expr, Expr]) -> MapParts:
        dims, symbols, runtime, results = (
            tuple(substitute(terms, image))
            for terms in (self.dims, self.symbols, self.runtime, self.results)
        )
        constraints = (c._replace(expr=substitute([c.expr], image)[0]) for c in self.constraints)
        return MapParts(
            dims, symbols, runtime, results, tuple(constraints), self.state, self.dialect
        )

    def emptied(self) -> MapParts:
        return replace(self, constraints=(), state=EMPTY)
