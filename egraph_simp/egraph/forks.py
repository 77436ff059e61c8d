"""Knows whether this process inherited egglog through a fork.

egglog 13 starts its threads as it is imported, by us or by the host, and a child has none of them.
This module is imported with the package, so that it sees every later fork.
"""

from __future__ import annotations

import os
import sys
import threading

_BINDINGS = "egglog.bindings"


def _has_only_python_threads() -> bool:
    """After a fork that came before our import, this is the only sign of it. Linux alone tells."""
    try:
        running = {int(name) for name in os.listdir("/proc/self/task")}
    except OSError:
        return False
    return running <= {os.getpid(), *(thread.native_id for thread in threading.enumerate())}


_is_inherited = _BINDINGS in sys.modules and _has_only_python_threads()


def is_egglog_inherited() -> bool:
    """This means something for egglog 13 only, since 14 starts no thread as it is imported."""
    return _is_inherited


def _note_fork() -> None:
    global _is_inherited
    _is_inherited = _BINDINGS in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
