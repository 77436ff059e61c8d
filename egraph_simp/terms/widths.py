"""The fixed-width integers of other languages, beside our unbounded ones."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeAlias

Bounds: TypeAlias = tuple[int | None, int | None]
"""Both bounds are inclusive, and None stands for one that is not known."""


@dataclass(frozen=True)
class IntType:
    """A two's complement type. Types order by width, and unsigned above signed, as C converts."""

    name: str
    bits: int
    is_signed: bool

    @cached_property
    def low(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @cached_property
    def high(self) -> int:
        return self.low + (1 << self.bits) - 1

    @property
    def range(self) -> tuple[int, int]:
        return self.low, self.high

    def holds(self, *ranges: Bounds) -> bool:
        for low, high in ranges:  # This is hot, and a loop is faster than `all`.
            if low is None or high is None or low < self.low or high > self.high:
                return False
        return True

    def overflows(self, bounds: Bounds) -> bool:
        """Returns whether a bound that is known lies outside the type."""
        return any(end is not None and not self.low <= end <= self.high for end in bounds)

    def wrap(self, value: int) -> int:
        return (value - self.low) % (1 << self.bits) + self.low

    def __lt__(self, other: IntType) -> bool:
        return (self.bits, other.is_signed) < (other.bits, self.is_signed)


@cache
def sized(bits: int, is_signed: bool) -> IntType:
    """Returns the type as NumPy and TVM name it."""
    return IntType(f"{'' if is_signed else 'u'}int{bits}", bits, is_signed)


INT32, UINT32 = sized(32, True), sized(32, False)
INT64, UINT64 = sized(64, True), sized(64, False)
INT128 = sized(128, True)


@dataclass(frozen=True)
class Machine:
    """The fixed-width arithmetic of the program that a variable came from."""

    own: IntType | None = None  # This is the variable's own type.
    # Results are written in this type, the widest in the converted input.
    work: IntType | None = None
    expands: bool = False  # The program multiplies sums out, and orders their terms as it likes.

    @staticmethod
    def widest(machines: Iterable[Machine | None]) -> Machine | None:
        if not (known := [machine for machine in machines if machine]):
            return None
        own = max((machine.own for machine in known if machine.own), default=None)
        work = max((machine.work for machine in known if machine.work), default=None)
        return Machine(own, work, any(machine.expands for machine in known))
