"""Turns a sum of values that are at hand into additions and multiplications."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from egraph_simp.forms.plan import Plan, is_leaf
from egraph_simp.normal.values import Algebra, Value
from egraph_simp.terms import ops

Parts = dict[Value, int]
"""Values with their coefficients."""

_CHAIN: Final = 32  # A longer sum is added in pieces, because each partial sum lists all its terms.


class Adder:
    """`frequency`, if given, puts the terms that change least first, where they can be hoisted."""

    def __init__(
        self, algebra: Algebra, plan: Plan, frequency: Callable[[Value], float] | None
    ) -> None:
        self._algebra, self._plan, self._frequency = algebra, plan, frequency

    def _define(self, value: Value, op: ops.Op, *args: Value) -> Value:
        if value not in self._plan and not is_leaf(value):
            self._plan[value] = op, args
        return value

    def add(self, parts: Parts, const: int) -> Value:
        """Plans the sum, and returns it. Terms with one coefficient share a multiplication."""
        algebra, plan, frequency = self._algebra, self._plan, self._frequency
        signed: list[tuple[Value, int]] = []
        units: list[tuple[Value, int]] = []
        groups: dict[tuple[int, float], Parts] = {}
        for value, k in parts.items():
            if k == 1 or k == -1:
                units.append((value, k))
            elif k:
                groups.setdefault((abs(k), frequency(value) if frequency else 0), {})[value] = k
        has_plus = const > 0 or max(parts.values(), default=0) > 0
        for (size, _), group in sorted(groups.items(), reverse=True):
            for value, k in list(group.items()) if len(group) > 1 else ():
                if (product := algebra.scale(value, size)) in plan:
                    signed.append((product, k // size))
                    del group[value]
            if not group:
                continue
            sign = 1 if max(group.values()) > 0 else -1
            inner = next(iter(group))
            if len(group) > 1:
                inner = self._chain([(v, k // size * sign) for v, k in group.items()], 0)
            if (sign < 0 and not has_plus and not const) or (
                sign < 0 and algebra.scale(inner, -size) in plan
            ):
                size, sign, has_plus = -size, 1, True
            product = algebra.scale(inner, size)
            signed.append((self._define(product, ops.MUL, inner, algebra.constant(size)), sign))
        signed += units
        while len(signed) > _CHAIN:
            pieces = range(0, len(signed), _CHAIN)
            signed = [self._piece(signed[i : i + _CHAIN]) for i in pieces]
        return self._chain(signed, const)

    def _piece(self, signed: list[tuple[Value, int]]) -> tuple[Value, int]:
        sign = max(s for _, s in signed)
        return self._chain([(v, s * sign) for v, s in signed], 0), sign

    def _chain(self, signed: list[tuple[Value, int]], const: int) -> Value:
        algebra, frequency = self._algebra, self._frequency
        if const:
            alone = all(sign < 0 for _, sign in signed)
            signed.append(
                (algebra.constant(const if alone else abs(const)), 1 if alone or const > 0 else -1)
            )
        if not signed:
            return algebra.zero
        if frequency:
            signed.sort(key=lambda term: frequency(term[0]))
        else:
            signed.insert(0, signed.pop(next((i for i, t in enumerate(signed) if t[1] > 0), 0)))
        total, sign = signed[0]  # The sum so far is `total * sign`.
        for value, k in signed[1:]:
            if k == sign:
                total = self._define(algebra.add(total, value), ops.ADD, total, value)
            else:
                a, b = (total, value) if sign > 0 else (value, total)
                total, sign = self._define(algebra.add(a, b, -1), ops.SUB, a, b), 1
        return total if sign > 0 else self._define(algebra.scale(total, -1), ops.NEG, total)
