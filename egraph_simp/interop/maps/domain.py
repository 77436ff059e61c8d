"""Restates a map's domain: the same points, with tighter bounds and fewer constraints."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from egraph_simp.errors import Contradiction
from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.interop.maps.dialect import Constraint
from egraph_simp.interop.maps.heuristics import RelatedConstraints, SamplePoints
from egraph_simp.interop.maps.parts import EMPTY, MapParts
from egraph_simp.interop.maps.printer import term_text
from egraph_simp.normal.analysis import Analysis
from egraph_simp.normal.hazards import BEYOND_32, BEYOND_64, Hazards
from egraph_simp.normal.ranges import Ranges
from egraph_simp.smt.check import check_fact
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import Expr, const, fold, postorder, substitute, variable, variables_of
from egraph_simp.terms.types import INT

_MAX_ROUNDS = 8  # Two constraints can narrow each other by one point a round, for ever.
_MAX_PREMISES = 8  # One proof about the domain reads this many constraints at most.
_MAX_FACTS = 16  # The results are simplified under this many.
_MAX_FAILED_WORK = 2 * _MAX_PREMISES**2  # A proof that fails costs the square of its premises.


def is_empty(parts: MapParts) -> bool:
    if parts.state == EMPTY or not parts.constraints:
        return parts.state == EMPTY
    return not SamplePoints(parts.constraints).points(parts.constraints) and _is_contradictory(
        parts.constraints
    )


def _is_contradictory(constraints: Sequence[Constraint]) -> bool:
    facts = [constraint.fact for constraint in constraints]
    try:
        Analysis(assume=facts)
    except Contradiction:
        return True
    return check_fact(~conjunction(facts)).proved


def has_point(constraints: Sequence[Constraint]) -> bool:
    """Returns whether a point was found. With no proof either way, `is_empty` is false too."""
    if SamplePoints(constraints).points(constraints):
        return True
    facts = [constraint.fact for constraint in constraints]
    return len(facts) <= _MAX_PREMISES and check_fact(~conjunction(facts)).status == "refuted"


def facts_for_results(parts: MapParts) -> list[Expr]:
    nearest = RelatedConstraints(parts.constraints).nearest(
        parts.results, parts.constraints, _MAX_FACTS
    )
    return [constraint.fact for constraint in nearest]


def simplified(parts: MapParts, simplify: Callable[[Expr, float], Expr], fuel: float) -> MapParts:
    """Simplifies the domain.

    `simplify` knows only the variables' bounds, since a constraint must not prove itself.
    """
    if len(parts.constraints) > _MAX_PREMISES:  # Many constraints share the fuel of a few.
        fuel = max(min(fuel, QUICK_FUEL), fuel * _MAX_PREMISES / len(parts.constraints))
    cheapest = functools.cache(lambda expr: simplify(expr, fuel))
    try:
        for _ in range(_MAX_ROUNDS):
            before = parts
            normalised = [_normalised(constraint, cheapest) for constraint in parts.constraints]
            parts = _tightened(replace(parts, constraints=_merged(normalised)))
            if parts == before:
                break
        constraints = sorted(parts.constraints, key=lambda c: term_text(c.expr, parts.dialect))
        samples = SamplePoints(constraints)
        kept = _without_redundant(constraints, samples)
    except Contradiction:
        return parts.emptied()
    tightest = samples.loosest_first(kept)[-_MAX_PREMISES:]
    if not samples.points(tightest) and _is_contradictory(tightest):
        return parts.emptied()
    return replace(parts, constraints=kept)


def _normalised(constraint: Constraint, simplify: Callable[[Expr], Expr]) -> Constraint:
    """Moves the offset, the common factor, the sign and an outermost division into the interval."""
    expr, low, high = constraint
    cheapest = expr = simplify(expr)
    while True:
        weights, offset = _linear(expr)
        if not weights:
            return Constraint(const(offset), low, high)
        factor = math.gcd(*weights.values())
        if weights[min(weights, key=lambda term: term.key)] < 0:
            factor, low, high = -factor, high, low
        low, high = -((offset - low) // factor), (high - offset) // factor
        if (factor, offset) != (1, 0) or len(weights) == 1:
            scaled = [t if k == factor else t * (k // factor) for t, k in weights.items()]
            expr = fold(ops.ADD, scaled)
        if expr.op not in (ops.DIV, ops.CEILDIV) or expr.args[1].op is not ops.CONST:
            break
        if (divisor := expr.args[1].value) < 1:
            break
        start = 0 if expr.op is ops.DIV else 1 - divisor
        expr, low, high = expr.args[0], low * divisor + start, (high + 1) * divisor + start - 1
    moved = Constraint(expr if expr is cheapest else simplify(expr), low, high)
    # Multiplying `(d0 - 3000000) * 1536` out would take a small constraint beyond 32 bits.
    flags = Hazards().flags
    if flags(moved.expr) & ~flags(constraint.expr) & (BEYOND_32 | BEYOND_64):
        return constraint._replace(expr=cheapest)
    return moved


def _linear(root: Expr) -> tuple[dict[Expr, int], int]:
    """Returns the root as a weighted sum of terms, and a constant."""
    weights, offset = Counter({root: 1}), 0
    for node in reversed(postorder([root])):
        op, args, weight = node.op, node.args, weights[node]
        if op is ops.CONST:
            offset += weight * node.value
        elif op in (ops.ADD, ops.SUB, ops.NEG):
            weights[args[-1]] += weight if op is ops.ADD else -weight
            weights[args[0]] += weight * (op is not ops.NEG)
        elif op is ops.MUL and args[1].op is ops.CONST:
            weights[args[0]] += weight * args[1].value
        else:
            continue
        del weights[node]
    return {term: weight for term, weight in weights.items() if weight}, offset


def _merged(constraints: Sequence[Constraint]) -> tuple[Constraint, ...]:
    """Merges the constraints on each expression, and clips them to the values it can take."""
    analysis = Analysis()
    merged: dict[object, Constraint] = {}
    for expr, low, high in constraints:
        key = analysis.key(expr)
        for least, most in (
            analysis.bounds(expr),
            merged[key][1:] if key in merged else (low, high),
        ):
            low = low if least is None else max(low, least)
            high = high if most is None else min(high, most)
        if low > high:
            raise Contradiction(f"{expr} has no value")
        merged[key] = Constraint(expr, low, high)
    return tuple(c for c in merged.values() if analysis.bounds(c.expr) != c[1:])


def _without_redundant(
    constraints: list[Constraint], samples: SamplePoints
) -> tuple[Constraint, ...]:
    """Drops the constraints that follow from related ones, until too many proofs have failed."""
    kept, related, wasted = constraints, RelatedConstraints(constraints), 0
    for constraint in samples.loosest_first(reversed(constraints)):
        others = [c for c in kept if c is not constraint]
        premises = related.nearest([constraint.expr], others, _MAX_PREMISES)
        if not samples.points(premises) <= samples.points([constraint]):
            continue
        if Analysis(assume=[c.fact for c in premises]).proves(constraint.fact):
            kept = others
        elif (wasted := wasted + len(premises) ** 2) >= _MAX_FAILED_WORK:
            break
    return tuple(kept)


def _tightened(parts: MapParts) -> MapParts:
    constraints = list(parts.constraints)
    users: dict[Expr, list[int]] = {}
    for i, constraint in enumerate(constraints):
        for var in variables_of([constraint.expr]):
            users.setdefault(var, []).append(i)
    image = {}
    for var, indices in users.items():
        assert var.low is not None and var.high is not None
        own = [constraints[i] for i in indices]
        low = _first_possible(var, var.low, var.high, own)
        high = _first_possible(var, var.high, low, own)
        image[var] = variable(var.value, INT, low, high)
        exprs = substitute([c.expr for c in own], {var: image[var]})
        for i, expr in zip(indices, exprs, strict=True):
            constraints[i] = constraints[i]._replace(expr=expr)
    return parts.substituted(image)


def _first_possible(var: Expr, start: int, end: int, constraints: list[Constraint]) -> int:
    """Walks from `start` towards `end`, past every stretch that some constraint rules out."""

    def ruled_out(a: int, b: int) -> bool:
        narrow = variable(var.value, INT, min(a, b), max(a, b))
        ranges = Ranges()
        exprs = substitute([c.expr for c in constraints], {var: narrow})
        for expr, (_, low, high) in zip(exprs, constraints, strict=True):
            if ranges.at_least(expr, high + 1) or ranges.at_most(expr, low - 1):
                return True
        return False

    direction, stride = (1 if start <= end else -1), 1
    for _ in range(64 + 4 * abs(end - start).bit_length()):
        stride = min(stride, abs(end - start) + 1)
        last = start + direction * (stride - 1)
        if ruled_out(start, last):
            if last == end:
                raise Contradiction(f"{var} has no value")
            start, stride = last + direction, stride * 2
        elif stride == 1:
            break
        else:
            stride //= 2
    return start
