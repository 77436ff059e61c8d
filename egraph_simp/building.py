"""The functions that users build terms with, beside Python's operators."""

from __future__ import annotations

from egraph_simp.errors import Error
from egraph_simp.terms.expr import Expr, Operand, call
from egraph_simp.terms.inputs import Reader, Variables, declare


def var(name: str, low: int | type[bool] | str | None = None, high: int | None = None) -> Expr:
    """Makes an integer with inclusive bounds, or a variable of another type: `var("p", bool)`."""
    if isinstance(low, type | str):
        if high is not None:
            raise Error(f"{name} is given a type and a bound; only integers have bounds")
        return declare(name, low)
    return declare(name, (low, high))


def parse(text: str, variables: Variables | None = None) -> Expr:
    """Reads a term. A name that is not in `variables` is an unbounded integer."""
    if not isinstance(text, str):
        raise Error(f"parse takes text, not a {type(text).__name__}")
    return Reader(variables).read((), text)[1][0]


def where(condition: Operand, a: Operand, b: Operand) -> Expr:
    """Builds `a if condition else b`, in which only the chosen one is evaluated."""
    return call("where", condition, a, b)


def min(a: Operand, b: Operand, *more: Operand) -> Expr:
    return call("min", a, b, *more)


def max(a: Operand, b: Operand, *more: Operand) -> Expr:
    return call("max", a, b, *more)


def tdiv(a: Operand, b: Operand) -> Expr:
    """Builds C's `/`, which rounds towards zero."""
    return call("tdiv", a, b)


def tmod(a: Operand, b: Operand) -> Expr:
    """Builds C's `%`, which has the sign of `a`."""
    return call("tmod", a, b)


def ceildiv(a: Operand, b: Operand) -> Expr:
    return call("ceildiv", a, b)


def gcd(a: Operand, b: Operand) -> Expr:
    return call("gcd", a, b)


def fma(a: Operand, b: Operand, c: Operand) -> Expr:
    """Builds `a*b + c` on floats, rounded once."""
    return call("fma", a, b, c)
