"""Random numbers that are the same in every run."""

from __future__ import annotations

import random


class Chance:
    """Seeding takes longer than most runs spend on drawing, so it waits for the first draw."""

    def __init__(self) -> None:
        self._source: random.Random | None = None

    def next(self) -> float:
        """Returns a number from 0 up to 1."""
        if self._source is None:
            self._source = random.Random(0)
        return self._source.random()  # This one method is stable across versions.
