"""The shortest formula for each bitwise function of three words.

A function is its truth table: bit `row` is its value where word `i` is bit `i` of `row`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple, TypeVar

from egraph_simp.normal.bitform import BitForm, Word
from egraph_simp.terms import ops
from egraph_simp.terms.ops import Op

T = TypeVar("T")
WORDS: Final = (0xAA, 0xCC, 0xF0)
ROWS: Final = 8
ALWAYS: Final = 0xFF


class Formula(NamedTuple):
    size: int
    op: Op = ops.VAR
    operands: tuple[int, ...] = ()


@functools.cache
def formulas() -> dict[int, Formula]:
    """Among equals, one without `~` comes first, since it keeps natural numbers natural."""
    found = dict.fromkeys(WORDS, Formula(0))
    levels = [list(WORDS)]
    while len(found) < ALWAYS - 1:
        size, fresh = len(levels), dict[int, Formula]()
        for left, right in zip(levels[: (size + 1) // 2], reversed(levels), strict=False):
            for a, b in itertools.product(left, right):
                for op in (ops.BITAND, ops.BITOR, ops.XOR):
                    if (table := op.apply(a, b)) not in found and table not in fresh:
                        fresh[table] = Formula(size, op, (a, b))
        for a in levels[-1]:
            if ALWAYS ^ a not in found:
                fresh.setdefault(ALWAYS ^ a, Formula(size, ops.INVERT, (a,)))
        levels.append([table for table in fresh if 0 < table < ALWAYS])
        found.update({table: fresh[table] for table in levels[-1]})
    return found


def build(table: int, words: Sequence[T], apply: Callable[..., T]) -> T:
    """Applies the formula of a function that is not constant. `apply` takes an operator first."""
    _, op, operands = formulas()[table]
    if not operands:
        return words[WORDS.index(table)]
    return apply(op, *[build(operand, words, apply) for operand in operands])


def table_of(form: BitForm, words: Sequence[Word], forms: Sequence[BitForm]) -> int | None:
    """The function that gives `form` when it is applied to `forms`, which stand for `words`."""
    table = ALWAYS if form.const == -1 else 0
    for monomial, _ in form.terms:
        table ^= functools.reduce(int.__and__, [WORDS[words.index(word)] for word in monomial])
    if 0 < table < ALWAYS and build(table, forms, lambda op, *args: op.apply(*args)) == form:
        return table
    return None


@functools.cache
def coefficients(table: int) -> tuple[int, ...]:
    """The function as a sum over the integers, with a coefficient for the `&` of each row's words.

    `a | b` is `a + b - (a & b)`. The `&` of no words is -1.
    """
    found = [table >> row & 1 for row in range(ROWS)]
    for bit in (1, 2, 4):
        found = [k - found[row ^ bit] if row & bit else k for row, k in enumerate(found)]
    return tuple(found)
