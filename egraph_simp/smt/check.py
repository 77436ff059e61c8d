"""Checks that one term may replace another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from egraph_simp.errors import Error
from egraph_simp.smt import sampling
from egraph_simp.smt.facts import check_fact
from egraph_simp.smt.floats import agreement, evaluated_floats, permission_facts, unfused
from egraph_simp.smt.interrupts import interruptible
from egraph_simp.smt.verdict import Verdict
from egraph_simp.terms.custom import expand
from egraph_simp.terms.definedness import conjunction, conjuncts, definedness
from egraph_simp.terms.expr import TRUE, Expr, variables_of
from egraph_simp.terms.order import canonical
from egraph_simp.terms.payloads import copies_bits

__all__ = [
    "Verdict",
    "check_equal",
    "check_fact",
    "check_possible",
    "premises_of",
    "replacement_claim",
]

_REAL_EFFORT = 2_000_000
_IDENTIFIED = {"contract": "fma(a, b, c) as a*b + c", "reciprocal": "a/b as a*(1/b)"}


def check_equal(
    a: Expr,
    b: Expr,
    assume: Iterable[Expr] = (),
    *,
    total: bool = False,
    allow: frozenset[str] = frozenset(),
) -> Verdict:
    """Decides whether `b` is defined and equals `a` wherever `a` is defined and `assume` holds.

    With `total`, it decides whether they are equal everywhere under the total division of
    `terms.ops`. `allow` names floating-point permissions.
    """
    if a.type is not b.type:
        raise Error(f"the first expression is {a.type}, but the second is {b.type}")
    a, b = expand([a, b])
    premises = premises_of(a, assume, total=total, allow=allow)
    # The reals know nothing of payloads, which a term with no arithmetic must keep.
    keeps_nans = copies_bits(a) and allow.isdisjoint(("ignore_nan_payload", "no_nans"))
    if "reassociate" in allow and a.type.is_float and not keeps_nans:
        verdict = _over_the_reals(a, b, premises, allow)
        if verdict.status != "unknown":
            return verdict
    verdict = check_fact(replacement_claim(a, b, total=total, allow=allow), premises)
    if verdict.status == "refuted" and allow:
        # A difference in rounding does not refute a reassociation. And the sides may differ once
        # their fused operations are split, although they agree as written.
        as_written = replacement_claim(a, b, total=total, allow=allow - _IDENTIFIED.keys())
        if "reassociate" in allow or sampling.satisfies([as_written], verdict.point):
            return Verdict("unknown", "the permissions do not show the sides equal")
    readings = [words for name, words in _IDENTIFIED.items() if name in allow]
    if verdict.proved and readings:
        return Verdict("proved", f"{verdict.method}, reading {' and '.join(readings)}")
    return verdict


def check_possible(
    a: Expr,
    assume: Iterable[Expr] = (),
    *,
    total: bool = False,
    allow: frozenset[str] = frozenset(),
) -> bool | None:
    """Returns whether any point meets the premises of `check_equal`, or None if that is unknown."""
    never = check_fact(~conjunction(premises_of(a, assume, total=total, allow=allow)))
    return None if never.status == "unknown" else not never.proved


def premises_of(
    a: Expr, assume: Iterable[Expr], *, total: bool = False, allow: frozenset[str] = frozenset()
) -> list[Expr]:
    """Returns the facts that hold wherever a replacement for `a` must equal it."""
    a, *facts = expand([a, *assume])
    if not total:
        facts += [definedness(term) for term in (*facts, a) if term.risky]
    return [*facts, *permission_facts(a, allow)]


def replacement_claim(
    a: Expr, b: Expr, *, total: bool = False, allow: frozenset[str] = frozenset()
) -> Expr:
    """Builds the claim that `b` is defined and agrees with `a` under the permissions."""
    a, b = expand([a, b])
    x, y = canonical(unfused([a, b], allow))
    return conjunction([definedness(b) if b.risky and not total else TRUE, agreement(x, y, allow)])


@interruptible
def _over_the_reals(a: Expr, b: Expr, premises: Sequence[Expr], allow: frozenset[str]) -> Verdict:
    """Compares two terms without rounding.

    Reassociation may change rounding and overflow, but no NaN, infinity or sign of zero.
    """
    from egraph_simp.smt.encoding import Outcome, Unsupported
    from egraph_simp.smt.reals import RealEncoding

    # Without rounding, an assumption such as `a + 1.0 == a` would imply anything.
    exact = [part for fact in premises for part in conjuncts(fact) if _compares_leaves(part)]

    def solve(differing: bool) -> Outcome:
        encoding = RealEncoding()
        encoding.promise(evaluated_floats(a), allow)
        if differing:
            encoding.differ(a, b, allow)
        return encoding.solve(exact, _REAL_EFFORT)

    try:
        outcome = solve(differing=True)
        # The permissions may leave no point but those that a rounding makes.
        if outcome is True and isinstance(solve(differing=False), dict):
            return Verdict("proved", "over the reals with signed zeros, infinities and NaN")
    except Unsupported:
        return Verdict("unknown")
    if isinstance(outcome, dict):
        point = {v.value: outcome.get(v.value, 0) for v in variables_of([a, b, *premises])}
        if sampling.satisfies([*premises, ~agreement(a, b, allow)], point):
            return Verdict("refuted", point=point)
    return Verdict("unknown")


def _compares_leaves(fact: Expr) -> bool:
    """Recognises the facts that mean the same with rounding and without."""
    return bool(fact.args) and all(arg.type.is_float and not arg.args for arg in fact.args)
