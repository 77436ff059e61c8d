"""Prints each term as one expression of C, Triton or Python, which needs no helper functions."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.interop import rewriting
from egraph_simp.lowering.text import inline
from egraph_simp.lowering.text.names import invariant_names
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder, variables_of
from egraph_simp.terms.inputs import Sources, Variables, is_single

_PYTHON_CALLS = {ops.MIN: "min", ops.MAX: "max", ops.ABS: "abs", ops.GCD: "math"}


def to_c(
    exprs: Sources,
    variables: Variables | None = None,
    assume: Sources = (),
    *,
    wide: bool = False,
    fast: bool = False,
    invariant: Iterable[str] = (),
) -> Any:
    """Returns C or CUDA text, or a list for a list, for signed names of at least an `int`.

    A value with no known bound stays in its operands' type. It takes 64 bits with `wide`, or if
    its variables came from 64-bit arithmetic. `fast` gives the text that a GPU runs fastest, with
    unsigned arithmetic and multipliers. So does `invariant`, which names the divisors' variables
    that change less often than the rest. A multiplier's set-up is part of the text, so name only
    what the compiler can compute once for many elements.

    The value has a signed type, which is an `int` if its bounds fit one. `tdiv` and `tmod` become
    C's own operators, so they overflow at `INT_MIN` and -1. There is no text for `gcd`.

    >>> to_c("x // 3 + y % 3", {"x": (0, 99)})
    'x / 3 + (y % 3 + 3) % 3'
    """
    return _printed(inline.C, exprs, variables, assume, wide, fast, invariant)


def to_triton(
    exprs: Sources,
    variables: Variables | None = None,
    assume: Sources = (),
    *,
    wide: bool = False,
    fast: bool = False,
    invariant: Iterable[str] = (),
) -> Any:
    """Is like `to_c`, for names that are signed tensors and `tl` that is `triton.language`.

    >>> to_triton("where(0 <= i < n, tdiv(i, 3), 0)")
    'tl.where((0 <= i) & (i < n), i // 3, 0)'
    """
    return _printed(inline.TRITON, exprs, variables, assume, wide, fast, invariant)


def to_python(exprs: Sources, variables: Variables | None = None, assume: Sources = ()) -> Any:
    """Returns Python text, or a list for a list. It needs `math` for a `gcd`, and no other import.

    >>> to_python("tdiv(x, 3)")
    'x // 3 if x >= 0 else -(-x // 3)'
    """
    return _printed(inline.PYTHON, exprs, variables, assume)


def _printed(
    language: inline.Language,
    exprs: Sources,
    variables: Variables | None,
    assume: Sources,
    wide: bool = False,
    fast: bool = False,
    invariant: Iterable[str] = (),
) -> Any:
    roots, ranges = rewriting.read_terms(exprs, variables, assume)
    known = {var.value for var in variables_of([*roots, *ranges.facts])}.union(variables or ())
    steady = invariant_names(invariant, known)
    if language is not inline.C:
        for root in roots:
            _check_python_names(postorder([root]), language)
    tuning = steady if fast or steady else None
    texts = [inline.inline(root, ranges, language, wide, tuning) for root in roots]
    return texts[0] if is_single(exprs) else texts


def _check_python_names(nodes: list[Expr], language: inline.Language) -> None:
    calls = {_PYTHON_CALLS[node.op] for node in nodes if node.op in _PYTHON_CALLS}
    taken = {"tl"} if language is inline.TRITON else calls
    for name in (node.value for node in nodes if node.op is ops.VAR):
        words = re.split(r"\.|\[\d+\]", name)
        # Python would read the ligature in "ﬁ" as the other variable "fi".
        respelt = not unicodedata.is_normalized("NFKC", name)
        if words[0] in taken or respelt or any(map(keyword.iskeyword, words)):
            raise Error(f"the name {name} would mean something else in Python; rename it")
