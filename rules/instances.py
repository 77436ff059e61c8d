"""Makes concrete instances of a rule, so that it can be tried in the simplifier."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import replace

from egraph_simp.rules.rule import Rule, is_constant_wildcard
from egraph_simp.smt.check import check_fact
from egraph_simp.terms import ieee, ops
from egraph_simp.terms.definedness import conjunction, definedness
from egraph_simp.terms.expr import TRUE, Expr, leaf, substitute
from egraph_simp.terms.types import BOOL


def instances(rule: Rule) -> list[Rule]:
    """Returns the rule with values for its constant wildcards, avoiding special ones if it can.

    Each guard is satisfiable, and also says that the left side is defined.
    """
    guard = conjunction([TRUE if rule.guard is None else rule.guard, definedness(rule.lhs)])
    wildcards = [var for var in rule.variables if is_constant_wildcard(var)]
    numbers = [var for var in wildcards if var.type is not BOOL and var.type.lanes == 1]
    distinct = [a != b for a, b in itertools.combinations(numbers, 2) if a.type is b.type]

    def instance(wishes: Iterable[Expr]) -> list[Rule]:
        verdict = check_fact(~conjunction([guard, *wishes]))
        if verdict.status != "refuted":
            return []
        values = {
            v: leaf(ops.CONST, v.type, verdict.point.get(v.value, _any(v))) for v in wildcards
        }
        lhs, rhs, known = substitute([rule.lhs, rule.rhs, guard], values)
        return [replace(rule, lhs=lhs, rhs=rhs, guard=known)]

    found = instance([*distinct, *(var >= 3 for var in numbers)])
    if numbers:
        found += instance([*distinct, *(var <= -3 for var in numbers)])
    return found or instance(abs(var) >= 2 for var in numbers) or instance([])


def _any(wildcard: Expr) -> int:
    """Returns a value for a wildcard that nothing constrains."""
    if wildcard.type.is_float:
        return ieee.encode(wildcard.type, 3)
    return True if wildcard.type is BOOL else 3
