"""Cheap tests on constraints, which say where a proof is worth trying.

The time of a proof grows faster than the square of its premises, and a failing one takes longest.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence

from egraph_simp.interop.maps.dialect import Constraint
from egraph_simp.terms import ops
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import Expr, postorder, variables_of

_POINTS = 1024


class SamplePoints:
    """Records which of some seeded points within the bounds satisfy each constraint."""

    def __init__(self, constraints: Sequence[Constraint]) -> None:
        exprs = [constraint.expr for constraint in constraints]
        variables = sorted(variables_of(exprs), key=lambda var: var.key)
        evaluate, rng = Evaluator(exprs), random.Random(0)
        self._inside: dict[Constraint, set[int]] = {c: set() for c in constraints}
        for point in range(_POINTS if constraints else 0):
            values = evaluate({var.value: _draw(var, point, rng) for var in variables})
            for constraint, value in zip(constraints, values, strict=True):
                if value is not None and constraint.low <= value <= constraint.high:
                    self._inside[constraint].add(point)

    def points(self, constraints: Iterable[Constraint]) -> set[int]:
        """Returns the numbers of the points that satisfy them all."""
        return set(range(_POINTS)).intersection(*[self._inside[c] for c in constraints])

    def loosest_first(self, constraints: Iterable[Constraint]) -> list[Constraint]:
        return sorted(constraints, key=lambda c: -len(self._inside[c]))


class RelatedConstraints:
    """Finds the constraints that share subterms with a term."""

    def __init__(self, constraints: Sequence[Constraint]) -> None:
        self._subterms = {c: _subterms([c.expr]) for c in constraints}

    def nearest(
        self, terms: Sequence[Expr], constraints: Sequence[Constraint], count: int
    ) -> list[Constraint]:
        """Returns the constraints that have most in common with the terms, in their own order."""
        wanted = _subterms(terms)

        def distance(constraint: Constraint) -> tuple[int, int]:
            subterms = self._subterms[constraint]
            return -len(subterms & wanted), len(subterms - wanted)

        chosen = set(sorted(constraints, key=distance)[:count])
        return [constraint for constraint in constraints if constraint in chosen]


def _subterms(terms: Sequence[Expr]) -> set[Expr]:
    return {node for node in postorder(terms) if node.op is not ops.CONST}


def _draw(var: Expr, point: int, rng: random.Random) -> int:
    """Draws a value. Every fourth point is a corner, where a constraint on a sum fails first."""
    assert var.low is not None and var.high is not None
    return rng.randint(var.low, var.high) if point % 4 else rng.choice((var.low, var.high))
