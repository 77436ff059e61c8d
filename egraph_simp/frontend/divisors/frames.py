"""What a trace of a kernel finds: the calls that it makes, and its divisions."""

from __future__ import annotations

from dataclasses import dataclass, field

from egraph_simp.frontend.divisors.known import Known
from egraph_simp.frontend.divisors.store import Lvalue
from egraph_simp.frontend.parsing.tree import Entity, Extent, Syntax

LAMBDA = "Lambda"
"""A lambda that is traced at its calls is an entity of this kind, with its variable's name."""


@dataclass(eq=False)
class Activation:
    """A function, as one chain of calls from the kernel reaches it."""

    function: Entity
    call: Syntax | None = None
    caller: Activation | None = None
    this: Lvalue | None = None
    is_only_callee: bool = True  # The call reaches this text in every build and instance.
    is_open: bool = False  # Another build may reach another overload or instance, here or earlier.
    is_shut_in: bool = False  # The call stands in a lambda that would not capture a new variable.
    owner: Activation | None = None  # This constructor built the object of a member function.
    variables: dict[Entity, Lvalue] = field(default_factory=dict)

    @property
    def chain(self) -> tuple[Activation, ...]:
        return (*(self.caller.chain if self.caller else ()), self)

    @property
    def key(self) -> tuple[tuple[Extent | None, Extent], ...]:
        """It is the same for all instances of the kernel."""
        return tuple((f.call.extent if f.call else None, f.function.extent) for f in self.chain)


@dataclass(frozen=True)
class Quotient:
    """A `/`, `%`, `/=` or `%=`."""

    frame: Activation
    node: Syntax
    divisor: Known | None
    is_costly: bool = True  # It divides integers, and not by a constant.


@dataclass
class KernelTrace:
    frames: list[Activation] = field(default_factory=list)
    quotients: list[Quotient] = field(default_factory=list)
    # Sure divisors may count on these parameters of the template being wide integers.
    wide_parameters: list[str] = field(default_factory=list)
