"""Values: sums of atoms with integer coefficients, interned so that `is` compares them.

There is no atom for a remainder: `x % c` is `x - c*(x // c)`. Digits that were split apart
therefore recombine by plain addition. An atom means the same under all facts, with division total.

A sum is looked up by its value at a random point of 128 bits an atom, which adds and scales in
constant time. Whatever the input, two different sums meet there with a chance of 2**-128, and the
point has no other effect on a result.
"""

from __future__ import annotations

import math
import operator
import random
from collections.abc import Iterable
from typing import Final

from egraph_simp.fuel import Meter
from egraph_simp.normal.effort import QUICK, Effort
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import BOOL, INT, Type

_COMPOUND: Final = 1 << 28
_MAX_TERMS: Final = 48  # A larger product stays unexpanded.
_MAX_DEGREE: Final = 8
_random_bits = random.Random().getrandbits


class Kind:
    """Kinds of atom are singletons: compare them with `is`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


LEAF: Final = Kind("leaf")  # A variable, a constant that is no integer, or a term not looked into.
PRODUCT: Final = Kind("product")  # The product of `factors`, none of which is a product.
DIV: Final = Kind("div")  # args[0] // args[1]
TDIV: Final = Kind("tdiv")  # tdiv(args[0], args[1])
MAX: Final = Kind("max")  # max(*args)
WHERE: Final = Kind("where")  # where(*args)
GE: Final = Kind("ge")  # args[0] >= 0
EQ: Final = Kind("eq")  # args[0] == 0
AND: Final = Kind("and")  # all(args)
NOT: Final = Kind("not")  # not args[0]
OPAQUE: Final = Kind("opaque")  # op(*args)

SEALED: Final = Op("sealed", "sealed", 1, lambda kind: kind, lambda x: x, defined=lambda _: False)
"""Marks a variable that stands for a term which may be undefined, so that it keeps its guards."""


class Atom:
    """Atoms are ordered by `rank`: leaves first, and each atom after those within it."""

    __slots__ = (
        "args",
        "depth",
        "factors",
        "kind",
        "mask",
        "op",
        "rank",
        "sample",
        "term",
        "type",
        "value",
    )

    term: Expr  # Only a leaf has this.

    def __init__(self, rank: int, kind: Kind, result: Type, mask: int, depth: int) -> None:
        self.rank = rank
        self.kind = kind
        self.type = result
        self.op = ops.VAR
        self.args: tuple[Value, ...] = ()
        self.mask = mask  # This has a bit for each leaf that the atom depends on.
        self.depth = depth  # This counts atoms within atoms.
        self.sample = _random_bits(128)  # This is the atom's coordinate of the random point.
        # These are in order. An atom that is no product is its own only factor.
        self.factors: tuple[Atom, ...] = (self,)
        self.value = Value({self: 1}, 0, self.sample, result)
        self.value.atom = self


RANK: Final = operator.attrgetter("rank")
"""Atoms have no `<`, which would slow down every search for one in a tuple."""

Terms = dict[Atom, int]


class Value:
    """A boolean or float value is a single atom, or one of the two truth values."""

    __slots__ = ("_head", "atom", "const", "linear", "terms", "type")

    def __init__(self, terms: Terms, const: int, linear: int, kind: Type = INT) -> None:
        self.terms = terms
        self.const = const
        # This is the sum of the terms at the random point, without the constant.
        self.linear = linear
        self.type = kind
        self.atom: Atom | None = None  # This is set where the value is just that atom.
        self._head: Atom | None = None

    @property
    def head(self) -> Atom:
        """The last atom, which no other lies around. The value is no constant."""
        head = self._head
        if head is None:
            for atom in self.terms:
                if head is None or atom.rank > head.rank:
                    head = atom
            assert head is not None
            self._head = head
        return head

    @property
    def first(self) -> Atom:
        first = None
        for atom in self.terms:
            if first is None or atom.rank < first.rank:
                first = atom
        assert first is not None
        return first

    @property
    def mask(self) -> int:
        mask = 0
        for atom in self.terms:
            mask |= atom.mask
        return mask

    @property
    def lead(self) -> int:
        """The coefficient whose sign is made positive where the sign is free."""
        return self.terms[self.first] if self.terms else self.const

    @property
    def is_affine(self) -> bool:
        for atom in self.terms:  # noqa: SIM110  (A loop is quicker than `all`.)
            if atom.kind is not LEAF:
                return False
        return True

    def args_if(self, kind: Kind) -> tuple[Value, ...]:
        """The operands, if the value is one atom of this kind."""
        return self.atom.args if self.atom and self.atom.kind is kind else ()


class Algebra:
    """Makes values, by arithmetic that needs no facts, and holds the effort allowed for them."""

    def __init__(self, effort: Effort = QUICK, meter: Meter | None = None) -> None:
        self._values: dict[int, Value] = {}
        self._atoms: dict[object, Atom] = {}
        self._leaves = 0
        self._divisions: dict[tuple[Value, Value], tuple[Value, Value]] = {}
        self._products: dict[tuple[Value, Value], Value] = {}
        self.has_bits = False  # Reasoning about bits is off until a term has a bit operator.
        self.sources: list[Value] = []  # Forms of bits name these values by their places.
        self._source_numbers: dict[Value, int] = {}
        self.maxima: dict[frozenset[Value], Value] = {}
        self.zero, self.one = self.constant(0), self.constant(1)
        self.false, self.true = Value({}, 0, 0, BOOL), Value({}, 1, 0, BOOL)
        self.effort = effort
        self.skipped_work = False  # Whether something was left untried that more effort would try.
        self.meter = meter or Meter()
        self.pending_divisions: list[tuple[Value, Value]] = []
        self.pending_comparisons: list[Value] = []
        self.credit = 0  # Optional reasoning stops when this runs out.

    def tries_harder(self) -> bool:
        """Whether the effort allows reasoning that seldom pays. A refusal is noted."""
        self.skipped_work |= not self.effort.is_thorough
        return self.effort.is_thorough

    def afford(self, work: int = 1) -> bool:
        """Whether there is credit for some optional work, which is then charged."""
        if self.credit < work:
            self.skipped_work = True
            return False
        self.credit -= work
        self.meter.charge(work)
        return True

    def source_number(self, value: Value) -> int:
        if value not in self._source_numbers:
            self._source_numbers[value] = len(self.sources)
            self.sources.append(value)
        return self._source_numbers[value]

    def sum(self, terms: Terms, const: int = 0) -> Value:
        """`terms` has no zero coefficient, and is not changed afterwards."""
        linear = 0
        for atom, k in terms.items():
            linear += k * atom.sample
        value = self._values.get(linear + const)
        if value is None:
            value = self._values[linear + const] = Value(terms, const, linear)
        return value

    def constant(self, const: int) -> Value:
        value = self._values.get(const)
        if value is None:
            value = self._values[const] = Value({}, const, 0)
        return value

    def truth(self, holds: bool) -> Value:
        return self.true if holds else self.false

    def offset(self, a: Value, amount: int) -> Value:
        const = a.const + amount
        value = self._values.get(key := a.linear + const)
        if value is None:
            value = self._values[key] = Value(a.terms, const, a.linear)
        return value

    def add(self, a: Value, b: Value, times: int = 1) -> Value:
        """Returns `a + b*times`."""
        if times == 1:  # This spares a long multiplication.
            linear, const = a.linear + b.linear, a.const + b.const
        else:
            linear, const = a.linear + b.linear * times, a.const + b.const * times
        value = self._values.get(key := linear + const if const else linear)
        if value is None:
            terms = a.terms.copy()
            for atom, k in b.terms.items():
                if total := terms.get(atom, 0) + k * times:
                    terms[atom] = total
                else:
                    del terms[atom]
            value = self._values[key] = Value(terms, const, linear)
        return value

    def scale(self, a: Value, times: int, plus: int = 0) -> Value:
        """Returns `a*times + plus`."""
        linear, const = a.linear * times, a.const * times + plus
        value = self._values.get(key := linear + const if const else linear)
        if value is None:
            terms = {}
            if times:
                for atom, k in a.terms.items():
                    terms[atom] = k * times
            value = self._values[key] = Value(terms, const, linear)
        return value

    def shrink(self, a: Value, by: int) -> Value:
        """Returns `a // by`, where `by` divides every coefficient but perhaps the constant."""
        linear, const = a.linear // by, a.const // by
        value = self._values.get(key := linear + const if const else linear)
        if value is None:
            terms = {atom: k // by for atom, k in a.terms.items()}
            value = self._values[key] = Value(terms, const, linear)
        return value

    def rest(self, a: Value, whole: Value, by: Value) -> Value:
        """Returns `a - whole*by`, the remainder that goes with the quotient `whole`."""
        return self.add(a, self.multiply(whole, by), -1)

    def replace(self, a: Value, atom: Atom, by: Value) -> Value:
        times = a.terms[atom]
        return self.add(self.add(a, atom.value, -times), by, times)

    def split(self, a: Value, by: int) -> tuple[Value, Value]:
        """Returns `(high, low)` with `a = high*by + low`. The constant goes to `low`."""
        high, low = {}, {}
        for atom, k in a.terms.items():
            if k % by:
                low[atom] = k
            else:
                high[atom] = k // by
        return self.sum(high), self.sum(low, a.const) if high else a

    def common(self, values: Iterable[Value]) -> Value:
        """The terms that all of the values have, without a constant."""
        first, *others = values
        shared = {a: k for a, k in first.terms.items() if all(v.terms.get(a) == k for v in others)}
        return self.sum(shared)

    def leaf(self, term: Expr) -> Value:
        if term not in self._atoms:
            atom = self._new(term, LEAF, term.type, ())
            atom.term, atom.mask = term, 1 << self._leaves
            self._leaves += 1
        return self._atoms[term].value

    def atom(
        self, kind: Kind, args: tuple[Value, ...], result: Type = INT, op: Op = ops.VAR
    ) -> Value:
        unordered = kind is MAX or kind is AND or op.commutative
        key = (kind, op, frozenset(args) if unordered else args)
        atom = self._atoms.get(key)
        if atom is None:
            atom = self._new(key, kind, result, args)
            atom.args, atom.op = args, op
        return atom.value

    def monomial(self, factors: Iterable[Atom]) -> Value:
        key = tuple(sorted(factors, key=RANK))
        if len(key) < 2:
            return key[0].value if key else self.one
        if key not in self._atoms:
            self._new(key, PRODUCT, INT, [factor.value for factor in key]).factors = key
        return self._atoms[key].value

    def _new(self, key: object, kind: Kind, result: Type, within: Iterable[Value]) -> Atom:
        mask = depth = 0
        for value in within:
            for inner in value.terms:
                mask |= inner.mask
                if inner.depth >= depth:
                    depth = inner.depth + 1
        rank = len(self._atoms) + (1 if kind is LEAF else _COMPOUND)
        atom = self._atoms[key] = Atom(rank, kind, result, mask, depth)
        self._values[atom.sample] = atom.value
        return atom

    def multiply(self, a: Value, b: Value) -> Value:
        if not a.terms:
            a, b = b, a
        if not b.terms and (b.const.bit_length() < 64 or _bits(a) + _bits(b) <= ops.MAX_BITS):
            return self.scale(a, b.const)
        product = self._products.get((a, b))
        if product is None:
            product = self._products[a, b] = self._expand(a, b)
        return product

    def _expand(self, a: Value, b: Value) -> Value:
        if (
            len(a.terms) * len(b.terms) > _MAX_TERMS
            or _degree(a) + _degree(b) > _MAX_DEGREE
            or _bits(a) + _bits(b) > ops.MAX_BITS
        ):
            return self.atom(OPAQUE, (a, b), INT, ops.MUL)
        terms: Terms = {}
        for x, j in a.terms.items():
            for y, k in b.terms.items():
                atom = self._times(x, y)
                terms[atom] = terms.get(atom, 0) + j * k
        cross = self.sum({atom: k for atom, k in terms.items() if k}, -a.const * b.const)
        return self.add(self.add(cross, a, b.const), b, a.const)

    def _times(self, x: Atom, y: Atom) -> Atom:
        if x.factors[-1].rank > y.factors[0].rank:
            x, y = y, x
        return self._atoms.get(x.factors + y.factors) or self.monomial(x.factors + y.factors).head

    def cofactor(self, atom: Atom, factors: tuple[Atom, ...]) -> Value | None:
        """The monomial that gives `atom` when multiplied by `factors`."""
        rest = list(atom.factors)
        for factor in factors:
            if factor not in rest:
                return None
            rest.remove(factor)
        return self.monomial(rest)

    def long_division(self, a: Value, by: Value) -> tuple[Value, Value]:
        """Returns `(high, low)` with `a = high*by + low`, as polynomials.

        It takes a bounded number of steps, so `low` may still hold multiples of `by`.
        """
        if not by.terms:
            return self.split(a, by.const)
        if (key := (a, by)) not in self._divisions:
            self._divisions[key] = self._divided(a, by)
        return self._divisions[key]

    def _divided(self, a: Value, by: Value) -> tuple[Value, Value]:
        head = by.atom or max(by.terms, key=_graded)
        high, unit = self.zero, by.terms[head]
        for _ in range(_MAX_TERMS):
            fit = [x for x, k in a.terms.items() if head.factors[0] in x.factors and not k % unit]
            for atom in sorted(fit, key=_graded, reverse=True) if len(fit) > 1 else fit:
                if part := self.cofactor(atom, head.factors):
                    times = a.terms[atom] // unit
                    high = self.add(high, part, times)
                    a = self.add(a, self.multiply(part, by), -times)
                    break
            else:
                break
        return high, a

    def negate(self, fact: Value) -> Value:
        atom = fact.atom
        if atom is None:
            return self.truth(not fact.const)
        if atom.kind is NOT:
            return atom.args[0]
        if atom.kind is GE:
            return self.atom(GE, (self.scale(atom.args[0], -1, -1),), BOOL)
        return self.atom(NOT, (fact,), BOOL)


def content(value: Value) -> int:
    """The greatest common divisor of the coefficients, the constant apart."""
    return math.gcd(*value.terms.values())


def divisor_of(value: Value) -> int:
    """The greatest common divisor of the coefficients and the constant."""
    return math.gcd(value.const, *value.terms.values())


def is_bitwise(atom: Atom) -> bool:
    return atom.kind is OPAQUE and atom.op in ops.BITWISE


def is_shifted_one(atom: Atom) -> bool:
    """Whether the atom is `1 << args[1]`."""
    return (
        atom.kind is OPAQUE
        and atom.op is ops.SHL
        and atom.args[0].const == 1 > len(atom.args[0].terms)
    )


def _graded(atom: Atom) -> list[int]:
    return [len(atom.factors), *[factor.rank for factor in atom.factors[::-1]]]


def _degree(value: Value) -> int:
    degree = 0
    for atom in value.terms:
        degree = max(degree, len(atom.factors))
    return degree


def _bits(value: Value) -> int:
    bits = abs(value.const)
    for k in value.terms.values():
        bits |= abs(k)
    return bits.bit_length()
