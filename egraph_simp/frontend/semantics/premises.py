"""Writes the lines that open a rewritten body, and say what it takes for granted."""

from __future__ import annotations

from collections.abc import Iterator

from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tree import Entity, Syntax
from egraph_simp.frontend.semantics.state import State
from egraph_simp.terms import c_types
from egraph_simp.terms.c_types import INT, LONG_LONG

COPY_COMMENT = "// A faster copy of the code below, for these sizes. Keep the two in step."
"""It opens the copy behind a run-time test, and tells a later run that the work is done."""


def constant_checks(state: State, kernel: KernelDefinition) -> list[str]:
    """Constants are folded into the new code, so a later edit of one must not pass."""
    named = (
        _test(kernel, *pair) for pair in state.constants.items() if "hidden" not in pair[0].traits
    )
    tests = dict.fromkeys((*_macro_tests(state, kernel), *named))
    lines = [f'static_assert({test}, "the kernel was rewritten for this value");' for test in tests]
    return [
        line for line in lines if line not in kernel.file.text[kernel.body.start : kernel.body.end]
    ]


def _macro_tests(state: State, kernel: KernelDefinition) -> Iterator[str]:
    configuration, macros = state.configuration, state.configuration.sources.macros
    nodes = [kernel.launch_bound, kernel.body, *(function.tree for function in state.inlined)]
    words = [word for n in nodes if n for word in configuration.words(n.file, n.start, n.end)]
    for name in dict.fromkeys([*words, *sorted(macros.reached(words))]):
        if macros.is_constant(name) and not configuration.has_configurable_macro([name]):
            numbers = [word for word in macros.reached([name]) if word.lstrip(".")[:1].isdigit()]
            body = macros.definitions[name][0].body
            if all(map(c_types.literal, numbers)):
                text = " ".join(token.text for token in body)
                yield f"{name} == {text.replace('( ', '(').replace(' )', ')')}"


def _test(kernel: KernelDefinition, constant: Entity, use: Syntax) -> str:
    assert use.value is not None and kernel.entity.tree is not None
    own = {
        part.entity.name
        for part in kernel.entity.tree.parts
        if part.kind != "TypeRef" and part.entity
    }
    is_plain = not constant.scope and not kernel.entity.scope and constant.name not in own
    is_plain &= use.end - use.start == len(constant.name)
    name = constant.name if is_plain else f"::{constant.scope}{constant.name}"
    name = f"(long long){name}" if use.type.kind == "Enum" else name
    if use.value == LONG_LONG.low:
        return f"{name} == {use.value + 1}ll - 1"
    suffix = (
        "" if INT.holds((use.value, use.value)) else "ll" if use.value <= LONG_LONG.high else "ull"
    )
    return f"{name} == {use.value}{suffix}"


def kept_functions(state: State) -> tuple[str, ...]:
    """Returns the functions about which the compiler would warn, if no call of them were left."""
    outline = state.configuration.sources.unit.outline
    return tuple(
        f"{function.scope}{function.name}"
        for function in state.inlined
        if function.kind == "FunctionDecl" and function.scope is not None
        if "internal" in function.traits and function.traits.isdisjoint(("instance", "inline"))
        if sum(function.name in declaration.names for declaration in outline) == 1
    )
