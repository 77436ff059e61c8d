"""C++ for operations on integers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from egraph_simp.lowering.machine.widths import (
    I32,
    OTHER_TYPES,
    UNSIGNED,
    CType,
    Widths,
    common_type,
    divides_by_power_of_two,
    modular_operands,
)
from egraph_simp.lowering.text.code import Code, call, cast, choice, infix, literal, prefix
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.types import BOOL

_BOOL = OTHER_TYPES[BOOL]
_BITWISE = (ops.BITAND, ops.BITOR, ops.XOR)
_ROUNDING = {ops.DIV: "es_floordiv", ops.MOD: "es_floormod", ops.CEILDIV: "es_ceildiv"}


def exactly(code: Code, term: Expr, widths: Widths) -> Code:
    """Code whose C value is the term's own."""
    return code if code.exact else cast(code, widths.ctype(term))


def operation(node: Expr, args: Sequence[Code], widths: Widths, speculated: bool) -> Code:
    """A speculated operation may run where it is undefined, and then gives `Op.apply`'s value."""
    modular = modular_operands(node)
    args = [
        code if place in modular else exactly(code, term, widths)
        for place, (code, term) in enumerate(zip(args, node.args, strict=True))
    ]
    if node.op in (ops.SHL, ops.SHR) and speculated:
        args[1] = call(f"es_max<{args[1].ctype.name}>", args[1].ctype, args[1], literal(0))
    if modular:
        code = _modular(node, args, widths)
        holds = node not in widths.wrapped and code.ctype.holds(widths.range[node])
        return replace(code, exact=holds, constant=None)
    if node.op in ops.DIVISIONS:
        code = _division(node, args[0], args[1], widths)
        if not speculated:
            return code
        otherwise = cast(args[0], code.ctype) if node.op in ops.QUOTIENT else literal(0)
        return choice(infix(args[1], "!=", literal(0), _BOOL), code, otherwise, code.ctype)
    return _other(node, args, widths)


def _at_width(code: Code, term: Expr, bits: int, widths: Widths) -> Code:
    if code.ctype.bits > bits:
        return cast(code, UNSIGNED[bits], exact=False)
    return exactly(code, term, widths) if code.ctype.bits < bits else code


def _modular(node: Expr, args: list[Code], widths: Widths) -> Code:
    op, target = node.op, widths.ctype(node)
    places, unsigned = modular_operands(node), UNSIGNED[target.bits]
    values = [_at_width(args[i], node.args[i], target.bits, widths) for i in places]
    if op is ops.MOD:
        value, modulus = cast(values[0], unsigned), node.args[1].value
        return value if modulus >> target.bits else infix(value, "%", args[1], unsigned)
    if op is ops.SHL:
        return _shift(node, cast(values[0], unsigned), args[1], widths)
    ctype = max(values[0].ctype, values[-1].ctype)
    may_overflow = node in widths.wrapped or not ctype.holds(widths.range[node])
    if ctype.bits < target.bits or (ctype.is_signed and may_overflow):
        ctype = target if ctype.bits < target.bits else unsigned
        place = -1 if values[-1].constant is not None else 0  # a suffix reads better than a cast
        values[place] = cast(values[place], ctype)
    if op is ops.WHERE:
        return choice(args[0], values[0], values[1], ctype)
    if len(values) == 1:
        return prefix(op.symbol, values[0])
    if op in _BITWISE:
        values = [v if v.constant is None else literal(v.constant, v.ctype, True) for v in values]
    return infix(values[0], op.symbol, values[1], ctype)


def _shift(node: Expr, value: Code, count: Code, widths: Widths) -> Code:
    if widths.range[node.args[1]][1] < value.ctype.bits:
        return infix(value, node.op.symbol, count, value.ctype)
    return call(f"es_{node.op.name}", value.ctype, value, count)


def _converted(a: Code, b: Code, ctype: CType) -> tuple[Code, Code]:
    """Operands on which C's own operators work in `ctype`."""
    return cast(a, ctype), b if b.constant is not None and b.ctype == I32 else cast(b, ctype)


def _division(node: Expr, a: Code, b: Code, widths: Widths) -> Code:
    op, (top, bottom) = node.op, (widths.range[term] for term in node.args)
    ctype = common_type(node, top, bottom)
    if top[0] == ctype.low and bottom[0] <= -1 <= bottom[1]:  # INT_MIN / -1 overflows
        ctype = common_type(node, top, bottom, (0, -top[0]))
    left, right = _converted(a, b, ctype)
    shifts, excess = (
        divides_by_power_of_two(node),
        (node.args[1].value - 1 if node.args[1].op is ops.CONST else -1),
    )
    cheap_floor = shifts or not ctype.is_signed
    if op is ops.CEILDIV and cheap_floor and excess >= 0 and ctype.holds((0, top[1] + excess)):
        op, left = ops.DIV, infix(left, "+", cast(literal(excess), right.ctype), ctype)
    if op in (ops.TDIV, ops.TMOD) or (not ctype.is_signed and op is not ops.CEILDIV):
        return infix(left, "%" if op in ops.QUOTIENT else "/", right, ctype)
    if op is ops.DIV and shifts:
        return infix(left, ">>", literal(excess.bit_length()), ctype)
    helper = _ROUNDING[op] + "_by_positive" * (bottom[0] >= 0)
    return call(f"{helper}<{ctype.name}>", ctype, a, b)


def _magnitude(code: Code, term: Expr, widths: Widths) -> Code:
    if widths.range[term][0] >= 0:
        return code
    unsigned = UNSIGNED[code.ctype.bits]
    return call(f"es_abs<{unsigned.name}>", unsigned, code)


def _other(node: Expr, args: list[Code], widths: Widths) -> Code:
    op, ranges = node.op, [widths.range[term] for term in node.args]
    if op is ops.ABS:
        return replace(_magnitude(args[0], node.args[0], widths), constant=None)
    a, b = args
    if op is ops.SHR:
        return _shift(node, cast(a, common_type(node, ranges[0])), b, widths)
    if op is ops.GCD:
        a, b = _magnitude(a, node.args[0], widths), _magnitude(b, node.args[1], widths)
        ctype = UNSIGNED[max(a.ctype.bits, b.ctype.bits)]
        return call(f"es_gcd<{ctype.name}>", ctype, a, b)
    ctype = common_type(node, *ranges)
    if op in (ops.MIN, ops.MAX):
        return call(f"es_{op.name}<{ctype.name}>", ctype, a, b)
    if a.ctype != b.ctype or a.ctype.bits > ctype.bits:
        plain = b.constant is not None and b.ctype == I32 and a.ctype.bits == ctype.bits
        if not (plain and a.ctype.holds(ranges[1])):
            a, b = _converted(a, b, ctype)
    return infix(a, op.symbol, b, _BOOL)
