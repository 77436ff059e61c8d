"""The standard streams, any of which may be closed or full."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO, TextIO

from egraph_simp.errors import Error


class ClosedPipe(Exception):
    """The reader of the results has gone. It is no `OSError`, since argparse would drop that."""


class ErrorStream:
    """Stands in for stderr. A report that cannot be written must not cost the user the results."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def write(self, text: str) -> int:
        if self._stream is not None:
            with self._watched():
                self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        if self._stream is not None:
            with self._watched():
                self._stream.flush()

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        self.failure = error
        if self._stream is not None:  # Python flushes it again at exit, and would complain.
            with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


class OutputStream(ErrorStream):
    """Stands in for stdout, where a failure ends the command."""

    def __init__(self, stream: TextIO | None) -> None:
        super().__init__(stream)
        if isinstance(stream, io.TextIOWrapper):
            # Results are read back as input, which is UTF-8 in any locale. The bytes of a source
            # file that are not UTF-8 come back as they were, and so do its line ends.
            stream.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")

    def write(self, text: str) -> int:
        if self._stream is None:
            self._fail(OSError(errno.EBADF, "it is closed"))
        # An unbuffered stream ignores a short write, but the write after it fails.
        return super().write(text[:-1]) + super().write(text[-1:])

    def _fail(self, error: OSError) -> None:
        super()._fail(error)
        if isinstance(error, BrokenPipeError):
            raise ClosedPipe from None
        raise Error(f"cannot write to standard output: {error.strerror}") from None


def standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise Error("cannot read standard input: it is closed")
    return sys.stdin.buffer
