"""Tells a kernel's own faults from failures of the machine that runs it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from egraph_simp.errors import Error


class Fault(Error):
    """The kernel did something undefined, or did not finish. No other failure is a `Fault`."""


class ThreadFault(Fault):
    """A fault that is traced to one thread, which only the host backend can do."""

    def __init__(self, cause: str, block: tuple[int, ...], thread: tuple[int, ...]) -> None:
        super().__init__(cause, block, thread)
        self.cause, self.block, self.thread = cause, block, thread

    def __str__(self) -> str:
        return f"{self.cause}, in block {self.block}, thread {self.thread}"


@contextmanager
def attempting(task: str) -> Iterator[None]:
    """Reports a failure of the machine, such as a full disk, as an `Error` that names `task`."""
    try:
        yield
    except MemoryError:
        raise Error(f"cannot {task}: out of memory") from None
    except OSError as cause:
        raise Error(f"cannot {task}: {cause.strerror or cause}") from None
