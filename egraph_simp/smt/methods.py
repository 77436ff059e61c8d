"""The ways to show that no point satisfies some facts, the cheapest first.

No single encoding does for symbolic divisors, bitwise operators and floats, and Z3's luck with a
nonlinear goal changes with its seed. So each method gets a little effort, and then each gets more.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from egraph_simp.smt import sampling
from egraph_simp.smt.bitvectors import MAX_SHIFT, BitVectorEncoding, SignEncoding, SmallEncoding
from egraph_simp.smt.cases import cases
from egraph_simp.smt.core import to_core
from egraph_simp.smt.digits import divide_symbolically
from egraph_simp.smt.encoding import COMPARISONS, Outcome, Unsupported
from egraph_simp.smt.integers import IntegerEncoding
from egraph_simp.smt.lemmas import BITWISE, lemmas, minterms
from egraph_simp.smt.positions import at_one_place
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjunction, conjuncts
from egraph_simp.terms.expr import Expr, postorder, variables_of
from egraph_simp.terms.types import BOOL, INT

# These are in Z3's resource units, which bit-blasting spends far faster than arithmetic does.
_EFFORTS = (40_000, 150_000, 600_000)
_QUICK_EFFORT = 20_000
_BIT_EFFORT = 30
_SIDE_EFFORT = 10_000
_MAX_SIDE_QUERIES = 60
_MAX_CASES = 48
_WIDTHS = (5, 9, 17, 33, 65)  # Each holds the signed and the unsigned values of a usual width.
_SMALL_COUNTS, _SMALL_WIDTH = (5, 10, 20), 22
_MAX_STATES = 256


class Attempt(NamedTuple):
    scope: str  # This says what the attempt has shown if it finds no point.
    run: Callable[[], Outcome]
    conclusive: bool = True


def attempts(premises: Sequence[Expr], denial: Expr) -> Iterator[Attempt]:
    """Yields the searches for a point at which the premises and the denial hold."""
    problem = _in_core(premises, denial)
    if not problem.floating and any(n.op in BITWISE or n.op is ops.SHL for n in problem.nodes):
        yield Attempt(problem.scope, problem.by_places)
        if widths := problem.small_widths():  # The integers only abstract these operators.
            run = functools.partial(problem.in_bits, BitVectorEncoding, widths, _EFFORTS[0])
            yield Attempt(_within(max(widths[var] for var in problem.integers) - 1), run)
    for seed, effort in enumerate(_EFFORTS):
        if not problem.floating:
            yield from problem.over_the_integers(effort, seed)
            if seed == 0:
                yield Attempt(problem.scope, functools.partial(problem.by_cases, effort))
        # More effort repeats a bit-level search's first steps, so it gets two tries at most.
        if exact := problem.exact_widths:
            scope, widths = exact
            if seed == 0:
                encoding = SignEncoding if problem.floating else BitVectorEncoding
                yield Attempt(scope, functools.partial(problem.in_bits, encoding, widths, effort))
            elif seed == len(_EFFORTS) - 1:
                run = functools.partial(problem.in_bits, BitVectorEncoding, widths, effort)
                yield Attempt(scope, run)
    for width in () if problem.exact_widths else _WIDTHS:
        widths = dict.fromkeys(problem.integers, width)
        run = functools.partial(problem.in_bits, BitVectorEncoding, widths, _EFFORTS[1])
        yield Attempt(f"no counterexample has {width - 1}-bit values", run, conclusive=False)


def quick_attempts(premises: Sequence[Expr], denial: Expr) -> Iterator[Attempt]:
    """Yields the few searches that are most likely to find a point."""
    problem = _in_core(premises, denial)
    if not problem.floating:
        yield Attempt(problem.scope, functools.partial(problem.directly, False, _QUICK_EFFORT, 0))
    # Bit-blasting is slow on products and quotients, so it is kept for what the integers abstract.
    if problem.floating or any(map(_is_abstracted, problem.nodes)):
        ends = {var: (var.low, var.high) for var in problem.integers}
        widths = {
            var: 1 + max(_WIDTHS[-2] - 1 if end is None else end.bit_length() for end in pair)
            for var, pair in ends.items()
        }
        is_whole = not any(None in pair for pair in ends.values())
        # Shifts are searched only up to `MAX_SHIFT`.
        is_whole &= not any(node.op is ops.SHL for node in problem.nodes)
        run = functools.partial(problem.in_bits, SmallEncoding, widths, _QUICK_EFFORT)
        yield Attempt("in bit-vectors", run, conclusive=is_whole)


def _is_abstracted(node: Expr) -> bool:
    is_mask = any(arg.op is ops.CONST for arg in node.args)
    return node.op is ops.SHL or (node.op in BITWISE - {ops.INVERT} and not is_mask)


def _in_core(premises: Sequence[Expr], denial: Expr) -> _Problem:
    *premises, denial = to_core([*premises, denial])
    return _Problem([fact for premise in premises for fact in conjuncts(premise)], denial)


def _has_floats(fact: Expr) -> bool:
    return any(node.type.is_float for node in postorder([fact]))


class _Problem:
    def __init__(self, premises: list[Expr], denial: Expr) -> None:
        self.premises, self.facts = premises, [*premises, denial]
        self.nodes = postorder(self.facts)
        self.integers = [var for var in variables_of(self.facts) if var.type is INT]
        self.floating = any(node.type.is_float for node in self.nodes)
        self.divisors = [node.args[1] for node in self.nodes if node.op in (ops.DIV, ops.MOD)]
        self.nonzero = [divisor != 0 for divisor in dict.fromkeys(self.divisors)]
        self.scope = "for all integers" + ", of any width" * any(
            n.op in BITWISE for n in self.nodes
        )
        self.scope += ", from the laws of gcd" * any(n.op is ops.GCD for n in self.nodes)
        self.in_digits = functools.cache(self._in_digits)

    def over_the_integers(self, effort: int, seed: int) -> Iterator[Attempt]:
        abstract = any(n.op in BITWISE or n.op in (ops.GCD, ops.SHL) for n in self.nodes)
        for deep in (False, True)[: 1 + abstract]:
            yield Attempt(self.scope, functools.partial(self.directly, deep, effort, seed))
            if self.divisors or deep:
                yield Attempt(self.scope, functools.partial(self.by_digits, deep, effort, seed))

    def directly(self, deep: bool, effort: int, seed: int) -> Outcome:
        facts = [*self.facts, *lemmas(self.facts, deep), *minterms(self.facts)]
        return IntegerEncoding(seed).solve(facts, effort)

    def by_places(self) -> Outcome:
        """A point that it finds says nothing of the integers, so only a proof counts."""
        try:
            facts = at_one_place(self.premises, self.facts[-1])
        except Unsupported:
            return False
        return IntegerEncoding().solve(facts, _EFFORTS[1]) is True

    def by_cases(self, effort: int) -> Outcome:
        """Solves case by case, and splits a case again only if it is not solved."""
        pending = cases(self.facts)
        for _ in range(_MAX_CASES if pending else 0):
            *premises, denial = facts = pending.pop()
            tries = _Problem(premises, denial).over_the_integers(effort, 0)
            if not any(attempt.run() is True for attempt in tries):
                if not (finer := cases(facts)):
                    return False
                pending += finer
            if not pending:
                return True
        return False

    def by_digits(self, deep: bool, effort: int, seed: int) -> Outcome:
        """Solves first where no divisor is zero, and then where one is."""
        if IntegerEncoding(seed).solve(self.in_digits(deep), effort) is not True:
            return False
        facts = [*self.facts, *lemmas(self.facts, deep), ~conjunction(self.nonzero)]
        return IntegerEncoding(seed).solve(facts, effort)

    def _in_digits(self, deep: bool) -> list[Expr]:
        known = [*self.premises, *self.nonzero]
        samples = [p for p in sampling.points(self.facts) if sampling.satisfies(known, p)][:20]
        queries = itertools.count()

        @functools.cache
        def holds(fact: Expr) -> bool:
            if not all(sampling.satisfies([fact], point) for point in samples):
                return False
            return next(queries) < _MAX_SIDE_QUERIES and _follows(known, fact)

        # A lemma's own divisor may be zero, but then the lemma holds whatever the quotient is.
        laws = [fact for lemma in lemmas(self.facts, deep) for fact in conjuncts(lemma)]
        equations = [f for f in self.premises + laws if f.op is ops.EQ and f.args[0].type is INT]
        roots = [*self.premises, *laws, *minterms(self.facts), self.facts[-1], *self.nonzero]
        return divide_symbolically(equations, roots, holds)

    def in_bits(
        self, encoding: type[BitVectorEncoding], widths: dict[Expr, int], effort: int
    ) -> Outcome:
        return encoding(widths).solve(self.facts, effort * _BIT_EFFORT)

    @functools.cached_property
    def exact_widths(self) -> tuple[str, dict[Expr, int]] | None:
        """Returns a reason, and widths within which some counterexample lies if any does."""
        if self.floating and not self.integers:
            counts = [node for node in self.nodes if node.op is ops.SHL]
            return None if counts else ("in Z3's float theory", {})
        if width := self._pumping_width():
            scope = f"for all integers: a least counterexample would have at most {width} bits"
            return scope, dict.fromkeys(self.integers, width)
        known = [fact for fact in self.premises if not _has_floats(fact)]
        for count in (node.args[1] for node in self.nodes if node.op is ops.SHL):
            if not _follows(known, count <= MAX_SHIFT):
                return None
        widths = {}
        for var in self.integers:
            fits = (
                w for w in _WIDTHS if _follows(known, (var >= -(1 << w - 1)) & (var < 1 << w - 1))
            )
            if not (width := next(fits, 0)):
                return None
            widths[var] = width
        widest = max(widths.values(), default=1) - 1
        return _within(widest), widths

    def small_widths(self) -> dict[Expr, int] | None:
        """Returns the widths of the variables and powers, if their ranges make them all narrow."""
        widths = {}
        for var in self.integers:
            if var.low is None or var.high is None:
                return None
            widths[var] = 1 + max(var.low.bit_length(), var.high.bit_length())
        for node in (node for node in self.nodes if node.op is ops.SHL):
            fits = (n for n in _SMALL_COUNTS if _follows(self.premises, node.args[1] <= n))
            if not (count := next(fits, 0)):
                return None
            widths[node] = count + 2
        return widths if self.integers and max(widths.values()) <= _SMALL_WIDTH else None

    def _pumping_width(self) -> int | None:
        """Bounds the width of a least counterexample.

        Sums, comparisons and bitwise operators read bits in order, with a finite memory. Above the
        constants' bits, a longer counterexample meets one state of the carries twice, and stays a
        counterexample when the bits between are cut out of every variable.
        """
        states = []
        for node in self.nodes:
            literals = [abs(a.value) for a in node.args if a.op is ops.CONST]
            if node.op in (ops.ADD, ops.SUB, ops.NEG, *COMPARISONS):
                states.append(2)
            elif node.op is ops.MUL and literals:
                states.append(literals[0] + 1)
            elif node.op in (ops.DIV, ops.MOD) and node.args[1].op is ops.CONST:
                divisor = abs(node.args[1].value)
                # A mask needs no memory. Any other quotient is one more variable, in a sum q*d + r.
                is_mask = node.op is ops.MOD and divisor & (divisor - 1) == 0
                states.append(1 if is_mask else divisor + 1)
            elif node.args and node.op not in BITWISE | ops.LAZY | {ops.NOT}:
                return None
        if self.floating or math.prod(states) > _MAX_STATES:
            return None
        literals = [n.value for n in self.nodes if n.op is ops.CONST and n.type is not BOOL]
        return max(map(int.bit_length, literals), default=0) + math.prod(states) + 1


def _within(bits: int) -> str:
    return f"in bit-vectors, for all the values allowed (at most {bits} bits)"


def _follows(premises: Sequence[Expr], fact: Expr) -> bool:
    facts = [*premises, ~fact]
    try:
        return IntegerEncoding().solve([*facts, *lemmas(facts, deep=False)], _SIDE_EFFORT) is True
    except Unsupported:
        return False
