"""What an operator is. Users' operators subclass it, so this module is never compiled."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from egraph_simp.terms.types import INT, Type

Typing = Callable[..., Type | None]
OPERATORS: dict[str, Op] = {}


@dataclass(frozen=True, eq=False)
class Op:
    """Operators are singletons: compare them with `is`."""

    name: str
    symbol: str  # This is the infix or prefix sign, or the function's name.
    arity: int
    typing: Typing  # It maps the operands' types to the result's, or to None for a mismatch.
    apply: Callable[..., Any]
    commutative: bool = False
    defined: Callable[[int], bool] | None = None  # It is applied to the last operand.
    span: tuple[int, int] | None = None  # The result has these bounds, whatever the operands.
    family: str = ""  # This is the name without the type in which a float operator's name ends.
    digest: int = field(init=False)
    on_integers: Type | None = field(init=False)  # This caches `typing(INT, INT)`.

    def __post_init__(self) -> None:
        object.__setattr__(self, "digest", zlib.crc32(self.name.encode()))
        object.__setattr__(self, "family", self.family or self.name)
        object.__setattr__(self, "on_integers", self.typing(INT, INT) if self.arity == 2 else None)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return named, (self.name,)


def named(name: str) -> Op:
    return OPERATORS[name]
