"""Divides once before a loop and multiplies within it. This changes low bits, so it is opt-in."""

from __future__ import annotations

from egraph_simp.ir.statements import Block, If, Statement
from egraph_simp.ir.structure import bound_in, regions, values, with_bodies, with_values
from egraph_simp.ir.variables import Invariants, Substitution, definitions
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import TRUE, Expr, call, make, postorder


def use_reciprocals(body: Block) -> Block:
    """Rewrites `x / y` as `x * where(guard, 1 / y, 0)` for `hoist`, if `y` is invariant.

    The guard is made of the invariant conditions between the loop and the division.
    """
    return _block(body, definitions(body), None, ())


def _block(
    body: Block, expand: Substitution, invariant: Invariants | None, guard: tuple[Expr, ...]
) -> Block:
    result: list[Statement] = []
    for statement in body:
        bodies = []
        for region in regions(statement):
            if region.repeats:
                fixed = Invariants(set(bound_in((statement,))))
                bodies.append(_block(region.body, expand, fixed, ()))
            else:
                facts = map(expand, region.facts if isinstance(statement, If) else ())
                kept = [f for f in facts if invariant and f in invariant and not f.risky]
                bodies.append(_block(region.body, expand, invariant, (*guard, *kept)))
        if invariant is not None:
            new = _multiplied(values(statement), expand, invariant, conjunction(guard))
            statement = with_values(statement, new)
        result.append(with_bodies(statement, bodies))
    return tuple(result)


def _multiplied(
    roots: list[Expr], expand: Substitution, invariant: Invariants, guard: Expr
) -> list[Expr]:
    image: dict[Expr, Expr] = {}
    for node in postorder(roots):
        new = make(node.op, *[image[a] for a in node.args]) if node.args else node
        if node.op.family == "fdiv":
            dividend, divisor = map(expand, node.args)
            if divisor in invariant and divisor.op is not ops.CONST and dividend not in invariant:
                inverse = call("/", 1, new.args[1])
                new = new.args[0] * (inverse if guard is TRUE else call("where", guard, inverse, 0))
        image[node] = new
    return [image[root] for root in roots]
