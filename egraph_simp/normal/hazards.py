"""What plain intervals cannot rule out in a term: values too wide, and negative operands.

Most real indices have no hazard, and then this one pass is the whole of the overflow check.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from egraph_simp.normal import interval
from egraph_simp.normal.interval import BOTTOM, EVERYTHING, TOP, Interval, is_finite, of_operation
from egraph_simp.normal.values import SEALED
from egraph_simp.terms import ops
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.expr import Expr, make, postorder, swapped
from egraph_simp.terms.ops import Op
from egraph_simp.terms.order import ordered
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import INT32, INT64

# A term's flags say what is true somewhere in it.
BEYOND_32: Final = 1  # A value may leave 32 signed bits.
BEYOND_64: Final = 2
GROWS: Final = 4  # Such a value is bounded or a product, so it counts even among unbounded sums.
NEGATIVE_DIVIDEND: Final = 8
NEGATIVE_DIVISOR: Final = 16
NEGATIVE_BITS: Final = 32  # A value that may be negative is shifted right or masked.
RANGELESS: Final = 64  # An integer variable has no bound at either end.
JUNCTION: Final = 128  # There is an `and` or an `or`.
TYPED: Final = 256  # A variable came from fixed-width arithmetic.
FOREIGN: Final = 512  # A variable stands for an object of another compiler.
EXPANDED: Final = 1024  # A variable came from a program that multiplies sums out.
CEILING: Final = 2048  # There is a `ceildiv`.
NEGATIVE: Final = NEGATIVE_DIVIDEND | NEGATIVE_DIVISOR
ANY: Final = -1

_MAX_RECURSION: Final = 48
_SMALL_SHIFT: Final = 6
_SMALL_FACTOR: Final = 1 << _SMALL_SHIFT
_LOW: Final = INT32.low
_HIGH: Final = INT32.high
_ADD: Final = ops.ADD
_MUL: Final = ops.MUL
_DIV: Final = ops.DIV
_MOD: Final = ops.MOD
_CONST: Final = ops.CONST


class Hazards:
    """`bounds_of` may know more about a variable than its own range says."""

    def __init__(self, strict: bool = False, bounds_of: Callable[[Expr], Interval] | None = None):
        self.strict, self._bounds_of = strict, bounds_of
        self._known: dict[Expr, tuple[int, int, int]] = {}

    def flags(self, term: Expr) -> int:
        return (self._known.get(term) or self._survey(term))[2]

    def bounds(self, term: Expr) -> Interval:
        """They hold wherever the term is defined."""
        return (self._known.get(term) or self._survey(term))[:2]

    def _survey(self, term: Expr) -> tuple[int, int, int]:
        if term.depth > _MAX_RECURSION:
            for node in postorder(term.args, self._known):
                self._visit(node)
        return self._visit(term)

    def _visit(self, node: Expr) -> tuple[int, int, int]:
        """Sums, and natural numbers with a small constant, are most of any index."""
        known, op, args = self._known, node.op, node.args
        if op is _ADD:
            low, high, flags = known.get(args[0]) or self._visit(args[0])
            least, most, inner = known.get(args[1]) or self._visit(args[1])
            low, high, flags = low + least, high + most, flags | inner
        elif (op is _MUL or op is _DIV or op is _MOD) and args[1].op is _CONST:
            low, high, flags = known.get(args[0]) or self._visit(args[0])
            const: int = args[1].value
            if low < 0 or high > _HIGH or const < 1 or const > _HIGH:
                low, high, flags = self._operation(node)
            elif op is _MUL:
                low, high = low * const, high * const
            elif op is _DIV:
                low, high = low // const, high // const
            else:
                low, high = 0, high if high < const else const - 1
        elif op is _CONST and node.type is INT:
            low, high, flags = node.value, node.value, 0
        else:
            low, high, flags = self._operation(node) if args else self._leaf(node)
        if (low < _LOW or high > _HIGH) and node.type is INT:
            flags |= BEYOND_32 | (BEYOND_64 if low < INT64.low or high > INT64.high else 0)
            if self.is_product(node) or (is_finite(low) and is_finite(high) and op is not ops.VAR):
                flags |= GROWS
        known[node] = found = low, high, flags
        return found

    def _leaf(self, node: Expr) -> tuple[int, int, int]:
        bounds = interval.from_optional(node.low, node.high)
        if self._bounds_of and node.type is INT:
            bounds = self._bounds_of(node)
        flags = 0 if node.origin is None else FOREIGN
        if node.type is INT and bounds[0] is BOTTOM and bounds[1] is TOP:
            flags |= RANGELESS
        if (machine := node.machine) is None:
            return *bounds, flags
        if machine.own:
            bounds = interval.meet(bounds, machine.own.range)
        return *bounds, flags | TYPED * bool(machine.work) | EXPANDED * machine.expands

    def _operation(self, node: Expr) -> tuple[int, int, int]:
        op, flags = node.op, JUNCTION if node.op is ops.AND or node.op is ops.OR else 0
        operands = []
        for arg in node.args:
            low, high, inner = self._known.get(arg) or self._visit(arg)
            operands.append((low, high))
            flags |= inner
        if isinstance(op, UserOp):
            low, high, inner = self._survey(op.instantiate(node.args))
            return low, high, flags | inner
        if node.type is not INT:
            return *EVERYTHING, flags
        if op in ops.DIVISIONS:
            flags |= CEILING if op is ops.CEILDIV else 0
            flags |= NEGATIVE_DIVIDEND * (operands[0][0] < 0)
            flags |= NEGATIVE_DIVISOR * (operands[1][0] < 0)
        elif (op is ops.SHR or op is ops.BITAND) and min(operands)[0] < 0:
            flags |= NEGATIVE_BITS
        return *(operands[0] if op is SEALED else of_operation(op, operands, defined=True)), flags

    def may_overflow(self, term: Expr) -> bool:
        flags = self.flags(term)
        return bool(flags & (BEYOND_32 if self.strict or flags & TYPED else GROWS))

    def needs_guard(self, term: Expr) -> bool:
        """Whether evaluating it at more points than the input does could be unsafe."""
        return self.may_overflow(term) or bool(self.flags(term) & NEGATIVE)

    def ordered(self, op: Op, *args: Expr) -> Expr:
        """Does what `order.ordered` does, but keeps or puts `x < 1000` before `x*x*x > y`."""
        if op is ops.AND or op is ops.OR:
            if self.needs_guard(args[1]):
                return make(op, *args)
            if self.needs_guard(args[0]) and swapped(op, args):
                return make(op, *args[::-1])
        return ordered(op, *args)

    def is_product(self, node: Expr) -> bool:
        """Whether it multiplies. Among variables without any range, a small multiple is a sum."""
        if node.op is not _MUL and node.op is not ops.SHL:
            return False
        a, b = node.args
        if node.op is _MUL and a.op is _CONST:
            a, b = b, a
        if b.op is not _CONST or not self.flags(a) & RANGELESS:
            return True
        return bool(abs(b.value) > _SMALL_FACTOR if node.op is _MUL else b.value > _SMALL_SHIFT)
