"""How hard the normal form tries to prove things."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final


@dataclass(frozen=True)
class Effort:
    """More effort finds more, and never changes what a value means."""

    is_thorough: bool  # Whether it tries the kinds of reasoning that seldom pay.
    proof_steps: int  # The most steps that one proof may take.
    credit_per_term: int  # The optional work that each term of the input pays for.


QUICK: Final = Effort(is_thorough=False, proof_steps=6, credit_per_term=8)
THOROUGH: Final = Effort(is_thorough=True, proof_steps=200, credit_per_term=400)
