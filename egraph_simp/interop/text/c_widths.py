"""What C's types say about the terms that were read from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from egraph_simp.normal import interval
from egraph_simp.normal.interval import Interval, of_operation
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import Expr, const, fold, make, postorder, substitute, variable
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import INT32, INT64, INT128, IntType, Machine


class CTypes:
    """The reader reports each variable and each operation that could overflow or wrap."""

    def __init__(self) -> None:
        self._variables: dict[Expr, tuple[Expr, IntType]] = {}
        self.guards: list[Expr] = []  # the conditions under which the reader's place is evaluated
        self.is_wide = False  # some value has a type of 64 bits
        # Few callers ask where the C is defined, so each need is kept as guards and a function.
        self._needs: list[tuple[tuple[Expr, ...], Callable[[], Expr]]] = []
        self._signed: dict[Expr, IntType] = {}
        self._wrapping: set[Expr] = set()
        self._shifts: dict[Expr, int] = {}

    def held(self, var: Expr, kind: IntType) -> Expr:
        """A stand-in for the variable, with the bounds of its type, until `typed` replaces it."""
        bounds = interval.meet(interval.from_optional(var.low, var.high), kind.range)
        self._variables[bounded := variable(var.value, INT, *bounds)] = var, kind
        return bounded

    def _need(self, condition: Callable[[], Expr]) -> None:
        self._needs.append((tuple(self.guards), condition))

    def needs_divisor(self, divisor: Expr) -> None:
        self._need(lambda: make(ops.NE, divisor, const(0)))

    def computes(self, term: Expr, kind: IntType) -> None:
        if kind.is_signed:
            self._signed[term] = max(kind, self._signed.get(term, kind))
            self._need(lambda: (term >= kind.low) & (term <= kind.high))
        else:
            self._wrapping.add(term)

    def shifts(self, term: Expr, kind: IntType) -> None:
        self._shifts[term] = max(kind.bits, self._shifts.get(term, 0))
        self._need(lambda: (term.args[1] >= 0) & (term.args[1] < kind.bits))

    def variable_ranges(self) -> list[Expr]:
        return [(v >= kind.low) & (v <= kind.high) for v, (_, kind) in self._variables.items()]

    def no_overflow(self) -> Expr:
        """A boolean that holds where the C is defined."""
        return conjunction(
            fold(ops.OR, [*(~guard for guard in guards), condition()])
            for guards, condition in self._needs
        )

    def typed(self, terms: Sequence[Expr]) -> list[Expr]:
        """The terms, with variables that tell the simplifier and the printers their width.

        A term is exact before it wraps, so it may need a wider type than any that the C had.
        """
        reach = [interval.to_optional(bounds) for bounds in self._bounds(terms)]
        types = (INT64,) if self.is_wide else (INT32, INT64)
        work = next((kind for kind in types if kind.holds(*reach)), INT128)
        image = {
            bounded: variable(var.value, INT, var.low, var.high, None, Machine(kind, work))
            for bounded, (var, kind) in self._variables.items()
        }
        return substitute(terms, image)

    def _bounds(self, terms: Sequence[Expr]) -> list[Interval]:
        """Of all the integers in the terms, wherever the C is defined."""
        known: dict[Expr, Interval] = {}
        for node in postorder(terms):
            if node.type is not INT:
                found = 0, 1
            elif not node.args:
                found = interval.from_optional(node.low, node.high)
                if node.op is ops.CONST:
                    found = node.value, node.value
            else:
                operands = [known[a] for a in node.args]
                if node in self._shifts:
                    operands[1] = interval.meet(operands[1], (0, self._shifts[node] - 1))
                found = of_operation(node.op, operands, defined=True)
                if node in self._signed and node not in self._wrapping:
                    found = interval.meet(found, self._signed[node].range)
            known[node] = found
        return list(known.values())
