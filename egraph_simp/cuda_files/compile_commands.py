"""Reads each file's flags from a `compile_commands.json`, such as CMake writes."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from egraph_simp import files
from egraph_simp.errors import Error
from egraph_simp.frontend.parsing.clang import BuildFlags

_MEANINGS = {
    **dict.fromkeys(("--include-path", "--system-include", "-isystem", "-I"), "include"),
    **dict.fromkeys(("--define-macro", "-D"), "define"),
    **dict.fromkeys(("--undefine-macro", "-U"), "undefine"),
    **dict.fromkeys(("--std", "-std"), "std"),
    **dict.fromkeys(("--options-file", "-optf", "@"), "options"),
    **dict.fromkeys(("--pre-include", "-include"), "refused"),
    **dict.fromkeys(("--compiler-options", "-Xcompiler"), "ignored"),
}
_OPTION = re.compile(f"({'|'.join(_MEANINGS)})=?(.*)", re.DOTALL)
_MAX_NESTING = 4


class CompileCommands:
    """`path` is the file, or the folder that holds it. A source's first entry counts."""

    def __init__(self, path: str) -> None:
        self._path = os.path.join(path, "compile_commands.json") if os.path.isdir(path) else path
        self._entries: dict[str, tuple[str, list[str]]] = {}
        entries = files.parsed_json(files.read_text(self._path), self._path)
        if not isinstance(entries, list):
            raise Error(f"{self._path} is no list of compile commands")
        for number, entry in enumerate(entries, 1):
            try:
                self._add(entry)
            except ValueError as cause:
                raise Error(f"{self._path}: entry {number}: {cause}") from None

    def _add(self, entry: object) -> None:
        if not isinstance(entry, dict):
            raise ValueError("it must be an object")
        words = entry.get("arguments")
        for key in ("directory", "file", *(() if words else ["command"])):
            if not isinstance(entry.get(key), str):
                raise ValueError(f"it needs a string as {key!r}")
        words = words or shlex.split(entry["command"])
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise ValueError("its 'arguments' must be a list of strings")
        folder = os.path.join(os.path.dirname(self._path), entry["directory"])
        source = os.path.realpath(os.path.join(folder, entry["file"]))
        self._entries.setdefault(source, (folder, words))

    @property
    def sources(self) -> list[str]:
        return [source for source in self._entries if source.endswith(".cu")]

    def flags(self, source: str) -> BuildFlags:
        if (entry := self._entries.get(os.path.realpath(source))) is None:
            raise Error(f"{self._path} has no command for {source}")
        (folder, words), flags = entry, BuildFlags()
        for meaning, value in self._options(folder, words[1:], 0):
            if meaning == "include":
                found = (os.path.join(folder, name) for name in value.split(","))
                flags = replace(flags, include=(*flags.include, *found))
            elif meaning == "define":
                kept = tuple(name for name in flags.undefine if name != value.partition("=")[0])
                flags = replace(flags, define=(*flags.define, value), undefine=kept)
            elif meaning == "undefine":
                flags = replace(flags, undefine=(*flags.undefine, value))
            elif meaning == "std":
                flags = replace(flags, std=value.replace("gnu++", "c++"))
            elif meaning == "refused":
                raise Error(f"{self._path}: {source} has -include {value}, which is not supported")
        return flags

    def _options(self, folder: str, words: Sequence[str], depth: int) -> Iterator[tuple[str, str]]:
        """Yields the meaning and the value of each option that is known."""
        rest = iter(words)
        for found in filter(None, map(_OPTION.fullmatch, rest)):
            meaning, value = _MEANINGS[found[1]], found[2] or next(rest, "")
            if meaning != "options":
                yield meaning, value
                continue
            path = os.path.join(folder, value)
            if depth == _MAX_NESTING:
                raise Error(f"{path}: files of options are nested too deeply")
            try:
                inner = shlex.split(files.read_text(path))
            except ValueError as error:
                raise Error(f"{path}: {error}") from None
            yield from self._options(folder, inner, depth + 1)
