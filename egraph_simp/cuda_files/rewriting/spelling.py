"""A machine term as a C expression, with the casts and brackets that it needs and no others."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from egraph_simp.cuda_files.rewriting.machine import (
    COMPARISONS,
    SHIFTS,
    TYPES,
    Instruction,
    of_width,
)
from egraph_simp.cuda_files.rewriting.selection import Unfit
from egraph_simp.frontend.syntax.expressions import PRECEDENCE, PREFIX, PRIMARY
from egraph_simp.terms import c_types, ops
from egraph_simp.terms.c_types import BOOL, Integer
from egraph_simp.terms.expr import FALSE, TRUE, Expr, postorder

_SUFFIXES = dict(zip(TYPES, ("", "u", "ll", "ull"), strict=True))
_CHOICE = PRECEDENCE["="]
_UNCLEAR = ("|", "^", "&", "<<", ">>")  # readers and compilers want their operands bracketed


class Code(NamedTuple):
    text: str
    type: Integer
    precedence: int = PRIMARY
    constant: int | None = None
    uncast: Code | None = None  # what it converts, if it is a cast
    operands: tuple[Code, str, Code] | None = None  # if it is a binary operator, and its sign

    def at(self, precedence: int) -> str:
        is_loose = self.precedence < precedence or (precedence >= PREFIX and self.text[0] == "-")
        return f"({self.text})" if is_loose else self.text

    def to(self, kind: Integer) -> Code:
        if self.constant is not None and kind in _SUFFIXES:
            return literal(kind.wrap(self.constant), kind)
        if self.type == kind:
            return self
        if self.uncast and self.type.bits >= kind.bits > 1:
            return self.uncast.to(kind)
        return Code(f"({kind.name}){self.at(PREFIX)}", kind, PREFIX, uncast=self)

    def converted(self, kind: Integer) -> str:
        """For a place that converts to `kind` by itself. A cast that drops bits is kept."""
        inner = self.uncast
        is_idle = inner and inner.type.bits <= self.type.bits == kind.bits
        return inner.text if inner and is_idle else self.text


def literal(value: int, kind: Integer | None = None) -> Code:
    kind = kind or next(k for k in TYPES if k.holds((value, value)))
    if kind.is_signed and value == kind.low:
        return Code(f"{value + 1}{_SUFFIXES[kind]} - 1", kind, PRECEDENCE["-"], value)
    digits = f"{value:#x}" if value > 0xFFFF and value & (value + 1) == 0 else str(value)
    return Code(digits + _SUFFIXES[kind], kind, PRIMARY if value >= 0 else PREFIX, value)


def spell(
    term: Expr, leaves: Mapping[Expr, Code], on_host: bool = False, has_min_max: bool = True
) -> Code:
    """`on_host`, it calls no function of CUDA's."""
    codes: dict[Expr, Code] = {}
    if term in leaves:
        return leaves[term]
    for node in postorder([term], leaves):
        codes |= {arg: leaves[arg] for arg in node.args if arg in leaves}
        if node.op is ops.CONST:
            is_truth = isinstance(node.value, bool)
            codes[node] = Code(str(node.value).lower(), BOOL) if is_truth else literal(node.value)
        elif node.op is ops.VAR:
            raise Unfit
        elif isinstance(node.op, Instruction):
            codes[node] = _instruction(
                node.op, [codes[arg] for arg in node.args], on_host, has_min_max
            )
        else:
            codes[node] = _logic(node, [codes[arg] for arg in node.args])
    return codes[term]


def _infix(sign: str, a: Code, b: Code, kind: Integer) -> Code:
    level = PRECEDENCE[sign]
    left, right = (PREFIX - 1, PREFIX) if sign in _UNCLEAR else (level, level + 1)
    if sign == "||":
        left = left if a.precedence == level else PRECEDENCE["&&"] + 1
        right = PRECEDENCE["&&"] + 1
    return Code(f"{a.at(left)} {sign} {b.at(right)}", kind, level, operands=(a, sign, b))


def _logic(node: Expr, codes: list[Code]) -> Code:
    if node.op is ops.NOT:
        return Code(f"!{codes[0].at(PREFIX)}", BOOL, PREFIX)
    if node.op is not ops.WHERE:
        a, b = (Code(code.at(PREFIX), BOOL) for code in codes)
        return _infix(node.op.symbol, a, b, BOOL)
    condition, then, otherwise = codes
    if node.args[2] is FALSE:
        return _infix("&&", condition, then, BOOL)
    if node.args[1] is TRUE:
        return _infix("||", condition, otherwise, BOOL)
    if (then.constant, otherwise.constant) == (1, 0):
        return condition.to(then.type)
    text = f"{condition.at(_CHOICE + 1)} ? {then.at(_CHOICE + 1)} : {otherwise.at(_CHOICE)}"
    return Code(text, then.type, _CHOICE)


def _instruction(op: Instruction, codes: list[Code], on_host: bool, has_min_max: bool) -> Code:
    sign, kind, a, b = op.symbol, op.type, codes[0], codes[-1]
    is_wide = kind.bits > 32
    match sign:
        case "cast":
            return a.to(kind)
        case "clz" if on_host:
            return Code(f"leading_zeros({a.to(kind).text})", kind)
        case "clz":
            return Code(f"__clz({a.to(kind).converted(kind)})", c_types.INT).to(kind)
        case "min" | "max" if on_host or not has_min_max:
            test = _infix("<" if sign == "min" else ">", a.to(kind), b.to(kind), BOOL)
            arms = f"{a.to(kind).at(_CHOICE + 1)} : {b.to(kind).at(_CHOICE)}"
            return Code(f"{test.text} ? {arms}", kind, _CHOICE)
        case "min" | "max":
            return Code(f"{sign}({a.to(kind).text}, {b.to(kind).text})", kind)
        case "divisor":
            return Code(f"{kind.name}({a.to(of_width(32, kind.is_signed)).converted(kind)})", kind)
        case "quotient":
            return Code(f"{b.text}.quotient({a.to(kind).converted(kind)})", kind)
        case "mulhi":
            name = "__umul64hi" if is_wide else "__umulhi"
            return Code(f"{name}({a.to(kind).converted(kind)}, {b.to(kind).converted(kind)})", kind)
    if sign in SHIFTS:
        return _infix(sign, a.to(kind), b, kind)
    if sign in COMPARISONS:
        a, b = (x if _acts_as(x, x, kind) else x.to(kind) for x in (a, b))
        return _infix(sign, a, b, BOOL)
    if sign == "-" and a.constant == 0 and kind.is_signed:
        return Code(f"-{b.to(kind).at(PREFIX)}", kind, PREFIX)
    if sign in "+*" and b.constant is None and a.constant is not None:
        a, b = b, a
    # A constant is spelt in the operator's type, and C's conversions may then do the rest.
    a, b = (x if x.constant is None else x.to(kind) for x in (a, b))
    bare = [
        x.uncast if x.uncast and x.uncast.type.bits == x.type.bits == kind.bits else x
        for x in (a, b)
    ]
    a, b = next(
        pair
        for pair in (
            (bare[0], bare[1]),
            (a, bare[1]),
            (a, b),
            (a.to(kind), b),
            (a, b.to(kind)),
            (a.to(kind), b.to(kind)),
        )
        if _acts_as(*pair, kind)
    )
    return _infix(sign, a, b, c_types.common(a.type, b.type))


def _acts_as(a: Code, b: Code, kind: Integer) -> bool:
    common = c_types.common(a.type, b.type)
    return (common.bits, common.is_signed) == (kind.bits, kind.is_signed)
