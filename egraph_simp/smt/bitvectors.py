"""Encodes terms in Z3's bit-vectors and floats.

An integer variable gets a fixed width, and every result is as wide as it can need, so nothing
wraps: within the variables' widths this is mathematical arithmetic. A float is its bit pattern.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import z3

from egraph_simp.smt.encoding import COMPARISONS, Encoding, Formula, Unsupported
from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.types import BOOL, INT, Type

MAX_SHIFT = 64
"""Only points at which no shift count is greater are searched."""
_COUNT_BITS = 8
_MAX_WIDTH = 2200
_MAX_CELLS = 16_000
_ARITHMETIC = {"fadd": z3.fpAdd, "fmul": z3.fpMul, "fdiv": z3.fpDiv, "fma": z3.fpFMA}
_FLOAT_COMPARISONS = {
    "flt": z3.fpLT,
    "fle": z3.fpLEQ,
    "fgt": z3.fpGT,
    "fge": z3.fpGEQ,
    "feq": z3.fpEQ,
    "fne": z3.fpNEQ,
}


def _resize(x: Formula, width: int) -> Formula:
    if width > _MAX_WIDTH:
        raise Unsupported
    return z3.SignExt(width - x.size(), x) if width >= x.size() else z3.Extract(width - 1, 0, x)


def _aligned(args: list[Formula], spare: int = 0) -> list[Formula]:
    return [_resize(x, max(a.size() for a in args) + spare) for x in args]


def _lanes(kind: Type, pattern: Formula) -> list[Formula]:
    """Splits a bit pattern into lanes, the high one first, as in `Concat`."""
    width = kind.bits // kind.lanes
    return [z3.Extract(low + width - 1, low, pattern) for low in range(0, kind.bits, width)][::-1]


class BitVectorEncoding(Encoding):
    """Takes core terms (see `core`). `widths` has the signed width of each integer variable.

    It may also have that of a power which is known to be narrow.
    """

    def __init__(self, widths: Mapping[Expr, int]) -> None:
        super().__init__()
        self.widths = widths
        self.nearest = z3.RNE(self.context)

    def solver(self) -> Any:
        steps = (
            "simplify",
            "solve-eqs",
            "fpa2bv",
            "simplify",
            "ackermannize_bv",
            "bit-blast",
            "sat",
        )
        return z3.Then(*steps, ctx=self.context).solver()

    def value(self, var: Expr, model: Any) -> Any:
        numeral = self.numeral(var, model)
        return numeral.as_signed_long() if var.type is INT else numeral.as_long()

    def translate(self, node: Expr, args: list[Formula]) -> Formula:
        op, kind = node.op, node.type
        if op is ops.VAR:
            width = kind.bits if kind.is_float else self.widths[node]
            return z3.BitVec(self.fresh_name(), width, self.context)
        if op is ops.CONST:
            width = kind.bits if kind.is_float else node.value.bit_length() + 1
            return z3.BitVecVal(node.value, width, self.context)
        if op is ops.WHERE:
            return z3.If(args[0], *(_aligned(args[1:]) if kind is INT else args[1:]))
        if op in COMPARISONS:
            return COMPARISONS[op](*(args if node.args[0].type is BOOL else _aligned(args)))
        if kind.is_float or node.args[0].type.is_float:
            return self._floating(node, args)
        for place in (1, 0)[: 1 + (op is ops.MUL)] if op in (ops.MUL, ops.DIV, ops.MOD) else ():
            if node.args[place].op is ops.SHL:
                return self._shifted(op, args[1 - place], args[place], node.args[place].args[1])
        result = self._integer(op, args)
        return _resize(result, self.widths[node]) if node in self.widths else result

    def _shifted(self, op: ops.Op, x: Formula, power: Formula, count: Expr) -> Formula:
        """A shifter is a far smaller circuit than a multiplier or a divider."""
        x, power = _aligned([x, power], power.size() * (op is ops.MUL))
        if op is ops.MOD:
            return x & power - 1
        places = self.images[count]
        places = z3.If(places < 0, z3.BitVecVal(0, places.size(), self.context), places)
        # No count exceeds `MAX_SHIFT`, so its low bits hold all of it.
        x = _resize(x, max(x.size(), _COUNT_BITS))
        places = _resize(_resize(places, _COUNT_BITS), x.size())
        return x << places if op is ops.MUL else x >> places

    def _integer(self, op: ops.Op, args: list[Formula]) -> Formula:
        match op:
            case ops.BITAND | ops.BITOR | ops.XOR | ops.INVERT:
                return op.apply(*_aligned(args))
            case ops.ADD | ops.SUB | ops.NEG:
                return op.apply(*_aligned(args, 1))
            case ops.MUL:
                return op.apply(*_aligned(args, min(a.size() for a in args)))
            # Like Python's, it has the divisor's sign. By zero it gives the dividend.
            case ops.MOD:
                a, b = _aligned(args)
                return a % b
            case ops.DIV:
                a, b = _aligned(args, 1)
                inexact_and_negative = z3.And(z3.SRem(a, b) != 0, (a < 0) != (b < 0))
                return z3.If(b == 0, b, z3.If(inexact_and_negative, a / b - 1, a / b))
            case ops.SHL:  # A core term shifts only the constant 1.
                count, one = _aligned([args[1], z3.BitVecVal(1, MAX_SHIFT + 2, self.context)])
                self.axioms.append(count <= MAX_SHIFT)
                longest = min(MAX_SHIFT, 1 << min(args[1].size() - 1, 8))
                return _resize(z3.If(count < 0, one, one << count), longest + 2)
        raise Unsupported

    def _floating(self, node: Expr, args: list[Formula]) -> Formula:
        family, kind, source, a = node.op.family, node.type, node.args[0].type, args[0]
        match family:
            case "fneg":
                return a ^ ieee.sign_mask(kind)
            case "fabs":
                return a & ~ieee.sign_mask(kind)
            case "bits":
                return z3.ZeroExt(1, a)
            case "from_bits":
                return _resize(a, kind.bits)
            case "pack":
                return z3.Concat(args[1], a)
            case "high_half" | "low_half":
                return _lanes(source, a)[family == "low_half"]
            case "fadd" | "fsub" | "fmul" | "fdiv" | "fma":
                rows = zip(*[_lanes(kind, x) for x in args], strict=True)
                lanes = [self._arithmetic(family, floats.lane_type(kind), *row) for row in rows]
                return z3.Concat(*lanes) if kind.lanes > 1 else lanes[0]
        if kind is BOOL:
            numbers = [self.number(source, x) for x in args]
            return _FLOAT_COMPARISONS[family](*numbers, self.context)
        if node.op.span:
            return self._truncated(self.number(source, a), node.op.span[1].bit_length() + 1)
        convert: Callable[..., Formula] = z3.fpSignedToFP if source is INT else z3.fpFPToFP
        number = a if source is INT else self.number(source, a)
        return self.pattern(kind, convert(self.nearest, number, self._sort(kind), self.context))

    def _sort(self, kind: Type) -> Any:
        return z3.FPSort(kind.exponent, kind.fraction + 1, self.context)

    def number(self, kind: Type, pattern: Formula) -> Formula:
        return z3.fpBVToFP(pattern, self._sort(kind), self.context)

    def pattern(self, kind: Type, number: Formula) -> Formula:
        """Returns bits for a number. A NaN's sign and payload are left free, as on hardware."""
        pattern = z3.FreshConst(z3.BitVecSort(kind.bits, self.context))
        self.axioms.append(self.number(kind, pattern) == number)
        return pattern

    def _arithmetic(self, family: str, kind: Type, *patterns: Formula) -> Formula:
        if family == "fsub":
            family, patterns = "fadd", (patterns[0], patterns[1] ^ ieee.sign_mask(kind))
        return self.pattern(kind, self.rounded(family, kind, *patterns))

    def rounded(self, family: str, kind: Type, *patterns: Formula) -> Formula:
        numbers = [self.number(kind, x) for x in patterns]
        return _ARITHMETIC[family](self.nearest, *numbers, self.context)

    def _truncated(self, number: Formula, bits: int) -> Formula:
        context, limit = self.context, 1 << bits - 1
        double = z3.Float64(context)
        x = z3.fpFPToFP(self.nearest, number, double, context)
        end = z3.FPVal(float(limit), None, double, context)
        whole = z3.fpToSBV(z3.RTZ(context), x, z3.BitVecSort(bits, context), context)
        whole = z3.If(z3.fpLEQ(x, z3.fpNeg(end, context), context), -limit, whole)
        return z3.If(z3.fpIsNaN(x, context), 0, z3.If(z3.fpGEQ(x, end, context), limit - 1, whole))


class SmallEncoding(BitVectorEncoding):
    """Refuses large multipliers and dividers, which Z3 takes seconds to build at any effort."""

    cells = 0

    def translate(self, node: Expr, args: list[Formula]) -> Formula:
        is_shift = any(
            a.op is ops.SHL or (a.op is ops.CONST and a.value.bit_count() == 1)
            for a in node.args[1:]
        )
        if node.op in (ops.MUL, ops.DIV, ops.MOD) and not is_shift:
            self.cells += args[0].size() * (args[1] if node.op is ops.MUL else args[0]).size()
        elif node.type.is_float and node.op.family not in floats.KEEPS_BITS and args:
            self.cells += node.type.bits**2 * (4 if node.op.family in ("fdiv", "fma") else 1)
        if self.cells > _MAX_CELLS:
            raise Unsupported
        return super().translate(node, args)


class SignEncoding(BitVectorEncoding):
    """Knows only how float arithmetic treats signs, and that `+` and `*` commute.

    That decides the rules which move signs about; comparing two 64-bit adders takes far longer.
    """

    def opaque(self, family: str, kind: Type, *patterns: Formula) -> Formula:
        sort = patterns[0].sort()
        return z3.Function(f"{family}_{kind}", *[sort] * (len(patterns) + 1))(*patterns)

    def rounded(self, family: str, kind: Type, *patterns: Formula) -> Formula:
        result = self._by_signs(family, kind, *patterns)
        if family != "fdiv":
            swapped = self._by_signs(family, kind, patterns[1], patterns[0], *patterns[2:])
            self.axioms.append(result == swapped)
        return result

    def _by_signs(self, family: str, kind: Type, a: Formula, b: Formula, *c: Formula) -> Formula:
        sign = ieee.sign_mask(kind)
        flip = (a if family == "fadd" else a ^ b) & sign
        others = [b ^ flip] if family == "fadd" else [b & ~sign, *(x ^ flip for x in c)]
        result = self.opaque(family, kind, a & ~sign, *others)
        if family == "fadd":
            signed = z3.If(result & ~sign == 0, a & b & sign, result ^ flip)
        elif (
            family == "fma"
        ):  # A zero may come from cancellation or from underflow, so its sign is unknown.
            zero = self.opaque(family, kind, a & ~sign | flip, b & ~sign, *c) & sign
            signed = z3.If(result & ~sign == 0, zero, result ^ flip)
        else:
            signed = result & ~sign | flip
        return self.number(kind, signed)
