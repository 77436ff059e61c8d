"""Words the error for operands of the wrong types."""

from __future__ import annotations

from egraph_simp.terms.types import BOOL, INT, Type


def mismatch(symbol: str, kinds: list[Type]) -> str:
    if symbol == "/" and kinds == [INT, INT]:
        return "'/' between integers is ambiguous: write a // b to round down, tdiv(a, b) as in C"
    found = f"'{symbol}' does not take ({', '.join(k.name for k in kinds)})"
    if symbol in ("and", "or", "not") or (symbol == "where" and kinds[0] is INT):
        return f"a number is used as a boolean: {found}; compare it, as in x != 0"
    if kinds == [BOOL, BOOL] and symbol in ("&", "|"):
        return f"{found}; in text, write {'and' if symbol == '&' else 'or'}"
    if BOOL in kinds and symbol != "where":
        return f"a boolean is used as a number: {found}; write where(p, 1, 0)"
    if len({*kinds} - {BOOL}) > 1 and (kind := next(k for k in kinds if k.is_float)).lanes == 1:
        remedy = f"convert with {kind}(...), or declare the variable's type"
        return f"{found}; nothing is converted implicitly, so {remedy}"
    return found
