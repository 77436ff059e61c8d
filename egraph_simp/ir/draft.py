"""Holds a kernel's body while it is written: the open blocks, and what is in scope in them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NoReturn

from egraph_simp.errors import Error
from egraph_simp.ir import threads
from egraph_simp.ir.statements import Block, Buffer, If, Load, Scalar, Statement, Store
from egraph_simp.ir.variables import Names
from egraph_simp.terms import ops
from egraph_simp.terms.expr import NAME, Expr, Operand, const, float_const, variables_of
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.types import INT, Type

MAX_NESTING = 64


@dataclass
class _Open:
    is_loop: bool = False
    statements: list[Statement] = field(default_factory=list)
    bound: list[Expr | Buffer] = field(default_factory=list)


class Draft:
    def __init__(self, name: str) -> None:
        self.name, self.names = name, Names()
        self._open = [_Open()]
        self._visible: set[Expr | Buffer] = set(threads.BUILT_IN)
        self._ended: set[Expr | Buffer] = set()

    def body(self) -> Block:
        if len(self._open) > 1:
            raise Error("build was called inside a with block")
        return tuple(self._open[0].statements)

    @property
    def is_in_loop(self) -> bool:
        return any(block.is_loop for block in self._open)

    def add(self, statement: Statement, *bound: Expr | Buffer) -> None:
        self._open[-1].statements.append(statement)
        self._open[-1].bound += bound
        self._visible.update(bound)

    def add_parameter(self, parameter: Expr | Buffer) -> None:
        self._visible.add(parameter)

    @contextmanager
    def block(self, index: Expr | None = None) -> Iterator[list[Statement]]:
        """Collects the statements of a branch, or of the loop over `index`."""
        if len(self._open) > MAX_NESTING:
            raise Error(f"blocks are nested more than {MAX_NESTING} deep")
        block = _Open() if index is None else _Open(is_loop=True, bound=[index])
        self._open.append(block)
        self._visible.update(block.bound)
        try:
            yield block.statements
        finally:
            self._open.pop()
            self._visible.difference_update(block.bound)
            self._ended.update(block.bound)

    def last(self) -> Statement | None:
        """Returns the latest statement of the innermost block."""
        return next(reversed(self._open[-1].statements), None)

    def add_else(self, branch: If, otherwise: Block) -> None:
        self._open[-1].statements[-1] = replace(branch, otherwise=otherwise)

    def claim(self, name: str) -> str:
        return self.names.claim(checked_name(name))

    def result(self, source: str, scalar: Scalar) -> Expr:
        """Returns a variable for what a load or a call gives."""
        # No name of the user's has a dot, so none is used up.
        return scalar.variable(self.names.variable(scalar.kind, f"{source}.v").value)

    def term(self, value: Operand | Array | Mutable, kind: Type | None, what: str) -> Expr:
        """Returns `value` as a term that may stand here. `what` names its role, for errors."""
        if isinstance(value, Mutable | Array):
            reading = ".value" if isinstance(value, Mutable) else "[index]"
            raise Error(f"{what} is {value!r}; read it with {value._buffer.name}{reading}")
        try:
            term = const(value, kind) if kind and kind.is_float else const(value)
        except Error as cause:
            raise Error(f"{what}: {cause}") from None
        if kind and kind.is_float and term.op is ops.CONST and term.type is INT:
            term = float_const(kind, term.value)
        if kind and term.type is not kind:
            found = f"{excerpt(term)} is of type {term.type}"
            raise Error(f"{what} must be of type {kind}, but {found}")
        for var in variables_of([term]):
            self._check_scope(var, f"{what} uses ")
        return term

    def argument(self, value: Operand | Array, what: str) -> Expr | Buffer:
        if not isinstance(value, Array):
            return self.term(value, None, what)
        self._check_scope(value._buffer)
        return value._buffer

    def load(self, buffer: Buffer, index: Operand) -> Expr:
        where = self._index(buffer, index)
        var = self.result(buffer.name, buffer.type)
        self.add(Load(var, buffer, where), var)
        return var

    def store(self, buffer: Buffer, index: Operand, value: Operand) -> None:
        term = self.term(value, buffer.type.kind, f"a value stored in {buffer.name}")
        self.add(Store(buffer, self._index(buffer, index), term))

    def _index(self, buffer: Buffer, index: Operand) -> Expr:
        self._check_scope(buffer)
        term = self.term(index, INT, f"an index into {buffer.name}")
        if term.op is ops.CONST and not 0 <= term.value < (buffer.size or math.inf):
            raise Error(f"the index {term} is outside {buffer.name}")
        return term

    def _check_scope(self, item: Expr | Buffer, context: str = "") -> None:
        if item in self._visible:
            return
        name = item.name if isinstance(item, Buffer) else item.value
        if source := re.fullmatch(r"([^.]+)\.v[0-9]+", name):
            name = f"a value from {source[1]}"
        which = ", which" if context else ""
        if item in self._ended:
            raise Error(f"{context}{name}{which} is out of scope: its block has ended")
        raise Error(f"{context}{name}{which} does not belong to the kernel {self.name}")


def checked_name(name: str) -> str:
    if not isinstance(name, str) or not NAME.fullmatch(name) or "." in name or "[" in name:
        raise Error(f"{name!r} is not a valid name")
    return name


class Array:
    """`x[i]` loads here and now, unless only a lazy operand needs it; `x[i] = v` stores."""

    def __init__(self, draft: Draft, buffer: Buffer) -> None:
        self._draft, self._buffer = draft, buffer

    def __getitem__(self, index: Operand) -> Expr:
        return self._draft.load(self._buffer, index)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        self._draft.store(self._buffer, index, value)

    def __iter__(self) -> NoReturn:
        # Python would otherwise load x[0], x[1], ... for ever.
        raise Error(f"{self._buffer.name} cannot be iterated over; index it in a loop")

    def __repr__(self) -> str:
        return f"the array {self._buffer.name}"


class Mutable:
    """`.value` is what it holds at this point of the kernel."""

    __slots__ = ("_buffer", "_draft")

    def __init__(self, draft: Draft, buffer: Buffer) -> None:
        self._draft, self._buffer = draft, buffer

    @property
    def value(self) -> Expr:
        return self._draft.load(self._buffer, 0)

    @value.setter
    def value(self, value: Operand) -> None:
        self._draft.store(self._buffer, 0, value)

    def __index__(self) -> NoReturn:
        # Terms ask this of an operand that is not a term, as in `total + x[i]`.
        raise Error(f"{self!r} is not a term; read and write it as {self._buffer.name}.value")

    def __bool__(self) -> NoReturn:
        # Python's `if flag:` would otherwise always be taken.
        raise Error(f"{self!r} has no truth value; write `with if_({self._buffer.name}.value)`")

    def __repr__(self) -> str:
        return f"the mutable scalar {self._buffer.name}"
