"""Short arrays of sizes and strides, and the short loops that go through them."""

from __future__ import annotations

from dataclasses import replace

from egraph_simp.frontend.program import Variable
from egraph_simp.frontend.semantics.arithmetic import Unknown
from egraph_simp.frontend.semantics.declarations import constant
from egraph_simp.frontend.semantics.helpers import MAX_DEPTH, Execution
from egraph_simp.frontend.semantics.state import State
from egraph_simp.frontend.semantics.symbols import SymbolTable, TypedValue
from egraph_simp.frontend.semantics.text import named
from egraph_simp.frontend.semantics.values import Values
from egraph_simp.frontend.syntax import expressions as c
from egraph_simp.frontend.syntax.tokens import Token, closer
from egraph_simp.frontend.syntax.tree import Declarator, Tree, field
from egraph_simp.terms.c_types import BOOL, Integer
from egraph_simp.terms.expr import FALSE, TRUE

_MAX_LENGTH = 8
_ARITHMETIC = frozenset(("+", "-", "*", "/", "%"))
_CHANGES = c.ASSIGNMENTS | {"++", "--", "&"}


def table(
    state: State, declarator: Declarator, kind: Integer, is_const: bool
) -> tuple[TypedValue, ...] | None:
    """The elements of an array that is initialised with integer terms, and never changes."""
    file, listed = state.file, declarator.value
    if listed is None or listed.type != "initializer_list" or declarator.name is None:
        return None
    signs = [t.text for t in file.between(declarator.tree.start_byte, listed.start_byte)]
    if signs.count("[") != 1 or "*" in signs or len(listed.named_children) > _MAX_LENGTH:
        return None
    block = declarator.tree.parent and declarator.tree.parent.parent
    rest = file.between(declarator.tree.end_byte, block.end_byte) if block else []
    if not is_const and not _is_only_read(file.spelling(declarator.name), rest):
        return None
    values = Values(state)
    try:
        found = [values.as_type(values.parse(file.within(e)), kind) for e in listed.named_children]
    except Unknown:
        return None
    known = tuple(replace(value, is_static=False) for value in found if value)
    return known if len(known) == len(found) else None


def dissolved(state: State, array: Variable, declarator: Declarator, kind: Integer) -> Variable:
    """Follows the elements of a short array without an initialiser as terms that are never stored.

    That holds up only while its own block sets them and no text names the array. Whatever breaks
    this makes it escape, and then the kernel is read again.
    """
    tree = declarator.tree
    size, inner = tree.child_by_field_name("size"), tree.child_by_field_name("declarator")
    if size is None or inner != declarator.name or array.position in state.findings.escaped:
        return array
    length = constant(state, size)
    if length is None or length.term.value > _MAX_LENGTH:
        return array
    cells = {
        str(n): Variable(f"{array.name}[{n}]", kind, array.position)
        for n in range(length.term.value)
    }
    state.scope.symbols[array.name] = array = replace(array, fields=cells)
    state.cells |= dict.fromkeys((array, *cells.values()), state.nesting)
    state.values |= dict.fromkeys(cells.values())
    return array


def _is_only_read(name: str, tokens: list[Token]) -> bool:
    """Whether each use is of an element, as an operand of arithmetic."""
    for index, token in enumerate(tokens):
        if token.kind == "macro":
            return False
        if token.text == name:
            end = closer(tokens, index + 1) if tokens[index + 1].text == "[" else None
            if end is None:
                return False
            before, after = tokens[index - 1].text, tokens[end + 1].text
            is_operand = before.removesuffix("=") in _ARITHMETIC or after in _ARITHMETIC
            if not is_operand or after in _CHANGES or before in ("++", "--", "&"):
                return False
    return True


def unrolled(state: State, tree: Tree) -> dict[Variable, TypedValue] | None:
    """What a short `for` over a table leaves in variables, if it does nothing else."""
    tokens = state.file.within(tree)
    mentioned = list(dict.fromkeys(named(state, tokens)))
    parts = [tree.child_by_field_name(name) for name in ("initializer", "condition", "update")]
    first, condition, update = parts
    if first is None or condition is None or update is None or first.type != "declaration":
        return None
    if (state.tables.keys() | state.cells.keys()).isdisjoint(mentioned) or any(
        token.text == "return" or (token.kind == "directive" and "pragma" not in token.text)
        for token in tokens
    ):
        return None
    scope, before = state.scope, state.values
    state.scope, state.values = SymbolTable(scope), dict(before)
    try:
        _run(state, first, condition, field(tree, "body"), update)
        after = state.values
    except Unknown:
        return None
    finally:
        state.scope, state.values = scope, before
    changed = {v: new for v in before if (new := after[v]) and new != before[v]}
    if any(after[v] is None and before[v] for v in before) or any(v.is_const for v in changed):
        return None
    terms = [value.term for value in changed.values()]
    return changed if terms and max(t.depth for t in terms) <= MAX_DEPTH else None


def _run(state: State, first: Tree, condition: Tree, body: Tree, update: Tree) -> None:
    Execution(Values(state)).execute(first)
    for _ in range(_MAX_LENGTH + 1):
        values, scope = Values(state), state.scope
        test = values.as_type(values.parse(state.file.within(condition)), BOOL)
        if test and test.term is FALSE:
            return
        if not test or test.term is not TRUE:
            break
        variables = list(state.values)
        _, *outputs = Execution(Values(state)).run([body], variables)
        state.scope, state.values = scope, dict(zip(variables, outputs, strict=True))
        Execution(Values(state)).assign(state.file.within(update))
    raise Unknown
