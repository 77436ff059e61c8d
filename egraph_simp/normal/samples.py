"""A few points at which the facts hold. One negative value there saves a search for a proof.

They only ever stop a search, so a stray point costs a simplification, never correctness.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any, Final

from egraph_simp.errors import Error
from egraph_simp.normal.interval import BOTTOM, TOP, Interval
from egraph_simp.normal.values import (
    AND,
    DIV,
    EQ,
    GE,
    LEAF,
    MAX,
    NOT,
    OPAQUE,
    PRODUCT,
    TDIV,
    WHERE,
    Atom,
    Value,
)
from egraph_simp.terms import ops
from egraph_simp.terms.types import BOOL

_POINTS: Final = 14
_MEANINGS: Final[dict[object, Callable[..., Any]]] = {
    DIV: ops.DIV.apply,
    TDIV: ops.TDIV.apply,
    MAX: max,
    WHERE: ops.WHERE.apply,
    GE: lambda x: x >= 0,
    EQ: operator.not_,
    NOT: operator.not_,
    AND: lambda *parts: all(parts),
}


class Samples:
    """A column has one number for each of the points that are left."""

    def __init__(self, bounds: Callable[[Atom], Interval], facts: Iterable[Value]) -> None:
        self._bounds = bounds
        self._columns: dict[Atom, list[int]] = {}
        self._points = list(range(_POINTS))
        self._is_spoilt = False  # Some column could not be computed.
        for fact in facts:
            if self._points and not all(holds := self._column(fact)):
                self._points = list(itertools.compress(self._points, holds))
                for atom, column in self._columns.items():
                    self._columns[atom] = list(itertools.compress(column, holds))

    def go_negative(self, value: Value) -> bool:
        if self._is_spoilt or not self._points:
            return False
        return min(self._column(value)) < 0 and not self._is_spoilt

    def _column(self, value: Value) -> list[int]:
        if value.atom:
            return self._columns.get(value.atom) or self._atom_column(value.atom)
        total = [value.const] * len(self._points)
        for atom, k in value.terms.items():
            column = self._columns.get(atom) or self._atom_column(atom)
            total = [t + k * x for t, x in zip(total, column)]  # noqa: B905  (`strict` is slow.)
        return total

    def _atom_column(self, atom: Atom) -> list[int]:
        if atom.kind is LEAF:
            column = _draw(atom, (0, 1) if atom.type is BOOL else self._bounds(atom), self._points)
        elif atom.kind is PRODUCT:
            column = self._column(atom.factors[0].value)
            for factor in atom.factors[1:]:
                column = list(map(operator.mul, column, self._column(factor.value)))
        else:
            columns = [self._column(arg) for arg in atom.args]
            if any(arg.type.is_float for arg in atom.args):  # A drawn integer is no bit pattern.
                columns, self._is_spoilt = [[0] * len(self._points)] * len(columns), True
            meaning = _MEANINGS.get(atom.kind, atom.op.apply)
            try:
                column = list(map(meaning, *columns))
            except Error:  # A shift was beyond the limit.
                column, self._is_spoilt = columns[0], True
            if atom.kind is OPAQUE and max(map(int.bit_length, column)) > ops.MAX_BITS:
                column, self._is_spoilt = [0] * len(column), True
        self._columns[atom] = column
        return column


def _draw(atom: Atom, bounds: Interval, points: list[int]) -> list[int]:
    """The low end, the high end, and then mixtures of the ends with points between."""
    low, high = bounds
    if low is BOTTOM:
        low = min(high, 0) - 5000
    if high is TOP:
        high = max(low, 0) + 5000
    width, centre = max(high - low, 0), min(max(0, low), high)
    column = [(low, high)[point] for point in points if point < 2]
    for i in [point - 2 for point in points[len(column) :]]:
        noise = hash((atom.rank, i, 0x9E3779B9)) >> 8
        if noise & 3 == 0:
            column.append(high if noise & 4 else centre)
        else:
            step = (noise >> 12) % ((width >> (noise >> 3 & 7) * (i % 3)) + 1)
            column.append(
                centre + step
                if centre + step <= high and (noise & 4 or centre == low)
                else max(centre - step, low)
            )
    return column
