"""The operators of machine terms: each is an operator of ours, carried out in one integer type.

An instruction converts its operands to its own type, as a cast would. It is defined for all
operands, so it may be computed outside the guard that gives it a meaning. The exception is an
instruction that `may_trap`. Conditions, `where` and float operations keep their usual operators.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass

from egraph_simp.normal.interval import BOTTOM, TOP, is_finite
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import Integer
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.ops import Op
from egraph_simp.terms.widths import Bounds

CAST = Op("cast", "cast", 1, ops.NEG.typing, operator.pos, family=ops.ADD.family)
SHIFTS = frozenset((ops.SHL, ops.SHR))
GROWING = frozenset((ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.ABS, ops.SHL))
"""The operators whose result may not fit a type that holds their operands."""

_C_SIGNS = {ops.TDIV: "/", ops.TMOD: "%"}


@dataclass(frozen=True)
class OpenType(Integer):
    """Whichever signed type the operands have. It has at least `bits`, and is never cast to.

    It holds a value that has no bound, because the caller promises that such a value fits.
    """

    low, high = BOTTOM, TOP

    def holds(self, *ranges: Bounds) -> bool:
        for bounds in ranges:
            for end in bounds:
                if end is not None and is_finite(end) and max(end, ~end).bit_length() >= self.bits:
                    return False
        return True

    def wrap(self, value: int) -> int:
        return value


AT_LEAST_INT = OpenType("at least int", 32, True)
UNBOUNDED = OpenType("unbounded", TOP, True)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Instruction(Op):
    meaning: Op
    type: Integer
    may_trap: bool  # Some operands make it divide by zero, overflow or shift too far.


@functools.cache
def instruction(meaning: Op, kind: Integer, may_trap: bool) -> Instruction:
    def apply(*operands: int) -> int:
        result: int = meaning.apply(*map(kind.wrap, operands))
        return result if meaning in ops.COMPARISONS else kind.wrap(result)

    return Instruction(
        f"{meaning.name} {kind.name} {may_trap}",
        _C_SIGNS.get(meaning, meaning.symbol),
        meaning.arity,
        meaning.typing,
        apply,
        family=meaning.family if meaning.name in ops.OPERATORS else ops.ADD.family,
        meaning=meaning,
        type=kind,
        may_trap=may_trap,
    )


def meaning_of(node: Expr) -> Op:
    return node.op.meaning if isinstance(node.op, Instruction) else node.op


def may_trap(node: Expr) -> bool:
    return isinstance(node.op, Instruction) and node.op.may_trap


def without_casts(node: Expr) -> Expr:
    while meaning_of(node) is CAST:
        node = node.args[0]
    return node
