"""Estimates the instructions that a thread spends on divisions, without compiling anything."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from egraph_simp.cuda_files.rewriting.lowering import Lowered
from egraph_simp.frontend.program import Branch, Program, Reading, Text
from egraph_simp.ir.statements import Block, Let
from egraph_simp.ir.structure import defines, statements, values
from egraph_simp.ir.variables import definitions
from egraph_simp.lowering.machine.instructions import Instruction, instruction, meaning_of
from egraph_simp.lowering.machine.targets import sass_price
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import INT, UNSIGNED, Integer
from egraph_simp.terms.expr import Expr, postorder, variables_of

# The compiler divides 64-bit values in 32 bits where both fit, and otherwise calls a subroutine.
_SHORT_PATH, _SUBROUTINE = 30, 80
_BY_CONSTANT = 4  # This is for a template's parameter, whose value is not known here.
_CARRY = 4
_BESIDE_MULHI = 1  # A multiplier also needs a shift or an addition.


class Estimate(NamedTuple):
    once: float  # Each loop runs as few times as it can, and at least once.
    usual: float  # Each loop runs about as often as loops do.

    def plus(self, once: float, usual: float) -> Estimate:
        return Estimate(self.once + once, self.usual + usual)


_NEVER, _ONCE = Estimate(0, 0), Estimate(1, 1)


class Priced(NamedTuple):
    """A quotient and its remainder have the same operands, and so count once."""

    operands: tuple[Expr, ...]
    price: float


def division_price(kind: Integer, divisor: Expr) -> float:
    if divisor.op is not ops.CONST and kind.bits > 32:
        return _SHORT_PATH
    constant = divisor.value if divisor.op is ops.CONST else None
    return sass_price(instruction(ops.TDIV, kind, False), kind.bits, constant)


def written(program: Program, nodes: Iterable[Expr]) -> list[Priced]:
    """Returns the divisions among nodes of the source, at the price of the types that they have."""
    return [
        Priced(node.args, division_price(program.divisions.get(node.args, INT), node.args[1]))
        for node in nodes
        if node.op in ops.DIVISIONS
    ]


def selected(terms: Iterable[Expr]) -> list[Priced]:
    """Returns the divisions and the multipliers in machine terms."""
    found = []
    for node in postorder(terms):
        if not isinstance(op := node.op, Instruction):
            continue
        if op.meaning.name.startswith("mulhi"):
            found.append(Priced(node.args, sass_price(op, op.type.bits, None) + _BESIDE_MULHI))
        elif op.meaning in ops.DIVISIONS:
            price = division_price(op.type, node.args[1])
            is_long = price == _SHORT_PATH and any(map(_is_large, postorder(node.args[:1])))
            found.append(Priced(node.args, _SUBROUTINE if is_long else price))
    return found


def _is_large(node: Expr) -> bool:
    """The set-up of a multiplier divides a large constant, or a shifted one."""
    return node.value > UNSIGNED.high if node.op is ops.CONST else meaning_of(node) is ops.SHL


def readings_of(body: Block) -> dict[Expr, Reading]:
    return {defines(s)[0]: s.origin for s in statements(body) if isinstance(s.origin, Reading)}


def frequencies(body: Block) -> dict[Expr, Estimate]:
    """Returns how often each variable of the IR takes a new value."""
    found: dict[Expr, Estimate] = {}
    for statement in statements(body):
        if isinstance(read := statement.origin, Reading) and read.variable.is_static:
            found[defines(statement)[0]] = _NEVER
        elif isinstance(read, Reading):
            found[defines(statement)[0]] = Estimate(
                read.least_runs, max(read.least_runs, read.runs)
            )
        elif isinstance(statement, Let):
            own = (found.get(leaf, _ONCE) for leaf in variables_of([statement.value]))
            found[statement.var] = max(own, default=_ONCE)
    return found


def total(divisions: Iterable[Priced], runs: Mapping[Expr, Estimate]) -> Estimate:
    """The compiler takes a division out of the loops in which its operands do not change."""
    prices, runs = dict(sorted(divisions, key=lambda own: own.price)), dict(runs)
    for node in postorder([operand for operands in prices for operand in operands], runs):
        runs[node] = max(
            (runs[arg] for arg in node.args), default=_NEVER if node.op is ops.CONST else _ONCE
        )
    result = Estimate(0, 0)
    for operands, price in prices.items():
        least, usual = max(runs[operand] for operand in operands)
        price = (
            min(price, _BY_CONSTANT)
            if operands[-1].op is not ops.CONST and runs[operands[-1]] == _NEVER
            else price
        )
        result = result.plus(price * least, price * usual)
    return result


def _terms(body: Block) -> list[Expr]:
    return [value for statement in statements(body) for value in values(statement)]


def bit_operations(body: Block) -> int:
    return sum(node.op in ops.BITWISE for node in postorder(_terms(body)))


def of_source(program: Program, body: Block) -> Estimate:
    """`body` is the program's, without its dead code."""
    return total(written(program, postorder(_terms(body))), frequencies(body))


def of_lowered(lowered: Lowered) -> Estimate:
    terms = map(definitions(lowered.body), _terms(lowered.body))
    branches = (s for s in statements(lowered.body) if isinstance(s.origin, Branch))
    carries = [Priced(tuple(values(s)), _CARRY) for s in branches if _is_new(s.origin)]
    return total([*selected(list(terms)), *carries], frequencies(lowered.body))


def _is_new(origin: object) -> bool:
    return isinstance(origin, Text) and any(not hole.line for hole in origin.holes)
