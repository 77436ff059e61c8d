"""A user's table of weights, given as a mapping or stored as the same thing in JSON.

    {"$base": "sm_90", "mul": 4, "mod": {"constant": 9, "variable": 60}}

Stored tables must open in every later release. Unknown keys are refused, so keys can be added.
"""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path

from egraph_simp import files
from egraph_simp.cost.model import (
    FAMILIES,
    KINDS,
    CostModel,
    Operand,
    checked_weight,
    deciding_operand,
    kind_of,
    shown,
)
from egraph_simp.cost.targets import NAMES, named_model
from egraph_simp.errors import Error

_BASE = "$base"


class TableModel(CostModel):
    """Weights by operator and kind of operand. What the table leaves out, the base decides."""

    def __init__(self, weights: Mapping[str, Mapping[str, float]], base: CostModel) -> None:
        self._weights, self._base = weights, base
        self.uses_ranges = base.uses_ranges

    def _listed(self, op: str, operands: Sequence[Operand]) -> float | None:
        row = self._weights.get(op)
        return row.get(kind_of(deciding_operand(op, operands))) if row else None

    def weight(self, op: str, operands: Sequence[Operand]) -> float:
        listed = self._listed(op, operands)
        return self._base.weight(op, operands) if listed is None else listed

    def remainder_weight(self, op: str, operands: Sequence[Operand]) -> float:
        if all(self._listed(part, operands) is None for part in (op, "mul", "sub")):
            return self._base.remainder_weight(op, operands)
        return super().remainder_weight(op, operands)

    def absorbs(self, user: str, op: str, operands: Sequence[Operand]) -> bool:
        # A weight that the user wrote down is always charged.
        return self._listed(op, operands) is None and self._base.absorbs(user, op, operands)


def table_model(table: Mapping[object, object], source: str = "cost table") -> CostModel:
    base = table.get(_BASE, "portable")
    if not isinstance(base, str) or base not in NAMES:
        raise Error(f"{source}: {_BASE} is {shown(base)}; choose from {', '.join(NAMES)}")
    rows = {
        _operator(key, source): _row(str(key), value, source)
        for key, value in table.items()
        if key != _BASE
    }
    return TableModel(rows, named_model(base))


def read_table(path: Path) -> CostModel:
    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        entries: dict[str, object] = {}
        for key, value in pairs:
            if key in entries:
                raise Error(f"{path}: {shown(key)} is given twice")
            entries[key] = value
        return entries

    text = files.read_text(path, name=f"the cost table {path}")
    table = files.parsed_json(text, path, object_pairs_hook=without_repeats, parse_int=float)
    if not isinstance(table, dict):
        raise Error(f'{path}: a cost table is one JSON object, such as {{"mul": 4}}')
    return table_model(table, str(path))


def _operator(key: object, source: str) -> str:
    if isinstance(key, str) and key in FAMILIES:
        return key
    close = [name for name, op in FAMILIES.items() if op.symbol == key]
    if isinstance(key, str) and not close:
        close = difflib.get_close_matches(key.lower(), [*FAMILIES, _BASE], n=1)
    hint = f"did you mean {' or '.join(close)}?" if close else f"choose from {', '.join(FAMILIES)}"
    raise Error(f"{source}: unknown operator {shown(key)}; {hint}")


def _row(op: str, value: object, source: str) -> dict[str, float]:
    if not isinstance(value, Mapping):
        return dict.fromkeys(KINDS, checked_weight(value, f"{source}: the weight of {op}"))
    if FAMILIES[op].arity != 2:
        raise Error(f"{source}: {op} takes one weight; only binary operators have one by kind")
    for kind in value:
        if kind not in KINDS:
            choices = ", ".join(KINDS)
            raise Error(f"{source}: unknown kind {shown(kind)} under {op}; choose from {choices}")
    return {
        kind: checked_weight(weight, f"{source}: the weight of {op} by a {kind}")
        for kind, weight in value.items()
    }
