"""Estimates of SASS instructions for each element, before and after instruction selection."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from egraph_simp.cost.model import DIVISIONS, CostModel, Operand, kind_of
from egraph_simp.lowering.machine.instructions import CAST, Instruction, meaning_of
from egraph_simp.lowering.machine.targets import sass_price
from egraph_simp.normal.interval import Interval
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_types import INT
from egraph_simp.terms.expr import Expr, postorder

_QUOTIENTS = {"power_of_two": 1, "constant": 2, "variable": 3}
_SUMS = (ops.ADD, ops.SUB)
_SIGN = 1  # A signed division takes this many more in a kernel than alone.
_ROUNDING = 4  # Inductor's helpers take this many more instructions to round a quotient down.


class MultiplierCosts(CostModel):
    """The simplifier's model. Each division becomes a product, and a product rides on a sum."""

    def __init__(self, frequency: Mapping[str, float]) -> None:
        self.frequency = frequency

    def weight(self, op: str, operands: Sequence[Operand]) -> float:
        if op not in DIVISIONS:
            return super().weight(op, operands)
        kind = kind_of(operands[1])
        return _QUOTIENTS[kind] + (op not in ("div", "tdiv") and kind != "power_of_two")

    def remainder_weight(self, op: str, operands: Sequence[Operand]) -> float:
        return 1

    def absorbs(self, user: str, op: str, operands: Sequence[Operand]) -> bool:
        return user in ("add", "sub") and op == "mul"


def kernel_cost(
    roots: Sequence[Expr], runs: Callable[[Expr], float], bounds: Callable[[Expr], Interval]
) -> float:
    """Prices terms together. `runs` says how often each is computed for one element.

    A mathematical term is priced as what it is likely to become, given the bounds of its dividends.
    """
    nodes = [node for node in postorder(roots) if node.args]
    users = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    quotients = {node.args for node in nodes if meaning_of(node) in (ops.TDIV, ops.DIV)}
    total = 0.0
    for node in nodes:
        op, often = meaning_of(node), runs(node)
        words = node.op.type.bits // 32 if isinstance(node.op, Instruction) else 1
        price: float
        if op in ops.QUOTIENT and node.args in quotients:
            price = words * words
        elif isinstance(node.op, Instruction):
            price = _instruction_price(node.op, node.args[-1])
        elif op in ops.DIVISIONS:
            price = _division_price(node, bounds(node.args[0]))
        else:  # A comparison takes one other condition in, and `not` is free.
            price = 0.5 if node.type is types.BOOL is node.args[0].type else 1
        if op in _SUMS and words == 1:
            products = (arg for arg in node.args if meaning_of(arg) is ops.MUL)
            price -= any(users[arg] == 1 and runs(arg) == often for arg in products)
        total += price * often
    return total


def _instruction_price(op: Instruction, last: Expr) -> float:
    if op.meaning is CAST:
        return 0
    if op.meaning in ops.COMPARISONS and last.op is ops.CONST:
        return 1  # LLVM compares a widened value with a constant in 32 bits.
    price = sass_price(op, op.type.bits, last.value if last.op is ops.CONST else None)
    if op.meaning in ops.DIVISIONS and op.type.is_signed:
        price += _ROUNDING if op.meaning in (ops.DIV, ops.MOD) else _SIGN
    return price


def _division_price(node: Expr, dividend: Interval) -> float:
    divisor = node.args[1]
    kind = kind_of(Operand("int", divisor.value if divisor.op is ops.CONST else None))
    price = _QUOTIENTS[kind] + (node.op in ops.QUOTIENT and kind != "power_of_two")
    if dividend[0] < 0 and (kind != "power_of_two" or node.op in (ops.TDIV, ops.TMOD)):
        price += _ROUNDING
    return price if INT.holds(dividend) else price * 4
