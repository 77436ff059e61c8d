"""Tells what a kernel did wrong from what went wrong around it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from egraph_simp.errors import Error


class Fault(Error):
    """The kernel did something undefined, or did not finish. No other failure is a `Fault`."""


@contextmanager
def attempting(task: str) -> Iterator[None]:
    """Reports a failure of the machine, such as a full disk, as an `Error` that names `task`."""
    try:
        yield
    except MemoryError:
        raise Error(f"cannot {task}: out of memory") from None
    except OSError as cause:
        raise Error(f"cannot {task}: {cause.strerror or cause}") from None
