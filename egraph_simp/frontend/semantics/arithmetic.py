"""C's operators on integers, as terms over the mathematical integers.

Signed overflow is undefined, so signed arithmetic is exact. Unsigned arithmetic is exact modulo
the size of its type, and is wrapped only where its value is needed and may not fit.
"""

from __future__ import annotations

import math
from dataclasses import replace

from egraph_simp.frontend.semantics.state import State, TypedValue
from egraph_simp.terms import c_types, ops
from egraph_simp.terms.c_types import BOOL, Integer
from egraph_simp.terms.expr import Expr, const, make
from egraph_simp.terms.ops import Op

_MODULAR = {op.symbol: op for op in (ops.ADD, ops.SUB, ops.MUL, ops.BITAND, ops.BITOR, ops.XOR)}
_COMPARISONS = {op.symbol: op for op in (ops.LT, ops.LE, ops.GT, ops.GE, ops.EQ, ops.NE)}
_EXACT = {"/": ops.TDIV, "%": ops.TMOD, "min": ops.MIN, "max": ops.MAX}
_ZERO, _ONE = const(0), const(1)


class Unknown(Exception):
    """The expression is not an integer one without effects, or is not understood."""


def folded(op: Op, *args: Expr) -> Expr:
    if all(arg.op is ops.CONST for arg in args):
        return const(op.apply(*[arg.value for arg in args]))
    return make(op, *args)


def exact(state: State, value: TypedValue) -> TypedValue:
    """Returns the same value, with a term that equals it."""
    term, kind = value.term, value.type
    if not value.may_wrap:
        return value
    if term.op is ops.CONST:
        term = const(kind.wrap(term.value))
    elif (known := state.known_wrap(term, kind)) is not None:
        term = known
    elif not kind.holds(state.bounds(term)):
        wrapped = state.wrap(term, kind)
        if wrapped is None:
            raise Unknown
        term = wrapped
    return replace(value, term=term, may_wrap=False)


def convert(state: State, value: TypedValue, kind: Integer) -> TypedValue:
    source = value.type
    if source is BOOL:
        term = value.term if kind is BOOL else folded(ops.WHERE, value.term, _ONE, _ZERO)
        return TypedValue(term, kind, value.is_static)
    if kind is BOOL:
        return TypedValue(
            folded(ops.NE, operand(state, value, source), _ZERO), BOOL, value.is_static
        )
    if kind.bits > source.bits:
        value = exact(state, value)
    may_wrap = value.may_wrap or not kind.holds((source.low, source.high))
    converted = TypedValue(value.term, kind, value.is_static, may_wrap)
    # Signed arithmetic counts on exact operands.
    return exact(state, converted) if kind.is_signed else converted


def operand(state: State, value: TypedValue, kind: Integer) -> Expr:
    """Returns the term for a value that is needed exactly, in the given type."""
    term = exact(state, convert(state, value, kind)).term
    if kind is not BOOL:
        state.limit(term, kind.low, kind.high)
    return term


def unary(state: State, sign: str, value: TypedValue) -> TypedValue:
    if sign == "!":
        return TypedValue(folded(ops.NOT, operand(state, value, BOOL)), BOOL, value.is_static)
    value = convert(state, value, c_types.promoted(value.type))
    if sign == "+":
        return value
    if sign == "abs" and value.type.is_signed:
        return replace(value, term=folded(ops.ABS, operand(state, value, value.type)))
    if sign not in ("-", "~"):
        raise Unknown
    term = folded(ops.NEG if sign == "-" else ops.INVERT, value.term)
    return _checked(replace(value, term=term, may_wrap=not value.type.is_signed))


def binary(state: State, sign: str, left: TypedValue, right: TypedValue) -> TypedValue:
    is_static = left.is_static and right.is_static
    if sign in ("<<", ">>"):
        return replace(_shift(state, sign, left, right), is_static=is_static)
    kind = c_types.common(left.type, right.type)
    if sign in _MODULAR:
        terms = [convert(state, value, kind).term for value in (left, right)]
        term, seen = folded(_MODULAR[sign], *terms), state.signed_bits
        seen[term] = max(seen.get(term, 0), kind.bits if kind.is_signed else math.inf)
        return _checked(TypedValue(term, kind, is_static, not kind.is_signed))
    if sign not in _COMPARISONS and sign not in _EXACT:
        raise Unknown
    a, b = operand(state, left, kind), operand(state, right, kind)
    if sign in _COMPARISONS:
        return TypedValue(folded(_COMPARISONS[sign], a, b), BOOL, is_static)
    if sign in ("/", "%"):
        if b is _ZERO:
            raise Unknown
        state.limit(make(ops.TDIV, a, b), kind.low, kind.high)  # INT_MIN % -1 is undefined too
        state.divisions[a, b] = kind
    return _checked(TypedValue(folded(_EXACT[sign], a, b), kind, is_static))


def choice(
    state: State, condition: TypedValue, then: TypedValue, otherwise: TypedValue
) -> TypedValue:
    """Returns `condition ? then : otherwise`, for a boolean condition and exact operands."""
    kind = then.type if then.type == otherwise.type else c_types.common(then.type, otherwise.type)
    with state.guarded(condition.term):
        a = convert(state, then, kind)
    with state.guarded(folded(ops.NOT, condition.term)):
        b = convert(state, otherwise, kind)
    is_static = condition.is_static and a.is_static and b.is_static
    term = folded(ops.WHERE, condition.term, a.term, b.term)
    return TypedValue(term, kind, is_static, a.may_wrap or b.may_wrap)


def _shift(state: State, sign: str, left: TypedValue, right: TypedValue) -> TypedValue:
    kind = c_types.promoted(left.type)
    count = exact(state, convert(state, right, c_types.promoted(right.type))).term
    if count.op is ops.CONST and not 0 <= count.value < kind.bits:
        raise Unknown
    state.limit(count, 0, kind.bits - 1)
    if sign == ">>":
        return TypedValue(folded(ops.SHR, operand(state, left, kind), count), kind)
    # `1 << 31` is defined, and negative.
    shifted = TypedValue(
        folded(ops.SHL, convert(state, left, kind).term, count), kind, may_wrap=True
    )
    return exact(state, shifted) if kind.is_signed else shifted


def _checked(value: TypedValue) -> TypedValue:
    """Wraps an unsigned constant at once. A signed one that overflowed is left to the compiler."""
    if value.term.op is not ops.CONST:
        return value
    wrapped = value.type.wrap(value.term.value)
    if value.type.is_signed and wrapped != value.term.value:
        raise Unknown
    return replace(value, term=const(wrapped), may_wrap=False)
