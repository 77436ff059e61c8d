"""Lets Ctrl-C end a solver call, with no signal handler of ours or of Z3's.

Python handles a signal only between its own instructions, and drops an exception that is raised in
one of Z3's finalisers. So all work with Z3 is done on another thread, while the caller only waits.
"""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_POLL_SECONDS = 0.05


@dataclass
class _Task:
    cancelled: bool = False
    context: Any = None  # of the latest query


_TASK: ContextVar[_Task | None] = ContextVar("task", default=None)


def interruptible(function: Callable[P, R]) -> Callable[P, R]:
    """For a function that uses Z3, and returns none of its objects."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **keywords: P.kwargs) -> R:
        if threading.current_thread() is not threading.main_thread():  # it gets no signals
            return function(*args, **keywords)
        task = _Task()

        def work() -> R:
            _TASK.set(task)
            try:
                return function(*args, **keywords)
            finally:
                task.context = None

        with ThreadPoolExecutor(1, "egraph-simp-z3") as pool:
            try:
                future = pool.submit(work)
                while wait([future], _POLL_SECONDS).not_done:  # Windows interrupts no endless wait
                    pass
            except BaseException:
                task.cancelled = True
                # Z3 forgets an interrupt that comes just before its search starts.
                while (context := task.context) is not None:
                    context.interrupt()
                    time.sleep(_POLL_SECONDS)
                raise
        return future.result()

    return wrapper


def checkpoint(context: Any) -> None:
    """Names the Z3 context that is at work, and ends the work if its caller was interrupted."""
    if task := _TASK.get():
        task.context = context
        if task.cancelled:
            raise CancelledError
