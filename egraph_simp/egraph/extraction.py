"""Chooses a term for every root at once, counting what they share once."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set

from egraph_simp.cost.total import Scale, TermScale
from egraph_simp.egraph.graph import Graph, Node
from egraph_simp.fuel import Meter
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.order import ordered

Choice = dict[int, Node]
"""An operation for each class that is needed and has no leaf, operands first."""

_MAX_PASSES = 6
_DEAR = 2  # a term that costs no more is found by changing one class at a time


class Extractor:
    """It leaves out the operations of the `banned` terms, except for those that `roots` have."""

    def __init__(
        self, graph: Graph, terms: TermScale, meter: Meter, banned: Set[Expr], roots: Sequence[Expr]
    ) -> None:
        self._graph, self._meter, self._roots = graph, meter, roots
        self._nodes = graph.nodes
        self.classes: dict[Expr, int] = {}  # of the operations that were extracted
        self._members: dict[Expr, Expr] = {}
        if banned:
            unusable = {graph.node(term) for term in banned}
            unusable -= {graph.node(term) for term in postorder(roots) if term.args}
            self._nodes = {
                name: {node: term for node, term in nodes.items() if node not in unusable}
                for name, nodes in graph.nodes.items()
            }

        def member(name: int) -> Expr:
            return graph.leaves.get(name, graph.terms[name])

        self._scale = Scale[int](
            terms.model, lambda n: terms.describe(member(n)), lambda n: terms.frequency(member(n))
        )
        self._tree_cost: dict[int, float] = dict.fromkeys(graph.leaves, 0)
        self._tree: Choice = {}
        self._find_trees()
        if banned:  # an operation goes too if one of its operands has no term left
            self._nodes = {
                name: {n: t for n, t in nodes.items() if self._tree_cost.keys() >= set(n[1])}
                for name, nodes in self._nodes.items()
            }

    def _find_trees(self) -> None:
        """The cheapest tree of each class. Only a strict gain counts, so there is no cycle."""
        costs, weight = self._tree_cost, self._scale.weight
        rows = [(name, node) for name, nodes in self._nodes.items() for node in nodes]
        changed = True
        while changed:
            changed = False
            self._meter.charge(len(rows) // 6)
            for name, node in rows:
                cost = weight(node)
                for arg in node[1]:
                    cost += costs.get(arg, math.inf)
                if cost < costs.get(name, math.inf):
                    costs[name], self._tree[name], changed = cost, node, True

    def extract(self, joint: bool = True) -> list[Expr]:
        """Terms equal to the roots. Unless `joint`, each is simply the cheapest tree."""
        graph, roots = self._graph, self._roots
        names = [graph.find(root) for root in roots]
        options = [self._complete(names, self._tree)]
        if joint:
            given: Choice = {}
            for term in postorder(roots):
                if term.args:
                    given.setdefault(graph.find(term), graph.node(term))
            options.insert(0, self._complete(names, given))
        choices = [option for option in options if option is not None]
        if not choices:
            return list(roots)
        choice = min(choices, key=lambda option: self._scale.total(option, names))
        if joint:
            choice = self._improve(names, self._invest(names, choice))
        terms = dict(graph.leaves)
        for name, (op, args) in choice.items():
            terms[name] = ordered(op, *[terms[a] for a in args])
            self.classes[terms[name]] = name
            self._members[terms[name]] = graph.nodes[name][op, args]
        return [terms[name] for name in names]

    def members(self, extracted: Iterable[Expr]) -> set[Expr]:
        """The graph's terms that have the operations of these, or have them as constants."""
        wanted = set(extracted)
        return {
            member
            for term, member in self._members.items()
            if term in wanted or any(not a.args and a in wanted for a in term.args)
        }

    def _complete(self, roots: Sequence[int], chosen: Mapping[int, Node]) -> Choice | None:
        """What the roots need, taking from `chosen` first. None if that goes round in a circle."""
        leaves, result = self._graph.leaves, {}
        entered: dict[int, Node] = {}
        stack = list(roots)
        while stack:
            name = stack.pop()
            if name < 0:
                result[~name] = entered[~name]
            elif name not in result and name not in leaves:
                if name in entered:
                    return None
                node = entered[name] = chosen.get(name) or self._cheapest(name, chosen)
                stack += (~name, *node[1])
        self._meter.charge(2 + len(result) // 4)
        return result

    def _cheapest(self, name: int, free: Mapping[int, Node]) -> Node:
        def marginal(node: Node) -> float:
            if name in node[1]:
                return math.inf
            needed = [self._tree_cost.get(a, math.inf) for a in node[1] if a not in free]
            return self._scale.weight(node) + sum(needed)

        return min(self._nodes[name], key=marginal)

    def _invest(self, roots: Sequence[int], choice: Choice) -> Choice:
        """Changes several classes at once, to share a term that no one of them would pay for.

        With 1/w at hand, x/w and y/w are both products.
        """
        users: dict[int, Choice] = {}
        for name in choice:
            for node in self._nodes[name]:
                for arg in node[1]:
                    if arg not in choice and self._tree_cost.get(arg, 0) > _DEAR:
                        users.setdefault(arg, {}).setdefault(name, node)
        cost = self._scale.total(choice, roots)
        for moves in users.values():
            other = self._complete(roots, choice | moves) if len(moves) > 1 else None
            if other and (lower := self._scale.total(other, roots)) < cost:
                choice, cost = other, lower
        return choice

    def _improve(self, roots: Sequence[int], choice: Choice) -> Choice:
        """Changes one class's operation at a time, for as long as the whole gets cheaper."""
        cost = self._scale.total(choice, roots)
        for _ in range(_MAX_PASSES):
            start = cost
            for name in reversed(list(choice)):
                if name in choice and len(nodes := self._nodes[name]) > 1:
                    saved = self._exclusive_cost(roots, choice, name)
                    for node in nodes:
                        if node != choice.get(name, node) and self._at_least(node, choice) < saved:
                            other = self._complete(roots, {**choice, name: node})
                            if other and (lower := self._scale.total(other, roots)) < cost:
                                choice, cost = other, lower
            if cost == start:
                break
        return choice

    def _at_least(self, node: Node, choice: Choice) -> float:
        if self._scale.fuses:  # any operation may turn out to be free
            return 0
        weight, graph = self._scale.weight, self._graph
        missing = [a for a in set(node[1]) if a not in choice and a not in graph.leaves]
        return min(weight(node), 2) + sum(min(map(weight, self._nodes[a])) for a in missing)

    def _exclusive_cost(self, roots: Sequence[int], choice: Choice, name: int) -> float:
        """Of the class's operation and of all that only it needs."""
        self._meter.charge(1 + len(choice) // 8)
        uses = Counter([*roots, *(arg for node in choice.values() for arg in node[1])])
        total, stack = 0.0, [name]
        while stack:
            node = choice[stack.pop()]
            total += self._scale.weight(node)
            for arg in node[1]:
                uses[arg] -= 1
                if not uses[arg] and arg in choice:
                    stack.append(arg)
        return total
