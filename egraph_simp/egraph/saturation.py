"""Applies rules a round at a time. egglog finds the matches; fuel is charged for each."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence

from egraph_simp.egraph import language
from egraph_simp.egraph.analysis import ClassAnalysis
from egraph_simp.egraph.census import Census
from egraph_simp.egraph.graph import Graph, Union
from egraph_simp.errors import Error
from egraph_simp.fuel import Meter
from egraph_simp.rules.rule import Rule
from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.expr import FALSE, TRUE, Expr, leaf, postorder
from egraph_simp.terms.order import ordered
from egraph_simp.terms.types import BOOL

_MAX_SEARCH = 20_000  # a rule that could match more often is not given to egglog
_MAX_APPLIED = 24  # for one rule in one round; the rest wait
_MAX_DEPTH = 120

Match = tuple[int, tuple[int, ...]]


_leaves = functools.lru_cache(maxsize=4096)(language.leaves)


class Saturation:
    def __init__(
        self,
        graph: Graph,
        analysis: ClassAnalysis,
        rules: Sequence[Rule],
        meter: Meter,
        max_terms: int,
    ) -> None:
        self._max_terms = max_terms
        self.graph, self.analysis, self._rules, self._meter = graph, analysis, rules, meter
        self.fired: Counter[Rule] = Counter()
        self.capped = False  # a limit on size kept some rule from being applied
        self._places = {rule: i for i, rule in enumerate(rules)}
        self._seen: set[Match] = set()
        self._waiting: list[Match] = []

    def is_full(self) -> bool:
        full = len(self.graph.terms) > self._max_terms
        self.capped |= full
        return full

    def add(self, roots: Sequence[Expr]) -> int:
        added = self.analysis.add(roots)
        self._meter.charge(added)
        return added

    def rebuild(self) -> None:
        if self.graph.pending:
            self._meter.charge(30 + self.graph.pending + len(self.graph.terms) // 2)
        self.graph.rebuild()

    def step(self) -> bool:
        """One round. False if there was nothing left to do."""
        self.rebuild()
        applied: Counter[int] = Counter()
        matches, self._waiting = self._find(), []
        for match in matches:
            if self.is_full():
                return False
            if applied[match[0]] >= _MAX_APPLIED:
                self._waiting.append(match)
            elif self._apply(self._rules[match[0]], match[1]):
                applied[match[0]] += 1
        return bool(applied)

    def _find(self) -> list[Match]:
        """The matches that were not tried before, in an order that egglog has no part in."""
        graph, due = self.graph, []
        census = Census(
            [(name, *node) for name, nodes in graph.operations.items() for node in nodes],
            [name for name, term in graph.leaves.items() if term.op is ops.CONST],
        )
        self._meter.charge(10 + len(graph.terms) // 2)
        for rule in self._rules:
            if (most := census.most_matches(rule)) > _MAX_SEARCH:
                self.capped = True
            elif most:
                self._meter.charge(4 + most // 8)
                due.append(rule)
        find = self.graph.class_of.__getitem__
        waiting = {(place, tuple(map(find, names))) for place, names in self._waiting}
        self._seen = {(place, tuple(map(find, names))) for place, names in self._seen}
        found = self.graph.backend.matches(due) if due else []
        fresh = {(self._places[rule], names) for rule, names in found} - self._seen
        self._seen |= fresh
        return sorted(fresh | waiting)

    def _apply(self, rule: Rule, names: Sequence[int]) -> bool:
        graph, bindings = self.graph, {}
        self._meter.charge(1)
        for pattern, name in zip(_leaves(rule), names[1:], strict=True):
            term = bindings[pattern] = graph.leaves.get(name, graph.terms[name])
            if term.type is not pattern.type or (pattern.op is ops.CONST and term is not pattern):
                return False
        if rule.guard is not None:
            guard = instantiate(rule.guard, bindings)
            if guard is None or guard is FALSE:
                return False
            if guard is not TRUE:
                self._meter.charge(6)
                if not self.analysis.proves(guard):
                    return False
        result, matched = instantiate(rule.rhs, bindings), graph.terms[names[0]]
        if result is None or result.depth > max(_MAX_DEPTH, matched.depth):
            self.capped = True
            return False
        if rule.permissions & floats.ROUNDING and _leaves_the_range(rule.rhs, bindings):
            return False
        if result in graph.numbers and graph.find(result) == names[0]:
            return False
        self._meter.charge(4 + 3 * self.analysis.add_simplified(result))
        self.analysis.merge(Union(matched, result, rule, bindings))
        self.fired[rule] += 1
        return True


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
                *(floats.values(t.type, t.value) for t in constants), strict=True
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
