"""Predicts what Triton sees of a value along one axis of a block.

Triton loads a vector only where it sees that the addresses are consecutive and aligned, and the
mask constant. A form in which it sees less is cheaper on paper and slower on the card. The
prediction only chooses between equal forms, so a mistake in it cannot make a result wrong.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from egraph_simp.lowering.machine.instructions import CAST, Instruction, meaning_of
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.ops import Op

WHOLE = 1 << 10
"""The length of a run that is the whole axis."""
WIDEST = 16
"""A vector has at most this many elements, and Inductor tells Triton of no larger alignment."""


class Pattern(NamedTuple):
    """The axis falls into aligned runs of consecutive values, or of equal ones."""

    consecutive: int = 1
    multiple: int = 1  # The first value of each run of consecutive ones is a multiple of this.
    equal: int = 1

    @property
    def vector(self) -> int:
        return min(self.consecutive, self.multiple, WIDEST)

    def covers(self, other: Pattern) -> bool:
        """Whether each vector that the other pattern allows is allowed by this one."""
        equal = min(other.equal, WIDEST)
        is_aligned = self.multiple >= min(other.multiple, equal) or self.consecutive > 1
        return self.vector >= other.vector and self.equal >= equal and is_aligned


def power_of_two_in(value: int) -> int:
    return min(value & -value or WHOLE, WHOLE)


def as_division(node: Expr) -> tuple[Op, int] | None:
    """Returns the unsigned division that a machine's shift or mask is. We write it as that."""
    op, last = node.op, node.args[-1]
    if not isinstance(op, Instruction) or last.op is not ops.CONST:
        return None
    if op.meaning is ops.SHR and not op.type.is_signed and 0 <= last.value < 31:
        return ops.TDIV, 1 << last.value
    if op.meaning is ops.BITAND and 0 < last.value < 1 << 30 and (last.value + 1).bit_count() == 1:
        return ops.TMOD, last.value + 1
    return None


class Patterns:
    """Serves mathematical terms and machine terms alike. A variable not listed has no alignment."""

    def __init__(self, index: Expr, multiples: Mapping[Expr, int]) -> None:
        self._multiples = multiples
        self._known = {index: Pattern(WHOLE, WHOLE)}

    def equate(self, var: Expr, term: Expr) -> None:
        self._known[var] = self.of(term)

    def of(self, term: Expr) -> Pattern:
        known = self._known
        for node in () if term in known else postorder([term], known):
            if node.op is ops.CONST:
                known[node] = Pattern(1, power_of_two_in(node.value), WHOLE)
            elif node.op is ops.VAR:
                known[node] = Pattern(1, self._multiples.get(node, 1), WHOLE)
            else:
                known[node] = _derived(node, [known[arg] for arg in node.args])
        return known[term]


def _derived(node: Expr, operands: list[Pattern]) -> Pattern:
    op, a, b = meaning_of(node), operands[0], operands[-1]
    equal = min(operand.equal for operand in operands)
    if op is CAST:
        return a
    if op is ops.ADD or op is ops.SUB:
        backwards = min(a.equal, b.consecutive) if op is ops.ADD else 1
        consecutive = max(min(a.consecutive, b.equal), backwards)
        return Pattern(consecutive, min(a.multiple, b.multiple), equal)
    if op is ops.MUL:
        a_multiple, b_multiple = (p.multiple if p.consecutive == 1 else 1 for p in operands)
        return Pattern(1, min(a_multiple * b_multiple, WHOLE), equal)
    if op is ops.NEG:
        return Pattern(1, a.multiple if a.consecutive == 1 else 1, equal)
    if op is ops.WHERE:
        arm = operands[1]
        consecutive = min(a.equal, arm.consecutive, b.consecutive)
        multiple = min(p.multiple if p.consecutive == consecutive else 1 for p in (arm, b))
        return Pattern(consecutive, multiple, equal)
    if op in ops.COMPARISONS:
        if op in (ops.GT, ops.LE):
            a, b = b, a
        run = min(a.consecutive, a.multiple, b.multiple, b.equal)
        return Pattern(equal=equal if op in (ops.EQ, ops.NE) else max(equal, min(run, WHOLE // 2)))
    if division := as_division(node):
        op, b = division[0], b._replace(multiple=power_of_two_in(division[1]))
    if op in ops.DIVISIONS:
        run = min(a.multiple, b.multiple) if a.consecutive == b.equal == WHOLE else 1
        if op in (ops.MOD, ops.TMOD):
            return Pattern(
                run, min(a.multiple, b.multiple) if a.consecutive in (1, WHOLE) else 1, equal
            )
        return Pattern(equal=max(equal, min(run, WHOLE // 2)))
    is_opaque = op is ops.ABS or op.name == "mulhi64"  # Triton has no rule for these.
    return Pattern(equal=1 if is_opaque and equal < WHOLE else equal)
