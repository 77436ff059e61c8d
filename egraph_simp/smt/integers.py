"""Encodes core terms (see `core`) in Z3's unbounded integers.

Bitwise operators, symbolic shifts and gcd become uninterpreted functions, of which `lemmas` states
true facts. So "no model" is a proof, and a model is only a candidate.
"""

from __future__ import annotations

import itertools
from typing import Any

import z3

from egraph_simp.smt.core import edges
from egraph_simp.smt.encoding import COMPARISONS, Encoding, Formula, Unsupported
from egraph_simp.terms import custom, ops
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.types import INT

_AS_IN_PYTHON = (ops.ADD, ops.SUB, ops.MUL, ops.NEG)
# Z3 writes a power out factor by factor, even through remainders, and charges no effort for that.
_MAX_DEGREE = 256


class IntegerEncoding(Encoding):
    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self.seed = seed
        self.divisions: dict[tuple[Expr, Expr], tuple[Formula, Formula]] = {}
        self.degrees: dict[Expr, int] = {}
        self.sort = z3.IntSort(self.context)

    def solver(self) -> Any:
        # The default solver for nonlinear integers switches strategy by the clock.
        steps = ("simplify", "propagate-values", "solve-eqs", "smt")
        solver = z3.Then(*steps, ctx=self.context).solver()
        solver.set("random_seed", self.seed)
        return solver

    def value(self, var: Expr, model: Any) -> Any:
        return self.numeral(var, model).as_long()

    def function(self, name: str, *args: Formula) -> Formula:
        return z3.Function(name, *[self.sort] * (len(args) + 1))(*args)

    def translate(self, node: Expr, args: list[Formula]) -> Formula:
        op, degrees = node.op, [self.degrees.get(a, 0) for a in node.args]
        self.degrees[node] = sum(degrees) if op is ops.MUL else max(degrees, default=op is ops.VAR)
        if self.degrees[node] > _MAX_DEGREE:
            raise Unsupported
        if op is ops.WHERE:
            return z3.If(*args)
        if op in COMPARISONS:
            return COMPARISONS[op](*args)
        if node.type is not INT:
            raise Unsupported
        if op is ops.CONST:
            return z3.IntVal(node.value, self.context)
        if op is ops.VAR:
            return z3.Int(self.fresh_name(), self.context)
        if op in _AS_IN_PYTHON:
            return op.apply(*args)
        a, b = args[0], args[-1]
        match op:
            case ops.INVERT:
                return -a - 1
            case ops.DIV:
                return self._divide(*node.args)[0]
            case ops.MOD:
                return self._divide(*node.args)[1]
            case ops.SHL:  # A core term shifts only the constant 1.
                return self.function("power", b)
            case ops.BITAND:
                return self._conjoin(a, b)
            case ops.BITOR:
                return a + b - self._conjoin(a, b)
            case ops.XOR:
                return a + b - 2 * self._conjoin(a, b)
            case ops.GCD:
                return self.function("gcd", a, b)
            case custom.BIT_LENGTH:
                return self.function("bit_length", a)
        raise Unsupported

    def _divide(self, dividend: Expr, divisor: Expr) -> tuple[Formula, Formula]:
        """Returns the floor quotient and its remainder."""
        a, b = self.images[dividend], z3.simplify(self.images[divisor])
        if z3.is_int_value(b) and b.as_long() > 0:
            return a / b, a % b
        if (key := (dividend, divisor)) in self.divisions:
            return self.divisions[key]
        # Z3's own division stalls on symbolic divisors, and so do uninterpreted functions.
        quotient, remainder = (z3.Int(self.fresh_name() + s, self.context) for s in "qr")
        self.divisions[key] = quotient, remainder
        self.axioms += [
            a == quotient * b + remainder,
            z3.Implies(b > 0, z3.And(remainder >= 0, remainder < b)),
            z3.Implies(b < 0, z3.And(remainder <= 0, remainder > b)),
            z3.Implies(b == 0, quotient == 0),
        ]
        return quotient, remainder

    def _conjoin(self, a: Formula, b: Formula) -> Formula:
        """Encodes `a & b`, exactly if one of them is a literal."""
        for x, mask in ((a, z3.simplify(b)), (b, z3.simplify(a))):
            if z3.is_int_value(mask):
                return self._masked(x, mask.as_long())
        self.axioms.append(self.function("and", a, b) == self.function("and", b, a))
        return self.function("and", a, b)

    def _masked(self, x: Formula, mask: int) -> Formula:
        """Encodes `x & mask` as a difference of two remainders for each run of ones."""
        if mask < 0:
            return x - self._masked(x, ~mask)
        signs = itertools.cycle((-1, 1))
        fields = [next(signs) * (x % (1 << i)) for i in edges(mask)]
        return z3.Sum(z3.IntVal(0, self.context), *fields)
