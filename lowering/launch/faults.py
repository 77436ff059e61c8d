"""Tells a kernel's own faults from failures of the machine that runs it."""

from __future__ import annotations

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
