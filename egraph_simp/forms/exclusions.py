"""The operations that a result must do without, because they are less safe than its input."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from egraph_simp.forms.plan import Step
from egraph_simp.normal import hazards
from egraph_simp.normal.interval import TOP
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import PRODUCT, Value
from egraph_simp.terms import ops
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import INT32

_LOW: Final = INT32.low
_HIGH: Final = INT32.high
_LARGE: Final = 1 << 24


class Exclusions:
    """It guides the generators and the extractor. Only the gate decides that a result is safe.

    `flags` are the hazards of the input. Where the input has none of some kind, bounds exclude a
    value in advance, unless it is one of the input's own values, which are `trusted`. Any other
    value is excluded once the gate has refused it.
    """

    def __init__(self, scope: FactScope, flags: int, trusted: Iterable[Value]) -> None:
        # Asking for bounds fills caches, so the order must be the same in every run.
        self._scope, self._trusted = scope, dict.fromkeys(trusted)
        self._checks_width = not flags & hazards.BEYOND_32
        self._checks_sign = not flags & hazards.NEGATIVE
        # Where all values are far from the limit, widths are left to the gate until it refuses one.
        self.is_tight = self._checks_width and any(map(self._is_large, self._trusted))
        self._safe_factors: dict[Value, int] = {}
        self._wide: dict[Value, bool] = {}
        self._refused_wide: set[Value] = set()
        self._refused_negative: set[Value] = set()

    @property
    def refusals(self) -> int:
        """How many values were excluded after the gate refused them."""
        return len(self._refused_wide) + len(self._refused_negative)

    def refuse_width(self, value: Value) -> None:
        self._wide[value] = self.is_tight = True
        self._refused_wide.add(value)
        self._safe_factors = {}

    def refuse_division(self, operands: Iterable[Value]) -> None:
        self._refused_negative.update(a for a in operands if self._scope.bounds(a)[0] < 0)

    def excludes(self, step: Step) -> bool:
        """Whether the step uses a value that is too wide, or divides one that may be negative."""
        op, args = step
        if self.is_tight:
            for arg in args:
                if self._wide.get(arg) is not False and self._is_wide(arg):
                    return True
        return op in ops.DIVISIONS and self._divides_negative(op, args[0], args[1])

    def excludes_multiple(self, value: Value, times: int) -> bool:
        """Whether `value * times` is too wide. A sum may add it or subtract its negation."""
        if abs(times) <= self._safe_factors.get(value, 0):
            return False
        scale, refused = self._scope.algebra.scale, self._refused_wide
        if refused and (scale(value, times) in refused or scale(value, -times) in refused):
            return True
        if not self._checks_width:
            return False
        low, high = self._scope.bounds(value)
        reach = max(high, -low, 1)
        most = _HIGH if reach is TOP else _HIGH // reach  # Without bounds, the gate decides.
        if not refused:
            self._safe_factors[value] = most
        return abs(times) > most and self._is_wide(scale(value, abs(times)))

    def _is_judged_by_bounds(self, value: Value) -> bool:
        """The bounds of a sum of products are too loose: `x%n*m` is `x*m - x//n*n*m`."""
        if value.type is not INT or value in self._trusted:
            return False
        return len(value.terms) < 2 or not any([atom.kind is PRODUCT for atom in value.terms])

    def _is_large(self, value: Value) -> bool:
        low, high = self._scope.plain_bounds(value.terms, 0, 0) if value.type is INT else (0, 0)
        return max(high, -low) > _LARGE

    def _is_wide(self, value: Value) -> bool:
        if value not in self._wide:
            is_wide = self._checks_width and self._is_judged_by_bounds(value)
            if is_wide:
                low, high = self._scope.plain_bounds(value.terms, value.const, value.const)
                if low < _LOW or high > _HIGH:
                    low, high = self._scope.bounds(value)
                is_wide = low < _LOW or high > _HIGH
            self._wide[value] = is_wide
        return self._wide[value]

    def _divides_negative(self, op: ops.Op, dividend: Value, divisor: Value) -> bool:
        if dividend in self._refused_negative or divisor in self._refused_negative:
            return True
        if not self._checks_sign:
            return False
        is_power = not divisor.terms and divisor.const > 0 and divisor.const.bit_count() == 1
        if is_power and op in (ops.DIV, ops.MOD):  # The gate may accept a shift or a mask.
            return False
        return self._may_be_negative(dividend) or self._may_be_negative(divisor)

    def _may_be_negative(self, value: Value) -> bool:
        scope = self._scope
        if value in self._trusted or scope.bounds(value)[0] >= 0:
            return False
        is_exact = self._is_judged_by_bounds(value) and not value.mask & scope.related
        return is_exact or scope.may_be_negative(value)
