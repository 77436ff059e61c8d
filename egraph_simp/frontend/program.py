"""Defines how a C kernel is held in the kernel IR.

Integer variables dissolve into terms. All else stays text, in `Opaque` statements whose holes are
terms, and each statement's `origin` is one of the classes here. Where a variable's value is not
known as a term (a parameter, a loaded value, a loop's counter), a `Reading` gives that value a
variable of the IR, called an atom.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from egraph_simp.ir.passes.counters import Induction
from egraph_simp.ir.statements import Block, Opaque, Provenance, Region, Statement
from egraph_simp.terms import c_types
from egraph_simp.terms.c_types import Integer, Range
from egraph_simp.terms.expr import Expr, variable
from egraph_simp.terms.types import BOOL, INT

HARDWARE = ("threadIdx", "blockDim", "blockIdx", "gridDim")


@dataclass(frozen=True, eq=False)
class Variable:
    """A variable of the C program. Only those with a `type` have their values followed."""

    name: str
    type: Integer | None
    position: int = -1  # The offset of its declaration tells it from others of that name.
    is_const: bool = False
    is_parameter: bool = False
    is_static: bool = False  # It is a template's parameter, so the compiler will know it.
    element: str | None = None  # A pointer or an array holds this type.
    is_array: bool = False
    fields: Mapping[str, Variable] = field(default_factory=dict)  # An array's go by their index.
    layout: tuple[object, ...] = ()  # These are the declarations of a struct's own members.

    def leaves(self) -> list[Variable]:
        """Returns the variable itself if it is an integer, and else the integers within it."""
        inner = [leaf for member in self.fields.values() for leaf in member.leaves()]
        return inner if self.type is None else [self]


@dataclass(frozen=True)
class Hole:
    """An integer expression of the source."""

    term: Expr  # This is the term as it was written, before any rewriting.
    type: Integer
    line: int = 0  # It is 0 for a term that a pass made, about which C promises nothing.
    keeps_type: bool = True  # Without this, any type that holds the value will do.
    precedence: int = 0  # What binds less tightly needs brackets here.
    base: str | None = None  # If given, the hole is the whole of `base[term]`.


@dataclass(frozen=True, eq=False)
class Spot:
    """A place where the source computes an integer, with all that is known there."""

    start: int
    end: int
    hole: Hole
    is_expression: bool  # Another expression for the hole may stand between the two offsets.
    facts: tuple[Expr, ...]
    holders: Mapping[Variable, Expr]  # These can be named there, and have these values.
    owners: Mapping[Variable, Variable]  # Each holder is this variable, or a part of it.
    named: frozenset[Variable]  # The text names these holders.


@dataclass(frozen=True)
class Text(Provenance):
    """A statement, or an expression in the head of one."""

    holes: tuple[Hole, ...] = ()
    mentions: tuple[Variable, ...] = ()  # The text names these outside its holes.
    writes: tuple[str, ...] = ()  # These names mean something else afterwards.
    hides: tuple[str, ...] = ()  # These names may mean something else even while it runs.
    only_for: tuple[Variable, ...] | None = None  # It has no effect but to set these.
    shares_line: bool = False
    declares: tuple[Variable, ...] = ()  # References are left out, as a write is a use of one.

    def reads(self) -> Iterable[Hashable]:
        return _values_of(self.mentions)

    def effects(self) -> Iterable[Hashable] | None:
        if self.only_for is None:
            return None
        return [(v, "declared" if v.name in self.hides else "assigned") for v in self.only_for]


@dataclass(frozen=True)
class Verbatim(Text):
    """A statement that is not looked into. Unlike other text, it has its own semicolon."""


@dataclass(frozen=True)
class Assignment(Text):
    """Sets the one variable of `only_for` to its hole; declares it, if there are `specifiers`."""

    specifiers: str | None = None

    @property
    def target(self) -> Variable:
        assert self.only_for
        return self.only_for[0]


@dataclass(frozen=True)
class Branch(Text):
    """The parts are those of the condition, then two regions."""

    keyword: str = "if"
    is_braced: bool = True


@dataclass(frozen=True)
class Wrap(Text):
    """Marks a `Let` whose variable is its value wrapped around to the type of the one hole."""


@dataclass(frozen=True)
class Reading(Provenance):
    """Defines an atom as the present value of a variable."""

    variable: Variable
    runs: float = 1  # A thread gets here about this often.
    is_first: bool = False  # No assignment has happened yet.
    definition: Expr | None = None  # This was just assigned, if the variable is kept on purpose.
    least_runs: float = 1  # A thread that gets here does so at least this often.

    def reads(self) -> Iterable[Hashable]:
        return [(self.variable, "declared")] if self.is_first else _values_of([self.variable])

    def effects(self) -> Iterable[Hashable]:
        return ()


@dataclass(frozen=True)
class Remark(Provenance):
    """The comments, blank lines and directives between two statements."""

    text: str
    about: Variable | None = None  # It opens with a comment on the line that sets this variable.


@dataclass(frozen=True)
class Braces(Provenance):
    """A block. Around a `for`, it holds the initialisation and then the loop."""

    is_for: bool = False

    def effects(self) -> Iterable[Hashable]:
        return ()


@dataclass(frozen=True)
class Repeat(Provenance):
    """A loop. Its parts are three regions: the test, the body and the update."""

    keyword: str
    pragmas: tuple[str, ...] = ()
    mentions: tuple[Variable, ...] = ()
    counters: tuple[Induction, ...] = ()
    may_break: bool = False

    def reads(self) -> Iterable[Hashable]:
        return _values_of(self.mentions)


@dataclass(frozen=True)
class Note:
    """Something that the author may want to know."""

    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


@dataclass(frozen=True)
class Program:
    """A kernel's body, and what is needed to print another in its place."""

    body: Block
    limits: Mapping[Expr, Range]  # These hold wherever the source uses the exact value of the term.
    # Wherever these terms stand, the source computes them in a signed type of at most so many bits.
    signed_bits: Mapping[Expr, float]
    names: Mapping[Expr, str]  # Variables with these names held the terms.
    parameters: tuple[Variable, ...]
    divisions: Mapping[tuple[Expr, ...], Integer]  # The source divides these operands in this type.
    spots: tuple[Spot, ...]


def _values_of(variables: Iterable[Variable]) -> list[Hashable]:
    """A variable's declaration and its assignments are two locations, since either may be dead."""
    return [(v, part) for v in variables for part in ("declared", "assigned")]


def atom(name: str, serial: int, kind: Integer, bounds: Range = (None, None)) -> Expr:
    """Returns an IR variable.

    The serial number keeps apart the values that one C variable takes.
    """
    name = f"{name}[{serial}]"
    if kind is c_types.BOOL:
        return variable(name, BOOL)
    low, high = c_types.intersection(bounds, (kind.low, kind.high))
    assert low is not None and high is not None
    return variable(name, INT, low, max(low, high))  # An empty range is never reached.


def reading(value: Expr, origin: Reading) -> Opaque:
    return Opaque((), (value,), jumps=False, origin=origin)


def assignment(
    target: Variable, term: Expr, specifiers: str | None = None, line: int = 0
) -> Opaque:
    assert target.type is not None
    hole = Hole(term, target.type, line)
    names = (target.name,)
    origin = Assignment((hole,), writes=names, only_for=(target,))
    if specifiers is not None:
        origin = replace(origin, hides=names, declares=(target,), specifiers=specifiers)
    return Opaque((term,), jumps=False, origin=origin)


def loop(origin: Repeat, *blocks: Iterable[Statement]) -> Opaque:
    """Returns a loop of the blocks for its test, its body and its update."""
    return Opaque(tuple(Region(tuple(block), repeats=True) for block in blocks), origin=origin)


def braces(body: Block, is_for: bool = False) -> Opaque:
    return Opaque((Region(body),), origin=Braces(is_for))
