"""Picks one node for each class that the roots need, counting what they share once."""

from __future__ import annotations

import math
from typing import Final

from egraph_simp.egraph.choices import EClass, ENode
from egraph_simp.egraph.fusion import Fusion, Saving
from egraph_simp.forms.chance import Chance

# Only operands that cost more than this are tried as shared subexpressions.
MIN_SHARED_COST: Final = 2
_TOLERANCE: Final = 1e-9
_HEAT: Final = 2  # The most that the first move of a run may add to the cost, counted in additions.


class _Change:
    """What is needed to take a move back."""

    __slots__ = ("gained", "lost", "replaced", "savings")

    def __init__(self) -> None:
        self.replaced: list[ENode] = []
        self.gained: list[EClass] = []
        self.lost: list[EClass] = []
        self.savings: list[tuple[EClass, Saving]] = []


class Annealer:
    """A move changes the nodes of some classes, and takes time in proportion to the change.

    The cost is the sum of the weights, less what `fusion` saves.
    `unit` is the weight of an addition.
    """

    def __init__(self, unit: float, fusion: Fusion | None = None) -> None:
        self._unit, self._fusion = unit, fusion
        self._chance = Chance()
        self.roots: list[EClass] = []
        self.cost = 0.0
        self.work = 0

    def take_work(self) -> int:
        """The number of steps taken since the last call."""
        work, self.work = self.work, 0
        return work

    def add(self, node: ENode) -> None:
        """Every class that the node needs has a node already."""
        owner, estimate = node.owner, node.weight
        owner.nodes.append(node)
        for need in node.needs:
            need.users.append(node)
            if not need.uses:
                estimate += need.estimate
        if estimate < owner.estimate:
            owner.estimate = estimate
            if not owner.uses:
                owner.choice = node

    def require(self, root: EClass) -> None:
        """Makes the class a root, by the first node of each class, as those form no cycle."""
        self.roots.append(root)
        stack, reached = [root], list[EClass]()
        while stack:
            reached.append(top := stack.pop())
            top.uses += 1
            if top.uses == 1:
                top.choice = top.nodes[0]
                self.cost += top.choice.weight
                stack += top.choice.needs
        if self._fusion:
            self.cost -= self._fusion.update(reached, [])

    def in_use(self) -> list[EClass]:
        """The classes that the roots need, operands first."""
        done: dict[EClass, None] = {}
        stack = [(root, False) for root in reversed(self.roots)]
        while stack:
            top, is_ready = stack.pop()
            if is_ready:
                done[top] = None
            elif top not in done:
                stack.append((top, True))
                stack += [(need, False) for need in top.choice.needs if need not in done]
        self.work += len(done)
        return list(done)

    def descend(self) -> None:
        """Tries every node of every class in use, for as long as that lowers the cost."""
        while True:
            before = self.cost
            for eclass in reversed(self.in_use()):
                for node in eclass.nodes:
                    if eclass.uses and node is not eclass.choice:
                        self.move([node], -_TOLERANCE, invests=True)
            if self.cost > before - self._unit / 2:
                return

    def anneal(self, moves: int) -> None:
        """Makes random moves that may raise the cost less and less, and ends at the cheapest."""
        chance, best, since = self._chance.next, self.cost, list[_Change]()
        left = moves
        while left > 0 and (open_classes := [c for c in self.in_use() if len(c.nodes) > 1]):
            for _ in range(2 * len(open_classes)):
                eclass = open_classes[int(chance() * len(open_classes))]
                node = eclass.nodes[int(chance() * len(eclass.nodes))]
                left -= 1
                if eclass.uses and node is not eclass.choice:
                    allowance = self._unit * (0.1 + _HEAT * chance() * max(left, 0) / moves)
                    if change := self.move([node], allowance):
                        since.append(change)
                        if self.cost < best + _TOLERANCE:
                            best, since = self.cost, []
        for change in reversed(since):
            self._undo(change)
        self.cost = best

    def move(self, nodes: list[ENode], allowance: float, invests: bool = False) -> _Change | None:
        """Chooses these nodes together, unless that raises the cost by more than `allowance`."""
        change = _Change()
        rise = self._apply(nodes, change)
        if invests and rise > allowance and (sharers := _sharers(change)):
            rise += self._apply(sharers, change)
        self.work += 2 + len(change.gained) + len(change.lost)
        if (self._fusion or rise <= allowance) and not self._has_cycle(change):
            if self._fusion:
                touched = [*[old.owner for old in change.replaced], *change.gained, *change.lost]
                rise -= self._fusion.update(touched, change.savings)
                self.work += 2 * len(change.savings)
            if rise <= allowance:
                self.cost += rise
                return change
        self._undo(change)
        return None

    def _undo(self, change: _Change) -> None:
        for eclass in change.gained:
            eclass.uses -= 1
        for eclass in change.lost:
            eclass.uses += 1
        for old in reversed(change.replaced):
            old.owner.choice = old
        if self._fusion:
            self._fusion.restore(change.savings)

    def _apply(self, nodes: list[ENode], change: _Change) -> float:
        replaced, gained, lost = change.replaced, change.gained, change.lost
        rise = 0.0
        forced = set()
        for node in nodes:
            owner = node.owner
            forced.add(owner)
            if (old := owner.choice) is node:
                continue
            replaced.append(old)
            owner.choice = node
            if not owner.uses:
                continue
            rise += node.weight - old.weight
            stack = list(node.needs)
            while stack:
                gained.append(top := stack.pop())
                top.uses += 1
                if top.uses == 1:
                    if len(top.nodes) > 1 and top not in forced:
                        replaced.append(top.choice)
                        top.choice = _cheapest(top, owner)
                    rise += top.choice.weight
                    stack += top.choice.needs
            stack = list(old.needs)
            while stack:
                lost.append(top := stack.pop())
                top.uses -= 1
                if not top.uses:
                    rise -= top.choice.weight
                    stack += top.choice.needs
        return rise

    def _has_cycle(self, change: _Change) -> bool:
        """A new cycle passes through a class whose node has changed."""
        finished: dict[EClass, bool] = {}
        starts = [*[old.owner for old in change.replaced], *change.gained]
        stack = [(eclass, False) for eclass in starts if eclass.uses]
        try:
            while stack:
                top, is_ready = stack.pop()
                if is_ready:
                    finished[top] = True
                elif top not in finished:
                    finished[top] = False
                    stack.append((top, True))
                    for need in top.choice.needs:
                        if (state := finished.get(need)) is None:
                            stack.append((need, False))
                        elif not state:
                            return True
            return False
        finally:
            self.work += len(finished)


def _cheapest(eclass: EClass, user: EClass) -> ENode:
    """The node that adds least to what is in use, and does not lead straight back to `user`."""
    best, lowest = eclass.choice, math.inf
    for node in eclass.nodes:
        estimate = node.weight
        for need in node.needs:
            if not need.uses:
                estimate += need.estimate
            elif need is user:
                estimate = math.inf
        if estimate < lowest:
            best, lowest = node, estimate
    return best


def _sharers(change: _Change) -> list[ENode]:
    """Nodes of other classes that could use what a move has just paid for.

    With 1/w at hand, x/w and y/w are both products, although neither alone would pay for it.
    """
    paid = [c for c in change.gained if c.uses == 1 and c.estimate > MIN_SHARED_COST]
    if not paid:
        return []
    taken = {old.owner for old in change.replaced}
    found: dict[EClass, ENode] = {}
    for eclass in paid:
        for node in eclass.users:
            owner = node.owner
            if owner.uses and owner not in taken and node.weight < owner.choice.weight:
                found.setdefault(owner, node)
    return list(found.values())
