"""Builds a kernel statement by statement, and refuses a malformed one at the line that is wrong."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager as Entered
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, NoReturn, TypeAlias, TypeVar

from egraph_simp.errors import Contradiction, Error
from egraph_simp.ir import threads
from egraph_simp.ir.demand import guard_loads
from egraph_simp.ir.draft import Array, Draft, Mutable, checked_name
from egraph_simp.ir.scope import Scope, opening_facts, walk
from egraph_simp.ir.statements import (
    SCALARS,
    Allocate,
    Assume,
    Barrier,
    Block,
    Buffer,
    Call,
    For,
    If,
    Jump,
    Kernel,
    Let,
    Parameter,
    Scalar,
    Statement,
    scalar_named,
)
from egraph_simp.ir.structure import ONE, ZERO, rewritten, statements, transformed, zero_of
from egraph_simp.ir.variables import Substitution
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, Operand, variable, variables_of
from egraph_simp.terms.types import BOOL, INT

Shape: TypeAlias = "Operand | Sequence[Operand]"
T = TypeVar("T")

_C_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# CUDA allows these many bytes for a block, and for a thread.
_MAX_SHARED, _MAX_LOCAL = 48 << 10, 512 << 10


@dataclass(frozen=True)
class _WithBlock(Entered[T]):
    method: str
    inner: Entered[T]
    unentered: dict[object, str]

    def __enter__(self) -> T:
        if not self.unentered.pop(self.inner, None):
            raise Error(f"one call of {self.method} serves one `with`; call it again")
        return self.inner.__enter__()

    def __exit__(self, *exception: Any) -> bool | None:
        return self.inner.__exit__(*exception)

    def __iter__(self) -> NoReturn:
        raise Error(f"{self.method} opens a block: use it in a `with`, not in a `for`")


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
        self._draft, self._preamble = Draft(checked_name(name)), preamble
        self._expand, self._shared_bytes = Substitution(), 0
        self._parameters: list[Parameter | Buffer] = []
        self._unentered: dict[object, str] = {}

    def parameter(
        self, name: str, type: str = "int32", low: int | None = None, high: int | None = None
    ) -> Expr:
        """Adds a scalar argument. `low` and `high` are inclusive, and narrow the type's range."""
        scalar = scalar_named(type)
        least, most = scalar.bounds
        low, high = _bound(name, scalar, low, least), _bound(name, scalar, high, most)
        var = variable(self._parameter_name(name), scalar.kind, low, high)
        self._parameters.append(Parameter(var, scalar))
        self._draft.add_parameter(var)
        return var

    def buffer(self, name: str, type: str) -> Array:
        """Adds a pointer argument, which may overlap the others."""
        scalar = scalar_named(type)
        buffer = Buffer(self._parameter_name(name), scalar)
        self._parameters.append(buffer)
        self._draft.add_parameter(buffer)
        return Array(self._draft, buffer)

    def shared(self, name: str, type: str, size: int) -> Array:
        """Adds an array in the block's shared memory, with no initial value."""
        return Array(self._draft, self._allocate(name, type, "shared", _size(name, size), None))

    def local(self, name: str, type: str, size: int, fill: Operand | None = None) -> Array:
        """Adds an array of the thread's own. Every element starts as `fill`, or zero."""
        return Array(self._draft, self._allocate(name, type, "local", _size(name, size), fill))

    def mutable(self, name: str, type: str, value: Operand | None = None) -> Mutable:
        """Adds a scalar of the thread's own, which is read and written as `.value`."""
        return Mutable(self._draft, self._allocate(name, type, "local", None, value))

    def let(self, name: str, value: Operand) -> Expr:
        term = self._draft.term(value, None, f"the value of {name}")
        var = variable(self._draft.claim(name), term.type)
        self._draft.add(Let(var, term), var)
        self._expand[var] = self._expand(term)
        return var

    def opaque(self, name: str, value: Operand) -> Expr:
        """Adds an int32 that counts as an unknown, even if its value is 0."""
        term, scalar = self._draft.term(value, INT, f"the value of {name}"), SCALARS["int32"]
        var = scalar.variable(self._draft.claim(name))
        self._draft.add(Let(var, term, scalar, opaque=True), var)
        return var

    def assume(self, fact: Operand) -> None:
        """Promises that `fact` holds from here to the end of the block."""
        self._draft.add(Assume(self._draft.term(fact, BOOL, "an assumption")))

    def call(self, function: str, *args: Operand | Array, returns: str | None = None) -> Any:
        """Calls a device function. The result is a term if `returns` names its type."""
        if not isinstance(function, str) or not _C_NAME.fullmatch(function):
            raise Error(f"{function!r} cannot name a function: it is not a C identifier")
        given = [self._draft.argument(arg, f"an argument of {function}") for arg in args]
        if returns is None:
            return self._draft.add(Call(function, tuple(given)))
        scalar = scalar_named(returns)
        var = self._draft.result(function, scalar)
        self._draft.add(Call(function, tuple(given), var, scalar), var)
        return var

    def barrier(self) -> None:
        self._draft.add(Barrier())

    def return_(self) -> None:
        self._draft.add(Jump("return"))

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

    def build(self, *, block: Shape, grid: Shape | None = None) -> Kernel:
        """The launch shape is up to three terms over the parameters; the grid may be left open."""
        for method in self._unentered.values():
            raise Error(f"{method} was called without `with`")
        kernel = Kernel(
            self._draft.name,
            tuple(self._parameters),
            guard_loads(self._draft.body()),
            None if grid is None else self._shape(grid, "grid"),
            self._shape(block, "block"),
            self._preamble,
        )
        narrow = Substitution()
        for var, value in threads.narrowed(kernel).items():
            narrow[var] = value
        threads.check_block(n.value for n in kernel.block if n.op is ops.CONST)
        body = transformed(kernel.body, lambda statement: [rewritten(statement, narrow)])
        if not opening_facts(body, threads.launch_facts(kernel)).ranges.is_reachable():
            raise Contradiction(f"the ranges, launch shape and assumptions of {kernel.name} clash")
        return replace(kernel, body=_with_argument_bounds(body, threads.launch_facts(kernel)))

    def _expected(self, method: str, block: Entered[T]) -> Entered[T]:
        """Without its `with`, a guard would silently guard nothing."""
        self._unentered[block] = method
        return _WithBlock(method, block, self._unentered)

    @contextmanager
    def _loop(self, name: str, bounds: Sequence[Operand], unroll: bool) -> Iterator[Expr]:
        if not 1 <= len(bounds) <= 3:
            raise Error(f"the loop over {name} takes stop, or start, stop and perhaps step")
        terms = [
            self._draft.term(bound, INT, f"a bound of the loop over {name}") for bound in bounds
        ]
        start, stop, step = (ZERO, *terms, ONE) if len(terms) == 1 else (*terms, ONE)[:3]
        if not isinstance(unroll, bool):
            raise Error(f"unroll is True or False, not {unroll!r}")
        if step is ZERO:
            raise Error(f"the step of the loop over {name} is zero")
        if step.op is not ops.CONST and Scope.of().proves(self._expand(step) <= 0):
            raise Error(f"the step of the loop over {name} is neither positive nor a plain number")
        var = variable(self._draft.claim(name))
        with self._draft.block(var) as body:
            yield var
        self._draft.add(For(var, start, stop, step, tuple(body), unroll))

    @contextmanager
    def _if(self, condition: Operand) -> Iterator[None]:
        test = self._draft.term(condition, BOOL, "a condition")
        with self._draft.block() as body:
            yield
        self._draft.add(If(test, tuple(body)))

    @contextmanager
    def _else(self) -> Iterator[None]:
        if not isinstance(branch := self._draft.last(), If) or branch.otherwise:
            raise Error("else_ must come straight after the block of an if_")
        with self._draft.block() as body:
            yield
        self._draft.add_else(branch, tuple(body))

    def _shape(self, shape: Shape, what: str) -> tuple[Expr, ...]:
        extents = list(shape) if isinstance(shape, Sequence) else [shape]
        if not 1 <= len(extents) <= 3:
            raise Error(f"the {what} has {len(extents)} extents; give one, two or three")
        terms = [self._draft.term(extent, INT, f"an extent of the {what}") for extent in extents]
        known = {p.var for p in self._parameters if isinstance(p, Parameter)}
        for var in variables_of(terms):
            if var not in known:
                raise Error(f"the {what} may depend only on parameters, not on {var}")
        return (*terms, ONE, ONE)[:3]

    def _leave(self, kind: Literal["break", "continue"]) -> None:
        if not self._draft.is_in_loop:
            raise Error(f"{kind}_ is outside any loop")
        self._draft.add(Jump(kind))

    def _allocate(
        self,
        name: str,
        type: str,
        space: Literal["shared", "local"],
        size: int | None,
        fill: Operand | None,
    ) -> Buffer:
        scalar = scalar_named(type)
        first = zero_of(scalar.kind) if space == "local" else None
        if fill is not None:
            first = self._draft.term(fill, scalar.kind, f"the value of {name}")
        taken = (size or 1) * scalar.bytes + self._shared_bytes * (space == "shared")
        if taken > (most := _MAX_SHARED if space == "shared" else _MAX_LOCAL):
            raise Error(f"{name} brings {space} memory to {taken} bytes; CUDA allows {most}")
        self._shared_bytes = taken if space == "shared" else self._shared_bytes
        buffer = Buffer(self._draft.claim(name), scalar, space, size)
        self._draft.add(Allocate(buffer, first), buffer)
        return buffer

    def _parameter_name(self, name: str) -> str:
        if checked_name(name) in self._draft.names:
            raise Error(f"the name {name} is already taken")
        return self._draft.claim(name)


def _with_argument_bounds(body: Block, facts: Sequence[Expr]) -> Block:
    """Optimising tightens bounds, and must not turn `f(long long)` into `f(int)`."""
    if not any(isinstance(statement, Call) for statement in statements(body)):
        return body
    bounded: dict[Statement, Call] = {}
    for call, scope in walk(body, facts):
        if isinstance(call, Call):
            ranges = [
                scope.bounds(arg) if isinstance(arg, Expr) and arg.type is INT else (None, None)
                for arg in call.args
            ]
            bounded[call] = replace(call, bounds=tuple(ranges))
    return transformed(body, lambda statement: [bounded.get(statement, statement)])


def _size(name: str, size: Any) -> int:
    if isinstance(size, bool) or not isinstance(size, Integral) or size < 1:
        raise Error(f"the size of {name} must be a positive Python integer, not {size!r}")
    return operator.index(size)


def _bound(name: str, scalar: Scalar, given: Any, default: int | None) -> int | None:
    if given is None:
        return default
    if scalar.integer is None:
        raise Error(f"{name} is a {scalar.name}; only an integer has bounds")
    if not isinstance(given, Integral) or scalar.integer.wrap(operator.index(given)) != given:
        raise Error(f"the bound {given!r} of {name} is not an {scalar.name}")
    return operator.index(given)
