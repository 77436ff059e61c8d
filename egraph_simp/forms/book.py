"""The recipes found so far. A recipe computes a value by one operation that is not a sum.

A sum that has a recipe, as `x - 8*(x//8)` has `x % 8`, is a carrier of the atoms in it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from egraph_simp.forms import shifts
from egraph_simp.forms.plan import Step, is_leaf
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.values import LEAF, Atom, Value, is_bitwise
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.ops import Op

_NO_RECIPE: Final = frozenset((ops.CONST, ops.VAR, ops.ADD, ops.SUB, ops.NEG, ops.INVERT))
_NO_RECIPE_IN_DRAFT: Final = _NO_RECIPE | {ops.DIV}
_JOINS: Final = frozenset((ops.BITOR, ops.XOR))
_BY_POWERS: Final = frozenset((ops.MUL, ops.DIV, ops.MOD))
_MAX_CARRIERS: Final = 48


class RecipeBook:
    """Every recipe is exact in the outermost scope, so a plan may use it anywhere."""

    def __init__(self, normaliser: Normaliser, is_thorough: bool) -> None:
        self.scope, self.algebra = normaliser.scope, normaliser.algebra
        self._values, self._value = normaliser.values, normaliser.value
        self.recipes: dict[Value, list[Step]] = {}
        # This lists the sums with recipes in which each atom occurs.
        self.carriers: dict[Atom, list[Value]] = {}
        # These are the factors of the products and divisors seen.
        self.factors: dict[Value, None] = {}
        self.conjunctions: dict[
            frozenset[Value], None
        ] = {}  # These are the parts of each one seen.
        self.definitions: dict[Atom, Step] = {}
        self.studied: set[object] = set()
        self.has_powers = self.algebra.has_bits or bool(self.scope.powers)
        self.is_thorough = is_thorough  # Otherwise only the plainest recipes are looked for.

    def offer(self, value: Value, op: Op, *args: Value) -> None:
        if value in args:
            return
        recipes = self.recipes.get(value)
        if recipes is None:
            if is_leaf(value):
                return
            self.recipes[value] = [(op, args)]
            if not value.atom:
                for atom in value.terms:
                    if atom.kind is not LEAF or atom is value.head:
                        carriers = self.carriers.setdefault(atom, [])
                        if len(carriers) < _MAX_CARRIERS:
                            carriers.append(value)
        elif (op, args) in recipes:
            return
        else:
            recipes.append((op, args))
        if self.has_powers and op in _BY_POWERS:
            for recipe in shifts.in_place_of(self.scope, value, op, *args):
                self.offer(*recipe)

    def learn(self, nodes: Iterable[Expr], with_quotients: bool = True) -> None:
        """Takes the operations of terms that the normaliser has read."""
        values, skip = self._values, _NO_RECIPE if with_quotients else _NO_RECIPE_IN_DRAFT
        for node in nodes:
            if (op := node.op) in skip or (op is ops.MUL and node.args[1].op is ops.CONST):
                continue
            if node in values:
                args = [values[a] for a in node.args]
                if op is ops.MUL or op is ops.SHL:
                    if not args[1].terms or (op is ops.MUL and not args[0].terms):
                        continue
                    self.factors.update(dict.fromkeys(args))
                elif op in ops.DIVISIONS and args[1].terms:
                    self.factors[args[1]] = None
                elif op in _JOINS and not self.is_thorough and _has_joined(values[node], args):
                    continue
                self.offer(values[node], op, *args)
                if op is ops.TDIV or op is ops.TMOD:
                    (low, _), (least, _) = map(self.scope.bounds, args)
                    # The floor is listed first, so that it wins the tie.
                    if low >= 0 and least >= 0:
                        floor = ops.DIV if op is ops.TDIV else ops.MOD
                        if self.has_powers:
                            self.offer(values[node], floor, *args)
                        self.recipes.get(values[node], []).insert(0, (floor, tuple(args)))


def _has_joined(value: Value, operands: list[Value]) -> bool:
    """Whether two fields became one. A draft, which weighs nothing, would part them again."""
    is_field = len(value.terms) <= 2 and not any(map(is_bitwise, value.terms))
    return is_field and all([operand.terms for operand in operands])
