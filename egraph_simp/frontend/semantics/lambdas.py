"""Lambdas that can be followed like the file's own functions."""

from __future__ import annotations

from egraph_simp.frontend.semantics.state import State
from egraph_simp.frontend.semantics.symbols import FunctionSymbol, SymbolTable
from egraph_simp.frontend.semantics.text import named
from egraph_simp.frontend.syntax.tree import Tree, field


def as_function(state: State, tree: Tree) -> FunctionSymbol | None:
    """That of a lambda which takes integers by value, and sees the variables as they are now.

    One that writes to a captured variable needs no check here: its text makes that variable escape.
    """
    file, head = state.file, tree.child_by_field_name("declarator")
    if tree.type != "lambda_expression" or tree.has_error or head is None:
        return None
    if tree.child_by_field_name("template_parameters") is not None:
        return None
    parameters, tokens = field(head, "parameters"), file.within(tree)
    words = [t.text for t in file.between(parameters.end_byte, field(tree, "body").start_byte)]
    if words and not (words[0] == "->" and state.scope.type_of(words[1:]).integer):
        return None
    if any(t.kind != "name" and t.text != "," for t in file.within(parameters)[1:-1]):
        return None
    kinds = (state.scope.type_of(file.specifiers(own)) for own in parameters.named_children)
    if not all(kind.integer for kind in kinds):  # a typedef may hide a reference
        return None
    captures = file.within(field(tree, "captures"))[1:-1]
    texts = [token.text for token in captures]
    if texts != ["="] and any(t.kind != "name" and t.text not in ("&", ",") for t in captures):
        return None
    reassigned = state.findings.reassigned
    if texts != ["&"] and any(
        v.position in reassigned and not v.is_const for v in named(state, tokens)
    ):
        return None  # a copy may be out of date
    scope = SymbolTable()  # later declarations must not change what its names mean
    scope.symbols |= {t.text: found for t in tokens if (found := state.scope.lookup(t.text))}
    return FunctionSymbol((), True, tree, scope, result=tuple(words[1:]) or ("auto",))
