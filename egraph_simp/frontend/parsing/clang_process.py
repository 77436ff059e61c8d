"""The only code that calls libclang. It runs as a process of its own, which `clang.py` starts.

A compiler can run out of stack, memory or time on odd input, and that must not end the caller.
The process reads one request as JSON, and answers with flat tables whose rows name each other by
index. It imports only the standard library, so that it starts quickly.
"""

from __future__ import annotations

import ctypes
import json
import re
import sys
from ctypes import c_char_p, c_int, c_longlong, c_uint, c_ulong, c_ulonglong, c_void_p
from typing import Any

_MAX_DEPTH = 140  # Deeper nodes lose their children.
_MAX_FIELDS = 64
_MAX_INSTANCES = 16  # Further instances of a kernel have only their signatures.
_PREPROCESSING_RECORD, _INCOMPLETE, _FOR_SERIALIZATION = 0x1, 0x2, 0x10
_SKIP_BODIES, _KEEP_GOING = 0x40, 0x200
_ERROR, _PUBLIC, _INTERNAL_LINKAGE, _EVALUATED_INTEGER = 3, 1, 2, 1
_SCOPES = ("Namespace", "LinkageSpec")
_RECORDS = ("StructDecl", "ClassDecl", "UnionDecl")
_CLASSES = (*_RECORDS, "ClassTemplate", "ClassTemplatePartialSpecialization")
_FUNCTIONS = ("FunctionDecl", "CXXMethod", "CXXConstructor", "CXXConversion", "FunctionTemplate")
_NAMING = ("DeclRefExpr", "MemberRefExpr", "CallExpr")
_OPERATOR = re.compile(r"operator[^\w\s]")
_INTEGER_REFERENCE = re.compile(r"(\(|, )((un)?signed )?(int|long|long long|short|char|bool) &")
_LITERALS = ("IntegerLiteral", "CXXBoolLiteralExpr", "UnaryExpr")


def _structure(*types: Any) -> Any:
    fields = [(f"field{n}", kind) for n, kind in enumerate(types)]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


# These follow clang-c/Index.h, whose layouts do not change between versions.
_CURSOR = _structure(c_int, c_int, c_void_p, c_void_p, c_void_p)
_TYPE = _structure(c_int, c_void_p, c_void_p)
_STRING = _structure(c_void_p, c_uint)
_LOCATION = _structure(c_void_p, c_void_p, c_uint)
_RANGE = _structure(c_void_p, c_void_p, c_uint, c_uint)
_UNSAVED_FILE = _structure(c_char_p, c_char_p, c_ulong)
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
    " getIncludedFile",
    c_longlong: "getArraySize EvalResult_getAsLongLong Cursor_getOffsetOfField Type_getSizeOf",
    c_ulonglong: "EvalResult_getAsUnsigned",
}


class _Library:
    """Calls `clang_NAME` as the attribute `NAME`, and gives strings as Python's."""

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        self._library.clang_getCString.restype = c_char_p
        self._results = {name: kind for kind, names in _RESULTS.items() for name in names.split()}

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


class _Tables:
    """Holds the user's kernels, and every declaration of the user's that they reach."""

    def __init__(self, clang: Any, unit: Any) -> None:
        self._clang, self._unit = clang, unit
        self.rows: dict[str, list[Any]] = {
            name: []
            for name in ("nodes", "entities", "types", "roots", "outline", "macros", "includes")
        }
        self._kinds: dict[int, str] = {}
        self._files: dict[int | None, str] = {None: ""}
        self._entities: dict[int, int] = {}
        self._types: dict[int, int] = {}
        self._bodies: dict[tuple[str, int, int] | None, list[tuple[str, int | None]]] = {}
        self._pending: list[tuple[Any, dict[str, Any]]] = []

    def kind(self, cursor: Any) -> str:
        if cursor.field0 not in self._kinds:
            self._kinds[cursor.field0] = self._clang.getCursorKindSpelling(cursor.field0)
        return self._kinds[cursor.field0]

    def children(self, cursor: Any) -> list[Any]:
        found: list[Any] = []
        self._clang.visitChildren(cursor, _CHILD_VISITOR(lambda c, *_: found.append(c) or 1), None)  # type: ignore[func-returns-value]
        return found

    def place(self, location: Any) -> tuple[str, int]:
        """Returns where a macro's argument is written, or else where the macro is used."""
        file, offset = c_void_p(), c_uint()
        self._clang.getFileLocation(location, ctypes.byref(file), None, None, ctypes.byref(offset))
        if file.value not in self._files:
            self._files[file.value] = self._clang.getFileName(file)
        return self._files[file.value], offset.value

    def extent(self, cursor: Any) -> tuple[str, int, int]:
        clang = self._clang
        span = clang.getCursorExtent(cursor)
        return *self.place(clang.getRangeStart(span)), self.place(clang.getRangeEnd(span))[1]

    def is_system(self, cursor: Any) -> bool:
        location = self._clang.getCursorLocation(cursor)
        return bool(self._clang.Location_isInSystemHeader(location)) or not self.place(location)[0]

    def scope(self, parent: Any, main: str, probe: str) -> None:
        """Lists what the user's files hold at namespace scope."""
        clang = self._clang
        # In a namespace, clang may list an instance in front of its template.
        for cursor in sorted(self.children(parent), key=self._is_instance):
            if self.is_system(cursor):
                continue
            kind, name = self.kind(cursor), clang.getCursorSpelling(cursor)
            extent = self.extent(cursor)
            if kind == "macro expansion":
                self.rows["macros"].append((*extent, name))
            elif kind == "inclusion directive":
                file = clang.getIncludedFile(cursor)
                start = clang.getLocationForOffset(self._unit, file, 0)
                is_own = bool(file) and not clang.Location_isInSystemHeader(start)
                self.rows["includes"].append((*extent, clang.getFileName(file), is_own))
            elif kind in _SCOPES:
                self.scope(cursor, main, probe)
            elif clang.isDeclaration(cursor.field0):
                self._declaration(cursor, name, extent, extent[0] == main, probe)

    def _is_instance(self, cursor: Any) -> bool:
        """Unlike a specialisation, an instance has the text of its template."""
        if self.kind(cursor) != "FunctionDecl":
            return False
        pattern = self._clang.getSpecializedCursorTemplate(cursor)
        is_special = not self._clang.Cursor_isNull(pattern)
        return is_special and self.extent(pattern)[::2] == self.extent(cursor)[::2]

    def _declaration(
        self, cursor: Any, name: str, extent: tuple[str, int, int], is_in_main: bool, probe: str
    ) -> None:
        clang, kind, children = self._clang, self.kind(cursor), self.children(cursor)
        kinds = {self.kind(child) for child in children}
        body = next((self.extent(c) for c in children if self.kind(c) == "CompoundStmt"), None)
        pattern = clang.getSpecializedCursorTemplate(cursor)
        is_specialised = not clang.Cursor_isNull(pattern)
        # An explicit instantiation is listed before the namespace that holds its template.
        if is_specialised and body and self.kind(pattern) == "FunctionTemplate":
            definition = clang.getCursorDefinition(pattern)
            if any(self.extent(child) == body for child in self.children(definition)):
                self._bodies.setdefault(body, [])
        is_kernel = is_in_main and {"attribute(global)", "CompoundStmt"} <= kinds
        if is_specialised and body in self._bodies:  # It is an instance of a template.
            if is_kernel:
                is_read = len(self._bodies[body]) < _MAX_INSTANCES
                entity = self._with_trees(cursor) if is_read else None
                self._bodies[body].append((self._signature(cursor), entity))
            return
        self._bodies |= {body: []} if body and body not in self._bodies else {}
        owner = clang.getCursorSemanticParent(cursor)
        is_member = self.kind(owner) in (*_RECORDS, "ClassTemplate")
        names = [clang.getCursorSpelling(owner) if is_member else name]
        names += [clang.getCursorSpelling(child) for child in children if kind == "EnumDecl"]
        self.rows["outline"].append(
            (*extent, kind, names, sorted(kinds), self._host_members(cursor))
        )
        if is_kernel or (is_in_main and name.startswith(probe)):
            instances = self._bodies[body] if body else []
            self.rows["roots"].append((self._with_trees(cursor), instances))

    def _host_members(self, cursor: Any) -> list[tuple[str, int, int]]:
        """Returns the extents of a class's member functions that have no `__device__`."""
        found = []
        for child in self.children(cursor) if self.kind(cursor) in _CLASSES else ():
            if self.kind(child) not in _FUNCTIONS:
                found += self._host_members(child)
            elif "attribute(device)" not in map(self.kind, self.children(child)):
                found.append(self.extent(child))
        return found

    def _with_trees(self, cursor: Any) -> int | None:
        """Returns the entity, once it and all that it reaches have their trees."""
        index = self.entity(cursor)
        while self._pending:
            pending, row = self._pending.pop()
            if row["tree"] is None:
                self.node(pending, 0)
        return index

    def _signature(self, cursor: Any) -> str:
        """clang's own printer drops the arguments of a function that is a template's argument."""
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = c_char_p
        text = demangle(_encoded(self._clang.Cursor_getMangling(cursor)), None, None, None) or b""
        return text.decode(errors="surrogateescape")

    def node(self, cursor: Any, depth: int) -> int:
        clang, kind = self._clang, self.kind(cursor)
        row: dict[str, Any] = {"kind": kind, "extent": self.extent(cursor)}
        index = len(self.rows["nodes"])
        self.rows["nodes"].append(row)
        children, operands = self.children(cursor), []
        if depth > _MAX_DEPTH:
            row["kind"], children = "TooDeep", []
        elif clang.isExpression(cursor.field0):
            operands = self._expression(cursor, row, children)
        elif kind == "OverloadedDeclRef":
            count = clang.getNumOverloadedDecls(cursor)
            row["overloads"] = [
                self.entity(clang.getOverloadedDecl(cursor, n)) for n in range(count)
            ]
        elif clang.isReference(cursor.field0):
            row["entity"] = self.entity(clang.getCursorReferenced(cursor))
        elif clang.isDeclaration(cursor.field0):
            row["entity"] = self.entity(cursor)
            entity = self.rows["entities"][row["entity"]]
            if entity["tree"] is None and entity["extent"] == row["extent"]:
                entity["tree"] = index
            initialiser = clang.Cursor_getVarDeclInitializer(cursor)
            operands = [] if clang.Cursor_isNull(initialiser) else [initialiser]
        taken = {operand.field3 for operand in operands}
        row["operands"] = [self.node(operand, depth + 1) for operand in operands]
        row["parts"] = [
            self.node(child, depth + 1)
            for child in children
            if not (clang.isExpression(child.field0) and child.field3 in taken)
        ]
        return index

    def _expression(self, cursor: Any, row: dict[str, Any], children: list[Any]) -> list[Any]:
        """Describes the expression in its row, and returns its operands."""
        clang, kind = self._clang, row["kind"]
        row["type"] = self.type(clang.getCursorType(cursor))
        is_constant = kind in _LITERALS
        if kind in ("BinaryOperator", "CompoundAssignOperator"):
            sign = clang.getCursorBinaryOperatorKind(cursor)
            row["sign"] = clang.getBinaryOperatorKindSpelling(sign)
        elif kind == "UnaryOperator":
            row["sign"] = clang.getUnaryOperatorKindSpelling(
                clang.getCursorUnaryOperatorKind(cursor)
            )
        elif kind == "CallExpr" and (sign := self._pending_operator(children)):
            operands = [child for child in children if not self._candidates(child)]
            is_compound = sign.endswith("=") and sign not in ("==", "!=", "<=", ">=")
            is_unary = len(operands) == 1 or sign in ("++", "--")
            kind = "CompoundAssignOperator" if is_compound else "BinaryOperator"
            row["kind"], row["sign"] = "UnaryOperator" if is_unary else kind, sign
            children.clear()
            return operands[: 2 - is_unary]
        elif kind in _NAMING:
            row["entity"] = self.entity(clang.getCursorReferenced(cursor))
            is_constant = kind != "CallExpr" or not clang.Cursor_getNumArguments(cursor)
        # A default argument has no place.
        if is_constant or not row["extent"][0]:
            row["value"] = self._value(cursor)
        if kind == "CallExpr" and (count := clang.Cursor_getNumArguments(cursor)) >= 0:
            return [clang.Cursor_getArgument(cursor, n) for n in range(count)]
        if kind in ("DeclRefExpr", "LambdaExpr"):
            return []
        return [child for child in children if clang.isExpression(child.field0)]

    def _candidates(self, cursor: Any) -> Any:
        """Returns the set of operators among which a template's instance will choose, if any."""
        inner = self.children(cursor) if self.kind(cursor) == "DeclRefExpr" else []
        is_set = len(inner) == 1 and self.kind(inner[0]) == "OverloadedDeclRef"
        return (
            inner[0]
            if is_set and _OPERATOR.match(self._clang.getCursorSpelling(inner[0]))
            else None
        )

    def _pending_operator(self, children: list[Any]) -> str | None:
        """Returns the sign of an operator in a template, unless it could change an integer."""
        clang = self._clang
        candidates = next(filter(None, map(self._candidates, children)), None)
        if candidates is None:
            return None
        for n in range(clang.getNumOverloadedDecls(candidates)):
            signature = clang.getCursorType(clang.getOverloadedDecl(candidates, n))
            if _INTEGER_REFERENCE.search(clang.getTypeSpelling(clang.getCanonicalType(signature))):
                return None
        return str(clang.getCursorSpelling(candidates)).removeprefix("operator")

    def _value(self, cursor: Any) -> int | None:
        clang = self._clang
        result = clang.Cursor_Evaluate(cursor)
        if not result or clang.EvalResult_getKind(result) != _EVALUATED_INTEGER:
            return None
        is_unsigned = clang.EvalResult_isUnsignedInt(result)
        read = clang.EvalResult_getAsUnsigned if is_unsigned else clang.EvalResult_getAsLongLong
        return int(read(result))

    def entity(self, cursor: Any) -> int | None:
        clang = self._clang
        if not clang.isDeclaration(cursor.field0):
            return None
        definition = clang.getCursorDefinition(cursor)
        # A name that a using-declaration brings in is unexposed.
        is_alias = self.kind(cursor) == "UnexposedDecl" and self.kind(definition) in _FUNCTIONS
        if definition.field0 == cursor.field0 or is_alias:
            cursor = definition
        if cursor.field2 in self._entities:
            return self._entities[cursor.field2]
        index = self._entities[cursor.field2] = len(self.rows["entities"])
        kind, is_system = self.kind(cursor), self.is_system(cursor)
        row: dict[str, Any] = {"kind": kind, "name": clang.getCursorSpelling(cursor), "tree": None}
        is_system |= row["name"].startswith("__builtin_")  # It is declared where it is first used.
        self.rows["entities"].append(row)
        row["extent"] = self.extent(cursor)
        row["position"] = self.place(clang.getCursorLocation(cursor))[1]
        row["type"] = self.type(clang.getCursorType(cursor))
        row["scope"] = self._qualifier(cursor)
        traits = {
            "system": is_system,
            "invalid": clang.isInvalidDeclaration(cursor),
            "global": clang.Cursor_hasVarDeclGlobalStorage(cursor) == 1,
            "hidden": clang.getCXXAccessSpecifier(cursor) > _PUBLIC,
        }
        if kind == "FieldDecl":
            traits["bits"] = clang.Cursor_isBitField(cursor)
            is_in_union = self.kind(clang.getCursorSemanticParent(cursor)) == "UnionDecl"
            traits["irregular"] = traits["bits"] or is_in_union or clang.CXXField_isMutable(cursor)
        if kind in _FUNCTIONS:
            row["generics"] = [] if is_system else self._generics(cursor)
            count = clang.Cursor_getNumArguments(cursor)
            given = [clang.Cursor_getArgument(cursor, n) for n in range(count)]
            given = given or [c for c in self.children(cursor) if self.kind(c) == "ParmDecl"]
            row["parameters"] = [self.entity(parameter) for parameter in given]
            row["result"] = self.type(clang.getCursorResultType(cursor))
            traits |= {
                "inline": clang.Cursor_isFunctionInlined(cursor),
                "virtual": clang.CXXMethod_isVirtual(cursor),
                "static": clang.CXXMethod_isStatic(cursor),
                "defaulted": clang.CXXMethod_isDefaulted(cursor),
                "internal": clang.getCursorLinkage(cursor) == _INTERNAL_LINKAGE,
                "instance": not clang.Cursor_isNull(clang.getSpecializedCursorTemplate(cursor)),
            }
        row["traits"] = [name for name, holds in traits.items() if holds]
        if not is_system and kind != "Namespace":
            self._pending.append((cursor, row))
        return index

    def _generics(self, function: Any) -> list[str]:
        """Returns the names of the parameters of the template that it is, or is an instance of."""
        pattern = self._clang.getSpecializedCursorTemplate(function)
        parts = self.children(function if self._clang.Cursor_isNull(pattern) else pattern)
        return [
            self._clang.getCursorSpelling(p) for p in parts if self.kind(p).endswith("Parameter")
        ]

    def _qualifier(self, cursor: Any) -> str | None:
        """Returns what stands before its name at file scope, or None if nothing can."""
        clang, text = self._clang, ""
        while clang.isDeclaration((cursor := clang.getCursorSemanticParent(cursor)).field0):
            kind, name = self.kind(cursor), clang.getCursorSpelling(cursor)
            is_instance = not clang.Cursor_isNull(clang.getSpecializedCursorTemplate(cursor))
            if kind not in (*_SCOPES, *_RECORDS, "EnumDecl") or is_instance:
                return None
            if clang.getCXXAccessSpecifier(cursor) > _PUBLIC:
                return None
            if name.isidentifier() and (kind != "EnumDecl" or clang.EnumDecl_isScoped(cursor)):
                text = f"{name}::{text}"
        return text

    def type(self, written: Any) -> int:
        clang = self._clang
        found = clang.getCanonicalType(written)
        if found.field1 in self._types:
            return self._types[found.field1]
        index = self._types[found.field1] = len(self.rows["types"])
        kind = clang.getTypeKindSpelling(found.field0)
        row: dict[str, Any] = {"kind": kind}
        self.rows["types"].append(row)
        if kind == "Invalid":
            return index
        row["name"] = clang.getTypeSpelling(clang.getUnqualifiedType(found))
        row["is_const"] = bool(clang.isConstQualifiedType(found))
        row["is_volatile"] = bool(clang.isVolatileQualifiedType(found))
        if kind == "Pointer" or kind.endswith("Reference"):
            row["element"] = self.type(clang.getPointeeType(found))
        elif kind.endswith("Array"):
            row["element"] = self.type(clang.getArrayElementType(found))
            row["length"] = clang.getArraySize(found)
        elif kind == "Enum":
            row["element"] = self.type(
                clang.getEnumDeclIntegerType(clang.getTypeDeclaration(found))
            )
        elif kind == "Record":
            row["size"] = clang.Type_getSizeOf(found)
            if self.kind(clang.getTypeDeclaration(found)) != "UnionDecl":
                self._record(found, row)
        return index

    def _record(self, found: Any, row: dict[str, Any]) -> None:
        clang, fields = self._clang, list[Any]()
        clang.Type_visitFields(found, _FIELD_VISITOR(lambda c, _: fields.append(c) or 1), None)  # type: ignore[func-returns-value]
        usual = [
            field
            for field in fields[:_MAX_FIELDS]
            if not (clang.Cursor_isBitField(field) or clang.CXXField_isMutable(field))
        ]
        is_whole = bool(fields) and usual == fields and not clang.Cursor_getOffsetOfField(fields[0])
        row["is_plain"] = is_whole and bool(clang.isPODType(found))
        row["fields"] = [self.entity(field) for field in usual]
        row["offsets"] = [clang.Cursor_getOffsetOfField(field) // 8 for field in usual]

    def diagnostic(self, diagnostic: Any) -> dict[str, Any]:
        clang = self._clang
        notes = clang.getChildDiagnostics(diagnostic)
        count = clang.getNumDiagnosticsInSet(notes)
        every = [diagnostic, *(clang.getDiagnosticInSet(notes, n) for n in range(count))]
        locations = [clang.getDiagnosticLocation(one) for one in every]
        return {
            "message": clang.getDiagnosticSpelling(diagnostic),
            "is_error": clang.getDiagnosticSeverity(diagnostic) >= _ERROR,
            "is_system": bool(clang.Location_isInSystemHeader(locations[0])),
            "places": [self.place(location) for location in locations],
        }


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """The request's `task` is to "parse", only to "preprocess", or to "precompile" a header."""
    clang, task = _Library(request["library"]), request["task"]
    options = {
        "parse": _PREPROCESSING_RECORD,
        "preprocess": _SKIP_BODIES,
        "precompile": _INCOMPLETE | _FOR_SERIALIZATION,
    }
    name, text = _encoded(request["name"]), _encoded(request["text"])
    arguments = (c_char_p * len(request["arguments"]))(*map(_encoded, request["arguments"]))
    unsaved, unit = _UNSAVED_FILE(name, text, len(text)), c_void_p()
    status = clang.parseTranslationUnit2(
        clang.createIndex(1, 0),  # The 1 leaves out the declarations of a precompiled header.
        *(name, arguments, len(arguments), ctypes.byref(unsaved), 1),
        *(options[task] | _KEEP_GOING, ctypes.byref(unit)),
    )
    if status:
        return {"status": status}
    tables, count = _Tables(clang, unit), clang.getNumDiagnostics(unit)
    diagnostics = [tables.diagnostic(clang.getDiagnostic(unit, n)) for n in range(count)]
    if task == "parse":
        tables.scope(clang.getTranslationUnitCursor(unit), request["name"], request["probe"])
    elif task == "precompile":
        status = clang.saveTranslationUnit(unit, _encoded(request["output"]), 0)
    return {"status": status, "diagnostics": diagnostics, **tables.rows}


if __name__ == "__main__":
    sys.setrecursionlimit(20_000)
    sys.stdout.write(json.dumps(answer(json.load(sys.stdin))))
