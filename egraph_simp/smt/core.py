"""Spells terms with fewer operators, so that the methods over the integers meet only these.

What is left: `+ - * // %`, `& | ^ ~`, `gcd`, `1 << n`, comparisons, logic and `where`.
"""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const, make, postorder, substitute, variable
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


def to_core(roots: Sequence[Expr]) -> list[Expr]:
    """Terms with the same values everywhere, division being total."""
    image: dict[Expr, Expr] = {}
    for node in postorder(roots):
        args = [image[a] for a in node.args]
        if node.op in _MEANINGS:
            (image[node],) = substitute([_MEANINGS[node.op]], {_A: args[0], _B: args[-1]})
        elif node.op is ops.SHL:
            image[node] = power(args[1]) if args[0] is const(1) else args[0] * power(args[1])
        elif node.op is ops.SHR:
            image[node] = args[0] // power(args[1])
        else:
            image[node] = make(node.op, *args) if args else node
    return [image[root] for root in roots]
