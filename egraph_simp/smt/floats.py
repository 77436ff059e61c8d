"""What it means for two float terms to be equal, and what each permission changes in that."""

from __future__ import annotations

import math
from collections.abc import Sequence

from egraph_simp.terms import floats, ops
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import Expr, call, float_const, make, postorder
from egraph_simp.terms.laziness import always_evaluated
from egraph_simp.terms.payloads import copies_bits


def lanes(term: Expr) -> list[Expr]:
    if term.type.lanes == 1:
        return [term]
    return [make(floats.LOW_HALF, term), make(floats.HIGH_HALF, term)]


def agreement(a: Expr, b: Expr, allow: frozenset[str] = frozenset()) -> Expr:
    """The same bits; but any two NaNs agree where arithmetic leaves a payload unspecified."""
    if not a.type.is_float:
        return call("==", a, b)
    any_nan = "ignore_nan_payload" in allow or not (copies_bits(a) and copies_bits(b))
    facts = []
    for x, y in zip(lanes(a), lanes(b), strict=True):
        same = x == y if "no_signed_zeros" in allow else call("bits", x) == call("bits", y)
        if any_nan:
            same |= (x != x) & (y != y)
        elif "no_signed_zeros" in allow:
            same |= call("bits", x) == call("bits", y)
        facts.append(same)
    return conjunction(facts)


def promises(term: Expr, allow: frozenset[str]) -> list[Expr]:
    """What `no_nans` and `no_infs` say of every float that the term always evaluates."""
    facts = []
    for node in always_evaluated([term]):
        for x in lanes(node) if node.type.is_float and node.op is not ops.CONST else ():
            if "no_nans" in allow:
                facts.append(x == x)
            if "no_infs" in allow:
                facts.append(abs(x) != math.inf)
    return facts


def unfused(roots: Sequence[Expr], allow: frozenset[str]) -> list[Expr]:
    """Spells alike what `contract` and `reciprocal` declare equal."""
    image: dict[Expr, Expr] = {}
    for node in postorder(roots):
        args = [image[a] for a in node.args]
        if node.op.family == "fma" and "contract" in allow:
            image[node] = args[0] * args[1] + args[2]
        elif node.op.family == "fdiv" and "reciprocal" in allow:
            one = float_const(node.type, 1)
            image[node] = one / args[1] if args[0] is one else args[0] * (one / args[1])
        else:
            image[node] = make(node.op, *args) if args else node
    return [image[root] for root in roots]
