"""The e-graph as Python sees it: numbered values, the rows that compute them, and their classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

from egraph_simp.egraph import language
from egraph_simp.forms.plan import Step, is_leaf, leaf_term
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.values import Value
from egraph_simp.rules.rule import Rule
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.ops import Op
from egraph_simp.terms.order import ordered

if TYPE_CHECKING:
    from egraph_simp.egraph.store import EgglogStore

Row = tuple[int, Op, tuple[int, ...]]
"""The number of a value, an operator that computes it, and the numbers of the operands."""

_MAX_PARTIAL_SUM: Final = 256  # Longer partial sums are left out, as each lists all of its terms.


@dataclass(frozen=True)
class Union:
    """Without a rule, the normal form showed that the terms are equal.

    With one, `a` is congruent to its left side at `bindings`, and `b` is its right side, folded.
    """

    a: Expr
    b: Expr
    rule: Rule | None = None
    bindings: Mapping[Expr, Expr] | None = None


class Graph:
    """Terms with one normal form are one value, and egglog puts equal values into one class.

    A class is named by the number of its first value, so egglog's own ids decide nothing.

    The rows go to egglog as soon as it could do something with them: a rule may match, values were
    declared equal, or two values are one operation. Until then `borrow` is not called.
    """

    def __init__(self, borrow: Callable[[], EgglogStore], normaliser: Normaliser) -> None:
        self._borrow, self.normaliser = borrow, normaliser
        self._store: EgglogStore | None = None
        self._sent_rows = 0
        self._unsent_constants: list[int] = []
        self._operations: dict[tuple[Op, tuple[int, ...]], int] = {}  # The value of each.
        self._may_merge = False
        self.values: list[Value] = []
        self.numbers: dict[Value, int] = {}
        self.rows: list[Row] = []
        self.unions: list[Union] = []
        self.class_of: list[int] = []  # This is as of the last rebuild.
        self.merged = 0  # The number of values that are not the first of their class.
        self.leaves: dict[int, int] = {}  # Each class's constant, or else its first variable.
        self.operators: set[Op] = set()
        self._places: dict[Row, int] = {}  # The place in `rows` of each row, over classes.
        self._definitions: dict[int, Row] = {}
        self._terms: dict[int, Expr] = {}

    def add(self, form: Iterable[tuple[Value, Step]]) -> list[int]:
        """Adds steps that come after their operands, and returns the places of their rows."""
        numbers, places, found = self.numbers, self._places, []
        for value, (op, args) in form:
            operands = tuple([numbers[a] if a in numbers else self.number(a) for a in args])
            number = numbers[value] if value in numbers else self.number(value)
            row = number, op, operands
            key = self.over_classes(row) if self.merged else row
            place = places.get(key)
            if place is None and op.commutative:
                place = places.get((key[0], op, key[2][::-1]))
            if place is None:
                place = places[key] = len(self.rows)
                self.rows.append(row)
                if number not in self._definitions:
                    self._definitions[number] = row
                self.operators.add(op)
                if not self._may_merge:
                    first = self._operations.setdefault(language.operation(op, operands), number)
                    self._may_merge = first != number
            found.append(place)
        return found

    def add_terms(self, roots: Sequence[Expr]) -> list[int]:
        """Adds the operations of terms as they are written."""
        values, steps, written = self.normaliser.values, [], set[Value]()
        self.normaliser.read(roots)
        for node in postorder(roots):
            args = [values.get(a) for a in node.args]
            known = [a for a in args if a and (a in written or a in self.numbers or is_leaf(a))]
            if not args or len(known) < len(args):
                continue
            if node in values or len(known[0].terms) < _MAX_PARTIAL_SUM:
                steps.append((value := self.normaliser.value(node), (node.op, tuple(known))))
                written.add(value)
        return self.add(steps)

    def has(self, value: Value) -> bool:
        """Whether the graph has some way to compute the value."""
        return value in self.numbers or is_leaf(value)

    def number(self, value: Value) -> int:
        """The number of a value that the graph has, or is about to get a row for."""
        number = self.numbers.get(value)
        if number is None:
            number = self.numbers[value] = len(self.values)
            self.values.append(value)
            self.class_of.append(number)
            if is_leaf(value):
                self.leaves[number] = number
                term = self._terms[number] = leaf_term(value)
                if term.op is ops.CONST:
                    self._unsent_constants.append(number)
        return number

    def find(self, value: Value) -> int:
        return self.class_of[self.number(value)]

    def over_classes(self, row: Row) -> Row:
        """Returns the row with the name of each value's class in place of the value's number."""
        if not self.merged:
            return row
        number, op, args = row
        return self.class_of[number], op, tuple([self.class_of[a] for a in args])

    def term(self, number: int) -> Expr:
        """A term for the value, made of the first row of each value that it needs."""
        terms, stack = self._terms, [number]
        while stack:
            if (top := stack.pop()) not in terms:
                _, op, args = self._definitions[top]
                if missing := [a for a in args if a not in terms]:
                    stack += top, *missing
                else:
                    terms[top] = ordered(op, *[terms[a] for a in args])
        return terms[number]

    def equal_terms(self) -> Iterator[tuple[Expr, Expr]]:
        """Pairs of terms with one value: those that were read, and those of the rows."""
        for term, value in list(self.normaliser.values.items()):
            if value in self.numbers and not term.args:
                yield term, self.term(self.numbers[value])
        for number, op, args in self.rows:
            yield ordered(op, *map(self.term, args)), self.term(number)

    def merge(self, a: Value, b: Value, reason: Union) -> None:
        self.unions.append(reason)
        self._may_merge = True
        numbers = self.number(a), self.number(b)
        self._loaded().add_union(*numbers)

    def matches(self, rules: Sequence[Rule]) -> list[tuple[Rule, tuple[int, ...]]]:
        """Has egglog search the graph, which must have been rebuilt since it last changed."""
        store = self._loaded()
        store.flush()
        return store.matches(rules)

    def _loaded(self) -> EgglogStore:
        store = self._store = self._store or self._borrow()
        for number in self._unsent_constants:
            store.add_constant(number)
        for number, op, args in self.rows[self._sent_rows :]:
            store.add_row(number, op, args)
        self._sent_rows, self._unsent_constants = len(self.rows), []
        return store

    def rebuild(self) -> None:
        """Has egglog close the unions under congruence, and reads the classes back."""
        firsts = self._loaded().flush() if self._may_merge else None
        if firsts is None or len(firsts) == self.merged:
            return
        class_of, self.merged = self.class_of, len(firsts)
        for number, first in firsts.items():
            class_of[number] = first
        leaves, self.leaves = sorted(self.leaves.values()), {}
        for number in leaves:
            if self._terms[number].op is ops.CONST or class_of[number] not in self.leaves:
                self.leaves[class_of[number]] = number
        self._places = {}
        for place, row in enumerate(self.rows):
            self._places.setdefault(self.over_classes(row), place)

    def nodes(self) -> Iterable[Row]:
        """The distinct rows, over classes."""
        return self._places.keys()
