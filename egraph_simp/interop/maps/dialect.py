"""Records how a map was spelt, and decides which terms that spelling can hold."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from egraph_simp.cost.model import DIVISIONS, CostModel, Operand
from egraph_simp.errors import Error
from egraph_simp.interop import rewriting
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, make, postorder, substitute
from egraph_simp.terms.ops import Op
from egraph_simp.terms.widths import INT64

_AFFINE = ops.RING | rewriting.FLOORING | {ops.CEILDIV}
_FORBIDDEN = 10_000


@dataclass(frozen=True)
class MapDialect:
    mlir: bool = False
    alias: str = ""  # This is the `#map` of `#map = ...`.
    opening: str = ""  # It opens the attribute around the map, which puts the map on one line.
    closing: str = ""
    division: str = "floordiv"
    commas: bool = True
    half_open: bool = False
    is_simplified: bool | None = None  # It is None where the spelling has no such field.


class Constraint(NamedTuple):
    """The fact `low <= expr <= high`."""

    expr: Expr
    low: int
    high: int

    @property
    def fact(self) -> Expr:
        return (self.expr >= self.low) & (self.expr <= self.high)


class DialectCost(CostModel):
    """A cost model for one map, which weighs very heavily whatever the dialect cannot write."""

    def __init__(self, dialect: MapDialect, dims: Sequence[Expr], terms: Sequence[Expr]) -> None:
        nodes = postorder(terms)
        # Only the XLA that prints `/` reads `min` and `max`.
        recent = dialect.division == "/" or any(node.op in rewriting.EXTREMA for node in nodes)
        self._operators = _AFFINE | rewriting.EXTREMA if recent and not dialect.mlir else _AFFINE
        self._names = {op.name for op in self._operators}
        self._dims = dims
        self._semi_affine = any(map(_is_nonlinear, nodes))
        self._any_product = bool(non_affine(dims, terms))
        # MLIR requires every divisor to be positive, and XLA writes no others of its own accord.
        self._divisors = {n.args[1] for n in nodes if n.op in ops.DIVISIONS}
        self._mlir = dialect.mlir

    def weight(self, op: str, operands: Sequence[Operand]) -> float:
        nonlinear = operands[-1].constant is None and (
            op in DIVISIONS or (op == "mul" and operands[0].constant is None)
        )
        negative = op in DIVISIONS and (operands[1].constant or 0) < 0
        if op not in self._names or negative or (nonlinear and not self._semi_affine):
            return _FORBIDDEN
        return super().weight(op, operands)

    def restated(self, term: Expr, ranges: Ranges) -> Expr | None:
        """Returns an equal term that can be written, if one is at hand."""
        try:
            # ABS gets through for `a % abs(b)`, which is how XLA's `mod` is held.
            (term,) = rewriting.restricted([term], ranges, self._operators | {ops.ABS}, "a map")
        except Error:
            return None
        (term,) = substitute([term], {}, _constant_last)
        if term.op is ops.ABS or (not self._any_product and non_affine(self._dims, [term])):
            return None
        return term if all(self._allows(n, ranges) for n in postorder([term])) else None

    def _allows(self, node: Expr, ranges: Ranges) -> bool:
        if node.op is ops.CONST:
            return bool(abs(node.value) <= INT64.high)
        if _is_nonlinear(node) and not self._semi_affine:
            return False
        plain = node.args[:1] if node.op is ops.MOD and not self._mlir else node.args
        if any(a.op is ops.ABS for a in plain):
            return False
        if node.op not in ops.DIVISIONS or ranges.natural(node.args[1]):
            return True
        # XLA's `mod` would ignore the sign.
        return node.args[1] in self._divisors and (self._mlir or node.op is not ops.MOD)


def _constant_last(op: Op, *args: Expr) -> Expr:
    return make(op, *(args[::-1] if op.commutative and args[0].op is ops.CONST else args))


def _is_nonlinear(node: Expr) -> bool:
    if node.op is ops.MUL:
        return all(a.op is not ops.CONST for a in node.args)
    return node.op in ops.DIVISIONS and node.args[1].op is not ops.CONST


def non_affine(dims: Iterable[Expr], terms: Sequence[Expr]) -> list[Expr]:
    """Returns the products of two dimensions, and the divisions by one."""
    dimensional = set(dims)
    found = []
    for node in postorder(terms):
        uses = [a in dimensional for a in node.args]
        if any(uses):
            dimensional.add(node)
            if (node.op is ops.MUL and all(uses)) or (node.op in ops.DIVISIONS and uses[1]):
                found.append(node)
    return found
