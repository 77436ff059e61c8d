"""Tells a test of two terms for sameness from a condition that Python's own logic would lose.

`a in terms` and `(x == 0) or (x == 4)` both ask for the truth of an `==`. The first should say
whether the terms are the same, and the second must fail. Only the calling code shows which it is.
"""

from __future__ import annotations

import opcode
import threading
from types import FrameType

_latest = threading.local()
_GIVING_A_VALUE = ("JUMP_IF_TRUE_OR_POP", "JUMP_IF_FALSE_OR_POP", "UNARY_NOT")


def note_comparison(comparison: object, caller: FrameType, of_terms: bool) -> None:
    """`of_terms` is false if one side was a Python number."""
    is_structural = caller.f_code.co_name in ("__eq__", "__ne__")  # as a dataclass compares fields
    place = None if is_structural else (id(caller), caller.f_lasti)
    _latest.note = (id(comparison), place) if of_terms else None


def asks_for_sameness(comparison: object, caller: FrameType, has_constant: bool) -> bool:
    # A container compares and tests the outcome within one instruction of its caller.
    here = id(caller), caller.f_lasti
    if getattr(_latest, "note", None) in ((id(comparison), here), (id(comparison), None)):
        return True
    return not has_constant and not _gives_a_value(caller)


def _gives_a_value(caller: FrameType) -> bool:
    """Whether it is in an `and`, `or` or `not` whose outcome goes on, as no `if` consumes it."""
    code, at = caller.f_code.co_code, caller.f_lasti
    return opcode.opname[code[at]] in _GIVING_A_VALUE or opcode.opname[code[at - 2]] == "COPY"
