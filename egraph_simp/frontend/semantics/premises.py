"""The lines that open a rewritten body, and say what it takes for granted."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from egraph_simp.frontend.semantics.arithmetic import Unknown
from egraph_simp.frontend.semantics.state import State
from egraph_simp.frontend.semantics.symbols import TypedValue, file_scope
from egraph_simp.frontend.semantics.values import Values
from egraph_simp.frontend.syntax.macros import CONSTANT, directive
from egraph_simp.frontend.syntax.tokens import Token
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import INT
from egraph_simp.terms.expr import Expr

_COMMENT_WIDTH = 92


def fact_comment(facts: Sequence[Expr]) -> list[str]:
    lines = ["// Valid only where:"] if facts else []
    for n, fact in enumerate(facts, 1):
        text = f" {fact}{',' * (n < len(facts))}"
        lines += ["//"] * (len(lines[-1] + text) > _COMMENT_WIDTH)
        lines[-1] += text
    return lines


def constant_checks(outer: State, tokens: Sequence[Token], parameters: Iterable[str]) -> list[str]:
    """The file's constants are folded into the new code, so a later edit of one must not pass."""
    values, own = Values(outer), set(parameters)
    tests: dict[str, None] = {}
    inner = [directive(token) for token in tokens if token.kind == "directive"]
    own |= {name for word, rest in inner if word == "define" for name in re.findall(r"\w+", rest)}
    for token in tokens:
        symbol = outer.scope.lookup(token.text) if token.kind == "name" else None
        is_constant = isinstance(symbol, TypedValue) and file_scope().lookup(token.text) is None
        if (token.kind == CONSTANT or is_constant) and token.text not in own:
            with suppress(Unknown):
                value = values.required(values.parse([token]))
                if value.term.op is ops.CONST and INT.holds((value.term.value, value.term.value)):
                    tests[f"{token.text} == {int(value.term.value)}"] = None
    return [f'static_assert({test}, "the kernel was rewritten for this value");' for test in tests]
