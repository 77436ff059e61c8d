"""Answers one request, from standard input to standard output."""

from __future__ import annotations

import ctypes
import json
import sys
from ctypes import c_char_p, c_void_p
from typing import Any

from egraph_simp.frontend.parsing.libclang.library import (
    UNSAVED_FILE,
    Libclang,
    encoded,
)
from egraph_simp.frontend.parsing.libclang.outline import Outline
from egraph_simp.frontend.parsing.libclang.tables import TreeTables

_PREPROCESSING_RECORD, _INCOMPLETE, _FOR_SERIALIZATION = 0x1, 0x2, 0x10
_SKIP_BODIES, _KEEP_GOING = 0x40, 0x200
_ERROR = 3


def _diagnostic(clang: Libclang, diagnostic: Any) -> dict[str, Any]:
    notes = clang.getChildDiagnostics(diagnostic)
    count = clang.getNumDiagnosticsInSet(notes)
    every = [diagnostic, *(clang.getDiagnosticInSet(notes, n) for n in range(count))]
    locations = [clang.getDiagnosticLocation(one) for one in every]
    return {
        "message": clang.getDiagnosticSpelling(diagnostic),
        "is_error": clang.getDiagnosticSeverity(diagnostic) >= _ERROR,
        "is_system": bool(clang.Location_isInSystemHeader(locations[0])),
        "places": [clang.place(location) for location in locations],
    }


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """The request's `task` is to "parse", only to "preprocess", or to "precompile" a header."""
    clang, task = Libclang(request["library"]), request["task"]
    options = {
        "parse": _PREPROCESSING_RECORD,
        "preprocess": _SKIP_BODIES,
        "precompile": _INCOMPLETE | _FOR_SERIALIZATION,
    }
    name, text = encoded(request["name"]), encoded(request["text"])
    arguments = (c_char_p * len(request["arguments"]))(*map(encoded, request["arguments"]))
    unsaved, unit = UNSAVED_FILE(name, text, len(text)), c_void_p()
    status = clang.parseTranslationUnit2(
        clang.createIndex(1, 0),  # The 1 leaves out the declarations of a precompiled header.
        *(name, arguments, len(arguments), ctypes.byref(unsaved), 1),
        *(options[task] | _KEEP_GOING, ctypes.byref(unit)),
    )
    if status:
        return {"status": status}
    count = clang.getNumDiagnostics(unit)
    diagnostics = [_diagnostic(clang, clang.getDiagnostic(unit, n)) for n in range(count)]
    tables = TreeTables(clang)
    outline = Outline(clang, unit, tables, request["name"], request["probe"])
    if task == "parse":
        outline.scope(clang.getTranslationUnitCursor(unit))
        outline.rows["skipped"] = clang.skipped(unit, request["name"])
    elif task == "precompile":
        status = clang.saveTranslationUnit(unit, encoded(request["output"]), 0)
    return {"status": status, "diagnostics": diagnostics, **tables.rows, **outline.rows}


def main() -> None:
    sys.setrecursionlimit(20_000)
    sys.stdout.write(json.dumps(answer(json.load(sys.stdin))))
