"""Applies rules a round at a time. egglog finds the matches; fuel is charged for each."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Final

from egraph_simp.egraph import census, language
from egraph_simp.egraph.graph import Graph, Union
from egraph_simp.errors import Error
from egraph_simp.forms.plan import Plan, leaf_term
from egraph_simp.fuel import Meter
from egraph_simp.normal import interval
from egraph_simp.normal.values import Value
from egraph_simp.rules.rule import Rule
from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.expr import FALSE, TRUE, Expr, leaf, postorder
from egraph_simp.terms.order import ordered
from egraph_simp.terms.types import BOOL, INT

_MAX_SEARCH: Final = 20_000  # A rule that could match more often is not given to egglog.
_MAX_APPLIED: Final = 24  # One rule is applied this often in one round, and its other matches wait.
_MAX_DEPTH: Final = 120

Match = tuple[int, tuple[int, ...]]


_leaves = functools.lru_cache(maxsize=4096)(language.leaves)


class Saturation:
    """`planned` gives a cheap form of a value. Rules stop once they have added `max_rows` rows."""

    def __init__(
        self,
        graph: Graph,
        rules: Sequence[Rule],
        planned: Callable[[Value], Plan],
        meter: Meter,
        max_rows: int,
    ) -> None:
        self._graph, self._normaliser = graph, graph.normaliser
        self._rules, self._planned, self._meter, self._room = rules, planned, meter, max_rows
        self.fired: Counter[Rule] = Counter()
        self.applied: set[Rule] = set()  # Some of these only showed what was known already.
        self.capped = False  # This is set if a limit on size kept a rule from being applied.
        self._possible: list[Rule] = []
        self._operators = self._rows = 0  # How many the graph had when they were last looked at.
        self._seen: set[Match] = set()
        self._waiting: list[Match] = []

    def step(self) -> bool:
        """Runs one round, and says whether any rule added something."""
        graph = self._graph
        if self._operators != len(graph.operators):
            self._operators = len(graph.operators)
            self._possible = census.possible(self._rules, graph.operators)
        if not self._possible or self._room < 0:
            return False
        graph.rebuild()
        applied: Counter[int] = Counter()
        matches, self._waiting = self._find(), []
        for match in matches:
            rows = len(graph.rows)
            if applied[match[0]] >= _MAX_APPLIED:
                self._waiting.append(match)
            elif self._apply(self._rules[match[0]], match[1]):
                applied[match[0]] += 1
            self._room -= len(graph.rows) - rows
            if self._room < 0:
                self.capped = True
                return False
        return bool(applied)

    def _find(self) -> list[Match]:
        """The matches that were not tried before, in an order that egglog has no part in."""
        graph, due = self._graph, []
        constants = [name for name, n in graph.leaves.items() if graph.term(n).op is ops.CONST]
        counts = census.Census(graph.nodes(), constants)
        self._meter.charge(10 + len(graph.rows) // 4)
        for rule in self._possible:
            if (most := counts.most_matches(rule)) > _MAX_SEARCH:
                self.capped = True
            elif most:
                self._meter.charge(4 + most // 8)
                due.append(rule)
        find = graph.class_of.__getitem__
        waiting = {(place, tuple(map(find, names))) for place, names in self._waiting}
        self._seen = {(place, tuple(map(find, names))) for place, names in self._seen}
        places = {rule: i for i, rule in enumerate(self._rules)} if due else {}
        found = graph.matches(due) if due else []
        fresh = {(places[rule], names) for rule, names in found} - self._seen
        self._seen |= fresh
        return sorted(fresh | waiting)

    def _apply(self, rule: Rule, names: Sequence[int]) -> bool:
        graph, bindings = self._graph, {}
        self._meter.charge(1)
        for pattern, name in zip(_leaves(rule), names[1:], strict=True):
            term = bindings[pattern] = graph.term(graph.leaves.get(name, name))
            if term.type is not pattern.type or (pattern.op is ops.CONST and term is not pattern):
                return False
        if rule.guard is not None and not self._proves(instantiate(rule.guard, bindings)):
            return False
        result, matched = instantiate(rule.rhs, bindings), graph.term(names[0])
        if result is None or result.depth > max(_MAX_DEPTH, matched.depth):
            self.capped = True
            return False
        if rule.permissions & floats.ROUNDING and _leaves_the_range(rule.rhs, bindings):
            return False
        rows = len(graph.rows)
        value = self._add(result)
        self.applied.add(rule)
        if rows == len(graph.rows) and graph.find(value) == names[0]:
            return False
        self._meter.charge(4 + 3 * (len(graph.rows) - rows))
        graph.merge(graph.values[names[0]], value, Union(matched, result, rule, bindings))
        self._share_bounds(graph.values[names[0]], value, matched)
        self.fired[rule] += 1
        return True

    def _proves(self, guard: Expr | None) -> bool:
        if guard is None or not guard.args:
            return guard is TRUE
        self._meter.charge(6)
        return self._normaliser.read([guard])[0] is self._normaliser.algebra.true

    def _add(self, term: Expr) -> Value:
        """Adds a term, and what the normal form makes of it if its value is new."""
        graph, value = self._graph, self._normaliser.value(term)
        is_new = not graph.has(value)
        self._meter.charge(len(graph.add_terms([term])) // 4)
        if is_new:
            graph.add(self._planned(settled := self._normaliser.settled(value)).items())
            if settled is not value:
                graph.merge(value, settled, Union(term, graph.term(graph.number(settled))))
        return value

    def _share_bounds(self, a: Value, b: Value, term: Expr) -> None:
        """Two equal values learn each other's interval, and the two may leave only one number."""
        scope = self._normaliser.scope
        if a is not b and a.type is INT:
            bounds = interval.meet(scope.bounds(a), scope.bounds(b))
            congruence = interval.both(scope.congruence(a), scope.congruence(b))
            bounds = interval.aligned(bounds, congruence or (1, 0))
            for value in (a, b):
                if bounds != scope.bounds(value):
                    scope.note_span(value, bounds)
            if bounds[0] == bounds[1] and a.terms and b.terms:
                constant = scope.algebra.constant(bounds[0])
                self._graph.merge(a, constant, Union(term, leaf_term(constant)))


def _leaves_the_range(pattern: Expr, bindings: Mapping[Expr, Expr]) -> bool:
    """Whether folding constants overflows or underflows, which is more than another rounding.

    In float16, `x / 0.00001` would become `x * math.inf`.
    """
    for node in postorder([pattern], bindings):
        if node.op.family in ("fadd", "fsub", "fmul", "fdiv"):
            terms = [instantiate(term, bindings) for term in (node, *node.args)]
            constants = [t for t in terms if t is not None and t.op is ops.CONST]
            if len(constants) < len(terms):
                continue
            lane = floats.lane_type(node.type)
            least = ieee.decode(lane, 1 << lane.fraction) * (node.op.family in ("fmul", "fdiv"))
            for result, *given in zip(
                *[floats.values(t.type, t.value) for t in constants], strict=True
            ):
                if (
                    all(0 < abs(x) < math.inf for x in given)
                    and not least <= abs(result) < math.inf
                ):
                    return True
    return False


def instantiate(pattern: Expr, bindings: Mapping[Expr, Expr]) -> Expr | None:
    """The pattern at these terms, with constants folded. None if a constant grows too large."""
    image = dict(bindings)
    for node in postorder([pattern], bindings):
        op, args = node.op, [image[a] for a in node.args]
        if args and all(a.op is ops.CONST for a in args):
            try:
                value = op.apply(*[a.value for a in args])
            except Error:
                return None
            if value.bit_length() > ops.MAX_BITS:
                return None
            if not floats.is_nan(node.type, value):
                image[node] = leaf(
                    ops.CONST, node.type, bool(value) if node.type is BOOL else value
                )
                continue
        if op is ops.AND and (args[0] is FALSE or args[0] is TRUE):
            image[node] = args[1] if args[0] is TRUE else FALSE
        else:
            image[node] = ordered(op, *args) if args else node
    return image[pattern]
