"""Lets Ctrl-C end a solver call, with no signal handler of ours or of Z3's.

Python handles a signal only between its own instructions, and drops an exception that is raised in
one of Z3's finalisers. So all work with Z3 is done on another thread, while the caller only waits.
"""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_POLL_SECONDS = 0.05
_MAX_INTERRUPTS = 8


@dataclass
class _Task:
    cancelled: bool = False
    context: Any = None  # This is the Z3 context of the latest query.


_TASK: ContextVar[_Task | None] = ContextVar("task", default=None)


def interruptible(function: Callable[P, R]) -> Callable[P, R]:
    """Decorates a function that uses Z3, and returns none of its objects."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **keywords: P.kwargs) -> R:
        # Only the main thread gets signals.
        if threading.current_thread() is not threading.main_thread():
            return function(*args, **keywords)
        task, outcome = _Task(), Future[R]()

        def work() -> None:
            _TASK.set(task)
            try:
                outcome.set_result(function(*args, **keywords))
            except BaseException as error:
                outcome.set_exception(error)
            finally:
                task.context = None

        worker = threading.Thread(target=work, name="egraph-simp-z3", daemon=True)
        try:
            worker.start()
            while worker.is_alive():
                worker.join(_POLL_SECONDS)  # On Windows an endless wait cannot be interrupted.
        except BaseException:
            _cancel(task)
            raise
        return outcome.result()

    return wrapper


def _cancel(task: _Task) -> None:
    """Interrupts Z3. Some of its phases ignore that for seconds, and the thread then ends later."""
    task.cancelled = True
    # Z3 forgets an interrupt that comes just before its search starts.
    for _ in range(_MAX_INTERRUPTS):
        if (context := task.context) is None:
            break
        context.interrupt()
        time.sleep(_POLL_SECONDS)


def checkpoint(context: Any) -> None:
    """Names the Z3 context that is at work, and ends the work if its caller was interrupted."""
    if task := _TASK.get():
        task.context = context
        if task.cancelled:
            raise CancelledError
