"""Which generators run in which rounds, and what chooses among their forms."""

from __future__ import annotations

from dataclasses import dataclass

from egraph_simp.egraph.annealing import Annealer
from egraph_simp.egraph.extraction import AnnealerFactory
from egraph_simp.forms import generators
from egraph_simp.forms.generators import Generator


@dataclass(frozen=True)
class Strategy:
    """To put a new generator to work, name it here."""

    opening: tuple[Generator, ...] = (
        generators.hoisting_plan,
        generators.greedy_plan,
        generators.shifts_and_masks,
    )
    """These run on roots that have not been planned yet, and are given no plan."""
    improving: tuple[tuple[Generator, ...], ...] = (
        (generators.alternatives, generators.shared_sums, generators.connections),
        (generators.shifts_and_masks, generators.other_recipes),
    )
    """Each group gets one round around every choice that is cheaper than those before it."""
    exploring: tuple[Generator, ...] = (generators.variations, generators.connections)
    """These run in all other rounds."""
    annealer: AnnealerFactory = Annealer
