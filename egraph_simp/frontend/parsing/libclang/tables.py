"""Writes the nodes, entities and types of syntax trees as rows."""

from __future__ import annotations

from typing import Any

from egraph_simp.frontend.parsing.libclang import queries
from egraph_simp.frontend.parsing.libclang.library import (
    FUNCTIONS,
    Libclang,
)

_MAX_DEPTH = 140  # Deeper nodes lose their children.
_MAX_FIELDS = 64
_INTERNAL_LINKAGE = 2
_NAMING = ("DeclRefExpr", "MemberRefExpr", "CallExpr")
_LITERALS = ("IntegerLiteral", "CXXBoolLiteralExpr", "UnaryExpr")


class TreeTables:
    """Holds the declarations that are asked for, and every one of the user's that they reach."""

    def __init__(self, clang: Libclang) -> None:
        self._clang = clang
        self.rows: dict[str, list[Any]] = {"nodes": [], "entities": [], "types": []}
        self._entities: dict[int, int] = {}
        self._types: dict[int, int] = {}
        self._pending: list[tuple[Any, dict[str, Any]]] = []

    def with_trees(self, cursor: Any) -> int | None:
        """Returns the entity, once it and all that it reaches have their trees."""
        index = self.entity(cursor)
        while self._pending:
            pending, row = self._pending.pop()
            if row["tree"] is None:
                self.node(pending, 0)
        return index

    def node(self, cursor: Any, depth: int) -> int:
        clang, kind = self._clang, self._clang.kind(cursor)
        row: dict[str, Any] = {"kind": kind, "extent": clang.extent(cursor)}
        index = len(self.rows["nodes"])
        self.rows["nodes"].append(row)
        children, operands = clang.children(cursor), []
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
        row["type"] = self._type_of(cursor)
        is_constant = kind in _LITERALS
        if kind in ("BinaryOperator", "CompoundAssignOperator"):
            sign = clang.getCursorBinaryOperatorKind(cursor)
            row["sign"] = clang.getBinaryOperatorKindSpelling(sign)
        elif kind == "UnaryOperator":
            row["sign"] = clang.getUnaryOperatorKindSpelling(
                clang.getCursorUnaryOperatorKind(cursor)
            )
        elif kind == "CallExpr" and (sign := queries.pending_operator(clang, children)):
            operands = [child for child in children if not queries.operator_set(clang, child)]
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
            row["value"] = queries.value_of(clang, cursor)
        if kind == "CallExpr" and (count := clang.Cursor_getNumArguments(cursor)) >= 0:
            return [clang.Cursor_getArgument(cursor, n) for n in range(count)]
        if kind in ("DeclRefExpr", "LambdaExpr"):
            return []
        return [child for child in children if clang.isExpression(child.field0)]

    def entity(self, cursor: Any) -> int | None:
        clang = self._clang
        if not clang.isDeclaration(cursor.field0):
            return None
        definition = clang.getCursorDefinition(cursor)
        # A name that a using-declaration brings in is unexposed.
        is_alias = clang.kind(cursor) == "UnexposedDecl" and clang.kind(definition) in FUNCTIONS
        if definition.field0 == cursor.field0 or is_alias:
            cursor = definition
        if cursor.field2 in self._entities:
            return self._entities[cursor.field2]
        index = self._entities[cursor.field2] = len(self.rows["entities"])
        kind, is_system = clang.kind(cursor), clang.is_system(cursor)
        row: dict[str, Any] = {"kind": kind, "name": clang.getCursorSpelling(cursor), "tree": None}
        is_system |= row["name"].startswith("__builtin_")  # It is declared where it is first used.
        self.rows["entities"].append(row)
        row["extent"] = clang.extent(cursor)
        row["position"] = clang.place(clang.getCursorLocation(cursor))[1]
        row["type"] = self._type_of(cursor)
        # The name of an instance of a variable template would need its arguments.
        row["scope"] = None if kind == "UnexposedDecl" else queries.qualifier(clang, cursor)
        row["origins"] = (
            [] if is_system else [self.entity(own) for own in queries.origins(clang, cursor)]
        )
        traits = {
            "system": is_system,
            "invalid": clang.isInvalidDeclaration(cursor),
            "global": clang.Cursor_hasVarDeclGlobalStorage(cursor) == 1,
            "hidden": queries.is_hidden(clang, cursor),
        }
        if kind == "FieldDecl":
            traits["bits"] = clang.Cursor_isBitField(cursor)
            is_in_union = clang.kind(clang.getCursorSemanticParent(cursor)) == "UnionDecl"
            traits["irregular"] = traits["bits"] or is_in_union or clang.CXXField_isMutable(cursor)
        if kind in FUNCTIONS:
            own, outer = (
                ([], [])
                if is_system
                else (queries.generics(clang, cursor), queries.outer_generics(clang, cursor))
            )
            row["generics"] = [*map(clang.getCursorSpelling, own)]
            row["class_generics"] = [*map(clang.getCursorSpelling, outer)]
            count = clang.Cursor_getNumArguments(cursor)
            given = [clang.Cursor_getArgument(cursor, n) for n in range(count)]
            given = given or [c for c in clang.children(cursor) if clang.kind(c) == "ParmDecl"]
            row["parameters"] = [self.entity(parameter) for parameter in given]
            row["result"] = self.type(clang.getCursorResultType(cursor))
            pattern = clang.getSpecializedCursorTemplate(cursor)
            row["pattern"] = None if is_system else self.entity(pattern)
            traits |= {
                "overloaded": not is_system and queries.is_overloaded_member(clang, cursor),
                "inline": clang.Cursor_isFunctionInlined(cursor),
                "virtual": clang.CXXMethod_isVirtual(cursor),
                "static": clang.CXXMethod_isStatic(cursor),
                "defaulted": clang.CXXMethod_isDefaulted(cursor),
                "internal": clang.getCursorLinkage(cursor) == _INTERNAL_LINKAGE,
                "instance": not clang.Cursor_isNull(pattern),
            }
        row["traits"] = [name for name, holds in traits.items() if holds]
        if not is_system and kind != "Namespace":
            self._pending.append((cursor, row))
        return index

    def _type_of(self, cursor: Any) -> int:
        """libclang gives the parameter `int a[2]` and its uses the type that is written."""
        index = self.type(self._clang.getCursorType(cursor))
        types = self.rows["types"]
        if not (types[index]["kind"].endswith("Array") and queries.is_decayed(self._clang, cursor)):
            return index
        qualifiers = {key: types[index][key] for key in ("is_const", "is_volatile")}
        element = types[types[index]["element"]] | qualifiers
        name = f"{'const ' * element['is_const']}{element['name']} *"
        types += [element, {"kind": "Pointer", "name": name, "element": len(types)}]
        return len(types) - 1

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
            row["is_managed"] = queries.is_managed(self._clang, found)
            if clang.kind(clang.getTypeDeclaration(found)) != "UnionDecl":
                self._record(found, row)
        return index

    def _record(self, found: Any, row: dict[str, Any]) -> None:
        clang, fields = self._clang, self._clang.fields(found)
        usual = [
            field
            for field in fields[:_MAX_FIELDS]
            if not (clang.Cursor_isBitField(field) or clang.CXXField_isMutable(field))
        ]
        is_whole = bool(fields) and usual == fields and not clang.Cursor_getOffsetOfField(fields[0])
        row["is_plain"] = is_whole and bool(clang.isPODType(found))
        row["fields"] = [self.entity(field) for field in usual]
        row["offsets"] = [clang.Cursor_getOffsetOfField(field) // 8 for field in usual]
