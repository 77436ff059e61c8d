"""Prices the rows of an e-graph, has the annealer choose among them, and returns the plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Final

from egraph_simp.cost.total import Absorption
from egraph_simp.egraph.annealing import Annealer
from egraph_simp.egraph.choices import EClass, ENode
from egraph_simp.egraph.fusion import Fusion
from egraph_simp.egraph.graph import Graph, Row
from egraph_simp.forms.exclusions import Exclusions
from egraph_simp.forms.plan import Plan, Step, ValueScale
from egraph_simp.normal.values import Value
from egraph_simp.terms import ops
from egraph_simp.terms.payloads import passes_bits_on

_REMAINDER: Final = {quotient: remainder for remainder, quotient in ops.QUOTIENT.items()}
# Each operation weighs this share of an addition more, so size breaks ties.
_TIE_BREAK: Final = 1 / 1024
# A root's node has a label below this one, which names the class that it picks.
_NO_ROW: Final = -1

AnnealerFactory = Callable[[float, Fusion | None], Annealer]


class Extractor:
    """It follows the graph as rows are added, until classes merge or more values are excluded.

    The rows at the places in `trusted` are never excluded.
    """

    def __init__(
        self,
        graph: Graph,
        scale: ValueScale,
        exclusions: Exclusions,
        trusted: set[int],
        annealer: AnnealerFactory,
    ) -> None:
        self._graph, self._scale, self._exclusions = graph, scale, exclusions
        self._trusted = trusted
        self._version = self._current_version()
        unit = scale.unit_weights()[0] or 1
        self.margin = unit / 16  # A smaller change of cost is only a change of size.
        self._tie_break = unit * _TIE_BREAK
        self.annealer = annealer(unit, Fusion(self._absorption) if scale.fuses else None)
        self._classes: defaultdict[object, EClass] = defaultdict(EClass)
        self._nodes: dict[int, ENode] = {}  # The node of each usable row, by the row's place.
        self._waiting: dict[EClass, list[ENode]] = {}  # Nodes that need a class with no node yet.
        self._roots: dict[int, EClass] = {}
        self._root_nodes: dict[tuple[int, int], ENode] = {}
        self._steps: dict[int, Step] = {}
        self._absorptions: dict[tuple[int, int], Absorption] = {}
        self._read = 0
        self._unusable = _payload_losers(graph) if graph.merged else set()

    def _current_version(self) -> tuple[int, int]:
        return self._graph.merged, self._exclusions.refusals

    @property
    def is_stale(self) -> bool:
        return self._version != self._current_version()

    def read(self, roots: Sequence[Iterable[Value]]) -> None:
        """Takes in the rows that are new. `roots` has the values that may stand for each root."""
        graph = self._graph
        for place in range(self._read, len(graph.rows)):
            if node := self._priced(place):
                self._admit(node)
        self.annealer.work += 2 * (len(graph.rows) - self._read)
        self._read = len(graph.rows)
        for index, values in enumerate(roots):
            for name in [graph.find(value) for value in values if graph.has(value)]:
                if (index, name) not in self._root_nodes:
                    self._add_root(index, name)

    def _priced(self, place: int) -> ENode | None:
        graph = self._graph
        row, leaves, values = graph.rows[place], graph.leaves, graph.values
        name, op, names = graph.over_classes(row) if graph.merged else row
        if name in leaves or name in names:
            return None
        if not graph.merged:
            step = op, tuple([values[a] for a in names])
        elif (name, op, names) in self._unusable:
            return None
        else:
            step = op, tuple([values[leaves.get(graph.class_of[a], a)] for a in row[2]])
        if place not in self._trusted and self._exclusions.excludes(step):
            return None
        if self._scale.fuses:
            self._steps[place] = step
        weight = self._scale.weight(step) + self._tie_break
        needs = [self._classes[a] for a in names if a not in leaves]
        if op in ops.DIVISIONS and (remainder := _REMAINDER.get(op, op)) in ops.QUOTIENT:
            # What a remainder saves beside its quotient is a class of its own, which both need.
            pair = remainder, step[1]
            if shared := self._scale.weight(pair) - self._scale.remainder_weight(pair):
                needs.append(common := self._classes[remainder, names])
                weight -= shared
                if not common.nodes:
                    self.annealer.add(ENode(common, shared, (), _NO_ROW))
        return ENode(self._classes[name], weight, tuple(needs), place)

    def _admit(self, node: ENode) -> None:
        """Hands the node to the annealer, as soon as there is a way to compute its operands."""
        stack = [node]
        while stack:
            node = stack.pop()
            for need in node.needs:
                if not need.nodes:
                    self._waiting.setdefault(need, []).append(node)
                    break
            else:
                self.annealer.add(node)
                self._nodes[node.label] = node
                if self._waiting:
                    stack += self._waiting.pop(node.owner, ())

    def _add_root(self, index: int, name: int) -> None:
        """A root is a class of its own, with a free node for each class that may stand for it."""
        needs = () if name in self._graph.leaves else (self._classes[name],)
        if all([need.nodes for need in needs]):
            root = self._roots.setdefault(index, EClass())
            self._root_nodes[index, name] = node = ENode(root, 0, needs, _NO_ROW - 1 - name)
            self.annealer.add(node)
            if not root.uses:
                self.annealer.require(root)

    def try_form(self, places: Sequence[int], roots: Mapping[int, Value]) -> None:
        """Moves to the rows of one form all at once, if that is no costlier."""
        graph, known = self._graph, self._nodes
        nodes = [known[place] for place in places if place in known]
        for index, value in roots.items():
            if graph.has(value) and (node := self._root_nodes.get((index, graph.find(value)))):
                nodes.append(node)
        self.annealer.move(nodes, self._tie_break / 2)

    def places(self) -> list[int]:
        """The places of the rows that are chosen, operands first."""
        return [c.choice.label for c in self.annealer.in_use() if c.choice.label > _NO_ROW]

    def _root_classes(self) -> dict[int, int]:
        return {index: _NO_ROW - 1 - root.choice.label for index, root in self._roots.items()}

    def plan(self) -> tuple[Plan, dict[int, Value]]:
        """The choice as steps, and the value of each root that has one."""
        graph = self._graph
        class_of, values = graph.class_of, graph.values
        members = {name: values[number] for name, number in graph.leaves.items()}
        plan: Plan = {}
        for place in self.places():
            number, op, args = graph.rows[place]
            members[class_of[number]] = values[number]
            plan[values[number]] = op, tuple([members[class_of[a]] for a in args])
        return plan, {index: members[name] for index, name in self._root_classes().items()}

    def _absorption(self, user: ENode, operand: ENode) -> Absorption:
        key = user.label, operand.label
        if min(key) <= _NO_ROW:
            return Absorption.NONE
        if key not in self._absorptions:
            self._absorptions[key] = self._scale.absorption(*[self._steps[place] for place in key])
        return self._absorptions[key]


def _payload_losers(graph: Graph) -> set[Row]:
    """The rows that may give any NaN, in float classes where another row keeps the NaN's bits.

    `x * -1.0` shares a class with `-x`. But it may give any NaN, so it cannot stand for `-x`.
    """
    rows = [row for row in graph.nodes() if graph.values[row[0]].type.is_float]
    copies = [row for row in rows if passes_bits_on(row[1])]
    kept: dict[int, list[Row]] = {}
    while copies:
        waiting = []
        for row in copies:
            sources = [a for a in row[2] if graph.values[a].type.is_float]
            if not sources or any(a in graph.leaves or a in kept for a in sources):
                kept.setdefault(row[0], []).append(row)
            else:
                waiting.append(row)
        copies = waiting if len(waiting) < len(copies) else []
    return {row for row in rows if row[0] in kept and row not in kept[row[0]]}
