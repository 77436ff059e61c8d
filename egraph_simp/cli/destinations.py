"""Decides where the sources that `optimize` has rewritten go, and writes them."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from egraph_simp import files
from egraph_simp.cli import diffs, options
from egraph_simp.errors import Error

# Bytes that are not UTF-8, such as those of an old comment, come back as they were.
CODEC = ("utf-8", "surrogateescape")


class EditedFile(NamedTuple):
    path: str
    old: str
    new: str


def check(args: argparse.Namespace, paths: Sequence[str]) -> None:
    """Refuses what makes no sense, before any work is done."""
    has_output = args.output is not None
    for is_given, flag in ((has_output, "-o"), (args.diff, "--diff"), (args.check, "--check")):
        if args.in_place and is_given:
            raise Error(f"--in-place overwrites the sources, so it cannot go with {flag}")
    if args.check and has_output:
        raise Error("--check writes no file, so it cannot go with -o")
    if args.in_place and "-" in paths:
        raise Error("--in-place needs a file, not stdin")
    if args.diff and has_output and os.path.realpath(args.output) in map(os.path.realpath, paths):
        raise Error(f"the diff would overwrite the source {args.output}")
    if len(args.inputs) != 1:
        if "-" in paths or args.launches:
            raise Error("several files take neither stdin nor --launches")
        if args.output in (None, "-") and not (args.in_place or args.diff or args.check):
            raise Error("several files need -o FOLDER, --in-place, --diff or --check")


def deliver(args: argparse.Namespace, edited: Sequence[EditedFile]) -> int:
    """Returns the exit status."""
    changed = [file for file in edited if file.new != file.old]
    if args.diff:
        _write(args.output, _diff(changed))
    elif args.in_place:
        _overwrite(changed)
    elif not args.check and args.output in (None, "-"):
        sys.stdout.write(edited[0].new)
    elif not args.check and len(args.inputs) == 1:
        _write_sources({args.output: edited[0]})
    elif not args.check:
        _write_below(args.output, edited)
    if args.check or len(edited) > 1:
        verb = "would change" if args.check or args.diff else "changed"
        plural = "s" * (len(edited) > 1)
        print(f"{len(changed)} of {len(edited)} file{plural} {verb}", file=sys.stderr)
    return int(bool(args.check and changed))


def _write(output: str | None, text: str) -> None:
    if output is None or output == "-":
        sys.stdout.write(text)
    else:
        files.write_whole(output, text.encode(*CODEC))


def _diff(changed: Sequence[EditedFile]) -> str:
    """Neither `git apply` nor `patch` follows a link or a `..`, so the names have none."""
    here, names = os.getcwd(), [options.input_name(file.path) for file in changed]
    paths = list(map(os.path.realpath, names))
    if (root := os.path.commonpath([here, *map(os.path.dirname, paths)])) != here:
        root = os.path.commonpath(list(map(os.path.dirname, paths)))
        print(f"the diff applies in {root}", file=sys.stderr)
    return "".join(
        diffs.unified(os.path.relpath(path, root), file.old, file.new)
        for path, file in zip(paths, changed, strict=True)
    )


def _overwrite(changed: Sequence[EditedFile]) -> None:
    for file in changed:
        if not os.path.isfile(file.path):
            raise Error(f"--in-place needs a regular file, and {file.path} is none")
    _write_sources({file.path: file for file in changed})


def _write_sources(outputs: Mapping[str, EditedFile]) -> None:
    """A run may take minutes, so a source that is its own output is read again first."""
    for output, (path, old, _) in outputs.items():
        is_own = path != "-" and os.path.realpath(path) == os.path.realpath(output)
        if is_own and os.path.isfile(path) and files.read_bytes(path) != old.encode(*CODEC):
            raise Error(f"{path} was edited in the meantime, so nothing is written")
    files.write_all({output: file.new.encode(*CODEC) for output, file in outputs.items()})


def _write_below(folder: str, edited: Sequence[EditedFile]) -> None:
    """The files keep their paths below the folder that they share."""
    shared = os.path.commonpath([os.path.dirname(os.path.abspath(file.path)) for file in edited])
    outputs = {os.path.join(folder, os.path.relpath(file.path, shared)): file for file in edited}
    for output in outputs:
        with files.failing_as(f"write {output}"):
            os.makedirs(os.path.dirname(output), exist_ok=True)
    _write_sources(outputs)
