"""The fixed-width integers of other languages, beside our unbounded ones."""

from __future__ import annotations

from typing import NamedTuple

Bounds = tuple[int | None, int | None]


class IntType(NamedTuple):
    """Types order by width, and unsigned above signed, as C converts them."""

    bits: int
    unsigned: bool = False

    @property
    def low(self) -> int:
        return 0 if self.unsigned else -(1 << self.bits - 1)

    @property
    def high(self) -> int:
        return self.low + (1 << self.bits) - 1

    @property
    def wraps(self) -> bool:
        """Otherwise overflow is undefined, and a correct program has none."""
        return self.unsigned or self.bits < 32

    def holds(self, bounds: Bounds) -> bool:
        return None not in bounds and not self.overflows(bounds)

    def overflows(self, bounds: Bounds) -> bool:
        """Whether a bound that is known lies outside the type."""
        (least, most), low, high = bounds, self.low, self.high
        return not (low <= (least or 0) <= high and low <= (most or 0) <= high)


INT32, UINT32 = IntType(32), IntType(32, unsigned=True)
INT64, UINT64 = IntType(64), IntType(64, unsigned=True)
