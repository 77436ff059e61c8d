"""Float terms as real numbers, which is all that a reassociation can preserve."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import z3

from egraph_simp.smt.encoding import COMPARISONS, Encoding, Formula, Unsupported
from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.expr import Expr

_EXACT: Mapping[str, Callable[..., Formula]] = {
    "fadd": operator.add,
    "fsub": operator.sub,
    "fmul": operator.mul,
    "fdiv": operator.truediv,
    "fneg": operator.neg,
    "fma": lambda a, b, c: a * b + c,
    "fabs": lambda a: z3.If(a < 0, -a, a),
    **{f"f{op.name}": compare for op, compare in COMPARISONS.items()},
}


class RealEncoding(Encoding):
    """Takes terms of one lane. No divisor is zero.

    It takes no `where`, whose condition could single out a NaN or a zero divisor.
    """

    def solver(self) -> Any:
        return z3.Then(
            "simplify", "purify-arith", "elim-term-ite", "tseitin-cnf", "nlsat", ctx=self.context
        ).solver()

    def value(self, var: Expr, numeral: Formula) -> Any:
        ratio = numeral.approx(20) if z3.is_algebraic_value(numeral) else numeral
        return ieee.encode(var.type, float(ratio.as_fraction()))

    def translate(self, node: Expr, args: list[Formula]) -> Formula:
        if node.type.is_float and node.op is ops.VAR:
            return z3.Real(self.fresh_name(), self.context)
        if node.type.is_float and node.op is ops.CONST:
            number, *others = floats.values(node.type, node.value)
            if math.isfinite(number) and others in ([], [number]):
                return z3.RealVal(Fraction(number), self.context)
        if node.op.family not in _EXACT:
            raise Unsupported
        if node.op.family == "fdiv":
            self.axioms.append(args[1] != 0)
        return _EXACT[node.op.family](*args)
