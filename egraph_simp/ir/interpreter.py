"""Runs a kernel in Python's integers. Whatever C leaves undefined raises `Undefined`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from egraph_simp.errors import Error, Undefined
from egraph_simp.ir import threads
from egraph_simp.ir.arguments import Arguments, as_patterns, dtype_of
from egraph_simp.ir.statements import (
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
    Load,
    Loop,
    Scalar,
    Statement,
    Store,
)
from egraph_simp.ir.structure import descends, zero_of
from egraph_simp.terms.evaluate import Evaluator
from egraph_simp.terms.expr import Expr

Functions: TypeAlias = Mapping[str, Callable[..., Any]]
"""These stand in for device functions. A float is its bit pattern, and a buffer is a list."""

# A thread yields at each barrier, and returns the jump that ended it.
_Run: TypeAlias = Generator[Barrier, None, str | None]


def interpret(
    kernel: Kernel, arguments: Arguments, functions: Functions | None = None
) -> dict[str, np.ndarray[Any, Any]]:
    """Returns the arrays afterwards.

    The threads of a block take turns from one barrier to the next.
    """
    cells = {id(array): as_patterns(array).tolist() for array in arguments.arrays.values()}
    memory = {name: cells[id(array)] for name, array in arguments.arrays.items()}
    evaluator = cache(lambda term: Evaluator([term]))
    for block in _points(arguments.grid):
        shared: dict[str, list[Any]] = {}
        running = []
        for thread in _points(arguments.block):
            position = (*thread, *arguments.block, *block, *arguments.grid)
            names = (var.value for var in threads.BUILT_IN)
            variables = arguments.scalars | dict(zip(names, position, strict=True))
            state = _Thread(variables, dict(memory), shared, functions or {}, evaluator)
            running.append(state.block(kernel.body))
        while running:
            waiting = {run: at for run in running if (at := next(run, None)) is not None}
            if len(set(waiting.values())) > 1:
                raise Undefined(f"the threads of block {block} wait at different barriers")
            running = list(waiting)
    results = {}
    for parameter in kernel.parameters:
        if isinstance(parameter, Buffer):
            shape = arguments.arrays[parameter.name].shape
            results[parameter.name] = np.empty(shape, dtype_of(parameter.type))
            as_patterns(results[parameter.name])[:] = memory[parameter.name]
    return results


def _points(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [point[::-1] for point in itertools.product(*map(range, shape[::-1]))]


@dataclass
class _Thread:
    variables: dict[str, Any]
    memory: dict[str, list[Any]]
    shared: dict[str, list[Any]]
    functions: Functions
    evaluator: Callable[[Expr], Evaluator]

    def block(self, body: Block) -> _Run:
        outer = len(self.variables)
        jump = None
        for statement in body:
            if jump := (yield from self._statement(statement)):
                break
        while len(self.variables) > outer:
            self.variables.popitem()
        return jump

    def _statement(self, statement: Statement) -> _Run:
        match statement:
            case Barrier():
                yield statement
            case Jump(kind=kind):
                return kind
            case If(condition=condition, then=then, otherwise=otherwise):
                return (yield from self.block(then if self._value(condition) else otherwise))
            case For() | Loop():
                return (yield from self._loop(statement))
            case _:
                self._step(statement)
        return None

    def _loop(self, loop: For | Loop) -> _Run:
        trips: Any = itertools.count()
        if isinstance(loop, For):
            start, stop, step = map(self._value, (loop.start, loop.stop, loop.step))
            if step < 1 and not descends(loop) and start < stop:
                raise Undefined(f"the loop over {loop.var} has the step {step}")
            trips = range(start, stop, step if descends(loop) else max(step, 1))
        for trip in trips:
            if isinstance(loop, For):
                self._bind(loop.var, trip)
            jump = yield from self.block(loop.body)
            if isinstance(loop, For):
                del self.variables[loop.var.value]
            if jump in ("break", "return"):
                return "return" if jump == "return" else None
        return None

    def _step(self, statement: Statement) -> None:
        match statement:
            case Let(var=var, value=value, type=Scalar() as scalar, opaque=True):
                self._bind(var, _wrapped(self._value(value), scalar))
            case Let(var=var, value=value):
                self._bind(var, self._value(value))
            case Assume(fact=fact):
                if self.evaluator(fact)(self.variables)[0] is False:
                    raise Undefined(f"the assumption {fact} does not hold")
            case Allocate(buffer=buffer, fill=fill):
                first = None if fill is None else _wrapped(self._value(fill), buffer.type)
                cells = [first] * (buffer.size or 1)
                if buffer.space == "shared":
                    cells = self.shared.setdefault(buffer.name, cells)
                self.memory[buffer.name] = cells
            case Load(var=var, guard=guard) if not self._value(guard):
                self._bind(var, zero_of(var.type).value)
            case Load(var=var, buffer=buffer, index=index):
                cell = self.memory[buffer.name][at := self._address(buffer, index)]
                if cell is None:
                    raise Undefined(f"{buffer.name}[{at}] is read before it is written")
                self._bind(var, cell)
            case Store(buffer=buffer, index=index, value=value):
                cell = _wrapped(self._value(value), buffer.type)
                self.memory[buffer.name][self._address(buffer, index)] = cell
            case Call(function=name, args=args, var=result) if name in self.functions:
                given = [
                    self._value(a) if isinstance(a, Expr) else self.memory[a.name] for a in args
                ]
                returned = self.functions[name](*given)
                if result is not None:
                    self._bind(result, returned)
            case Call(function=name):
                raise Error(f"the interpreter cannot call {name}; run the kernel on the host")
            case _:
                raise Error("the interpreter cannot run opaque text")

    def _value(self, term: Expr) -> Any:
        (value,) = self.evaluator(term)(self.variables)
        if value is None:
            raise Undefined(f"{term} divides by zero or shifts by a negative count")
        return value

    def _bind(self, var: Expr, value: Any) -> None:
        if (var.low is not None and value < var.low) or (var.high is not None and value > var.high):
            raise Undefined(f"{var} is {value}, outside its range {var.low}..{var.high}")
        self.variables[var.value] = value

    def _address(self, buffer: Buffer, index: Expr) -> int:
        at: int = self._value(index)
        size = len(self.memory[buffer.name])
        if not 0 <= at < size:
            raise Undefined(f"{buffer.name}[{at}] is outside its {size} elements")
        return at


def _wrapped(value: Any, scalar: Scalar) -> Any:
    return scalar.integer.wrap(value) if scalar.integer else value
