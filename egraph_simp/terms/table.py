"""The table that makes terms of equal structure one object.

It holds its terms, and drops the unused ones whenever it has doubled. A weak reference for each
would cost a tenth of a quick simplification.
"""

from __future__ import annotations

import functools
import operator
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Final, TypeVar

T = TypeVar("T")

_MIN_SWEEP_SIZE: Final = 8192
TERMS: Final[dict[tuple[object, ...], Any]] = {}
"""Only read it. A miss is not final, since another thread may call `enter` first."""
_lock: Final = threading.RLock()
_limit = _MIN_SWEEP_SIZE


def enter(term: T, identity: tuple[object, ...]) -> T:
    """Stores and returns the term, or returns an equal one that another thread stored first.

    The term must have `identity` as an attribute too.
    """
    with _lock:
        if len(TERMS) > _limit:
            sweep()
        first: T = TERMS.setdefault(identity, term)
    return first


def sweep() -> int:
    """Drops the terms that nothing else refers to, and returns how many are left."""
    global _limit
    with _lock:
        references = list(map(weakref.ref, TERMS.values()))
        is_alive = functools.partial(operator.is_not, None)
        alive: list[Any] = []
        survivors = filter(is_alive, map(operator.call, references))
        # No Python code runs between emptying and refilling, so Ctrl-C cannot lose a term.
        steps: tuple[Callable[[], None], ...] = (
            TERMS.clear,
            functools.partial(alive.extend, survivors),
            functools.partial(
                TERMS.update, zip(map(operator.attrgetter("identity"), alive), alive, strict=True)
            ),
        )
        list(map(operator.call, steps))
        _limit = max(_MIN_SWEEP_SIZE, 2 * len(TERMS))
        return len(TERMS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
