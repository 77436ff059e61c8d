"""What clang found in a file, as plain values. Kinds have the names that libclang gives them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from egraph_simp.terms import c_types
from egraph_simp.terms.c_types import Integer

_FLOATS = ("Float", "Double", "LongDouble", "Half", "Float16", "BFloat16")
_OTHER_SCALARS = ("Pointer", "Enum", "Char_S", "Char_U", "Int128", "UInt128", "NullPtr")
CASTS = ("CStyleCastExpr", "CXXStaticCastExpr", "CXXFunctionalCastExpr")
DIVISIONS = ("/", "%", "/=", "%=")
FUNCTIONS = ("FunctionDecl", "CXXMethod", "CXXConstructor", "CXXConversion", "FunctionTemplate")


@dataclass(eq=False)
class CxxType:
    """A type with its typedefs resolved."""

    kind: str = "Invalid"
    name: str = ""  # It leaves out `const` and `volatile`.
    is_const: bool = False
    is_volatile: bool = False
    element: CxxType | None = None  # This is what it points to or holds, or an enum's integer.
    length: int = -1
    fields: tuple[Entity, ...] = ()  # Bit fields and mutable members are left out.
    size: int = -1  # A complete struct or union has this many bytes.
    offsets: Sequence[int] = ()  # Each of the `fields` starts at this byte.
    is_plain: bool = False  # It is a struct of just its `fields`, which is copied bit by bit.
    is_managed: bool = False  # It has a destructor or a copy constructor, or a part of it does.

    @cached_property
    def integer(self) -> Integer | None:
        return c_types.spelt(self.name.split())

    @property
    def is_scalar(self) -> bool:
        return self.integer is not None or self.kind in (*_FLOATS, *_OTHER_SCALARS)

    @property
    def is_reference(self) -> bool:
        return self.kind.endswith("Reference")

    @property
    def is_array(self) -> bool:
        return self.kind.endswith("Array")

    @property
    def is_dependent(self) -> bool:
        """Whether only an instance of the template knows it."""
        return self.kind in ("Dependent", "Unexposed", "Auto")


class Extent(NamedTuple):
    """Offsets count characters. Code from a macro's body has the extent of the macro's use."""

    file: str
    start: int
    end: int

    def holds(self, file: str, offset: int) -> bool:
        return file == self.file and self.start <= offset <= self.end


@dataclass(eq=False, repr=False)
class Entity:
    """Something that is declared: a variable, a function, a type, a member or a template."""

    kind: str
    name: str
    extent: Extent
    position: int  # This is the offset of its name.
    scope: str | None  # This qualifies it at file scope. It is None if nothing does.
    traits: frozenset[str]  # `libclang/tables.py` lists them, such as "system" and "global".
    type: CxxType = field(default_factory=CxxType)
    tree: Syntax | None = None  # What a system header declares has none.
    parameters: tuple[Entity, ...] = ()
    generics: Sequence[str] = ()  # A function template has these parameters.
    class_generics: Sequence[str] = ()  # The templates of the classes around it have these.
    # These decide what it means from outside its own text: the enumeration that counts up to it,
    # or parameters whose defaults stand in a prototype or in the head of a template.
    origins: tuple[Entity, ...] = ()
    pattern: Entity | None = None  # A function that is an instance has the text of this one.
    result: CxxType = field(default_factory=CxxType)

    @property
    def body(self) -> Syntax | None:
        parts = self.tree.parts if self.tree else ()
        return next((part for part in parts if part.kind == "CompoundStmt"), None)

    @property
    def runs_in_caller(self) -> bool:
        """Whether a call runs this very body in the calling thread, which a launch does not."""
        kinds = {part.kind for part in self.tree.parts} if self.tree else set()
        is_direct = "virtual" not in self.traits and "attribute(global)" not in kinds
        return is_direct and "CompoundStmt" in kinds


@dataclass(eq=False, repr=False)
class Syntax:
    """An expression, a statement, a declaration, or a name within one of them."""

    kind: str
    file: str
    start: int
    end: int
    type: CxxType = field(default_factory=CxxType)
    sign: str = ""
    value: int | None = None  # It is given for a literal, a `sizeof` and a named constant.
    entity: Entity | None = None  # The node names, calls or declares this.
    overloads: tuple[Entity, ...] = ()  # A template's instance will choose among these.
    # These are an expression's operands, a call's arguments or a variable's initialiser.
    operands: tuple[Syntax, ...] = ()
    parts: tuple[Syntax, ...] = ()  # These are all its other children.

    @property
    def extent(self) -> Extent:
        return Extent(self.file, self.start, self.end)

    @property
    def is_expression(self) -> bool:
        return self.type.kind != "Invalid"

    @property
    def is_implicit(self) -> bool:
        """Whether it has no text of its own, like a conversion or the read of a variable."""
        inner = self.operands
        is_wrapper = self.kind == "UnexposedExpr" and len(inner) == 1 and not self.parts
        return is_wrapper and (inner[0].start, inner[0].end) == (self.start, self.end)

    @property
    def is_load(self) -> bool:
        """Whether it reads a scalar. A step that adds a qualifier lets a reference bind to it."""
        kind = self.type
        return self.is_implicit and kind.is_scalar and not (kind.is_const or kind.is_volatile)

    @property
    def braced(self) -> Syntax | None:
        """This is the `x` of `{x}`, where the braces build nothing new, as in `int& r{x}`."""
        is_single = self.kind == "InitListExpr" and len(self.operands) == 1
        return (
            self.operands[0] if is_single and self.operands[0].type.name == self.type.name else None
        )

    @property
    def is_assignment(self) -> bool:
        return self.kind == "CompoundAssignOperator" or self.sign in ("=", "++", "--")

    @property
    def written(self) -> Syntax:
        """The expression without the implicit steps around it."""
        node = self
        while node.is_implicit:
            node = node.operands[0]
        return node

    @property
    def bare(self) -> Syntax:
        """The expression without the implicit steps and the brackets around it."""
        node = self.written
        while node.kind == "ParenExpr" and node.operands:
            node = node.operands[0].written
        return node

    def walk(self) -> Iterator[Syntax]:
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += (*node.operands, *node.parts)[::-1]


class Instance(NamedTuple):
    """An instance of a kernel template. Its nodes have the extents of the template's text."""

    signature: str
    entity: Entity | None  # Only the first few instances of a kernel have one.


@dataclass(frozen=True)
class Declaration:
    """One declaration at namespace scope, in the user's files."""

    extent: Extent
    kind: str
    names: tuple[str, ...]  # A member that is defined outside its class goes by the class's name.
    parts: frozenset[str]  # These are the kinds of its children, such as "attribute(device)".
    host_members: tuple[Extent, ...] = ()  # These member functions have no `__device__`.


@dataclass(frozen=True)
class Diagnostic:
    message: str
    is_error: bool
    is_system: bool  # It is about a line of a system header.
    places: tuple[tuple[str, int], ...]  # Its own file and offset come before those of its notes.


@dataclass(frozen=True)
class TranslationUnit:
    name: str
    texts: Mapping[str, str]  # These are the main file and the user's headers.
    # These are the main file's kernels and our probes, each with its instances.
    roots: Mapping[Entity, tuple[Instance, ...]]
    outline: tuple[Declaration, ...]
    macro_uses: Mapping[Extent, str]
    includes: Mapping[Extent, str]  # Each directive has the path that it leads to.
    skipped: tuple[Extent, ...]  # This build leaves these branches of `#if` out of the main file.
    diagnostics: tuple[Diagnostic, ...]
