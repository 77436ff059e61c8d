"""Tells a container's search for a term from a condition that Python's own logic would lose.

`a in terms` and `(x == 0) or (x == 4)` both ask for the truth of an `==`. The first should say
whether two terms are the same, and the second must fail. Only a container compares and then tests
the outcome within one instruction of its caller.
"""

from __future__ import annotations

import threading
from types import FrameType

_latest = threading.local()
_ANYWHERE = 0, 0


def note_comparison(comparison: object, caller: FrameType, of_terms: bool) -> None:
    """Records the latest comparison.

    `of_terms` is false if one side was a Python number, as in `x in (0, 4)`.
    """
    # A dataclass compares its fields there.
    is_of_fields = caller.f_code.co_name in ("__eq__", "__ne__")
    place = _ANYWHERE if is_of_fields else (id(caller), caller.f_lasti)
    _latest.note = (id(comparison), place) if of_terms else None


def is_asked_by_container(comparison: object, caller: FrameType) -> bool:
    places = (id(caller), caller.f_lasti), _ANYWHERE
    return getattr(_latest, "note", None) in [(id(comparison), place) for place in places]
