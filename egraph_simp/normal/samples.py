"""A few points at which the facts hold. One negative value there saves a search for a proof.

They only ever stop a search, so a stray point costs a simplification, never correctness.
"""

from __future__ import annotations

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
    def __init__(self, bounds: Callable[[Atom], Interval], facts: Iterable[Value]) -> None:
        self._bounds = bounds
        self._columns: dict[Atom, list[int]] = {}
        self._valid = list(range(_POINTS))
        for fact in facts:
            column = self._column(fact)
            self._valid = [i for i in self._valid if column[i]]

    def go_negative(self, value: Value) -> bool:
        column = self._column(value) if self._valid else []
        if len(self._valid) < _POINTS:  # A new column may have ruled points out.
            column = [column[i] for i in self._valid]
        return min(column, default=0) < 0

    def _column(self, value: Value) -> list[int]:
        total = [value.const] * _POINTS
        for atom, k in value.terms.items():
            column = self._columns.get(atom) or self._atom_column(atom)
            total = [t + k * x for t, x in zip(total, column, strict=False)]
        return total

    def _atom_column(self, atom: Atom) -> list[int]:
        if atom.kind is LEAF:
            column = _draw(atom, (0, 1) if atom.type is BOOL else self._bounds(atom))
        elif atom.kind is PRODUCT:
            column = self._column(atom.factors[0].value)
            for factor in atom.factors[1:]:
                column = list(map(operator.mul, column, self._column(factor.value)))
        else:
            columns = [self._column(arg) for arg in atom.args]
            if any(arg.type.is_float for arg in atom.args):  # A drawn integer is no bit pattern.
                columns, self._valid = [[0] * _POINTS] * len(columns), []
            meaning = _MEANINGS.get(atom.kind, atom.op.apply)
            try:
                column = list(map(meaning, *columns))
            except Error:  # A shift was beyond the limit.
                column, self._valid = columns[0], []
            if atom.kind is OPAQUE and max(map(int.bit_length, column)) > ops.MAX_BITS:
                column, self._valid = [0] * _POINTS, []
        self._columns[atom] = column
        return column


def _draw(atom: Atom, bounds: Interval) -> list[int]:
    """The low end, the high end, and then mixtures of the ends with points between."""
    low, high = bounds
    if low is BOTTOM:
        low = min(high, 0) - 5000
    if high is TOP:
        high = max(low, 0) + 5000
    width, centre = max(high - low, 0), min(max(0, low), high)
    column = [low, high]
    for i in range(_POINTS - 2):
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
