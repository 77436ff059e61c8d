"""Encodes float terms as in IEEE 754 but without rounding, which reassociation does not keep.

A value is a real number, an infinity or a NaN, and a zero has a sign. Leaving the special values
out would prove false rules, since `a / (1 / b)` is a number where `b` is zero.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, NamedTuple

import z3

from egraph_simp.smt.encoding import COMPARISONS, Encoding, Formula, Unsupported
from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.expr import Expr

_COMPARISONS = {f"f{op.name}": compare for op, compare in COMPARISONS.items()}


class _ExtendedReal(NamedTuple):
    nan: Formula
    infinite: Formula  # It is never true together with `nan`.
    negative: Formula
    number: Formula  # It means nothing unless the value is finite.

    @property
    def finite(self) -> Formula:
        return z3.Not(z3.Or(self.nan, self.infinite))

    @property
    def zero(self) -> Formula:
        return z3.And(self.finite, self.number == 0)


def _value(nan: Formula, infinite: Formula, negative: Formula, number: Formula) -> _ExtendedReal:
    return _ExtendedReal(nan, z3.And(infinite, z3.Not(nan)), negative, number)


def _negated(a: _ExtendedReal) -> _ExtendedReal:
    return a._replace(negative=z3.Not(a.negative), number=-a.number)


def _sum(a: _ExtendedReal, b: _ExtendedReal) -> _ExtendedReal:
    number = a.number + b.number
    negative = z3.If(number == 0, z3.And(a.negative, b.negative), number < 0)
    return _value(
        z3.Or(a.nan, b.nan, z3.And(a.infinite, b.infinite, a.negative != b.negative)),
        z3.Or(a.infinite, b.infinite),
        z3.If(a.infinite, a.negative, z3.If(b.infinite, b.negative, negative)),
        number,
    )


def _product(a: _ExtendedReal, b: _ExtendedReal) -> _ExtendedReal:
    return _value(
        z3.Or(a.nan, b.nan, z3.And(a.infinite, b.zero), z3.And(a.zero, b.infinite)),
        z3.Or(a.infinite, b.infinite),
        a.negative != b.negative,
        a.number * b.number,
    )


def _compared(family: str, a: _ExtendedReal, b: _ExtendedReal) -> Formula:
    compare, unordered = _COMPARISONS[family], z3.Or(a.nan, b.nan)
    one = z3.RealVal(1, a.number.ctx)
    ends = (z3.If(x.infinite, z3.If(x.negative, -one, one), 0) for x in (a, b))
    ordered = z3.If(z3.Or(a.infinite, b.infinite), compare(*ends), compare(a.number, b.number))
    return z3.If(unordered, family == "fne", ordered)


class RealEncoding(Encoding):
    """Encodes floats as extended reals.

    The lanes of a pair are alike, so one stands for both. `where` is not supported, since its
    condition could depend on a rounding.
    """

    def solver(self) -> Any:
        steps = ("simplify", "purify-arith", "elim-term-ite", "tseitin-cnf", "nlsat")
        return z3.Then(*steps, ctx=self.context).solver()

    def promise(self, terms: Iterable[Expr], allow: frozenset[str]) -> None:
        """States what `no_nans` and `no_infs` say of these floats."""
        for value in map(self, terms):
            self.axioms += [z3.Not(value.nan)] * ("no_nans" in allow)
            self.axioms += [z3.Not(value.infinite)] * ("no_infs" in allow)

    def differ(self, a: Expr, b: Expr, allow: frozenset[str]) -> None:
        """States that the two terms differ, other than in a NaN's payload."""
        x, y = self(a), self(b)
        signs = z3.And(x.negative != y.negative, z3.Or(x.infinite, "no_signed_zeros" not in allow))
        values = z3.Or(x.infinite != y.infinite, z3.And(x.finite, x.number != y.number), signs)
        self.axioms.append(z3.Or(x.nan != y.nan, z3.And(z3.Not(x.nan), values)))

    def value(self, var: Expr, model: Any) -> Any:
        *flags, numeral = (model.eval(part, model_completion=True) for part in self.images[var])
        nan, infinite, negative = map(z3.is_true, flags)
        ratio = numeral.approx(20) if z3.is_algebraic_value(numeral) else numeral
        size = math.nan if nan else math.inf if infinite else abs(ratio.as_fraction())
        size = math.inf if size > sys.float_info.max else float(size)
        return ieee.encode(var.type, -size if negative else size)

    def translate(self, node: Expr, args: list[Formula]) -> Formula:
        if node.type.is_float and not args:
            return self._variable() if node.op is ops.VAR else self._constant(node)
        match family := node.op.family:
            case "fneg":
                return _negated(*args)
            case "fabs":
                (a,) = args
                size = z3.If(a.negative, -a.number, a.number)
                return a._replace(negative=z3.BoolVal(False, self.context), number=size)
            case "fadd":
                return _sum(*args)
            case "fsub":
                return _sum(args[0], _negated(args[1]))
            case "fmul":
                return _product(*args)
            case "fdiv":
                return _product(args[0], self._inverse(args[1]))
            case "fma":
                return _sum(_product(args[0], args[1]), args[2])
        if family not in _COMPARISONS:
            raise Unsupported
        return _compared(family, *args)

    def _variable(self) -> _ExtendedReal:
        nan, infinite, negative = (z3.Bool(self.fresh_name() + s, self.context) for s in "nis")
        number = z3.Real(self.fresh_name(), self.context)
        self.axioms.append(z3.If(negative, number <= 0, number >= 0))
        return _value(nan, infinite, negative, number)

    def _constant(self, node: Expr) -> _ExtendedReal:
        if len(set(ieee.lanes(node.type, node.value))) > 1:
            raise Unsupported
        number = floats.values(node.type, node.value)[0]
        flags = math.isnan(number), math.isinf(number), math.copysign(1, number) < 0
        nan, infinite, negative = (z3.BoolVal(flag, self.context) for flag in flags)
        exact = Fraction(number) if math.isfinite(number) else 0
        return _ExtendedReal(nan, infinite, negative, z3.RealVal(exact, self.context))

    def _inverse(self, a: _ExtendedReal) -> _ExtendedReal:
        number = z3.Real(self.fresh_name(), self.context)
        is_plain = z3.And(a.finite, a.number != 0)
        self.axioms.append(z3.If(is_plain, number * a.number == 1, number == 0))
        return _ExtendedReal(a.nan, a.zero, a.negative, number)
