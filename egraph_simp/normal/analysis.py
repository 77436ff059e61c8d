"""The normal form under one fixed set of facts. `Ranges` chooses the facts and adds intervals."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence

from egraph_simp.errors import Contradiction
from egraph_simp.normal import facts, interval, operations, prover, safety
from egraph_simp.normal.effort import QUICK, THOROUGH
from egraph_simp.normal.interval import Interval
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import Value
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.types import INT

_CREDIT = 5000  # Each question gets this much.
_REACH = 1 << 64  # A missing bound is looked for this far.


class Analysis:
    """The answers hold wherever the assumptions do, with division total. Not for two threads."""

    def __init__(
        self,
        assume: Sequence[Expr] = (),
        thorough: bool = True,
        within: tuple[Normaliser, FactScope] | None = None,
    ) -> None:
        """The facts are `assume`, or those of a scope that a normaliser has already."""
        self._normaliser = (
            within[0] if within else Normaliser(assume, THOROUGH if thorough else QUICK)
        )
        self._scopes: tuple[FactScope, ...] = (within[1] if within else self._normaliser.scope,)

    def assuming(self, *conditions: Expr) -> Analysis:
        """An analysis that knows the conditions too."""
        inner = copy.copy(self)
        for condition in conditions:
            scope = facts.branch(inner._scopes[-1], inner._value(condition))
            if scope is None:
                raise Contradiction(f"{condition} contradicts the ranges or the assumptions")
            inner._scopes += (scope,)
        return inner

    def where_defined(self, term: Expr) -> Analysis:
        """An analysis that knows that the divisors which `term` always evaluates are not zero."""
        inner = copy.copy(self)
        scope = safety.Domain(self._normaliser, self._scopes[-1], term).scope
        inner._scopes += (scope,) if scope is not self._scopes[-1] else ()
        return inner

    def _value(self, term: Expr) -> Value:
        self._normaliser.algebra.credit = _CREDIT
        (value,) = self._normaliser.read([term])
        for scope in self._scopes[1:]:
            value = operations.refine(scope, value)
        return value

    def key(self, term: Expr) -> Hashable:
        """The same for terms that have the same normal form."""
        return self._value(term)

    def proves(self, fact: Expr) -> bool:
        value = self._value(fact)
        scope, algebra = self._scopes[-1], self._normaliser.algebra
        return value is algebra.true or facts.branch(scope, algebra.negate(value)) is None

    def interval(self, term: Expr) -> Interval:
        """The bounds of an integer's normal form, with no further reasoning."""
        return self._scopes[-1].bounds(self._normaliser.value(term))

    def bounds(self, term: Expr) -> tuple[int | None, int | None]:
        """Inclusive; None where there is none."""
        if term.type is not INT:
            return None, None
        value, scope = self._value(term), self._scopes[-1]
        # The outer scopes bound the term as it was written, which may show more.
        found = interval.meet(scope.bounds(value), self.interval(term))
        return interval.to_optional(found)

    def tight_bounds(self, term: Expr) -> tuple[int | None, int | None]:
        """`bounds`, narrowed by bisection as far as the prover can follow."""
        low, high = interval.from_optional(*self.bounds(term))
        value = self._value(term)
        low = self._raise_floor(value, low, high)
        high = -self._raise_floor(self._normaliser.algebra.scale(value, -1), -high, -low)
        congruence = self._scopes[-1].congruence(value)
        return interval.to_optional(interval.aligned((low, high), congruence))

    def _raise_floor(self, value: Value, low: int, high: int) -> int:
        algebra = self._normaliser.algebra

        def holds(floor: int) -> bool:
            algebra.credit = _CREDIT
            return prover.nonnegative(self._scopes[-1], algebra.offset(value, -floor))

        known = low + 1 if interval.is_finite(low) else min(high, 0) - _REACH
        if not holds(known):
            return low
        beyond = high + 1 if interval.is_finite(high) else max(known, 0) + _REACH
        while beyond - known > 1:
            middle = (known + beyond) // 2
            known, beyond = (middle, beyond) if holds(middle) else (known, middle)
        return known

    def congruence(self, term: Expr) -> tuple[int, int]:
        """A modulus and a residue; modulus 0 for a constant."""
        return self._scopes[-1].congruence(self._value(term))

    def is_safe(self, term: Expr) -> bool:
        """Whether the term is defined everywhere."""
        return safety.Domain(self._normaliser, self._scopes[-1], None).covers(term)
