"""Defines when two float terms are equal, and what each permission changes in that."""

from __future__ import annotations

import math
from collections.abc import Sequence

from egraph_simp.terms import floats, ops
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import FALSE, TRUE, Expr, call, float_const, make, postorder, substitute
from egraph_simp.terms.laziness import always_evaluated
from egraph_simp.terms.payloads import computes_afresh


def lanes(term: Expr) -> list[Expr]:
    if term.type.lanes == 1:
        return [term]
    return [make(floats.LOW_HALF, term), make(floats.HIGH_HALF, term)]


def agreement(a: Expr, b: Expr, allow: frozenset[str] = frozenset()) -> Expr:
    """Builds the claim that `b` has the bits of `a`.

    Where arithmetic leaves the payload of a NaN in `a` open, `b` may be any NaN.
    """
    if not a.type.is_float:
        return call("==", a, b)
    facts = []
    for x, y, is_open in zip(lanes(a), lanes(b), _computed(a), strict=True):
        same = call("bits", x) == call("bits", y)
        if "no_signed_zeros" in allow:
            same |= x == y
        if "ignore_nan_payload" in allow:
            is_open = TRUE
        facts.append(same if is_open is FALSE else same | conjunction([is_open, x != x, y != y]))
    return conjunction(facts)


def _computed(term: Expr) -> list[Expr]:
    """Returns, for each lane, when its bits come from arithmetic or from a conversion."""
    found: dict[Expr, list[Expr]] = {}
    for node in (node for node in postorder([term]) if node.type.is_float):
        given = [lane for arg in node.args for lane in found.get(arg, ())]
        count = node.type.lanes
        if computes_afresh(node) or not given:
            found[node] = [TRUE if computes_afresh(node) else FALSE] * count
        elif node.op is ops.WHERE:
            pairs = zip(given[:count], given[count:], strict=True)
            found[node] = [p if p is q else make(ops.WHERE, node.args[0], p, q) for p, q in pairs]
        else:
            found[node] = given[-count:] if node.op is floats.HIGH_HALF else given[:count]
    return found[term]


def evaluated_floats(term: Expr) -> list[Expr]:
    """Returns the floats that are always evaluated, to which `no_nans` and `no_infs` apply."""
    return [n for n in always_evaluated([term]) if n.type.is_float and n.op is not ops.CONST]


def permission_facts(term: Expr, allow: frozenset[str]) -> list[Expr]:
    """Returns the facts that `no_nans` and `no_infs` give about the term."""
    facts = []
    for x in (lane for node in evaluated_floats(term) for lane in lanes(node)):
        if "no_nans" in allow:
            facts.append(x == x)
        if "no_infs" in allow:
            facts.append(abs(x) != math.inf)
    return facts


def unfused(roots: Sequence[Expr], allow: frozenset[str]) -> list[Expr]:
    """Splits `fma` under `contract` and division under `reciprocal`, so equal forms read alike."""

    def build(op: ops.Op, *args: Expr) -> Expr:
        if op.family == "fma" and "contract" in allow:
            return args[0] * args[1] + args[2]
        if op.family == "fdiv" and "reciprocal" in allow:
            one = float_const(args[0].type, 1)
            return one / args[1] if args[0] is one else args[0] * (one / args[1])
        return make(op, *args)

    return substitute(roots, {}, build)
