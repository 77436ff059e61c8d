"""Plans values and conditions by shifts and masks, jointly for all that share bits."""

from __future__ import annotations

import functools
import operator
from collections.abc import Container, Iterable, Iterator
from typing import Final

from egraph_simp.forms import bit_search
from egraph_simp.forms.bit_search import BitSearch, Circuit
from egraph_simp.forms.book import RecipeBook
from egraph_simp.forms.plan import Plan, is_leaf
from egraph_simp.normal import bit_reading, bit_tests, operations
from egraph_simp.normal.bitform import BitForm, trailing_zeros
from egraph_simp.normal.values import Value
from egraph_simp.terms import ops
from egraph_simp.terms.types import BOOL, INT

_ENOUGH_WORK: Final = 150  # After this many states of the search, only roots get their turn.
_DENIALS: Final = {ops.EQ: ops.NE, ops.LT: ops.GE}
_MAX_EQUATIONS: Final = 4
_MAX_VALUES: Final = 64  # One round searches for this many.


class BitPlanner:
    """Each step that it finds is also a recipe, which the other planners may use within sums.

    It builds only on variables and on the values in `known`, which have a form already.
    """

    def __init__(self, book: RecipeBook, known: Container[Value]) -> None:
        self._book, self._scope, self._known = book, book.scope, known
        self._search = BitSearch(book.scope)
        self._plan: Plan = {}

    @property
    def work(self) -> int:
        return self._search.work

    def plans(self, values: Iterable[Value], roots: Container[Value]) -> Iterator[Plan]:
        """Yields a plan for each value that is made of bits, and then one for all of them."""
        values = list(filter(bit_reading.is_about_bits, values))
        forms = {
            value: form for value in values if value.type is INT and (form := self._form(value))
        }
        ranked = sorted(forms, key=lambda value: _difficulty(forms[value]))
        facts = [value for value in values if value.type is BOOL]
        # A root's steps will be there for others to use, but those of its present parts may not.
        order = [value for value in (*facts, *ranked) if value in roots]
        order += [value for value in (*ranked[::-1], *facts[::-1]) if value not in roots]
        for value in order[:_MAX_VALUES]:
            if value not in roots and self.work > _ENOUGH_WORK:
                break
            if value.type is BOOL:
                yield from self._comparisons(value)
            elif value not in self._plan and (circuit := self._search.cheapest(forms[value])):
                yield self._written(circuit, value)
        yield self._plan

    def _comparisons(self, fact: Value) -> Iterator[Plan]:
        algebra = self._book.algebra
        for tested in (fact, algebra.negate(fact)):
            for op, circuit, limit in list(self._tests(tested)):
                operands = circuit, Circuit(0, value=algebra.constant(limit))
                test = Circuit(circuit.size + 1, op if tested is fact else _DENIALS[op], operands)
                yield self._written(test, fact)

    def _form(self, value: Value) -> BitForm | None:
        """The value's form, unless that would need new sums as its sources."""
        if is_leaf(value):
            return None
        form = bit_reading.read(self._scope, value)
        return form if self._is_usable(form) and value not in self._sources(form) else None

    def _sources(self, form: BitForm) -> list[Value]:
        return [self._book.algebra.sources[number] for number, _ in form.words]

    def _is_usable(self, form: BitForm) -> bool:
        is_at_hand = all([is_leaf(x) or x in self._known for x in self._sources(form)])
        return is_at_hand and 0 < len(form.terms) <= bit_search.MAX_TERMS

    def _tests(self, fact: Value) -> Iterator[tuple[ops.Op, Circuit, int]]:
        """Yields comparisons of one word with a constant that say as much as the fact."""
        equations = bit_tests.equations(self._scope, fact)
        if not 0 < len(equations) <= _MAX_EQUATIONS or not all(map(self._is_usable, equations)):
            return
        # A field may be tested where it is, and need not be shifted down.
        equations = list(map(_in_place, equations))
        lowest = min([trailing_zeros(form.unknown) for form in equations])
        wanted = functools.reduce(operator.or_, [form.const for form in equations])
        if all([form.const == wanted & form.unknown for form in equations]):
            # Where two fields overlap, both are to be 0, or both to be 1.
            word = functools.reduce(operator.or_, equations)
            word = word.flipped(wanted)
            if len(word.terms) <= bit_reading.MAX_TERMS and word.unknown:
                if circuit := self._search.cheapest(word):
                    yield ops.EQ, circuit, wanted
                is_high_part = word.unknown > 0 and lowest and not wanted
                if is_high_part and (circuit := self._search.cheapest(word, -1 << lowest)):
                    yield ops.LT, circuit, 1 << lowest

    def _written(self, circuit: Circuit, target: Value) -> Plan:
        plan: Plan = {}
        if circuit.operands:
            self._write(circuit, plan, target)
        self._plan.update({value: step for value, step in plan.items() if value not in self._plan})
        return plan

    def _write(self, circuit: Circuit, plan: Plan, target: Value | None = None) -> Value:
        """Adds the circuit's steps. The last one computes `target`, whatever its normal form."""
        if circuit.value:
            return circuit.value
        args = tuple([self._write(operand, plan) for operand in circuit.operands])
        value = target or operations.apply(self._scope, circuit.op, INT, args)
        if not is_leaf(value) and value not in args:
            plan.setdefault(value, (circuit.op, args))
            if circuit.op is not ops.ADD and circuit.op is not ops.MUL:
                self._book.offer(value, circuit.op, *args)
            if value.type is INT:
                self._search.keep(value, bit_reading.read(self._scope, value))
        return value


def _in_place(form: BitForm) -> BitForm:
    """Undoes the shift of a word, as far as that loses no bit."""
    return form.shifted(min(-min([by for _, by in form.words]), trailing_zeros(form.possible)))


def _difficulty(form: BitForm) -> tuple[int, bool]:
    return len(form.terms), bool(form.const)
