"""The terms in an e-graph, their classes, and why they were merged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from egraph_simp.egraph import language
from egraph_simp.egraph.backend import Backend
from egraph_simp.rules.rule import Rule
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.ops import Op
from egraph_simp.terms.payloads import passes_bits_on

Node = tuple[Op, tuple[int, ...]]


@dataclass(frozen=True)
class Union:
    """Without a rule, the analyses showed that the terms are equal.

    With one, `a` is congruent to its left side at `bindings`, and `b` is its right side, folded.
    """

    a: Expr
    b: Expr
    rule: Rule | None = None
    bindings: Mapping[Expr, Expr] | None = None


class Graph:
    """A class is named by the number of its first term, so egglog's own ids decide nothing."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.terms: list[Expr] = []
        self.numbers: dict[Expr, int] = {}
        self.unions: list[Union] = []
        self.class_of: list[int] = []  # as of the last rebuild
        self.operations: dict[int, dict[Node, Expr]] = {}  # of each class
        self.nodes: dict[int, dict[Node, Expr]] = {}  # those of them that a result may use
        self.leaves: dict[int, Expr] = {}  # a class's constant, or else its first variable
        self._rows: list[str] = []
        self._tuples = language.NIL

    @property
    def pending(self) -> int:
        return len(self._rows)

    def add(self, roots: Iterable[Expr]) -> list[Expr]:
        """Returns the terms that are new."""
        numbers, fresh = self.numbers, postorder(roots, self.numbers)
        for term in fresh:
            number = numbers[term] = len(self.terms)
            self.terms.append(term)
            if term.op is ops.CONST:
                self._row(number, language.CONSTANT, [number])
            for op, args in (
                language.forms(term.op, [numbers[a] for a in term.args]) if term.args else ()
            ):
                self._row(number, self.backend.code(op), args)
        return fresh

    def _row(self, number: int, code: int, args: Sequence[int]) -> int:
        if len(args) > 3:
            args = language.three(args, language.NIL, self._tuple)
        self._rows.append(language.row(number, code, *args))
        return number

    def _tuple(self, args: Sequence[int]) -> int:
        self._tuples -= 1
        return self._row(self._tuples, language.TUPLE, args)

    def find(self, term: Expr) -> int:
        number = self.numbers[term]
        return self.class_of[number] if number < len(self.class_of) else number

    def merge(self, union: Union) -> None:
        self.unions.append(union)
        self._row(self.numbers[union.a], language.UNION, [self.numbers[union.b]])

    def rebuild(self) -> None:
        """Has egglog close the unions under congruence."""
        if not self._rows and len(self.class_of) == len(self.terms):
            return
        self.backend.insert(self._rows)
        self._rows = []
        class_of = self.class_of = list(range(len(self.terms)))
        for members in self.backend.classes():
            first = min(members)
            for number in members:
                class_of[number] = first
        self.operations, self.leaves = {}, {}
        for term, name in zip(self.terms, class_of, strict=True):
            if term.args:
                self.operations.setdefault(name, {}).setdefault(self._operation(term), term)
            elif term.op is ops.CONST or name not in self.leaves:
                self.leaves[name] = term
        self.nodes = self.operations | self._keeping_payloads()

    def _keeping_payloads(self) -> dict[int, dict[Node, Expr]]:
        """For each float class that can keep a NaN's bits, the operations that do.

        `x * -1.0` shares a class with `-x`. But it may give any NaN, so it cannot stand for `-x`.
        """
        copies = [
            (name, node, term)
            for name, nodes in self.operations.items()
            if self.terms[name].type.is_float
            for node, term in nodes.items()
            if passes_bits_on(term.op)
        ]
        kept: dict[int, dict[Node, Expr]] = {}
        while copies:
            waiting = []
            for name, node, term in copies:
                sources = [a for a in node[1] if self.terms[a].type.is_float]
                if not sources or any(a in self.leaves or a in kept for a in sources):
                    kept.setdefault(name, {})[node] = term
                else:
                    waiting.append((name, node, term))
            copies = waiting if len(waiting) < len(copies) else []
        return kept

    def _operation(self, term: Expr) -> Node:
        return term.op, tuple([self.class_of[self.numbers[a]] for a in term.args])

    def node(self, term: Expr) -> Node:
        """The term's operation if a result may use it, or else one of its class that it may."""
        node, usable = self._operation(term), self.nodes[self.find(term)]
        return node if node in usable else next(iter(usable))
