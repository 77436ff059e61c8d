"""Writes the Python function that computes a kernel's new arguments before each launch."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from egraph_simp.interop.inductor.lanes import WIDEST
from egraph_simp.interop.inductor.sizes import Sizes
from egraph_simp.lowering.machine.instructions import UNBOUNDED, instruction
from egraph_simp.lowering.text.code import Code
from egraph_simp.lowering.text.dialects import PYTHON
from egraph_simp.lowering.text.expression import spell
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_types import LONG_LONG
from egraph_simp.terms.expr import Expr, const, make, substitute, variables_of
from egraph_simp.terms.ops import Op

_REMEMBERED = 256


class NewArgument(NamedTuple):
    name: str  # This is its name in the kernel, where it is a signed 64-bit integer.
    variable: str  # The wrapper passes this variable of its own, times the scale.
    scale: int


class Preparation(NamedTuple):
    """Shapes repeat, so the function remembers its results, and a launch pays for one call."""

    function: str  # This is the name that `definition` defines. It depends on nothing else.
    definition: str
    call: str
    arguments: list[NewArgument]


def prepared(sizes: Sizes, passed: Mapping[str, tuple[Expr, bool]]) -> Preparation:
    """`passed` has each argument's size variable, and whether it is a multiple of 16."""
    needed = sizes.needed_for(size for size, _ in passed.values())
    lines = [f"{var.value} = {_python(sizes.definitions[var])}" for var in needed]
    results, arguments = [], []
    for name, (size, is_aligned) in passed.items():
        # Its bounds may show that it fits, but they need not hold before an empty launch.
        value = (size + -LONG_LONG.low) % (1 << LONG_LONG.bits) - -LONG_LONG.low
        results.append(_python(value // WIDEST if is_aligned else value))
        arguments.append(NewArgument(name, f"es_{name}", WIDEST if is_aligned else 1))
    used = variables_of([*(sizes.definitions[v] for v in needed), *(s for s, _ in passed.values())])
    symbols = ", ".join(sorted(var.value for var in used if var not in sizes.definitions))
    rest = "\n    ".join([f"({symbols}):", *lines, f"return {', '.join(results)},"])
    function = f"es_sizes_{hashlib.sha256(rest.encode()).hexdigest()[:12]}"
    definition = f"import functools\n@functools.lru_cache({_REMEMBERED})\ndef {function}{rest}\n"
    call = f"{', '.join(argument.variable for argument in arguments)}, = {function}({symbols})"
    return Preparation(function, definition, call, arguments)


def _python(term: Expr) -> str:
    """The function also runs before an empty launch, where the bounds of sizes may not hold."""
    leaves = {var: Code(var.value, UNBOUNDED) for var in variables_of([term])}
    return spell(substitute([term], {}, _in_python)[0], leaves, PYTHON).text


def _in_python(op: Op, *args: Expr) -> Expr:
    """Python's integers are ours, except that it cannot divide by zero, or towards zero."""
    if op in ops.LAZY or args[0].type is not types.INT:
        return make(op, *args)
    a, b, zero = args[0], args[-1], const(0)
    if op in ops.FLOORED:
        negated = _in_python(ops.NEG, _in_python(ops.FLOORED[op], _in_python(ops.NEG, a), b))
        is_alike = _in_python(ops.GE, _in_python(ops.MUL, a, b), zero)
        return make(ops.WHERE, is_alike, _in_python(ops.FLOORED[op], a, b), negated)
    if op is ops.CEILDIV:
        return _in_python(ops.NEG, _in_python(ops.DIV, _in_python(ops.NEG, a), b))
    value = make(instruction(op, UNBOUNDED, False), *args)
    if op not in ops.DIVISIONS or (b.op is ops.CONST and b.value):
        return value
    return make(ops.WHERE, _in_python(ops.NE, b, zero), value, a if op is ops.MOD else zero)
