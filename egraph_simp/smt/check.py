"""Checks that one term may replace another."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from egraph_simp.errors import Error
from egraph_simp.smt import sampling
from egraph_simp.smt.facts import check_fact
from egraph_simp.smt.floats import agreement, promises, unfused
from egraph_simp.smt.verdict import Verdict
from egraph_simp.terms import floats, ops
from egraph_simp.terms.custom import expand
from egraph_simp.terms.definedness import conjunction, conjuncts, definedness, total_value
from egraph_simp.terms.expr import TRUE, Expr, postorder, variables_of
from egraph_simp.terms.order import canonical

__all__ = ["Verdict", "check_equal", "check_fact"]

_REAL_EFFORT = 2_000_000
_MAX_VARIABLES = 4  # the special values of more would take minutes
_IDENTIFIED = {"contract": "fma(a, b, c) as a*b + c", "reciprocal": "a/b as a*(1/b)"}


def check_equal(
    a: Expr,
    b: Expr,
    assume: Iterable[Expr] = (),
    *,
    total: bool = False,
    allow: frozenset[str] = frozenset(),
) -> Verdict:
    """Whether `b` is defined and equals `a` wherever `a` is defined and `assume` holds.

    With `total`, whether they are equal everywhere under the total division of `terms.ops`.
    `allow` names floating-point permissions.
    """
    if a.type is not b.type:
        raise Error(f"the first expression is {a.type}, but the second is {b.type}")
    a, b, *assume = expand([a, b, *assume])
    if not total:
        assume += [definedness(term) for term in (*assume, a) if term.risky]
    premises = [*assume, *promises(a, allow)]
    if "reassociate" in allow and a.type.is_float:
        verdict = _over_the_reals(a, b, assume, premises, allow)
        if verdict.status != "unknown":
            return verdict
    x, y = canonical(unfused([a, b], allow))
    defined = definedness(b) if b.risky and not total else TRUE
    verdict = check_fact(conjunction([defined, agreement(x, y, allow)]), premises)
    if verdict.status == "refuted" and allow:
        # Rounding refutes no reassociation, and the unfused sides may differ where these do not.
        as_written = defined & agreement(a, b, allow)
        if "reassociate" in allow or sampling.satisfies([as_written], verdict.point):
            return Verdict("unknown", "the permissions do not show the sides equal")
    readings = [words for name, words in _IDENTIFIED.items() if name in allow]
    if verdict.proved and readings:
        return Verdict("proved", f"{verdict.method}, reading {' and '.join(readings)}")
    return verdict


def _over_the_reals(
    a: Expr, b: Expr, assume: Sequence[Expr], premises: Sequence[Expr], allow: frozenset[str]
) -> Verdict:
    """Reassociation may change rounding and overflow, but no NaN, infinity or zero's sign."""
    from egraph_simp.smt.encoding import Unsupported
    from egraph_simp.smt.reals import RealEncoding

    variables = variables_of([a, b, *assume])
    if len(variables) > _MAX_VARIABLES or not all(var.type.is_float for var in variables):
        return Verdict("unknown")
    # Over the reals, an assumption such as `a + 1.0 == a` would imply anything.
    signs = [part for fact in assume for part in conjuncts(fact) if _tests_a_sign(part)]
    differ = ~agreement(a, b, allow)
    encoding = RealEncoding()
    try:
        encoding.axioms.append(encoding(a) != encoding(b))
        outcome = encoding.solve(signs, _REAL_EFFORT)
    except Unsupported:
        return Verdict("unknown")
    if isinstance(outcome, dict) and sampling.satisfies([*premises, differ], outcome):
        return Verdict("refuted", point=outcome)
    if outcome is not True:
        return Verdict("unknown")
    names = [var.value for var in variables]
    mismatch = [differ, *signs, *promises(a, allow)]
    for row in itertools.product(*[sampling.plain_floats(var.type) for var in variables]):
        point = dict(zip(names, row, strict=True))
        if sampling.satisfies(mismatch, point) and not _may_be_rounding(a, b, point):
            is_allowed = sampling.satisfies(premises, point)
            return Verdict("refuted", point=point) if is_allowed else Verdict("unknown")
    return Verdict("proved", "over the reals, and evaluated at zeros, infinities and NaN")


def _may_be_rounding(a: Expr, b: Expr, point: sampling.Point) -> bool:
    """Whether every value on the way is finite, and the results are not two zeros."""
    numbers = {
        node: floats.values(node.type, total_value(node, point))[0] for node in postorder([a, b])
    }
    return all(map(math.isfinite, numbers.values())) and bool(numbers[a] or numbers[b])


def _tests_a_sign(fact: Expr) -> bool:
    """Only such a fact means the same for reals, and holds at a special value if at any."""
    operands = {arg.op: arg for arg in fact.args if arg.type.is_float}
    if operands.keys() != {ops.VAR, ops.CONST}:
        return False
    return not any(floats.values(operands[ops.CONST].type, operands[ops.CONST].value))
