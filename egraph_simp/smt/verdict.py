"""The outcome of a check, and its description for users."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, leaf, variables_of


@dataclass(frozen=True)
class Verdict:
    status: Literal["proved", "refuted", "unknown"]
    method: str = ""  # It says what a proof covers and how, or how far a failed one got.
    # A counterexample gives floats as their bits.
    point: Mapping[str, Any] = field(default_factory=dict)

    @property
    def proved(self) -> bool:
        return self.status == "proved"

    def __bool__(self) -> bool:
        return self.proved


def describe(
    sides: Sequence[Expr],
    values: Sequence[Any],
    point: Mapping[str, Any],
    assume: Sequence[Expr] = (),
) -> str:
    """Puts a counterexample into words. A value of None means undefined."""
    left, right = map(_show, sides, values)
    variables = variables_of([*sides, *assume])
    where = ", ".join(f"{var.value} = {_show(var, point[var.value])}" for var in variables)
    return (
        f"{f'at {where}, ' if where else ''}the left side is {left} and the right side is {right}"
    )


def _show(term: Expr, value: Any) -> str:
    return "undefined" if value is None else str(leaf(ops.CONST, term.type, value))
