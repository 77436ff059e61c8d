"""Lists the declarations, macros and includes of the user's files, and finds the kernels."""

from __future__ import annotations

import ctypes
from ctypes import c_char_p
from typing import Any

from egraph_simp.frontend.parsing.libclang.library import (
    FUNCTIONS,
    RECORDS,
    SCOPES,
    Libclang,
    encoded,
)
from egraph_simp.frontend.parsing.libclang.tables import TreeTables

_MAX_INSTANCES = 16  # Further instances of a kernel have only their signatures.
_CLASSES = (*RECORDS, "ClassTemplate", "ClassTemplatePartialSpecialization")


class Outline:
    """The kernels of the `main` file get trees, as do its names that start with `probe`."""

    def __init__(
        self, clang: Libclang, unit: Any, tables: TreeTables, main: str, probe: str
    ) -> None:
        self._clang, self._unit, self._tables = clang, unit, tables
        self._main, self._probe = main, probe
        self.rows: dict[str, list[Any]] = {"roots": [], "outline": [], "macros": [], "includes": []}
        self._bodies: dict[tuple[str, int, int] | None, list[tuple[str, int | None]]] = {}

    def scope(self, parent: Any) -> None:
        """Lists what the user's files hold at namespace scope."""
        clang = self._clang
        # In a namespace, clang may list an instance in front of its template.
        for cursor in sorted(clang.children(parent), key=self._is_instance):
            if clang.is_system(cursor):
                continue
            kind, name = clang.kind(cursor), clang.getCursorSpelling(cursor)
            extent = clang.extent(cursor)
            if kind == "macro expansion":
                self.rows["macros"].append((*extent, name))
            elif kind == "inclusion directive":
                file = clang.getIncludedFile(cursor)
                start = clang.getLocationForOffset(self._unit, file, 0)
                is_own = bool(file) and not clang.Location_isInSystemHeader(start)
                self.rows["includes"].append((*extent, clang.getFileName(file), is_own))
            elif kind in SCOPES:
                self.scope(cursor)
            elif clang.isDeclaration(cursor.field0):
                self._declaration(
                    cursor,
                    name,
                    extent,
                )

    def _is_instance(self, cursor: Any) -> bool:
        """Unlike a specialisation, an instance has the text of its template."""
        if self._clang.kind(cursor) != "FunctionDecl":
            return False
        pattern = self._clang.getSpecializedCursorTemplate(cursor)
        is_special = not self._clang.Cursor_isNull(pattern)
        return is_special and self._clang.extent(pattern)[::2] == self._clang.extent(cursor)[::2]

    def _declaration(self, cursor: Any, name: str, extent: tuple[str, int, int]) -> None:
        clang, kind, children = self._clang, self._clang.kind(cursor), self._clang.children(cursor)
        kinds = {clang.kind(child) for child in children}
        body = next((clang.extent(c) for c in children if clang.kind(c) == "CompoundStmt"), None)
        pattern = clang.getSpecializedCursorTemplate(cursor)
        is_specialised = not clang.Cursor_isNull(pattern)
        # An explicit instantiation is listed before the namespace that holds its template.
        if is_specialised and body and clang.kind(pattern) == "FunctionTemplate":
            definition = clang.getCursorDefinition(pattern)
            if any(clang.extent(child) == body for child in clang.children(definition)):
                self._bodies.setdefault(body, [])
        is_in_main = extent[0] == self._main
        is_kernel = is_in_main and {"attribute(global)", "CompoundStmt"} <= kinds
        if is_specialised and body in self._bodies:  # It is an instance of a template.
            if is_kernel:
                is_read = len(self._bodies[body]) < _MAX_INSTANCES
                entity = self._tables.with_trees(cursor) if is_read else None
                self._bodies[body].append((self._signature(cursor), entity))
            return
        self._bodies |= {body: []} if body and body not in self._bodies else {}
        owner = clang.getCursorSemanticParent(cursor)
        is_member = clang.kind(owner) in (*RECORDS, "ClassTemplate")
        names = [clang.getCursorSpelling(owner) if is_member else name]
        names += [clang.getCursorSpelling(child) for child in children if kind == "EnumDecl"]
        self.rows["outline"].append(
            (*extent, kind, names, sorted(kinds), self._host_members(cursor))
        )
        if is_kernel or (is_in_main and name.startswith(self._probe)):
            instances = self._bodies[body] if body else []
            self.rows["roots"].append((self._tables.with_trees(cursor), instances))

    def _host_members(self, cursor: Any) -> list[tuple[str, int, int]]:
        """Returns the extents of a class's member functions that have no `__device__`."""
        found = []
        for child in self._clang.children(cursor) if self._clang.kind(cursor) in _CLASSES else ():
            if self._clang.kind(child) not in FUNCTIONS:
                found += self._host_members(child)
            elif "attribute(device)" not in map(self._clang.kind, self._clang.children(child)):
                found.append(self._clang.extent(child))
        return found

    def _signature(self, cursor: Any) -> str:
        """clang's own printer drops the arguments of a function that is a template's argument."""
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = c_char_p
        text = demangle(encoded(self._clang.Cursor_getMangling(cursor)), None, None, None) or b""
        return text.decode(errors="surrogateescape")
