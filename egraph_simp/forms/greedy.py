"""Adds values to a plan greedily, reusing what the plan already computes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Final

from egraph_simp.forms import conditions, recipes
from egraph_simp.forms.book import RecipeBook
from egraph_simp.forms.exclusions import Exclusions
from egraph_simp.forms.plan import Plan, Step, ValueScale, is_leaf
from egraph_simp.forms.sums import Adder, Parts
from egraph_simp.normal.values import AND, LEAF, MAX, WHERE, Atom, Terms, Value
from egraph_simp.terms import ops
from egraph_simp.terms.types import BOOL, INT

_UNKNOWN: Final = 1e6  # This is the price of a value while it is being priced.
_UNSAFE: Final = 1000  # This is the price of an operation that is excluded.
# A price looks at operands this deep. Looking further costs time and gains nothing.
_HORIZON: Final = 1
# After this much work, all operands that are not at hand get one flat price.
_PRICING_WORK: Final = 200
_OPEN: Final = (MAX, WHERE)  # These atoms can take the other terms of a sum inside.
_SHORT_SUM: Final = 12  # In a shorter sum, the moves are priced again after each one.
_MAX_ACTIVE: Final = 40
_MAX_CANDIDATES: Final = 24  # This many values of the plan are tried for each atom.

Noise = Callable[[], float]


class GreedyPlanner:
    """`noise` is added to each estimate, so that repeated builds explore other choices."""

    def __init__(
        self,
        book: RecipeBook,
        scale: ValueScale,
        exclusions: Exclusions,
        plan: Plan,
        noise: Noise | None = None,
    ) -> None:
        self.book, self.scale, self.plan, self._noise = book, scale, plan, noise
        self.work = 0
        self._runs = scale.frequency if scale.model.frequency else None
        self._adder = Adder(book.algebra, plan, self._runs)
        self.active: set[Value] = set()
        self._prices: dict[Value, float] = {}
        # This files the plan's sums under their last atom.
        self._by_head: dict[Atom, list[Value]] = {}
        self._steps: set[Step] = set()
        self._indexed = 0
        self.exclusions = exclusions
        self._add, self._multiply = scale.unit_weights()

    def _index(self) -> None:
        plan = self.plan
        if (fresh := len(plan) - self._indexed) > 0:
            self._indexed = len(plan)
            for value in reversed(plan):
                self._steps.add(plan[value])
                if not value.atom:
                    self._by_head.setdefault(value.head, []).append(value)
                fresh -= 1
                if not fresh:
                    break

    def build(self, target: Value, plain: bool = False) -> None:
        """`plain` follows the atoms' definitions only, which cannot go round in circles."""
        if target in self.plan or is_leaf(target):
            return
        if plain or target in self.active or len(self.active) > _MAX_ACTIVE:
            self._build_plainly(target)
            return
        self.active.add(target)
        self.work += 2 + len(target.terms)
        self._index()
        if target.type is BOOL and (test := conditions.tested(target)):
            self._study_comparison(target, test[1])
        recipes.study_sum(self.book, target)
        if target.type is INT:
            self._build_sum(target)
        else:
            self.follow_recipe(target)
        self.active.remove(target)

    def _study_comparison(self, fact: Value, tested: Value) -> None:
        """Offers recipes for a comparison whose sides are at hand, or can be hoisted."""
        if self.scale.model.frequency:
            # What changes most goes on one side, and the invariant rest on the other.
            busiest, often = self.scale.frequency(tested), self.scale.frequency
            hot = {a: k for a, k in tested.terms.items() if often(a.value) == busiest}
            conditions.offer_apart(self.book, fact, hot)
        for atom in tested.terms:
            at_hand = self._by_head.get(atom, []) + self.book.carriers.get(atom, [])
            conditions.offer_with(self.book, fact, at_hand[:_MAX_CANDIDATES])

    def _build_plainly(self, target: Value) -> None:
        if target.atom:
            recipes.study_atom(self.book, target.atom)
            step = self.book.definitions[target.atom]
            for arg in step[1]:
                self.build(arg, plain=True)
            self.plan.setdefault(target, step)
        else:
            for atom in target.terms:
                self.build(atom.value, plain=True)
            self._adder.add({atom.value: k for atom, k in target.terms.items()}, target.const)

    def follow_recipe(self, value: Value, recipe: Step | None = None) -> None:
        """Plans the value by this recipe, or else by the one that looks cheapest."""
        if value in self.plan or is_leaf(value):
            return
        if value.atom:
            recipes.study_atom(self.book, value.atom)
        options, noise = [recipe] if recipe else self.book.recipes[value], self._noise
        best, lowest = options[0], _UNKNOWN * 100
        for step in options if len(options) > 1 else ():
            price = self._step_price(step, 0) + (noise() if noise else 0.0)
            if price < lowest:
                best, lowest = step, price
        for arg in best[1]:
            self.build(arg)
        self.plan.setdefault(value, best)
        self._prices = {}

    def _build_sum(self, target: Value) -> None:
        terms, const = target.terms.copy(), target.const
        parts: Parts = {}
        for _ in range(len(terms) + 1):
            moves, touched = self._moves(terms, const), set[Atom]()
            for _, value, times in moves:
                if touched.isdisjoint(value.terms):
                    touched.update(value.terms)
                    self.follow_recipe(value)
                    parts[value] = parts.get(value, 0) + times
                    const -= times * value.const
                    for atom, k in value.terms.items():
                        if left := terms.get(atom, 0) - times * k:
                            terms[atom] = left
                        else:
                            del terms[atom]
                    if len(terms) < _SHORT_SUM:
                        break
            if not moves or not terms:
                break
            self._index()
            if len(terms) > 1:
                recipes.study_sum(self.book, self.book.algebra.sum(terms.copy(), const))
        for atom, k in terms.items():
            if atom.kind is not LEAF:
                self.follow_recipe(atom.value)
            parts[atom.value] = parts.get(atom.value, 0) + k
        self._adder.add(parts, const)

    def _moves(self, terms: Terms, const: int) -> list[tuple[float, Value, int]]:
        """The multiples of known values whose removal leaves a cheaper sum, best first."""
        plan, carriers, by_head, noise = self.plan, self.book.carriers, self._by_head, self._noise
        add, multiply, runs = self._add, self._multiply, self._runs
        candidates: dict[Value, None] = {}
        for atom in terms:
            if atom in carriers:
                candidates.update(dict.fromkeys(carriers[atom]))
            if atom in by_head:
                candidates.update(dict.fromkeys(by_head[atom][-_MAX_CANDIDATES:]))
        self.work += len(candidates)
        moves = []
        for value in candidates:
            own = value.terms
            shared = 0
            ratios: set[int] = set()
            for atom, k in own.items():
                if before := terms.get(atom, 0):
                    shared += 1
                    if not before % k:
                        ratios.add(before // k)
            if len(own) > 2 * shared + bool(noise):
                continue
            for times in ratios:
                gain = -add if times == 1 or times == -1 else -add - multiply
                gain *= runs(value) if runs else 1.0
                shorter = 0
                for atom, k in own.items():
                    before = terms.get(atom, 0)
                    after = before - times * k
                    often = runs(atom.value) if runs else 1.0
                    if not before or not after:
                        price = add * often
                        price += 0.0 if atom.kind is LEAF else self._price(atom.value, 0)
                        gain += price if before else -price
                        shorter += 1 if before else -1
                    saved = (before > 1 or before < -1) - (after > 1 or after < -1)
                    gain += multiply * often * saved
                if self.exclusions.is_tight:
                    gain += _UNSAFE * self._wide_products_saved(terms, value, times)
                if value.const:
                    gain += add * (bool(const) - (const != times * value.const))
                if value not in plan and gain > -1:
                    gain -= self._recipe_price(value, terms, times)
                if noise:
                    gain += noise()
                if gain > 0 or (gain == 0 and shorter > 0 and (value not in plan or shorter > 1)):
                    moves.append((gain + shorter / 64, value, times))
        moves.sort(key=lambda move: -move[0])
        return moves

    def _wide_products_saved(self, terms: Terms, value: Value, times: int) -> int:
        """Counts the excluded products that go if this multiple of the value is taken out."""
        is_wide = self.exclusions.excludes_multiple
        saved = -is_wide(value, times)
        for atom, k in value.terms.items():
            before = terms.get(atom, 0)
            saved += is_wide(atom.value, before) - is_wide(atom.value, before - times * k)
        return saved

    def _recipe_price(self, value: Value, terms: Terms, times: int) -> float:
        """Atoms that stay in the sum are paid for already."""
        staying = [a for a in value.terms if terms.get(a, 0) not in (0, times * value.terms[a])]
        lowest = _UNKNOWN
        for step in self.book.recipes.get(value, ()):
            price = self._step_price(step, 0)
            for atom in staying:
                if atom.value in step[1]:
                    price -= self._price(atom.value, 0)
                elif step[0] in ops.QUOTIENT and atom.args == step[1]:
                    price = min(price, self.scale.remainder_weight(step))
            lowest = min(lowest, price)
        return lowest

    def _step_price(self, step: Step, depth: int) -> float:
        op, args = step
        if self.exclusions.excludes(step):
            return _UNSAFE
        if op in ops.QUOTIENT and (ops.QUOTIENT[op], args) in self._steps:
            return self.scale.remainder_weight(step)
        price, plan = self.scale.weight(step), self.plan
        if op is ops.DIV and (rest := (ops.MOD, args)) in self._steps:
            return price + self.scale.remainder_weight(rest) - self.scale.weight(rest)
        for arg in args:
            if arg.terms and arg not in plan:
                price += _UNKNOWN if arg in self.active else self._price(arg, depth + 1)
        return price

    def _price(self, value: Value, depth: int) -> float:
        """An estimate of what adding the value to the plan would cost."""
        price = self._prices.get(value)
        if price is not None:
            return price
        atom = value.atom
        if value in self.plan or (atom and atom.kind is LEAF):
            return 0
        if depth > _HORIZON or self.work > _PRICING_WORK:
            return 4 * self._add * (self._runs(value) if self._runs else 1.0)
        self._prices[value] = price = _UNKNOWN
        self.work += 1
        if atom and atom.kind is AND and depth and value not in self.book.recipes:
            # A conjunction has exponentially many parts, so those of an operand are not studied.
            parts = [self._price(part, depth + 1) for part in atom.args]
            price = math.fsum(parts) + self._add * (len(parts) - 1)
        elif atom:
            recipes.study_atom(self.book, atom)
        else:
            if any(a.kind in _OPEN for a in value.terms):
                recipes.study_sum(self.book, value)
            price = self._sum_price(value, depth)
        for step in self.book.recipes.get(value, ()):
            price = min(price, self._step_price(step, depth))
        self._prices[value] = price
        return price

    def _sum_price(self, value: Value, depth: int) -> float:
        """Prices a sum term by term, or from a known value that holds its last atom."""
        add, terms, head = self._add, value.terms, value.head
        shares = {}
        for atom, k in terms.items():
            share = add + self._multiply if k > 1 or k < -1 else add
            share *= self._runs(atom.value) if self._runs else 1.0
            shares[atom] = (
                share if atom.kind is LEAF else share + self._price(atom.value, depth + 1)
            )
        # The terms are added up from the one that changes least, which needs no addition.
        first = add * (min([self._runs(a.value) for a in terms]) if self._runs else 1.0)
        add *= self._runs(value) if self._runs else 1.0
        price = plain = math.fsum(shares.values()) - (0.0 if value.const else first)
        if not value.const and all([k == -1 for k in terms.values()]):
            price += add
        if price > add:
            for other in self._by_head.get(head, ()):
                if other.linear == value.linear:
                    return add
            for other in self.book.carriers.get(head, ()):
                if other is not value and other.terms.items() <= terms.items():
                    rest = plain - math.fsum([shares[atom] for atom in other.terms]) + add
                    rest += add if other.const and not value.const else 0.0
                    price = min(price, rest + self._price(other, depth + 1))
        return price
