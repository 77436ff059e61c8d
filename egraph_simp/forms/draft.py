"""Writes values as terms in one pass, with no weighing and no plan: what quick fuel pays for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from egraph_simp.forms import recipes
from egraph_simp.forms.book import RecipeBook
from egraph_simp.forms.plan import Step, is_leaf, leaf_term
from egraph_simp.normal.values import (
    DIV,
    LEAF,
    MAX,
    PRODUCT,
    RANK,
    TDIV,
    WHERE,
    Atom,
    Terms,
    Value,
    is_bitwise,
)
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, arithmetic, integer, make
from egraph_simp.terms.order import ordered
from egraph_simp.terms.types import BOOL

_MAX_ACTIVE: Final = 40
_CIRCULAR: Final = 1 << 20  # This is the price of an operand that is itself being written.
# This is the price of dividing by a variable, which a shift or a mask may spare.
_DIVISION: Final = 20
_ADD: Final = ops.ADD
_SUB: Final = ops.SUB
_MUL: Final = ops.MUL


class Drafter:
    """`frequency`, if given, puts the terms that change least first, where they can be hoisted.

    After `budget` values it looks for no more recipes, as each may call for further values.
    """

    def __init__(
        self, book: RecipeBook, frequency: Callable[[Value], float] | None, budget: int
    ) -> None:
        self._book, self._frequency, self._budget = book, frequency, budget
        self._terms: dict[Value, Expr] = {}
        self._active: set[Value] = set()

    def write(self, value: Value, plain: bool = False) -> Expr:
        """`plain` follows the atoms' definitions only, which cannot go round in circles."""
        term = self._terms.get(value)
        if term is not None:
            return term
        atom, active = value.atom, self._active
        if not value.terms or (atom and atom.kind is LEAF):
            term = leaf_term(value)
        elif atom and atom.kind is DIV and not (self._book.has_powers and atom.args[1].terms):
            term = arithmetic(
                ops.DIV, self.write(atom.args[0], plain), self.write(atom.args[1], plain)
            )
        elif not atom and value.is_affine:
            term = self._add({a.value: k for a, k in value.terms.items()}, value.const)
        elif plain or value in active or len(active) > _MAX_ACTIVE or self._budget < 0:
            term = self._write_plainly(value)
        else:
            self._budget -= 1
            active.add(value)
            term = self._follow_recipe(value) if atom else self._write_sum(value)
            active.remove(value)
        return self._terms.setdefault(value, term)

    def _write_plainly(self, value: Value) -> Expr:
        if value.atom:
            recipes.study_atom(self._book, value.atom)
            op, args = self._book.definitions[value.atom]
            return ordered(op, *[self.write(arg, plain=True) for arg in args])
        for atom in value.terms:
            self.write(atom.value, plain=True)
        return self._add({a.value: k for a, k in value.terms.items()}, value.const)

    def _follow_recipe(self, value: Value) -> Expr:
        if value.atom:
            recipes.study_atom(self._book, value.atom)
        options = self._book.recipes[value]
        op, args = min(options, key=self._price) if len(options) > 1 else options[0]
        return ordered(op, *[self.write(arg) for arg in args])

    def _price(self, step: Step) -> int:
        """Roughly the operations that the operands still need."""
        is_dear = self._book.has_powers and step[0] in ops.DIVISIONS and step[1][1].terms
        price = _DIVISION if is_dear else 0
        for arg in step[1]:
            if arg in self._active:
                price += _CIRCULAR
            elif arg.atom or arg in self._book.recipes:
                price += 0 if arg in self._terms else 3 * arg.head.depth
                if arg.type is BOOL and arg not in self._book.recipes and not is_leaf(arg):
                    price += 1  # A condition then stays the way round that it came.
            elif arg.terms and arg not in self._terms:
                price += bool(arg.const) - (max(arg.terms.values()) > 0)
                for atom, k in arg.terms.items():
                    price += 1 + (abs(k) != 1) + 3 * atom.depth
        return price

    def _is_cheapest(self, known: Value, atom: Atom) -> bool:
        """Whether this multiple of the atom is as easily had as the atom, or its negation."""
        book = self._book
        recipes.study_atom(book, atom)
        rivals = known, atom.value, book.algebra.scale(atom.value, -1)
        prices = [min(map(self._price, book.recipes[v])) for v in rivals if v in book.recipes]
        return prices[0] == min(prices)

    def _write_sum(self, value: Value) -> Expr:
        """Takes a value with a recipe out of the sum only where all its terms are there."""
        parts: dict[Value, int] = {}
        if self._book.has_powers and value not in self._book.recipes:
            value = self._without_words(value, parts)
        terms, const = value.terms.copy(), value.const
        for _ in value.terms:
            moves = self._moves(terms, const)
            for _, known, times in moves:
                if terms.keys() >= known.terms.keys():
                    if known not in self._terms:
                        self._terms.setdefault(known, self._follow_recipe(known))
                    parts[known] = parts.get(known, 0) + times
                    const -= times * known.const
                    for atom in known.terms:
                        del terms[atom]
            if not moves or not any([atom.kind is PRODUCT for atom in terms]):
                break
        for atom, k in terms.items():
            parts[atom.value] = k
        return self._add(parts, const)

    def _without_words(self, value: Value, parts: dict[Value, int]) -> Value:
        """Moves the input's bit operations from the sum to `parts`.

        The bits that such an operation only copies have merged with the sum's other terms.
        """
        book = self._book
        for atom in sorted(filter(is_bitwise, value.terms), key=RANK, reverse=True):
            options = [
                (book.algebra.add(value, word, -times), word, times)
                for word in book.carriers.get(atom, ())
                if word not in self._active and book.recipes[word][0][0] in ops.BITWISE
                if (times := value.terms.get(atom, 0) // word.terms[atom]) > 0
            ]
            options = [option for option in options if atom not in option[0].terms]
            if options and atom.value not in book.recipes:
                value, word, times = min(options, key=lambda option: len(option[0].terms))
                parts[word] = parts.get(word, 0) + times
        return value

    def _moves(self, terms: Terms, const: int) -> list[tuple[float, Value, int]]:
        book, moves = self._book, []
        for atom, k in terms.items():
            kind = atom.kind
            if kind is LEAF:
                continue
            if kind is PRODUCT or kind is MAX or kind is WHERE:
                for factor in atom.factors:
                    if factor.kind is DIV or factor.kind is TDIV:
                        recipes.study_atom(book, factor)
                recipes.study_atom(book, atom)
                recipes.study_sum(book, book.algebra.sum(terms.copy(), const))
            elif kind is not DIV or terms.keys() >= atom.args[0].terms.keys():
                recipes.study_atom(book, atom)
            if kind is DIV and k < 0:
                recipes.study_digit(book, terms, atom)
            for known in tuple(book.carriers.get(atom, ())):
                own = known.terms
                times = k // own[atom]
                for other, j in own.items():
                    if terms.get(other, 0) != j * times or not times:
                        break
                else:
                    gain = len(own) - 1 - (times < 0) / 4
                    if (k < 0 < times or abs(times) < abs(k)) and (
                        len(own) > 1 or self._is_cheapest(known, atom)
                    ):
                        gain += 1 / 2 if abs(times) == 1 else 1 / 8
                    if known.const:
                        gain += bool(const) - (const != times * known.const)
                    if gain > 0:
                        moves.append((gain, known, times))
        return sorted(moves, key=lambda move: -move[0]) if len(moves) > 1 else moves

    def _add(self, parts: dict[Value, int], const: int) -> Expr:
        """Terms with one coefficient share a multiplication."""
        frequency = self._frequency
        groups: dict[tuple[float, int], list[tuple[Expr, bool]]] = {}
        for value, k in parts.items():
            key = frequency(value) if frequency else 0.0, -abs(k)
            groups.setdefault(key, []).append((self.write(value), k > 0))
        signed: list[tuple[Expr, bool]] = []
        has_plus = const > 0 or max(parts.values()) > 0
        for (_, size), group in sorted(groups.items()):
            if size == -1:
                signed += group
                continue
            inner, plus = signed_sum(group) if len(group) > 1 else group[0]
            if has_plus or const:
                signed.append((arithmetic(_MUL, inner, integer(-size)), plus))
            else:
                signed.append((arithmetic(_MUL, inner, integer(size)), has_plus := True))
        if const:
            term = (integer(abs(const)), const > 0) if has_plus else (integer(const), True)
            signed.insert(0 if frequency else len(signed), term)
        total, plus = signed_sum(signed)
        return total if plus else make(ops.NEG, total)


def signed_sum(signed: list[tuple[Expr, bool]]) -> tuple[Expr, bool]:
    """The sum, or its negation and False."""
    total, sign = signed[0]
    for term, plus in signed[1:]:
        if plus is sign:
            total = arithmetic(_ADD, total, term)
        else:
            total, sign = (
                arithmetic(_SUB, total, term) if sign else arithmetic(_SUB, term, total),
                True,
            )
    return total, sign
