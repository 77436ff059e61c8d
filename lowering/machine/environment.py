"""Describes what instruction selection may rely on, and how it refuses a term."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from egraph_simp.normal.interval import EVERYTHING, Interval
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms.expr import Expr


class Unfit(Exception):
    """No type of the target holds the term's values."""

    def __init__(self, term: Expr) -> None:
        self.term = term


class Unavailable(Unfit):
    """The target has neither the term's operator nor a rule for it, or a variable is undeclared."""


@dataclass(frozen=True)
class Environment:
    """Describes the place where some terms are evaluated. Every front end fills one in."""

    ranges: Ranges
    """Knows the facts that hold there."""

    expand: Callable[[Expr], Expr] = lambda term: term
    """Puts a term into the variables that the facts speak of."""

    limit: Callable[[Expr], Interval] = lambda term: EVERYTHING
    """Gives the range that a term is promised to keep to, wherever its exact value is used."""

    is_int_arithmetic: Callable[[Expr], bool] = lambda term: False
    """Whether the source computes this operation in an `int`, and so promises that it fits."""

    is_long_arithmetic: Callable[[Expr], bool] = lambda term: False
    """Whether the source computes it in a signed type of at most 64 bits."""

    goes_first: Callable[[Expr, Expr], bool] = lambda a, b: False
    """Whether readers expect the first term on the left of the second, in a comparison."""

    runs: float = 1
    """How often a thread gets there. A term that changes less often is made safe to hoist."""

    max_bits: int = 128
    """No operation of the terms themselves may need a wider type."""
