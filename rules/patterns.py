"""Makes a left side into a pattern that an e-graph can match."""

from __future__ import annotations

from dataclasses import replace

from egraph_simp.errors import Error
from egraph_simp.rules.rule import Rule, is_constant_wildcard
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjunction, total_value
from egraph_simp.terms.expr import (
    Expr,
    leaf,
    make,
    postorder,
    substitute,
    unused_names,
    variable,
    variables_of,
)
from egraph_simp.terms.types import INT

_ASSOCIATIVE = frozenset(
    (ops.ADD, ops.MUL, ops.MIN, ops.MAX, ops.BITAND, ops.BITOR, ops.XOR, ops.AND, ops.OR)
)


def matchable(rule: Rule) -> Rule:
    """Returns the same rule without arithmetic on constants in its left side.

    Constants are folded before any rule sees them, so `x % (C1*2)` would never match as it stands.
    It becomes `x % C2`, with the guard `C2 == C1*2`.
    """
    if not rule.lhs.args:
        raise Error(f"a pattern must be an operation, and {rule.lhs} alone is not one")
    constant: set[Expr] = set()
    for node in postorder([rule.lhs]):
        if node.op is ops.VAR:
            if is_constant_wildcard(node):
                constant.add(node)
        elif all(a in constant for a in node.args):
            constant.add(node)
    if rule.lhs in constant:
        raise Error(f"{rule.lhs} can never match: constants are folded before rules see them")
    operands = [a for node in postorder([rule.lhs], constant) for a in node.args if a in constant]
    operands = list(dict.fromkeys(operands))
    fresh = unused_names("C", [rule.lhs], start=1)
    image: dict[Expr, Expr] = {}
    guards = [] if rule.guard is None else [rule.guard]
    for term in (a for a in operands if a.args):
        wildcards = variables_of([term])
        if not wildcards:
            image[term] = leaf(ops.CONST, term.type, total_value(term, {}))
        elif term.type is INT and set(wildcards) <= set(operands):
            image[term] = variable(next(fresh))
            guards.append(make(ops.EQ, image[term], term))
        else:
            raise Error(
                f"{term} can never match: constants are folded before rules see them. Match one"
                " constant there, and do the arithmetic in the guard and the result"
            )
    (lhs,) = substitute([rule.lhs], image)
    return replace(rule, lhs=lhs, guard=conjunction(guards) if guards else None)


def in_chains(rule: Rule) -> list[Rule]:
    """Returns variants with which a rule on `a + b` also matches in `c + a + b`."""
    op = rule.lhs.op
    if op not in _ASSOCIATIVE or not any(side.args for side in rule.lhs.args):
        return []
    rest = variable(next(unused_names("rest", [rule.lhs])), rule.lhs.type)
    return [
        replace(rule, lhs=make(op, make(op, rest, a), b), rhs=make(op, rest, rule.rhs))
        for a, b in dict.fromkeys([rule.lhs.args, rule.lhs.args[::-1]])
    ]
