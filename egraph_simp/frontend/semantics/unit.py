"""Walks a file's declarations, and finds its kernels."""

from __future__ import annotations

from collections.abc import Iterator

from egraph_simp.frontend.semantics import declarations
from egraph_simp.frontend.semantics.kernels import KernelDefinition
from egraph_simp.frontend.semantics.state import State
from egraph_simp.frontend.semantics.symbols import (
    FunctionSymbol,
    Other,
    Symbol,
    SymbolTable,
    TypeName,
    file_scope,
)
from egraph_simp.frontend.syntax.outline import MAX_NESTING
from egraph_simp.frontend.syntax.tree import File, Tree, declarators, field, signature
from egraph_simp.terms.c_types import Integer


def kernels(file: File) -> Iterator[KernelDefinition]:
    """Read each kernel before asking for the next: its scope goes on growing with the file."""
    return _Walk(file).declarations(file.root, file_scope(), is_certain=True, depth=0)


class _Walk:
    def __init__(self, file: File) -> None:
        self._file = file

    def declarations(
        self, tree: Tree, scope: SymbolTable, is_certain: bool, depth: int
    ) -> Iterator[KernelDefinition]:
        """Under an #if, a name `is_certain` to be no macro, but its meaning is unknown."""
        for child in tree.named_children if depth < MAX_NESTING else ():
            kind = child.type
            if kind == "namespace_definition":
                inner = self._namespace(child, scope)
                yield from self.declarations(field(child, "body"), inner, is_certain, depth + 1)
            elif kind in ("linkage_specification", "declaration_list", "template_declaration"):
                yield from self.declarations(child, scope, is_certain, depth + 1)
            elif kind.startswith("preproc_") or kind == "ERROR":
                yield from self.declarations(child, scope, False, depth + 1)
            else:
                template = tree if tree.type == "template_declaration" else None
                for name, symbol in self._symbols(child, template, scope).items():
                    _declare(scope, name, symbol if is_certain else _vague(symbol))
                if kernel := self._kernel(child, template, scope):
                    yield kernel

    def _namespace(self, tree: Tree, scope: SymbolTable) -> SymbolTable:
        name = tree.child_by_field_name("name")
        for part in self._file.spelling(name).replace(" ", "").split("::") if name else ():
            inner = scope.symbols.get(part)
            if not isinstance(inner, SymbolTable):
                inner = scope.symbols[part] = SymbolTable(scope, part)
            if tree.children[0].type == "inline":
                scope.used.append(inner)
            scope = inner
        return scope

    def _kernel(
        self, tree: Tree, template: Tree | None, scope: SymbolTable
    ) -> KernelDefinition | None:
        head = signature(tree) if tree.type == "function_definition" else None
        if head is None or "__global__" not in self._file.specifiers(tree):
            return None
        if tree.child_by_field_name("body") is None:
            return None
        name = self._file.spelling(field(head, "declarator"))
        return KernelDefinition(name, tree, template, scope)

    def _symbols(self, tree: Tree, template: Tree | None, scope: SymbolTable) -> dict[str, Symbol]:
        file, state = self._file, State(self._file, scope)
        if tree.type == "using_declaration":
            path = "".join(token.text for token in file.within(tree)[1:-1])
            used = scope.lookup(path.removeprefix("namespace"))
            if path.startswith("namespace"):
                scope.used += [used] if isinstance(used, SymbolTable) else []
                return {}
            return {path.rpartition("::")[2]: used} if used else {}
        if tree.type in declarations.TYPE_DECLARATIONS and not tree.has_error:
            found = declarations.declare_types(state, tree)
            return dict.fromkeys(found, TypeName()) if template else found
        if tree.type not in ("declaration", "function_definition"):
            return {}
        if (head := signature(tree)) is not None:
            name = file.spelling(field(head, "declarator")).partition("<")[0]
            return {name: self._function(tree, head, template, scope)}
        specifiers = file.specifiers(tree)
        symbols: dict[str, Symbol] = {}
        kind = scope.type_of(specifiers).integer
        is_constant = declarations.is_const(specifiers) and not template and not tree.has_error
        for declarator in declarators(tree):
            value = None
            is_typed = kind or declarations.is_auto(specifiers)
            if is_constant and is_typed and declarator.value and declarator.shape == "plain":
                state.scope = SymbolTable(scope)
                state.scope.symbols |= symbols
                value = declarations.constant(state, declarator.value, kind)
            if declarator.name:
                symbols[file.spelling(declarator.name)] = value or Other()
        return symbols

    def _function(
        self, tree: Tree, head: Tree, template: Tree | None, scope: SymbolTable
    ) -> FunctionSymbol:
        file, parameters = self._file, field(head, "parameters").named_children
        returns_reference = any(
            t.text in ("&", "*") for t in file.between(tree.start_byte, head.start_byte)
        )
        copies, types = not tree.has_error, []
        static = field(template, "parameters").named_children if template else []
        names: dict[str, Integer | None] = {}
        for own in static:
            if own.type == "type_parameter_declaration" and own.named_children:
                names[file.spelling(own.named_children[0])] = None
            elif own.type == "parameter_declaration":
                integer = scope.type_of(file.specifiers(own)).integer
                found = [d.name for d in declarators(own) if d.name and d.shape == "plain"]
                names |= {file.spelling(name): integer for name in found if integer}
        for parameter in parameters:
            specifiers, words = file.specifiers(parameter), [t.text for t in file.within(parameter)]
            signs = [word for word in words if word in ("&", "&&", "*")]
            if signs and signs[-1] != "*":
                copies &= "const" in specifiers and not returns_reference and len(signs) == 1
            elif not signs:
                kind = scope.type_of(specifiers)
                copies &= bool(kind.is_scalar or kind.fields or set(names) & set(specifiers))
            types += [*specifiers, *signs, ","]
        is_inlinable = tree.type == "function_definition" and not tree.has_error
        is_inlinable &= len(names) == len(static)
        is_inlinable &= head == tree.child_by_field_name("declarator")
        return FunctionSymbol(tuple(types), copies, tree if is_inlinable else None, scope, names)


def _vague(symbol: Symbol) -> Symbol:
    if isinstance(symbol, FunctionSymbol):
        return FunctionSymbol((), symbol.copies_arguments)
    return TypeName(is_scalar=symbol.is_scalar) if isinstance(symbol, TypeName) else Other()


def _declare(scope: SymbolTable, name: str, symbol: Symbol) -> None:
    earlier = scope.symbols.get(name)
    if isinstance(earlier, FunctionSymbol) and isinstance(symbol, FunctionSymbol):
        is_overloaded = earlier.signature != symbol.signature or earlier.definition is not None
        if is_overloaded:
            symbol = FunctionSymbol(
                ("overloaded",), earlier.copies_arguments and symbol.copies_arguments
            )
    scope.symbols[name] = symbol
