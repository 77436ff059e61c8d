"""The types of terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final


@dataclass(frozen=True, eq=False)
class Type:
    """Types are singletons: compare them with `is`."""

    name: str
    exponent: int = 0  # This counts the bits of a float's exponent field, and is 0 for other types.
    fraction: int = 0  # This counts the bits of its fraction field.
    lanes: int = 1

    @property
    def is_float(self) -> bool:
        return self.exponent > 0

    @property
    def bits(self) -> int:
        """Returns the whole width of a float type."""
        return (1 + self.exponent + self.fraction) * self.lanes

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return named, (self.name,)


INT: Final = Type("int")
BOOL: Final = Type("bool")
FLOAT16: Final = Type("float16", 5, 10)
BFLOAT16: Final = Type("bfloat16", 8, 7)
BFLOAT16X2: Final = Type("bfloat16x2", 8, 7, lanes=2)
FLOAT32: Final = Type("float32", 8, 23)
FLOAT64: Final = Type("float64", 11, 52)

SCALAR_FLOATS: Final = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
FLOATS: Final = (*SCALAR_FLOATS, BFLOAT16X2)
TYPES: Final = {t.name: t for t in (INT, BOOL, *FLOATS)}


def named(name: str) -> Type:
    return TYPES[name]
