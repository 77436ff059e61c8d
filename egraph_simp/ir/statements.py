"""Defines the statements of a kernel.

Terms are pure and their variables never change: whatever reads memory is a statement that binds a
fresh variable, and a mutable scalar is a local buffer without a size. No two statements of a kernel
bind the same name. A variable's own bounds are a promise that holds wherever it is in scope.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from egraph_simp.errors import Error
from egraph_simp.terms.expr import TRUE, Expr, variable
from egraph_simp.terms.types import INT, TYPES, Type
from egraph_simp.terms.widths import Bounds, IntType, sized

USUAL_TRIPS = 16
"""How often a loop is taken to run, where nothing else is known."""


@dataclass(frozen=True)
class Scalar:
    """A type of storage. Only integers have bounds."""

    name: str
    integer: IntType | None = None

    @property
    def bounds(self) -> Bounds:
        return self.integer.range if self.integer else (None, None)

    @property
    def kind(self) -> Type:
        """Returns the type of a term that holds such a value."""
        return INT if self.integer else TYPES[self.name]

    @property
    def bytes(self) -> int:
        return (self.integer or self.kind).bits // 8 or 1

    def variable(self, name: str) -> Expr:
        return variable(name, self.kind, *self.bounds)


_INTEGERS = [sized(bits, is_signed) for is_signed in (True, False) for bits in (8, 16, 32, 64)]
SCALARS = {integer.name: Scalar(integer.name, integer) for integer in _INTEGERS}
SCALARS |= {kind.name: Scalar(kind.name) for kind in TYPES.values() if kind is not INT}


def scalar_named(name: str) -> Scalar:
    if not isinstance(name, str) or name not in SCALARS:
        raise Error(f"unknown type {name!r}; known: {', '.join(SCALARS)}")
    return SCALARS[name]


@dataclass(frozen=True)
class Buffer:
    """Global buffers may overlap each other. Shared and local ones overlap nothing."""

    name: str
    type: Scalar
    space: Literal["global", "shared", "local"] = "global"
    size: int | None = None  # A global buffer has none. Nor has a mutable scalar, whose index is 0.

    @property
    def is_scalar(self) -> bool:
        return self.space == "local" and self.size is None


class Provenance:
    """What a front end knows of a statement. Passes carry it along.

    Opaque text may keep values in locations of its own, such as C variables. These two methods
    say so, which lets dead text be removed.
    """

    def reads(self) -> Iterable[Hashable]:
        """Returns the locations that the text needs."""
        return ()

    def effects(self) -> Iterable[Hashable] | None:
        """Returns the locations that the text sets, or None if it may do more than that."""
        return None


@dataclass(frozen=True, eq=False)
class _Statement:
    origin: Provenance | None = field(default=None, kw_only=True)


@dataclass(frozen=True, eq=False)
class Let(_Statement):
    """Names a value. Passes look through it, and may move or drop it, unless it is opaque."""

    var: Expr
    value: Expr
    type: Scalar | None = None  # The value is promised to fit this type, unless the let moves.
    opaque: bool = False
    temporary: bool = False  # A pass chose the name, so a user's name for the value is better.


@dataclass(frozen=True, eq=False)
class Allocate(_Statement):
    """Brings a shared or local buffer into scope, with every element `fill` if that is given."""

    buffer: Buffer
    fill: Expr | None = None


@dataclass(frozen=True, eq=False)
class Load(_Statement):
    """Where `guard` is false, the index is not evaluated, nothing is read and `var` is zero."""

    var: Expr
    buffer: Buffer
    index: Expr
    guard: Expr = TRUE


@dataclass(frozen=True, eq=False)
class Store(_Statement):
    """An integer wraps around to the buffer's type, as in C."""

    buffer: Buffer
    index: Expr
    value: Expr


@dataclass(frozen=True, eq=False)
class Call(_Statement):
    """It may change any global or shared buffer and the local ones it is given, or never return."""

    function: str
    args: tuple[Expr | Buffer, ...]
    var: Expr | None = None
    type: Scalar | None = None  # This is the type of the result.
    # The bounds of each argument as it was built. They choose its C type, and so the overload.
    bounds: tuple[Bounds, ...] = ()


@dataclass(frozen=True, eq=False)
class Barrier(_Statement):
    """Waits for the block's other threads, as `__syncthreads()` does."""


@dataclass(frozen=True, eq=False)
class Assume(_Statement):
    """A promise that holds from here to the end of the block."""

    fact: Expr


@dataclass(frozen=True, eq=False)
class Jump(_Statement):
    kind: Literal["return", "break", "continue"]


@dataclass(frozen=True, eq=False)
class If(_Statement):
    condition: Expr
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True, eq=False)
class For(_Statement):
    """Loops over Python's `range`. The step is a negative constant, or is promised positive."""

    var: Expr
    start: Expr
    stop: Expr
    step: Expr
    body: Block
    unroll: bool = False
    type: Scalar | None = None
    trips: float = USUAL_TRIPS  # Costs are weighed as if it ran this often.


@dataclass(frozen=True, eq=False)
class Loop(_Statement):
    """Repeats until a jump leaves it."""

    body: Block


@dataclass(frozen=True, eq=False)
class Lazy:
    """A hole in opaque text that may not be evaluated, and never is unless `when` holds."""

    value: Expr
    when: Expr = TRUE


@dataclass(frozen=True, eq=False)
class Region:
    """A block in opaque text. It may not run; if it `repeats`, it may run many times."""

    body: Block
    repeats: bool = False
    defines: tuple[Expr, ...] = ()  # These variables are in scope in the body.
    facts: tuple[Expr, ...] = ()  # These hold in the body.


@dataclass(frozen=True, eq=False)
class Opaque(_Statement):
    """Text with terms as holes. It is never moved or merged, and dropped only as `origin` allows.

    A bare term is evaluated whenever the statement runs. Holes cannot use what it `defines`.
    """

    parts: tuple[str | Expr | Lazy | Region, ...]
    defines: tuple[Expr, ...] = ()  # These variables are in scope after it.
    jumps: bool = True  # The text may return, trap, or leave an enclosing loop's trip.
    # It may read or change these local buffers, and any that is not local.
    touches: tuple[Buffer, ...] = ()


Statement: TypeAlias = (
    Let | Allocate | Load | Store | Call | Barrier | Assume | Jump | If | For | Loop | Opaque
)
Block: TypeAlias = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Parameter:
    var: Expr
    type: Scalar


@dataclass(frozen=True, eq=False)
class Kernel:
    """`grid` and `block` hold three terms over the parameters. A grid of None is left to launch."""

    name: str
    parameters: tuple[Parameter | Buffer, ...]
    body: Block
    grid: tuple[Expr, ...] | None
    block: tuple[Expr, ...]
    preamble: str = ""  # This CUDA text defines the functions that it calls.
    allow: frozenset[str] = frozenset()  # It was optimised under these floating-point permissions.

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(self.parameter_names)})>"

    @property
    def parameter_names(self) -> list[str]:
        return [p.name if isinstance(p, Buffer) else p.var.value for p in self.parameters]


def check_kernel(given: object) -> None:
    if not isinstance(given, Kernel):
        raise Error(f"a {type(given).__name__} is not a kernel; a Builder's `build` gives one")
