"""Builds a kernel statement by statement, and refuses a malformed one at the line that is wrong."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager as Entered
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn, TypeAlias, TypeVar

from egraph_simp.errors import Contradiction, Error
from egraph_simp.kernel import ir, threads
from egraph_simp.kernel.demand import guard_loads
from egraph_simp.kernel.scope import Scope, opening_facts
from egraph_simp.kernel.structure import (
    ONE,
    ZERO,
    Names,
    Substitution,
    rewritten,
    transformed,
    zero_of,
)
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, Operand, const, float_const, variable, variables_of
from egraph_simp.terms.types import BOOL, INT, Type

Shape: TypeAlias = "Operand | Sequence[Operand]"
T = TypeVar("T")

MAX_NESTING = 64
_C_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass
class _Open:
    """A block that is still being written."""

    is_loop: bool = False
    statements: list[ir.Statement] = field(default_factory=list)
    bound: list[Expr | ir.Buffer] = field(default_factory=list)


class Builder:
    """Each method adds a statement to the innermost open `with` block.

    >>> k = Builder("twice")
    >>> n, x = k.parameter("n", "int32"), k.buffer("x", "float32")
    >>> with k.loop("i", k.threadIdx.x, n, k.blockDim.x) as i:
    ...     x[i] *= 2
    >>> kernel = k.build(grid=1, block=128)
    """

    threadIdx, blockDim = threads.THREAD_IDX, threads.BLOCK_DIM
    blockIdx, gridDim = threads.BLOCK_IDX, threads.GRID_DIM

    def __init__(self, name: str, *, preamble: str = "") -> None:
        """`preamble` is CUDA text that defines the functions which the kernel calls."""
        if not isinstance(preamble, str):
            raise Error(f"the preamble must be CUDA text, not {type(preamble).__name__}")
        self._name, self._preamble = _c_name(name, "a kernel"), preamble
        self._parameters: list[ir.Parameter | ir.Buffer] = []
        self._open = [_Open()]
        self._names, self._expand = Names(), Substitution()
        self._visible: set[Expr | ir.Buffer] = set(threads.BUILT_IN)
        self._ended: set[Expr | ir.Buffer] = set()
        self._unentered: dict[object, str] = {}
        self._lone_if: ir.If | None = None  # the one that an `else_` would belong to

    def parameter(
        self, name: str, type: str = "int32", low: int | None = None, high: int | None = None
    ) -> Expr:
        """A scalar argument. `low` and `high` are inclusive, and narrow the type's own range."""
        scalar = ir.scalar_named(type)
        low, high = _bound(name, scalar, low, scalar.low), _bound(name, scalar, high, scalar.high)
        var = variable(self._parameter_name(name), scalar.kind, low, high)
        self._parameters.append(ir.Parameter(var, scalar))
        self._visible.add(var)
        return var

    def buffer(self, name: str, type: str) -> Array:
        """A pointer argument. It may overlap the others."""
        scalar = ir.scalar_named(type)
        buffer = ir.Buffer(self._parameter_name(name), scalar)
        self._parameters.append(buffer)
        self._visible.add(buffer)
        return Array(self, buffer)

    def shared(self, name: str, type: str, size: int) -> Array:
        """An array in the block's shared memory, with no initial value."""
        return Array(self, self._allocate(name, type, "shared", _size(name, size), None))

    def local(self, name: str, type: str, size: int, fill: Operand | None = None) -> Array:
        """An array of the thread's own. Every element starts as `fill`, or zero."""
        return Array(self, self._allocate(name, type, "local", _size(name, size), fill))

    def mutable(self, name: str, type: str, value: Operand | None = None) -> Mutable:
        """A scalar of the thread's own, which is read and written as `.value`."""
        return Mutable(Array(self, self._allocate(name, type, "local", None, value)))

    def let(self, name: str, value: Operand) -> Expr:
        term = self._term(value, None, f"the value of {name}")
        var = variable(self._claim(name), term.type)
        self._add(ir.Let(var, term), var)
        self._expand[var] = self._expand(term)
        return var

    def opaque(self, name: str, value: Operand) -> Expr:
        """An int32 whose value is never looked at, so nothing that uses it is folded."""
        term, scalar = self._term(value, INT, f"the value of {name}"), ir.SCALARS["int32"]
        var = scalar.variable(self._claim(name))
        self._add(ir.Let(var, term, scalar, opaque=True), var)
        return var

    def assume(self, fact: Operand) -> None:
        """Promises that `fact` holds from here to the end of the block."""
        self._add(ir.Assume(self._term(fact, BOOL, "an assumption")))

    def call(self, function: str, *args: Operand | Array, returns: str | None = None) -> Any:
        """Calls a device function. The result is a term if `returns` names its type."""
        what = f"an argument of {_c_name(function, 'a function')}"
        given = [
            self._seen(arg._buffer) if isinstance(arg, Array) else self._term(arg, None, what)
            for arg in args
        ]
        if returns is None:
            return self._add(ir.Call(function, tuple(given)))
        scalar = ir.scalar_named(returns)
        var = self._result(function, scalar)
        self._add(ir.Call(function, tuple(given), var, scalar), var)
        return var

    def barrier(self) -> None:
        self._add(ir.Barrier())

    def return_(self) -> None:
        self._add(ir.Jump("return"))

    def break_(self) -> None:
        self._leave("break")

    def continue_(self) -> None:
        self._leave("continue")

    def loop(self, name: str, *bounds: Operand, unroll: bool = False) -> Entered[Expr]:
        """`bounds` are those of `range`. A step that is not a constant must be positive."""
        return self._expected("loop", self._loop(name, bounds, unroll))

    def if_(self, condition: Operand) -> Entered[None]:
        return self._expected("if_", self._if(condition))

    def else_(self) -> Entered[None]:
        return self._expected("else_", self._else())

    def build(self, *, block: Shape, grid: Shape | None = None) -> ir.Kernel:
        """The launch shape is up to three terms over the parameters; the grid may be left open."""
        if len(self._open) > 1:
            raise Error("build was called inside a with block")
        for method in self._unentered.values():
            raise Error(f"{method} was called without `with`")
        kernel = ir.Kernel(
            self._name,
            tuple(self._parameters),
            guard_loads(tuple(self._open[0].statements)),
            None if grid is None else self._shape(grid, "grid"),
            self._shape(block, "block"),
            self._preamble,
        )
        narrow = Substitution()
        for var, value in threads.narrowed(kernel).items():
            narrow[var] = value
        count = math.prod(n.value for n in kernel.block if n.op is ops.CONST)
        if count > threads.MAX_THREADS:
            raise Error(f"a block has {count} threads, but at most {threads.MAX_THREADS} fit")
        body = transformed(kernel.body, lambda statement: [rewritten(statement, narrow)])
        if not opening_facts(body, threads.launch_facts(kernel)).is_reachable():
            raise Contradiction(f"the ranges, launch shape and assumptions of {self._name} clash")
        return replace(kernel, body=body)

    def _expected(self, method: str, block: Entered[T]) -> Entered[T]:
        """Without its `with`, a guard would silently guard nothing."""
        self._unentered[block] = method

        @contextmanager
        def entered() -> Iterator[T]:
            del self._unentered[block]
            with block as value:
                yield value

        return entered()

    @contextmanager
    def _loop(self, name: str, bounds: Sequence[Operand], unroll: bool) -> Iterator[Expr]:
        if not 1 <= len(bounds) <= 3:
            raise Error(f"the loop over {name} takes stop, or start, stop and perhaps step")
        terms = [self._term(bound, INT, f"a bound of the loop over {name}") for bound in bounds]
        start, stop, step = (ZERO, *terms, ONE) if len(terms) == 1 else (*terms, ONE)[:3]
        if step is ZERO:
            raise Error(f"the step of the loop over {name} is zero")
        if step.op is not ops.CONST and Scope.of().proves(self._expand(step) <= 0):
            raise Error(f"the step of the loop over {name} is neither positive nor a plain number")
        var = variable(self._claim(name))
        with self._block(_Open(is_loop=True, bound=[var])) as body:
            yield var
        self._add(ir.For(var, start, stop, step, tuple(body), bool(unroll)))

    @contextmanager
    def _if(self, condition: Operand) -> Iterator[None]:
        test = self._term(condition, BOOL, "a condition")
        with self._block(_Open()) as body:
            yield
        self._add(branch := ir.If(test, tuple(body)))
        self._lone_if = branch

    @contextmanager
    def _else(self) -> Iterator[None]:
        if (branch := self._lone_if) is None:
            raise Error("else_ must come straight after the block of an if_")
        with self._block(_Open()) as body:
            yield
        self._open[-1].statements[-1] = replace(branch, otherwise=tuple(body))

    def _shape(self, shape: Shape, what: str) -> tuple[Expr, ...]:
        extents = list(shape) if isinstance(shape, Sequence) else [shape]
        if not 1 <= len(extents) <= 3:
            raise Error(f"the {what} has {len(extents)} extents; give one, two or three")
        terms = [self._term(extent, INT, f"an extent of the {what}") for extent in extents]
        known = {p.var for p in self._parameters if isinstance(p, ir.Parameter)}
        for var in variables_of(terms):
            if var not in known:
                raise Error(f"the {what} may depend only on parameters, not on {var}")
        return (*terms, ONE, ONE)[:3]

    @contextmanager
    def _block(self, block: _Open) -> Iterator[list[ir.Statement]]:
        if len(self._open) > MAX_NESTING:
            raise Error(f"blocks are nested more than {MAX_NESTING} deep")
        self._open.append(block)
        self._visible.update(block.bound)
        self._lone_if = None
        try:
            yield block.statements
        finally:
            self._open.pop()
            self._visible.difference_update(block.bound)
            self._ended.update(block.bound)
            self._lone_if = None

    def _add(self, statement: ir.Statement, *bound: Expr | ir.Buffer) -> None:
        self._open[-1].statements.append(statement)
        self._open[-1].bound += bound
        self._visible.update(bound)
        self._lone_if = None

    def _leave(self, kind: Literal["break", "continue"]) -> None:
        if not any(block.is_loop for block in self._open):
            raise Error(f"{kind}_ is outside any loop")
        self._add(ir.Jump(kind))

    def _allocate(
        self,
        name: str,
        type: str,
        space: Literal["shared", "local"],
        size: int | None,
        fill: Operand | None,
    ) -> ir.Buffer:
        scalar = ir.scalar_named(type)
        first = zero_of(scalar.kind) if space == "local" else None
        if fill is not None:
            first = self._term(fill, scalar.kind, f"the value of {name}")
        buffer = ir.Buffer(self._claim(name), scalar, space, size)
        self._add(ir.Allocate(buffer, first), buffer)
        return buffer

    def _load(self, buffer: ir.Buffer, index: Operand) -> Expr:
        where = self._index(buffer, index)
        var = self._result(buffer.name, buffer.type)
        self._add(ir.Load(var, buffer, where), var)
        return var

    def _store(self, buffer: ir.Buffer, index: Operand, value: Operand) -> None:
        term = self._term(value, buffer.type.kind, f"a value stored in {buffer.name}")
        self._add(ir.Store(buffer, self._index(buffer, index), term))

    def _index(self, buffer: ir.Buffer, index: Operand) -> Expr:
        term = self._term(index, INT, f"an index into {self._seen(buffer).name}")
        if term.op is ops.CONST and not 0 <= term.value < (buffer.size or math.inf):
            raise Error(f"the index {term} is outside {buffer.name}")
        return term

    def _result(self, source: str, scalar: ir.Scalar) -> Expr:
        # No name of the user's has a dot, so none is used up.
        return scalar.variable(self._names.variable(scalar.kind, f"{source}.v").value)

    def _term(self, value: Any, kind: Type | None, what: str) -> Expr:
        if isinstance(value, Mutable | Array):
            raise Error(f"{what} is {value!r}; read it with {value._how_to_read}")
        try:
            term = const(value, kind) if kind and kind.is_float else const(value)
        except Error as cause:
            raise Error(f"{what}: {cause}") from None
        if kind and kind.is_float and term.op is ops.CONST and term.type is INT:
            term = float_const(kind, term.value)
        if kind and term.type is not kind:
            raise Error(f"{what} must be of type {kind}, but {term} is of type {term.type}")
        for var in variables_of([term]):
            self._seen(var, f"{what} uses ")
        return term

    def _seen(self, item: Any, context: str = "") -> Any:
        if item in self._visible:
            return item
        name = item.name if isinstance(item, ir.Buffer) else item.value
        if source := re.fullmatch(r"(\w+)\.v[0-9]+", name):
            name = f"a value from {source[1]}"
        which = ", which" if context else ""
        if item in self._ended:
            raise Error(f"{context}{name}{which} is out of scope: its block has ended")
        raise Error(f"{context}{name}{which} does not belong to the kernel {self._name}")

    def _claim(self, name: str) -> str:
        if not isinstance(name, str) or not name.isidentifier():
            raise Error(f"{name!r} is not a valid name")
        return self._names.claim(name)

    def _parameter_name(self, name: str) -> str:
        if isinstance(name, str) and name in self._names:
            raise Error(f"the name {name} is already taken")
        return self._claim(name)


class Array:
    """`x[i]` loads here and now, unless only a lazy operand needs it; `x[i] = v` stores."""

    def __init__(self, builder: Builder, buffer: ir.Buffer) -> None:
        self._builder, self._buffer = builder, buffer
        self._how_to_read = f"{buffer.name}[index]"

    def __getitem__(self, index: Operand) -> Expr:
        return self._builder._load(self._buffer, index)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        self._builder._store(self._buffer, index, value)

    def __iter__(self) -> NoReturn:
        # Python would otherwise load x[0], x[1], ... for ever.
        raise Error(f"{self._buffer.name} cannot be iterated over; index it in a loop")

    def __repr__(self) -> str:
        return f"the array {self._buffer.name}"


class Mutable:
    """`.value` is what it holds at this point of the kernel."""

    __slots__ = ("_cell", "_how_to_read")

    def __init__(self, cell: Array) -> None:
        self._cell = cell
        self._how_to_read = f"{cell._buffer.name}.value"

    @property
    def value(self) -> Expr:
        return self._cell[0]

    @value.setter
    def value(self, value: Operand) -> None:
        self._cell[0] = value

    def __repr__(self) -> str:
        return f"the mutable scalar {self._cell._buffer.name}"


def _c_name(name: str, what: str) -> str:
    if not isinstance(name, str) or not _C_NAME.fullmatch(name):
        raise Error(f"{name!r} cannot name {what}: it is not a C identifier")
    return name


def _size(name: str, size: Any) -> int:
    if isinstance(size, bool) or not hasattr(size, "__index__") or operator.index(size) < 1:
        raise Error(f"the size of {name} must be a positive Python integer, not {size!r}")
    return operator.index(size)


def _bound(name: str, scalar: ir.Scalar, given: Any, default: int | None) -> int | None:
    if given is None:
        return default
    if scalar.low is None or scalar.high is None:
        raise Error(f"{name} is a {scalar.name}; only an integer has bounds")
    if not hasattr(given, "__index__") or not scalar.low <= operator.index(given) <= scalar.high:
        raise Error(f"the bound {given!r} of {name} is not an {scalar.name}")
    return operator.index(given)
