"""Spells terms with fewer operators, so that the methods over the integers meet only these.

What is left: `+ - * // %`, `& | ^ ~`, `gcd`, `1 << n`, comparisons, logic and `where`.
"""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const, make, substitute, variable
from egraph_simp.terms.parser import parse

_A, _B = variable("a"), variable("b")
_ROUNDS_UP = "where(a%b != 0 and b != 0 and (a < 0) != (b < 0), 1, 0)"
_MEANINGS = {
    ops.MIN: parse("where(a < b, a, b)"),
    ops.MAX: parse("where(a < b, b, a)"),
    ops.ABS: parse("where(a < 0, -a, a)"),
    ops.CEILDIV: parse("a//b + where(a%b != 0 and b != 0, 1, 0)"),
    ops.TDIV: parse(f"a//b + {_ROUNDS_UP}"),
    ops.TMOD: parse(f"a%b - b*{_ROUNDS_UP}"),
}


def power(count: Expr) -> Expr:
    if count.op is ops.CONST and count.value <= ops.MAX_BITS:
        return const(ops.SHL.apply(1, count.value))
    return make(ops.SHL, const(1), count)


def edges(mask: int) -> list[int]:
    """Returns the places at which a run of ones starts or stops, the lowest first."""
    return [i for i in range(mask.bit_length() + 1) if (mask ^ mask << 1) >> i & 1]


def to_core(roots: Sequence[Expr]) -> list[Expr]:
    """Returns core terms that have the same values everywhere, with division total."""
    return substitute(roots, {}, _core_operation)


def _core_operation(op: ops.Op, *args: Expr) -> Expr:
    if op in _MEANINGS:
        return substitute([_MEANINGS[op]], {_A: args[0], _B: args[-1]})[0]
    if op is ops.SHL:
        return power(args[1]) if args[0] is const(1) else args[0] * power(args[1])
    return args[0] // power(args[1]) if op is ops.SHR else make(op, *args)
