"""The integer functions that SymPy lacks, or gets wrong."""

from __future__ import annotations

import operator
from typing import Any

import sympy


class Mod(sympy.Mod):  # type: ignore[misc]
    """A remainder around another. SymPy's printers find it by this name.

    SymPy 1.14 makes `Mod(2*Mod(x, 3)**2, 5)` of `Mod(2*Mod(x, 3), 5)` whenever it rebuilds the
    node, as `subs` and `pickle` do. This one evaluates numbers alone.
    """

    @classmethod
    def eval(cls, p: Any, q: Any) -> Any:
        return sympy.Mod(p, q) if p.is_Number and q.is_Number else None


class _Bitwise(sympy.Function):  # type: ignore[misc]
    nargs = 2
    is_integer = True
    _imp_: Any  # `lambdify` looks for this name.

    @classmethod
    def eval(cls, a: Any, b: Any) -> Any:
        return sympy.Integer(cls._imp_(int(a), int(b))) if a.is_Integer and b.is_Integer else None


class BitAnd(_Bitwise):
    _imp_ = operator.and_


class BitOr(_Bitwise):
    _imp_ = operator.or_


class BitXor(_Bitwise):
    _imp_ = operator.xor
