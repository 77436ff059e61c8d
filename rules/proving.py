"""Proves rules, and says why one is refused."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from egraph_simp.rules.rule import Rule
from egraph_simp.smt.check import check_equal, check_possible
from egraph_simp.smt.verdict import Verdict, describe
from egraph_simp.terms.custom import expand
from egraph_simp.terms.definedness import conjunction, requirement, total_value
from egraph_simp.terms.expr import FALSE, TRUE, Expr, postorder
from egraph_simp.terms.floats import PERMISSIONS

Status = Literal["proved", "trusted", "refuted", "unproved", "vacuous"]
_WORST_FIRST: tuple[Status, ...] = ("refuted", "vacuous", "unproved", "trusted", "proved")


@dataclass(frozen=True)
class Judgement:
    """The verdict on one written rule."""

    name: str
    place: str
    status: Status
    detail: str

    @property
    def accepted(self) -> bool:
        return self.status in ("proved", "trusted")

    def __str__(self) -> str:
        return f"{self.name}: {self.status}: {self.detail}"


def judge(variants: Sequence[Rule]) -> Judgement:
    """Judges the directions and float types of one written rule, and returns the worst verdict."""
    found = []
    for rule in variants:
        found.append(Judgement(rule.name, rule.place, *_judge(rule)))
        if not found[-1].accepted:
            break
    worst = min(found, key=lambda judgement: _WORST_FIRST.index(judgement.status))
    kinds = dict.fromkeys(v.type.name for r in variants for v in r.variables if v.type.is_float)
    if kinds and worst.status == "proved":
        return replace(worst, detail=f"{worst.detail} ({', '.join(kinds)})")
    return worst


def _judge(rule: Rule) -> tuple[Status, str]:
    lhs, rhs, guard = expand([rule.lhs, rule.rhs, TRUE if rule.guard is None else rule.guard])
    if "ignore_nan_payload" not in rule.permissions and (sign := _exposed_sign(lhs, rhs)):
        return "refuted", (
            f"it turns an operation on a float's bits into '{sign}', and a GPU may then change a"
            " NaN's payload; add `under ignore_nan_payload`"
        )
    verdict = check_equal(lhs, rhs, [guard], total=True, allow=rule.permissions)
    if verdict.status == "refuted":
        return "refuted", _refutation(rule, lhs, rhs, guard, verdict)
    possible = check_possible(lhs, [guard], total=True, allow=rule.permissions)
    if possible is False:
        cause = "its permissions exclude" if guard is TRUE else f"its guard `{guard}` excludes"
        return "vacuous", f"{cause} all values: it is unsatisfiable, and the rule never fires"
    if verdict.proved and possible:
        return "proved", verdict.method
    doubt = "no values were found that satisfy its guard" if verdict.proved else verdict.method
    if not verdict.proved and lhs.type.is_float:
        doubt += f" for {lhs.type}"
    if rule.trusted:
        return "trusted", f"not proved: {doubt}"
    width = re.search(r"no counterexample has (16|32|64)-bit values", doubt)
    narrowing = f"`within {width[1]} bits`" if width else "a guard"
    return "unproved", (
        f"{doubt}. Narrow it with {narrowing}, split it into smaller steps, or add `trusted` to"
        " take it without a proof"
    )


def _exposed_sign(lhs: Expr, rhs: Expr) -> str | None:
    """Returns the negation or `abs` that a rule brings in where bits are cast."""
    before = {node.op.family for node in postorder([lhs])}
    if before.isdisjoint(("bits", "from_bits")):
        return None
    brought = (n.op for n in postorder([rhs]) if n.op.family in {"fneg", "fabs"} - before)
    return next((op.symbol for op in brought), None)


def _refutation(rule: Rule, lhs: Expr, rhs: Expr, guard: Expr, verdict: Verdict) -> str:
    needs = dict.fromkeys(map(requirement, postorder([lhs, rhs, guard])))
    needs.pop(TRUE, None)
    if FALSE in needs:
        return "it divides by a constant zero or shifts by a negative constant"
    if all(total_value(need, verdict.point) for need in needs):
        return _sides(lhs, rhs, verdict.point) + _missing_permission(rule, lhs, rhs, guard)
    defined = check_equal(lhs, rhs, [guard, *needs], total=True, allow=rule.permissions)
    if defined.status == "refuted":
        return _sides(lhs, rhs, defined.point)
    enough = list(needs)
    for need in reversed(needs) if defined.proved else ():
        rest = [other for other in enough if other is not need]
        if (
            rest
            and check_equal(lhs, rhs, [guard, *rest], total=True, allow=rule.permissions).proved
        ):
            enough = rest
    opening = "it holds wherever both sides are defined, but" if defined.proved else "it is false:"
    return (
        f"{opening} {_sides(lhs, rhs, verdict.point)}. Rules must hold even where x//0 is 0,"
        f" x%0 is x and a negative shift does nothing; add the guard `{conjunction(enough)}`"
    )


def _missing_permission(rule: Rule, lhs: Expr, rhs: Expr, guard: Expr) -> str:
    if not any(node.type.is_float for node in postorder([lhs])):
        return ""
    for name in PERMISSIONS:
        allow = rule.permissions | {name}
        if (
            name not in rule.permissions
            and check_possible(lhs, [guard], total=True, allow=allow)
            and check_equal(lhs, rhs, [guard], total=True, allow=allow)
        ):
            return f"; it holds `under {name}`"
    return ""


def _sides(lhs: Expr, rhs: Expr, point: Mapping[str, Any]) -> str:
    return describe([lhs, rhs], [total_value(side, point) for side in (lhs, rhs)], point)
