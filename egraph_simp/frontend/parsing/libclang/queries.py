"""Answers the questions about a cursor or a type for which libclang has no single function."""

from __future__ import annotations

import re
from typing import Any

from egraph_simp.frontend.parsing.libclang.library import FUNCTIONS, RECORDS, SCOPES, Libclang

_PUBLIC, _EVALUATED_INTEGER = 1, 1
_OPERATOR = re.compile(r"operator[^\w\s]")
_INTEGER_REFERENCE = re.compile(r"(\(|, )((un)?signed )?(int|long|long long|short|char|bool) &")
_PASSING = ("ParenExpr", "UnexposedExpr", "ConditionalOperator", "CompoundAssignOperator")


def is_hidden(clang: Libclang, cursor: Any) -> bool:
    return bool(clang.getCXXAccessSpecifier(cursor) > _PUBLIC)


def operator_set(clang: Libclang, cursor: Any) -> Any:
    """Returns the set of operators among which a template's instance will choose, if any."""
    inner = clang.children(cursor) if clang.kind(cursor) == "DeclRefExpr" else []
    is_set = len(inner) == 1 and clang.kind(inner[0]) == "OverloadedDeclRef"
    return inner[0] if is_set and _OPERATOR.match(clang.getCursorSpelling(inner[0])) else None


def pending_operator(clang: Libclang, children: list[Any]) -> str | None:
    """Returns the sign of an operator in a template, unless it could change an integer."""
    candidates = next(filter(None, (operator_set(clang, own) for own in children)), None)
    if candidates is None:
        return None
    for n in range(clang.getNumOverloadedDecls(candidates)):
        signature = clang.getCursorType(clang.getOverloadedDecl(candidates, n))
        if _INTEGER_REFERENCE.search(clang.getTypeSpelling(clang.getCanonicalType(signature))):
            return None
    return str(clang.getCursorSpelling(candidates)).removeprefix("operator")


def value_of(clang: Libclang, cursor: Any) -> int | None:
    result = clang.Cursor_Evaluate(cursor)
    if not result or clang.EvalResult_getKind(result) != _EVALUATED_INTEGER:
        return None
    is_unsigned = clang.EvalResult_isUnsignedInt(result)
    read = clang.EvalResult_getAsUnsigned if is_unsigned else clang.EvalResult_getAsLongLong
    return int(read(result))


def generics(clang: Libclang, cursor: Any) -> list[Any]:
    """Returns the parameters of the template that it is, or is an instance of."""
    pattern = clang.getSpecializedCursorTemplate(cursor)
    parts = clang.children(cursor if clang.Cursor_isNull(pattern) else pattern)
    return [part for part in parts if clang.kind(part).endswith("Parameter")]


def outer_generics(clang: Libclang, cursor: Any) -> list[Any]:
    parent = clang.getCursorSemanticParent(cursor)
    is_class = clang.kind(parent) in RECORDS
    return [*generics(clang, parent), *outer_generics(clang, parent)] if is_class else []


def is_overloaded_member(clang: Libclang, function: Any) -> bool:
    """Whether its class has another function of its name, with other parameters."""
    owner = clang.getCursorSemanticParent(function)
    if clang.kind(owner) not in RECORDS:
        return False
    is_constructor, name = (
        clang.kind(function) == "CXXConstructor",
        clang.getCursorSpelling(function),
    )
    lists = {
        clang.getTypeSpelling(clang.getCursorType(own)).partition("(")[2].rpartition(")")[0]
        for own in _members(clang, owner)
        if clang.kind(own) in FUNCTIONS
        if clang.getCursorSpelling(own) == name
        or (is_constructor and clang.kind(own) == "CXXConstructor")
    }
    return len(lists - {""}) > 1


def _members(clang: Libclang, record: Any) -> list[Any]:
    """An instance lists no members of its own."""
    return clang.children(record) or clang.children(clang.getSpecializedCursorTemplate(record))


def origins(clang: Libclang, cursor: Any) -> list[Any]:
    """Returns the declarations that decide what it means from outside its own text."""
    kind = clang.kind(cursor)
    if kind == "EnumConstantDecl":
        return [] if clang.children(cursor) else [clang.getCursorSemanticParent(cursor)]
    if kind not in FUNCTIONS:
        return []
    first = clang.getCanonicalCursor(cursor)
    earlier = [own for own in clang.children(first) if clang.kind(own) == "ParmDecl"]
    defaults = [
        own for own in earlier if not clang.Cursor_isNull(clang.Cursor_getVarDeclInitializer(own))
    ]
    return [*generics(clang, cursor), *defaults]


def qualifier(clang: Libclang, cursor: Any) -> str | None:
    """Returns what stands before its name at file scope, or None if nothing can."""
    text = ""
    while clang.isDeclaration((cursor := clang.getCursorSemanticParent(cursor)).field0):
        kind, name = clang.kind(cursor), clang.getCursorSpelling(cursor)
        is_instance = not clang.Cursor_isNull(clang.getSpecializedCursorTemplate(cursor))
        if kind not in (*SCOPES, *RECORDS, "EnumDecl") or is_instance:
            return None
        if is_hidden(clang, cursor):
            return None
        if name.isidentifier() and (kind != "EnumDecl" or clang.EnumDecl_isScoped(cursor)):
            text = f"{name}::{text}"
    return text


def is_decayed(clang: Libclang, cursor: Any) -> bool:
    """Whether what seems to be an array is a pointer, as it comes from a parameter."""
    kind = clang.kind(cursor)
    written = clang.getCanonicalType(clang.getCursorType(cursor))
    if not clang.getTypeKindSpelling(written.field0).endswith("Array"):
        return False
    if kind == "DeclRefExpr":
        return is_decayed(clang, clang.getCursorReferenced(cursor))
    if kind == "VarDecl":
        return is_decayed(clang, clang.Cursor_getVarDeclInitializer(cursor))
    if kind == "UnaryOperator":
        return bool(
            clang.getUnaryOperatorKindSpelling(clang.getCursorUnaryOperatorKind(cursor)) != "*"
        )
    inner = clang.children(cursor) if kind in (*_PASSING, "BinaryOperator") else ()
    return kind == "ParmDecl" or any(is_decayed(clang, own) for own in inner)


def is_managed(clang: Libclang, written: Any) -> bool:
    """Whether copying or ending a value of the type runs a function that someone wrote."""
    found = clang.getCanonicalType(written)
    kind = clang.getTypeKindSpelling(found.field0)
    if kind != "Record":
        return kind.endswith("Array") and is_managed(clang, clang.getArrayElementType(found))
    if clang.isPODType(found):
        return False
    members = _members(clang, clang.getTypeDeclaration(found))
    bases = [own for own in members if clang.kind(own) == "C++ base class specifier"]
    return any(
        not clang.CXXMethod_isDefaulted(own)
        for own in members
        if clang.kind(own) == "CXXDestructor" or clang.CXXConstructor_isCopyConstructor(own)
    ) or any(is_managed(clang, clang.getCursorType(own)) for own in (*bases, *clang.fields(found)))
