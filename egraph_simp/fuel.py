"""Fuel counts work, never time, so a result does not depend on the machine."""

from __future__ import annotations

import math
import numbers

from egraph_simp.errors import Error

QUICK_FUEL = 1
"""Buys the normal form alone."""
DEFAULT_FUEL = 1000

_NUMBERS = int, float, numbers.Real


class OutOfFuel(Exception):
    """Abandons the step in progress. It never leaves the library."""


def checked(fuel: object) -> float:
    if isinstance(fuel, bool) or not isinstance(fuel, _NUMBERS):
        raise Error(f"fuel must be a number, not {fuel!r}")
    if fuel != fuel:
        raise Error("fuel is NaN; give a number from 0 to math.inf")
    if fuel < 0:
        raise Error("fuel is negative; give a number from 0 to math.inf")
    return float(fuel) if fuel < 1e300 else math.inf


class Meter:
    """The steps taken never depend on the limit, which only cuts them short.

    A run with more fuel therefore passes through every result of a run with less.
    """

    def __init__(self, limit: float = math.inf) -> None:
        self.limit = limit
        self.spent = 0.0

    def charge(self, amount: float) -> None:
        if self.spent + amount > self.limit:
            raise OutOfFuel
        self.spent += amount
