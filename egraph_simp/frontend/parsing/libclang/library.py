"""Calls libclang through ctypes, and answers the simplest questions about a cursor."""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_int, c_longlong, c_uint, c_ulong, c_ulonglong, c_void_p
from typing import Any

SCOPES = ("Namespace", "LinkageSpec")
RECORDS = ("StructDecl", "ClassDecl", "UnionDecl")
FUNCTIONS = ("FunctionDecl", "CXXMethod", "CXXConstructor", "CXXConversion", "FunctionTemplate")


def _structure(*types: Any) -> Any:
    fields = [(f"field{n}", kind) for n, kind in enumerate(types)]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


# These follow clang-c/Index.h, whose layouts do not change between versions.
_CURSOR = _structure(c_int, c_int, c_void_p, c_void_p, c_void_p)
_TYPE = _structure(c_int, c_void_p, c_void_p)
_STRING = _structure(c_void_p, c_uint)
_LOCATION = _structure(c_void_p, c_void_p, c_uint)
_RANGE = _structure(c_void_p, c_void_p, c_uint, c_uint)
_RANGE_LIST = ctypes.POINTER(_structure(c_uint, ctypes.POINTER(_RANGE)))
UNSAVED_FILE = _structure(c_char_p, c_char_p, c_ulong)
_CHILD_VISITOR = ctypes.CFUNCTYPE(c_int, _CURSOR, _CURSOR, c_void_p)
_FIELD_VISITOR = ctypes.CFUNCTYPE(c_int, _CURSOR, c_void_p)
_RESULTS = {
    _CURSOR: "getTranslationUnitCursor getCursorReferenced getCursorDefinition getCanonicalCursor"
    " getCursorSemanticParent Cursor_getArgument Cursor_getVarDeclInitializer getTypeDeclaration"
    " getOverloadedDecl getSpecializedCursorTemplate",
    _TYPE: "getCursorType getCanonicalType getPointeeType getArrayElementType getCursorResultType"
    " getEnumDeclIntegerType getUnqualifiedType",
    _STRING: "getCursorKindSpelling getCursorSpelling getTypeSpelling getTypeKindSpelling"
    " Cursor_getMangling"
    " getFileName getDiagnosticSpelling getBinaryOperatorKindSpelling getUnaryOperatorKindSpelling",
    _LOCATION: "getCursorLocation getRangeStart getRangeEnd getDiagnosticLocation"
    " getLocationForOffset",
    _RANGE: "getCursorExtent",
    c_void_p: "createIndex getDiagnostic getChildDiagnostics getDiagnosticInSet Cursor_Evaluate"
    " getIncludedFile getFile",
    _RANGE_LIST: "getSkippedRanges",
    c_longlong: "getArraySize EvalResult_getAsLongLong Cursor_getOffsetOfField Type_getSizeOf",
    c_ulonglong: "EvalResult_getAsUnsigned",
}


class Libclang:
    """Calls `clang_NAME` as the attribute `NAME`, and gives strings as Python's."""

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        self._library.clang_getCString.restype = c_char_p
        self._results = {name: kind for kind, names in _RESULTS.items() for name in names.split()}
        self._kinds: dict[int, str] = {}
        self._files: dict[int | None, str] = {None: ""}

    def __getattr__(self, name: str) -> Any:
        function, result = getattr(self._library, f"clang_{name}"), self._results.get(name, c_int)
        function.restype = result
        call: Any = function
        if result is _STRING:
            text = self._library.clang_getCString
            call = lambda *a: (text(function(*a)) or b"").decode(errors="surrogateescape")  # noqa: E731
        elif result is c_void_p:
            call = lambda *a: c_void_p(function(*a))  # noqa: E731
        setattr(self, name, call)
        return call

    def kind(self, cursor: Any) -> str:
        if cursor.field0 not in self._kinds:
            self._kinds[cursor.field0] = self.getCursorKindSpelling(cursor.field0)
        return self._kinds[cursor.field0]

    def children(self, cursor: Any) -> list[Any]:
        found: list[Any] = []
        self.visitChildren(cursor, _CHILD_VISITOR(lambda c, *_: found.append(c) or 1), None)  # type: ignore[func-returns-value]
        return found

    def fields(self, record: Any) -> list[Any]:
        found: list[Any] = []
        self.Type_visitFields(record, _FIELD_VISITOR(lambda c, _: found.append(c) or 1), None)  # type: ignore[func-returns-value]
        return found

    def place(self, location: Any) -> tuple[str, int]:
        """Returns where a macro's argument is written, or else where the macro is used."""
        file, offset = c_void_p(), c_uint()
        self.getFileLocation(location, ctypes.byref(file), None, None, ctypes.byref(offset))
        if file.value not in self._files:
            self._files[file.value] = self.getFileName(file)
        return self._files[file.value], offset.value

    def extent(self, cursor: Any) -> tuple[str, int, int]:
        return self._ends(self.getCursorExtent(cursor))

    def skipped(self, unit: Any, path: str) -> list[tuple[str, int, int]]:
        """Returns the extents of the branches of `#if` that this build leaves out of a file."""
        found = self.getSkippedRanges(unit, self.getFile(unit, encoded(path))).contents
        return [self._ends(found.field1[n]) for n in range(found.field0)]

    def _ends(self, span: Any) -> tuple[str, int, int]:
        return *self.place(self.getRangeStart(span)), self.place(self.getRangeEnd(span))[1]

    def is_system(self, cursor: Any) -> bool:
        location = self.getCursorLocation(cursor)
        return bool(self.Location_isInSystemHeader(location)) or not self.place(location)[0]


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
