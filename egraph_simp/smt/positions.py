"""Compares two terms one bit at a time, at a place that is a variable.

Shifts and masks only move bits and clear them, so a bit of such a term is a formula in some bits of
its operands, with linear arithmetic on their places. That proves a swizzle's laws for every shift
and every width. An operand that is not looked into has a free boolean for each place.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from egraph_simp.smt.core import edges
from egraph_simp.smt.encoding import Unsupported
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import FALSE, Expr, const, fold, make, postorder, unused_names, variable
from egraph_simp.terms.types import BOOL, INT

_MAX_BITS = 400  # This limits the pairs of a term and a place.
_MAX_PLACES = 12  # An equation among the premises is stated at this many places.
_MAX_POWER_DEPTH = 6
_LOGIC = {ops.BITAND: ops.AND, ops.BITOR: ops.OR, ops.XOR: ops.NE}
_ZERO, _ONE = const(0), const(1)


def at_one_place(premises: Sequence[Expr], denial: Expr) -> list[Expr]:
    """Returns core facts that are satisfiable if these are. `denial` says that integers differ."""
    claim = denial.args[0] if denial.op is ops.NOT else denial
    if claim is denial or claim.op is not ops.EQ or claim.args[0].type is not INT:
        raise Unsupported
    bits = _Bits([*premises, denial])
    place = variable(next(bits.names))
    a, b = (bits.at(side, place) for side in claim.args)
    facts = [place >= 0, make(ops.NE, a, b)]
    places = list(dict.fromkeys(at for known in bits.free.values() for at in known))
    for premise in premises:
        if premise.op is ops.EQ and premise.args[0].type is INT:
            for at in places[:_MAX_PLACES]:
                facts.append((at < 0) | make(ops.EQ, *(bits.at(x, at) for x in premise.args)))
    plain = [p for p in premises if not any(n.op in ops.BITWISE for n in postorder([p]))]
    return [*plain, *facts, *bits.laws(plain)]


def _count(term: Expr) -> Expr | None:
    """Returns a natural `n` if the term is plainly `1 << n`."""
    if term.op is ops.CONST and term.value > 0 and term.value.bit_count() == 1:
        return const(term.value.bit_length() - 1)
    if term.op is ops.SHL:  # A core term shifts only the constant 1.
        return make(ops.WHERE, term.args[1] < 0, _ZERO, term.args[1])
    if term.op is ops.MUL and term.depth <= _MAX_POWER_DEPTH:
        a, b = map(_count, term.args)
        return None if a is None or b is None else a + b
    return None


class _Bits:
    def __init__(self, facts: Sequence[Expr]) -> None:
        self.names = unused_names("bit", facts)
        self.free: dict[Expr, dict[Expr, Expr]] = {}
        self._known: dict[tuple[Expr, Expr], Expr] = {}

    def at(self, term: Expr, place: Expr) -> Expr:
        """Returns the bit of the term. It means nothing where the place is negative."""
        if (term, place) not in self._known:
            if len(self._known) > _MAX_BITS or term.depth > _MAX_BITS // 4:
                raise Unsupported
            self._known[term, place] = self._derive(term, place)
        return self._known[term, place]

    def _derive(self, term: Expr, place: Expr) -> Expr:
        op, args = term.op, term.args
        if op is ops.CONST:
            return _of_constant(term.value, place)
        if op in _LOGIC:
            return make(_LOGIC[op], *(self.at(arg, place) for arg in args))
        if op is ops.INVERT:
            return ~self.at(args[0], place)
        if op is ops.WHERE:
            return make(op, args[0], *(self.at(arg, place) for arg in args[1:]))
        if (count := _count(term)) is not None:
            return make(ops.EQ, place, count)
        if op in (ops.NEG, ops.SUB) and (count := _count(args[0])) is not None:
            if op is ops.NEG:
                return place >= count
            if args[1] is _ONE:
                return place < count
        for x, power in (args, args[::-1]) if op is ops.MUL else ():
            if (count := _count(power)) is not None:
                return (place >= count) & self.at(x, place - count)
        if op in (ops.DIV, ops.MOD) and (count := _count(args[1])) is not None:
            if op is ops.DIV:
                return self.at(args[0], place + count)
            return (place < count) & self.at(args[0], place)
        return self.free.setdefault(term, {}).setdefault(place, variable(next(self.names), BOOL))

    def laws(self, premises: Sequence[Expr]) -> list[Expr]:
        """A place has one bit, and a natural number has none from the place of a power above it."""
        limits = {}
        for node in postorder(premises):
            is_number = node.op is ops.CONST and node.type is INT
            limit = const(1 << node.value.bit_length()) if is_number else node
            for power in (node, limit) if node.type is INT else ():
                if (count := _count(power)) is not None:
                    limits[power] = count
        found = []
        for term, known in self.free.items():
            for (i, a), (j, b) in itertools.combinations(known.items(), 2):
                found.append(make(ops.NE, i, j) | make(ops.EQ, a, b))
            for (place, bit), (power, count) in itertools.product(known.items(), limits.items()):
                found.append(~conjunction([term >= 0, term < power, place >= count, bit]))
        return found


def _of_constant(number: int, place: Expr) -> Expr:
    ends = edges(number)
    runs = [
        place >= start if stop is None else (place >= start) & (place < stop)
        for start, stop in itertools.zip_longest(ends[::2], ends[1::2])
    ]
    return fold(ops.OR, runs or [FALSE])
