"""Users' files: each is read within a limit, and written whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import io
import json
import os
import stat
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, TypeAlias

from egraph_simp.errors import Error, ParseError

Name: TypeAlias = str | os.PathLike[str]

MAX_BYTES = 64 << 20
USE_UTF_8 = "save it as UTF-8, not as UTF-16 or in a code page"
_CHUNK = 1 << 20


@contextlib.contextmanager
def failing_as(action: str) -> Iterator[None]:
    """Turns the system's refusal into an `Error` that says which `action` failed."""
    try:
        yield
    except MemoryError:
        raise Error(f"cannot {action}: out of memory") from None
    except OSError as error:
        raise Error(f"cannot {action}: {error.strerror or error}") from None
    except ValueError as error:  # No system takes a name with a NUL in it.
        raise Error(f"cannot {action}: {error}") from None


def check_length(length: int, what: Name) -> None:
    if length > MAX_BYTES:
        raise Error(f"{what} is over the limit of {MAX_BYTES >> 20} MiB")


def read_stream(stream: BinaryIO, name: Name) -> bytes:
    """Reads in pieces, as a pipe may have no end and one large read would reserve all its room."""
    data = io.BytesIO()
    with failing_as(f"read {name}"):
        while chunk := stream.read(_CHUNK):
            data.write(chunk)
            check_length(data.tell(), name)
            if len(chunk) < _CHUNK:  # A terminal would wait for a second Ctrl-D.
                break
    return data.getvalue()


def read_bytes(path: Name, name: str = "") -> bytes:
    """Reads a file. Messages call it `name`, or else by its path."""
    with failing_as(f"read {name or path}"), open(path, "rb") as file:
        return read_stream(file, name or path)


def decoded(data: bytes, name: Name) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        cause = f"line {line} has an invalid byte; {USE_UTF_8}"
        raise Error(f"{name} is not UTF-8 text: {cause}") from None


def read_text(path: Name, name: str = "") -> str:
    return decoded(read_bytes(path, name), name or path)


def parsed_json(text: str, name: Name, **hooks: Any) -> Any:
    """Does what `json.loads` does, but an error shows its place in the file."""
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        raise ParseError(f"not JSON: {error.msg}", text, error.pos, str(name)) from None
    except (ValueError, RecursionError):
        raise Error(f"{name} is nested too deeply, or holds too long a number") from None


def write_whole(path: Name, data: bytes) -> None:
    """Writes a file, or after a failure leaves it as it was.

    A link is followed, and a mode is kept.
    """
    write_all({os.fspath(path): data})


def write_all(contents: Mapping[str, bytes]) -> None:
    """Does what `write_whole` does, and replaces no file until a draft of each is on the disk."""
    with contextlib.ExitStack() as cleanup:
        drafts = {}
        for path, data in contents.items():
            with failing_as(f"write {path}"):
                drafts[path] = _draft(path, data, cleanup)
        for path, draft in drafts.items():
            with failing_as(f"write {path}"):
                if draft:
                    os.replace(draft, os.path.realpath(path))
                    continue
                with open(path, "wb") as device:
                    device.write(contents[path])


def _draft(path: str, data: bytes, cleanup: contextlib.ExitStack) -> str | None:
    """A device or a pipe has none, as it cannot be replaced."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if mode is not None and not stat.S_ISREG(mode):
        return None
    if mode is not None and not os.access(path, os.W_OK):  # A rename would not ask.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    folder = os.path.dirname(os.path.realpath(path))
    draft = os.path.join(folder, f".egraph-simp-{os.urandom(8).hex()}")
    cleanup.callback(_remove, draft)
    with open(draft, "xb") as file:
        if mode is not None:
            os.chmod(draft, stat.S_IMODE(mode))
        file.write(data)
        file.flush()
        os.fsync(file.fileno())  # Some file systems report a full disk only now.
    return draft


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
