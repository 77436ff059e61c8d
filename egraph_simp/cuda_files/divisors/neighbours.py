"""Looks for other files that may launch a kernel, although this one does not include them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from egraph_simp.cuda_files.divisors.host_code import definitions_at
from egraph_simp.frontend.parsing.clang import read_header, real_path
from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.project import MAX_CHARACTERS, Project
from egraph_simp.frontend.parsing.token_lists import is_about_kernel, streams

_SUFFIXES = (".cu", ".cuh", ".h", ".hh", ".hpp", ".cc", ".cpp", ".cxx", ".inl", ".inc")


def users(project: Project, names: Collection[str], given: Sequence[str]) -> dict[str, str]:
    """Maps a kernel's name to a file that declares or launches it, and does not define its own.

    It reads the `given` files, and those in the file's folder and in the `-I` folders.
    """
    found: dict[str, str] = {}
    for path in _paths(project, given) if names else ():
        text = read_header(path)
        wanted = {name for name in names if name in text}
        for tokens, _ in streams(File(text)) if wanted else ():
            places = [at for at, token in enumerate(tokens) if token.text in wanted]
            places = [at for at in places if is_about_kernel(tokens, at)]
            wanted -= {tokens[at].text for at in places if any(definitions_at(tokens, at))}
            found |= {
                tokens[at].text: os.path.basename(path)
                for at in places
                if tokens[at].text in wanted
            }
    return found


def _paths(project: Project, given: Sequence[str]) -> Iterator[str]:
    own = [os.path.dirname(project.sources.unit.name)] if os.path.isfile(project.name) else []
    paths = list(given)
    for folder in (*own, *project.flags.include):
        with suppress(OSError):
            paths += [
                str(path) for path in sorted(Path(folder).iterdir()) if path.suffix in _SUFFIXES
            ]
    seen = set(map(real_path, project.sources.files))
    for path in dict.fromkeys(map(os.path.realpath, paths)):
        is_readable = os.path.isfile(path) and os.access(path, os.R_OK)
        if path not in seen and is_readable and os.path.getsize(path) <= MAX_CHARACTERS:
            yield path
