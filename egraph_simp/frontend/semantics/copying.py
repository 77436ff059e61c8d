"""Decides from where on a kernel's body may stand twice, behind a test that the threads agree on.

A variable in shared or static memory must be declared once, so its declaration stays in front of
the test. The plain declarations before it run again in the copy, so they must have no effect.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from egraph_simp.frontend.effects import Reach, is_pure, reach_of
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.layout import Unreadable
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tokens import Token, directive
from egraph_simp.frontend.parsing.tree import Syntax
from egraph_simp.frontend.program import HARDWARE
from egraph_simp.frontend.semantics.helpers import is_assumption
from egraph_simp.frontend.semantics.loops import unwrapped
from egraph_simp.frontend.semantics.references import reached

_STORAGE = {"static", "__shared__", "shared", "thread_local"}
_LOCAL_TYPES = ("LambdaExpr", "StructDecl", "ClassDecl", "UnionDecl", "EnumDecl")
_DECLARING_PTX = re.compile(r'[^":]:(?!:)|\.(reg|shared|local)\s')


class Opening(NamedTuple):
    """The statements that stand in front of the test."""

    statements: Sequence[Syntax]
    single: Sequence[Syntax]  # The copy leaves these of them out.
    end: int


def opening_of(kernel: KernelDefinition, body: Syntax) -> Opening:
    """`body` is laid out. Raises `Unreadable` if the rest of it cannot be copied."""
    file, parts = kernel.file, body.parts
    stored = [n for n, part in enumerate(parts) if _is_stored(kernel, part)]
    promises = {part for part in parts if is_promise(part, kernel.configuration)}
    assumed = list(itertools.takewhile(promises.__contains__, parts))
    first = parts[: max(len(assumed), *(n + 1 for n in stored), 0)]
    end = first[-1].end if first else body.start + 1
    single = [part for n, part in enumerate(first) if n in stored or part in promises]
    if not all(part in single or _can_repeat(kernel, part, first) for part in first):
        raise Unreadable("code with effects comes before a shared or static variable")
    if kernel.as_written(body.start, end) is None:
        raise Unreadable("a macro holds both a shared or static variable and other code")
    if _storage(kernel, file.between(end, body.end)):
        raise Unreadable("an inner block, a macro or an #if declares a shared or static variable")
    for token in file.between(body.start, body.end):
        word, rest = directive(token)
        if word in ("define", "undef") or "_macro" in rest or (word and token.start < end):
            raise Unreadable("a copy of its directives could mean something else")
    words = kernel.configuration.sources.macros.reached(t.text for t in file.within(body))
    has_ptx = not words.isdisjoint(("asm", "__asm", "__asm__"))
    if has_ptx and any(word[-1] == '"' and _DECLARING_PTX.search(word) for word in words):
        raise Unreadable("its inline PTX may declare a name")
    if any(node.kind == "LabelStmt" for node in body.walk()):
        raise Unreadable("it has a label")
    # A copy has types of its own, and so its own instances of the templates that they reach.
    if any(node.kind in _LOCAL_TYPES for node in body.walk()) and any(
        own is not node and node.kind == "VarDecl" and "global" in node.entity.traits
        for own, node in reached(body)
        if node.entity and not node.entity.type.is_const
    ):
        raise Unreadable("it has a lambda or a class, and calls a function with a static variable")
    local = {n.entity.name for n in body.walk() if n.kind in _LOCAL_TYPES and n.entity}
    if any(t.text in local and file.before(t.start).text in ("<", ",") for t in file.within(body)):
        raise Unreadable("it gives a class of its own to a template")
    return Opening(first, single, end)


def is_promise(statement: Syntax, configuration: Configuration) -> bool:
    """Whether the statement only makes assumptions, by itself or through a helper."""
    if (inner := unwrapped(statement)) is not None:
        return all(is_promise(part, configuration) for part in inner.parts)
    if statement.kind != "ExprStmt":
        return False
    call = statement.parts[0].bare
    body = (
        call.entity.body
        if call.kind == "CallExpr" and call.entity and call.entity.runs_in_caller
        else None
    )
    if body and all(is_assumption(part.bare) for part in body.parts):
        is_fixed = not configuration.has_other_text(body.extent, but_constants=True)
        return is_fixed and all(is_pure(own, configuration) for own in call.operands)
    return is_assumption(call)


def _storage(kernel: KernelDefinition, tokens: Sequence[Token]) -> bool:
    """All `extern __shared__` arrays are the same memory, and a constant may stand twice."""
    file, macros = kernel.file, kernel.configuration.sources.macros
    return any(
        {"extern", "constexpr"}.isdisjoint((file.before(t.start).text, file.after(t.end).text))
        for t in tokens
        if t.kind == "name" and not _STORAGE.isdisjoint(macros.reached([t.text]))
        if t.text != "shared" or file.before(t.start).text == "("
    )


def _is_stored(kernel: KernelDefinition, statement: Syntax) -> bool:
    """Whether it declares just variables of which a second copy would have other memory."""
    found = [part.entity for part in statement.parts if part.kind == "VarDecl" and part.entity]
    if statement.kind != "DeclStmt" or not found or len(found) < len(statement.parts):
        return False
    are_stored = all("global" in entity.traits for entity in found)
    return are_stored and _storage(kernel, kernel.file.within(statement))


def _can_repeat(kernel: KernelDefinition, statement: Syntax, opening: Sequence[Syntax]) -> bool:
    """In the copy, every name of the opening is declared already, so none may have meant more."""
    if statement.kind != "DeclStmt" or reach_of(statement, kernel.configuration) > Reach.VARIABLES:
        return False
    words = {token.text for token in kernel.file.within(statement)}
    declared = [p.entity for s in opening if s.kind == "DeclStmt" for p in s.parts if p.entity]
    later = {entity.name for entity in declared if entity.position >= statement.end}
    hides = any(entity.name in HARDWARE for entity in declared)
    is_plain = words.isdisjoint(later) and not hides
    return is_plain and not _storage(kernel, kernel.file.within(statement))
