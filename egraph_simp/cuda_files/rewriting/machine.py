"""Terms whose operators are C's, each in one of four types.

An operator converts its operands to its own type, as a cast would. Whatever the inputs, a machine
term never overflows a signed type, so it may be computed early, outside the guard that gives it a
meaning. The exception is an operator that `may_trap`.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass

from egraph_simp.terms import c_types, ops, types
from egraph_simp.terms.c_types import BOOL, INT, LONG_LONG, UNSIGNED, UNSIGNED_LONG_LONG, Integer
from egraph_simp.terms.expr import Expr, const, make
from egraph_simp.terms.ops import Op

TYPES = (INT, UNSIGNED, LONG_LONG, UNSIGNED_LONG_LONG)
COMPARISONS = {op.symbol: op for op in (ops.LT, ops.LE, ops.GT, ops.GE, ops.EQ, ops.NE)}
_BINARY = {
    **{op.symbol: op for op in (ops.ADD, ops.SUB, ops.MUL, ops.MIN, ops.MAX, ops.SHL, ops.SHR)},
    **{op.symbol: op for op in (ops.BITAND, ops.BITOR, ops.XOR)},
    **{"/": ops.TDIV, "%": ops.TMOD},
    **COMPARISONS,
}
_MONOTONE = ("+", "-", "*", "min", "max", "mulhi")  # in each operand, so corners give the bounds
SHIFTS = ("<<", ">>")

Span = tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class Instruction(Op):
    type: Integer = INT
    may_trap: bool = False


def of_width(bits: int, is_signed: bool) -> Integer:
    return TYPES[2 * (bits > 32) + (not is_signed)]


def _meaning(symbol: str, bits: int) -> Callable[..., int]:
    """On mathematical integers."""
    others: dict[str, Callable[..., int]] = {
        "cast": operator.pos,
        "mulhi": lambda a, b: a * b >> bits,
        "clz": lambda a: bits - a.bit_length(),
        "offset": operator.add,
        "divisor": operator.pos,
        "quotient": ops.TDIV.apply,
    }
    return others[symbol] if symbol in others else _BINARY[symbol].apply


@functools.cache
def instruction(symbol: str, kind: Integer, may_trap: bool = False) -> Instruction:
    meaning, is_test = _meaning(symbol, kind.bits), symbol in COMPARISONS

    def apply(*operands: int) -> int:
        result = meaning(*map(kind.wrap, operands))
        return result if is_test else kind.wrap(result)

    return Instruction(
        f"{symbol} {kind.name} {may_trap}",
        symbol,
        1 if symbol in ("cast", "clz", "divisor") else 2,
        lambda *_: types.BOOL if is_test else types.INT,
        apply,
        family=_BINARY[symbol].name if symbol in _BINARY else "add",
        type=kind,
        may_trap=may_trap,
    )


def may_trap(node: Expr) -> bool:
    return isinstance(node.op, Instruction) and node.op.may_trap


class Machine:
    """Builds machine terms, and knows the span of values that each can take under any guard."""

    def __init__(self, prefers_signed: bool = False) -> None:
        self.types: dict[Expr, Integer] = {}  # of the variables
        self._prefers_signed = prefers_signed
        self._spans: dict[Expr, Span] = {}

    def type_of(self, term: Expr) -> Integer:
        while term.op is ops.WHERE:
            term = term.args[1]
        if term.type is types.BOOL:
            return BOOL
        if isinstance(term.op, Instruction):
            return term.op.type
        if term.op is ops.CONST:
            return next(kind for kind in TYPES if kind.holds((term.value, term.value)))
        return self.types[term]

    def span(self, term: Expr, kind: Integer | None = None) -> Span:
        """Its bounds, after a conversion to `kind` if that is given."""
        if term.op is ops.CONST:
            value = kind.wrap(term.value) if kind else term.value
            return value, value
        own = self._spans[term] if term.args else (term.low, term.high)
        assert own[0] is not None and own[1] is not None
        return (own[0], own[1]) if kind is None or kind.holds(own) else (kind.low, kind.high)

    def cast(self, kind: Integer, term: Expr) -> Expr:
        if term.op is not ops.CONST and self.type_of(term) == kind:
            return term
        return self._note(make(instruction("cast", kind), term), self.span(term, kind))

    def modular(self, symbol: str, bits: int, a: Expr, b: Expr) -> Expr:
        """`+ - * & | ^` modulo 2**bits. Signed only if that cannot overflow."""
        signed = of_width(bits, True)
        if symbol in "+-" and b.op is ops.CONST and signed.low < signed.wrap(b.value) < 0:
            symbol, b = "+-"[symbol == "+"], const(-signed.wrap(b.value))
        spans = [self.span(x, signed if x.op is ops.CONST else None) for x in (a, b)]
        fits = signed.holds(*spans, self._corners(symbol, signed, *spans))
        is_natural = all(c_types.promoted(self.type_of(x)).is_signed for x in (a, b))
        is_signed = fits and (is_natural or self._prefers_signed)
        return self.apply(symbol, of_width(bits, is_signed), a, b)

    def apply(self, symbol: str, kind: Integer, *operands: Expr) -> Expr:
        spans = [self.span(operand, kind) for operand in operands]
        traps = False
        if symbol in ("/", "%"):
            traps = spans[1][0] < 1
        elif symbol in SHIFTS:
            spans[1] = self.span(operands[1])
            traps = spans[1][0] < 0 or spans[1][1] >= kind.bits
        op = instruction(symbol, kind, traps)
        if not traps and all(operand.op is ops.CONST for operand in operands):
            return const(op.apply(*[operand.value for operand in operands]))
        span = (kind.low, kind.high) if traps else self._corners(symbol, kind, *spans)
        return self._note(make(op, *operands), span if kind.holds(span) else (kind.low, kind.high))

    def by_struct(self, struct: Integer, x: Expr, d: Expr) -> Expr:
        """The quotient by one of `divisors`. Outside the struct's range it is any number."""
        kind = of_width(32, struct.is_signed)
        divisor = self._note(make(instruction("divisor", struct), d), self.span(d, kind))
        spans, span = (self.span(x, kind), self.span(d, kind)), (kind.low, kind.high)
        if spans[1][0] >= 1 and max(spans[0][1], spans[1][1]) <= 1 << 31:
            span = self._corners("/", kind, *spans)
        return self._note(make(instruction("quotient", kind), x, divisor), span)

    def in_place(self, symbol: str, a: Expr, b: Expr) -> Expr:
        """`int` arithmetic that is known not to overflow only where it stands."""
        return self._note(make(instruction(symbol, INT, True), a, b), (INT.low, INT.high))

    def select(self, condition: Expr, kind: Integer, a: Expr, b: Expr) -> Expr:
        (a_low, a_high), (b_low, b_high) = self.span(a, kind), self.span(b, kind)
        term = make(ops.WHERE, condition, self.cast(kind, a), self.cast(kind, b))
        return self._note(term, (min(a_low, b_low), max(a_high, b_high)))

    def _note(self, term: Expr, span: Span) -> Expr:
        self._spans[term] = span
        return term

    @staticmethod
    def _corners(symbol: str, kind: Integer, *spans: Span) -> Span:
        if symbol in (*_MONOTONE, *SHIFTS, "/", "clz"):
            values = list(itertools.starmap(_meaning(symbol, kind.bits), itertools.product(*spans)))
            return min(values), max(values)
        if symbol == "%" and spans[0][0] >= 0:
            return 0, spans[1][1] - 1
        if symbol == "&" and (highs := [high for low, high in spans if low >= 0]):
            return 0, min(highs)
        if symbol in ("|", "^") and min(low for low, _ in spans) >= 0:
            return 0, (1 << max(high for _, high in spans).bit_length()) - 1
        return kind.low, kind.high
