"""Builds machine terms, and knows the type and the values of each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from egraph_simp.lowering.machine.instructions import (
    CAST,
    GROWING,
    SHIFTS,
    UNBOUNDED,
    Instruction,
    OpenType,
    instruction,
    may_trap,
    meaning_of,
)
from egraph_simp.lowering.machine.rules import bounds_of
from egraph_simp.lowering.machine.targets import Target
from egraph_simp.normal import interval
from egraph_simp.normal.interval import EVERYTHING, Interval
from egraph_simp.terms import c_types, ops, types
from egraph_simp.terms.c_types import Integer, of_width
from egraph_simp.terms.expr import TRUE, Expr, const, make, postorder
from egraph_simp.terms.ops import Op

COMPILE_TIME, ON_HOST = -1.0, 0.0
"""How often a thread computes a value that the compiler knows, and one that the host passes in."""

_ZERO, _ONE = const(0), const(1)
_SUMS = (ops.ADD, ops.SUB)


class Setup(NamedTuple):
    """A value that a multiplier needs, and that depends on the divisor alone."""

    term: Expr
    divisor: Expr
    divisor_value: Expr  # This is the machine term for the divisor.
    role: str  # It is "inverse" or "shift".


class Division(NamedTuple):
    """Says what a machine term divides."""

    term: Expr
    ranges: tuple[Interval, ...]  # These are the ranges of the dividend and the divisor.
    is_guarded: bool  # It was selected under the condition of a `where`, an `and` or an `or`.
    group: str  # This is the group of the rule that was applied, or "" for none.
    operands: tuple[Expr, ...]  # A quotient by a multiplier has its machine operands here.


class MachineBuilder:
    """A term's span holds every value that it can take, even outside the guards around it."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.types: dict[Expr, Integer] = {}  # These are the types of the variables.
        self.values: dict[Expr, Expr] = {}  # This is the machine term that each variable reads as.
        # Selection notes here what its machine terms are for, even those that it does not keep.
        self.setups: dict[Expr, Setup] = {}
        self.divisions: dict[Expr, Division] = {}
        self._spans: dict[Expr, Interval] = {}
        self._runs: dict[Expr, float] = {}

    def declare(
        self, var: Expr, kind: Integer | None, span: Interval = EVERYTHING, runs: float = 1
    ) -> None:
        """Makes a variable available. A thread gives it a new value about `runs` times."""
        self.values[var], self._runs[var] = var, runs
        if kind is not None:
            own = interval.meet(interval.from_optional(var.low, var.high), span)
            self.types[var], self._spans[var] = kind, interval.meet(own, kind.range)

    def define(self, var: Expr, value: Expr) -> None:
        """Makes a variable stand for a machine term."""
        self.values[var], self._runs[var] = value, self.runs(value)

    def runs(self, term: Expr) -> float:
        """Returns how often a mathematical term or a machine term changes."""
        known = self._runs
        for node in () if term in known else postorder([term], known):
            known[node] = max((known[arg] for arg in node.args), default=COMPILE_TIME)
        return known[term]

    def type_of(self, term: Expr) -> Integer:
        while term.op is ops.WHERE:
            term = term.args[1]
        if term.type is types.BOOL:
            return c_types.BOOL
        if isinstance(term.op, Instruction):
            return term.op.type
        if term.op is ops.CONST:
            return type_of_constant(term.value)
        return self.types[term]

    def span(self, term: Expr, kind: Integer | None = None) -> Interval:
        """Returns its bounds, after a conversion to `kind` if that is given."""
        if term.op is ops.CONST:
            value = kind.wrap(term.value) if kind else term.value
            return value, value
        for node in () if term in self._spans else postorder([term], self._spans):
            self._spans[node] = self._derived_span(node)
        own = self._spans[term]
        return own if kind is None or kind.holds(own) else kind.range

    def cast(self, kind: Integer, term: Expr) -> Expr:
        """A constant keeps its cast, which says how to spell it."""
        if isinstance(kind, OpenType) or (term.op is not ops.CONST and self._has_type(term, kind)):
            return term
        return make(instruction(CAST, kind, False), term)

    def apply(self, op: Op, kind: Integer, *operands: Expr) -> Expr:
        operands = tuple(self.folded(operand) for operand in operands)
        chosen = instruction(op, kind, self._may_trap(op, kind, operands))
        if not chosen.may_trap and all(operand.op is ops.CONST for operand in operands):
            return const(chosen.apply(*[operand.value for operand in operands]))
        return make(chosen, *operands)

    def modular(self, op: Op, bits: int, *operands: Expr, cannot_overflow: bool = False) -> Expr:
        """Returns the operation modulo 2**bits. It is signed only where that cannot overflow."""
        signed = of_width(bits, True)
        if operands[-1].op is ops.CONST and op in (*_SUMS, ops.MUL):
            # For the reader's sake, `x + 3 - 5` becomes `x - 2`, and `x * 1` becomes `x`.
            x, constant = operands[0], operands[1].value * (-1 if op is ops.SUB else 1)
            op = ops.MUL if op is ops.MUL else ops.ADD
            if isinstance(x.op, Instruction) and x.op.type.bits == bits and _merges(x, op):
                cannot_overflow &= x.op.type is signed
                inner = x.args[1].value * (-1 if x.op.meaning is ops.SUB else 1)
                x, constant = x.args[0], op.apply(inner, constant)
            cannot_overflow &= signed.holds((constant, constant))
            constant = signed.wrap(constant)
            if constant == (op is ops.MUL):
                return x
            if op is ops.ADD and signed.low < constant < 0:
                op, constant = ops.SUB, -constant
            operands = x, const(constant)
        spans = [self.span(x, signed if x.op is ops.CONST else None) for x in operands]
        fits = cannot_overflow or signed.holds(*spans, bounds_of(op, spans))
        return self.apply(op, of_width(bits, fits and self.may_be_signed(*operands)), *operands)

    def may_be_signed(self, *operands: Expr) -> bool:
        """Unsigned operands keep a result unsigned, which needs no cast."""
        return self.target.prefers_signed or all(
            c_types.promoted(self.type_of(operand)).is_signed for operand in operands
        )

    def select(self, condition: Expr, kind: Integer, a: Expr, b: Expr) -> Expr:
        return make(ops.WHERE, condition, self.cast(kind, a), self.cast(kind, b))

    def folded(self, term: Expr) -> Expr:
        """A cast of a constant becomes a constant."""
        op = term.op
        is_constant = isinstance(op, Instruction) and op.meaning is CAST
        if is_constant and term.args[0].op is ops.CONST:
            return const(op.apply(term.args[0].value))
        return term

    def total(self, node: Expr) -> Expr:
        """Returns a term that never traps, and has the instruction's value where that has one."""
        if not isinstance(node.op, Instruction) or not node.op.may_trap:
            return node
        op, kind, (first, *rest) = node.op.meaning, node.op.type, node.args
        if op in ops.DIVISIONS:
            return make(instruction(op, kind, False), first, self._safe_divisor(kind, *node.args))
        unsigned = of_width(min(kind.bits, 128), False)
        if op is ops.ABS:
            is_negative = self.apply(ops.LT, kind, first, _ZERO)
            return self.select(is_negative, kind, self.apply(ops.NEG, unsigned, first), first)
        if op not in SHIFTS:
            return self.cast(kind, self.apply(op, unsigned, *node.args))
        count = rest[0]
        if not isinstance(kind, OpenType):
            count = self.modular(ops.BITAND, 32, count, const(kind.bits - 1))
        elif self.span(count)[0] < 0:
            count = self.apply(ops.MAX, kind, count, _ZERO)
        return make(instruction(op, kind, False), first, count)

    def speculated(
        self, roots: Sequence[Expr], is_exposed: Callable[[Expr], bool] = may_trap
    ) -> dict[Expr, Expr]:
        """Gives each subterm a form in which the exposed instructions are total."""
        image: dict[Expr, Expr] = {}
        for node in postorder(roots):
            new = make(node.op, *[image[arg] for arg in node.args]) if node.args else node
            image[node] = self.total(new) if may_trap(node) and is_exposed(node) else new
        return image

    def with_setups_replaced(
        self, values: Sequence[Expr], replaced: Callable[[Expr, Setup], Expr]
    ) -> dict[Expr, Expr]:
        """Gives each subterm of the machine terms a form with something else for each set-up.

        `replaced` is shown a machine term for the set-up that is defined for every argument.
        """
        image: dict[Expr, Expr] = {}
        for node in postorder(values):
            new = make(node.op, *[image[arg] for arg in node.args]) if node.args else node
            if node in self.setups and node.args:
                new = replaced(self.speculated([new])[new], self.setups[node])
            image[node] = new
        return image

    def _safe_divisor(self, kind: Integer, x: Expr, divisor: Expr) -> Expr:
        low, high = self.span(divisor, kind)
        if low >= 0:
            is_narrow = not kind.is_signed and high <= c_types.UNSIGNED.high
            return self.apply(ops.MAX, c_types.UNSIGNED if is_narrow else kind, divisor, _ONE)
        is_bad = self.apply(ops.EQ, kind, divisor, _ZERO)
        if self._may_overflow(kind, x, divisor):
            is_least = self.apply(ops.EQ, kind, x, const(kind.low))
            overflows = is_least & self.apply(ops.EQ, kind, divisor, const(-1))
            is_bad = make(ops.WHERE, is_bad, TRUE, overflows) if high >= 0 else overflows
        return self.select(is_bad, kind, _ONE, divisor)

    def _may_overflow(self, kind: Integer, x: Expr, divisor: Expr) -> bool:
        """The most negative number has no opposite, so it cannot be divided by -1."""
        low, high = self.span(divisor, kind)
        is_least = not isinstance(kind, OpenType) and self.span(x, kind)[0] == kind.low
        return is_least and low <= -1 <= high

    def _may_trap(self, op: Op, kind: Integer, operands: Sequence[Expr]) -> bool:
        if op in ops.DIVISIONS:
            low, high = self.span(operands[1], kind)
            return low <= 0 <= high or self._may_overflow(kind, *operands)
        if op in SHIFTS:
            low, high = self.span(operands[1])
            return low < 0 or high > kind.bits - 1
        if op not in GROWING or not kind.is_signed or self.target.overflow_wraps:
            return False
        if isinstance(kind, OpenType):  # Such code is never moved.
            return False
        return not kind.holds(bounds_of(op, [self.span(operand, kind) for operand in operands]))

    def _has_type(self, term: Expr, kind: Integer) -> bool:
        """Only the printer knows the type that a float's conversion or a user's operator gives."""
        is_ours = isinstance(term.op, Instruction) or term.op in (ops.WHERE, ops.VAR)
        return is_ours and self.type_of(term) == kind

    def _derived_span(self, node: Expr) -> Interval:
        op = node.op
        if node.type is not types.INT:
            return 0, 1
        if op is ops.CONST:
            return node.value, node.value
        if op is ops.WHERE:
            return interval.join(self.span(node.args[1]), self.span(node.args[2]))
        if not isinstance(op, Instruction):
            return op.span or EVERYTHING
        spans = [self.span(arg, op.type) for arg in node.args]
        if op.may_trap and op.meaning not in GROWING:
            return op.type.range
        found = spans[0] if op.meaning is CAST else bounds_of(op.meaning, spans)
        return found if op.type.holds(found) else op.type.range


def _merges(inner: Expr, op: Op) -> bool:
    """Whether the constant of `inner` can be combined with that of a sum or a product around it."""
    is_alike = meaning_of(inner) in (_SUMS if op is ops.ADD else (ops.MUL,))
    return is_alike and inner.args[1].op is ops.CONST


def type_of_constant(value: int) -> Integer:
    return next((kind for kind in c_types.ARITHMETIC if kind.holds((value, value))), UNBOUNDED)
