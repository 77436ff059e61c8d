"""Reads numbers and their powers, within the limit on a constant's size."""

from __future__ import annotations

import re
from decimal import Decimal, InvalidOperation

from egraph_simp.errors import Error
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const
from egraph_simp.terms.types import INT

_FLOAT = re.compile(r"(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]+)?")


class FloatLiteral(Decimal):
    """A float as it was written. It is rounded once, when its sibling gives it a type."""

    op = type = None


def number(token: str) -> Expr | FloatLiteral:
    try:
        if not token.isdigit() and len(token) < ops.MAX_BITS and _FLOAT.fullmatch(token):
            return FloatLiteral(token)
        value = int(token, 0) if len(token) < ops.MAX_BITS else 1 << ops.MAX_BITS
    except (ValueError, InvalidOperation):
        raise Error(f"'{token}' is not a number") from None
    return _within_limit(value)


def _within_limit(value: int) -> Expr:
    if value.bit_length() > ops.MAX_BITS:
        raise Error(f"a constant is beyond the limit of {ops.MAX_BITS} bits")
    return const(value)


def power(base: Expr, exponent: Expr) -> Expr:
    if any(a.op is not ops.CONST or a.type is not INT for a in (base, exponent)):
        raise Error("'**' takes integer constants only; write x*x for a square")
    if exponent.value < 0:
        raise Error("a negative exponent gives no integer")
    if exponent.value * (base.value.bit_length() - 1) > ops.MAX_BITS:
        return _within_limit(1 << ops.MAX_BITS)
    return _within_limit(base.value**exponent.value)
