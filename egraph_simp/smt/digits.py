"""Carries out symbolic divisions, which Z3 cannot find by itself.

A value that is divided is written in digits, `v = v//d*d + v%d`, until the dividend is a polynomial
`K*b + R` for the divisor `b`. The quotient is then `K + R//b` and the remainder `R%b`, and what is
left for the solver is the range of `R`. The simplifier's normal form is deliberately not used: this
prover checks it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from egraph_simp.smt.encoding import Unsupported
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const, fold, make, postorder
from egraph_simp.terms.types import INT

_Monomial: TypeAlias = tuple[int, ...]  # A monomial is the sorted numbers of its atoms.
_Term: TypeAlias = tuple[_Monomial, int]
_Polynomial: TypeAlias = dict[_Monomial, int]
_MAX_TERMS = 400
_MAX_DEGREE = 24
_MAX_SPLITS = 60


def _sum(terms: Iterable[_Term]) -> _Polynomial:
    total: _Polynomial = {}
    for monomial, coefficient in terms:
        total[monomial] = total.get(monomial, 0) + coefficient
    huge = (len(m) > _MAX_DEGREE or c.bit_length() > ops.MAX_BITS for m, c in total.items())
    if len(total) > _MAX_TERMS or any(huge):
        raise Unsupported
    return {monomial: c for monomial, c in sorted(total.items()) if c}


def _add(a: _Polynomial, b: _Polynomial, sign: int = 1) -> _Polynomial:
    return _sum([*a.items(), *((monomial, sign * c) for monomial, c in b.items())])


def _multiply(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    return _sum((tuple(sorted(m + n)), c * d) for m, c in a.items() for n, d in b.items())


def _cofactor(term: _Term, factor: _Term) -> _Term | None:
    """Returns `term / factor` if that is exact."""
    rest = Counter(term[0])
    rest.subtract(factor[0])
    if term[1] % factor[1] or any(count < 0 for count in rest.values()):
        return None
    return tuple(sorted(rest.elements())), term[1] // factor[1]


def _separate(polynomial: _Polynomial, unit: _Term) -> tuple[_Polynomial, _Polynomial]:
    """Returns the K and R for which the polynomial is `K*unit + R`."""
    whole = _sum(part for term in polynomial.items() if (part := _cofactor(term, unit)))
    return whole, _add(polynomial, _multiply(whole, dict([unit])), -1)


def divide_symbolically(
    equations: Sequence[Expr], roots: Sequence[Expr], holds: Callable[[Expr], bool]
) -> list[Expr]:
    """Returns core terms that equal `roots` where the equations hold and no divisor is zero.

    `holds` may affirm a fact only if it is true at all those points.
    """
    digits = _Digits(holds)
    for equation in equations:
        digits.learn(equation)
    settled = dict(digits.values)
    digits.rewrite(roots)
    # A later division may have split a value that an earlier one used whole.
    digits.values = settled
    return digits.rewrite(roots)


class _Digits:
    def __init__(self, holds: Callable[[Expr], bool]) -> None:
        self.holds = holds
        self.atoms: list[Expr] = []
        self.numbers: dict[Expr, int] = {}
        self.solved: dict[int, _Polynomial] = {}  # The values mention no solved atom.
        self.values: dict[Expr, _Polynomial] = {}
        # Each known remainder is listed with its divisor.
        self.remainders: list[tuple[_Polynomial, _Polynomial]] = []
        self.terms: dict[Expr, Expr] = {}  # This maps each non-integer term to its rewritten form.

    def atom(self, term: Expr) -> _Polynomial:
        if term not in self.numbers:
            self.numbers[term] = len(self.atoms)
            self.atoms.append(term)
        return self.resolve({(self.numbers[term],): 1})

    def resolve(self, polynomial: _Polynomial) -> _Polynomial:
        terms: list[_Term] = []
        for monomial, coefficient in polynomial.items():
            product: _Polynomial = {(): coefficient}
            for number in monomial:
                product = _multiply(product, self.solved.get(number, {(number,): 1}))
            terms += product.items()
        return _sum(terms)

    def solve(self, number: int, value: _Polynomial) -> None:
        self.solved[number] = value
        self.solved = {n: self.resolve(known) for n, known in self.solved.items()}

    def expression(self, polynomial: _Polynomial) -> Expr:
        products = [
            fold(ops.MUL, [self.atoms[n] for n in monomial] + [const(c)] * (c != 1 or not monomial))
            for monomial, c in polynomial.items()
        ]
        return fold(ops.ADD, products or [const(0)])

    def image(self, node: Expr) -> Expr:
        if node.type is INT:
            return self.expression(self.resolve(self.values[node]))
        return self.terms[node]

    def learn(self, equation: Expr) -> None:
        """Solves the equation for an atom that stands alone in it, if there is one."""
        self.rewrite(equation.args)
        left, right = (self.resolve(self.values[side]) for side in equation.args)
        difference = _add(left, right, -1)
        uses = Counter(number for monomial in difference for number in monomial)
        for monomial, c in difference.items():
            if len(monomial) == 1 and abs(c) == 1 and uses[monomial[0]] == 1:
                self.solve(monomial[0], _add({monomial: 1}, difference, -c))
                return

    def rewrite(self, roots: Sequence[Expr]) -> list[Expr]:
        for node in postorder(roots, self.values):
            if node.type is INT:
                self.values[node] = self.polynomial(node)
            else:
                self.terms[node] = self.rebuilt(node)
        return [self.image(root) for root in roots]

    def rebuilt(self, node: Expr) -> Expr:
        return make(node.op, *map(self.image, node.args)) if node.args else node

    def polynomial(self, node: Expr) -> _Polynomial:
        args = [self.resolve(self.values[a]) for a in node.args if a.type is INT]
        match node.op:
            case ops.CONST:
                return _sum([((), node.value)])
            case ops.ADD:
                return _add(args[0], args[1])
            case ops.SUB:
                return _add(args[0], args[1], -1)
            case ops.NEG:
                return _add({}, args[0], -1)
            case ops.MUL:
                return _multiply(*args)
            case ops.DIV | ops.MOD if len(args[1]) == 1:
                return self.divide(*args)[node.op is ops.MOD]
        return self.atom(self.rebuilt(node))

    def divide(
        self, dividend: _Polynomial, divisor: _Polynomial
    ) -> tuple[_Polynomial, _Polynomial]:
        (unit,) = divisor.items()
        whole, rest = _separate(dividend, unit)
        if any((rest, divisor) == tuple(map(self.resolve, known)) for known in self.remainders):
            return whole, rest
        for term in sorted(rest.items(), key=lambda term: (-len(term[0]), -abs(term[1]))):
            for number in term[0]:
                self.split(number, term, unit)
        whole, rest = _separate(self.resolve(dividend), unit)
        a, b = self.expression(rest), self.expression(divisor)
        if rest and not self.is_digit(a, b):
            whole, rest = _add(whole, self.atom(a // b)), self.atom(a % b)
        self.remainders.append((rest, divisor))
        return whole, rest

    def is_digit(self, value: Expr, base: Expr) -> bool:
        return (value.op is ops.MOD and value.args[1] is base) or self.holds(value // base == 0)

    def split(self, number: int, term: _Term, unit: _Term) -> None:
        """Writes the atom `v` of a term `c*v` in two digits, the upper one worth the unit."""
        others = list(term[0])
        others.remove(number)
        base = _cofactor(unit, (tuple(others), abs(term[1])))
        if base is None and others and not unit[0]:
            base = unit  # Modulo a constant, a product depends only on its factors' last digits.
        if base is None or number in (*unit[0], *self.solved) or len(self.solved) > _MAX_SPLITS:
            return
        value, divisor = self.atoms[number], self.expression(dict([base]))
        if not self.is_digit(value, divisor):
            upper = _multiply(self.atom(value // divisor), self.resolve(dict([base])))
            digits = _add(upper, self.atom(value % divisor))
            if not any(number in monomial for monomial in digits):
                self.solve(number, digits)
