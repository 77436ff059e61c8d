"""A rewrite rule, as the prover, the e-graph and the listings all see it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from egraph_simp.terms.expr import Expr

_CONSTANT = re.compile(r"C[0-9]*")


def is_constant_wildcard(var: Expr) -> bool:
    """`C`, `C1`, `C2` and so on match constants; every other variable matches any term."""
    return _CONSTANT.fullmatch(var.value) is not None


@dataclass(frozen=True, eq=False)
class Rule:
    """`lhs` equals `rhs` wherever `guard` holds, with division total as in `terms.ops`.

    A rule has one direction and one type for each variable: text with `<=>`, or with a variable
    of any float type, yields several rules of one name.
    """

    name: str
    lhs: Expr
    rhs: Expr
    guard: Expr | None = None
    permissions: frozenset[str] = frozenset()  # floating-point permissions that it needs
    trusted: bool = False  # admitted by its user without a proof
