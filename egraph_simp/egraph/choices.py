"""Classes and their nodes as extraction sees them, with the node that each class has chosen."""

from __future__ import annotations

import math


class ENode:
    """One way to compute a class. `needs` leaves out the operands that cost nothing."""

    __slots__ = ("label", "needs", "owner", "weight")

    def __init__(self, owner: EClass, weight: float, needs: tuple[EClass, ...], label: int) -> None:
        self.owner = owner
        self.weight = weight
        self.needs = needs
        self.label = label


class EClass:
    """A class is in use while the roots need it, through the nodes that are chosen."""

    __slots__ = ("choice", "estimate", "nodes", "users", "uses")
    choice: ENode

    def __init__(self) -> None:
        self.nodes: list[ENode] = []
        self.users: list[ENode] = []
        self.uses = 0
        self.estimate = math.inf  # This is roughly what the class would add to the cost.

    def chosen_users(self) -> list[ENode]:
        return [node for node in self.users if node.owner.uses and node.owner.choice is node]
