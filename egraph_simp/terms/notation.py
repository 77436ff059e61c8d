"""Python's operators on terms. They look at their caller's frame, so they are never compiled.

`a in terms` and `(x == 0) or (x == 4)` both ask for the truth of an `==`. The first should say
whether two terms are the same, and the second must fail. Only a container compares and then tests
the outcome within one instruction of its caller.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from decimal import Decimal
from types import FrameType
from typing import Any, NoReturn, Self, SupportsIndex, TypeAlias, TypeVar

from egraph_simp.errors import Error
from egraph_simp.terms import ops
from egraph_simp.terms.types import BOOL, INT, Type

N = TypeVar("N", bound="Notation")
_Side: TypeAlias = "Notation | SupportsIndex | float | Decimal"

_latest = threading.local()
_ANYWHERE = 0, 0


def _forward(symbol: str) -> Callable[[N, _Side], N]:
    return lambda self, other: self._call(symbol, self, other)


def _reflected(symbol: str) -> Callable[[N, _Side], N]:
    return lambda self, other: self._call(symbol, other, self)


def _comparison(symbol: str) -> Callable[[Any, Any], Any]:
    def compare(self: Notation, other: Any) -> Any:
        try:
            term = self._call(symbol, self, other)
        except Error:
            return NotImplemented
        caller = sys._getframe(1)
        # A dataclass compares its fields there.
        is_of_fields = caller.f_code.co_name in ("__eq__", "__ne__")
        place = _ANYWHERE if is_of_fields else (id(caller), caller.f_lasti)
        # With a Python number, as in `x in (0, 4)`, a container gets no answer either.
        _latest.note = (id(term), place) if isinstance(other, Notation) else None
        return term

    return compare


def _is_asked_by_container(comparison: Notation, caller: FrameType) -> bool:
    places = (id(caller), caller.f_lasti), _ANYWHERE
    return getattr(_latest, "note", None) in [(id(comparison), place) for place in places]


class Notation:
    """The base of `Expr`, which supplies the fields and `_call`."""

    __slots__ = ()

    op: ops.Op
    args: tuple[Any, ...]
    type: Type
    value: Any

    def _call(self, symbol: str, *operands: Any) -> Self:
        raise NotImplementedError

    def __init__(self) -> None:
        raise Error("build a term with var, parse and Python's operators")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("terms are immutable")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("terms are immutable")

    __hash__ = object.__hash__
    __array_ufunc__ = None  # This makes NumPy's scalars defer to the reflected operators.

    __add__, __radd__ = _forward("+"), _reflected("+")
    __sub__, __rsub__ = _forward("-"), _reflected("-")
    __mul__, __rmul__ = _forward("*"), _reflected("*")
    __truediv__, __rtruediv__ = _forward("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _forward("//"), _reflected("//")
    __mod__, __rmod__ = _forward("%"), _reflected("%")
    __lshift__, __rlshift__ = _forward("<<"), _reflected("<<")
    __rshift__, __rrshift__ = _forward(">>"), _reflected(">>")
    __xor__, __rxor__ = _forward("^"), _reflected("^")
    __lt__, __le__ = _forward("<"), _forward("<=")
    __gt__, __ge__ = _forward(">"), _forward(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __and__(self, other: _Side) -> Self:
        return self._call("and" if self.type is BOOL else "&", self, other)

    def __rand__(self, other: _Side) -> Self:
        return self._call("and" if self.type is BOOL else "&", other, self)

    def __or__(self, other: _Side) -> Self:
        return self._call("or" if self.type is BOOL else "|", self, other)

    def __ror__(self, other: _Side) -> Self:
        return self._call("or" if self.type is BOOL else "|", other, self)

    def __invert__(self) -> Self:
        return self._call("not" if self.type is BOOL else "~", self)

    def __neg__(self) -> Self:
        return self._call("-", self)

    def __abs__(self) -> Self:
        return self._call("abs", self)

    def __bool__(self) -> bool:
        if self.op.symbol in ("==", "!="):
            a, b = self.args
            is_decided = a is b or a.op is ops.CONST is b.op
            if is_decided or _is_asked_by_container(self, sys._getframe(1)):
                return (a is b) == (self.op.symbol == "==")
        if self.op is ops.CONST and self.type in (INT, BOOL):
            return bool(self.value)
        raise Error(
            "a term has no truth value: write (a < b) & (b < c) for a < b < c, use &, | and ~ for"
            " and, or and not, take min, max and where from egraph_simp, and ask whether two"
            " terms are the same with `is`"
        )

    def __int__(self) -> int:
        if self.op is not ops.CONST or self.type is not INT:
            raise Error("only an integer constant converts to int")
        return int(self.value)


def writable(kind: type[N]) -> type[N]:
    """Returns a subclass of the same layout, whose instances can be made and filled in."""
    plain = {name: getattr(object, name) for name in ("__init__", "__setattr__", "__delattr__")}
    return type("Unfinished", (kind,), {"__slots__": (), **plain})
