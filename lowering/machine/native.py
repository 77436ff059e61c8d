"""Finds the target's own instruction for an operation, in the narrowest type that is right."""

from __future__ import annotations

import re
from typing import Protocol

from egraph_simp.lowering.machine.builder import ON_HOST, MachineBuilder
from egraph_simp.lowering.machine.environment import Environment, Unavailable, Unfit
from egraph_simp.lowering.machine.instructions import SHIFTS, UNBOUNDED, OpenType
from egraph_simp.lowering.machine.rules import is_machine_operator, modular_operators
from egraph_simp.normal import interval
from egraph_simp.normal.interval import Interval
from egraph_simp.terms import c_types, ops, types
from egraph_simp.terms.c_types import INT, LONG_LONG, UNSIGNED, Integer, of_width
from egraph_simp.terms.custom import BIT_LENGTH, UserOp, expand
from egraph_simp.terms.expr import FALSE, TRUE, Expr, const, leaf, make, postorder, substitute

_ONE_CALL = re.compile(r"[\w:]+\([\w{}, ]*\)")
_ZERO, _ONE = const(0), const(1)


class Position(Protocol):
    """The place of one operation in the walk, from which its operands are selected."""

    @property
    def builder(self) -> MachineBuilder: ...

    @property
    def environment(self) -> Environment: ...

    def range(self, term: Expr, is_tight: bool = True) -> Interval: ...

    def exact(self, term: Expr, span: Interval | None = None) -> Expr: ...

    def modular(self, term: Expr, bits: int) -> Expr: ...

    def operand(self, term: Expr, place: int) -> Position: ...

    def is_from_rule(self, term: Expr) -> bool: ...

    def may_be_hoisted(self, term: Expr) -> bool: ...


def native(at: Position, term: Expr, bits: int) -> Expr:
    """Returns a machine term that equals the term modulo 2**bits.

    Raises `Unfit` if there is none.
    """
    op = term.op
    if op in ops.LAZY:
        return _choice(at, term, bits)
    if op in ops.COMPARISONS and term.args[0].type is types.INT:
        return _ordering(at, term)
    if isinstance(op, UserOp) and not is_machine_operator(op):
        return _call(at, term, op)
    if term.type is not types.INT or term.args[0].type is not types.INT:
        return _on_other_types(at, term)
    if op in ops.DIVISIONS:
        return _division(at, term)
    is_on_host = op is BIT_LENGTH and at.builder.runs(term) <= ON_HOST
    if op.name not in at.builder.target.operators and not is_on_host:
        raise Unavailable(term)
    if op in modular_operators():
        return _modular(at, term, bits)
    if op in SHIFTS:
        return _shift(at, term, bits)
    if op is ops.MIN or op is ops.MAX:
        return _ordering(at, term)
    return _on_exact_operands(at, term)


def _type_for(at: Position, term: Expr, *spans: Interval, unsigned: bool = False) -> Integer:
    """Returns the narrowest type that holds the spans.

    With `unsigned`, it is unsigned if it can be.
    """
    kinds = [kind for kind in at.builder.target.types if kind.holds(*spans)]
    if not kinds:
        raise Unfit(term)
    twin = of_width(kinds[0].bits, False)
    return twin if unsigned and twin in kinds else kinds[0]


def _open_type(at: Position) -> Integer | None:
    kind = at.builder.target.types[0]
    return kind if isinstance(kind, OpenType) else None


def _choice(at: Position, term: Expr, bits: int) -> Expr:
    """`and` and `or` become a `where`, whose operands no later pass takes for commuting."""
    condition, *arms = (at.operand(term, n).modular(arg, bits) for n, arg in enumerate(term.args))
    if term.type is not types.INT:
        arms = {ops.AND: [arms[0], FALSE], ops.OR: [TRUE, arms[0]]}.get(term.op, arms)
        return make(ops.WHERE, condition, *arms)
    kind = _open_type(at) or of_width(bits, at.builder.may_be_signed(*arms))
    return at.builder.select(condition, kind, *arms)


def _ordering(at: Position, term: Expr) -> Expr:
    op, (a, b) = term.op, term.args
    if at.environment.goes_first(b, a):
        op, a, b = ops.MIRROR.get(op, op), b, a
    operands = at.exact(a), at.exact(b)
    unsigned = not at.builder.may_be_signed(*operands)
    kind = _type_for(at, term, at.range(a, False), at.range(b, False), unsigned=unsigned)
    return at.builder.apply(op, kind, *operands)


def _modular(at: Position, term: Expr, bits: int) -> Expr:
    builder, op, last = at.builder, term.op, term.args[-1]
    operands = [at.modular(arg, bits) for arg in term.args]
    if kind := _open_type(at):
        return builder.apply(op, kind, *operands)
    if op is ops.BITAND and last.op is ops.CONST and (last.value + 1) % (1 << bits) == 0:
        return builder.folded(builder.cast(of_width(bits, False), operands[0]))
    if op is ops.MUL and bits > 32 and not builder.may_be_signed(*operands):
        operands = [_zero_extended(at, *pair) for pair in zip(term.args, operands, strict=True)]
    value, signed = builder.modular(op, bits, *operands), of_width(bits, True)
    if builder.type_of(value).is_signed or at.may_be_hoisted(term):
        return value
    if signed is LONG_LONG and at.environment.is_long_arithmetic(term):
        kinds = [builder.type_of(operand) for operand in operands]
        if all(kind.is_signed or kind.bits < bits for kind in kinds):
            wide = [x if x.op is ops.CONST else builder.cast(signed, x) for x in operands]
            return builder.modular(op, bits, *wide, cannot_overflow=True)
    # Signed arithmetic needs fewer casts, and tells the compiler that the value does not wrap.
    if builder.may_be_signed(*operands) and (
        (signed is INT and at.environment.is_int_arithmetic(term))
        or all(signed.holds(at.range(part, False)) for part in (term, *term.args))
    ):
        return builder.modular(op, bits, *operands, cannot_overflow=True)
    return value


def _zero_extended(at: Position, term: Expr, value: Expr) -> Expr:
    """A wide product or quotient is cheaper if the compiler sees that a high word is zero."""
    is_natural_int = at.builder.type_of(value) is INT and at.range(term, False)[0] >= 0
    return (
        at.builder.cast(UNSIGNED, value) if is_natural_int and value.op is not ops.CONST else value
    )


def _shift(at: Position, term: Expr, bits: int) -> Expr:
    builder, op, (x, count) = at.builder, term.op, term.args
    if count is _ZERO:
        return at.modular(x, bits)
    most = at.range(count)[1]
    if not at.is_from_rule(term):  # C also promises that a count is short.
        most = min(most, at.environment.limit(count)[1])
    most = max(most, 0)
    amount = at.exact(count, (0, most))
    if kind := _open_type(at):
        least = at.range(x)[0] if op is ops.SHL else 0
        # Where the result is promised to fit, a positive number is not shifted too far.
        is_short = most <= kind.bits - 1 or (least > 0 and not interval.is_finite(most))
        if kind is not UNBOUNDED and (least < 0 or not is_short):
            raise Unfit(term)
        return builder.apply(op, kind, at.exact(x), amount)
    if op is ops.SHL:
        kind = of_width(max(bits, most + 1) if most < 64 else bits, False)
        value = at.modular(x, kind.bits)
    else:
        value = at.exact(x)
        kind = _type_for(at, term, at.range(x), unsigned=not builder.may_be_signed(value))
        if kind.bits <= most < 64 and count.op is not ops.CONST:
            kind = of_width(64, kind.is_signed)
    if most < kind.bits:
        return builder.apply(op, kind, value, amount)
    if not builder.target.clamps_shifts and count.op is not ops.CONST:
        raise Unfit(term)
    count_type = _type_for(at, count, (0, most), unsigned=not builder.may_be_signed(amount))
    last = const(kind.bits - 1)
    if kind.is_signed:  # Only the sign is left after the last bit.
        return builder.apply(op, kind, value, builder.apply(ops.MIN, count_type, amount, last))
    if count.op is ops.CONST:
        return _ZERO
    is_short_enough = builder.apply(ops.LE, count_type, amount, last)
    return builder.select(is_short_enough, kind, builder.apply(op, kind, value, amount), _ZERO)


def _division(at: Position, term: Expr) -> Expr:
    builder, op, (x, n) = at.builder, term.op, term.args
    target, spans = builder.target, [at.range(x, False), at.range(n, False)]
    if min(spans[0][0], spans[1][0]) < 0 and _open_type(at) is not UNBOUNDED:
        spans = [at.range(x), at.range(n)]
    is_natural = spans[0][0] >= 0 and spans[1][0] >= 0
    if is_natural and op.name not in target.operators:
        op = ops.TRUNCATED.get(op, op)  # On such operands, truncation rounds down.
    if op.name not in target.operators:
        raise Unavailable(term)
    # The most negative number has no opposite, and even its remainder by -1 traps.
    quotient, may_negate = make(ops.TDIV, x, n), spans[1][0] <= -1 <= spans[1][1]
    is_computed = op is ops.TDIV or at.is_from_rule(quotient) or not at.is_from_rule(term)
    if may_negate and is_computed and op not in ops.TRUNCATED:
        spans.append(at.range(quotient))
    kind = _type_for(at, term, *spans, unsigned=target.divides_unsigned)
    if kind.bits > at.environment.max_bits and not isinstance(kind, OpenType) and not is_natural:
        raise Unfit(term)
    dividend, divisor = at.exact(x), at.exact(n)
    if kind.bits > 32 and not kind.is_signed:
        dividend, divisor = _zero_extended(at, x, dividend), _zero_extended(at, n, divisor)
    may_be_least = spans[0][0] <= -(1 << min(kind.bits, 128) - 1)
    if may_negate and may_be_least and not is_computed and op is ops.TMOD:
        divisor = _without_minus_one(builder, kind, divisor)
    is_odd = n.op is ops.CONST and n.value % 2
    if target.misreads_negative_runs and spans[0][0] < 0 and not is_odd:
        dividend = _disguised(builder, kind, dividend)
    value = builder.apply(op, kind, dividend, divisor)
    return builder.total(value) if is_natural and at.may_be_hoisted(term) else value


def _disguised(builder: MachineBuilder, kind: Integer, x: Expr) -> Expr:
    """Returns `-1 - ~x`, in which Triton sees no consecutive values. LLVM makes `x` of it again.

    Triton 3.7 takes an aligned run of values to have one quotient by an even divisor, and divides
    only the first. That is false below zero: -48, -47, -46 and -45 by 12 are -4, -3, -3 and -3.
    """
    return builder.apply(ops.SUB, kind, const(-1), builder.apply(ops.INVERT, kind, x))


def _without_minus_one(builder: MachineBuilder, kind: Integer, divisor: Expr) -> Expr:
    """A remainder by 1 is the same as one by -1."""
    if divisor.op is ops.CONST:
        return _ONE
    return builder.select(builder.apply(ops.EQ, kind, divisor, const(-1)), kind, _ONE, divisor)


def _on_exact_operands(at: Position, term: Expr) -> Expr:
    """This serves `abs`, and the operators that a machine has only for unsigned words."""
    op, spans = term.op, [at.range(arg) for arg in term.args]
    if op is ops.ABS or _open_type(at) is UNBOUNDED:
        kind = _type_for(at, term, *spans, at.range(term))
    elif op is ops.GCD:
        kind = of_width(_type_for(at, term, *spans).bits, False)
    else:
        kind = of_width(64 if op.name == "mulhi64" else 32, False)
    if not kind.holds(*spans):
        raise Unfit(term)
    return at.builder.apply(op, kind, *map(at.exact, term.args))


def _on_other_types(at: Position, term: Expr) -> Expr:
    """Floats and booleans keep their operators. Only the integers beside them get types."""
    builder, operands = at.builder, []
    for arg in term.args:
        if arg.type is not types.INT or term.op.family == "from_bits":
            operands.append(at.modular(arg, max(term.type.bits, 32)))
        else:
            kind = _type_for(at, arg, at.range(arg), unsigned=True)
            operands.append(builder.cast(kind, at.exact(arg)))
    value = make(term.op, *operands)
    if term.op.span is None:
        return value
    return builder.cast(_type_for(at, term, term.op.span, unsigned=True), value)


def _call(at: Position, term: Expr, op: UserOp) -> Expr:
    """Integer operands come in one type that holds all values of the definition, signed if it can.

    A spelling that is only a call, such as `__umul64hi({a}, {b})`, is not given 128 bits for them.
    """
    if not op.cuda or "call" not in at.builder.target.operators:
        raise Unavailable(term)
    # Stand-ins keep the definition apart from what the operands hold.
    stand_ins = [leaf(ops.VAR, a.type, f"operand {i}") for i, a in enumerate(term.args)]
    parts = postorder(expand([op.instantiate(stand_ins)]))
    parts = substitute(parts, dict(zip(stand_ins, term.args, strict=True)))
    inner = [at.range(part) for part in parts if part.type is types.INT]
    spans = [at.range(part) for part in (term, *term.args) if part.type is types.INT]
    if not _ONE_CALL.fullmatch(op.cuda) or (c_types.narrowest(*inner) or c_types.INT128).bits <= 64:
        spans += inner
    kind = next((kind for kind in (INT, LONG_LONG) if kind.holds(*spans)), None)
    kind = kind or _type_for(at, term, *spans, unsigned=True)
    operands = [
        at.builder.cast(kind, at.exact(arg)) if arg.type is types.INT else at.modular(arg, 32)
        for arg in term.args
    ]
    value = make(op, *operands)
    if term.type is not types.INT:
        return value
    return at.builder.cast(_type_for(at, term, at.range(term), unsigned=True), value)
