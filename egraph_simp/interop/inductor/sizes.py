"""A kernel's run-time sizes: what is known of them, and which values the wrapper computes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from egraph_simp.interop.inductor import polynomials
from egraph_simp.interop.inductor.polynomials import Polynomial
from egraph_simp.normal import interval
from egraph_simp.normal.interval import EVERYTHING, Interval
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops, types
from egraph_simp.terms.expr import Expr, make, postorder, variable
from egraph_simp.terms.ops import Op


class Sizes:
    """Turns terms over the graph's symbols into polynomials over *size variables*.

    A size variable is a symbol, or stands for an operation on sizes, such as `s // 14`. So the
    simplifier spends no fuel on what the wrapper computes once for a whole launch.

    The `positive` terms are at least 1, and the `limited` ones are at most `most`.
    """

    def __init__(self, positive: Sequence[Expr], limited: Sequence[Expr], most: int) -> None:
        self.most = most
        self.definitions: dict[Expr, Expr] = {}  # A definition uses only earlier variables.
        self._variables: dict[Expr, Expr] = {}  # These are keyed by symbol or by definition.
        self._ranges = Ranges()
        self._known: dict[Expr, Interval] = {}  # These are keyed by parts of the given terms.
        self._uniform: set[Expr] = set()
        self._limits: list[Polynomial] = []  # These are as `_rising` gives them.
        for term in positive:
            self._learn_positive(polynomials.expanded(term))
        for term in limited:
            self._learn_limited(polynomials.expanded(term))
        for term in (*positive, *limited):
            self.convert(term)
        limits = (self._rising(polynomials.expanded(self.convert(term))) for term in limited)
        self._limits = [limit for limit in limits if limit]

    def convert(self, term: Expr) -> Expr:
        image: dict[Expr, Expr] = {}
        for node in postorder([term]):
            known, args = self._known.get(node, EVERYTHING), [image[arg] for arg in node.args]
            if node.op is ops.VAR:
                if node not in self._variables:
                    span = interval.narrowed(self._ranges.interval(node), known)
                    self._variables[node] = variable(
                        node.value, node.type, *interval.to_optional(span)
                    )
                    self._uniform.add(self._variables[node])
                image[node] = self._variables[node]
            else:
                image[node] = self.apply(node.op, *args, known=known) if args else node
        return self._canonical(image[term])

    def apply(self, op: Op, *args: Expr, known: Interval = EVERYTHING) -> Expr:
        """Returns an operation on sizes as a polynomial. A condition stays as it is."""
        term = make(op, *args)
        if op in ops.RING or term.type is types.BOOL:
            return term
        args = tuple(map(self._canonical, args))
        if op in ops.FLOORED and self._ranges.natural(*args):
            op = ops.FLOORED[op]
        if op in (ops.MIN, ops.MAX):
            low, high = self._ranges.interval(self._canonical(args[0] - args[1]))
            if low >= 0 or high <= 0:
                return args[(low >= 0) == (op is ops.MIN)]
        return self.variable(make(op, *args), known)

    def variable(self, definition: Expr, known: Interval = EVERYTHING) -> Expr:
        """Returns the size variable with this value. A division by zero gives any value."""
        if not definition.args:
            return definition
        if definition not in self._variables:
            span = interval.narrowed(self._ranges.interval(definition), known)
            if span[1] > self.most and definition.op in ops.RING:
                span = interval.narrowed(
                    span, (span[0], self.highest(polynomials.expanded(definition)))
                )
            var = variable(
                f"es_size{len(self.definitions)}", definition.type, *interval.to_optional(span)
            )
            self._variables[definition], self.definitions[var] = var, definition
            self._uniform.add(var)
        return self._variables[definition]

    def is_uniform(self, term: Expr) -> bool:
        """Whether the term has no variables but size variables."""
        return all(node in self._uniform for node in postorder([term]) if node.op is ops.VAR)

    def highest(self, polynomial: Polynomial) -> int:
        """Returns an upper bound that the limited terms give, or an infinite one."""
        rising = polynomials.from_lowest(polynomial, self._low)
        found = interval.TOP
        for limit in self._limits if rising is not None else ():
            assert rising is not None
            gains = [(scale, limit.get(m, 0)) for m, scale in rising.items() if m and scale > 0]
            if all(own > 0 for _, own in gains):
                times = max((-(-scale // own) for scale, own in gains), default=0)
                found = min(found, times * (self.most - limit.get((), 0)) + rising.get((), 0))
        return found

    def needed_for(self, variables: Iterable[Expr]) -> list[Expr]:
        """Returns the defined variables among these and in their definitions, in order."""
        needed = set(variables)
        for var in reversed(self.definitions):
            if var in needed:
                needed.update(postorder([self.definitions[var]]))
        return [var for var in self.definitions if var in needed]

    def _canonical(self, term: Expr) -> Expr:
        return polynomials.as_term(polynomials.expanded(term)) if term.op in ops.RING else term

    def _low(self, factor: Expr) -> int | None:
        own = self._ranges.interval(factor)
        return interval.to_optional(interval.narrowed(own, self._known.get(factor, EVERYTHING)))[0]

    def _rising(self, polynomial: Polynomial) -> Polynomial:
        """Counts each factor from its lower bound. The result is empty unless all of them add."""
        rising = polynomials.from_lowest(polynomial, self._low) or {}
        return rising if all(scale > 0 for monomial, scale in rising.items() if monomial) else {}

    def _learn(self, factor: Expr, span: Interval) -> None:
        self._known[factor] = interval.narrowed(self._known.get(factor, EVERYTHING), span)

    def _learn_positive(self, polynomial: Polynomial) -> None:
        offset = polynomial.get((), 0)
        parts = [(monomial, scale) for monomial, scale in polynomial.items() if monomial]
        if len(parts) != 1 or parts[0][1] < 0:
            return
        factors, least = parts[0][0], -((offset - 1) // parts[0][1])
        if len(factors) == 1:
            self._learn(factors[0], (least, interval.TOP))
        elif least > 0 and all(low is not None and low >= 0 for low in map(self._low, factors)):
            for factor in factors:
                self._learn(factor, (1, interval.TOP))

    def _learn_limited(self, polynomial: Polynomial) -> None:
        """Each factor is at most what it can be while the others are least."""
        rising = self._rising(polynomial)
        for factor in dict.fromkeys(monomial[0] for monomial in rising if len(set(monomial)) == 1):
            powers = {len(m): scale for m, scale in rising.items() if set(m) <= {factor}}
            rise = 0
            for bit in reversed(range(self.most.bit_length() + 1)):
                trial = rise + (1 << bit)
                if sum(scale * trial**power for power, scale in powers.items()) <= self.most:
                    rise = trial
            if powers.get(0, 0) >= 0:  # Otherwise the rise could have more bits than were tried.
                self._learn(factor, (interval.BOTTOM, (self._low(factor) or 0) + rise))
