"""Applies the rules of rules/machine.rules to one operation, given the ranges of its operands."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from egraph_simp.lowering.machine.instructions import GROWING
from egraph_simp.normal import interval
from egraph_simp.normal.interval import Interval
from egraph_simp.rules import sets
from egraph_simp.rules.rule import Rule, is_constant_wildcard
from egraph_simp.terms import ops
from egraph_simp.terms.custom import BIT_LENGTH, UserOp
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import Expr, const, make, postorder, substitute, variables_of
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import IntType


class Expansion(NamedTuple):
    """The right side of a rule, at one operation."""

    term: Expr
    ranges: dict[Expr, Interval]  # These are for the operations that the rule brings in.
    setups: dict[Expr, str]  # Each part that depends on the divisor alone has a role as its name.

    def may_overflow(self, kind: IntType) -> bool:
        """Whether a new value on the way to the result may not fit the type."""
        return any(
            part.op in GROWING and part is not self.term and not kind.holds(span)
            for part, span in self.ranges.items()
        )


@dataclass(frozen=True, eq=False)
class MachineRule:
    """A rule whose left side is one operator on variables."""

    rule: Rule

    @functools.cached_property
    def group(self) -> str:
        return _group(self.rule)

    @functools.cached_property
    def setups(self) -> dict[Expr, str]:
        """Finds the largest parts that divide or count bits, and that use only the divisor."""
        divisor, found = self.rule.lhs.args[-1], {}
        for node in postorder([self.rule.rhs]) if not is_constant_wildcard(divisor) else ():
            for arg in node.args if variables_of([node]) != [divisor] else ():
                used = {part.op for part in postorder([arg])}
                if variables_of([arg]) == [divisor] and used & {ops.DIV, BIT_LENGTH}:
                    found[arg] = "inverse" if ops.DIV in used else "shift"
        return found

    @functools.cached_property
    def size(self) -> float:
        """Is the least that the right side costs, each time that the left side would run."""
        nodes = [node for node in postorder([self.rule.rhs], self.setups) if node.args]
        x = self.rule.lhs.args[0]
        nodes = [node for node in nodes if any(var is x for var in variables_of([node]))]
        return sum(node.op.cost if isinstance(node.op, UserOp) else 1 for node in nodes)

    def expansion(
        self, term: Expr, operands: Sequence[Interval], proves: Callable[[Expr], bool]
    ) -> Expansion | None:
        """Returns None if the rule does not match, or if its guard is not known to hold."""
        lhs, rhs, guard = self.rule.lhs, self.rule.rhs, self.rule.guard
        image = dict(zip(lhs.args, term.args, strict=True))
        if any(is_constant_wildcard(var) and arg.op is not ops.CONST for var, arg in image.items()):
            return None
        spans = dict(zip(lhs.args, operands, strict=True))
        if lhs.op in ops.DIVISIONS:
            spans[lhs.args[1]] = _without_zero(operands[1])
        for claim in () if guard is None else conjuncts(guard):
            if lhs.op in ops.DIVISIONS and claim is make(ops.NE, lhs.args[1], const(0)):
                continue  # The operation would be undefined otherwise.
            may_hold, may_fail = _outcomes(claim, spans)
            if not may_hold:
                return None
            if may_fail and not (
                _is_plausible(claim, spans) and proves(*substitute([claim], image))
            ):
                return None
        _evaluate(rhs, spans)
        ranges: dict[Expr, Interval] = {}
        for node in postorder([rhs], image):
            args = [image[arg] for arg in node.args]
            if args and any(arg.op is not ops.CONST for arg in args):
                image[node] = make(node.op, *args)
                ranges[image[node]] = spans[node]
            else:
                image[node] = const(node.op.apply(*[a.value for a in args])) if args else node
        return Expansion(image[rhs], ranges, {image[n]: role for n, role in self.setups.items()})


def rules_for(op: Op, groups: frozenset[str]) -> Sequence[MachineRule]:
    """Returns the rules of these groups that replace the operator, in the order of the file."""
    return _by_operator(groups).get(op, ())


@functools.cache
def modular_operators() -> frozenset[Op]:
    """Returns the operators whose low bits are proved to need only their operands' low bits."""
    return frozenset(r.lhs.args[0].op for r in sets.machine() if _group(r) == "narrow")


def is_machine_operator(op: Op) -> bool:
    return op is BIT_LENGTH or op in sets.machine().operators


def bounds_of(op: Op, operands: Sequence[Interval]) -> Interval:
    """Holds the operation's value wherever that is defined."""
    is_finite = all(map(interval.is_finite, itertools.chain(*operands)))
    if is_finite and op is not ops.SHL and all(low == high for low, high in operands):
        value = op.apply(*[low for low, _ in operands])
        return value, value
    if not is_machine_operator(op):
        return interval.of_operation(op, operands, defined=True)
    if not is_finite:
        return interval.EVERYTHING
    # Each of these operators is monotone in each operand on either side of zero.
    corners = [(low, high, min(max(low, 0), high)) for low, high in operands]
    values = list(itertools.starmap(op.apply, itertools.product(*corners)))
    return min(values), max(values)


@functools.cache
def _by_operator(groups: frozenset[str]) -> Mapping[Op, list[MachineRule]]:
    found = defaultdict(list)
    for rule in sets.machine():
        if _group(rule) in groups and all(arg.op is ops.VAR for arg in rule.lhs.args):
            found[rule.lhs.op].append(MachineRule(rule))
    return found


def _group(rule: Rule) -> str:
    return rule.name.partition("_")[0]


def _evaluate(pattern: Expr, spans: dict[Expr, Interval]) -> Interval:
    """Bounds a part of a rule, and adds the bounds of its subterms to `spans`."""
    for node in postorder([pattern], spans):
        if node.type is not INT:
            spans[node] = 0, 1
        elif node.args:
            spans[node] = bounds_of(node.op, [spans[arg] for arg in node.args])
        else:
            spans[node] = node.value, node.value
    return spans[pattern]


def _outcomes(comparison: Expr, spans: dict[Expr, Interval]) -> tuple[bool, bool]:
    """Whether the comparison may hold, and whether it may fail."""
    low, high = interval.of_operation(ops.SUB, [_evaluate(side, spans) for side in comparison.args])
    found = {comparison.op.apply(gap, 0) for gap in (low, high, min(max(low, 0), high))}
    return True in found, False in found


def _is_plausible(claim: Expr, spans: Mapping[Expr, Interval]) -> bool:
    """Whether to ask the prover, which is slow, about a claim that the ranges do not decide.

    The facts add to the ranges only for a linear relation such as `x < 2*n`. If they imply it, then
    it also holds of the upper bounds.
    """
    variables, products = variables_of([claim]), [n for n in postorder([claim]) if n.op is ops.MUL]
    if len(variables) < 2 or any(len(variables_of([product])) > 1 for product in products):
        return False
    if any(low == high for low, high in map(spans.__getitem__, variables)):
        return False
    tops = {var: (spans[var][1],) * 2 for var in variables}
    return not all(interval.is_finite(top) for top, _ in tops.values()) or _outcomes(claim, tops)[0]


def _without_zero(divisor: Interval) -> Interval:
    low, high = divisor
    return divisor if low == high else (low + (low == 0), high - (high == 0))
