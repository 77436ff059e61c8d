"""The two absent bounds, as integers that absorb arithmetic. `math.inf` would overflow beside an
integer of 1,024 bits.
"""

from __future__ import annotations

from typing import Any, NoReturn


class _Infinity(int):
    def __add__(self, other: int) -> int:
        return self

    __radd__ = __sub__ = __add__

    def __neg__(self) -> int:
        return MINUS if self is PLUS else PLUS

    def __rsub__(self, other: int) -> int:
        return -self

    def __mul__(self, other: int) -> int:
        return self if other > 0 else -self if other < 0 else 0

    __rmul__ = __floordiv__ = __mul__

    def __rshift__(self, count: int) -> int:  # mypyc turns `// 2` into this.
        return self

    def _refuse(self, *_: object) -> NoReturn:
        """The value that the class inherits must never reach a result."""
        raise TypeError("this operation takes finite bounds only")

    __rfloordiv__ = __mod__ = __rmod__ = __divmod__ = __rdivmod__ = __invert__ = _refuse
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _refuse
    __lshift__ = __rlshift__ = __rrshift__ = __pow__ = __rpow__ = _refuse
    __int__ = __float__ = __truediv__ = __rtruediv__ = bit_length = bit_count = _refuse

    def __abs__(self) -> int:
        return PLUS

    def __lt__(self, other: int) -> bool:
        return self is MINUS and other is not MINUS

    def __gt__(self, other: int) -> bool:
        return self is PLUS and other is not PLUS

    def __le__(self, other: int) -> bool:
        return self is MINUS or other is PLUS

    def __ge__(self, other: int) -> bool:
        return self is PLUS or other is MINUS

    def __eq__(self, other: Any) -> bool:
        return self is other

    def __ne__(self, other: Any) -> bool:
        return self is not other

    __hash__ = int.__hash__


# Compiled code would unbox a value that fits a machine word, and so lose its class.
PLUS: int = _Infinity(1 << 64)
MINUS: int = _Infinity(-1 << 64)
