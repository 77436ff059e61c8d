"""The types of terms."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Type:
    """Types are singletons: compare them with `is`."""

    name: str

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return named, (self.name,)


INT = Type("int")
BOOL = Type("bool")
TYPES = {t.name: t for t in (INT, BOOL)}


def named(name: str) -> Type:
    return TYPES[name]
