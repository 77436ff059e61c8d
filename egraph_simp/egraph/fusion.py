"""Keeps track of what fused instructions save, as the chosen nodes change."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Final

from egraph_simp.cost.total import Absorption
from egraph_simp.egraph.choices import EClass, ENode

Saving = tuple[float, bool]
"""What a node saves by absorbing operands, and whether that has filled its instruction."""

_NOTHING: Final = 0.0, False
_MAX_USES: Final = 4  # An operand with more users than this is taken to be computed by itself.


class Fusion:
    """It follows `Scale.total`, but shares an operand's weight out among the users that absorb it.

    `absorption` says how the instruction of one node can take in another.
    """

    def __init__(self, absorption: Callable[[ENode, ENode], Absorption]) -> None:
        self._absorption = absorption
        self._savings: dict[EClass, Saving] = {}

    def update(self, touched: Iterable[EClass], log: list[tuple[EClass, Saving]]) -> float:
        """Returns how much more is saved, now that the nodes or uses of these classes changed.

        The choice has no cycle. `log` gets what `restore` needs, and its length measures the work.
        """
        gain, due = 0.0, dict.fromkeys(touched)
        for eclass in [eclass for eclass in due if 0 < eclass.uses <= _MAX_USES + 1]:
            due.update(dict.fromkeys([node.owner for node in eclass.chosen_users()]))
        while due:
            eclass, _ = due.popitem()
            old, new = self._savings.get(eclass, _NOTHING), self._saving(eclass)
            log.append((eclass, old))
            self._savings[eclass] = new
            gain += new[0] - old[0]
            if new[1] != old[1] and eclass.uses <= _MAX_USES:
                due.update(dict.fromkeys([node.owner for node in eclass.chosen_users()]))
        return gain

    def restore(self, log: list[tuple[EClass, Saving]]) -> None:
        self._savings.update(reversed(log))

    def _saving(self, eclass: EClass) -> Saving:
        saved, fused = 0.0, 0.0
        for need in eclass.choice.needs if eclass.uses else ():
            kind = self._absorption(eclass.choice, need.choice)
            if kind and need.uses <= _MAX_USES and not self._savings.get(need, _NOTHING)[1]:
                users = need.chosen_users() if need.uses > 1 else ()
                if all([self._absorption(user, need.choice) for user in users]):
                    share = need.choice.weight / need.uses
                    if kind is Absorption.MODIFIER:
                        saved += share
                    else:
                        fused = max(fused, share)
        return saved + fused, fused > 0
