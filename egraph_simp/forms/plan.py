"""A plan gives each value that is needed the one operation that computes it, operands first."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from egraph_simp.cost import total
from egraph_simp.cost.model import CostModel, Operand
from egraph_simp.normal import interval
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import LEAF, Atom, Value
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const, integer, postorder
from egraph_simp.terms.order import ordered
from egraph_simp.terms.types import BOOL

Step = total.Step[Value]
Plan = dict[Value, Step]


def is_leaf(value: Value) -> bool:
    """Constants and variables take no step."""
    return value.atom.kind is LEAF if value.atom else not value.terms


def is_linear(step: Step) -> bool:
    op, args = step
    if op is ops.MUL:
        return not args[1].terms and bool(args[0].terms) and args[1].const.bit_length() < 64
    return op is ops.ADD or op is ops.SUB or op is ops.NEG


def pruned(plan: Plan, roots: Iterable[Value]) -> Plan:
    needed, kept = set(roots), []
    for value in reversed(plan):
        if value in needed:
            needed.update(plan[value][1])
            kept.append(value)
    return {value: plan[value] for value in reversed(kept)}


def from_terms(normaliser: Normaliser, roots: Sequence[Expr]) -> Plan:
    """The terms as they are written, except that each value is computed once."""
    plan: Plan = {}
    for node in postorder(roots):
        value = normaliser.value(node)
        if node.args and value not in plan and not is_leaf(value):
            args = tuple([normaliser.values[a] for a in node.args])
            if all(a in plan or is_leaf(a) for a in args):
                plan[value] = node.op, args
    return plan


def leaf_term(value: Value) -> Expr:
    if value.atom:
        return value.atom.term
    assert not value.terms, "a plan lacks an operand"
    return const(bool(value.const)) if value.type is BOOL else integer(value.const)


def plan_terms(plan: Plan, roots: Iterable[Value]) -> dict[Value, Expr]:
    """The term for each value that the plan computes, and for each root."""
    terms: dict[Value, Expr] = {}
    for value, (op, args) in plan.items():
        terms[value] = ordered(op, *[terms[a] if a in terms else leaf_term(a) for a in args])
    return {root: leaf_term(root) for root in roots if root not in terms} | terms


class ValueScale(total.Scale[Value]):
    def __init__(self, model: CostModel, scope: FactScope) -> None:
        def describe(value: Value) -> Operand:
            if not value.terms:
                return Operand(value.type.name, value.const, value.const, value.const)
            if value.atom and value.atom.kind is LEAF and value.atom.term.op is ops.CONST:
                return Operand(value.type.name, value.atom.term.value)
            ends = scope.bounds(value) if model.uses_ranges else interval.EVERYTHING
            return Operand(value.type.name, None, *interval.to_optional(ends))

        super().__init__(model, describe, self._frequency)
        self._frequencies: dict[Atom, float] = {}
        index, three = Operand("int", None, 0, 1 << 20), Operand("int", 3, 3, 3)
        add = self.model_weight("add", (index, index))
        self._units = add, self.model_weight("mul", (index, three))

    def unit_weights(self) -> tuple[float, float]:
        """Returns the weights of an addition and of a multiplication by a constant."""
        return self._units

    def _frequency(self, value: Value) -> float:
        return max(map(self._atom_frequency, value.terms), default=1)

    def _atom_frequency(self, atom: Atom) -> float:
        if atom not in self._frequencies:
            if atom.kind is LEAF:
                self._frequencies[atom] = float(self.model.frequency.get(atom.term.value, 1))
            else:
                inner = atom.args or [factor.value for factor in atom.factors]
                self._frequencies[atom] = max(map(self._frequency, inner))
        return self._frequencies[atom]
