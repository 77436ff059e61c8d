"""Spreads work over processes, which leave nothing behind however the run ends."""

from __future__ import annotations

import multiprocessing
import os
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from egraph_simp.errors import Error

T = TypeVar("T")
R = TypeVar("R")


def in_order(work: Callable[[T], R], items: Iterable[T], jobs: int) -> Generator[R, None, None]:
    """Works like `map`, and reads at most two items a process ahead.

    Closing it ends the workers.
    """
    if jobs == 1:
        yield from map(work, items)
        return
    # Neither egglog nor CUDA survives a fork.
    context, others = multiprocessing.get_context("spawn"), multiprocessing.active_children()
    scratch = tempfile.TemporaryDirectory(prefix="egraph-simp-", ignore_cleanup_errors=True)
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (scratch.name,))
    pending: deque[Future[R]] = deque()
    finished = False
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while pending and (pending[0].done() or len(pending) > 2 * jobs):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        finished = True
    except BrokenProcessPool:
        raise Error("a worker process died; the lines printed so far are complete") from None
    finally:
        if not finished:
            for worker in set(multiprocessing.active_children()).difference(others):
                worker.terminate()
        pool.shutdown()
        scratch.cleanup()


def _start_worker(scratch: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent.
    tempfile.tempdir = scratch  # A worker that is ended cannot remove its own files.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's worker would otherwise wait for ever on a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
