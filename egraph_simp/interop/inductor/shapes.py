"""Reads Inductor's symbolic sizes, without adding a guard and without trusting a hint."""

from __future__ import annotations

from typing import Any

import sympy
from torch._inductor.virtualized import V

from egraph_simp.errors import Error
from egraph_simp.interop.objects.origins import Origin
from egraph_simp.interop.objects.sympy_reader import from_sympy
from egraph_simp.terms import types
from egraph_simp.terms.c_types import LONG_LONG
from egraph_simp.terms.expr import Expr, const, substitute, variable, variables_of


def size_term(size: Any) -> Expr | None:
    """Returns a term over the graph's symbols, or None if it is no integer arithmetic on them."""
    sizevars = V.graph.sizevars
    size = sympy.sympify(size)
    if size.is_Integer:
        return const(int(size))
    size = sizevars.remove_precomputed_replacements(size)
    if not all(symbol.is_integer for symbol in size.free_symbols):
        return None
    try:
        term = from_sympy(size)
    except Error:
        return None
    symbols = {}
    for var in variables_of([term]):
        origin = var.origin
        if var.type is not types.INT or not isinstance(origin, Origin) or origin.opaque:
            return None
        symbols[var] = variable(var.value, types.INT, *symbol_range(origin.node))
    return substitute([term], symbols)[0] if term.type is types.INT else None


def symbol_range(symbol: Any) -> tuple[int, int]:
    """Uses only the symbol's sign, on which Inductor's own forms rely too.

    A narrower range may rest on a guard that nothing checks: an exported model is traced for sizes
    of at least 2, and then run with a batch of 1. Ahead of time, even a positive size may be 0.
    """
    is_positive = symbol.is_positive and not V.aot_compilation
    low = 1 if is_positive else 0 if symbol.is_nonnegative else LONG_LONG.low
    known = V.graph.sizevars.shape_env.var_to_range.get(symbol)
    if known is not None and known.is_int and known.lower >= 0:
        low = max(low, 0)
    return low, LONG_LONG.high
