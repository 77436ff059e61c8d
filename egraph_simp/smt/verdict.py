"""What a check found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Verdict:
    status: Literal["proved", "refuted", "unknown"]
    method: str = ""  # what a proof covers and how it was found; or how far a failed one got
    point: Mapping[str, Any] = field(default_factory=dict)  # a counterexample; floats are bits

    @property
    def proved(self) -> bool:
        return self.status == "proved"

    def __bool__(self) -> bool:
        return self.proved
